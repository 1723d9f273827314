"""The pytest plugin: `--tilesim=run|check|diff`, and the fixture `tilesim_golden`."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from tilesim import _session

_GOLDEN_FOLDER = pytest.StashKey[Path]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tilesim")
    group.addoption(
        "--tilesim",
        choices=["run", "check", "diff"],
        help="run kernels on the CPU, fail tests on their bugs, or judge the GPU's results",
    )
    group.addoption(
        "--tilesim-update", action="store_true", help="record the results for `tilesim_golden` anew"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may already ask PyTorch about the GPU."""
    verb = getattr(early_config.known_args_namespace, "tilesim", None)
    if verb and not (_session.is_started() and _session.current.verb == verb):
        _session.start([("verb", verb)])


@pytest.fixture
def tilesim_golden(request: pytest.FixtureRequest) -> Path:
    """Judges the test's launches against the results in golden/MODULE/TEST/, beside the test's file."""
    folder = request.path.parent / "golden" / request.path.stem / re.sub(r"[^\w.-]+", "_", request.node.name)
    if not _session.is_started():
        _session.start([("verb", "run")], prefers_gpu=True)
    request.node.stash[_GOLDEN_FOLDER] = folder
    return folder


@contextlib.contextmanager
def _failing_on_findings(changes: _session.Settings, message: str) -> Iterator[_session.Session]:
    with _session.nested(changes) as session:
        yield session
    if session.finish():
        pytest.fail(f"{message}; the report is in the test's standard error", pytrace=False)


@contextlib.contextmanager
def _recording(folder: Path) -> Iterator[None]:
    """The old results stay unless the test passes."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        fresh = Path(scratch, "cases")
        fresh.mkdir()
        with _session.nested([("verb", "record"), ("output", str(fresh))]):
            yield
        if folder.exists():
            shutil.move(folder, Path(scratch, "old"))
        fresh.rename(folder)


@contextlib.contextmanager
def _comparing(folder: Path) -> Iterator[None]:
    if not folder.is_dir():
        pytest.fail(f"there are no golden results in {folder}; run with --tilesim-update", pytrace=False)
    message = "the results differ from the golden ones, which --tilesim-update replaces"
    with _failing_on_findings([("verb", "diff"), ("against", str(folder))], message) as session:
        yield
    recorded = len(list(folder.glob("*.safetensors")))
    if session.launch_count() != recorded:
        pytest.fail(
            f"the test made {session.launch_count()} launches, but {folder} has {recorded}", pytrace=False
        )


def _watcher(item: pytest.Item) -> contextlib.AbstractContextManager[Any]:
    folder = item.stash.get(_GOLDEN_FOLDER, None)
    if folder:
        return _recording(folder) if item.config.getoption("tilesim_update") else _comparing(folder)
    verb = _session.current.verb if _session.is_started() else None
    if verb == "check":
        return _failing_on_findings([], "tilesim found bugs in this test's kernels")
    if verb == "diff" and "against" not in dict(_session.current.settings):
        return _failing_on_findings([], "the GPU's results differ from tilesim's reference")
    return contextlib.nullcontext()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, Any]:
    with _watcher(item):
        return (yield)
