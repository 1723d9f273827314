"""`tilesim.debug`: the debugger for programs and notebooks."""

import contextlib
import operator
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tilesim import _core, _session
from tilesim._debug import Client, Engine, Message
from tilesim._errors import Quit, refusal

Program = int | Sequence[int]


class Stop(NamedTuple):
    """Where a launch has stopped. `program` is None once the launch is over."""

    reason: str
    function: str
    file: str
    line: int
    program: tuple[int, ...] | None
    grid: tuple[int, ...]
    launch: int
    text: str  # of a finding or a watchpoint


def _stop_of(event: Message) -> Stop:
    frame, program = event["frames"][0], event["program"] and tuple(event["program"])
    where = frame["function"], frame["file"], frame["line"]
    return Stop(event["reason"], *where, program, tuple(event["grid"]), event["launch"], event["text"])


def _axes_of(program: Program | None) -> list[int]:
    if program is None:
        return []
    return [*map(operator.index, program if isinstance(program, Sequence) else [program])]


def _number_in(text: str) -> Any:
    for read in (int, float):
        with contextlib.suppress(ValueError):
            return read(text)
    return {"True": True, "False": False}.get(text, text)


class _Coroutine(Client):
    """Runs a function on another thread, taking turns with the caller's. Each has its own session."""

    def __init__(self, function: Callable[[], Any], session: _session.Session) -> None:
        self.result: Any = None
        self.event: Message | None = None  # of the present stop
        self._has_ended = False
        self._function, self._session = function, session
        self._news: queue.SimpleQueue[Message | BaseException | None] = queue.SimpleQueue()
        self._turn = threading.Semaphore(0)
        _core.set_debug_client(session.core, self)
        threading.Thread(target=self._work, name="tilesim.debug", daemon=True).start()

    def _work(self) -> None:
        self._turn.acquire()
        try:
            self.result = self._function()
            self._session.finish()
        except BaseException as error:
            self._news.put(None if isinstance(error, Quit) else error)
        else:
            self._news.put(None)

    def launch(self, engine: Engine, event: Message) -> Message:
        return {"role": "drives"}

    def stop(self, engine: Engine, event: Message) -> Message:
        self._news.put(event)
        self._turn.acquire()
        return {}

    def run_to_stop(self) -> None:
        """After Ctrl-C, the kernel is stopped where it was before KeyboardInterrupt goes on."""
        self.event = None
        outer, _session.current = _session.current, self._session
        self._turn.release()
        try:
            self._take_news()
        except KeyboardInterrupt:
            Engine(self._session.core).ask("interrupt")
            if not self._has_ended:
                self._take_news()
            raise
        finally:
            _session.current = outer

    def _take_news(self) -> None:
        news = self._news.get()
        self._has_ended = not isinstance(news, dict)
        if isinstance(news, BaseException):
            raise news
        self.event = news


class Debugger:
    """A function whose launches are stopped. See docs/debugging.md.

    `stop` says where; it is None once the function has returned. Each method that moves returns the new one.
    """

    def __init__(self, function: Callable[[], Any], session: _session.Session) -> None:
        self._engine, self._coroutine = Engine(session.core), _Coroutine(function, session)
        self._coroutine.run_to_stop()

    def __repr__(self) -> str:
        return f"<tilesim debugger: {self.stop or 'the function has returned'}>"

    def __enter__(self) -> "Debugger":
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if self.stop and kind:
            self._move("quit")
        elif self.stop:
            self.close()

    @property
    def stop(self) -> Stop | None:
        return _stop_of(self._coroutine.event) if self._coroutine.event else None

    def _ask(self, request: str, **arguments: object) -> Message:
        if not self.stop:
            raise refusal("usage", "no launch is stopped, as the function has ended")
        return self._engine.ask(request, **arguments)

    def _move(self, request: str, **arguments: object) -> Stop | None:
        self._ask(request, **arguments)
        self._coroutine.run_to_stop()
        return self.stop

    def close(self) -> Any:
        """Lets the function run to its end, and returns what it returns."""
        while self.stop:
            self._coroutine.run_to_stop()
        return self._coroutine.result

    def resume(self) -> Stop | None:
        """Runs to a breakpoint, a watchpoint or a finding."""
        return self._move("continue")

    def step(self, count: int = 1) -> Stop | None:
        return self._move("step", count=count)

    def next(self, count: int = 1) -> Stop | None:
        return self._move("next", count=count)

    def finish(self) -> Stop | None:
        return self._move("finish")

    def back(self, count: int = 1) -> Stop | None:
        return self._move("back", count=count)

    def go_to_program(self, program: Program) -> Stop | None:
        return self._move("program", program=_axes_of(program))

    def go_to_write(self, element: str) -> Stop | None:
        return self._move("goto", expression=element)

    def break_at(self, where: int | str, *, program: Program | None = None, condition: str = "") -> int:
        """`where` is a line, "FILE:LINE" or a function's name. Returns a number for `delete`."""
        file, _, line = str(where).rpartition(":")
        target = {"target": file, "line": int(line)} if line.isdecimal() else {"target": where}
        return int(self._ask("add", **target, program=_axes_of(program), condition=condition)["number"])

    def watch(self, elements: str, *, program: Program | None = None, condition: str = "") -> int:
        answer = self._ask(
            "add", is_watch=True, target=elements, program=_axes_of(program), condition=condition
        )
        return int(answer["number"])

    def delete(self, number: int) -> None:
        self._ask("delete", number=number)

    def keys(self) -> list[str]:
        """The names of the variables, so `dict(debugger)` has them all."""
        return list(self._ask("names")["names"])

    def __getitem__(self, expression: str) -> Any:
        """Python, over the kernel's variables as NumPy arrays, `np` and the caller's variables."""
        from tilesim._debug.expressions import value_of

        self.keys()  # which fails if no launch is stopped
        return value_of(expression, self._engine, self._coroutine.host_frame())

    def why(self, element: str) -> str:
        return str(self._ask("why", expression=element)["output"])

    def history(self, element: str) -> list[tuple[int, Any]]:
        """Each value that an element of a variable has had in this program, after the line that made it."""
        return [(line, _number_in(text)) for line, text in self._ask("history", expression=element)["values"]]


def debug(function: Callable[[], Any], **options: _session.OptionValue) -> Debugger:
    """Calls `function` on a thread of its own, and returns at the first statement of the first kernel.

    `options` are those of `tilesim debug`, as in `kernel="matmul", launch=3`.
    """
    if not callable(function):
        raise refusal(
            "usage", "`debug` wants a function that launches kernels, as in `lambda: kernel[grid](x)`"
        )
    if not _session.is_started():
        _session.enable()
    return Debugger(function, _session.subordinate([("verb", "debug"), *_session.settings_of(options)]))
