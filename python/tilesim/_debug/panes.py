"""What an editor shows of one stop: the call stack, and a tree of variables."""

import functools
import inspect
import itertools
import os
import reprlib
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from tilesim._debug import Engine, Message, expressions
from tilesim._errors import Error
from tilesim._frames import package_of

_LIBRARIES = {"tilesim", "triton", "torch", "runpy", "pytest", "_pytest", "pluggy"}
_MOST_CHILDREN = 4096  # for an editor that does not ask for them in pages
_FIRST_VALUES = 6
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 200

Children = Callable[[int, int], list[Message]]  # those from one position up to another


def _element(base: str, index: tuple[int, ...]) -> str:
    if not index:
        return base
    return f"{base if base.isidentifier() else f'({base})'}[{', '.join(map(str, index))}]"


def _is_data(name: str, value: Any) -> bool:
    return not (
        name.startswith(("__", "@"))
        or inspect.ismodule(value)
        or inspect.isroutine(value)
        or inspect.isclass(value)
    )


def _users_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """Below the outermost frame of ours is only what started the server."""
    stack = [own for own, _ in traceback.walk_stack(frame)] if frame else []
    while stack and package_of(stack.pop()) != "tilesim":
        pass
    return (
        own for own in stack if _LIBRARIES.isdisjoint([package_of(own), own.f_globals.get("__package__")])
    )


class Panes:
    """A frame's id is its place in the stack, counting from 1: first the kernel's calls, then the host's."""

    def __init__(self, engine: Engine, event: Message, host: FrameType | None) -> None:
        self.engine, self.event, self.host = engine, event, host
        self._hosts = list(_users_frames(host))
        self._references: list[Children] = []
        self._tensors: dict[int, tuple[str, tuple[int, ...]]] = {}  # by reference

    def stack(self, source_of: Callable[[str], Message]) -> list[Message]:
        program = self.event["program"]
        where = f"program {tuple(program)}" if program else "the launch is over"
        where += " has finished" * (self.event["reason"] == "finished")
        frames = [
            (f"{own['function']}, {where}", source_of(own["file"]), own["line"])
            for own in self.event["frames"]
        ]
        for own in self._hosts:
            path = os.path.abspath(own.f_code.co_filename)
            frames.append((own.f_code.co_name, {"name": os.path.basename(path), "path": path}, own.f_lineno))
        return [
            {"id": number, "name": name, "source": source, "line": line, "column": 1}
            for number, (name, source, line) in enumerate(frames, 1)
        ]

    def host_at(self, frame_id: int) -> FrameType | None:
        """None for a frame of the kernel."""
        place = frame_id - 1 - len(self.event["frames"])
        if frame_id < 1 or place >= len(self._hosts):
            raise Error(f"there is no frame {frame_id}")
        return self._hosts[place] if place >= 0 else None

    def _refer(self, children: Children) -> int:
        self._references.append(children)
        return len(self._references)

    def _scope(self, name: str, make: Callable[..., Message], items: list[Any]) -> Message:
        reference = self._refer(lambda start, end: list(itertools.starmap(make, items[start:end])))
        return {"name": name, "variablesReference": reference, "expensive": False}

    def scopes(self, frame_id: int) -> list[Message]:
        if host := self.host_at(frame_id):
            items = [(name, value) for name, value in host.f_locals.items() if _is_data(name, value)]
            return [self._scope("Locals", self._of_python, items)]
        seen = self.engine.ask("names", frame=frame_id - 1)
        groups = {
            "Locals": [(name,) for name in seen["names"] if name not in seen["arguments"]],
            "Arguments": [(name,) for name in seen["arguments"]],
        }
        make = functools.partial(self._of_engine, frame_id - 1)
        launch = {key: self.event[key] for key in ("program", "grid", "launch") if self.event[key]}
        facts = [(key, tuple(value) if isinstance(value, list) else value) for key, value in launch.items()]
        return [
            *(self._scope(name, make, items) for name, items in groups.items()),
            self._scope("Launch", self._of_python, facts),
        ]

    def children(self, reference: int, start: int, count: int) -> list[Message]:
        if not 0 < reference <= len(self._references):
            raise Error("that variable belongs to an earlier stop")
        return self._references[reference - 1](start, start + min(count or _MOST_CHILDREN, _MOST_CHILDREN))

    def _node(
        self,
        base: str,
        index: tuple[int, ...],
        kind: str,
        values: str,
        length: int,
        child: Callable[[int], Message],
    ) -> Message:
        node = {
            "name": f"[{index[-1]}]" if index else base,
            "evaluateName": _element(base, index),
            "type": kind,
            "value": f"{kind}: {values}" if length else values,
            "variablesReference": 0,
        }
        if not length:
            return node
        reference = self._refer(lambda start, end: list(map(child, range(start, min(end, length)))))
        return node | {"variablesReference": reference, "indexedVariables": length}

    def _of_engine(self, frame: int, base: str, *index: int) -> Message:
        seen = self.engine.ask("describe", expression=_element(base, index), frame=frame)
        child = functools.partial(self._of_engine, frame, base, *index)
        node: Message = self._node(base, index, seen["type"], seen["values"], seen["length"], child)
        if seen["is_tensor"]:
            self._tensors[node["variablesReference"]] = base, index
        return node

    def _of_python(self, base: str, value: Any, *index: int) -> Message:
        try:
            value = expressions.for_numpy(value)
            length = len(value) if isinstance(value, np.ndarray) and value.ndim else 0
            if length:
                text = ", ".join(
                    [*map(str, value.flat[:_FIRST_VALUES]), *["..."] * (value.size > _FIRST_VALUES)]
                )
            else:
                text = str(value) if isinstance(value, np.generic | np.ndarray) else _BRIEF.repr(value)
        except Exception as error:  # such as a sparse tensor's
            length, text = 0, expressions.describe_failure(error)
        kind = expressions.type_of(value)
        return self._node(
            base, index, kind, text, length, lambda i: self._of_python(base, value[i], *index, i)
        )

    def evaluate(self, expression: str, frame_id: int) -> Message:
        if host := self.host_at(frame_id):
            return self._of_python(expression, expressions.value_of(expression, None, host))
        try:
            return self._of_engine(frame_id - 1, expression)
        except Error:
            return self._of_python(expression, expressions.value_of(expression, self.engine, self.host))

    def tensor_elements(self, reference: int | None, name: str) -> str | None:
        """What a watchpoint would call a variable, if that is part of a tensor."""
        if name.startswith("[") and reference in self._tensors:
            base, index = self._tensors[reference]
            return _element(base, (*index, int(name.strip("[]"))))
        try:
            return name if self.engine.ask("describe", expression=name)["is_tensor"] else None
        except Error:
            return None
