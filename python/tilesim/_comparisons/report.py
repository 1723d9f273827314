"""What the two explanations have in common."""

import linecache
import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilesim import _session
from tilesim._comparisons.history import Array
from tilesim._session import Place

_MOST_PLACES = 6  # that a finding has room for
_MOST_RANGES, _NEARLY_ALL = 4, 0.95


class Report(NamedTuple):
    kind: str
    lines: list[str]  # the message, and then the detail
    places: list[Place]
    kernel: str
    put_on_page: Callable[[], None] | None = None

    def ending_with(self, place: Place) -> "Report":
        return self._replace(places=[*self.places[: _MOST_PLACES - 1], place])

    def announce(self, is_error: bool) -> None:
        session = _session.current
        session.report(self.kind, "\n".join(self.lines), self.places, kernel=self.kernel, is_error=is_error)
        if self.put_on_page and session.verb == "trace" and session.includes(self.kind):
            self.put_on_page()

    def as_text(self) -> str:
        first, *notes = self.places
        source = linecache.getline(first.file, first.line).strip()
        return "\n".join(
            [
                f"{self.kind}: {self.lines[0]}",
                f"  --> {os.path.relpath(first.file)}:{first.line}: {source}",
                *(f"  {line}" for line in self.lines[1:]),
                *(f"  {short_place(place)}: {place.note}" for place in notes[:-1]),
            ]
        )


def place_of(described: dict[str, Any], note: str = "") -> Place:
    """For an op, as the core describes it."""
    return Place(described["file"], described["line"], described["column"], note)


def short_place(place: Place) -> str:
    return f"{os.path.basename(place.file)}:{place.line}"


def index_text(index: Any) -> str:
    return f"[{', '.join(str(each) for each in index)}]" if len(index) else ""


def _axis_text(is_present: Array) -> tuple[str, int]:
    """A slice, or a few, that hold these places; and how many they hold."""
    places = np.flatnonzero(is_present)
    steps, span = np.diff(places), int(places[-1] - places[0] + 1)
    if places.size > 3 and steps[0] > 1 and np.all(steps == steps[0]):
        return f"{places[0]}:{places[-1] + 1}:{steps[0]}", places.size
    runs = np.split(places, np.flatnonzero(steps > 1) + 1)
    if len(runs) > _MOST_RANGES or places.size > _NEARLY_ALL * span:
        runs = [np.arange(places[0], places[-1] + 1)]
    if runs[0].size == is_present.size > 1:
        return ":", is_present.size
    texts = [f"{run[0]}:{run[-1] + 1}" if run.size > 1 else str(run[0]) for run in runs]
    return " and ".join(texts), sum(run.size for run in runs)


def along_each_axis(mask: Array) -> list[Array]:
    axes = range(mask.ndim)
    return [np.asarray(mask.any(axis=tuple(other for other in axes if other != axis))) for axis in axes]


def region_text(name: str, mask: Array) -> str:
    """Such as `a[3, :]`, or `12 elements of a[0:8, :]`."""
    axes, count = [_axis_text(axis) for axis in along_each_axis(mask)], np.count_nonzero(mask)
    share = "" if count == math.prod(size for _, size in axes) else f"{count} elements of "
    return f"{share}{name}{index_text([text for text, _ in axes])}"
