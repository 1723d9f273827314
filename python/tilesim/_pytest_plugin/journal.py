"""What was launched and found in each part of a pytest run, by this process and by its children.

All of them write to one journal. The core judges the lines that each part has added.
"""

import atexit
import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tilesim import _session
from tilesim._session import Settings

_OF_THE_COMMAND = ("journal", "json", "sarif", "subordinate", "quiet")


class Outcome(NamedTuple):
    has_failed: bool = False
    launches: int = 0
    findings: tuple[dict[str, Any], ...] = ()


def own_settings(settings: Settings) -> Settings:
    return [pair for pair in settings if pair[0] not in _OF_THE_COMMAND]


@contextlib.contextmanager
def in_session(settings: Settings) -> Iterator[_session.Session]:
    """For this process and its new children. A call of `tilesim.enable` in the meantime stands."""
    outer, session = _session.current, _session.Session(settings)
    session._notices = outer._notices
    _session.use(session)
    _session.pass_to_subprocesses(settings)
    try:
        yield session
    finally:
        if _session.current is session:
            _session.use(outer)
            _session.pass_to_subprocesses(outer.settings)


def judge(settings: Settings, lines: bytes | None) -> Outcome:
    """None stands for a journal that was removed, by a process that could not write to it."""
    if lines is None:
        return Outcome(has_failed=True)
    if not lines:
        return Outcome()
    with tempfile.TemporaryDirectory(prefix="tilesim-") as folder:
        journal, report = Path(folder, "journal"), Path(folder, "report.json")
        journal.write_bytes(lines)
        kept = [pair for pair in own_settings(settings) if pair[0] not in ("output", "kernel")]
        session = _session.Session(
            [*kept, ("journal", str(journal)), ("json", str(report)), ("quiet", "true")]
        )
        status = session.finish()
        return Outcome(
            bool(status), session.launch_count(), tuple(json.loads(report.read_bytes())["findings"])
        )


class Journal:
    """The command's own, if this is the command's process. A worker has another, and passes its lines on."""

    def __init__(self, settings: Settings) -> None:
        options = dict(settings)
        self._process, self._offset, self._parent = os.getpid(), 0, None
        if "journal" in options and "subordinate" not in options:
            self.path = Path(options["journal"])
            return
        descriptor, name = tempfile.mkstemp(prefix="tilesim-", suffix=".journal")
        os.close(descriptor)
        self.path, self._parent = Path(name), options.get("journal")
        atexit.register(self.close)

    def writing(self, settings: Settings) -> Settings:
        """Those of a session that writes here."""
        return [
            *own_settings(settings),
            ("journal", str(self.path)),
            ("subordinate", "true"),
            ("quiet", "true"),
        ]

    def read(self, offset: int = 0) -> bytes | None:
        """Whole lines only."""
        try:
            with self.path.open("rb") as file:
                file.seek(offset)
                lines = file.read()
        except FileNotFoundError:
            return None
        return lines[: lines.rfind(b"\n") + 1]

    def take_new_lines(self) -> bytes | None:
        lines = self.read(self._offset)
        self._offset += len(lines or b"")
        if self._parent and lines is None:
            Path(self._parent).unlink(missing_ok=True)
        elif self._parent and lines:
            with contextlib.suppress(FileNotFoundError):  # the parent has ended, or knows of a loss already
                descriptor = os.open(self._parent, os.O_WRONLY | os.O_APPEND)
                with open(descriptor, "wb", buffering=0) as file:
                    file.write(lines)
        return lines

    def close(self) -> None:
        if os.getpid() == self._process:
            self.take_new_lines()
            self.path.unlink(missing_ok=True)
