"""Tensors on `cuda` are CPU tensors whose storage carries a mark.

A script sees `cuda:0` on them. PyTorch's own code sees the truth, so it takes its CPU paths.
"""

import contextlib
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from tilesim import _core, _session, _tensors

Function = Callable[..., Any]
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

CUDA = torch.device("cuda", 0)
_Tensor = torch.Tensor
_ALLOCATORS = {
    torch.empty,
    torch.empty_like,
    torch.empty_permuted,
    torch.empty_strided,
    _Tensor.new_empty,
    _Tensor.new_empty_strided,
}


def is_cuda_device(device: Any) -> bool:
    if isinstance(device, str):
        return device.startswith("cuda")
    return isinstance(device, int) or getattr(device, "type", None) == "cuda"


def _storage(tensor: Any) -> Any:
    try:
        return tensor.untyped_storage()
    except (RuntimeError, NotImplementedError):  # sparse tensors and the wrappers of `torch.func` have none
        functorch = torch._C._functorch
        is_wrapper = functorch.is_functorch_wrapped_tensor(tensor)
        return _storage(functorch.get_unwrapped(tensor)) if is_wrapper else None


def is_marked(value: Any) -> bool:
    if isinstance(value, _Tensor):
        return hasattr(_storage(value), "_tilesim_cuda")
    return isinstance(value, list | tuple) and bool(value) and is_marked(value[0])


def mark(value: Any, unless_stored_in: Any = None) -> Any:
    if isinstance(value, _Tensor):
        storage = _storage(value)
        if storage is not None and storage is not unless_stored_in:
            storage._tilesim_cuda = True
    elif isinstance(value, list | tuple) and value and (value[0] is None or isinstance(value[0], _Tensor)):
        for item in value:
            mark(item, unless_stored_in)
    return value


def is_called_by_torch(depth: int) -> bool:
    """Inductor's run-time code counts as a script: it launches kernels."""
    name = sys._getframe(depth + 1).f_globals.get("__name__", "")
    return bool(
        name.startswith("torch.")
        and not name.startswith(("torch._inductor", "torch._dynamo.device_interface"))
    )


def _move(tensor: Any, moved: Any, to_cuda: bool) -> Any:
    """A tensor that changes device is a copy, even though here it need not be."""
    if to_cuda != is_marked(tensor) and _storage(moved) is _storage(tensor):
        moved = moved.clone()
    return mark(moved) if to_cuda else moved


def _to(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    tensor, *rest = args
    target = kwargs.get("device", kwargs.get("other", rest[0] if rest else None))
    if isinstance(target, _Tensor):
        to_cuda = is_marked(target)
    elif target is None or isinstance(target, torch.dtype | type):
        to_cuda = is_marked(tensor)
    else:
        to_cuda = is_cuda_device(target)
        if to_cuda and "device" in kwargs:
            kwargs = {**kwargs, "device": "cpu"}
        elif to_cuda:
            rest[0] = "cpu"
    return _move(tensor, function(tensor, *rest, **kwargs), to_cuda)


def _cuda(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    return _move(
        args[0], args[0].to("cpu", memory_format=kwargs.get("memory_format", torch.preserve_format)), True
    )


def _cpu(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    return _move(args[0], function(*args, **kwargs), False)


def _type(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    """A legacy type such as `torch.cuda.HalfTensor` names a device too."""
    if len(args) > 1 and getattr(args[1], "is_cuda", False):
        return _move(args[0], args[0].to(args[1].dtype), True)
    return compute(function, args, kwargs)


def _data_ptr(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    storage = _storage(args[0])
    if storage is not None:
        _tensors.exposed[id(storage)] = storage
    return function(*args)


def _answering(answer: Any) -> Function:
    def query(function: Function, args: Arguments, kwargs: Keywords) -> Any:
        return answer if is_marked(args[0]) and not is_called_by_torch(2) else function(*args)

    return query


def _unchanged(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    return function(*args, **kwargs)


def create(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    """For a call that names a device."""
    to_cuda = is_cuda_device(kwargs["device"])
    result = function(*args, **({**kwargs, "device": "cpu"} if to_cuda else kwargs))
    if not isinstance(result, _Tensor):
        return result
    if function in (torch.as_tensor, torch.asarray) and args:
        if isinstance(args[0], _Tensor):
            return _move(args[0], result, to_cuda)
        result = result.clone() if to_cuda else result  # it may share a NumPy array's memory
    return mark(result) if to_cuda else result


def compute(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    if kwargs.get("pin_memory"):
        kwargs = {**kwargs, "pin_memory": False}
    if kwargs.get("device") is not None:
        return create(function, args, kwargs)
    result = function(*args, **kwargs)
    if not isinstance(result, _Tensor | tuple | list):
        return result
    if args and is_marked(args[0]):
        return mark(result)
    if any(map(is_marked, args[1:])) or any(map(is_marked, kwargs.values())):
        mark(result, unless_stored_in=_storage(args[0]) if args and isinstance(args[0], _Tensor) else None)
    return result


def mark_unwritten(tensor: Any) -> Any:
    storage = _storage(tensor)
    if _session.current.checks and storage is not None and storage.device.type == "cpu":
        _core.fill_unwritten(storage.data_ptr(), storage.nbytes())
        storage._tilesim_unwritten = True
    return tensor


def _allocate(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    tensor = compute(function, args, kwargs)
    return tensor if "out" in kwargs else mark_unwritten(tensor)


HANDLERS: dict[Any, Function] = {
    _Tensor.to: _to,
    _Tensor.type_as: _to,
    _Tensor.type: _type,
    _Tensor.cuda: _cuda,
    _Tensor.cpu: _cpu,
    _Tensor.data_ptr: _data_ptr,
    _Tensor.device.__get__: _answering(CUDA),
    _Tensor.is_cuda.__get__: _answering(True),
    _Tensor.is_cpu.__get__: _answering(False),
    _Tensor.get_device: _answering(0),
    _Tensor.pin_memory: lambda function, args, kwargs: args[0].clone(),
    torch.device: _unchanged,
    torch._C._nn._parse_to: _unchanged,
    **dict.fromkeys(_ALLOCATORS, _allocate),
}


def _trace(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    """Dynamo reads this function, and could not follow the marks."""
    if is_cuda_device(kwargs.get("device")):
        kwargs = {**kwargs, "device": "cpu"}
    if function is _Tensor.to and len(args) > 1 and is_cuda_device(args[1]):
        args = (args[0], "cpu", *args[2:])
    return args[0] if function is _Tensor.cuda else function(*args, **kwargs)


class Redirection(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Function, types: Any, args: Arguments = (), kwargs: Any = None
    ) -> Any:
        if is_dynamo_compiling():
            return _trace(function, args, kwargs or {})
        handler: Function = HANDLERS.get(function, compute)
        return handler(function, args, kwargs or {})


def redirected() -> contextlib.AbstractContextManager[Any]:
    """PyTorch turns modes off within some calls."""
    is_on = any(isinstance(mode, Redirection) for mode in torch.overrides._get_current_function_mode_stack())
    return contextlib.nullcontext() if is_on else Redirection()


def _redirect_in_new_threads() -> None:
    """Modes belong to a thread."""
    bootstrap = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def bootstrap_redirected(thread: threading.Thread) -> None:
        Redirection().__enter__()
        bootstrap(thread)

    threading.Thread._bootstrap_inner = bootstrap_redirected  # type: ignore[attr-defined]


def install() -> None:
    _tensors.plain_type = _Tensor
    _tensors.without_redirection = torch._C.DisableTorchFunction
    Redirection().__enter__()
    _redirect_in_new_threads()
