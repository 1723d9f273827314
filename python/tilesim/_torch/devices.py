"""The calls that ask where a tensor is, move it, or allocate one."""

import functools
import threading
from typing import Any

import torch
import torch.utils._device

from tilesim import _session, _tensors
from tilesim._comparisons import hooks
from tilesim._patches import patch
from tilesim._torch import marks, memory, modes, recording, refusals
from tilesim._torch.marks import CUDA, STAND_IN, is_cuda_device, is_marked, mark, storage_of
from tilesim._torch.modes import Arguments, Function, Handler, Keywords, compute, unchanged

_Tensor = torch.Tensor
_ALLOCATORS = ("empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided")
_PROPERTIES = (
    "shape dtype ndim layout requires_grad grad_fn is_leaf itemsize nbytes is_sparse is_nested is_meta"
)
_QUERIES = (
    "size stride dim numel element_size is_contiguous is_floating_point is_complex storage_offset __len__"
)


def _copy(tensor: Any, to_cuda: bool) -> Any:
    copy = tensor.clone()
    if copy.grad_fn:  # its gradient changes device too
        copy.grad_fn.register_hook(
            lambda gradients, _: tuple(_moved_back(each, not to_cuda) for each in gradients)
        )
    return copy


def _moved_back(gradient: Any, to_cuda: bool) -> Any:
    if gradient is None:
        return None
    with modes.as_script():
        return gradient.to(CUDA if to_cuda else "cpu")


def move(tensor: Any, moved: Any, to_cuda: bool) -> Any:
    """A tensor that changes device is a copy, even though here it need not be."""
    if to_cuda != is_marked(tensor) and not moved.is_meta:
        if moved.grad_fn or storage_of(moved) is storage_of(tensor):
            moved = _copy(moved, to_cuda)
        memory.inherit_unwritten(tensor, moved)
    return mark(moved) if to_cuda else moved


def _to(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    tensor, *rest = args
    target = kwargs.get("device", kwargs.get("other", rest[0] if rest else None))
    is_traced = storage_of(tensor) is None or marks.is_faking()
    if isinstance(target, _Tensor):
        to_cuda = is_marked(target)
    elif target is None or isinstance(target, torch.dtype | type):
        to_cuda = is_marked(tensor)
    else:
        to_cuda = is_cuda_device(target)
        if to_cuda:
            refusals.check_ordinal(target)
        host = "cpu" if type(tensor) in marks.PLAIN and is_marked(tensor) and not is_traced else STAND_IN
        if to_cuda and "device" in kwargs:
            kwargs = {**kwargs, "device": host}
        elif to_cuda:
            rest[0] = host
    if is_traced:
        return function(tensor, *rest, **kwargs)
    if to_cuda and is_marked(tensor):
        return mark(modes.on_cuda(function, (tensor, *rest), kwargs))
    return move(tensor, function(tensor, *rest, **kwargs), to_cuda)


def _cuda(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    return _to(
        _Tensor.to, (args[0], CUDA), {"memory_format": kwargs.get("memory_format", torch.preserve_format)}
    )


def _cpu(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    return move(args[0], function(*args, **kwargs), False)


def _type(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    """A legacy type, such as `torch.cuda.HalfTensor` or its name, names a device too."""
    tensor, kind = args[0], args[1] if len(args) > 1 else kwargs.get("dtype")
    if kind is None:
        return function(tensor).replace("torch.", "torch.cuda.") if is_marked(tensor) else function(tensor)
    if isinstance(kind, torch.dtype):
        return compute(function, args, kwargs)
    if isinstance(kind, str) and kind.startswith("torch.cuda."):
        kind = getattr(torch.cuda, kind.removeprefix("torch.cuda."))
    if getattr(kind, "is_cuda", None) is True:
        return _to(_Tensor.to, (tensor, CUDA, kind.dtype), {})
    return move(tensor, function(*args, **kwargs), False)


def _convert(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    """For the functions that return their argument, or share its memory, if they can."""
    if not args or kwargs.get("device") is None or marks.is_faking():
        return compute(function, args, kwargs)
    to_cuda = is_cuda_device(kwargs["device"])
    result = function(*args, **({**kwargs, "device": "cpu"} if to_cuda else kwargs))
    if isinstance(args[0], _Tensor):
        return move(args[0], result, to_cuda)
    return mark(result.clone()) if to_cuda else result


def _run_allocator(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    return memory.align(function(*args, **kwargs))


def _allocate(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    if "out" in kwargs:
        return compute(function, args, kwargs)
    return memory.mark_unwritten(compute(function, args, kwargs, _run_allocator))


def _allocate_in_operator(op: Function, args: Arguments, kwargs: Keywords) -> Any:
    return memory.mark_unwritten(op(*args, **kwargs))


def _data_ptr(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    storage = storage_of(args[0])
    if storage is not None:
        _tensors.exposed[id(storage)] = storage
    return function(*args)


def _answering(answer: Any) -> Handler:
    def query(function: Function, args: Arguments, kwargs: Keywords) -> Any:
        return answer if is_marked(args[0]) else function(*args)

    return query


def _gradient(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    return mark(function(*args)) if is_marked(args[0]) else function(*args)


def _only_on_cpu(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    if is_marked(args[0]):
        refusals.report(f"`{function.__name__}` takes only tensors on the CPU; call `.cpu()` first")
    return function(*args, **kwargs)


def _to_numpy(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    if _session.current.keeps_history:
        recording.note_export(args[0])
    if not is_marked(args[0]):
        return function(*args, **kwargs)
    memory.pin_down(storage_of(args[0]))
    if kwargs.get("force"):
        return function(*args, **kwargs).copy()
    refusals.report("a tensor on `cuda` cannot become a NumPy array; call `.cpu()` first")
    return function(*args, **kwargs)


def _allclose(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    return hooks.watching_allclose(lambda: compute(function, args, kwargs), args, kwargs, ("input", "other"))


def _pin_memory(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    if is_marked(args[0]):
        refusals.report("only a tensor on the CPU can be pinned")
    return args[0] if _is_pinned(function, args, kwargs) else modes.pin(args[0].clone())


def _is_pinned(function: Function, args: Arguments, kwargs: Keywords) -> bool:
    return hasattr(storage_of(args[0]), "_tilesim_pinned")


def _show(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    if not is_marked(args[0]):
        return function(*args, **kwargs)
    with modes.as_script():
        return torch._tensor_str._str(*args, **kwargs)


def _device(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    """A number alone names the accelerator, which a CPU build of PyTorch lacks."""
    return function("cuda", *args) if args and isinstance(args[0], int) else function(*args, **kwargs)


def _handlers() -> dict[Any, Handler]:
    allocators = [
        getattr(owner, name) for name in _ALLOCATORS for owner in (torch, _Tensor) if hasattr(owner, name)
    ]
    to, put = torch.ops.aten.to, torch.ops.prims.device_put
    return {
        **dict.fromkeys(allocators, _allocate),
        **{getattr(_Tensor, name).__get__: unchanged for name in _PROPERTIES.split()},
        **{getattr(_Tensor, name): unchanged for name in _QUERIES.split()},
        **dict.fromkeys([torch._C._nn._parse_to, _Tensor.untyped_storage], unchanged),
        **dict.fromkeys([_Tensor.to, _Tensor.type_as, to, to.device, to.other, put, put.default], _to),
        **dict.fromkeys([torch.as_tensor, torch.asarray], _convert),
        **dict.fromkeys([_Tensor.get_device, torch.get_device], _answering(0)),
        **dict.fromkeys([_Tensor.numpy, _Tensor.__array__], _to_numpy),
        **dict.fromkeys(
            [_Tensor.apply_, _Tensor.map_, _Tensor.map2_, torch.histogram, torch.histogramdd], _only_on_cpu
        ),
        **dict.fromkeys([torch.allclose, _Tensor.allclose], _allclose),
        torch.device: _device,
        _Tensor.type: _type,
        _Tensor.cuda: _cuda,
        _Tensor.cpu: _cpu,
        _Tensor.data_ptr: _data_ptr,
        _Tensor.device.__get__: _answering(CUDA),
        _Tensor.is_cuda.__get__: _answering(True),
        _Tensor.is_cpu.__get__: _answering(False),
        _Tensor.grad.__get__: _gradient,
        _Tensor.pin_memory: _pin_memory,
        _Tensor.is_pinned: _is_pinned,
        _Tensor.record_stream: lambda function, args, kwargs: None,
        _Tensor.__repr__: _show,
    }


def _redirect_in_new_threads() -> None:
    """Modes belong to a thread."""

    def bootstrap_redirected(thread: threading.Thread) -> None:
        modes.Redirection().__enter__()
        bootstrap(thread)

    bootstrap = patch(threading.Thread, "_bootstrap_inner", bootstrap_redirected)


def _adapt_default_device() -> None:
    """PyTorch puts its mode for the default device below ours."""
    context = torch.utils._device.DeviceContext

    @functools.wraps(context.__torch_function__)
    def dispatch_redirected(
        self: Any, function: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_open = (
            function in torch.utils._device._device_constructors() and (kwargs or {}).get("device") is None
        )
        if is_open and is_cuda_device(self.device) and not torch.compiler.is_dynamo_compiling():
            handler = modes.HANDLERS.get(function, compute)
            return handler(function, args, {**(kwargs or {}), "device": self.device})
        return dispatch(self, function, types, args, kwargs)

    dispatch = patch(context, "__torch_function__", dispatch_redirected)


def install() -> None:
    modes.HANDLERS.update(_handlers())
    modes.KERNELS.update({f"aten::{name}": _allocate_in_operator for name in _ALLOCATORS})
    memory.install()
    _redirect_in_new_threads()
    _adapt_default_device()
    modes.Redirection().__enter__()
