"""The pytest plugin. Every pytest run loads it, so it uses nothing that an old pytest or pluggy lacks."""

from __future__ import annotations

from pathlib import Path

import pytest

from tilesim import _session
from tilesim._pytest_plugin import golden
from tilesim._pytest_plugin.watcher import Watcher

_NAME = "tilesim-watcher"
pytest_plugins = ["tilesim._pytest_plugin.debugging"]


def seconds(text: str) -> float:
    if not 0 < float(text) < 1e9:
        raise ValueError(text)
    return float(text)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tilesim")
    group.addoption(
        "--tilesim",
        choices=["run", "check", "debug", "diff"],
        help="run kernels on the CPU, fail tests on their bugs, debug them, or judge the GPU's results",
    )
    group.addoption(
        "--tilesim-budget",
        type=seconds,
        metavar="SECONDS",
        help="skip a test once it has used this much processor time",
    )
    group.addoption(
        "--tilesim-require-launch",
        action="store_true",
        help="fail a test that passes without launching a kernel",
    )
    group.addoption(
        "--tilesim-update", action="store_true", help="record the results for `tilesim_golden` anew"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may already ask PyTorch about the GPU, or launch a kernel."""
    watcher = Watcher(early_config)
    early_config.pluginmanager.register(watcher, _NAME)
    watcher.start(getattr(early_config.known_args_namespace, "tilesim", None))


def pytest_configure(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin(_NAME):  # a conftest.py has named this plugin
        pytest_load_initial_conftests(config)
    if config.getoption("tilesim_require_launch") and not _session.is_started():
        raise pytest.UsageError("--tilesim-require-launch needs --tilesim, to count the launches")


@pytest.fixture
def tilesim_golden(request: pytest.FixtureRequest) -> Path:
    """Judges the test's launches against the results in golden/MODULE/TEST/, beside the test's file."""
    if not _session.is_started():
        _session.start([("verb", "run")], prefers_gpu=True)
    is_updating = request.config.getoption("tilesim_update")
    folder = (golden.folder_of if is_updating else golden.recorded_folder_of)(request.node)
    watcher = request.config.pluginmanager.get_plugin(_NAME)
    assert isinstance(watcher, Watcher)
    watcher.golden = (golden.recording if is_updating else golden.comparing)(folder)
    return folder
