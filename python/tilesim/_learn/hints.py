"""What a failed trial proves.

Many mistakes share a symptom. So a cause is named only if the attempt does exactly what that mistake does,
in every element and at both sizes. Otherwise a hint is a fact about the output, and an edit that was seen to
mend it.
"""

import ast
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tilesim._learn import trial as trials
from tilesim._learn.course import MARKER, Exercise, Slip
from tilesim._learn.repair import hint_from_repair
from tilesim._learn.trial import Launch, Trial

_FEWEST_FOR_A_PATTERN = 3


def _at_both_sizes(exercise: Exercise, launch: Launch) -> list[Trial]:
    with trials.silenced():
        return [trials.run(exercise, launch, sizes) for sizes in ({}, exercise.other_sizes)]


@functools.cache
def _trials_of(exercise: Exercise, slip: Slip) -> list[Trial]:
    head, marker, code = exercise.solution.partition(MARKER)
    assert slip.right in code
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / exercise.file_name
        file.write_text(head + marker + code.replace(slip.right, slip.wrong))
        return _at_both_sizes(exercise, trials.launch_of(file))


def _is_alike(one: Trial, other: Trial) -> bool:
    return (
        set(one.findings) == set(other.findings)
        and np.array_equal(one.is_unwritten, other.is_unwritten)
        and bool(one.is_close(one.out, other.out).all())
    )


def _cause(exercise: Exercise, launch: Launch) -> str | None:
    try:
        both = _at_both_sizes(exercise, launch)
    except (Exception, SystemExit):  # no known mistake fails so at the other size
        return None
    if any(trial.findings or trial.is_unwritten.any() for trial in both):
        causes = {
            slip.hint for slip in exercise.slips if all(map(_is_alike, both, _trials_of(exercise, slip)))
        }
    else:
        causes = {
            hint
            for hint, mistake in exercise.mistakes.items()
            if all(trial.matches(trial.model(mistake)).all() for trial in both)
        }
    return causes.pop() if len(causes) == 1 else None


def _pattern(trial: Trial) -> str | None:
    if trial.is_unwritten.all():
        return "The kernel ran, and left all of `out` as it was."
    wrong = trial.is_wrong
    found, expected = trial.out[wrong].astype(np.float64), trial.expected[wrong]
    if trial.is_unwritten[wrong].any() or len(found) < _FEWEST_FOR_A_PATTERN:
        return None
    if not np.isfinite(found).all():
        return f"{np.count_nonzero(~np.isfinite(found))} of the wrong elements are infinite or NaN."
    if (found == found[0]).all():
        return f"Every wrong element is {found[0]:.6g}."
    if np.allclose(found - expected, found[0] - expected[0], rtol=1e-4, atol=0):
        return f"Every wrong element is off by {found[0] - expected[0]:+.6g}."
    if expected.all() and np.allclose(found / expected, found[0] / expected[0], rtol=1e-4, atol=0):
        return f"Every wrong element is {found[0] / expected[0]:.6g} times what it should be."
    if np.array_equal(np.sort(found), np.sort(expected)):
        return "The output has exactly the right values, in another order."
    return None


def _missing_brackets(code: ast.Module) -> str | None:
    """Some versions of Triton compile `i < m & j < n` without a word."""
    for node in ast.walk(code):
        for middle in node.comparators[:-1] if isinstance(node, ast.Compare) else ():
            if isinstance(middle, ast.BinOp) and isinstance(middle.op, ast.BitAnd | ast.BitOr):
                return (
                    f"On line {middle.lineno}, `{ast.unparse(middle)}` is computed before the comparisons. "
                    "Put each comparison in brackets."
                )
    return None


def _is_unstarted(code: ast.Module) -> bool:
    return any(
        isinstance(node, ast.FunctionDef)
        and node.name == "kernel"
        and all(isinstance(statement, ast.Pass) for statement in node.body)
        for node in code.body
    )


def hint_for(trial: Trial, launch: Launch, attempt: Path, passes: Callable[[Path], bool]) -> str | None:
    if trial.host_wrote:
        return "`launch` writes to the arrays itself. That is undone: only a kernel's stores count."
    if trial.has_found("timeout") or trial.has_found("deadlock"):
        return None
    if not trial.launches:
        return "`launch` starts no kernel."
    code = ast.parse(attempt.read_bytes())
    if hint := _missing_brackets(code):
        return hint
    if trial.is_unwritten.all() and _is_unstarted(code):
        return "The kernel stores nothing yet. Write it in place of `pass`."
    if not trial.is_unwritten.all() and (cause := _cause(trial.exercise, launch)):
        return cause
    # Where the task is to find the flaws, an edit would give them away.
    repair = None if trial.exercise.flaws else hint_from_repair(attempt, trial.exercise.solution, passes)
    return " ".join(filter(None, (_pattern(trial), repair))) or None
