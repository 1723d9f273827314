"""Kernels that a script registers through `torch.library`, for its own operators or for PyTorch's.

The dispatcher sees only CPU tensors, so it would never call one for CUDA.
"""

import functools
import weakref
from typing import Any

import torch

from tilesim._patches import patch
from tilesim._torch import marks, modes
from tilesim._torch.modes import Function

_Key = torch._C.DispatchKey
_SHARED_KEYS = ("", "CompositeExplicitAutograd", "CompositeImplicitAutograd")
_OWN_NAMESPACES = ("aten", "prim", "prims", "inductor", "quantized_decomposed")


def _full_name(library: Any, op: Any) -> str:
    name = op if isinstance(op, str) else op.name()
    return f"{library.ns}::{name.split('::')[-1].removesuffix('.default')}"


def _override(library: Any, name: str, kernel: Function) -> None:
    """It lasts as long as its library does."""
    owner = weakref.ref(library)
    others = [find for find in modes.OVERRIDES.get(name, ()) if find()]
    modes.OVERRIDES[name] = [*others, lambda: kernel if getattr(owner(), "m", None) else None]


def _in_place_of_autograd(name: str, kernel: Function) -> Function:
    on_cpu = torch.library.get_kernel(name, "AutogradCPU")

    def call(keys: Any, *args: Any, **kwargs: Any) -> Any:
        if marks.any_marked(args, kwargs):
            return modes.as_script()(kernel)(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            return on_cpu.call_boxed(keys, *args, **kwargs)

    return call


def _is_composite(name: str) -> bool:
    """Autograd takes such an operator apart, unless the device has a kernel for it."""
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    return bool(torch._C._dispatch_has_kernel(name) and has_kernel("CompositeImplicitAutograd"))


class _KernelOnHost:
    """What `torch.library.get_kernel` gives for CUDA, so that an override can fall back on the operator."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def call_boxed(self, keys: Any, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return marks.mark(self._kernel.call_boxed(torch._C.DispatchKeySet(_Key.CPU), *args, **kwargs))


def install() -> None:
    def register_on_host(
        library: Any, op_name: Any, fn: Function, dispatch_key: str = "", **options: Any
    ) -> None:
        key, name = dispatch_key or library.dispatch_key, _full_name(library, op_name)
        if library.ns not in _OWN_NAMESPACES and key in (*_SHARED_KEYS, "CPU"):
            fn = modes.as_script()(fn)
        is_for_cuda = key in ("CUDA", "AutogradCUDA") and fn is not torch.library.fallthrough_kernel
        if not is_for_cuda or (getattr(fn, "__module__", None) or "").startswith("torch._native"):
            register(library, op_name, fn, dispatch_key, **options)
            return
        kernel = (
            functools.partial(fn, torch._C.DispatchKeySet(_Key.CPU)) if options.get("with_keyset") else fn
        )
        if key == "AutogradCUDA" or _is_composite(name):
            register(library, op_name, _in_place_of_autograd(name, kernel), "AutogradCPU", with_keyset=True)
        if key == "CUDA":
            _override(library, name, kernel)
        register(library, op_name, fn, dispatch_key, **options)

    def get_kernel_on_host(op: Any, dispatch_key: Any) -> Any:
        if dispatch_key in ("CUDA", _Key.CUDA):
            return _KernelOnHost(get_kernel(op, "CPU"))
        return get_kernel(op, dispatch_key)

    register = patch(torch.library.Library, "impl", register_on_host)
    get_kernel = patch(torch.library, "get_kernel", get_kernel_on_host)
