"""A trace that shows inline in a notebook."""

import contextlib
import html
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tilesim import _session


class Page:
    """`html` is the whole page, once the `with` block has ended."""

    html = ""

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 760px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def trace(output: str | os.PathLike[str] | None = None) -> contextlib.AbstractContextManager[Page]:
    """Traces the launches within the block. The page is also written to `output`, if that is given."""
    return tracing([("verb", "trace")], output)


@contextlib.contextmanager
def tracing(settings: _session.Settings, output: str | os.PathLike[str] | None) -> Iterator[Page]:
    if not _session.is_started():
        _session.enable()
    page = Page()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(output or Path(folder, "trace.html"))
        silence = [] if output else [("quiet", "true")]  # the closing line would name a file that is gone
        with _session.nested([*settings, *silence, ("output", str(path))]) as session:
            try:
                yield page
            finally:
                session.finish()
                page.html = path.read_text(encoding="utf-8") if path.exists() else ""
