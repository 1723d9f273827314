"""Judges an attempt, and says what is wrong with it."""

import re
import sys
import textwrap
import traceback
from pathlib import Path

import numpy as np

from tilesim._errors import refusal
from tilesim._learn import trial as trials
from tilesim._learn.course import Array, Exercise
from tilesim._learn.hints import hint_for
from tilesim._learn.trial import Launch, Trial

_LISTED_ELEMENTS = 3
_MOST_DRAWN_ELEMENTS = 4096
_COLUMNS = 100
_SECTOR_BYTES = 32
_RIGHT, _WRONG, _UNWRITTEN = ".", "X", "_"
_IGNORE_COMMENT = re.compile(rb"#.*tilesim:\s*ignore")


def _draw(trial: Trial) -> None:
    marks = np.where(trial.is_wrong, np.where(trial.is_unwritten, _UNWRITTEN, _WRONG), _RIGHT)
    blank = "unchanged" if trial.exercise.adds_to_output else "never written"
    print(f"\nout{list(trial.out.shape)}:  {_RIGHT} right   {_WRONG} wrong   {_UNWRITTEN} {blank}")
    gap = " " if trial.out.shape[-1] <= 40 else ""
    for number, row in enumerate(marks.reshape(-1, marks.shape[-1])):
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
        is_blank = trial.is_unwritten[place] and not trial.exercise.adds_to_output
        found = "was never written" if is_blank else f"is {trial.out[place]:.6g}"
        print(f"  {_element_name(index)} {found}; it should be {expected[place]:.6g}")


def _explain(trial: Trial, launch: Launch, attempt: Path) -> None:
    if trial.sizes:
        print(f"It works on the file's own sizes, but not on {_call_of(trial.sizes)}.")
    if trial.is_wrong.any():
        _list_wrong_elements(trial)
    elif trial.findings:
        print("The values are right here, but on a GPU the error above could spoil them.")
    if hint := hint_for(trial, launch, attempt, lambda edited: not fault_of(trial.exercise, edited)):
        print(textwrap.fill(f"Hint: {hint}", _COLUMNS, subsequent_indent="      "))
    written = np.argwhere(trial.is_wrong & ~trial.is_unwritten)
    if len(written) and not trial.sizes:
        print(f"To see how it came about: tilesim debug -ex 'why {_element_name(written[0])}' {attempt}")


def _call_of(sizes: dict[str, int]) -> str:
    return f"arguments({', '.join(f'{name}={size}' for name, size in sizes.items())})"


def _report_of(error: BaseException) -> str | None:
    """If tilesim has explained the error."""
    if isinstance(error, SystemExit):
        return f"error[usage]: the file exits with {error.code!r} before it is checked"
    return getattr(error, "_report", None)


def _print_failure(error: BaseException, attempt: Path) -> None:
    """Only the learner's own frames."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(attempt)]
    lines = [*traceback.format_list(frames), *traceback.format_exception_only(type(error), error)]
    print(_report_of(error) or "".join(lines).rstrip(), file=sys.stderr)


def _require_coalescing(trial: Trial, launch: Launch, attempt: Path) -> None:
    allowed = 2 * sum(array.nbytes for array in (*trial.inputs, trial.out)) // _SECTOR_BYTES
    if (sectors := trials.count_sectors(trial.exercise, launch)) > allowed:
        raise refusal(
            "uncoalesced",
            f"the values are right, but the kernel touches {sectors} sectors, and {allowed} are allowed\n"
            f"   help: `tilesim profile {attempt}` counts them for each line",
        )


def _judge(exercise: Exercise, attempt: Path) -> tuple[Trial, Launch]:
    """Returns the first trial that fails, or else that of the file's own sizes."""
    if _IGNORE_COMMENT.search(attempt.read_bytes()):
        raise refusal("usage", "an exercise must pass every check; take out the `tilesim: ignore` comment")
    launch = trials.launch_of(attempt)
    first = trials.run(exercise, launch, {})
    if not first.has_passed:
        return first, launch
    second = trials.run(exercise, launch, exercise.other_sizes)
    if not second.has_passed:
        return second, launch
    with trials.silenced():
        hidden = trials.run(exercise, launch, exercise.other_sizes, is_hidden=True)
    if not hidden.has_passed:
        raise refusal(
            "usage",
            "the result depends on values that `launch` reads on the host\n"
            "   help: pass the arrays as they are, and load and compute in the kernel",
        )
    if exercise.must_coalesce:
        _require_coalescing(first, launch, attempt)
    return first, launch


def fault_of(exercise: Exercise, attempt: Path) -> str | None:
    """Why the attempt fails, in one line; None if it is right."""
    try:
        trial, _ = _judge(exercise, attempt)
    except (Exception, SystemExit) as error:
        first, *rest = (_report_of(error) or f"{type(error).__name__}: {error}").splitlines()
        return "; ".join([first, *(line.strip() for line in rest if line.lstrip().startswith("help:"))])
    if trial.has_passed:
        return None
    if trial.findings:
        fault = ": ".join(trial.findings[0])
    elif not trial.launches:
        fault = "no kernel is launched"
    elif trial.is_unwritten.all():
        fault = "the kernel leaves `out` as it was"
    else:
        fault = f"wrong in {np.count_nonzero(trial.is_wrong)} of {trial.out.size} elements"
    return f"{fault}, on {_call_of(trial.sizes)}" if trial.sizes else fault


def check(exercise: Exercise, attempt: Path) -> bool:
    try:
        trial, launch = _judge(exercise, attempt)
    except (Exception, SystemExit) as error:
        _print_failure(error, attempt)
        return False
    if trial.out.size <= _MOST_DRAWN_ELEMENTS:
        _draw(trial)
    if not trial.has_passed:
        _explain(trial, launch, attempt)
    if trial.launches and not trial.has_found("timeout"):
        page = attempt.with_suffix(".html")
        trials.write_page(trial, launch, page)
        print(f"To see what each program touched, open {page}")
    return trial.has_passed
