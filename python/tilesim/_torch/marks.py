"""A tensor on `cuda` is a CPU tensor whose storage carries a mark, so its views are there too."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

CUDA = torch.device("cuda", 0)
# What PyTorch's C++ is told in place of `cuda`. It takes the CPU's paths, and passes the index on.
STAND_IN = torch.device("cpu", 0)

_Tensor = torch.Tensor
PLAIN = (_Tensor, torch.nn.Parameter)
TRACED = (FakeTensor, FunctionalTensor)
_is_overridden = torch.overrides.has_torch_function_unary
_untyped_storage = torch._C.TensorBase.untyped_storage
_SEQUENCES = (list, tuple)
_NUMBERS = (int, float, bool, slice)
_BESIDE_TENSORS = (_Tensor, list, tuple, type(None))
_FAKE_MODE = torch._C._TorchDispatchModeKey.FAKE


def is_cuda_device(device: Any) -> bool:
    if isinstance(device, str):
        return device.startswith("cuda")
    return isinstance(device, int) or getattr(device, "type", None) == "cuda" or device == STAND_IN


def is_faking() -> bool:
    """Fake tensors keep track of their own device."""
    return torch._C._get_dispatch_mode(_FAKE_MODE) is not None


def _inner_storage(tensor: Any) -> Any:
    functorch = torch._C._functorch
    if functorch.is_functorch_wrapped_tensor(tensor):
        return storage_of(functorch.get_unwrapped(tensor))
    if tensor.is_sparse:
        return storage_of(tensor._values())
    return None if tensor.layout in (torch.strided, torch._mkldnn) else storage_of(tensor.detach().values())


def storage_of(tensor: Any) -> Any:
    """None for a tensor that is being traced. Neither subclasses nor modes see the question."""
    if type(tensor) not in PLAIN and isinstance(tensor, TRACED):
        return None
    if _is_overridden(tensor):
        with torch._C.DisableTorchFunction():
            return storage_of(tensor)
    try:
        return _untyped_storage(tensor)
    except (RuntimeError, NotImplementedError):
        return _inner_storage(tensor)


def is_marked(value: Any) -> bool:
    if isinstance(value, _Tensor):
        return hasattr(storage_of(value), "_tilesim_cuda")
    return _holds_tensors(value) and any(map(is_marked, value))


def _holds_tensors(value: Any) -> bool:
    """Judged by its ends, as a list of numbers may be long."""
    if not isinstance(value, _SEQUENCES) or not value:
        return False
    return isinstance(value[0], _BESIDE_TENSORS) or isinstance(value[-1], _Tensor)


def are_plainly_marked(values: Any) -> bool:
    """Whether each tensor among them is on `cuda`, and of no subclass."""
    for value in values:
        if type(value) in _SEQUENCES:
            if not are_plainly_marked(value):
                return False
        elif isinstance(value, _Tensor) and not (type(value) in PLAIN and is_marked(value)):
            return False
    return True


def are_marked_or_numbers(values: tuple[Any, ...]) -> bool:
    """The commonest case of `are_plainly_marked`, with at least one tensor, in as few calls as can be."""
    has_tensor = False
    if torch._C._len_torch_function_stack():  # that mode would see the question
        return False
    try:
        for value in values:
            if type(value) in PLAIN and hasattr(_untyped_storage(value), "_tilesim_cuda"):
                has_tensor = True
            elif type(value) not in _NUMBERS:
                return False
    except RuntimeError:  # it has no storage of its own
        return False
    return has_tensor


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
