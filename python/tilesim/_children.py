"""Python processes that a script has started and not waited for. They may yet launch kernels.

Each holds a shared lock on the journal from its start, which a fork passes on.
"""

import contextlib
import fcntl
import os
import stat
import sys
import time

_SECONDS_TO_START, _SECONDS_TO_END = 1.0, 3.0


def sign_in(journal: str) -> int | None:
    try:
        descriptor = os.open(journal, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:  # the command is ending, and has found nobody
        return None
    return descriptor


def _pipes_to_others() -> set[int]:
    found = set()
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):  # that of the listing itself
            is_written = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
            if is_written and stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                found.add(descriptor)
    return found


def _has_running_child() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


class Children:
    def __init__(self, journal: str) -> None:
        self._journal, self._own_lock = journal, sign_in(journal)
        self._inherited_pipes = _pipes_to_others()

    def _dismiss_helpers(self) -> None:
        """Those of `multiprocessing` and its like end when their pipe from this process does."""
        with contextlib.suppress(AttributeError, OSError, ValueError):
            sys.stdout.flush()
        with open(os.devnull, "w") as nowhere:
            for descriptor in _pipes_to_others() - self._inherited_pipes - {1, 2}:
                os.dup2(nowhere.fileno(), descriptor, inheritable=False)

    def _is_anyone_signed_in(self) -> bool:
        with open(self._journal, "rb") as journal:
            try:
                fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def have_ended(self) -> bool:
        """After the script's own end. They get a moment, in which a new child also has time to sign in."""
        if self._own_lock is not None:
            os.close(self._own_lock)
        if _has_running_child():
            self._dismiss_helpers()
        start = time.monotonic()
        while (waited := time.monotonic() - start) < _SECONDS_TO_END:
            is_starting = waited < _SECONDS_TO_START and _has_running_child()
            if not is_starting and not self._is_anyone_signed_in():
                return True
            time.sleep(0.01)
        return False
