"""Looks for one value of a kernel whose change, by a factor or by an amount, mends every element."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tilesim._comparisons import numbers
from tilesim._comparisons.causes import LEAST_EVIDENCE, Cause, fits, name_factor
from tilesim._comparisons.history import Array
from tilesim._comparisons.judge import Judgement
from tilesim._comparisons.launches import Launch
from tilesim._comparisons.report import place_of
from tilesim._errors import Error

VANISHES = "is 0: it should be left out, or cancel"
_SECONDS = 10  # of CPU time
_PROBE, _SECANT_STEPS = 2.0**-12, 8
_MOST_PLACES = 3
_LITERALS = ("arith.constant", "arith.sitofp", "argument")  # the likeliest, and in that order


class _Candidate(NamedTuple):
    step: Launch
    value: dict[str, Any]  # as the core describes it
    scales: bool  # or else it is added to

    def run(self, judgement: Judgement, change: float) -> Array:
        tweak = [1 + change, 0] if self.scales else [1, change]
        if math.isinf(change):
            tweak = [0, math.copysign(1e30, change)]
        return judgement.actual.wide(requests={self.step.parsed: {"tweak": [self.value["id"], *tweak]}})


def _candidates(judgement: Judgement) -> Iterator[_Candidate]:
    """Equal changes may do at several values, and the last of them is nearest to the result."""
    for step, values in judgement.values_by_kernel():
        usable = [value for value in values if value["is_float"] and value["is_finite"]]
        for name in _LITERALS:
            yield from (_Candidate(step, value, False) for value in usable if value["name"] == name)
        computed = [value for value in reversed(usable) if value["name"] not in _LITERALS]
        yield from (_Candidate(step, value, scales) for scales in (True, False) for value in computed)


def _solve(judgement: Judgement, run: Callable[[float], Array], probe: float) -> float | None:
    """The change that makes the result agree, by the secant method. It is infinite if it keeps growing."""
    (before, old), change, found = (0.0, judgement.wide), probe, None
    for _ in range(_SECANT_STEPS):
        new = run(change)
        found = change if fits(judgement, new, judgement.wide_reference) else None
        slope = numbers.finite((new - old) * judgement.weights) / (change - before)
        rest = numbers.finite((judgement.wide_reference - new) * judgement.weights)
        along, length = float(np.sum(slope * rest)), float(np.sum(slope * slope))
        if not length or along * along < length * np.sum(rest * rest) / 4:
            return found
        before, old, change = change, new, change + along / length
        if not abs(change - before) > 1e-7 * abs(change):
            return found
    endless = math.copysign(math.inf, change)
    is_growing = abs(change - before) > abs(change) / 64
    return endless if is_growing and fits(judgement, run(endless), judgement.wide_reference) else found


def _is_short(number: float) -> bool:
    return math.isclose(number, float(f"{number:.2g}"), rel_tol=1e-4)


def _text(judgement: Judgement, candidate: _Candidate, change: float) -> str | None:
    """None for a change that no person would make."""
    value = candidate.value
    subject, old = f"`{value['variable']}`" if value["variable"] else "this value", value["first"]
    if math.isinf(change) and value["name"] != "arith.constant":
        return None
    if candidate.scales and abs(1 + change) < 1e-3:
        return f"{subject} {VANISHES}"
    if candidate.scales:
        return f"{subject} is multiplied by {name_factor(judgement, 1 + change)}"
    if value["name"] == "arith.constant":
        subject = "the constant here"
    elif value["name"] not in _LITERALS or not value["is_scalar"]:
        return f"{change:+.6g} is added to {subject}" if _is_short(change) else None
    new = 0 if abs(old + change) < 1e-6 * abs(old) else old + change
    if old and math.isfinite(new) and "which" in (ratio := name_factor(judgement, new / old)):
        return f"{subject} is {new:.6g}, not {old:.6g}: a factor of {ratio}"
    return f"{subject} is {new:.6g}, not {old:.6g}" if old or _is_short(new) else None


def _alike(
    judgement: Judgement, candidates: Iterator[_Candidate], first: _Candidate, change: float
) -> Iterator[_Candidate]:
    """Earlier values of the same kernel, on other lines, at which the same factor does too."""
    lines = {first.value["line"]}
    for other in candidates if first.scales else ():
        if other.step is not first.step or not other.scales or len(lines) == _MOST_PLACES:
            return
        if other.value["line"] not in lines and fits(
            judgement, other.run(judgement, change), judgement.wide_reference
        ):
            lines.add(other.value["line"])
            yield other


def find(judgement: Judgement) -> Cause | None:
    if np.count_nonzero(judgement.wrong) < LEAST_EVIDENCE or np.isinf(judgement.gap[judgement.wrong]).any():
        return None
    end = time.process_time() + _SECONDS
    candidates = itertools.takewhile(lambda _: time.process_time() < end, _candidates(judgement))
    for candidate in candidates:
        probe = _PROBE * (1 if candidate.scales else abs(candidate.value["first"]) or 1)
        try:
            change = _solve(judgement, functools.partial(candidate.run, judgement), probe)
            if change is not None and (text := _text(judgement, candidate, change)):
                others = _alike(judgement, candidates, candidate, change)
                places = (
                    place_of(each.value, "the same change here would do") for each in (candidate, *others)
                )
                return Cause(f"the results agree if {text}", tuple(places), candidate.step.kernel.name)
        except Error:  # the change leads a kernel astray
            continue
    return None
