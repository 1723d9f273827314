"""Makes a tensor again from its history, on copies: as it was made, in float64, or for a tool's own ends."""

import json
import sys
import time
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilesim import _core, _session, _tensors
from tilesim._comparisons import numbers
from tilesim._comparisons.history import Array, Step, Version, View
from tilesim._comparisons.launches import Launch

_ALIGNMENT = 512  # as on a GPU
_NOT_WIDE = 0x7FF8DEAD00000000  # REPLAY_NOT_WIDE
_LEAST_SECONDS, _SLOWDOWN = 30, 500  # a launch may take this much longer than it did: other numbers may loop


class Replica:
    """A storage's bytes and, if it holds floats, the same in float64."""

    def __init__(self, size: int, values: Array | None = None) -> None:
        block = np.empty(size + _ALIGNMENT, np.uint8)
        start = -block.ctypes.data % _ALIGNMENT
        self._raw = block[start : start + size]
        if values is None:
            self._raw[:] = np.resize(np.array([_tensors.UNWRITTEN_BITS], np.uint64).view(np.uint8), size)
        else:
            self._raw[:] = values
        self._wide: Array | None = None
        self._dtype: Any = None
        self._is_stale = False  # `_wide` has changed since `_raw` was rounded from it
        self.notes: dict[str, Array] = {}  # a tool's own, for each element

    def raw(self, is_written: bool = False) -> Array:
        if self._is_stale and self._wide is not None:
            numbers.encode(self._wide, self._raw, self._dtype)
        self._is_stale = False
        if is_written:
            self._wide = None
        return self._raw

    def wide(self, dtype: Any, is_written: bool = False) -> Array:
        if self._wide is None or numbers.name_of(dtype) != numbers.name_of(self._dtype):
            self._wide, self._dtype = numbers.decode(self.raw(), dtype), dtype
        self._is_stale |= is_written
        return self._wide

    def read(self, view: View) -> Array:
        is_float = numbers.roundoff(view.dtype)
        elements = self.wide(view.dtype) if is_float else numbers.decode(self.raw(), view.dtype)
        return numbers.seen_through(elements, view).copy()


def _old_outputs(step: Launch) -> list[Version]:
    read = [view.version for pointer, view in zip(step.pointers, step.inputs, strict=True) if pointer.is_read]
    return [old for old in step.written if isinstance(old.step, Launch) and old not in read]


def steps_behind(
    root: Version, stops: Callable[[Version], bool], skips_old_outputs: bool = False
) -> list[Step]:
    """In order. A launch mostly overwrites what another left in its output, which may then be left out."""
    found: dict[int, Step] = {}
    waiting = [root]
    while waiting:
        version = waiting.pop()
        step = version.step
        if step is None or step.is_forgotten or step.number in found or stops(version):
            continue
        found[step.number] = step
        skipped = _old_outputs(step) if skips_old_outputs and isinstance(step, Launch) else []
        waiting += [view.version for view in step.inputs if view.version not in skipped]
    return [found[number] for number in sorted(found)]


def map_views(values: Any, change: Callable[[View], Any]) -> Any:
    if isinstance(values, View):
        return change(values)
    if isinstance(values, dict):
        return {name: map_views(value, change) for name, value in values.items()}
    return (
        type(values)(map_views(value, change) for value in values)
        if type(values) in (list, tuple)
        else values
    )


def launches_in(steps: Iterable[Step]) -> list[Launch]:
    return [step for step in steps if isinstance(step, Launch)]


@dataclass
class Run:
    """One pass over some steps, as they first ran. Subclasses change how a step is done."""

    steps: list[Any]
    replicas: dict[Version, Replica] = field(default_factory=dict, kw_only=True)

    def replica(self, version: Version) -> Replica:
        if version not in self.replicas:
            self.replicas[version] = self.start(version)
        return self.replicas[version]

    def start(self, version: Version) -> Replica:
        """For a version that no step here makes."""
        return Replica(version.size, version.values())

    def go(self, keeps: Container[Version] = ()) -> "Run":
        """A replica is dropped after its last reader, unless it is to be kept."""
        last_readers = {view.version: step for step in self.steps for view in step.inputs}
        for step in self.steps:
            results = self.perform(step)
            made = [*map(self.replica, step.written), *results]
            for view in step.inputs:
                if last_readers[view.version] is step and view.version not in keeps:
                    self.replicas.pop(view.version, None)
            for reference, replica in zip(step.outputs, made, strict=True):
                if version := reference():
                    self.replicas[version] = replica
                    self.has_made(version)
        return self

    def result(self, view: View) -> Array:
        return self.go().replica(view.version).read(view)

    def has_made(self, version: Version) -> None:
        pass

    def perform(self, step: Any) -> list[Replica]:
        """Changes the replicas of what the step writes, and returns those of its new storages."""
        if not isinstance(step, Launch):
            return self.store_results(step, self.call(step, self.tensor), is_wide=False)
        started = time.monotonic()
        self.launch(step, {"mode": "plain"})
        step.seconds = time.monotonic() - started
        for old in step.written:
            self.replica(old).raw(is_written=True)
        return []

    def launch(self, step: Launch, request: dict[str, Any]) -> Any:
        values = list(step.values)
        for pointer, view in zip(step.pointers, step.inputs, strict=True):
            raw, window = self.replica(view.version).raw(), values[pointer.position]
            memory = _tensors.Memory(
                raw.ctypes.data,
                raw.size,
                view.offset * view.dtype.itemsize,
                0,
                _tensors.pack_view(view.shape, view.strides),
            )
            values[pointer.position] = (
                memory._replace(flags=window.flags, view=window.view) if window else memory
            )
        seconds = 0 if request["mode"] == "plain" else _LEAST_SECONDS + _SLOWDOWN * step.seconds
        answer = _core.replay(
            _session.current.core,
            step.parsed,
            step.kernel._signature.kinds,
            None,
            _tensors.describe,
            *step.grid,
            tuple(values),
            (),
            json.dumps(request | {"seconds": seconds}).encode(),
        )
        return json.loads(answer)

    def describe_arrays(self, view: View, **arrays: Array) -> dict[str, Any]:
        kind = (
            numbers.name_of(view.dtype) if numbers.roundoff(view.dtype) else f"int{8 * view.dtype.itemsize}"
        )
        addresses = {name: array.ctypes.data for name, array in arrays.items()}
        return {"start": self.replica(view.version).raw().ctypes.data, "type": kind, **addresses}

    def tensor(self, view: View, is_written: bool) -> Any:
        elements = numbers.as_tensor(self.replica(view.version).raw(is_written), view.dtype)
        return elements.as_strided(view.shape, view.strides, view.offset)

    def call(self, step: Any, tensor: Callable[[View, bool], Any], op: Any = None) -> Any:
        args, kwargs = map_views(
            [step.args, step.kwargs], lambda view: tensor(view, view.version in step.written)
        )
        return (op or step.op)(*args, **kwargs)

    def store_results(self, step: Any, result: Any, is_wide: bool) -> list[Replica]:
        torch, made = sys.modules["torch"], []
        for place, dtype, shape, strides, offset, size in step.results:
            made.append(Replica(size))
            if is_wide and numbers.roundoff(dtype):
                elements = torch.from_numpy(made[-1].wide(dtype, is_written=True))
            else:
                elements = numbers.as_tensor(made[-1].raw(), dtype)
            elements.as_strided(shape, strides, offset).copy_(
                result[place] if isinstance(result, list | tuple) else result
            )
        return made


def fill_in_narrow(wide: Array, raw: Array, dtype: Any) -> None:
    """After a launch, which marks what it wrote as another type."""
    is_narrow = wide.view(np.uint64) == _NOT_WIDE
    if is_narrow.any():
        wide[is_narrow] = numbers.decode(raw, dtype)[is_narrow]
