"""However a script ends, what was found in it is reported and decides the exit status."""

import atexit
import contextlib
import json
import os
import signal
import sys
import tempfile
import threading
from types import FrameType
from typing import NoReturn

from tilesim import _core, _session
from tilesim._children import Children
from tilesim._errors import Error, refusal
from tilesim._patches import patch


class Terminated(KeyboardInterrupt):
    """SIGTERM stops a kernel, and pytest, as Ctrl-C does."""


def status_of_interrupt(interrupt: KeyboardInterrupt) -> int:
    return 128 + (signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT)


def finish_python() -> None:
    """What Python does after a script's last line, as `multiprocessing` does it. It may launch kernels."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()


def _create_journal() -> str:
    try:
        descriptor, path = tempfile.mkstemp(prefix="tilesim-", suffix=".journal")
    except OSError as error:
        raise refusal("file", f"cannot make a temporary file: {error.strerror}") from None
    os.close(descriptor)
    return path


class Ending:
    """Starts the command's session, and sees that it is finished once."""

    def __init__(self, settings: _session.Settings, script: str) -> None:
        self._process, self._journal = os.getpid(), _create_journal()
        self._lock = threading.RLock()
        self._status: int | None = None
        self.is_terminated = False
        settings = [*settings, ("journal", self._journal)]
        try:
            self._session = _session.start_for_command(settings)
            _core.spare_script(self._session.core, os.fsencode(script))
        except Error:
            os.unlink(self._journal)
            raise
        self._children = Children(self._journal)
        _session.pass_to_subprocesses(settings)
        self._exit = patch(os, "_exit", self._exit_now)
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._terminate)
            os.register_at_fork(after_in_child=self._release_signal)

    def _release_signal(self) -> None:
        if signal.getsignal(signal.SIGTERM) == self._terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _terminate(self, number: int, frame: FrameType | None) -> None:
        self.is_terminated = True
        self._release_signal()  # a second one kills
        raise Terminated

    def _exit_now(self, status: int) -> NoReturn:
        if os.getpid() == self._process:
            status = self._report(status)
        self._exit(status)
        raise AssertionError("os._exit returned")

    def _report(self, status: int) -> int:
        with self._lock:
            if self._status is None:
                self._status = self._finish_session(status)
            return status or self._status

    def _wait_for_children(self) -> None:
        gap = {"gap": "a Python process that the script started was still running at the end; wait for it"}
        with contextlib.suppress(FileNotFoundError):  # the core tells of a journal that is gone
            if not self._children.have_ended():
                with open(self._journal, "a") as journal:
                    print(json.dumps(gap), file=journal)

    def _finish_session(self, status: int) -> int:
        try:
            if status:
                _core.note_failure(self._session.core)
            elif self._session.verb != "run":
                self._wait_for_children()
            return self._session.finish()
        except Error as error:
            print(error._report, file=sys.stderr)
            return error._status
        finally:
            with contextlib.suppress(FileNotFoundError):  # a process that could not write to it removes it
                os.unlink(self._journal)
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(
                    AttributeError, OSError, ValueError
                ):  # the script may have closed it
                    stream.flush()

    def finish(self, status: int) -> int:
        """Takes the script's own status, and returns the command's."""
        if os.getpid() != self._process:
            return status
        if self.is_terminated:  # its threads must not keep it alive
            self._exit_now(128 + signal.SIGTERM)
        return self._report(status)
