"""Runs work in a forked process. Triton's back end aborts on some kernels, and prints pages on others."""

import contextlib
import faulthandler
import json
import os
import posix
import resource
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable
from typing import IO, Any, NamedTuple, NoReturn


class Outcome(NamedTuple):
    value: Any
    error: str  # the name of an exception's class, or of a signal; empty if all went well
    log: str  # what it printed, and then the exception's message


def _work_and_exit(work: Callable[[], Any], log: IO[str], answer: IO[str]) -> NoReturn:
    try:
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
        sys.stdout = sys.stderr = log
        try:
            result = [work(), ""]
        except Exception as error:
            print(error, file=log)
            result = [None, type(error).__name__]
        log.flush()
        json.dump(result, answer)
        answer.flush()
    finally:
        posix._exit(0)  # nothing of the script's or the session's may run here


def _wait(child: int) -> int:
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except ChildProcessError:  # the script ignores SIGCHLD
        return 0
    except BaseException:
        with contextlib.suppress(OSError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
        raise


def run_apart(work: Callable[[], Any]) -> Outcome:
    """The work's value goes through JSON."""
    with tempfile.TemporaryFile("w+", errors="replace") as log, tempfile.TemporaryFile("w+") as answer:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of threads, none of which the child needs
            child = os.fork()
        if not child:
            _work_and_exit(work, log, answer)
        status = _wait(child)
        log.seek(0)
        answer.seek(0)
        value, error = json.loads(answer.read() or "[null, null]")
        if error is None:
            error = signal.Signals(-status).name if status < 0 else "exit"
        return Outcome(value, error, log.read() if error else "")
