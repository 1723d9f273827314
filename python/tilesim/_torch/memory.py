"""New memory on `cuda`: aligned as a GPU's is and, under `check`, known to be unwritten."""

from collections.abc import Iterable
from typing import Any

import torch

from tilesim import _core, _session
from tilesim._patches import patch
from tilesim._torch.marks import storage_of

_ALIGNMENT = 512  # of PyTorch's allocator for CUDA
_CAN_ALIGN = hasattr(torch.UntypedStorage, "_swap_data_ptr_")  # older versions keep the CPU's 64 bytes
_slice = torch._C.StorageBase.__getitem__


def mark_unwritten(tensor: Any) -> Any:
    storage = storage_of(tensor) if _session.current.checks else None
    if storage is not None and storage.device.type == "cpu" and not hasattr(storage, "_tilesim_unwritten"):
        _core.fill_unwritten(storage.data_ptr(), storage.nbytes())
        storage._tilesim_unwritten = True
    return tensor


def inherit_unwritten(source: Any, copy: Any) -> None:
    if source.dtype == copy.dtype and hasattr(storage_of(source), "_tilesim_unwritten"):
        storage_of(copy)._tilesim_unwritten = True


def align(tensor: Any) -> Any:
    """Exchanges a new tensor's memory for a slice of a larger block. PyTorch cannot resize that."""
    storage = storage_of(tensor) if _CAN_ALIGN else None
    if storage is not None and (size := storage.nbytes()) and storage.data_ptr() % _ALIGNMENT:
        block = torch.UntypedStorage(size + _ALIGNMENT)
        start = -block.data_ptr() % _ALIGNMENT
        aligned = _slice(block, slice(start, start + size))
        if torch.are_deterministic_algorithms_enabled():  # which fills new memory
            aligned.copy_(storage)
        storage._swap_data_ptr_(aligned)
        storage._tilesim_aligned = True
    return tensor


def pin_down(storage: Any) -> None:
    """For memory that a NumPy array shares, which must never move."""
    vars(storage).pop("_tilesim_aligned", None)


def _unalign(storage: Any, size: int) -> bool:
    if not vars(storage).pop("_tilesim_aligned", False):
        return False
    old, kept = torch.UntypedStorage(0), min(size, storage.nbytes())
    storage._swap_data_ptr_(old)
    storage.resize_(size)
    storage[:kept].copy_(old[:kept])
    return True


def make_resizable(values: Iterable[Any]) -> bool:
    """After an operator has failed to resize a tensor, whose shape it may have changed already."""
    has_changed = False
    for tensor in (each for each in values if isinstance(each, torch.Tensor)):
        storage = storage_of(tensor)
        length = torch._prims_common.compute_required_storage_length(
            tensor.shape, tensor.stride(), tensor.storage_offset()
        )
        has_changed |= _unalign(storage, max(storage.nbytes(), length * tensor.itemsize))
    return has_changed


def install() -> None:
    def resize_aligned(storage: Any, size: int) -> Any:
        return storage if _unalign(storage, size) else resize(storage, size)

    def initialize(tensor: Any, *sizes: Any, **options: Any) -> None:
        """No mode sees `torch.Tensor(8)`."""
        if type(tensor) is torch.Tensor and sizes and isinstance(sizes[0], int | torch.Size):
            mark_unwritten(tensor)

    resize = patch(torch.UntypedStorage, "resize_", resize_aligned)
    patch(torch.Tensor, "__init__", initialize)
