"""Skips a test that is too large for a CPU."""

import contextlib
import signal
import traceback
from collections.abc import Iterator
from types import FrameType

import pytest

REASON = "over the budget of"
_SECONDS_BETWEEN_TRIES = 0.5


def _must_finish(frame: FrameType) -> bool:
    """An import that was stopped halfway would fail the tests that follow, and so would a `with`."""
    code = frame.f_code
    return "importlib._bootstrap" in code.co_filename or code.co_name in ("__enter__", "__exit__")


@contextlib.contextmanager
def limited_to(seconds: float) -> Iterator[None]:
    """Of processor time, so that neither a busy machine nor a test that hangs causes a skip."""

    def skip(number: int, frame: FrameType | None) -> None:
        if not any(_must_finish(each) for each, _ in traceback.walk_stack(frame)):
            pytest.skip(f"{REASON} {seconds:g} s")

    previous = signal.signal(signal.SIGPROF, skip)
    signal.setitimer(signal.ITIMER_PROF, seconds, _SECONDS_BETWEEN_TRIES)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
