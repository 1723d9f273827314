"""A tensor on `cuda` is a CPU tensor whose storage carries a mark, so its views are there too."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

CUDA = torch.device("cuda", 0)
# What PyTorch's C++ is told in place of `cuda`. It takes the CPU's paths, and passes the index on.
STAND_IN = torch.device("cpu", 0)

_Tensor = torch.Tensor
_PLAIN = (_Tensor, torch.nn.Parameter)
TRACED = (FakeTensor, FunctionalTensor)
_FAKE_MODE = torch._C._TorchDispatchModeKey.FAKE


def is_cuda_device(device: Any) -> bool:
    if isinstance(device, str):
        return device.startswith("cuda")
    return isinstance(device, int) or getattr(device, "type", None) == "cuda" or device == STAND_IN


def is_faking() -> bool:
    """Fake tensors keep track of their own device."""
    return torch._C._get_dispatch_mode(_FAKE_MODE) is not None


def _own_storage(tensor: Any) -> Any:
    try:
        return torch._C.TensorBase.untyped_storage(tensor)
    except (RuntimeError, NotImplementedError):
        functorch = torch._C._functorch
        if functorch.is_functorch_wrapped_tensor(tensor):
            return storage_of(functorch.get_unwrapped(tensor))
        if tensor.layout == torch._mkldnn:
            return None
        return storage_of(tensor._values() if tensor.is_sparse else tensor.detach().values())


def storage_of(tensor: Any) -> Any:
    """None for a tensor that is being traced. Neither subclasses nor modes see the question."""
    if type(tensor) not in _PLAIN and isinstance(tensor, TRACED):
        return None
    with torch._C.DisableTorchFunction():
        return _own_storage(tensor)


def is_marked(value: Any) -> bool:
    if isinstance(value, _Tensor):
        return hasattr(storage_of(value), "_tilesim_cuda")
    return _holds_tensors(value) and any(map(is_marked, value))


def _holds_tensors(value: Any) -> bool:
    """Judged by its ends, as a list of numbers may be long."""
    if not isinstance(value, list | tuple) or not value:
        return False
    return isinstance(value[0], _Tensor | list | tuple | None) or isinstance(value[-1], _Tensor)


def any_marked(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return any(map(is_marked, args)) or any(map(is_marked, kwargs.values()))


def mark(value: Any, unless_stored_in: Any = None) -> Any:
    if isinstance(value, _Tensor):
        storage = storage_of(value)
        if storage is not None and storage is not unless_stored_in:
            storage._tilesim_cuda = True
    elif _holds_tensors(value):
        for item in value:
            mark(item, unless_stored_in)
    return value
