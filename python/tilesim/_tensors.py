"""Where the memory of a tensor argument is. Nothing is copied."""

import contextlib
import ctypes
import functools
import struct
import sys
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilesim._comparisons import history
from tilesim._errors import refusal
from tilesim._imports import when_imported

READ_ONLY, UNSIGNED, PAD_WITH_NAN, UNWRITTEN, SOLE_VIEW = 1, 2, 4, 8, 1 << 16
UNWRITTEN_BITS = 0x7FF57FA77FB37F9D  # as in session/tensor.h

# Once PyTorch is imported: its plain tensors, and a scope in which they are seen as they really are.
plain_type: type | None = None
without_redirection: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
# Storages whose address a script has asked for, so that it may be in a table of pointers.
exposed: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _meet_torch() -> None:
    global plain_type, without_redirection
    torch = sys.modules["torch"]
    plain_type, without_redirection = torch.Tensor, torch._C.DisableTorchFunction


when_imported("torch", _meet_torch)


class Memory(NamedTuple):
    start: int
    size: int
    offset: int
    flags: int
    view: bytes  # the shape, then the strides


class ArrayArgument:
    """A NumPy array with the methods that Triton expects of a tensor."""

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        if not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides):
            raise TypeError("the array's bytes are not laid out as a tensor's")
        self.array = array
        self.dtype = array.dtype

    def __getattr__(self, name: str) -> Any:
        return getattr(self.array, name)

    def data_ptr(self) -> int:
        return _address(self.array)

    def zero_(self) -> None:
        self.array[...] = 0

    def clone(self) -> "ArrayArgument":
        return ArrayArgument(self.array.copy())

    def copy_(self, source: "ArrayArgument") -> None:
        self.array[...] = source.array


def wrap_arrays(value: Any) -> Any:
    if isinstance(value, tuple):
        items = [wrap_arrays(item) for item in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return ArrayArgument(value) if isinstance(value, np.ndarray) else value


def _address(array: np.ndarray[Any, Any]) -> int:
    return int(array.__array_interface__["data"][0])


@functools.lru_cache(256)
def pack_view(shape: tuple[int, ...], strides: tuple[int, ...]) -> bytes:
    return struct.pack(f"{2 * len(shape)}q", *shape, *strides)


def _bounds(array: np.ndarray[Any, Any]) -> tuple[int, int]:
    reaches = [(side - 1) * stride for side, stride in zip(array.shape, array.strides, strict=True)]
    low = _address(array) + sum(reach for reach in reaches if reach < 0)
    high = _address(array) + sum(reach for reach in reaches if reach > 0) + array.itemsize
    return (low, high) if array.size else (_address(array), _address(array))


def _describe_array(array: np.ndarray[Any, Any]) -> Memory:
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    low, high = _bounds(owner)
    flags = READ_ONLY * (not array.flags.writeable) | UNSIGNED * (array.dtype.kind == "u")
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Memory(low, high - low, max(_address(array) - low, 0), flags, pack_view(array.shape, strides))


def _holders(view: Any, storage: Any) -> tuple[int, int]:
    """How many hold its storage, and how many its base, counting those that any view has."""
    return sys.modules["torch"]._C._storage_Use_Count(storage._cdata), sys.getrefcount(view._base)


@functools.cache
def _least_holders() -> tuple[int, int]:
    view = sys.modules["torch"].zeros(2, device="cpu")[:1]
    return _holders(view, view.untyped_storage())


def _is_sole_view(tensor: Any, storage: Any, is_unwritten: bool) -> bool:
    """Whether the rest of its storage is padding: no other view shows it, nor does a base with values."""
    if tensor.numel() * tensor.element_size() >= storage.nbytes():
        return False
    (views, bases), (least_views, least_bases) = _holders(tensor, storage), _least_holders()
    return views <= least_views and (is_unwritten or bases <= least_bases)


@functools.cache
def _flags_of_type(dtype: Any) -> int:
    return UNSIGNED * ("uint" in str(dtype))


def _describe_torch(tensor: Any) -> Memory:
    if not tensor.is_cpu:
        advice = "; create it after tilesim is on" * tensor.is_cuda
        raise refusal("argument", f"a tensor on `{tensor.device}` cannot be read here{advice}")
    storage = tensor.untyped_storage()
    dtype, is_unwritten = tensor.dtype, hasattr(storage, "_tilesim_unwritten")
    flags = UNWRITTEN * is_unwritten | _flags_of_type(dtype)
    if tensor._base is not None:
        flags |= SOLE_VIEW * _is_sole_view(tensor, storage, is_unwritten)
    offset = tensor.storage_offset() * dtype.itemsize
    return Memory(
        storage.data_ptr(), storage.nbytes(), offset, flags, pack_view(tensor.shape, tensor.stride())
    )


def _is_on_host(tensor: Any) -> bool:
    storage = sys.modules["torch"].Tensor.untyped_storage(tensor)
    return (
        not (hasattr(storage, "_tilesim_cuda") or hasattr(storage, "_tilesim_pinned"))
        and storage.nbytes() > 0
    )


def on_host(values: dict[str, Any]) -> list[str]:
    """Those that a GPU could not reach: PyTorch tensors that are neither on `cuda` nor pinned."""
    with without_redirection():
        return [
            name
            for name, value in values.items()
            if isinstance(value, plain_type or ()) and _is_on_host(value)
        ]


def _is_freed(storage: Any) -> bool:
    """On a GPU it would be: no tensor shows it, and only a history holds it."""
    return history.is_kept(storage) and sys.modules["torch"]._C._storage_Use_Count(storage._cdata) == 1


def exposed_memories() -> tuple[tuple[int, int], ...]:
    storages = [each for each in list(exposed.values()) if not _is_freed(each)]
    return tuple((storage.data_ptr(), storage.nbytes()) for storage in storages)


def _describe_address(address: int) -> Memory:
    """An address in no known tensor reaches nothing, so any access through it is reported."""
    for start, size in exposed_memories():
        if start <= address < start + size:
            return Memory(start, size, address - start, 0, pack_view((-1,), (1,)))
    return Memory(address, 0, 0, 0, pack_view((0,), (1,)))


def describe(value: Any) -> Memory:
    torch = sys.modules.get("torch")
    if isinstance(value, Memory):
        return value
    if torch and isinstance(value, torch.Tensor):
        return _describe_torch(value)
    if isinstance(value, np.ndarray | ArrayArgument):
        return _describe_array(value.array if isinstance(value, ArrayArgument) else value)
    if value is None or isinstance(value, int):
        return _describe_address(value or 0)
    if not hasattr(value, "data_ptr"):
        raise refusal("argument", f"a `{type(value).__name__}` was passed where the kernel takes a tensor")
    if not hasattr(value, "base"):
        with torch._C._EnableTorchFunction() if torch else contextlib.nullcontext():
            return _describe_address(value.data_ptr())  # which exposes the tensor within, if there is one
    memory = describe(value.base)  # of `triton.reinterpret`
    return memory._replace(flags=memory.flags & ~UNSIGNED | _flags_of_type(str(value.dtype)))


def describe_window(base: Any, shape: Any, strides: Any, pads_with_nan: bool) -> Memory:
    memory = describe(base)
    view = pack_view(tuple(shape), tuple(strides))
    return memory._replace(flags=memory.flags | PAD_WITH_NAN * pads_with_nan, view=view)


def as_bytes(memory: Memory) -> np.ndarray[Any, np.dtype[np.uint8]]:
    """The whole storage, in place."""
    storage: Any = (ctypes.c_char * memory.size).from_address(memory.start)
    array: np.ndarray[Any, np.dtype[np.uint8]] = np.frombuffer(storage, np.uint8)
    return array


class _Copy(Memory):
    owner: Any


def rounded_to_tf32(memory: Memory) -> Memory:
    """A read-only copy of float32 memory, rounded to nearest even."""
    bits = as_bytes(memory)[: memory.size // 4 * 4].view(np.uint32)
    rounded = (bits + np.uint32(0xFFF) + (bits >> 13 & 1)) & np.uint32(0xFFFFE000)
    owner = np.where(np.isfinite(bits.view(np.float32)), rounded, bits)
    copy = _Copy(_address(owner), owner.nbytes, memory.offset, memory.flags | READ_ONLY, memory.view)
    copy.owner = owner
    return copy
