"""On a GPU, PyTorch's own ops add up 16-bit floats in float32. On a CPU some do not, and others are slow."""

from typing import Any

import torch
import torch.nn.functional as F

from tilesim._torch import devices
from tilesim._torch.devices import Arguments, Function, Keywords

_NARROW = (torch.float16, torch.bfloat16)
_PRODUCTS = {
    *(getattr(torch, name) for name in ("matmul", "mm", "bmm", "addmm", "baddbmm")),
    *(getattr(torch.Tensor, name) for name in ("__matmul__", "matmul", "mm", "bmm")),
    *(F.linear, F.conv1d, F.conv2d, F.conv3d),
}
# A GPU's autocast gives these a float32 result.
_REDUCTIONS = {
    *(getattr(owner, name) for name in ("softmax", "log_softmax") for owner in (torch, torch.Tensor, F)),
    *(F.layer_norm, F.group_norm, F.cross_entropy, F.nll_loss),
}


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and bool(value.is_floating_point())


def _widened(value: Any) -> Any:
    return value.float() if _is_float(value) and value.dtype in _NARROW else value


def _result_type(function: Function, values: Arguments) -> Any:
    """None leaves the call to PyTorch, which also refuses what it should."""
    types = {value.dtype for value in values if _is_float(value)}
    if types.isdisjoint(_NARROW) or any(isinstance(value, torch.dtype) for value in values):
        return None
    if torch._C.is_autocast_enabled("cpu"):
        return torch.float32 if function in _REDUCTIONS else None
    return types.pop() if len(types) == 1 else None


def _compute_in_float32(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    dtype = kwargs.get("out_dtype") or _result_type(function, (*args, *kwargs.values()))
    if dtype is None or not devices.is_marked(args):
        return devices.compute(function, args, kwargs)
    options = {key: _widened(value) for key, value in kwargs.items() if key not in ("out", "out_dtype")}
    result, out = function(*map(_widened, args), **options).to(dtype), kwargs.get("out")
    return devices.mark(result if out is None else out.resize_(result.shape).copy_(result))


def install() -> None:
    devices.HANDLERS.update(dict.fromkeys(_PRODUCTS | _REDUCTIONS, _compute_in_float32))
