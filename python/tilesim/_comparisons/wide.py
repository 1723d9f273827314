"""A replay in float64, with no narrowing, and its variations. tools/explain/wide.h does that for a launch."""

import contextlib
import sys
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilesim._comparisons import numbers
from tilesim._comparisons.history import Step, Version, View
from tilesim._comparisons.launches import Launch
from tilesim._comparisons.replay import Replica, Run, fill_in_narrow

# These only move their first operand's elements about, or cast them.
MOVES = {
    *(
        "clone",
        "_to_copy",
        "copy_",
        "cat",
        "stack",
        "index",
        "index_select",
        "gather",
        "flip",
        "roll",
        "repeat",
    ),
    *(
        "constant_pad_nd",
        "masked_fill",
        "masked_fill_",
        "index_put_",
        "tril",
        "triu",
        "embedding",
        "masked_select",
    ),
    *("slice_backward", "select_backward", "to", "type_as", "reshape", "contiguous", "flatten"),
}
_FLOAT32_MARGIN = 4  # as in the core


def output_types(step: Any) -> list[Any]:
    written = [next(view.dtype for view in step.inputs if view.version is old) for old in step.written]
    return written + [result[1] for result in step.results]


def rounds(step: Any) -> bool:
    """For an operator."""
    coarsest = max(map(numbers.roundoff, output_types(step)), default=0)
    sources = [numbers.roundoff(view.dtype) for view in step.inputs]
    return coarsest > 0 and (step.op._opname not in MOVES or any(0 < each < coarsest for each in sources))


@contextlib.contextmanager
def _float64_by_default() -> Iterator[None]:
    torch = sys.modules["torch"]
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def with_float64(op: Any, keeps_integers: bool = True) -> Callable[..., Any]:
    torch = sys.modules["torch"]

    def widen(value: Any) -> Any:
        is_wanted = isinstance(value, torch.dtype) and (numbers.roundoff(value) or not keeps_integers)
        return torch.float64 if is_wanted else value

    def call(*args: Any, **kwargs: Any) -> Any:
        with _float64_by_default():
            return op(*map(widen, args), **{name: widen(value) for name, value in kwargs.items()})

    return call


@dataclass
class WideRun(Run):
    exact: Container[Step] = ()  # these run as they did: their results are the data
    request: dict[str, Any] = field(default_factory=dict)  # for every launch
    requests: Mapping[Any, dict[str, Any]] = field(default_factory=dict)  # more, by parsed kernel
    rounded: Container[Step] = ()  # operators that keep their rounding
    edits: Mapping[Version, Callable[[Replica], None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.answers: list[tuple[Launch, Any]] = []
        self.unfollowed: list[Any] = []  # operators that take no float64
        seed = self.request.get("seed", 0)
        self._random, self._sign = np.random.default_rng(seed // 2), 1 - 2 * (seed % 2)

    def unfollowed_roundoff(self) -> float:
        dtypes = [
            dtype
            for step in self.unfollowed
            for dtype in output_types(step) + [view.dtype for view in step.inputs]
        ]
        return max((numbers.roundoff(dtype.to_real()) for dtype in dtypes), default=0.0)

    def start(self, version: Version) -> Replica:
        replica = super().start(version)
        if version in self.edits:
            self.edits[version](replica)
        return replica

    def has_made(self, version: Version) -> None:
        if version in self.edits:
            self.edits[version](self.replicas[version])

    def wide_tensor(self, view: View, is_written: bool) -> Any:
        if not numbers.roundoff(view.dtype):
            return self.tensor(view, is_written)
        elements = sys.modules["torch"].from_numpy(self.replica(view.version).wide(view.dtype, is_written))
        return elements.as_strided(view.shape, view.strides, view.offset)

    def perform(self, step: Any) -> list[Replica]:
        if step in self.exact:
            return super().perform(step)
        if isinstance(step, Launch):
            self._launch_widely(step)
            return []
        try:
            if any(getattr(dtype, "is_complex", False) for dtype in output_types(step)):
                raise NotImplementedError
            made = self.store_results(
                step, self.call(step, self.wide_tensor, with_float64(step.op)), is_wide=True
            )
        except (RuntimeError, NotImplementedError):
            self.unfollowed.append(step)
            made = super().perform(step)
        if (step in self.rounded or self.request.get("noise") == "ops") and rounds(step):
            for replica, dtype in zip(
                [*map(self.replica, step.written), *made], output_types(step), strict=True
            ):
                if numbers.roundoff(dtype):
                    self._round(step, replica, dtype)
        return made

    def _round(self, step: Any, replica: Replica, dtype: Any) -> None:
        if step in self.rounded:
            replica.raw(is_written=True)
            return
        own = numbers.roundoff(dtype) * (_FLOAT32_MARGIN if dtype.itemsize >= 4 else 1)
        wide = replica.wide(dtype, is_written=True)
        for view in step.inputs if step.written else ():  # only a part may be written, over and over
            wide = (
                numbers.seen_through(wide, view)
                if view.version is step.written[0] and wide is replica.wide(dtype) and len(step.written) == 1
                else wide
            )
        errors = (
            self._sign
            * max(own, self.request.get("least_roundoff", 0), 2**-44)
            * self._random.uniform(-1, 1, wide.shape)
        )
        wide *= np.where(wide == np.trunc(wide), 1, 1 + errors)

    def _launch_widely(self, step: Launch) -> None:
        floats = {view.version: view for view in step.inputs if numbers.roundoff(view.dtype)}
        wide = {version: self.replica(version).wide(view.dtype) for version, view in floats.items()}
        arrays = [self.describe_arrays(view, wide=wide[version]) for version, view in floats.items()]
        request = {"mode": "wide", "arrays": arrays, **self.request, **self.requests.get(step.parsed, {})}
        if "seed" in request:  # each launch has errors of its own
            request["seed"] += 64 * (step.number % 512)
        self.answers.append((step, self.launch(step, request)))
        for old in step.written:
            raw = self.replica(old).raw(is_written=old not in floats)
            if old in floats:
                fill_in_narrow(wide[old], raw, floats[old].dtype)
