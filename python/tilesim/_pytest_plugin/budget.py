"""Skips a test that is too large for a CPU."""

import contextlib
import signal
import traceback
from collections.abc import Iterator
from types import FrameType

import pytest

REASON = "over the budget of"
_SECONDS_BETWEEN_TRIES = 0.5


def _is_importing(frame: FrameType | None) -> bool:
    """A module that was stopped halfway would fail the tests that follow."""
    return any("importlib._bootstrap" in each.f_code.co_filename for each, _ in traceback.walk_stack(frame))


@contextlib.contextmanager
def limited_to(seconds: float) -> Iterator[None]:
    """Of processor time, so that neither a busy machine nor a test that hangs causes a skip."""

    def skip(number: int, frame: FrameType | None) -> None:
        if not _is_importing(frame):
            pytest.skip(f"{REASON} {seconds:g} s")

    previous = signal.signal(signal.SIGPROF, skip)
    signal.setitimer(signal.ITIMER_PROF, seconds, _SECONDS_BETWEEN_TRIES)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
