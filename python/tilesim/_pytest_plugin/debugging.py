"""Under the debugger, pytest leaves the terminal to the prompt, as it does for pdb."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from tilesim import _session
from tilesim._errors import Quit


def _is_debugging(options: Any) -> bool:
    verb = _session.current.verb if _session.is_started() else None
    return (getattr(options, "tilesim", None) or verb) == "debug"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    """pytest starts to capture in this hook."""
    if _is_debugging(early_config.known_args_namespace):
        early_config.known_args_namespace.capture = "no"
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, None]:
    """A worker of pytest-xdist has no terminal."""
    if _is_debugging(config.option):
        vars(config.option).update(capture="no", numprocesses=0, dist="no", tx=[])
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    """`quit` ends the run, and is no failure of the test."""
    if call.excinfo and call.excinfo.errisinstance(Quit):
        item.session.shouldstop = reason = "the debugger was told to quit"
        call.excinfo = type(call).from_call(lambda: pytest.skip(reason), call.when).excinfo
