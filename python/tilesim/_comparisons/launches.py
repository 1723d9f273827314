"""Launches, as steps of a history."""

import functools
import json
import os
import sys
import weakref
from collections import defaultdict
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from tilesim import _core, _session, _tensors
from tilesim._comparisons import history
from tilesim._comparisons.history import Step, Version, View
from tilesim._errors import Error


class Pointer(NamedTuple):
    """A kernel's parameter that takes a tensor."""

    name: str
    path: tuple[int, ...]  # among the values that the user passed
    position: int  # among those that the core takes
    is_read: bool
    is_written: bool


class Launch(Step):
    __slots__ = ("grid", "in_session", "kernel", "ordinal", "parsed", "pointers", "seconds", "values")
    kernel: Any
    parsed: Any
    grid: tuple[int, int, int]
    pointers: list[Pointer]  # one for each of `inputs`
    values: list[Any]  # as the core takes them. A tensor is left out; a descriptor leaves its window
    ordinal: int  # among its kernel's, as `debug --launch` counts
    seconds: float  # that it takes when run again plainly; a guess until then
    in_session: int  # how many of any kernel came before it, under `trace`


# By kernel, over the whole process and over the present test.
_counts: dict[str, int] = defaultdict(int)
_counts_in_test: dict[str, int] = defaultdict(int)
_test: str | None = None


def present_test() -> str | None:
    """A test's child process inherits the variable too."""
    test = os.environ.get("PYTEST_CURRENT_TEST") if "_pytest" in sys.modules else None
    return test and test.rpartition(" (")[0]


def _count(name: str) -> int:
    """When a test is run alone, only the launches outside all tests come before its own."""
    global _test
    if "_pytest" not in sys.modules or not (test := present_test()):
        _counts[name] += 1
        return _counts[name]
    if test != _test:
        _test = test
        _counts_in_test.clear()
    _counts_in_test[name] += 1
    return _counts[name] + _counts_in_test[name]


def pointers_of(signature: Any, parsed: Any) -> list[Pointer] | None:
    try:
        answer = _core.argument_uses(_session.current.core, parsed)
    except Error:  # the launch will say why
        return None
    kinds = [(position, kind) for position, kind in enumerate(signature.kinds.decode()) if kind != "-"]
    places = [
        (position, *uses)
        for (position, kind), uses in zip(kinds, json.loads(answer), strict=False)
        if kind == "p"
    ]
    leaves = [(name, path) for name, kind, path in signature.leaves if kind.startswith(("*", "tensordesc"))]
    return [Pointer._make(leaf + place) for leaf, place in zip(leaves, places, strict=False)]


def _view_of(value: Any, is_read: bool, is_written: bool) -> tuple[Any, View | None]:
    """Its storage too. A bare address has neither."""
    if _tensors.plain_type and isinstance(value, _tensors.plain_type):
        storage = value.untyped_storage()  # type: ignore[attr-defined]
        return storage, history.view_of(value, storage, not is_written, is_written and not is_read)
    if isinstance(value, _tensors.ArrayArgument | np.ndarray):
        return history.view_of_array(value if isinstance(value, np.ndarray) else value.array)
    return _view_of(value.base, is_read, is_written) if hasattr(value, "base") else (None, None)


def note(
    kernel: Any, parsed: Any, grid: tuple[int, int, int], given: tuple[Any, ...], flat: tuple[Any, ...]
) -> None:
    """Comes just before the launch. Its inputs are kept, so it can be explained whatever made them."""
    step = Launch(history.LAUNCH_LOAD)
    step.kernel, step.parsed, step.grid, step.ordinal = kernel, parsed, grid, _count(kernel.name)
    step.pointers, step.values, step.seconds = kernel.pointers or [], list(flat), 1.0
    step.in_session = _session.current.launch_count() if _session.current.verb == "trace" else 0
    targets: dict[int, tuple[Any, View]] = {}
    maker = None if kernel._follows_pointers else step
    for _, path, position, is_read, is_written in step.pointers:
        value = given[path[0]] if len(path) == 1 else functools.reduce(getitem, path, given)
        storage, view = _view_of(value, is_read, is_written)
        if view is None:
            maker = None
            continue
        if is_written and (first := targets.setdefault(storage.data_ptr(), (storage, view))[1]) is not view:
            view = view._replace(version=first.version)  # which each would have anew, if it is unwritten
        step.inputs.append(view)
        if flat[position] is value:
            step.values[position] = None
    for storage, view in targets.values():
        history.release(view.version)
        version = Version(view.version.size, maker, True)
        history.set_version(storage, version)
        step.written.append(view.version)
        step.outputs.append(weakref.ref(version))
        if type(storage) is history.ArrayMemory:
            history.recent.append(view._replace(version=version, kept=None))
