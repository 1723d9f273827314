"""Each cell of a notebook, and each line at Python's prompt, reports for itself."""

import sys
from types import FrameType
from typing import Any

from tilesim import _core

_latest: object = None


def shell() -> Any:
    """IPython's, if it runs this process."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def _present() -> object:
    """IPython compiles each statement of a cell apart, so there the code does not tell."""
    if running := shell():
        return running.displayhook.exec_result
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame and frame.f_code


def note_launch(session: "_core.Session") -> None:
    """A finding that was shown only the first time would make the same cell look fixed."""
    global _latest
    cell = _present()
    if cell is not None and cell is not _latest:
        _latest = cell
        _core.show_findings_again(session)
