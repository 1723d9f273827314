"""Autotuning and benchmarks. Times on the CPU say nothing about the GPU, so by default nothing is timed."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import triton.testing
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

from tilesim import _patches, _session, _tensors
from tilesim._triton import recompiles, tuning_check

_OPTION = "--benchmarks runs it"


def _do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    session = _session.current
    if session.runs_benchmarks:
        fn()
    else:
        session.notify_once(
            f"do_bench calls its function once, as CPU times say nothing about a GPU; {_OPTION}"
        )
    times: list[float] = []
    while not times or (session.runs_benchmarks and sum(times) < rep):
        for tensor in grad_to_none or ():
            tensor.grad = None
        started = time.perf_counter()
        fn()
        times.append((time.perf_counter() - started) * 1000)
    if quantiles is not None:
        values = np.quantile(times, quantiles).tolist()
        return values[0] if len(values) == 1 else values
    summaries: dict[str, Any] = {
        "min": min,
        "max": max,
        "mean": statistics.mean,
        "median": statistics.median,
        "all": list,
    }
    return summaries[return_mode](times)


def _do_bench_cudagraph(fn: Callable[[], Any], rep: float = 20, *args: Any, **kwargs: Any) -> Any:
    return _do_bench(fn, 0, rep, *args, **kwargs)


def _skip_sweeps() -> None:
    def sweep_if_wanted(mark: Any, *args: Any, **kwargs: Any) -> Any:
        if _session.current.runs_benchmarks:
            return sweep(mark, *args, **kwargs)
        name = getattr(mark.fn, "__name__", "perf_report")
        _session.current.notify_once(
            f"skipped the sweep `{name}`, as CPU times say nothing about a GPU; {_OPTION}"
        )
        return None

    sweep = _patches.patch(triton.testing.Mark, "run", sweep_if_wanted)


def fits(tuner: Any, config: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Compiles the config without launching it."""
    conflicts = kwargs.keys() & config.kwargs.keys()
    if conflicts:
        raise ValueError(
            f"Conflicting meta-parameters: {', '.join(conflicts)}. They are set by the autotuner."
        )
    options = {**kwargs, **config.all_kwargs()}
    if config.pre_hook:
        config.pre_hook({**tuner.nargs, **options})
    try:
        kernel = tuner.fn.run(*args, **{**options, "warmup": True})
    except (OutOfResources, CompileTimeAssertionFailure):
        return False
    return not hasattr(kernel, "fits") or bool(kernel.fits())


def _take_first_config_that_fits() -> None:
    def check_and_run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if _session.current.checks and not kwargs.get("warmup", True):
            recompiles.note_tuned_launch(tuner, args, kwargs)
            tuning_check.check_later_launch(tuner, args, kwargs, fits)
        return run(tuner, *args, **kwargs)

    def start_round(tuner: Any, kwargs: dict[str, Any]) -> Any:
        configs = prune(tuner, kwargs)
        tuner._tilesim_has_chosen = False
        if _session.current.checks and len(configs) > 1 and not kwargs.get("warmup", True):
            args = tuple(tuner.nargs.values())
            tuning_check.check(
                tuner,
                [config for config in tuning_check.distinct(configs) if fits(tuner, config, args, kwargs)],
                kwargs,
            )
        return configs

    def score_config(tuner: Any, *args: Any, config: Any, **kwargs: Any) -> Any:
        if _session.current.runs_benchmarks:
            return time_config(tuner, *args, config=config, **kwargs)
        if getattr(tuner, "_tilesim_has_chosen", False) or not fits(tuner, config, args, kwargs):
            return [math.inf] * 3
        tuner._tilesim_has_chosen = True
        return [0.0] * 3

    def tune_without_disk(tuner: Any, key: Any, configs: Any, tune: Callable[[], None]) -> bool:
        """A choice made here must not reach the cache that runs on a GPU read."""
        tune()
        return False

    run = _patches.patch(Autotuner, "run", check_and_run)
    prune = _patches.patch(Autotuner, "prune_configs", start_round)
    time_config = _patches.patch(Autotuner, "_bench", score_config)
    _patches.patch(Autotuner, "check_disk_cache", tune_without_disk)


def _reset_arrays_too() -> None:
    """The hooks behind `reset_to_zero` and `restore_value` call a tensor's methods."""

    def taking_arrays(hook: Callable[..., None]) -> Callable[..., None]:
        return lambda named, *args, **kwargs: hook(
            {name: _tensors.wrap_arrays(value) for name, value in named.items()}, *args, **kwargs
        )

    @functools.wraps(Autotuner.__init__)
    def initialize_for_arrays(tuner: Any, *args: Any, **kwargs: Any) -> None:
        initialize(tuner, *args, **kwargs)
        if not tuner.user_defined_pre_hook:
            tuner.pre_hook = taking_arrays(tuner.pre_hook)
        if not tuner.user_defined_post_hook:
            tuner.post_hook = taking_arrays(tuner.post_hook)

    initialize = _patches.patch(Autotuner, "__init__", initialize_for_arrays)


def install() -> None:
    _take_first_config_that_fits()
    with _patches.part("`reset_to_zero` for NumPy arrays"):
        _reset_arrays_too()
    with _patches.part("`triton.testing`'s benchmarks"):
        _patches.patch(triton.testing, "do_bench", _do_bench)
        _patches.patch(triton.testing, "do_bench_cudagraph", _do_bench_cudagraph)
        _skip_sweeps()
