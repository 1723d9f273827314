"""The exceptions that tilesim raises."""

import re
import traceback

from tilesim._frames import package_of

KERNEL_FAILED = 1
BAD_INPUT = 2
_NOT_THE_USERS = {"tilesim", "triton", "torch", "runpy", "importlib", "_frozen_importlib", "IPython"}
# What Triton raises at a launch, before its front end has seen the kernel.
_HELP_WITH_LAUNCHES = {
    r"dynamic_func\(\) (missing|takes|got)": "give each parameter one value, `tl.constexpr`s too",
    "was specified but unrecognised": "a keyword is a parameter, or an option such as `num_warps`",
    "outside of the scope of a kernel": "a launch needs a grid, as in `kernel[(programs,)](...)`",
    "object of type '(int|float)' has no len": "a grid is a tuple, as in `kernel[(programs,)]`",
    "'float' object cannot be interpreted as an integer": "`/` gives a float; size a grid with `triton.cdiv`",
    "num_warps must be a power of 2": "launch with `num_warps` of 1, 2, 4, 8, 16 or 32",
    "integer to be specialized too large": "an integer argument must fit in 64 bits",
}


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


def _report_of_launch(error: BaseException) -> str | None:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if not any(package_of(frame) == "triton" for frame in frames[-3:]):
        return None
    if package_of(frames[-1]) not in ("triton", "tilesim", ""):
        return None
    message = str(error).strip("'").replace("dynamic_func()", "the kernel")
    for pattern, advice in _HELP_WITH_LAUNCHES.items():
        if re.search(pattern, str(error)):
            return f"error[launch]: Triton refuses this launch: {message}\n   help: {advice}"
    return None


def explanation_of(error: BaseException) -> str | None:
    """An error that we have explained needs only its report and the user's own frames."""
    report = getattr(error, "_report", None) or _report_of_launch(error)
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
