"""An editor's breakpoints. They outlast launches and sessions, so each launch is given them anew."""

import contextlib
import dataclasses
import itertools
import os
import re
from collections.abc import Iterator

from tilesim._debug import Engine, Message
from tilesim._errors import Error

_WAITING = "No kernel that has run so far has this. tilesim stops only in kernels."
_CONDITION = re.compile(r"program\s+\(?(\d+(?:\s*,\s*\d+){0,2})\)?(?:\s+if\s+(.+))?", re.DOTALL)


def _clauses(condition: str) -> Message:
    """As at the prompt, a condition may start with `program X,Y,Z`."""
    if found := _CONDITION.fullmatch(condition.strip()):
        return {"program": [*map(int, found[1].split(","))], "condition": found[2] or ""}
    return {"condition": condition}


@dataclasses.dataclass
class Trap:
    id: int
    file: str  # or empty
    request: Message
    state: Message

    def described(self) -> Message:
        return {"id": self.id, **self.state}


class Traps:
    def __init__(self) -> None:
        self.have_changed = False
        self._groups: dict[str, list[Trap]] = {}  # by the request or the file that sets them together
        self._by_number: dict[int, Trap] = {}  # those that the present launch has
        self._files: list[str] = []
        self._ids = itertools.count(1)

    def __iter__(self) -> Iterator[Trap]:
        return itertools.chain(*self._groups.values())

    def replace(self, group: str, wanted: list[tuple[Message, str]], file: str = "") -> list[Trap]:
        """Each is the target, as the engine takes it, and a condition."""
        old, new = self._groups.get(group, []), []
        for target, condition in wanted:
            request = target | _clauses(condition)
            same = next((trap for trap in old if trap.request == request), None)
            waiting = {"verified": False, "reason": "pending", "message": _WAITING}
            new.append(same or Trap(next(self._ids), file, request, waiting))
        self._groups[group], self.have_changed = new, True
        return new

    def start_launch(self, files: list[str]) -> None:
        self._files, self._by_number, self.have_changed = files, {}, True

    def _add(self, engine: Engine, trap: Trap, **target: str) -> None:
        try:
            placed = engine.ask("add", is_for_launch=True, **trap.request, **target)
        except Error as error:
            if not trap.state["verified"]:
                trap.state = {"verified": False, "reason": "failed", "message": str(error)}
            return
        self._by_number[placed["number"]] = trap
        if placed["is_placed"]:
            trap.state = {"verified": True} | ({"line": placed["line"]} if trap.file else {})

    def give_to(self, engine: Engine) -> list[Trap]:
        """Returns those of which there is news."""
        if not self.have_changed:
            return []
        while self._by_number:
            with contextlib.suppress(Error):  # the console's `delete` has been there first
                engine.ask("delete", number=self._by_number.popitem()[0])
        files, before = {os.path.realpath(file): file for file in self._files}, [trap.state for trap in self]
        for trap in self:
            if not trap.file:
                self._add(engine, trap)
            elif file := files.get(os.path.realpath(trap.file)):
                self._add(engine, trap, target=file)
        self.have_changed = False
        return [trap for trap, state in zip(self, before, strict=True) if trap.state != state]

    def ids_of(self, numbers: list[int]) -> list[int]:
        return [self._by_number[number].id for number in numbers if number in self._by_number]
