"""Lets pdb, debugpy and their like stop in a kernel, whose lines Python never runs.

The engine rehearses the launch on another thread. From a breakpoint to the end of its program, this thread
runs a stand-in for each call, which visits each line when the engine does and has the engine's variables.
Then memory is put back for the real launch, so a breakpoint changes no result and no verdict.
"""

import collections
import functools
import inspect
import linecache
import operator
import os
import queue
import threading
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, NamedTuple

import numpy as np

from tilesim import _core, _session
from tilesim._debug import Client, Engine, Message, expressions, stand_in
from tilesim._errors import Error, Quit

Line = tuple[str, int]


class _Variables(MutableMapping[str, Any]):
    """The locals of one call. Each is fetched when it is asked for."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._own = engine, dict[str, Any]()
        self.frame: int | None = None  # counted from the innermost; None while the engine runs

    def _names(self) -> list[str]:
        return [] if self.frame is None else list(self._engine.ask("names", frame=self.frame)["names"])

    def __getitem__(self, name: str) -> Any:
        if name in self._own or self.frame is None:
            return self._own[name]
        try:
            value = expressions.variable(self._engine, name, frame=self.frame)
        except Error:
            raise KeyError(name) from None
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self._names():
            raise TypeError(f"`{name}` is the kernel's, and cannot be changed")
        self._own[name] = value

    def __delitem__(self, name: str) -> None:
        del self._own[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._names(), *self._own]))

    def __len__(self) -> int:
        return len({*self._names(), *self._own})


class _Call(NamedTuple):
    identity: tuple[int, list[int]]
    variables: _Variables


class Mirror(Client):
    """All but `run` happens on the engine's thread."""

    def __init__(self, breakpoints: Callable[[], frozenset[Line]], scope: dict[str, Any]) -> None:
        self.has_breakpoint = False
        self.refusal = ""  # why the engine would not start
        self._breakpoints, self._files = breakpoints, list[str]()
        self._traps: dict[Line, tuple[int, int]] = {}  # the number of each, and its statement's line
        self._calls: list[_Call] = []
        self._orders: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._goes_on: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._scope = {"np": np, **scope, **stand_in.globals_for(self._orders.get)}
        self._failure: BaseException | None = None

    def _add_trap(self, engine: Engine, file: str, line: int) -> tuple[int, int]:
        trap = engine.ask("add", target=file, line=line)
        if trap["is_placed"] and trap["line"] > line > trap["first_line"]:
            _session.current.notify_once(
                f"{os.path.basename(file)}:{line} does nothing when the kernel runs, so its breakpoint "
                f"cannot stop; the next line that does something is {trap['line']}"
            )
        self.has_breakpoint |= trap["is_placed"]
        return trap["number"], trap.get("line", 0)

    def _copy_breakpoints(self, engine: Engine) -> None:
        files = {os.path.realpath(file): file for file in self._files}
        wanted = {
            (files[real], line)
            for file, line in self._breakpoints()
            if (real := os.path.realpath(file)) in files
        }
        for place in self._traps.keys() - wanted:
            engine.ask("delete", number=self._traps.pop(place)[0])
        for place in sorted(wanted - self._traps.keys()):
            self._traps[place] = self._add_trap(engine, *place)

    def launch(self, engine: Engine, event: Message) -> Message:
        engine.ask("rehearse")
        self._files = event["files"]
        self._copy_breakpoints(engine)
        if not self.has_breakpoint:
            engine.ask("quit")
        return {"role": "drives"}

    def _wait(self) -> bool:
        """Until the other thread's debugger has let it catch up. False if that thread has given up."""
        self._orders.put(functools.partial(self._goes_on.put, True))
        return self._goes_on.get()

    def _leave_calls(self, kept: int) -> None:
        while len(self._calls) > kept:
            self._calls.pop().variables.frame = None
            self._orders.put(None)
            self._orders.put(None)

    def _enter_call(self, engine: Engine, frame: Message, program: list[int]) -> None:
        call = _Call((frame["call"], program), _Variables(engine))
        first = frame["first_line"]
        source = inspect.getblock(linecache.getlines(frame["file"])[first - 1 :] or [""])
        code = stand_in.make(frame["file"], frame["function"], range(first, first + max(len(source), 1)))
        self._calls.append(call)
        self._orders.put(functools.partial(exec, code, self._scope, call.variables))

    def _show(self, engine: Engine, event: Message, frames: list[Message]) -> None:
        kept = len(self._calls)
        for depth, call in enumerate(self._calls):
            call.variables.frame = len(frames) - 1 - depth
        if kept == len(frames):
            self._orders.put(None)
            self._orders.put(frames[-1]["line"])
        for depth, frame in enumerate(frames[kept:], kept):
            self._enter_call(engine, frame, event["program"])
            self._calls[-1].variables.frame = len(frames) - 1 - depth
            self._orders.put(frame["line"])
        for (_, line), (number, start) in sorted(self._traps.items()):
            if number in event["traps"] and start < line:  # within a statement of several lines
                self._orders.put(None)
                self._orders.put(line)

    def stop(self, engine: Engine, event: Message) -> Message:
        frames = event["frames"][::-1] if event["program"] else []
        pairs = zip(self._calls, frames, strict=False)
        self._leave_calls(sum(call.identity == (frame["call"], event["program"]) for call, frame in pairs))
        if self._calls or event["reason"] == "breakpoint":
            self._show(engine, event, frames)
        if not self._wait():
            return engine.ask("quit")
        for call in self._calls:
            call.variables.frame = None
        self._copy_breakpoints(engine)
        return engine.ask("step" if self._calls else "continue")

    def _rehearse(self, launch: Callable[[], None]) -> None:
        try:
            launch()
        except (Error, Quit) as error:  # the real launch will report what is wrong
            self.refusal = "" if self._files else str(error)
        except BaseException as error:
            self._failure = error
        self._leave_calls(0)
        self._orders.put(None)

    def run(self, session: _session.Session, launch: Callable[[], None]) -> None:
        _core.set_debug_client(session.core, self)
        thread = threading.Thread(target=self._rehearse, args=[launch], name="tilesim", daemon=True)
        vars(thread).update(is_pydev_daemon_thread=True, pydev_do_not_trace=True)  # debugpy leaves it alone
        thread.start()
        try:
            collections.deque(map(operator.methodcaller("__call__"), iter(self._orders.get, None)), 0)
        finally:
            self._goes_on.put(False)
            Engine(session.core).ask("interrupt")
            thread.join()
        if self._failure:
            raise self._failure
