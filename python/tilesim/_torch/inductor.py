"""Inductor writes its kernels as it does for a GPU. Wherever it would time several, it takes the first."""

from typing import Any

import torch

from tilesim._patches import original, patch, supply
from tilesim._torch import marks, memory, modes

_SETTINGS = {
    "compile_threads": 1,
    "shape_padding": False,  # it is decided by timing
    # Runs on a GPU read the same caches.
    "fx_graph_cache": False,
    "autotune_local_cache": False,
}
_LAUNCHERS_IN_CPP = ("use_static_cuda_launcher", "use_static_triton_launcher", "use_fast_triton_launcher")


def _allocate(shape: Any, strides: Any, dtype: Any) -> Any:
    with torch._C.DisableTorchFunction():
        tensor = torch.empty_strided(shape, strides, dtype=dtype)
    return memory.mark_unwritten(marks.mark(memory.align(tensor)))


def _allocate_pinned(shape: Any, strides: Any, dtype: Any) -> Any:
    return torch.empty_strided(shape, strides, dtype=dtype, device="cpu", pin_memory=True)


def adapt_generated_modules() -> None:
    def copy_if_misaligned(tensor: Any) -> Any:
        aligned = copy(tensor)
        return marks.mark(aligned) if marks.is_marked(tensor) else aligned

    if hasattr(torch._C._dynamo.guards, "copy_if_misaligned"):  # earlier versions copy in Python
        copy = patch(torch._C._dynamo.guards, "copy_if_misaligned", copy_if_misaligned)
    supply(torch._C, "_cuda_getCurrentRawStream", lambda device: 0)
    patch(torch._C._dynamo.guards, "_empty_strided_cuda", _allocate)
    patch(torch._C._dynamo.guards, "_empty_strided_cpu_pinned", _allocate_pinned)


def record_library_calls() -> None:
    """A compiled graph calls `mm` and its like between its launches."""
    from torch._inductor.output_code import CompiledFxGraph

    def call_recorded(*args: Any, **kwargs: Any) -> Any:
        return modes.run_recorded(call, args, kwargs)

    call = patch(CompiledFxGraph, "__call__", call_recorded)


def configure() -> None:
    from torch._inductor import config

    for name, value in _SETTINGS.items():
        patch(config, name, value)
    for name in _LAUNCHERS_IN_CPP:
        if hasattr(config, name):
            patch(config, name, False)


def take_first_config_that_fits() -> None:
    """Inductor's own tuner would compile every config for the GPU, time them, and cache the winner."""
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

    original(CachingAutotuner, "_precompile_config")
    patch(CachingAutotuner, "precompile", precompile_first)


def take_first_template() -> None:
    """A Triton template comes before a call of PyTorch's, as it is what can be checked."""
    from torch._inductor.select_algorithm import AlgorithmSelectorCache, TritonTemplateCaller

    def select_first(selector: Any, name: str, choices: list[Any], *args: Any, **kwargs: Any) -> Any:
        templates = [choice for choice in choices if isinstance(choice, TritonTemplateCaller)]
        return select(selector, name, (templates or choices)[:1], *args, **kwargs)

    select = patch(AlgorithmSelectorCache, "__call__", select_first)


def drop_cuda_graphs() -> None:
    """They would only replay the same launches."""
    from torch._inductor import compile_fx

    patch(compile_fx, "cudagraphify", lambda model, *args, **kwargs: model)
