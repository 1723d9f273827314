"""`tilesim learn`: exercises whose files are kept in the present folder."""

import argparse
import math
import os
import shlex
import sys
from pathlib import Path
from typing import NoReturn

from tilesim._errors import BAD_INPUT, KERNEL_FAILED, Error, refusal
from tilesim._learn import checker, grading
from tilesim._learn.added import course_with
from tilesim._learn.course import Exercise

_USAGE = """\
Exercises in block programming. They need no GPU and no PyTorch.

  tilesim learn N            explain exercise N, and write its file into this folder
  tilesim learn check [N]    check your file; without N, the one that you saved last
  tilesim learn solution N   print a solution

For instructors:

  tilesim learn grade CLASS  grade CLASS/STUDENT/*.py, and print CSV
    -o FILE                  write FILE instead, whose name ends in .csv or .json
    --timeout SECONDS        for each attempt; 60 by default
  --exercises FOLDER         with any of the above: add the exercises in FOLDER
"""
_GRADING_SECONDS = 60.0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise refusal("usage", message)


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("words", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-o", "--output", type=Path)
    parser.add_argument("--timeout", type=float)
    parser.add_argument("--exercises", type=Path)
    options = parser.parse_intermixed_args(words)
    if options.words[:1] != ["grade"] and (options.output or options.timeout is not None):
        parser.error("-o and --timeout are options of `learn grade`")
    if options.timeout is not None and not 0 < options.timeout < math.inf:
        parser.error(f"--timeout takes a number of seconds above 0, not {options.timeout:g}")
    return options


def _find(course: list[Exercise], word: str) -> Exercise:
    for exercise in course:
        if word in (
            str(exercise.number),
            exercise.stem[:2],
            exercise.name,
            exercise.stem,
            exercise.file_name,
        ):
            return exercise
    raise refusal("usage", f"there is no exercise `{word}`; `tilesim learn` lists the {len(course)} of them")


def _list(course: list[Exercise]) -> None:
    print(_USAGE)
    for exercise in course:
        started = exercise.file_name if Path(exercise.file_name).exists() else ""
        print(f"{exercise.number:>4}  {exercise.title:<30}{started}".rstrip())


def _start(exercise: Exercise, command: str) -> None:
    try:
        with open(exercise.file_name, "x", encoding="utf-8") as file:
            file.write(exercise.starter)
    except FileExistsError:
        pass  # it holds the learner's work
    except OSError as error:
        raise refusal("file", f"cannot write {exercise.file_name}: {error.strerror}") from None
    print(f"{exercise.number}. {exercise.explanation}\n")
    print(f"Complete {exercise.file_name}, then run: {command} check {exercise.number}")


def _saved_last(course: list[Exercise]) -> Exercise:
    started = [exercise for exercise in course if Path(exercise.file_name).exists()]
    if not started:
        raise refusal("usage", "this folder has no exercise yet; start with `tilesim learn 1`")
    return max(started, key=lambda exercise: Path(exercise.file_name).stat().st_mtime_ns)


def _check(course: list[Exercise], exercise: Exercise, command: str) -> int:
    attempt = Path(exercise.file_name)
    if not attempt.is_file():
        raise refusal("file", f"this folder has no {attempt}; `{command} {exercise.number}` writes it")
    if not checker.check(exercise, attempt):
        return KERNEL_FAILED
    later = [one.number for one in course if one.number > exercise.number]
    print("Right!", f"Next: {command} {later[0]}" if later else "That was the last exercise.")
    return 0


def _grade(course: list[Exercise], folder: Path, options: argparse.Namespace) -> None:
    output: Path | None = options.output
    if output and output.suffix.lower() not in (".csv", ".json"):
        raise refusal("usage", f"the name of {output} must end in .csv or .json")
    if output and not os.access(output.parent, os.W_OK):  # better now than after the whole class
        raise refusal("file", f"cannot write {output}: its folder is missing or read-only")
    grades = grading.grade(folder, course, options.exercises, options.timeout or _GRADING_SECONDS)
    if not output:
        print(grading.as_csv(grades), end="")
        return
    try:
        if output.suffix.lower() == ".json":
            output.write_text(grading.as_json(grades))
        else:
            output.write_text(grading.as_csv(grades), "utf-8-sig")  # Excel knows UTF-8 by the mark
    except OSError as error:
        raise refusal("file", f"cannot write {output}: {error.strerror}") from None


def _run(options: argparse.Namespace) -> int:
    added = options.exercises
    course = course_with(added)
    command = f"tilesim learn --exercises {shlex.quote(str(added))}" if added else "tilesim learn"
    match [] if options.help else options.words:
        case []:
            _list(course)
        case ["check"]:
            return _check(course, _saved_last(course), command)
        case ["check", word]:
            return _check(course, _find(course, word), command)
        case ["solution", word]:
            print(_find(course, word).solution, end="")
        case ["grade", folder]:
            _grade(course, Path(folder), options)
        case [word] if word not in ("solution", "grade"):
            _start(_find(course, word), command)
        case _:
            raise refusal("usage", "`learn` takes N, `check [N]`, `solution N` or `grade CLASS`")
    return 0


def main(words: list[str]) -> int:
    try:
        return _run(_parse(words))
    except Error as error:
        print(error._report, file=sys.stderr)
        return BAD_INPUT
