"""The report on a difference that rounding explains: whose rounding, what cures it, and what to allow."""

import math
import time
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from tilesim._comparisons import numbers, wide
from tilesim._comparisons.judge import Judgement
from tilesim._comparisons.replay import launches_in
from tilesim._comparisons.report import Report, place_of, short_place
from tilesim._errors import Error
from tilesim._session import Place

_SECONDS = 10  # of CPU time for trying lines, though the first few are always tried
_LEAST_LINES, _MOST_LINES, _MOST_SHOWN = 4, 40, 4
_LEAST_SHARE, _CURED_SHARE = 0.02, 0.1
_MARGIN = 2  # of a tolerance, so that it holds for other inputs too


class _Line(NamedTuple):
    place: Place
    kernel: str
    error: float  # that its worst op makes, relative to its result
    what: str
    cure: str
    options: dict[str, Any]  # of the run in which it alone rounds


def _what_and_cure(value: dict[str, Any], result_type: str) -> tuple[str, str]:
    kind, name = value["type"], value["name"]
    is_narrow = kind not in ("float32", "float64")
    if value["precision"] not in ("", "ieee"):
        return (
            f"`tl.dot` cuts float32 operands to {value['precision']}",
            'pass input_precision="ieee" to `tl.dot`',
        )
    if name == "tt.dot":
        return f"`tl.dot` adds up in {kind}", "give `tl.dot` a float32 accumulator" * is_narrow
    if name in ("tt.reduce", "tt.scan", "tt.atomic_rmw"):
        return f"a sum is kept in {kind}", "use a float32 accumulator" * is_narrow
    if name not in ("arith.truncf", "tt.fp_to_fp"):
        return f"arithmetic in {kind}", "convert the operands with .to(tl.float32) first" * is_narrow
    if value["is_stored"]:
        return (
            f"the result is stored as {kind}",
            "" if kind == result_type else "store it in a float32 tensor",
        )
    return f"a cast to {kind}", "keep the value, and any accumulator, in float32"


def _kernel_lines(judgement: Judgement) -> list[_Line]:
    by_line: dict[tuple[str, int], dict[tuple[Any, int], Any]] = defaultdict(dict)
    measured = judgement.actual.run(request={"survey": True, "measures": True})
    measured.go()
    for step, answer in measured.answers:
        for value in answer["values"]:
            if (
                value["error"]
                and value["error"]
                > by_line[value["file"], value["line"]].get((step.parsed, value["id"]), {"error": 0})["error"]
            ):
                by_line[value["file"], value["line"]][step.parsed, value["id"]] = value | {
                    "kernel": step.kernel.name
                }
    lines = []
    for values in by_line.values():
        requests: dict[Any, dict[str, list[int]]] = defaultdict(lambda: {"rounds": []})
        for parsed, number in values:
            requests[parsed]["rounds"].append(number)
        worst = max(values.values(), key=lambda value: value["error"])
        texts = _what_and_cure(worst, numbers.name_of(judgement.actual.view.dtype))
        lines.append(
            _Line(place_of(worst), worst["kernel"], worst["error"], *texts, {"requests": dict(requests)})
        )
    return lines


def _host_lines(judgement: Judgement) -> list[_Line]:
    side = judgement.actual
    by_line: dict[tuple[str, int], list[Any]] = defaultdict(list)
    for step in side.steps:
        if hasattr(step, "op") and step not in side.exact and wide.rounds(step):
            by_line[step.place].append(step)
    lines = []
    for place, steps in by_line.items():
        dtype = max((each for step in steps for each in wide.output_types(step)), key=numbers.roundoff)
        what = f"PyTorch rounds to {numbers.name_of(dtype)} on the host"
        cure = "keep this tensor in float32" * (
            numbers.roundoff(dtype) > numbers.roundoff(side.view.dtype) and dtype.itemsize < 4
        )
        lines.append(
            _Line(Place(*place), "", numbers.roundoff(dtype) / 2, what, cure, {"rounded": set(steps)})
        )
    return lines


def _energies(judgement: Judgement) -> list[tuple[float, _Line]]:
    """Each line rounds alone, those with the coarsest ops first."""
    lines = sorted(_kernel_lines(judgement) + _host_lines(judgement), key=lambda line: -line.error)
    started, found = time.process_time(), []
    for count, line in enumerate(lines[:_MOST_LINES]):
        if count >= _LEAST_LINES and time.process_time() - started > _SECONDS:
            break
        try:
            found.append((judgement.energy(judgement.actual.wide(**line.options), judgement.wide), line))
        except Error:  # its rounding leads a kernel astray
            continue
    return sorted(found, key=lambda pair: -pair[0])


def _round_up(number: float) -> float:
    power = 10.0 ** math.floor(math.log10(number))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= number)


def _tolerance(judgement: Judgement) -> str:
    gaps = numbers.distance(judgement.values, judgement.reference)
    sizes = np.abs(numbers.finite(judgement.reference))
    overall = np.linalg.norm(gaps) / max(np.linalg.norm(sizes), _MARGIN * np.linalg.norm(gaps))
    relative = _round_up(_MARGIN * max(judgement.roundoff, float(overall)))
    absolute = np.max(_MARGIN * gaps - relative * sizes)
    absolute = _round_up(max(absolute, relative * np.median(sizes) / 8, 1e-300))
    return f"rtol={relative:.0e}, atol={absolute:.0e}".replace("e-0", "e-").replace("e+00", "")


def is_ruinous(judgement: Judgement) -> bool:
    """Whether the kernel's rounding leaves nothing of a result. One that should be 0 has nothing to lose."""
    pairs = (
        (judgement.values, judgement.wide),
        (judgement.reference, judgement.wide_reference),
        (judgement.wide, 0),
    )
    own, theirs, size = (np.linalg.norm(numbers.finite(one - other)) for one, other in pairs)
    has_overflowed = np.any(judgement.differs & ~np.isfinite(judgement.values) & np.isfinite(judgement.wide))
    return bool(has_overflowed or max(size / 2, 4 * theirs) < own < 1e3 * size)


def _advice(judgement: Judgement) -> str:
    lost = np.count_nonzero(np.isinf(numbers.distance(judgement.values, judgement.reference)))
    if lost:
        return f"{lost} elements overflow or become NaN on one side, which no tolerance covers"
    if is_ruinous(judgement):
        return "rounding leaves almost nothing of the result, so no tolerance is justified"
    return f"help: rounding justifies {_tolerance(judgement)}; tilesim.assert_close needs no tolerance"


def _other_shares(judgement: Judgement) -> list[tuple[float, str]]:
    own = judgement.energy(judgement.reference, judgement.wide_reference)
    rest = judgement.energy(judgement.wide, judgement.wide_reference)
    if judgement.unknown_roundoff:
        return [
            (own + rest, "the reference, which was made out of tilesim's sight: its error is an estimate")
        ]
    cause = "rounded constants, or a difference in the functions that is less than rounding"
    for value in (value for _, answer in judgement.survey.answers for value in answer["unfollowed"]):
        cause = f"ops that float64 cannot follow, such as `{value['name']}` at {short_place(place_of(value))}"
    return [(own, "the reference's own rounding"), (rest, cause)]


def describe(judgement: Judgement) -> Report:
    lines, others = _energies(judgement), _other_shares(judgement)
    total = sum(energy for energy, _ in [*lines, *others]) or 1
    least = _LEAST_SHARE * sum(energy for energy, _ in lines)
    shown = [(energy / total, line) for energy, line in lines[:_MOST_SHOWN] if energy > least]
    shares = [
        (share, f"{short_place(line.place)}: {line.what}") for share, line in shown if share >= _LEAST_SHARE
    ]
    shares += [(energy / total, text) for energy, text in others if energy >= _LEAST_SHARE * total]
    cures = defaultdict(list)
    for share, line in shown:
        if line.cure and share >= _CURED_SHARE:
            cures[line.cure].append(short_place(line.place))
    differs = judgement.differs
    widest, exact = (
        np.max(numbers.distance(judgement.values, judgement.reference)),
        np.max(judgement.gap[differs]),
    )
    text = [
        "the kernel computes the same function as the reference, and only rounding differs",
        f"{np.count_nonzero(differs)} of {differs.size} elements differ by up to {widest:.2g}; "
        f"in float64, by {exact:.2g}",
        *(f"{share:4.0%} {what}" for share, what in sorted(shares, reverse=True)),
        *(f"help: {cure}, at {' and '.join(places)}" for cure, places in cures.items()),
        _advice(judgement),
    ]
    places = [line.place._replace(note=f"{share:.0%} of the difference") for share, line in shown]
    kernels = [line.kernel for _, line in shown if line.kernel]
    kernels += [step.kernel.name for step in launches_in(judgement.actual.steps)]
    return Report("rounding", text, places, kernels[0] if kernels else "")
