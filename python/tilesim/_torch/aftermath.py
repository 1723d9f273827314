"""What a launch leaves for PyTorch: elements that it did not write, and saved tensors that it changed."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from tilesim import _core, _session, _tensors
from tilesim._torch import saved
from tilesim._torch.marks import storage_of

_READS_NO_VALUES = ("_like", "new_", "empty", "data_ptr", "__get__", "__set__", "__deepcopy__")
_MOVES = {"to", "cpu", "cuda", "reshape", "flatten", "clone", "contiguous"}


class _Gap(NamedTuple):
    lines: list[str]
    kernel: str
    launch: _session.Place


# By storage, the last launch that wrote some elements of a tensor and left others.
_gaps: weakref.WeakKeyDictionary[Any, _Gap] = weakref.WeakKeyDictionary()


def _elements_of(tensor: Any, storage: NDArray[Any]) -> NDArray[Any]:
    strides = [stride * storage.itemsize for stride in tensor.stride()]
    return np.lib.stride_tricks.as_strided(storage[tensor.storage_offset() :], tensor.shape, strides)


def _storage_bits(tensor: Any) -> NDArray[Any]:
    memory, size = _tensors.as_bytes(_tensors.describe(tensor)), tensor.element_size()
    return memory[: memory.size // size * size].view(f"u{size}")


def _is_plain(value: Any) -> bool:
    is_dense = isinstance(value, torch.Tensor) and storage_of(value) is not None
    return is_dense and value.is_cpu and value.numel() > 0 and value.element_size() <= 8


def _unwritten_in(tensor: Any) -> NDArray[np.bool_]:
    """In a narrow integer, the filler is too likely a value."""
    size = tensor.element_size()
    if not hasattr(storage_of(tensor), "_tilesim_unwritten") or size < (
        2 if tensor.is_floating_point() else 4
    ):
        return np.zeros((), bool)
    filler, bits = np.empty(8 // size, f"u{size}"), _storage_bits(tensor)
    _core.fill_unwritten(filler.ctypes.data, filler.nbytes)
    return _elements_of(tensor, bits == np.tile(filler, bits.size // filler.size + 1)[: bits.size])


def _describe_gap(name: str, unwritten: NDArray[np.bool_]) -> list[str]:
    sides = []
    for axis, length in enumerate(unwritten.shape):
        indices = np.flatnonzero(np.moveaxis(unwritten, axis, 0).reshape(length, -1).any(1))
        sides.append(slice(indices[0], indices[-1] + 1))
    box = ", ".join(f"{side.start}:{side.stop}" for side in sides)
    where = "they are" if unwritten[tuple(sides)].all() else "they lie within"
    return [
        f"this launch leaves {unwritten.sum()} of the {unwritten.size} elements of `{name}` unwritten, "
        "and PyTorch then reads some",
        f"{where} {name}[{box}]",
    ]


def _may_read(name: str, tensor: Any, result: Any) -> bool:
    """A view or an update returns the same storage. A float result with no NaN has left the filler out."""
    if any(part in name for part in _READS_NO_VALUES):
        return False
    for each in result if isinstance(result, tuple) else [result]:
        if not isinstance(each, torch.Tensor):
            return name in ("allclose", "equal", "item", "tolist")
        if _is_plain(each) and storage_of(each) is not storage_of(tensor):
            return not (tensor.is_floating_point() and each.is_floating_point()) or bool(
                each.float().isnan().any()
            )
    return False


def _note_reads(function: Any, args: tuple[Any, ...], result: Any) -> None:
    for tensor in (each for each in args if _is_plain(each) and storage_of(each) in _gaps):
        name = getattr(function, "__name__", "")
        if name in _MOVES and _is_plain(result):
            _gaps[storage_of(result)] = _gaps[storage_of(tensor)]
        elif _may_read(name, tensor, result) and _unwritten_in(tensor).any():
            lines, kernel, launch = _gaps.pop(storage_of(tensor))
            places = [launch, _session.place_of_caller()._replace(note="reads them")]
            _session.current.report(
                _session.UNWRITTEN_OUTPUT, "\n".join(lines), places, kernel=kernel, is_error=False
            )


def note_call(function: Any, args: tuple[Any, ...], result: Any) -> None:
    if _gaps:
        with _tensors.without_redirection():
            _note_reads(function, args, result)
    if _session.SAVED_TENSOR in _session.current.follows_launches and torch.is_grad_enabled():
        with _tensors.without_redirection():
            saved.note_result(result)


@contextlib.contextmanager
def around(kernel: Any, arguments: list[tuple[str, str, Any]], launch: _session.Place) -> Iterator[None]:
    """It is entered without redirection."""
    kinds = _session.current.follows_launches
    tensors = [(name, value) for name, _, value in arguments if _is_plain(value)]
    blank = [
        (name, each, _unwritten_in(each).sum())
        for name, each in tensors
        if _session.UNWRITTEN_OUTPUT in kinds
    ]
    with saved.around(kernel, tensors if _session.SAVED_TENSOR in kinds else []):
        yield
    for name, tensor, before in blank:
        if before and 0 < (unwritten := _unwritten_in(tensor)).sum() < before:
            _gaps[storage_of(tensor)] = _Gap(_describe_gap(name, unwritten), kernel.name, launch)
