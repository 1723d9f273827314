"""Operators that a script defines through `torch.library`. The dispatcher sees only CPU tensors."""

import functools
from typing import Any

import torch

from tilesim._torch import devices
from tilesim._torch.devices import Function

_DEVICE_KEYS = ("CPU", "CUDA")
_SHARED_KEYS = ("", "CompositeExplicitAutograd", "CompositeImplicitAutograd")
_OWN_NAMESPACES = ("aten", "prim", "prims", "inductor", "quantized_decomposed")


def _redirected(kernel: Function) -> Function:
    """The call of an operator is itself redirected, so the mode is off within it."""

    @functools.wraps(kernel)
    def call(*args: Any, **kwargs: Any) -> Any:
        with devices.redirected():
            return kernel(*args, **kwargs)

    return call


def _by_device(kernels: dict[str, Function]) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        on_cuda = any(map(devices.is_marked, (*args, *kwargs.values())))
        return kernels["CUDA" if "CPU" not in kernels or (on_cuda and "CUDA" in kernels) else "CPU"](
            *args, **kwargs
        )

    return call


def install() -> None:
    register = torch.library.Library.impl

    @functools.wraps(register)
    def register_on_host(
        library: Any, op_name: Any, fn: Function, dispatch_key: str = "", **options: Any
    ) -> None:
        key = dispatch_key or library.dispatch_key
        if library.ns in _OWN_NAMESPACES or key not in _DEVICE_KEYS + _SHARED_KEYS:
            register(library, op_name, fn, dispatch_key, **options)
        elif key in _SHARED_KEYS:
            register(library, op_name, _redirected(fn), dispatch_key, **options)
        else:
            kernels = vars(library).setdefault("_tilesim_kernels", {}).setdefault(op_name, {})
            if not kernels:
                register(library, op_name, _by_device(kernels), "CPU", **options)
            kernels[key] = _redirected(fn)

    torch.library.Library.impl = register_on_host
