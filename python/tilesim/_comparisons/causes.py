"""The usual causes of a mismatch. Each is tried on the data, and named only if it fits."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tilesim._comparisons import numbers
from tilesim._comparisons.dependence import shared_inputs
from tilesim._comparisons.history import Array, View
from tilesim._comparisons.judge import Judgement
from tilesim._comparisons.provenance import Provenance, seen_in
from tilesim._comparisons.replay import Replica
from tilesim._comparisons.report import region_text
from tilesim._errors import Error
from tilesim._session import Place

LEAST_EVIDENCE = 4  # elements, for a cause with a number that is fitted to them


class Cause(NamedTuple):
    text: str
    places: tuple[Place, ...] = ()
    kernel: str = ""  # that they are in
    is_whole: bool = False  # so there is no need to look further


def fits(judgement: Judgement, one: Array, other: Array, where: Any = True) -> bool:
    """Whether the two agree, and far better than the real ones do."""
    rest = np.where(where, numbers.distance(*np.broadcast_arrays(one, other)), 0)
    counted = judgement.wrong & where & np.isfinite(judgement.gap)
    share = 0.25 if judgement.unknown_roundoff or judgement.has_unfollowed else 0.02
    slack = np.maximum(judgement.allowance, judgement.roundoff * np.abs(numbers.finite(one)))
    is_far_better = np.linalg.norm(rest[counted]) <= share * np.linalg.norm(judgement.gap[counted])
    return bool(
        is_far_better
        and np.all(rest <= 2 * slack + 1e-3 * numbers.finite(judgement.gap))
        and np.any(judgement.wrong & where)
    )


def _scalars(judgement: Judgement) -> Iterator[tuple[str, float]]:
    for _, answer in judgement.survey.answers:
        yield from (
            (f"`{each['variable']}`", each["first"])
            for each in answer["values"]
            if each["is_scalar"] and each["variable"] and each["name"] == "argument"
        )
    for axis, length in enumerate(judgement.wide.shape):
        yield f"the length of axis {axis}", length
    yield "ln 2", math.log(2)


def name_factor(judgement: Judgement, factor: float) -> str:
    for name, number in _scalars(judgement):
        for text, power in ("{}", 1), ("1 / {}", -1), ("the root of {}", 0.5), ("1 / the root of {}", -0.5):
            if (
                number > 0
                and abs(number - 1) > 0.01
                and math.isclose(abs(factor), number**power, rel_tol=1e-4)
            ):
                return f"{factor:.6g}, which is {'minus ' * bool(factor < 0)}{text.format(name)}"
    return f"{factor:.6g}"


def _scaling(judgement: Judgement) -> Iterator[Cause]:
    ours, theirs, wrong = (
        numbers.finite(judgement.wide),
        numbers.finite(judgement.wide_reference),
        judgement.wrong,
    )
    if np.count_nonzero(wrong) < LEAST_EVIDENCE or np.ptp(theirs[wrong]) == 0:
        return
    factor = float(np.sum(ours * theirs, where=wrong) / np.sum(theirs * theirs, where=wrong))
    offset = float(np.mean(ours - theirs, where=wrong))
    for where, subject in (True, "the result"), (wrong, "where it is wrong, the result"):
        if factor and fits(judgement, judgement.wide, factor * judgement.wide_reference, where):
            yield Cause(
                f"{subject} is the reference times a constant factor, {name_factor(judgement, factor)}"
            )
        if fits(judgement, judgement.wide, judgement.wide_reference + offset, where):
            yield Cause(f"{subject} is the reference plus a constant, {offset:.6g}")
    for axis in reversed(range(wrong.ndim)):
        if wrong.shape[axis] >= LEAST_EVIDENCE and wrong.ndim > 1 and np.all(wrong.sum(axis) != 1):
            factors = numbers.finite(
                np.sum(ours * theirs, axis, keepdims=True) / np.sum(theirs * theirs, axis, keepdims=True)
            )
            if np.all(factors[wrong.any(axis, keepdims=True)]) and fits(
                judgement, judgement.wide, factors * judgement.wide_reference
            ):
                yield Cause(
                    f"each line along axis {axis} is off by a factor of its own, as from a wrong sum or scale"
                )
            if fits(
                judgement,
                judgement.wide,
                judgement.wide_reference + np.mean(ours - theirs, axis, keepdims=True),
            ):
                yield Cause(
                    f"each line along axis {axis} is off by an amount of its own, as from a wrong mean"
                )


def _is_shifted(judgement: Judgement, shape: tuple[int, ...], shift: tuple[int, ...]) -> bool:
    """Only where the two overlap, which must be a good part."""
    overlap = np.zeros(shape, bool)
    ranges = zip(shift, shape, strict=True)
    overlap[tuple(slice(max(step, 0), length + min(step, 0)) for step, length in ranges)] = True
    if not any(shift) or np.count_nonzero(overlap) < max(overlap.size / 4, LEAST_EVIDENCE):
        return False
    ours = judgement.wide
    moved = np.roll(judgement.wide_reference.reshape(shape), shift, tuple(range(len(shape))))
    return fits(judgement, ours, moved.reshape(ours.shape), overlap.reshape(ours.shape))


def _shifts(judgement: Judgement) -> Iterator[Cause]:
    """The candidates are where the reference has the values of a few wrong elements."""
    ours, theirs = judgement.wide, judgement.wide_reference
    wrong = np.flatnonzero(judgement.wrong & np.isfinite(ours) & (ours != 0))
    samples = wrong[np.linspace(0, wrong.size - 1, 5).astype(int)] if wrong.size >= LEAST_EVIDENCE else []
    pairs = [(here, int(np.argmin(numbers.distance(theirs, ours.flat[here])))) for here in samples]
    for shape in dict.fromkeys([ours.shape, (ours.size,)]):
        places = ([np.unravel_index(each, shape) for each in pair] for pair in pairs)
        for shift in dict.fromkeys(tuple(np.subtract(*pair)) for pair in places):
            if _is_shifted(judgement, shape, shift):
                steps = [f"{step:+} along axis {axis}" for axis, step in enumerate(shift) if step]
                amount = " and ".join(steps) if shape == ours.shape else f"{shift[0]:+} elements"
                yield Cause(f"the result is the reference shifted by {amount}", is_whole=True)


def _swaps(judgement: Judgement) -> Iterator[Cause]:
    ours, theirs, wrong = judgement.wide, judgement.wide_reference, judgement.wrong
    for one, other in itertools.combinations(range(ours.ndim), 2):
        swapped = theirs.swapaxes(one, other)
        for candidate in swapped.reshape(ours.shape), theirs.reshape(swapped.shape).swapaxes(one, other):
            if fits(judgement, ours, candidate):
                yield Cause(f"the result is the reference with axes {one} and {other} swapped", is_whole=True)
    if np.count_nonzero(wrong) >= LEAST_EVIDENCE and not judgement.unknown_roundoff:
        gaps = numbers.distance(np.sort(ours[wrong]), np.sort(theirs[wrong]))
        if np.sum(gaps) <= 1e-4 * np.sum(numbers.finite(judgement.gap)):
            yield Cause("the values are right, but in the wrong places; look at the offsets")


def in_the_result(judgement: Judgement) -> Cause | None:
    return next(itertools.chain(_scaling(judgement), _shifts(judgement), _swaps(judgement)), None)


def _setting(view: View, mask: Array, number: float) -> Callable[[Replica], None]:
    def edit(replica: Replica) -> None:
        numbers.seen_through(replica.wide(view.dtype, is_written=True), view)[mask] = number

    return edit


class _Unused(NamedTuple):
    name: str
    view: View  # as the reference reads it
    mask: Array
    loads: tuple[Place, ...] = ()
    kernel: str = ""


def _unused_inputs(judgement: Judgement, provenance: Provenance) -> Iterator[_Unused]:
    digests = judgement.actual.digests
    for step, name, view, theirs in shared_inputs(judgement):
        used = [
            seen_in(flags, view)
            for each in provenance.used.values()
            for version, flags in each.items()
            if digests.get(version) == digests[view.version]
        ]
        if numbers.roundoff(view.dtype) and (mask := ~np.logical_or.reduce(used)).any():
            yield _Unused(
                region_text(name, mask), theirs, mask, provenance.loads_of(step, name), step.kernel.name
            )
    for view in judgement.unshared_leaves(judgement.expected) if judgement.expected.steps else ():
        if numbers.roundoff(view.dtype):
            shape = tuple(view.shape)
            yield _Unused(f"the reference's input of shape {list(shape)}", view, np.ones(shape, bool))


def _missing_terms(judgement: Judgement, provenance: Provenance) -> Iterator[Cause]:
    unused = list(itertools.islice(_unused_inputs(judgement, provenance), 6))
    for group in [[each] for each in unused] + [unused] * (len(unused) > 1):
        for number in 0, -np.inf, 1:
            edits = {each.view.version: _setting(each.view, each.mask, number) for each in group}
            if fits(judgement, judgement.wide, judgement.expected.wide(edits=edits)):
                names = " and ".join(each.name for each in group)
                text = f"the kernel never uses {names}; with {number} there, the reference agrees"
                yield Cause(f"a term is missing: {text}", group[0].loads, group[0].kernel)


def _rearranging(view: View, arrange: Callable[[Array], Array]) -> Callable[[Replica], None]:
    def edit(replica: Replica) -> None:
        elements = replica.wide(view.dtype, is_written=True)
        arranged = arrange(numbers.seen_through(elements, view)).flatten()
        elements[view.offset : view.offset + arranged.size] = arranged

    return edit


def _misread_inputs(judgement: Judgement, provenance: Provenance) -> Iterator[Cause]:
    inputs = {
        view.version: (step, pointer.name, view)
        for step in provenance.used
        for pointer, view in zip(step.pointers, step.inputs, strict=True)
        if not pointer.is_written
    }
    for version, (step, name, view) in itertools.islice(inputs.items(), 12):
        if (
            not numbers.roundoff(view.dtype)
            or view.offset + math.prod(view.shape) > version.size // view.dtype.itemsize
        ):
            continue
        layouts: dict[str, Callable[[Array], Array]] = {}
        if not numbers.seen_through(np.empty(version.size, bool), view).flags.c_contiguous:
            layouts["as if it were contiguous, and it is not"] = lambda values: values
        if len(view.shape) > 1 and min(view.shape[-2:]) > 1:
            layouts["with its last two axes swapped"] = lambda values: values.swapaxes(-1, -2)
        for text, arrange in layouts.items():
            if fits(
                judgement,
                judgement.actual.wide(edits={version: _rearranging(view, arrange)}),
                judgement.wide_reference,
            ):
                yield Cause(
                    f"the kernel reads `{name}` {text}; look at its strides",
                    provenance.loads_of(step, name),
                    step.kernel.name,
                )


def in_the_inputs(judgement: Judgement, provenance: Provenance) -> Cause | None:
    try:
        return next(
            itertools.chain(_missing_terms(judgement, provenance), _misread_inputs(judgement, provenance)),
            None,
        )
    except Error:  # other inputs lead a kernel astray
        return None
