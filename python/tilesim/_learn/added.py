"""Reads the exercises that an instructor keeps in a folder."""

import re
from pathlib import Path

import numpy as np

from tilesim._errors import refusal
from tilesim._learn import trial as trials
from tilesim._learn.course import COURSE, MARKER, Exercise

_FILE_NAME = re.compile(r"[0-9]{2}_\w+\.py")
_REQUIRED = ("arguments", "launch", "answer", "OTHER_SIZES")


def _check_arguments(exercise: Exercise, arrays: tuple[object, ...]) -> None:
    """Or else every student would be blamed for the exercise's fault."""
    *inputs, out = checked = [array for array in arrays if isinstance(array, np.ndarray)]
    if len(checked) != len(arrays):
        raise ValueError("`arguments` must return NumPy arrays only")
    if out.dtype != np.float32 or not out.ndim or not out.size:
        raise ValueError("the last of `arguments` is the output: a float32 array with at least one element")
    shape = np.shape(exercise.answer(*(array.astype(np.float64) for array in inputs)))
    if shape != out.shape:
        raise ValueError(f"`answer` has the shape {shape}, and the output has {out.shape}")


def _read(file: Path) -> Exercise:
    names = trials.load(file)
    if missing := [name for name in _REQUIRED if name not in names]:
        raise ValueError(f"it does not define `{missing[0]}`")
    exercise = Exercise(
        file.stem,
        names["answer"],
        names["OTHER_SIZES"],
        tolerance=float(names.get("TOLERANCE", Exercise.tolerance)),
        adds_to_output=bool(names.get("ADDS_TO_OUTPUT")),
        folder=file.parent,
    )
    if not exercise.title:
        raise ValueError("it has no docstring to explain the task")
    if not re.search(f"{re.escape(MARKER)}\n +pass\n", exercise.starter):
        raise ValueError(f"no function has the line `{MARKER}`")
    for sizes in ({}, exercise.other_sizes):
        _check_arguments(exercise, names["arguments"](**sizes))
    return exercise


def course_with(folder: Path | None) -> list[Exercise]:
    if folder is None:
        return COURSE
    if not folder.is_dir():
        raise refusal("file", f"there is no folder {folder}")
    if folder.samefile("."):
        raise refusal("usage", "attempts have the names of their exercises; keep those in another folder")
    files = sorted(file for file in folder.glob("*.py") if file.name[0].isdigit())
    if not files:
        raise refusal("file", f"{folder} has no exercise, which is a file with a name like 50_square.py")
    course = {exercise.number: exercise for exercise in COURSE}
    for file in files:
        if not _FILE_NAME.fullmatch(file.name):
            raise refusal("file", f"{file} needs a name like 50_square.py: two digits, `_` and a word")
        if taken := course.get(int(file.name[:2])):
            raise refusal("file", f"{file} has the number of {taken.file_name}; give it a free one")
        try:
            exercise = _read(file.absolute())
        except (Exception, SystemExit) as error:
            cause = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
            raise refusal("file", f"{file} is not an exercise: {cause}") from None
        course[exercise.number] = exercise
    return [course[number] for number in sorted(course)]
