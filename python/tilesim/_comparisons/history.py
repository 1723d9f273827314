"""How each storage came to hold its values.

A storage points to the step that last wrote it, and a step to what it read, so a history dies with its
tensors. Values are kept only where no step could make them again. Steps belong to an epoch, and those from
before the last two are forgotten, which bounds what is kept.
"""

import ctypes
import itertools
import sys
import weakref
from collections import deque
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]

# An epoch ends at this load. An operator adds 1, a launch 16, and a kept value 1 for each 16 KiB.
EPOCH_LOAD, LAUNCH_LOAD, _BYTES_PER_LOAD = 1 << 14, 16, 1 << 14
MOST_COPIED_BYTES = 1 << 30


class Kept:
    """A version's values: the storage itself until something writes to it, and then a copy."""

    __slots__ = ("__weakref__", "copy", "storage")

    def __init__(self, storage: Any) -> None:
        self.storage = storage
        self.copy: Array | None = None

    def read(self) -> Array | None:
        if self.storage is None:
            return self.copy
        live: Any = (ctypes.c_char * self.storage.nbytes()).from_address(self.storage.data_ptr())
        return np.frombuffer(live, np.uint8)

    def detach(self, size: int) -> None:
        live = self.read() if size <= MOST_COPIED_BYTES else None
        self.storage, self.copy = None, None if live is None else live.copy()


class Version:
    """What a storage holds from one write to the next. With no step and nothing kept, it is unwritten."""

    __slots__ = ("__weakref__", "from_kernel", "is_drawn", "kept", "size", "step")

    def __init__(self, size: int, step: "Step | None" = None, from_kernel: bool = False) -> None:
        self.size, self.step, self.from_kernel = size, step, from_kernel
        self.kept: weakref.ref[Kept] | None = None
        self.is_drawn = False  # at random, from no other values

    def values(self) -> Array | None:
        kept = self.kept and self.kept()
        values = kept.read() if kept else None
        return values if values is not None and values.size == self.size else None


class View(NamedTuple):
    version: Version
    kept: Kept | None  # so that it lives as long as this does
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # these two count elements
    offset: int


class Step:
    """A launch or an operator. It changes each of `written` in place, to a version that points to it."""

    __slots__ = ("__weakref__", "epoch", "inputs", "number", "outputs", "written")

    def __init__(self, load: int) -> None:
        global _load
        if _load >= EPOCH_LOAD:  # only here, so that a step and what it keeps are of one epoch
            _turn_epoch()
        _load += load
        self.number, self.epoch = next(_numbers), _epoch
        self.inputs: list[View] = []
        self.written: list[Version] = []
        self.outputs: list[Any] = []  # weak references to versions; first those that follow `written`
        _epochs[-1].append(weakref.ref(self))

    @property
    def is_forgotten(self) -> bool:
        return self.epoch < _epoch - 1

    def forget(self) -> None:
        self.inputs, self.written = [], []


class ArrayMemory:
    """Gives the memory of a NumPy array the face of a storage."""

    _tilesim_version: Version

    def __init__(self, owner: Array) -> None:
        self._owner = owner

    def data_ptr(self) -> int:
        return int(self._owner.__array_interface__["data"][0])

    def nbytes(self) -> int:
        return self._owner.nbytes


is_paused = 0  # a count, as threads may resume in any order
last_narrow_item = -1  # when a rounded 16-bit value last left its history as a Python number
recent: deque[View] = deque(maxlen=8)  # what went to NumPy, where its casts and copies are not seen
_numbers = itertools.count()
_new_tuple = tuple.__new__  # three times as quick as a named tuple's own constructor
_epoch = _load = 0
_epochs: deque[list[weakref.ref[Step]]] = deque([[]])
_array_versions: dict[int, Version] = {}  # by the id of the array that owns the memory


def _turn_epoch() -> None:
    global _epoch, _load
    _epoch, _load = _epoch + 1, 0
    _epochs.append([])
    for reference in _epochs.popleft() if len(_epochs) > 2 else ():
        if step := reference():
            step.forget()


def note_narrow_item() -> None:
    global last_narrow_item
    last_narrow_item = next(_numbers)


def set_version(storage: Any, version: Version) -> None:
    storage._tilesim_version = version
    if type(storage) is ArrayMemory:
        if id(storage._owner) not in _array_versions:
            weakref.finalize(storage._owner, _array_versions.pop, id(storage._owner))
        _array_versions[id(storage._owner)] = version


def _keep(storage: Any, version: Version) -> Kept:
    global _load
    kept = version.kept() if version.kept else None
    if kept is None:
        kept = Kept(storage)
        version.kept = weakref.ref(kept)
        _load += version.size // _BYTES_PER_LOAD
    return kept


def keep_copy(version: Version, values: Array) -> Kept:
    kept = version.kept() if version.kept else None
    if kept is None:
        kept = Kept(None)
        kept.copy, version.kept = values, weakref.ref(kept)
    return kept


def release(version: Version) -> None:
    """Comes before a write."""
    kept = version.kept() if version.kept else None
    if kept and kept.storage is not None:
        kept.detach(version.size)


def view_of(tensor: Any, storage: Any, keeps: bool = False, is_output: bool = False) -> View:
    """Its values are kept if they are wanted, or if no step of this epoch could make them again."""
    version, kept = getattr(storage, "_tilesim_version", None), None
    if version is None or version.size != storage.nbytes():
        is_blank = is_output and version is None and hasattr(storage, "_tilesim_unwritten")
        version = Version(storage.nbytes())
        if not is_blank:
            storage._tilesim_version, kept = version, _keep(storage, version)
    elif keeps or version.step is None or version.step.epoch != _epoch:
        kept = _keep(storage, version)
    return _new_tuple(
        View, (version, kept, tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset())
    )


def view_of_array(array: Array) -> tuple[Any, View]:
    """NumPy's own writes are not seen, so its values are always kept."""
    owner: Any = array
    while isinstance(owner, np.ndarray) and owner.base is not None:
        owner = owner.base
    if "torch" in sys.modules and isinstance(owner, sys.modules["torch"].Tensor):
        storage = owner.untyped_storage()
    elif isinstance(owner, np.ndarray) and owner.flags.forc:
        storage = ArrayMemory(owner)
        if id(owner) in _array_versions:
            storage._tilesim_version = _array_versions[id(owner)]
    else:
        return view_of_array(np.array(array))
    offset, rest = divmod(array.__array_interface__["data"][0] - storage.data_ptr(), array.itemsize)
    if rest or any(stride % array.itemsize for stride in array.strides) or not array.dtype.isnative:
        return view_of_array(np.array(array, array.dtype.newbyteorder("="), order="C"))
    strides = tuple(stride // array.itemsize for stride in array.strides)
    version = getattr(storage, "_tilesim_version", None)
    if version is None or version.size != storage.nbytes():
        set_version(storage, version := Version(storage.nbytes()))
    return storage, View(version, _keep(storage, version), array.dtype, array.shape, strides, offset)


def is_kept(storage: Any) -> bool:
    version = getattr(storage, "_tilesim_version", None)
    return bool(version and version.kept and version.kept())
