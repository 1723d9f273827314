"""`--watch`: each run is a fork of a process that has already imported PyTorch and Triton."""

import contextlib
import importlib.util
import json
import os
import signal
import site
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from typing import IO, Any, NoReturn

from tilesim import _session

_POLL_SECONDS = 0.02
_SECONDS_TO_STOP = 2.0


def _stamp(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def _warm_up(settings: _session.Settings) -> None:
    """Nothing here may start OpenMP's threads, which a fork would wait for in vain."""
    _session.start(settings)
    if importlib.util.find_spec("triton"):
        with contextlib.suppress(ImportError):
            importlib.import_module("torch")
        importlib.import_module("triton")
        from tilesim._triton import warm_up

        warm_up.compile_a_kernel()


def _list_sources(listing: IO[str], script: str) -> None:
    """Each is listed as Python takes it up, so also one that then fails, or changes during the run."""
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    seen = set()

    def note(path: str) -> None:
        if path not in seen and not path.startswith(installed):
            seen.add(path)
            print(json.dumps([os.path.abspath(path), _stamp(path)]), file=listing, flush=True)

    def hear(event: str, details: tuple[Any, ...]) -> None:
        if event in ("compile", "exec"):
            path = details[1] if event == "compile" else getattr(details[0], "co_filename", None)
            if isinstance(path, str) and path.endswith(".py"):
                note(path)

    note(script)
    sys.addaudithook(hear)
    sys.dont_write_bytecode = True  # it would hide a second edit within one second


class _Run:
    def __init__(self, script: str, work: Callable[[], int], listing: IO[str]) -> None:
        self._listing, self._stamps = listing, dict[str, int | None]()
        self._unread = ""
        self._process = os.fork()
        if not self._process:
            self._serve(script, work)

    def _serve(self, script: str, work: Callable[[], int]) -> NoReturn:
        leave, status = os._exit, 1
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            with open(self._listing.name, "a", encoding="utf-8") as listing:
                _list_sources(listing, script)
                status = work()
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            leave(status)

    def is_outdated(self) -> bool:
        """A file that is gone may be in the middle of being saved."""
        *lines, self._unread = (self._unread + self._listing.read()).split("\n")
        self._stamps.update(map(json.loads, lines))
        return any(_stamp(path) not in (stamp, None) for path, stamp in self._stamps.items())

    def take_status(self) -> int | None:
        """Only once, when the run has ended."""
        process, status = os.waitpid(self._process, os.WNOHANG) if self._process else (0, 0)
        if not process:
            return None
        self._process = 0
        return os.waitstatus_to_exitcode(status)

    def stop(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self._process:
                os.kill(self._process, number)
            deadline = time.monotonic() + _SECONDS_TO_STOP
            while self._process and self.take_status() is None and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)


def _run_until_saved(script: str, work: Callable[[], int]) -> None:
    with tempfile.NamedTemporaryFile("r", encoding="utf-8", prefix="tilesim-") as listing:
        run = _Run(script, work, listing)
        try:
            while not run.is_outdated():
                if (status := run.take_status()) is not None:
                    ending = f"exit status {status}" if status >= 0 else signal.Signals(-status).name
                    print(f"tilesim: ended with {ending}; save a file to run again", file=sys.stderr)
                time.sleep(_POLL_SECONDS)
        finally:
            run.stop()


def watch(settings: _session.Settings, script: str, work: Callable[[], int]) -> NoReturn:
    """Ends only by an exception, as that of Ctrl-C."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    _warm_up(settings)
    while True:
        _run_until_saved(script, work)
        print(f"\ntilesim: running again at {time.strftime('%X')}", file=sys.stderr)
