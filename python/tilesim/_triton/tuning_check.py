"""The `autotune` finding: does a result depend on the config, or on the trials that come before it?"""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tilesim import _session, _tensors
from tilesim._comparisons import hooks
from tilesim._triton import config_bits, recompiles

Array = np.ndarray[Any, Any]
Snapshot = dict[str, Array]

# Configs add up in different orders. A difference counts if it is above this share of the largest value.
_TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 2e-2, "bfloat16": 5e-2, "float8": 0.3}
_TOLERANCE_AFTER_NARROWING = 5e-3
_NARROWING_OPS = ("tt.dot", "arith.truncf", "tt.fp_to_fp")
# One config repeats itself exactly. This much of each value lets a step such as normalizing be done twice.
_LAST_BITS = {"float64": 2**-49, "float32": 2**-20, "float16": 2**-9, "bfloat16": 2**-6}
_SCALAR_COUNT = re.compile(r"(%[\w.-]+) = tt\.atomic_rmw add,.*-> i\d+\b")
_MOST_LATER_SIZES = 3


class _Storage(NamedTuple):
    live: Array
    original: Array
    dtype: str


_PlaceFinder = Callable[[Array, Array, _Storage], Array]


def distinct(configs: list[Any]) -> list[Any]:
    """Warps and stages do not change what a kernel computes."""
    by_constants: dict[str, Any] = {}
    for config in configs:
        by_constants.setdefault(repr(config.kwargs), config)
    return list(by_constants.values())


def _tensors_in(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _tensors_in(f"{name}.{index}", item)
    elif hasattr(value, "block_shape"):
        yield name, value.base
    elif hasattr(value, "data_ptr") or isinstance(value, np.ndarray):
        yield name, value


def _as_numbers(raw: Array, dtype: str) -> Array:
    if dtype == "bfloat16":
        return (_as_numbers(raw, "uint16").astype(np.uint32) << 16).view(np.float32)
    if dtype.startswith("float8"):
        wide = raw.astype(np.uint16)
        halves = ((wide & 0x80) << 8 | (wide & 0x7F) << (8 if "e5" in dtype else 7)).view(np.float16)
        return halves * np.float32(1 if "e5" in dtype else 256)
    plain = np.dtype(dtype if dtype in np.sctypeDict else "uint8")
    return raw[: raw.size // plain.itemsize * plain.itemsize].view(plain)


def _tolerance(dtype: str) -> float:
    return _TOLERANCES.get(dtype.partition("_")[0], 0)


def _finite(numbers: Array) -> Array:
    return np.where(np.isfinite(numbers), numbers, 0).astype(np.float64)


def _uses_a_count(function: str) -> bool:
    """Names are reused, so the next mention of an atomic's result may define another value."""
    mentions = (
        re.search(rf"{re.escape(count[1])}(?![\w.-])(:\d+ =| =)?", function[count.end() :])
        for count in _SCALAR_COUNT.finditer(function)
    )
    return any(mention and not mention[1] for mention in mentions)


class _Experiment:
    def __init__(self, tuner: Any, kwargs: dict[str, Any]) -> None:
        self.tuner, self.kwargs = tuner, kwargs
        self.args = tuple(tuner.nargs.values())
        self.storages: dict[str, _Storage] = {}
        self.kernel: Any = None
        self.ir = ""
        self.findings: list[tuple[Any, str, str]] = []  # the kernel, the text and the argument
        for argument, given in {**tuner.nargs, **kwargs}.items():
            for name, tensor in _tensors_in(argument, given):
                with _tensors.without_redirection():
                    memory = _tensors.describe(tensor)
                self._remember(name, memory, str(tensor.dtype).removeprefix("torch."))

    def _remember(self, name: str, memory: _tensors.Memory, dtype: str) -> None:
        known = (storage.live.ctypes.data for storage in self.storages.values())
        if memory.size and not memory.flags & _tensors.READ_ONLY and memory.start not in known:
            live = _tensors.as_bytes(memory)
            self.storages[name] = _Storage(live, live.copy(), dtype)

    def study(self, config: Any) -> None:
        """A kernel that makes pointers can write to tensors that are not its arguments."""
        options = {**self.kwargs, **config.all_kwargs(), "warmup": True}
        if config.pre_hook:
            config.pre_hook({**self.tuner.nargs, **options})
        self.kernel = self.tuner.fn.run(*self.args, **options)
        self.ir += self.kernel._text
        for start, size in _tensors.exposed_memories() if self.kernel._follows_pointers else ():
            self._remember(f"the tensor at {start:#x}", _tensors.Memory(start, size, 0, 0, b""), "")

    def restore(self) -> None:
        for storage in self.storages.values():
            if not np.array_equal(storage.live, storage.original):
                storage.live[:] = storage.original

    def _launch(self, config: Any, is_trial: bool) -> None:
        options = {**self.kwargs, **config.all_kwargs()}
        everything = {**self.tuner.nargs, **options}
        if not is_trial:
            self.tuner.pre_hook(everything, reset_only=True)
        if config.pre_hook:
            config.pre_hook(everything)
        if is_trial:
            self.tuner.pre_hook(everything)
        with recompiles.uncounted():
            self.kernel = self.tuner.fn.run(*self.args, **options)
        if is_trial:
            self.tuner.post_hook(everything, exception=None)

    def results(self, config: Any, after_trial: bool = False) -> Snapshot:
        self.restore()
        if after_trial:
            self._launch(config, is_trial=True)
        self._launch(config, is_trial=False)
        return {
            name: original if np.array_equal(live, original) else live.copy()
            for name, (live, original, dtype) in self.storages.items()
            if dtype
        }

    def _rounding_error(self, values: Array, dtype: str) -> float:
        """Where a sum cancels, its error follows the size of its terms and not its own."""
        inputs = (_as_numbers(storage.original, storage.dtype) for storage in self.storages.values())
        terms = max(np.linalg.norm(_finite(numbers)) for numbers in inputs if numbers.dtype.kind == "f")
        narrows = any(op in self.ir for op in _NARROWING_OPS)
        share = max(_tolerance(dtype), narrows * _TOLERANCE_AFTER_NARROWING)
        return float(share * np.abs(_finite(values)).max() + min(share, 1e-6) * terms / values.size**0.5)

    def _places_that_differ(self, a: Array, b: Array, dtype: str) -> Array:
        distances = np.abs(a.astype(np.float64) - b)
        if _tolerance(dtype):
            is_close = (distances <= self._rounding_error(a, dtype)) | (np.isnan(a) & np.isnan(b))
            return np.flatnonzero((a != b) & ~is_close)
        is_quantized = dtype in ("int8", "uint8") and "arith.fpto" in self.ir
        return np.flatnonzero(distances > 1 if is_quantized else a != b)

    def _holds_parts(self, a: Array, b: Array, storage: _Storage) -> bool:
        """One config may split a total into more parts than another, for the caller to combine."""
        before = _as_numbers(storage.original, storage.dtype)
        wrote = [(numbers != before) & np.isfinite(numbers) for numbers in (a, b)]
        first, second = _finite(a[wrote[0]]), _finite(b[wrote[1]])
        is_split_anew = max(first.size, second.size) >= 1.5 * min(first.size, second.size)
        if not is_split_anew or not (a != b)[wrote[0] & wrote[1]].any():
            return False
        return bool(
            abs(first.sum() - second.sum()) <= _tolerance(storage.dtype) * np.linalg.norm(first)
            or (self._reduces_with("max") and first.max() == second.max())
            or (self._reduces_with("min") and first.min() == second.min())
        )

    def _reduces_with(self, name: str) -> bool:
        return bool(re.search(rf"arith\.{name}.*\n\s*tt\.reduce\.return|standard\._?\w*{name}", self.ir))

    def _counts_programs(self, a: Array, b: Array, storage: _Storage) -> bool:
        """Counters that tell a program its turn all end at a number that follows the grid."""
        if a.dtype.kind == "f" or storage.original.any():
            return False
        is_even = all(np.unique(counts[counts != 0]).size <= 1 for counts in (a, b))
        return is_even and any(map(_uses_a_count, self.ir.split("tt.func")))

    def between_configs(self, a: Array, b: Array, storage: _Storage) -> Array:
        places = self._places_that_differ(a, b, storage.dtype)
        if places.size and (self._holds_parts(a, b, storage) or self._counts_programs(a, b, storage)):
            return places[:0]
        return places

    def compare(
        self, first: Snapshot, second: Snapshot, find_places: _PlaceFinder, message: str, advice: str
    ) -> None:
        for name, text in self.differences(first, second, find_places):
            lines = [message.replace("NAME", name), text, advice.replace('"NAME"', f'"{name}"')]
            self.findings.append((self.kernel, "\n".join(lines), name))

    def in_last_bits(self, a: Array, b: Array, storage: _Storage) -> Array:
        if not _tolerance(storage.dtype) or self._places_that_differ(a, b, storage.dtype).size:
            return np.empty(0, int)
        return np.flatnonzero((a != b) & ~np.isnan(a))

    def differences(
        self, first: Snapshot, second: Snapshot, find_places: _PlaceFinder
    ) -> Iterator[tuple[str, str]]:
        for name, raw in first.items():
            storage = self.storages[name]
            if raw is second[name] or np.array_equal(raw, second[name]):
                continue
            a, b = _as_numbers(raw, storage.dtype), _as_numbers(second[name], storage.dtype)
            with np.errstate(invalid="ignore", over="ignore"):
                places = find_places(a, b, storage)
            if not places.size:
                continue
            at = places[0]
            yield (
                name,
                f"{places.size} of its {a.size} elements differ; element {at} is {a[at]!s}, then {b[at]!s}",
            )


def _between_runs(a: Array, b: Array, storage: _Storage) -> Array:
    if a.dtype.kind != "f":
        return np.flatnonzero(a != b)
    share = _LAST_BITS.get(storage.dtype, 0)
    return np.flatnonzero(~np.isclose(a.astype(np.float64), b, rtol=share, atol=0, equal_nan=True))


def _sizes(arguments: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(
        value if isinstance(value, int) else tuple(getattr(value, "shape", ()))
        for value in arguments.values()
    )


def _key(tuner: Any, arguments: dict[str, Any]) -> tuple[Any, ...]:
    """Launches with the same key share a choice of config."""
    types = sorted((name, str(value.dtype)) for name, value in arguments.items() if hasattr(value, "dtype"))
    return (*(arguments.get(name) for name in tuner.keys), *types)


def check_later_launch(
    tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any], fits: Callable[..., bool]
) -> None:
    """Any of the configs may have won for this key, so they must agree at the sizes that it leaves out."""
    named = dict(zip(tuner.arg_names, args, strict=False))
    arguments = {**named, **kwargs}
    configs, seen = vars(tuner).get("_tilesim_rounds", {}).get(_key(tuner, arguments), ((), set()))
    if len(configs) > 1 and len(seen) <= _MOST_LATER_SIZES and _sizes(arguments) not in seen:
        seen.add(_sizes(arguments))
        tuner.nargs = named
        usable = [config for config in configs if fits(tuner, config, args, kwargs)]
        _compare_configs(tuner, usable, kwargs, is_tuning=False)


def check(tuner: Any, configs: list[Any], kwargs: dict[str, Any]) -> None:
    is_partial = "programs" in dict(
        _session.current.settings
    )  # each config's programs then cover another part
    if not configs or is_partial or not _session.current.selects(tuner.base_fn.__name__):
        return
    arguments = {**tuner.nargs, **kwargs}
    vars(tuner).setdefault("_tilesim_rounds", {})[_key(tuner, arguments)] = configs, {_sizes(arguments)}
    _compare_configs(tuner, configs, kwargs, is_tuning=True)


def _session_for_trials() -> contextlib.AbstractContextManager[Any]:
    """The user made none of these launches, so they stay off a trace's page and out of the debugger."""
    session = _session.current
    journal = [pair for pair in session.settings if pair[0] == "journal"]
    return (
        contextlib.nullcontext()
        if session.verb == "check"
        else _session.nested([("verb", "check"), *journal])
    )


def _compare_configs(tuner: Any, configs: list[Any], kwargs: dict[str, Any], is_tuning: bool) -> None:
    experiment = _Experiment(tuner, kwargs)
    try:
        with _session_for_trials(), hooks.paused():
            _run_trials(experiment, configs, is_tuning)
    finally:
        for kernel, text, name in experiment.findings:
            kernel.add_finding("autotune", text, name)


def _run_trials(experiment: _Experiment, configs: list[Any], is_tuning: bool) -> None:
    tuner = experiment.tuner
    for config in configs:
        experiment.study(config)
    advice = "" if is_tuning else "\nthe config was chosen for other sizes, which `key` does not tell apart"
    try:
        expected = None
        for config in configs:
            results = experiment.results(config)
            expected = expected or results
            experiment.compare(
                expected,
                results,
                experiment.between_configs,
                "autotune's configs give different results in `NAME`",
                f"with {configs[0].kwargs}, then {config.kwargs}{advice}",
            )
            if _session.current.includes(config_bits.KIND):
                for name, text in experiment.differences(expected, results, experiment.in_last_bits):
                    config_bits.report_difference(tuner, name, text, configs[0], config)
            if is_tuning:
                experiment.compare(
                    results,
                    experiment.results(config, after_trial=True),
                    _between_runs,
                    "autotune's timing trials would corrupt `NAME`",
                    "each trial runs on the real arguments; "
                    'list it in reset_to_zero=["NAME"] or restore_value=["NAME"]',
                )
    finally:
        experiment.restore()
    if is_tuning and _session.current.includes(config_bits.KIND):
        config_bits.check_warps(tuner, experiment.ir)
