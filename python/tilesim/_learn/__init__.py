"""`tilesim learn`: twelve exercises, whose files are kept in the present folder."""

import sys
from pathlib import Path

from tilesim._errors import BAD_INPUT, KERNEL_FAILED, Error, refusal
from tilesim._learn import checker
from tilesim._learn.course import EXERCISES, Exercise

_USAGE = """\
Twelve exercises in block programming. They need no GPU and no PyTorch.

  tilesim learn N            explain exercise N, and write its file into this folder
  tilesim learn check [N]    check your file; without N, the one that you saved last
  tilesim learn solution N   print a solution
"""


def _find(word: str) -> Exercise:
    for exercise in EXERCISES:
        if word in (
            str(exercise.number),
            exercise.stem[:2],
            exercise.name,
            exercise.stem,
            exercise.file_name,
        ):
            return exercise
    raise refusal(
        "usage", f"there is no exercise `{word}`; `tilesim learn` lists the {len(EXERCISES)} of them"
    )


def _list() -> None:
    print(_USAGE)
    for exercise in EXERCISES:
        started = exercise.file_name if Path(exercise.file_name).exists() else ""
        print(f"{exercise.number:>4}  {exercise.title:<30}{started}".rstrip())


def _start(exercise: Exercise) -> None:
    try:
        with open(exercise.file_name, "x") as file:
            file.write(exercise.starter)
    except FileExistsError:
        pass  # it holds the learner's work
    except OSError as error:
        raise refusal("file", f"cannot write {exercise.file_name}: {error.strerror}") from None
    print(f"{exercise.number}. {exercise.explanation}\n")
    print(f"Complete {exercise.file_name}, then run: tilesim learn check {exercise.number}")


def _saved_last() -> Exercise:
    started = [exercise for exercise in EXERCISES if Path(exercise.file_name).exists()]
    if not started:
        raise refusal("usage", "this folder has no exercise yet; start with `tilesim learn 1`")
    return max(started, key=lambda exercise: Path(exercise.file_name).stat().st_mtime_ns)


def _check(exercise: Exercise) -> int:
    attempt = Path(exercise.file_name)
    if not attempt.is_file():
        raise refusal("file", f"this folder has no {attempt}; `tilesim learn {exercise.number}` writes it")
    if not checker.check(exercise, attempt):
        return KERNEL_FAILED
    is_last = exercise is EXERCISES[-1]
    print(
        "Right!", "That was the last exercise." if is_last else f"Next: tilesim learn {exercise.number + 1}"
    )
    return 0


def _run(words: list[str]) -> int:
    match words:
        case [] | ["--help" | "-h"]:
            _list()
        case ["check"]:
            return _check(_saved_last())
        case ["check", word]:
            return _check(_find(word))
        case ["solution", word]:
            print(_find(word).solution, end="")
        case [word] if word != "solution":
            _start(_find(word))
        case _:
            raise refusal("usage", "`learn` takes N, `check [N]` or `solution N`")
    return 0


def main(words: list[str]) -> int:
    try:
        return _run(words)
    except Error as error:
        print(error._report, file=sys.stderr)
        return BAD_INPUT
