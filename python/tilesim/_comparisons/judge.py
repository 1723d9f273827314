"""Whether two tensors that differ would agree without rounding."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tilesim import _session
from tilesim._comparisons import history, numbers
from tilesim._comparisons.history import Array, Step, Version, View
from tilesim._comparisons.launches import Launch
from tilesim._comparisons.replay import Replica, Run, steps_behind
from tilesim._comparisons.wide import WideRun, rounds
from tilesim._errors import Error

Digest = tuple[int, int]

_TOO_OLD = "a launch that it came from is too old: about the last thousand are kept, or fewer large ones"
_SLOW_ELEMENTS, _MOST_ELEMENTS = 1 << 22, 1 << 26
_CASTS = ("_to_copy", "to")
_SAMPLES = 4  # of each kind of noise, in mirrored pairs
_CONSTANT_MARGIN = 4
_BIAS_SHARE, _LEAST_BIASED = 0.25, 32  # of the whole difference, and in elements
_REPEAT_UNITS = 64  # atomics may come in another order when a launch is run again


class UnexplainedError(Exception):
    """Says why nothing can be concluded."""


def digest_of(raw: Array) -> Digest:
    return raw.size, zlib.crc32(raw.data)


def values_of(view: View) -> Array:
    raw = view.version.values()
    if raw is None:
        raise UnexplainedError("its values were too large to keep")
    return numbers.seen_through(numbers.decode(raw, view.dtype), view).copy()


def _is_repeat(made: Array, kept: Array, dtype: Any, step: Step | None) -> bool:
    if np.array_equal(made, kept):
        return True
    may_reorder = isinstance(step, Launch) and any(each.is_read and each.is_written for each in step.pointers)
    unit = min(numbers.roundoff(dtype), 2**-10 if may_reorder else 2**-13)
    new, old = numbers.decode(made, dtype), numbers.decode(kept, dtype)
    sizes = np.abs(numbers.finite(old))
    return bool(np.all(numbers.distance(new, old) <= _REPEAT_UNITS * unit * (sizes + sizes.mean())))


@dataclass
class _Audit(Run):
    """Not every write is seen, so each value that was kept must come out the same again."""

    views: dict[Version, View]

    def __post_init__(self) -> None:
        self.untrusted: set[Version] = set()
        self.digests: dict[Version, Digest] = {}  # in order, of inputs and of what was kept

    def perform(self, step: Any) -> list[Replica]:
        try:
            return super().perform(step)
        except (Error, RuntimeError):  # what it should have made is then found wanting
            return [Replica(result[-1]) for result in getattr(step, "results", ())]

    def start(self, version: Version) -> Replica:
        if (values := version.values()) is not None:
            self.digests[version] = digest_of(values)
        return super().start(version)

    def has_made(self, version: Version) -> None:
        kept = version.values()
        if version not in self.views:
            return
        if kept is not None and not _is_repeat(
            self.replicas[version].raw(), kept, self.views[version].dtype, version.step
        ):
            self.untrusted.add(version)
            self.replicas[version] = Replica(version.size, kept)
        if kept is not None or not version.from_kernel:
            self.digests[version] = digest_of(self.replicas[version].raw())


@dataclass
class Side:
    """One of the two tensors, with the steps that made it and not the other."""

    view: View
    shared: set[Step]
    exact: set[Step] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.values = values_of(self.view)
        self.untrusted: set[Version] = set()
        self.steps: list[Any] = self._find_steps(skips_old_outputs=True)
        audit = self._audit()
        is_shallow = not audit.untrusted
        if not is_shallow and len(self.steps) < len(all_steps := self._find_steps(skips_old_outputs=False)):
            self.steps = all_steps
            audit = self._audit()
        self.untrusted, self.digests = audit.untrusted, audit.digests
        self.steps = self._find_steps(is_shallow)
        self.exact = self.shared.intersection(self.steps)

    def _find_steps(self, skips_old_outputs: bool) -> list[Step]:
        def stops(version: Version) -> bool:
            return version in self.untrusted or (version.step in self.shared and version.values() is not None)

        return steps_behind(self.view.version, stops, skips_old_outputs)

    def _views(self) -> dict[Version, View]:
        return {view.version: view for step in self.steps for view in step.inputs} | {
            self.view.version: self.view
        }

    def _audit(self) -> _Audit:
        audit = _Audit(self.steps, self._views())
        audit.go().replica(self.view.version)
        return audit

    @cached_property
    def leaves(self) -> list[View]:
        """What its steps start from, other than unwritten memory."""
        steps = set(self.steps)
        return [
            view
            for version, view in self._views().items()
            if version.step not in steps and version in self.digests
        ]

    def narrowings(self) -> dict[Any, Digest]:
        """Its casts of what no kernel has touched."""
        casts = {
            step
            for step in self.steps
            if not _follows_kernel(step) and step.op._opname in _CASTS and rounds(step)
        }
        return {version.step: digest for version, digest in self.digests.items() if version.step in casts}

    def first_with(self, digest: Digest | None) -> Version | None:
        """Any later one is mostly a copy of it."""
        return next((version for version, own in self.digests.items() if own == digest), None)

    def run(self, **options: Any) -> WideRun:
        return WideRun(self.steps, exact=self.exact, **options)

    def wide(self, **options: Any) -> Array:
        return self.run(**options).result(self.view)


def _narrowest_type_for(view: View) -> float:
    """The roundoff of a leaf, which may have been computed in less than its own type."""
    values, own = numbers.finite(values_of(view)), numbers.roundoff(view.dtype)
    if not own or np.all(values == np.trunc(values)):
        return 0.0
    fractions = np.frexp(values)[0]
    fits = (2.0**-bits for bits in (8, 11, 24) if not np.any(fractions * 2**bits % 1))
    return max(own, next(fits, 0)) if np.unique(values).size >= 8 else own


def _weigh(views: list[View]) -> None:
    largest = max(view.version.size // view.dtype.itemsize for view in views)
    if largest > _MOST_ELEMENTS:
        raise UnexplainedError(
            f"a tensor has {largest:,} elements, too many to hold in float64; try a smaller size"
        )
    if largest > _SLOW_ELEMENTS:
        _session.current.notify_once(
            "computing a large comparison again in float64; a smaller size is quicker"
        )


class Judgement:
    """`wrong` has the elements that differ by more than rounding explains."""

    def __init__(self, actual: View, expected: View, pairs_twins: bool = True) -> None:
        ancestors = [set(steps_behind(view.version, lambda _: False)) for view in (actual, expected)]
        _weigh([actual, *(view for steps in ancestors for step in steps for view in step.inputs)])
        shared = ancestors[0] & ancestors[1]
        if actual.version.step in shared:  # the reference is made from the result, in part
            shared = {step for step in shared if not _follows_kernel(step)}
        self.actual, self.expected = Side(actual, shared), Side(expected, shared)
        self._refuse_without_history()
        self.has_twins = pairs_twins and self._take_twins_for_data()
        self.values, self.reference = self.actual.values, self.expected.values
        self._reference_survey = self.expected.run(request={"survey": True})
        self.wide_reference = self._reference_survey.result(expected)
        self.unknown_roundoff = self._unknown_roundoff()
        self._inputs: set[Step] = set()
        if self.unknown_roundoff:  # the reference most likely started from the launches' own inputs
            self._inputs = {
                step for step in self.actual.steps if not _follows_kernel(step)
            } - self.actual.exact
            self.actual.exact |= self._inputs
        self.survey = self.actual.run(request={"survey": True})
        self.wide = self.survey.result(actual)
        for run in self.survey, self._reference_survey:
            self.unknown_roundoff = max(self.unknown_roundoff, run.unfollowed_roundoff())
        self.gap = numbers.distance(self.wide, self.wide_reference)
        self.differs = numbers.distance(self.values, self.reference) > 0
        self.allowance = self._least_allowance()
        self._allow_for_noise()
        self.wrong = self.differs & (self.gap > self.allowance)
        if not self.wrong.any() and self.actual.steps:
            self._look_beneath_rounding()
        if self.wrong.any():
            self._set_aside_the_forgotten()

    def _refuse_without_history(self) -> None:
        version = self.actual.view.version
        if version in self.actual.untrusted:
            raise UnexplainedError(
                "it was changed where tilesim does not see, as through NumPy or a raw address"
            )
        if version.step and version.step.is_forgotten:
            raise UnexplainedError(_TOO_OLD)
        if version.from_kernel and not version.step:
            raise UnexplainedError("its kernel takes raw addresses, or runs only as PTX")

    def _take_twins_for_data(self) -> bool:
        """Where both sides narrow the same inputs, that rounding is no part of their difference."""
        ours, theirs = self.actual.narrowings(), self.expected.narrowings()
        has_twins = False
        for side, own, other, others in (
            (self.actual, ours, self.expected, theirs),
            (self.expected, theirs, self.actual, ours),
        ):
            known = {*others.values(), *(other.digests[view.version] for view in other.leaves)}
            twins = {step for step, digest in own.items() if digest in known} - side.exact
            side.exact |= twins
            has_twins |= bool(twins)
        return has_twins

    def unshared_leaves(self, side: Side) -> list[View]:
        other = self.expected if side is self.actual else self.actual
        known = set(other.digests.values())
        return [view for view in side.leaves if side.digests[view.version] not in known]

    def _unknown_roundoff(self) -> float:
        """That of values which the reference got from out of sight, such as from NumPy or a file."""
        unknown = self.unshared_leaves(self.expected)
        if any(view.version.is_drawn for view in unknown):  # the kernel does without, or has it made over
            unknown = [
                view for view in unknown + self.unshared_leaves(self.actual) if not view.version.is_drawn
            ]
        unknown = [view for view in unknown if not view.version.from_kernel]  # those are too old
        is_bare = not self.expected.steps and bool(unknown)
        return max([2.0**-53 * is_bare, *map(_narrowest_type_for, unknown)])

    @cached_property
    def sizes(self) -> Array:
        """Of each element, but not much below the usual one, which may have cancelled in it."""
        sizes = np.abs(numbers.finite(self.wide_reference))
        raised: Array = sizes + np.median(sizes) / 8
        return raised

    @cached_property
    def weights(self) -> Array:
        """With these, errors count relative to their elements, and none takes over by being near 0."""
        scales = self.sizes + np.median(self.sizes)
        weights: Array = 1 / np.where(scales > 0, scales, scales.max() or 1)
        return weights

    @cached_property
    def roundoff(self) -> float:
        return max(numbers.roundoff(side.view.dtype) for side in (self.actual, self.expected))

    def values_by_kernel(self) -> Iterable[tuple[Launch, list[dict[str, Any]]]]:
        """A launch of each of the result's kernels, the last first, with the floats that it computes."""
        answers = reversed(self.survey.answers)
        return {step.parsed: (step, answer["values"]) for step, answer in answers}.values()

    def energy(self, one: Array, other: Array) -> float:
        """How much the two differ. An overflow counts as the loss of all of its element."""
        gaps = numbers.distance(*np.broadcast_arrays(one, other)) * self.weights
        return float(np.sum(np.square(np.minimum(gaps, 1))))

    def _look_beneath_rounding(self) -> None:
        """With both sides wholly known, a bias that no one element shows is still a fault if it matters."""
        steps = self.actual.steps + self.expected.steps
        if (
            self.unknown_roundoff
            or self.has_unfollowed
            or history.last_narrow_item >= min(step.number for step in steps)
        ):
            return
        enough = _BIAS_SHARE * self.energy(self.values, self.reference)
        allowance = _REPEAT_UNITS * 2**-24 * self.sizes
        for seed in range(_SAMPLES + 1):
            if self.energy(np.where(self.gap > allowance, self.gap, 0), np.zeros(())) <= enough:
                return
            for side, center in (self.actual, self.wide), (self.expected, self.wide_reference):
                allowance = np.maximum(
                    allowance,
                    _CONSTANT_MARGIN * self._noise(side, center, {"noise": "constants", "seed": 2 * seed}),
                )
        wrong = self.gap > allowance
        if np.count_nonzero(wrong) >= _LEAST_BIASED:
            self.allowance, self.wrong = allowance, self.differs & wrong

    def _least_allowance(self) -> Array:
        spread = np.sqrt(np.mean(np.square(self.sizes)))
        units = 4 if self.unknown_roundoff > 2**-20 else 64  # long sums are kept in float32 or more
        own = max(self.roundoff, 2.0**-44 * (self.roundoff > 0)) * self.sizes
        allowance: Array = own + units * self.unknown_roundoff * (self.sizes + spread)
        return allowance

    def _noise(self, side: Side, center: Array, request: dict[str, Any]) -> Array:
        exact = side.exact - self._inputs if request["noise"] == "ops" else side.exact
        try:
            sample = WideRun(side.steps, exact=exact, request=request).result(side.view)
        except Error:  # the noise has led a kernel astray
            return np.zeros(())
        return np.where(np.isfinite(center), numbers.distance(sample, center), 0)

    def _noises(self) -> Iterator[Array]:
        """The reference's rounding is known, unless a kernel rounds where float64 cannot follow."""
        is_blurred = self.has_unfollowed or any(isinstance(step, Launch) for step in self.expected.steps)
        sides = [(self.actual, self.wide), (self.expected, self.wide_reference)][: 1 + is_blurred]
        for seed in range(_SAMPLES):
            for noise, margin in ("ops", 1), ("constants", _CONSTANT_MARGIN):
                request = {"noise": noise, "seed": seed, "least_roundoff": 2 * self.unknown_roundoff}
                yield margin * sum((self._noise(*side, request) for side in sides), np.zeros(()))

    def _allow_for_noise(self) -> None:
        """A difference that rounding could have made is not blamed on the function."""
        noises = self._noises()
        while (
            np.any(self.differs & (self.gap > self.allowance)) and (noise := next(noises, None)) is not None
        ):
            self.allowance = np.maximum(self.allowance, np.minimum(noise, np.finfo(np.float64).max))

    @property
    def has_unfollowed(self) -> bool:
        runs = self.survey, self._reference_survey
        return any(run.unfollowed or any(answer["unfollowed"] for _, answer in run.answers) for run in runs)

    def _set_aside_the_forgotten(self) -> None:
        """A kernel's result whose launch is gone keeps its rounding, which may have grown since."""
        for side, center in (self.actual, self.wide), (self.expected, self.wide_reference):
            old = [
                view
                for view in self.unshared_leaves(side)
                if view.version.from_kernel and numbers.roundoff(view.dtype)
            ]
            if old:
                edits = {
                    view.version: lambda replica, view=view: replica.wide(view.dtype, True).fill(np.nan)
                    for view in old
                }
                try:
                    self.wrong &= np.isnan(side.wide(edits=edits)) == np.isnan(center)
                except Error:
                    self.wrong &= False
                if not self.wrong.any():
                    is_old = any(view.version.step and view.version.step.is_forgotten for view in old)
                    raise UnexplainedError(
                        _TOO_OLD if is_old else "a kernel's result was changed where tilesim does not see"
                    )


def _follows_kernel(step: Step) -> bool:
    return isinstance(step, Launch) or any(view.version.from_kernel for view in step.inputs)


def judge(actual: View, expected: View) -> Judgement:
    """One side may use a cast's input too, where the other uses its twin. Then it is no data."""
    judgement = Judgement(actual, expected)
    if (
        judgement.has_twins
        and judgement.wrong.any()
        and not (other := Judgement(actual, expected, False)).wrong.any()
    ):
        return other
    return judgement
