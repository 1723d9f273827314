"""Kernels that a script registers through `torch.library`, for its own operators or for PyTorch's.

The dispatcher sees only CPU tensors, so it would never call one for CUDA.
"""

import functools
import weakref
from typing import Any

import torch

from tilesim._patches import patch
from tilesim._torch import marks, modes, refusals
from tilesim._torch.modes import Function

_Key = torch._C.DispatchKey
_CPU_KEYS = torch._C.DispatchKeySet(_Key.CPU)
_SHARED_KEYS = ("", "CompositeExplicitAutograd", "CompositeImplicitAutograd")
_OWN_NAMESPACES = ("aten", "prim", "prims", "inductor", "quantized_decomposed")


def _full_name(library: Any, op: Any) -> str:
    name = op if isinstance(op, str) else op.name()
    return f"{library.ns}::{name.split('::')[-1].removesuffix('.default')}"


def _override(library: Any, name: str, kernel: Function) -> None:
    """It lasts as long as its library does."""
    owner, overrides = weakref.ref(library), modes.OVERRIDES.setdefault(library.ns, {})
    others = [find for find in overrides.get(name, ()) if find()]
    overrides[name] = [*others, lambda: kernel if getattr(owner(), "m", None) else None]


def _in_place_of_autograd(name: str, kernel: Function) -> Function:
    on_cpu = torch.library.get_kernel(name, "AutogradCPU")

    def call(keys: Any, *args: Any, **kwargs: Any) -> Any:
        if marks.any_marked(args, kwargs):
            return modes.as_script()(kernel)(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            return on_cpu.call_boxed(keys, *args, **kwargs)

    return call


class _KernelOnHost:
    """What `torch.library.get_kernel` gives for CUDA, so that an override can fall back on the operator."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def call_boxed(self, keys: Any, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return marks.mark(self._kernel.call_boxed(_CPU_KEYS, *args, **kwargs))


def _stand_in_on_cpu(register: Function, library: Any, name: str, for_cuda: Function) -> None:
    """An operator with a kernel only for CUDA runs on CPU tensors too, until it is given one for those."""
    for_cpu: list[Function] = []

    @modes.as_script()
    def call(*args: Any, **kwargs: Any) -> Any:
        if not for_cpu and any(map(torch.is_tensor, args)) and not marks.any_marked(args, kwargs):
            refusals.report(f"`{name}` has a kernel only for CUDA, and is given tensors on the CPU")
        return (for_cpu[-1] if for_cpu else for_cuda)(*args, **kwargs)

    vars(library).setdefault("_tilesim_stand_ins", {})[name] = for_cpu
    register(library, name, call, "CPU")


def _has_kernel(name: str, *keys: str) -> bool:
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    return bool(torch._C._dispatch_has_kernel(name) and any(map(has_kernel, keys)))


def _register_for_cuda(register: Function, library: Any, name: str, key: str, kernel: Function) -> None:
    # Autograd takes an operator that is made of others apart, unless the device has a kernel for it.
    if key == "AutogradCUDA" or _has_kernel(name, "CompositeImplicitAutograd"):
        register(library, name, _in_place_of_autograd(name, kernel), "AutogradCPU", with_keyset=True)
    if key == "CUDA":
        _override(library, name, kernel)
        if library.ns not in _OWN_NAMESPACES and not _has_kernel(name, "CPU", *_SHARED_KEYS[1:]):
            _stand_in_on_cpu(register, library, name, kernel)


def install() -> None:
    def register_on_host(
        library: Any, op_name: Any, fn: Function, dispatch_key: str = "", **options: Any
    ) -> None:
        key, name = dispatch_key or library.dispatch_key, _full_name(library, op_name)
        module = getattr(fn, "__module__", None) or ""
        if fn is torch.library.fallthrough_kernel or module.startswith(("torch._native", "torch.nested")):
            register(library, op_name, fn, dispatch_key, **options)
            return
        kernel = functools.partial(fn, _CPU_KEYS) if options.get("with_keyset") else fn
        stand_in = vars(library).get("_tilesim_stand_ins", {}).get(name)
        if key == "CPU" and stand_in is not None:
            stand_in.append(kernel)
            return
        if key in ("CUDA", "AutogradCUDA"):
            _register_for_cuda(register, library, name, key, kernel)
        elif key in ("CPU", *_SHARED_KEYS) and library.ns not in _OWN_NAMESPACES:
            fn = modes.as_script()(fn)
        register(library, op_name, fn, dispatch_key, **options)

    def get_kernel_on_host(op: Any, dispatch_key: Any) -> Any:
        if dispatch_key in ("CUDA", _Key.CUDA):
            return _KernelOnHost(get_kernel(op, "CPU"))
        return get_kernel(op, dispatch_key)

    register = patch(torch.library.Library, "impl", register_on_host)
    get_kernel = patch(torch.library, "get_kernel", get_kernel_on_host)
