"""Grades a class: a folder for each student, and a process for each attempt."""

import contextlib
import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tilesim._errors import refusal
from tilesim._learn.course import Exercise

_LONGEST_REASON = 300


class Grade(NamedTuple):
    student: str
    exercise: str
    result: str  # pass, fail, timeout, crash or missing
    reason: str


def _run_apart(command: list[str], folder: Path, seconds: float) -> int | None:
    """Returns the exit status, or None at the time limit."""
    nowhere = subprocess.DEVNULL
    with subprocess.Popen(
        command, cwd=folder, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True
    ) as process:
        try:
            return process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # with whatever it has started


def _grade(exercise: Exercise, submission: Path, added: Path | None, seconds: float) -> tuple[str, str]:
    """The exit status is the student's to choose, so only a written verdict counts."""
    if not submission.is_file():
        return "missing", f"there is no {submission.name}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        verdict = folder / "verdict.json"
        try:
            shutil.copyfile(submission, folder / submission.name)
        except OSError as error:
            return "missing", f"cannot read {submission.name}: {error.strerror}"
        words = [exercise.stem, str(verdict), *([str(added.absolute())] if added else [])]
        status = _run_apart([sys.executable, "-m", "tilesim._learn.verdict", *words], folder, seconds)
        if status is None:
            return "timeout", f"not finished after {seconds:g} seconds"
        if status < 0:
            return "crash", f"ended by signal {-status} ({signal.strsignal(-status)})"
        if status or not verdict.exists():
            return "crash", f"exited with {status} before it was checked"
        fault = json.loads(verdict.read_text())
    return ("pass", "") if fault is None else ("fail", fault[:_LONGEST_REASON])


def _note_strays(students: list[Path], course: list[Exercise]) -> None:
    names = {exercise.file_name for exercise in course}
    for student in students:
        for file in sorted(student.rglob("*.py")):
            if file.parent != student or file.name not in names:
                print(f"tilesim: {file} is not graded: it is no exercise's file", file=sys.stderr)


def _students_in(folder: Path) -> list[Path]:
    try:
        return sorted(
            path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__"))
        )
    except OSError as error:
        raise refusal("file", f"cannot read the folder {folder}: {error.strerror}") from None


def grade(folder: Path, course: list[Exercise], added: Path | None, seconds: float) -> list[Grade]:
    """Covers each exercise that any student has handed in."""
    students = [path for path in _students_in(folder) if not (added and path.samefile(added))]
    _note_strays(students, course)
    assigned = [one for one in course if any((student / one.file_name).exists() for student in students)]
    if not assigned:
        raise refusal("file", f"{folder} has no submission, such as {folder / 'ada' / course[0].file_name}")
    grades = []
    for student in students:
        own = [
            Grade(
                student.name, exercise.stem, *_grade(exercise, student / exercise.file_name, added, seconds)
            )
            for exercise in assigned
        ]
        passed = sum(row.result == "pass" for row in own)
        print(f"{student.name}: {passed} of {len(own)}", file=sys.stderr)
        grades += own
    return grades


def _as_cell(text: str) -> str:
    """A spreadsheet runs `=1+1` as a formula, and takes `007` for 7."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if not text or text[0].isalpha() else f"'{text}"


def as_csv(grades: list[Grade]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(Grade._fields)
    writer.writerows(
        row._replace(student=_as_cell(row.student), reason=_as_cell(row.reason)) for row in grades
    )
    return text.getvalue()


def as_json(grades: list[Grade]) -> str:
    return json.dumps({"grades": [row._asdict() for row in grades]}, indent=2) + "\n"
