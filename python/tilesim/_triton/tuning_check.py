"""The `autotune` finding: does a launch's result depend on the config, or on the trials that come before it?"""

from typing import Any

import numpy as np

from tilesim import _session, _tensors

Snapshot = dict[str, np.ndarray[Any, Any]]

# Configs add up in different orders. A difference counts if it is above this share of the largest value.
_TOLERANCES = {"float64": 1e-9, "float32": 2e-3, "float16": 2e-2, "bfloat16": 5e-2}


def distinct(configs: list[Any]) -> list[Any]:
    """Warps and stages do not change what a kernel computes."""
    by_constants: dict[str, Any] = {}
    for config in configs:
        by_constants.setdefault(repr(config.kwargs), config)
    return list(by_constants.values())


def _as_numbers(raw: np.ndarray[Any, Any], dtype: str) -> np.ndarray[Any, Any]:
    size = 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize
    raw = raw[: raw.size // size * size]
    if dtype == "bfloat16":
        return (raw.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return raw.view(dtype)


def _difference(first: np.ndarray[Any, Any], second: np.ndarray[Any, Any], dtype: str) -> str | None:
    if np.array_equal(first, second) or dtype.startswith(("float8", "fp8")):
        return None
    is_known = dtype in _TOLERANCES or dtype.startswith(("int", "uint"))
    a, b = (_as_numbers(raw, dtype if is_known else "uint8") for raw in (first, second))
    with np.errstate(invalid="ignore", over="ignore"):
        differs = a != b
        if dtype in _TOLERANCES:
            allowed = _TOLERANCES[dtype] * float(np.abs(a[np.isfinite(a)]).max(initial=0))
            differs &= ~(np.isnan(a) & np.isnan(b)) & ~(np.abs(a.astype(np.float64) - b) <= allowed)
    places = np.flatnonzero(differs)
    if not places.size:
        return None
    return f"{places.size} of its {a.size} elements differ; element {places[0]} is {a[places[0]]}, then {b[places[0]]}"


class _Experiment:
    def __init__(self, tuner: Any, kwargs: dict[str, Any]) -> None:
        self.tuner, self.kwargs = tuner, kwargs
        self.args = tuple(tuner.nargs.values())
        tensors = {
            name: getattr(value, "base", None) if hasattr(value, "block_shape") else value
            for name, value in {**tuner.nargs, **kwargs}.items()
        }
        tensors = {
            name: value
            for name, value in tensors.items()
            if hasattr(value, "data_ptr") or isinstance(value, np.ndarray)
        }
        with _tensors.without_redirection():
            memories = {name: _tensors.describe(value) for name, value in tensors.items()}
        self.dtypes = {name: str(value.dtype).removeprefix("torch.") for name, value in tensors.items()}
        self.storages = {
            name: _tensors.as_bytes(memory)
            for name, memory in memories.items()
            if memory.size and not memory.flags & _tensors.READ_ONLY
        }
        self.original = {name: storage.copy() for name, storage in self.storages.items()}
        self.kernel: Any = None

    def restore(self) -> None:
        for name, storage in self.storages.items():
            storage[:] = self.original[name]

    def _launch(self, config: Any, is_trial: bool) -> None:
        options = {**self.kwargs, **config.all_kwargs()}
        everything = {**self.tuner.nargs, **options}
        if not is_trial:
            self.tuner.pre_hook(everything, reset_only=True)
        if config.pre_hook:
            config.pre_hook(everything)
        if is_trial:
            self.tuner.pre_hook(everything)
        self.kernel = self.tuner.fn.run(*self.args, **options)
        if is_trial:
            self.tuner.post_hook(everything, exception=None)

    def results(self, config: Any, after_trial: bool = False) -> Snapshot:
        self.restore()
        if after_trial:
            self._launch(config, is_trial=True)
        self._launch(config, is_trial=False)
        return {name: storage.copy() for name, storage in self.storages.items()}

    def compare(self, first: Snapshot, second: Snapshot, message: str, advice: str) -> None:
        for name in first:
            if difference := _difference(first[name], second[name], self.dtypes[name]):
                self.kernel.add_finding(
                    "autotune", f"{message}\n{difference}\n{advice}".replace("NAME", name), name
                )


def check(tuner: Any, configs: list[Any], kwargs: dict[str, Any]) -> None:
    if not configs or not _session.current.selects(tuner.base_fn.__name__):
        return
    experiment = _Experiment(tuner, kwargs)
    try:
        expected = experiment.results(configs[0])
        experiment.compare(
            expected,
            experiment.results(configs[0], after_trial=True),
            "autotune's timing trials would corrupt `NAME`",
            'a trial runs the kernel on the real arguments; list it in reset_to_zero=["NAME"] or restore_value=["NAME"]',
        )
        for config in configs[1:]:
            message = "autotune's configs give different results in `NAME`"
            experiment.compare(
                expected,
                experiment.results(config),
                message,
                f"with {configs[0].kwargs}, then {config.kwargs}",
            )
    finally:
        experiment.restore()
