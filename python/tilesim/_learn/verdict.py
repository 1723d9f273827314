"""The process that grades one attempt, which is in its folder."""

import json
import sys
from pathlib import Path

from tilesim._learn import checker
from tilesim._learn.added import course_with


def _main(stem: str, verdict: str, added: str | None = None) -> None:
    (exercise,) = (one for one in course_with(Path(added) if added else None) if one.stem == stem)
    Path(verdict).write_text(json.dumps(checker.fault_of(exercise, Path(exercise.file_name))))


if __name__ == "__main__":
    _main(*sys.argv[1:])
