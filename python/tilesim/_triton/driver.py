"""A Triton driver for the GPU that the session pretends to have."""

from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaDriver
from triton.runtime import jit

from tilesim import _gpus, _patches, _session, _tensors


def current_target() -> Any:
    return GPUTarget("cuda", _session.current.gpu.capability, _gpus.WARP_SIZE)


class _Utilities:
    def get_device_properties(self, device: Any = None) -> dict[str, int]:
        gpu = _session.current.gpu
        return {
            "max_shared_mem": gpu.shared_bytes,
            "max_num_regs": _gpus.REGISTERS_PER_MULTIPROCESSOR,
            "multiprocessor_count": gpu.multiprocessors,
            "warpSize": _gpus.WARP_SIZE,
            "sm_clock_rate": gpu.clock_mhz * 1000,
            "mem_clock_rate": gpu.memory_clock_mhz * 1000,
            "mem_bus_width": gpu.memory_bus_bits,
        }

    def set_printf_fifo_size(self, size: int) -> None:
        """Output here is never dropped."""


class Driver(CudaDriver):  # type: ignore[misc]
    def __init__(self) -> None:
        self.utils = _Utilities()
        # Every launch calls these two, and built-in functions are the quickest way to say 0.
        self.get_current_device = int
        self.get_current_stream = int

    def set_current_device(self, device: Any) -> None:
        """There is only one."""

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return divmod(_session.current.gpu.capability, 10)

    def get_current_target(self) -> Any:
        return current_target()

    def get_empty_cache_for_benchmark(self) -> None:
        return None

    def clear_cache(self, cache: None) -> None:
        """The CPU's caches are left as they are."""


def _refuse_arguments(signature: Any, bind: Any, args: Any, kwargs: Any) -> None:
    """Triton does not say which argument it cannot take. Binding None to the others finds it."""
    given = dict(zip(signature.parameters, args, strict=False)) | kwargs
    blanks = dict.fromkeys(signature.parameters)
    for name in [name for name in given if name in blanks]:
        try:
            bind(**{**blanks, name: given[name]})
        except (TypeError, KeyError):
            value = given[name]
            what = f"`{type(value).__name__}`" + (f" of {value.dtype}" if hasattr(value, "shape") else "")
            error = TypeError(
                f"the launch argument `{name}` is a {what}, which Triton cannot pass to a kernel"
            )
            advice = (
                "pass a Python number (`.item()`), a tuple or a real tensor, or annotate it `: tl.constexpr`"
            )
            error._report = f"error[argument]: {error}\n   help: {advice}"  # type: ignore[attr-defined]
            raise error from None


def _accept_arrays() -> None:
    """Wraps the function that binds a launch's arguments. PyTorch's mode would only slow it down."""

    def create_lenient_binder(signature: Any, *description: Any, **more: Any) -> Any:
        bind = create_binder(signature, *description, **more)

        def bind_arrays(args: Any, kwargs: Any) -> Any:
            wrapped = {name: _tensors.wrap_arrays(value) for name, value in kwargs.items()}
            return bind(*_tensors.wrap_arrays(args), **wrapped)

        def bind_leniently(*args: Any, **kwargs: Any) -> Any:
            with _tensors.without_redirection():
                try:
                    return bind(*args, **kwargs)
                except (TypeError, KeyError):
                    pass
                try:
                    return bind_arrays(args, kwargs)
                except (TypeError, KeyError):
                    _refuse_arguments(signature, lambda **named: bind_arrays((), named), args, kwargs)
                    raise

        return bind_leniently

    create_binder = _patches.patch(jit, "create_function_from_signature", create_lenient_binder)


def _drop_fusion_warning() -> None:
    """Triton 3.9 warns of a default of its GPU compiler. A warnings filter would not last under pytest."""

    def warn_of_others(text: str) -> None:
        if "TRITON_DEFAULT_FP_FUSION" not in text:
            warn(text)

    if hasattr(triton.knobs, "warn_once"):
        warn = _patches.patch(triton.knobs, "warn_once", warn_of_others)


def install() -> None:
    _patches.patch(triton.runtime.driver, "_default", Driver())
    triton.runtime.driver.reset_active()
    _patches.patch(CudaDriver, "is_active", staticmethod(lambda: True))
    # A script may set TRITON_INTERPRET for want of a GPU. Assigning to the knob would change that variable.
    _patches.original(triton.knobs.runtime, "interpret")
    vars(triton.knobs.runtime)["interpret"] = False
    _drop_fusion_warning()
    with _patches.part("NumPy arrays as arguments"):
        _accept_arrays()
