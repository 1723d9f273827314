"""The parts of PyTorch that name a device, or run user code, out of the function mode's sight."""

import functools
from typing import Any

import torch
import torch.utils._device

from tilesim._torch import devices
from tilesim._torch.devices import Function, is_cuda_device


def _on_host(device: Any) -> Any:
    return "cpu" if is_cuda_device(device) else device


def _adapt_autograd() -> None:
    """`backward` is itself a redirected call, so the mode is off within it. Gradients come unmarked."""
    run_backward = torch.autograd.graph._engine_run_backward

    def run_backward_redirected(*args: Any, **kwargs: Any) -> Any:
        with devices.Redirection():
            return run_backward(*args, **kwargs)

    def marking_gradients(apply: Function) -> Function:
        def apply_marked(node: Any, *gradients: Any) -> Any:
            with torch._C.DisableTorchFunction():
                for gradient in gradients:
                    devices.mark(gradient)
            return apply(node, *gradients)

        return apply_marked

    torch.autograd._engine_run_backward = torch.autograd.graph._engine_run_backward = run_backward_redirected
    node_class = torch.autograd.function.BackwardCFunction
    for name in ("apply", "apply_boxed"):
        if hasattr(node_class, name):
            setattr(node_class, name, marking_gradients(getattr(node_class, name)))


def _adapt_autocast() -> None:
    """Autocast for `cuda` is the CPU's, with float16 as its default."""
    autocast = torch.amp.autocast_mode.autocast
    initialize, cast = autocast.__init__, torch.amp.autocast_mode._cast
    is_enabled, get_dtype = torch.is_autocast_enabled, torch.get_autocast_dtype

    def current_dtype(device_type: str = "cuda") -> Any:
        return get_dtype("cpu" if device_type == "cuda" and is_enabled("cpu") else device_type)

    def initialize_on_host(self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        if is_cuda_device(device_type) and dtype is None:
            dtype = current_dtype()
        initialize(self, _on_host(device_type), dtype, *args, **kwargs)

    autocast.__init__ = initialize_on_host
    torch.amp.autocast_mode._cast = lambda value, device_type, dtype: cast(
        value, _on_host(device_type), dtype
    )
    torch.is_autocast_enabled = lambda device_type="cuda": is_enabled(_on_host(device_type))
    torch.get_autocast_dtype = torch.get_autocast_gpu_dtype = current_dtype

    initialize_scaler = torch.amp.GradScaler.__init__

    def initialize_scaler_on_host(self: Any, device: str = "cuda", *args: Any, **kwargs: Any) -> None:
        initialize_scaler(self, _on_host(device), *args, **kwargs)

    torch.amp.GradScaler.__init__ = initialize_scaler_on_host


def _adapt_generators() -> None:
    real = torch.Generator

    class AnyGenerator(type(real)):  # type: ignore[misc]
        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

        def __call__(cls, device: Any = "cpu") -> Any:
            return real(_on_host(device))

    torch.Generator = AnyGenerator("Generator", (real,), {"__module__": "torch"})


def _adapt_default_device() -> None:
    """PyTorch puts its mode for the default device below ours."""
    context = torch.utils._device.DeviceContext
    dispatch = context.__torch_function__

    @functools.wraps(dispatch)
    def dispatch_redirected(
        self: Any, function: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_open = (
            function in torch.utils._device._device_constructors() and (kwargs or {}).get("device") is None
        )
        if is_open and is_cuda_device(self.device):
            return devices.create(function, args, {**(kwargs or {}), "device": self.device})
        return dispatch(self, function, types, args, kwargs)

    context.__torch_function__ = dispatch_redirected


def _tag_storage(storage: Any) -> str | None:
    return str(devices.CUDA) if hasattr(storage, "_tilesim_cuda") else None


def _load_storage(storage: Any, location: str) -> Any:
    if not is_cuda_device(location):
        return None
    storage._tilesim_cuda = True
    return storage


def install() -> None:
    _adapt_autograd()
    _adapt_autocast()
    _adapt_generators()
    _adapt_default_device()
    torch.serialization.register_package(5, _tag_storage, _load_storage)  # before the CPU's
