"""Where Triton puts what among the arguments of a compiled kernel's `run`.

They are private, and passed by position. So Triton is made to launch a stand-in, which sees where each lands.
"""

import operator
from types import SimpleNamespace
from typing import Any

from triton.compiler import CompiledKernel

from tilesim import _patches

_GRID = ("x", "y", "z")


def _positions() -> dict[str, int]:
    seen: list[Any] = []
    stand_in = SimpleNamespace(
        function="function",
        packed_metadata="packed_metadata",
        _init_handles=lambda: None,
        launch_metadata=lambda *_: "launch_metadata",
        run=lambda *words: seen.extend(words),
    )
    CompiledKernel.__getitem__(stand_in, _GRID)("values", stream="stream")
    positions = {word: place for place, word in enumerate(seen) if isinstance(word, str)}
    for word in (*_GRID, "stream", "function", "packed_metadata", "launch_metadata", "values"):
        if word not in positions or positions[word] > positions.get("values", 0):
            raise _patches.MissingTargetError(f"`CompiledKernel.run` is not given `{word}` as it used to be")
    return positions


_POSITIONS = _positions()
grid_of = operator.itemgetter(*(_POSITIONS[axis] for axis in _GRID))
STREAM, LAUNCH_METADATA, FIRST_VALUE = (_POSITIONS[word] for word in ("stream", "launch_metadata", "values"))


def run_on_gpu(compiled: Any, given: tuple[Any, ...]) -> None:
    """Passes a launch on to a kernel of Triton's own."""
    run, words = compiled.run, list(given)  # asking for `run` loads the function
    for name in ("function", "packed_metadata"):
        words[_POSITIONS[name]] = getattr(compiled, name)
    run(*words)
