"""Telling the user's frames from those of libraries."""

import sys
from collections.abc import Container
from types import FrameType


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def innermost_outside(packages: Container[str]) -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and package_of(frame) in packages:
        frame = frame.f_back
    return frame


def frame_of_launch() -> FrameType | None:
    return innermost_outside(("tilesim", "triton", "torch"))
