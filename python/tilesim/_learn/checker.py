"""Runs an attempt under the sanitizer, and says what is wrong with it."""

import contextlib
import io
import json
import linecache
import runpy
import sys
import tempfile
import textwrap
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tilesim import _session
from tilesim._errors import KernelError, refusal
from tilesim._learn.course import Array, Exercise

_TIMEOUT_SECONDS = 10
_UNWRITTEN_BITS = 0x7FC1D1E5  # a NaN that no arithmetic makes
_LISTED_ELEMENTS = 3
_COLUMNS = 100
_RIGHT, _WRONG, _UNWRITTEN = ".", "X", "_"


@dataclass
class Trial:
    exercise: Exercise
    sizes: dict[str, int]
    inputs: list[Array]
    out: Array
    findings: list[str]  # their kinds

    def model(self, compute: Callable[..., Any]) -> Array:
        return np.asarray(compute(*(array.astype(np.float64) for array in self.inputs)))

    def matches(self, values: Array) -> Array:
        tolerance = self.exercise.tolerance
        return np.isclose(self.out, values, rtol=tolerance, atol=tolerance * np.abs(values).mean())

    @property
    def expected(self) -> Array:
        return self.model(self.exercise.answer)

    @property
    def is_wrong(self) -> Array:
        return ~self.matches(self.expected)

    @property
    def is_unwritten(self) -> Array:
        untouched = 0 if self.exercise.adds_to_output else _UNWRITTEN_BITS
        return np.asarray(self.out.view(np.uint32) == untouched)

    @property
    def has_passed(self) -> bool:
        return not self.findings and not self.is_wrong.any()


@contextlib.contextmanager
def _session_of(verb: str, **options: object) -> Iterator[None]:
    options |= {"quiet": "true", "timeout": _TIMEOUT_SECONDS}
    session = _session.start([("verb", verb), *((name, str(value)) for name, value in options.items())])
    yield
    session.finish()


def _launch(exercise: Exercise, attempt: Path, sizes: dict[str, int]) -> tuple[list[Array], Array]:
    """Returns the inputs as they were before the launch, and the output."""
    make_arguments = runpy.run_path(str(exercise.original))["arguments"]
    linecache.checkcache(str(attempt))
    launch = runpy.run_path(str(attempt)).get("launch")
    if not launch:
        raise refusal("usage", f"{attempt} has lost its function `launch`; delete the file to start afresh")
    *inputs, out = make_arguments(**sizes)
    if not exercise.adds_to_output:
        out.view(np.uint32).fill(_UNWRITTEN_BITS)
    try:
        launch(*inputs, out)
    except KernelError as error:  # the session has kept it as a finding
        print(error._report, file=sys.stderr)
    return list(make_arguments(**sizes)[:-1]), out


def _run_trial(exercise: Exercise, attempt: Path, sizes: dict[str, int]) -> Trial:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "findings.json"
        with _session_of("check", json=report):
            inputs, out = _launch(exercise, attempt, sizes)
        kinds = [finding["kind"] for finding in json.loads(report.read_text())["findings"]]
    return Trial(exercise, sizes, inputs, out, kinds)


def _write_page(trial: Trial, attempt: Path) -> Path:
    """The trial has shown all that this second run prints."""
    page, unheard = attempt.with_suffix(".html"), io.StringIO()
    with (
        contextlib.redirect_stdout(unheard),
        contextlib.redirect_stderr(unheard),
        _session_of("trace", output=page),
    ):
        _launch(trial.exercise, attempt, trial.sizes)
    return page


def _draw(trial: Trial) -> None:
    marks = np.where(trial.is_unwritten, _UNWRITTEN, np.where(trial.is_wrong, _WRONG, _RIGHT))
    print(f"\nout{list(trial.out.shape)}:  {_RIGHT} right   {_WRONG} wrong   {_UNWRITTEN} never written")
    gap = " " if trial.out.shape[-1] <= 40 else ""
    for number, row in enumerate(np.atleast_2d(marks)):
        print(f"{number if trial.out.ndim > 1 else '':>4}  {gap.join(row)}")
    print()


def _element_name(index: Array) -> str:
    return f"out{index.tolist()}"


def _list_wrong_elements(trial: Trial) -> None:
    wrong, expected = np.argwhere(trial.is_wrong), trial.expected
    ranges = [
        f"{low}:{high + 1}" if high > low else str(low)
        for low, high in zip(wrong.min(0), wrong.max(0), strict=True)
    ]
    print(f"Wrong: {len(wrong)} of {trial.out.size} elements, within out[{', '.join(ranges)}].")
    for index in wrong[:_LISTED_ELEMENTS]:
        place = tuple(index)
        found = "was never written" if trial.is_unwritten[place] else f"is {trial.out[place]:.6g}"
        print(f"  {_element_name(index)} {found}; it should be {expected[place]:.6g}")


def _general_hint(trial: Trial) -> str | None:
    """For a mistake that the exercise did not foresee."""
    wrong = trial.is_wrong & ~trial.is_unwritten
    found, expected = trial.out[wrong].astype(np.float64), trial.expected[wrong]
    if not wrong.any():
        return (
            "No store reaches those elements. Look at its offsets and its mask."
            if trial.is_wrong.any()
            else None
        )
    if not np.isfinite(found).all():
        return "Some results are not finite. Look for inf - inf, 0 / 0, or an exp that overflows."
    if len(found) > 2 and np.allclose(found - expected, found[0] - expected[0], rtol=1e-4):
        return f"Every wrong element is off by {found[0] - expected[0]:+.6g}."
    if len(found) > 2 and expected.all() and np.allclose(found / expected, found[0] / expected[0], rtol=1e-4):
        return f"Every wrong element is {found[0] / expected[0]:.6g} times what it should be."
    if len(found) > 2 and np.isin(found, trial.expected).all():
        return "The values are right but in the wrong places. Compare the offsets of the loads and the store."
    return None


def _hints(trial: Trial) -> list[str]:
    exercise, wrong = trial.exercise, trial.is_wrong
    if trial.is_unwritten.all() and not trial.findings:
        return ["The kernel stores nothing yet. Write it in place of `pass`."]
    hints = [exercise.hints[kind] for kind in trial.findings if kind in exercise.hints]
    for hint, mistake in exercise.mistakes.items():
        # Lanes at an edge may go wrong in some second way.
        if wrong.any() and trial.matches(trial.model(mistake))[wrong].mean() > 0.75:
            hints.append(hint)
    if not hints and trial.is_unwritten.any() and "unwritten" in exercise.hints:
        hints.append(exercise.hints["unwritten"])
    return list(dict.fromkeys(hints)) or list(filter(None, [_general_hint(trial)]))


def _explain(trial: Trial, attempt: Path) -> None:
    if trial.sizes:
        sizes = ", ".join(f"{name}={size}" for name, size in trial.sizes.items())
        print(f"It works on the file's own sizes, but not on arguments({sizes}).")
    if trial.is_wrong.any():
        _list_wrong_elements(trial)
    else:
        print("The values are right here, but on a GPU the error above could spoil them.")
    for hint in _hints(trial):
        print(textwrap.fill(f"Hint: {hint}", _COLUMNS, subsequent_indent="      "))
    written = np.argwhere(trial.is_wrong & ~trial.is_unwritten)
    if len(written) and not trial.sizes:
        print(f"To see how it came about: tilesim debug -ex 'why {_element_name(written[0])}' {attempt}")


def _print_failure(error: Exception, attempt: Path) -> None:
    """Only the learner's own frames, unless tilesim has explained the error."""
    report = getattr(error, "_report", None)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(attempt)]
    lines = [*traceback.format_list(frames), *traceback.format_exception_only(type(error), error)]
    print(report or "".join(lines).rstrip(), file=sys.stderr)


def check(exercise: Exercise, attempt: Path) -> bool:
    try:
        trial = _run_trial(exercise, attempt, {})
        if trial.has_passed:
            second = _run_trial(exercise, attempt, exercise.other_sizes)
            trial = trial if second.has_passed else second
    except Exception as error:
        _print_failure(error, attempt)
        return False
    _draw(trial)
    if not trial.has_passed:
        _explain(trial, attempt)
    if "timeout" not in trial.findings:
        print(f"To see what each program touched, open {_write_page(trial, attempt)}")
    return trial.has_passed
