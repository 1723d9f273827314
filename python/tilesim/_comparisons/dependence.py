"""Which input elements one element of the result depends on, in the kernel and in the reference.

Where the two differ, an offset, a stride or a mask is wrong. Both are found by changing inputs in float64.
"""

import bisect
import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tilesim._comparisons import numbers
from tilesim._comparisons.history import Array, View
from tilesim._comparisons.judge import Judgement, Side, digest_of
from tilesim._comparisons.launches import Launch
from tilesim._comparisons.replay import Replica, launches_in
from tilesim._errors import Error

_SECONDS = 10  # of CPU time
_NOISE = 1e-11  # of float64 itself, relative to the result
_CLEARLY = 1e3  # one side must move this much more than the other


class SharedInput(NamedTuple):
    """A launch's argument that the reference reads too."""

    step: Launch
    name: str
    ours: View
    theirs: View


def shared_inputs(judgement: Judgement) -> Iterator[SharedInput]:
    seen = set()
    for step in reversed(launches_in(judgement.actual.steps)):
        for pointer, view in zip(step.pointers, step.inputs, strict=True):
            digest = judgement.actual.digests.get(view.version)
            ours, theirs = judgement.actual.first_with(digest), judgement.expected.first_with(digest)
            key = digest, view.offset, tuple(view.shape)
            if ours and theirs and key not in seen and not ours.from_kernel:
                seen.add(key)
                if not (pointer.is_written and digest == _digest_of_zeros(view)):
                    yield SharedInput(
                        step, pointer.name, view._replace(version=ours), view._replace(version=theirs)
                    )


def _digest_of_zeros(view: View) -> tuple[int, int]:
    return digest_of(np.zeros(view.version.size, np.uint8))


class _Probe:
    """One element of one side, as a function of one input."""

    def __init__(self, side: Side, view: View, index: tuple[int, ...], center: float, noise: float) -> None:
        self._side, self._view, self._index, self._center, self._noise = side, view, index, center, noise
        self._factors = np.random.default_rng(0).uniform(0.25, 0.75, tuple(view.shape))

    def movement(self, mask: Array) -> float:
        def edit(replica: Replica) -> None:
            dtype = self._view.dtype
            if numbers.roundoff(dtype):  # signs stay, and probabilities stay below 1
                numbers.seen_through(replica.wide(dtype, is_written=True), self._view)[mask] *= self._factors[
                    mask
                ]
            elif numbers.name_of(dtype).startswith(("int", "uint")):  # an index stays in range
                elements = numbers.seen_through(replica.raw(True).view(numbers.name_of(dtype)), self._view)
                known = np.unique(elements)
                elements[mask] = known[(np.searchsorted(known, elements[mask]) + 1) % known.size]

        moved = self._side.wide(edits={self._view.version: edit})[self._index]
        return float(numbers.distance(moved, self._center))

    def _slab(self, axis: int, start: int, end: int) -> Array:
        mask = np.zeros(self._factors.shape, bool)
        mask[(slice(None),) * axis + (slice(start, end),)] = True
        return mask

    def _span(self, axis: int) -> slice:
        length = self._factors.shape[axis]

        def moves(start: int, end: int) -> bool:
            return self.movement(self._slab(axis, start, end)) > self._noise

        if length == 1:
            return slice(0, 1)
        first = (
            0 if moves(0, 1) else bisect.bisect(range(length), False, 1, key=lambda end: moves(0, end + 1))
        )
        if moves(length - 1, length):
            return slice(first, length)
        return slice(
            first, bisect.bisect(range(length), False, first, key=lambda start: not moves(start, length))
        )

    def box(self) -> Array:
        """The smallest that holds all the elements which matter."""
        mask = np.zeros(self._factors.shape, bool)
        if self.movement(~mask) > self._noise:
            mask[tuple(self._span(axis) for axis in range(mask.ndim))] = True
        return mask


class Difference(NamedTuple):
    shared: SharedInput
    ours: Array  # the two boxes
    theirs: Array


def _compare(shared: SharedInput, ours: _Probe, theirs: _Probe, least: float) -> Difference | None:
    boxes = ours.box(), theirs.box()
    for own, other, mask in (ours, theirs, boxes[0] & ~boxes[1]), (theirs, ours, boxes[1] & ~boxes[0]):
        if mask.any() and own.movement(mask) > max(least, _CLEARLY * other.movement(mask)):
            return Difference(shared, *boxes)
    return None


def find(judgement: Judgement, index: tuple[int, ...]) -> Difference | None:
    if judgement.unknown_roundoff > 2**-20 or not judgement.roundoff or not np.isfinite(judgement.gap[index]):
        return None
    end, noise = time.process_time() + _SECONDS, _NOISE * judgement.sizes[index]
    found = None
    for shared in itertools.takewhile(lambda _: time.process_time() < end, shared_inputs(judgement)):
        ours = _Probe(judgement.actual, shared.ours, index, judgement.wide[index], noise)
        theirs = _Probe(judgement.expected, shared.theirs, index, judgement.wide_reference[index], noise)
        try:
            difference = _compare(shared, ours, theirs, judgement.allowance[index] / 4)
        except (Error, RuntimeError, IndexError):  # other inputs lead one side astray
            continue
        if difference and difference.ours.any() and difference.theirs.any():
            return difference  # which says more than that one side does without the input
        found = found or difference
    return found
