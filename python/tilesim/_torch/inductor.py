"""Runs the modules that TorchInductor generates for a GPU."""

from typing import Any

import torch

from tilesim._imports import when_imported
from tilesim._torch import devices


def _allocate(shape: Any, strides: Any, dtype: Any) -> Any:
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    return devices.mark_unwritten(devices.mark(tensor))


def _take_first_config_that_fits() -> None:
    """Inductor's own tuner would compile every config for the GPU, time them, and cache the winner."""
    from torch._inductor import config
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    from tilesim._triton.kernel import without_gpu_compiler

    def precompile_first(tuner: Any, *args: Any, **kwargs: Any) -> None:
        tuner.inductor_meta.update(
            coordinate_descent_tuning=False, combo_tuning_groups=None, store_cubin=False
        )
        for candidate in () if tuner.launchers else tuner.configs:
            with without_gpu_compiler():
                result = tuner._precompile_config(candidate)
            if candidate is tuner.configs[-1] or result.kernel.fits():
                result.kernel._init_handles()
                with without_gpu_compiler():
                    tuner.compile_results, tuner.launchers = [result], [result.make_launcher()]
                return

    CachingAutotuner.precompile = precompile_first
    config.compile_threads = 1
    for name in ("use_static_cuda_launcher", "use_static_triton_launcher", "use_fast_triton_launcher"):
        if hasattr(config, name):
            setattr(config, name, False)


def install() -> None:
    torch._C._cuda_getCurrentRawStream = lambda device: 0
    torch._C._dynamo.guards._empty_strided_cuda = _allocate
    when_imported("torch._inductor.runtime.triton_heuristics", _take_first_config_that_fits)
