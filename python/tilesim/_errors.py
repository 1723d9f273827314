"""The exceptions that tilesim raises."""

import re
import traceback

from tilesim._frames import package_of

KERNEL_FAILED = 1
BAD_INPUT = 2
_NOT_THE_USERS = {"tilesim", "triton", "torch", "runpy", "importlib", "_frozen_importlib", "IPython"}


class Error(RuntimeError):
    """An option, argument or kernel that tilesim cannot use. `kind` is a stable word for the cause."""

    __module__ = "tilesim"
    _status = BAD_INPUT

    def __init__(self, report: str, kind: str = "usage") -> None:
        super().__init__(re.sub("\033\\[[0-9;]*m", "", report).rstrip("\n"))
        self.kind = kind
        self._report = report.rstrip("\n")


class KernelError(Error):
    """A bug in a kernel that stopped its launch."""

    __module__ = "tilesim"
    _status = KERNEL_FAILED


class Quit(SystemExit):
    """The debugger's command of that name."""


def from_core(report: str, kind: str, status: int) -> BaseException:
    if kind == "quit":
        return Quit(0)
    return (Error if status == BAD_INPUT else KernelError)(report, kind)


def refusal(kind: str, message: str) -> Error:
    return Error(f"error[{kind}]: {message}", kind)


def explanation_of(error: BaseException) -> str | None:
    """An error that we have explained needs only its report and the user's own frames."""
    report = getattr(error, "_report", None)
    if report is None:
        return None
    own, frames = [], error.__traceback__
    while frames:
        if package_of(frames.tb_frame) not in _NOT_THE_USERS:
            own.append((frames.tb_frame, frames.tb_lineno))
        frames = frames.tb_next
    calls = reversed(traceback.StackSummary.extract(iter(own)))
    return "\n".join(
        [report, *(f"   from {at.filename}:{at.lineno} in {at.name}: {at.line}" for at in calls)]
    )
