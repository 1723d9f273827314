"""Keeps what Triton's compiler said on disk, in a folder of Triton's own cache."""

import contextlib
import hashlib
import json
import os
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from triton import knobs

from tilesim import _session


def is_on() -> bool:
    return not _session.current.disables("ir-cache") and not knobs.compilation.always_compile


def _write(path: Path, contents: bytes) -> None:
    """Other processes see all of it or nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        Path(folder, "new").write_bytes(contents)
        os.replace(Path(folder, "new"), path)


def remember(key: str | None, question: str, answer: Callable[[], Any]) -> Any:
    """The answer must come back from JSON as it went in. With no key, nothing is kept."""
    if key is None:
        return answer()
    path = Path(knobs.cache.dir, "tilesim", hashlib.sha256(f"{key} {question}".encode()).hexdigest())
    with contextlib.suppress(OSError, zlib.error):  # its checksum finds a damaged file
        return json.loads(zlib.decompress(path.read_bytes()))
    value = answer()
    with contextlib.suppress(OSError):  # a full or read-only disk only costs time
        _write(path, zlib.compress(json.dumps(value).encode(), 1))
    return value
