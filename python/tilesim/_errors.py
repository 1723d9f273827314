"""The exceptions that tilesim raises."""

import re

KERNEL_FAILED = 1
BAD_INPUT = 2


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


def from_core(report: str, kind: str, status: int) -> BaseException:
    if kind == "quit":  # the debugger's command
        return SystemExit(0)
    return (Error if status == BAD_INPUT else KernelError)(report, kind)


def refusal(kind: str, message: str) -> Error:
    return Error(f"error[{kind}]: {message}", kind)
