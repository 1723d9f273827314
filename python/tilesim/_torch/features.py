"""The parts of PyTorch that name a device, or run a script's code, out of the function mode's sight."""

import inspect
from typing import Any

import torch

from tilesim._patches import patch
from tilesim._torch import marks, modes
from tilesim._torch.marks import is_cuda_device, is_marked, mark
from tilesim._torch.modes import Arguments, Function, Keywords


def _run_saving_hooks_as_script() -> None:
    def push_as_script(*hooks: Function) -> None:
        # Those that are graphs get inlined by the compiler.
        push(*(hook if isinstance(hook, torch.nn.Module) else modes.as_script()(hook) for hook in hooks))

    push = patch(torch._C._autograd, "_push_saved_tensors_default_hooks", push_as_script)


def adapt_autograd() -> None:
    def run_backward(outputs: Any, gradients: Any, *args: Any, **kwargs: Any) -> Any:
        for output, gradient in zip(outputs, gradients, strict=False):
            if is_marked(output):
                mark(gradient)
        return modes.run_backward(run_engine, (outputs, gradients, *args), kwargs)

    run_engine = patch(torch.autograd.graph, "_engine_run_backward", run_backward)
    patch(torch.autograd, "_engine_run_backward", run_backward)
    _run_saving_hooks_as_script()
    node_class = torch.autograd.function.BackwardCFunction
    modes.run_as_script(node_class, "apply")
    if hasattr(node_class, "apply_boxed"):
        modes.run_as_script(node_class, "apply_boxed")
    modes.HANDLERS.update(dict.fromkeys([torch.Tensor.backward, torch.autograd.backward], modes.unchanged))
    modes.HANDLERS[torch.autograd.grad] = _differentiate


def _differentiate(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    gradients = function(*args, **kwargs)
    for source, gradient in zip(args[1], gradients, strict=False):
        if is_marked(source):
            mark(gradient)
    return gradients


def adapt_wrapper_subclasses() -> None:
    """Such a tensor has no memory, so PyTorch would take it for one on a real GPU."""

    def make_on_host(*args: Any, **kwargs: Any) -> Any:
        if not is_cuda_device(kwargs.get("device")):
            return make(*args, **kwargs)
        return mark(make(*args, **{**kwargs, "device": marks.STAND_IN}))

    make = patch(torch.Tensor, "_make_wrapper_subclass", staticmethod(make_on_host))


def _tag_storage(storage: Any) -> str | None:
    return str(marks.CUDA) if hasattr(storage, "_tilesim_cuda") else None


def _load_storage(storage: Any, location: str) -> Any:
    if not is_cuda_device(location):
        return None
    storage._tilesim_cuda = True
    return storage


def adapt_saving() -> None:
    torch.serialization.register_package(5, _tag_storage, _load_storage)  # before the CPU's


def adapt_dlpack() -> None:
    def from_dlpack(source: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_marked(source):
            return share(source, *args, **kwargs)
        with torch._C.DisableTorchFunction():
            return mark(share(source, *args, **kwargs))

    share = patch(torch.utils.dlpack, "from_dlpack", from_dlpack)
    patch(torch, "from_dlpack", from_dlpack)


def adapt_torchscript() -> None:
    """Its interpreter makes no Python calls, so a result is taken to be where the arguments are."""

    def adapt(kind: type) -> None:
        def call_on_device(*args: Any, **kwargs: Any) -> Any:
            result = call(*args, **kwargs)
            return mark(result) if marks.any_marked(args, kwargs) else result

        call = patch(kind, "__call__", call_on_device)

    if hasattr(torch.jit, "script"):  # PyTorch 2.16 has none
        adapt(torch._C.ScriptFunction)
        adapt(torch._C.ScriptMethod)


def adapt_process_groups() -> None:
    """Gloo does NCCL's work, as the tensors are in host memory."""

    def create_on_host(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(create).bind(*args, **kwargs).arguments
        if "nccl" in given["backend"] or given["backend"] == "undefined":
            given |= {
                "backend": torch.distributed.Backend("gloo"),
                "backend_options": None,
                "device_id": None,
            }
        return create(**given)

    if torch.distributed.is_available():
        create = patch(torch.distributed.distributed_c10d, "_new_process_group_helper", create_on_host)
