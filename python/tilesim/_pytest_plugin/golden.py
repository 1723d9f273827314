"""A test's golden results: where they are kept, recording them, and comparing with them."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from tilesim import _session
from tilesim._pytest_plugin.journal import in_session, own_settings

# No other test's name gives the same folder as one of these, even where case is ignored.
_UNMISTAKABLE = re.compile(r"[a-z0-9_]{0,99}[a-z0-9](\[[a-z0-9.-]{0,99}\])?")
_LONGEST_NAME = 100


def _plain(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)


def _folder(item: pytest.Item, name: str) -> Path:
    return item.path.parent / "golden" / item.path.stem / name


def folder_of(item: pytest.Item) -> Path:
    name = ".".join([*(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.name])
    if _UNMISTAKABLE.fullmatch(name):
        return _folder(item, _plain(name))
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
    return _folder(item, f"{_plain(name)[:_LONGEST_NAME]}-{digest}")


def recorded_folder_of(item: pytest.Item) -> Path:
    """Version 0.1 named a folder after the test's function and parameters alone."""
    own, earlier = folder_of(item), _folder(item, _plain(item.name))
    return earlier if not own.is_dir() and os.path.isdir(earlier) else own


@contextlib.contextmanager
def _leading(changes: _session.Settings) -> Iterator[_session.Session]:
    """A session that gathers what the test's children do."""
    kept = [pair for pair in own_settings(_session.current.settings) if pair[0] != "output"]
    with (
        tempfile.NamedTemporaryFile(prefix="tilesim-", suffix=".journal") as journal,
        in_session([*kept, ("journal", journal.name), ("quiet", "true"), *changes]) as session,
    ):
        yield session


@dataclasses.dataclass
class Trial:
    """One run of a test that has golden results."""

    has_passed: bool = False  # for the caller to set
    complaint: str = ""
    launches: int = 0


@contextlib.contextmanager
def recording(folder: Path) -> Iterator[Trial]:
    """The old results stay unless the test passes."""
    trial = Trial()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        fresh = Path(scratch, "cases")
        fresh.mkdir()
        with _leading([("verb", "record"), ("output", str(fresh))]):
            yield trial
        trial.launches = len(list(fresh.iterdir()))
        if trial.has_passed:
            if folder.exists():
                shutil.move(folder, Path(scratch, "old"))
            fresh.rename(folder)


@contextlib.contextmanager
def comparing(folder: Path) -> Iterator[Trial]:
    trial = Trial()
    if not folder.is_dir():
        yield trial
        trial.complaint = f"there are no golden results in {folder}; run with --tilesim-update"
        return
    with _leading([("verb", "diff"), ("against", str(folder))]) as session:
        yield trial
        differs = session.finish()
    trial.launches, recorded = session.launch_count(), len(list(folder.glob("*.safetensors")))
    if trial.launches != recorded:
        trial.complaint = f"the test made {trial.launches} launches, but {folder} has {recorded}"
    elif differs:
        trial.complaint = (
            "the results differ from the golden ones, which --tilesim-update replaces; "
            "the report is in the test's standard error"
        )
