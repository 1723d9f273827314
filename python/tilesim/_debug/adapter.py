"""`tilesim debug --dap`: a server of the Debug Adapter Protocol.

The target runs on the main thread, which waits at each stop. Another thread answers the editor.
"""

import functools
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from tilesim import _debug, _patches
from tilesim._debug import Client, Engine, Message, expressions
from tilesim._debug.editors_traps import Trap, Traps
from tilesim._debug.panes import Panes
from tilesim._debug.protocol import Connection
from tilesim._errors import BAD_INPUT, Error

_THREAD = 1  # programs run one after another
_SECONDS_TO_END = 2
_CAPABILITIES = (
    *("ConfigurationDoneRequest", "StepBack", "ConditionalBreakpoints", "FunctionBreakpoints"),
    *("DataBreakpoints", "EvaluateForHovers", "ExceptionInfoRequest"),
)
_MOTIONS = {
    "continue": "continue",
    "next": "next",
    "stepIn": "step",
    "stepOut": "finish",
    "stepBack": "back",
    "reverseContinue": "reverse-continue",
}
_REASONS = {
    "entry": "entry",
    "breakpoint": "breakpoint",
    "breakpoint()": "breakpoint",
    "watchpoint": "data breakpoint",
    "finding": "exception",
    "interrupt": "pause",
}


def _words_at(launch: Message, key: str) -> list[str]:
    words = launch.get(key) or []
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise Error(f"`{key}` must be a list of strings")
    return words


def _target_of(launch: Message) -> list[str]:
    program, module = launch.get("program"), launch.get("module")
    if bool(program) == bool(module):
        raise Error("the configuration needs either `program`, a script or a case, or `module`")
    if program and not os.path.exists(program):
        raise Error(f"there is no file {program}")
    return [*([os.path.abspath(program)] if program else ["-m", str(module)]), *_words_at(launch, "args")]


class Adapter(Client):
    """A method `on_NAME` answers the editor's request of that name."""

    def __init__(self, options: list[str]) -> None:
        self._connection, self._options = Connection(), options
        self._lock = threading.RLock()  # over the rest
        self._traps, self._sources = Traps(), dict[str, Message]()
        self._texts: list[str] = []  # of the sources that the editor cannot read for itself
        self._engine: Engine | None = None  # during a launch
        self._panes: Panes | None = None  # during a stop
        self._words: list[str] = []
        self._first_line = self._first_column = 1
        self._stops_on_entry: bool | None = None
        self._motion = ""  # the editor's latest
        self._is_configured = self._is_pausing = self._has_launched = self._is_running = False
        self._can_start, self._has_left = threading.Event(), threading.Event()
        self._resumed = threading.Semaphore(0)
        self._failure: Error | None = None

    # The engine's events

    def _give_traps(self, engine: Engine, but: list[Trap] | None = None) -> None:
        for trap in self._traps.give_to(engine):
            if trap not in (but or []):
                self._connection.send_event("breakpoint", reason="changed", breakpoint=self._described(trap))

    def launch(self, engine: Engine, event: Message) -> Message:
        with self._lock:
            if not self._has_launched:
                self._say(
                    "This console takes expressions, and commands such as `why out[3]`; `help` lists them."
                )
            self._engine, self._has_launched = engine, True
            self._traps.start_launch(event["files"])
            self._give_traps(engine)
            if self._is_pausing:
                engine.ask("interrupt")
        return {"role": "drives"}

    def end(self, engine: Engine, event: Message) -> Message:
        with self._lock:
            self._engine = self._panes = None
        return {}

    def _way_past(self, reason: str) -> str | None:
        """The request that passes over a stop which the user did not ask for."""
        if self._has_left.is_set():
            return "quit"
        if self._is_pausing:
            return None
        if reason == "interrupt":  # to take new breakpoints
            return "proceed"
        wants_entry = not any(self._traps) if self._stops_on_entry is None else self._stops_on_entry
        if reason == "entry" and not self._motion and not wants_entry:
            self._motion = "continue"
            return "continue"
        return "continue" if (reason, self._motion) == ("over", "continue") else None

    def stop(self, engine: Engine, event: Message) -> Message:
        with self._lock:
            self._give_traps(engine)
            if request := self._way_past(event["reason"]):
                return engine.ask(request)
            self._panes, self._is_pausing = Panes(engine, event, self.host_frame()), False
            if event["reason"] == "watchpoint":
                self._say(event["text"])
            self._connection.send_event(
                "stopped",
                reason=_REASONS.get(event["reason"], "step"),
                text=event["text"].partition("\n")[0],
                threadId=_THREAD,
                allThreadsStopped=True,
                hitBreakpointIds=self._traps.ids_of(event["traps"]),
            )
        self._resumed.acquire()
        return {}

    def host_frame(self) -> FrameType | None:
        return self._panes.host if self._panes else super().host_frame()

    # Starting and ending

    def on_initialize(self, given: Message) -> Message:
        self._first_line = int(given.get("linesStartAt1", True))
        self._first_column = int(given.get("columnsStartAt1", True))
        if given.get("pathFormat", "path") != "path":
            raise Error("tilesim takes paths, not URIs")
        return {f"supports{name}": True for name in _CAPABILITIES}

    def on_launch(self, given: Message) -> None:
        if self._words:
            raise Error("one server runs one target")
        os.chdir(given.get("cwd") or ".")
        verb = "run" if given.get("noDebug") else "debug"
        words = [verb, *self._options, *_words_at(given, "options"), *_target_of(given)]
        os.environ.update(given.get("env") or {})
        self._words, self._stops_on_entry = words, given.get("stopOnEntry")

    def on_configurationDone(self, given: Message) -> None:
        self._is_configured = True

    def on_disconnect(self, given: Message) -> None:
        self._has_left.set()

    def _say(self, text: str) -> None:
        self._connection.send_event("output", category="console", output=f"{text}\n")

    def _say_goodbye(self, status: int) -> None:
        self._connection.release_output()
        with self._lock:
            self._is_running = False
            unused = [trap for trap in self._traps if not trap.state["verified"]]
            if self._words[0] == "debug" and not status and not self._has_launched:
                self._say("No kernel was launched, and tilesim stops only in kernels.")
            elif self._words[0] == "debug" and not status and unused:
                self._say(f"{len(unused)} of the breakpoints stood in no kernel that ran.")
            self._connection.send_event("exited", exitCode=status)
            self._connection.send_event("terminated")

    def _stop_target(self) -> None:
        """Gently at first, so that it removes its temporary files."""
        with self._lock:
            self._has_left.set()
            self._can_start.set()
            if self._panes:
                self._move("quit")
            elif self._is_running:
                os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_SECONDS_TO_END)
        if self._is_running:
            os.kill(os.getpid(), signal.SIGKILL)

    def run(self, run_command: Callable[[list[str]], int]) -> int:
        def exit_now(status: int) -> NoReturn:
            if os.getpid() == process:
                self._say_goodbye(status)
            exit_process(status)
            raise AssertionError("os._exit returned")

        threading.Thread(target=self._serve, name="editor", daemon=True).start()
        self._can_start.wait()
        if self._is_running:
            process, exit_process = os.getpid(), _patches.patch(os, "_exit", exit_now)
            _debug.default_client = self
            os.register_at_fork(after_in_child=lambda: setattr(_debug, "default_client", Client()))
            status = run_command(self._words)
            if os.getpid() != process:
                return status
            self._say_goodbye(status)
            self._has_left.wait()
        self._connection.release_output()
        if self._failure:
            print(self._failure, file=sys.stderr)
        return BAD_INPUT if self._failure else 0

    # Breakpoints

    def _described(self, trap: Trap) -> Message:
        described = trap.described()
        return described | ({"line": described["line"] - 1 + self._first_line} if "line" in described else {})

    def _set_traps(
        self, group: str, given: Message, target_of: Callable[[Message], Message], file: str = ""
    ) -> Message:
        wanted = [(target_of(own), own.get("condition") or "") for own in given.get("breakpoints") or []]
        traps = self._traps.replace(group, wanted, file)
        if self._panes:
            self._give_traps(self._panes.engine, but=traps)
        elif self._engine:
            self._engine.ask("interrupt")
        return {"breakpoints": list(map(self._described, traps))}

    def on_setBreakpoints(self, given: Message) -> Message:
        file = os.fspath(given["source"]["path"])
        return self._set_traps(file, given, lambda own: {"line": own["line"] + 1 - self._first_line}, file)

    def on_setFunctionBreakpoints(self, given: Message) -> Message:
        return self._set_traps("functions", given, lambda own: {"target": own["name"]})

    def on_setDataBreakpoints(self, given: Message) -> Message:
        return self._set_traps("data", given, lambda own: {"target": own["dataId"], "is_watch": True})

    def on_setExceptionBreakpoints(self, given: Message) -> None:
        """There are no filters: the option --ignore says which findings to pass over."""

    def on_dataBreakpointInfo(self, given: Message) -> Message:
        elements = self._stopped().tensor_elements(given.get("variablesReference"), given["name"])
        if not elements:
            return {"dataId": None, "description": "Only a tensor argument and its elements can be watched."}
        return {"dataId": elements, "description": elements, "accessTypes": ["write"], "canPersist": True}

    # Moving

    def _stopped(self) -> Panes:
        if not self._panes:
            raise Error("no kernel is stopped")
        return self._panes

    def _resume(self, motion: str) -> None:
        self._panes, self._motion = None, motion
        self._resumed.release()

    def _move(self, motion: str, given: Message | None = None) -> Message:
        self._stopped().engine.ask(motion, frame=0)
        self._resume(motion)
        return {}

    def on_pause(self, given: Message) -> None:
        self._is_pausing = not self._panes
        if self._is_pausing and self._engine:
            self._engine.ask("interrupt")

    # Looking

    def on_threads(self, given: Message) -> Message:
        return {"threads": [{"id": _THREAD, "name": "kernels"}]}

    def _source_of(self, file: str) -> Message:
        """A case has its own copy of the source, which this machine may lack or have changed."""
        if file not in self._sources:
            path, text = Path(os.path.abspath(file)), self._stopped().engine.ask("source", file=file)["text"]
            self._sources[file] = {"name": path.name, "path": str(path)}
            if text and (not path.is_file() or path.read_text(errors="replace").split() != text.split()):
                self._texts.append(text)
                self._sources[file]["sourceReference"] = len(self._texts)
        return self._sources[file]

    def on_source(self, given: Message) -> Message:
        if not 0 < given["sourceReference"] <= len(self._texts):
            raise Error("the text of that file is neither in the case nor on this machine")
        return {"content": self._texts[given["sourceReference"] - 1], "mimeType": "text/x-python"}

    def on_stackTrace(self, given: Message) -> Message:
        frames = self._stopped().stack(self._source_of)
        for frame in frames:
            frame.update(line=frame["line"] - 1 + self._first_line, column=self._first_column)
        chosen = frames[given.get("startFrame") or 0 :][: given.get("levels") or None]
        return {"stackFrames": chosen, "totalFrames": len(frames)}

    def on_scopes(self, given: Message) -> Message:
        return {"scopes": self._stopped().scopes(given["frameId"])}

    def on_variables(self, given: Message) -> Message:
        reference, start, count = (
            given["variablesReference"],
            given.get("start") or 0,
            given.get("count") or 0,
        )
        variables = self._stopped().children(reference, start, count)
        if given.get("filter"):
            wants_indexed = given["filter"] == "indexed"
            variables = [own for own in variables if own["name"].startswith("[") == wants_indexed]
        return {"variables": variables}

    def on_exceptionInfo(self, given: Message) -> Message:
        heading, _, rest = self._stopped().event["text"].partition("\n")
        return {"exceptionId": heading, "description": rest.rstrip(), "breakMode": "always"}

    def _run_in_console(self, panes: Panes, line: str, frame_id: int) -> str:
        host = panes.host_at(frame_id)
        answer = panes.engine.ask("command", line=line, frame=0 if host else frame_id - 1)
        if not answer["is_command"] and host:
            return expressions.show(line, expressions.value_of(line, None, host))
        if not answer["is_command"]:
            answer = panes.engine.ask("print", expression=line)
        if answer["has_moved"]:
            self._connection.send_event("continued", threadId=_THREAD, allThreadsContinued=True)
            self._resume(line.split()[0])
        return str(answer["output"].rstrip("\n"))

    def on_evaluate(self, given: Message) -> Message:
        panes, expression, frame_id = self._stopped(), given["expression"].strip(), given.get("frameId") or 1
        if given.get("context") == "repl":
            return {"result": self._run_in_console(panes, expression, frame_id), "variablesReference": 0}
        node = panes.evaluate(expression, frame_id)
        kept = ("type", "variablesReference", "indexedVariables")
        return {"result": node["value"], **{key: node[key] for key in kept if key in node}}

    # The editor's thread

    def _handler(self, command: str) -> Callable[[Message], Any]:
        if command in _MOTIONS:
            return functools.partial(self._move, _MOTIONS[command])
        if not hasattr(self, f"on_{command}"):
            raise Error(f"tilesim does not take the request `{command}`")
        return getattr(self, f"on_{command}")  # type: ignore[no-any-return]

    def _answer(self, request: Message) -> None:
        command = request["command"]
        try:
            outcome = {"success": True, "body": self._handler(command)(request["arguments"] or {}) or {}}
        except (Exception, SystemExit) as error:  # an expression can raise anything
            message = str(error) if isinstance(error, Error) else expressions.describe_failure(error)
            outcome = {"success": False, "message": message, "body": {}}
        self._connection.send("response", request_seq=request["seq"], command=command, **outcome)
        if command == "initialize" and outcome["success"]:
            self._connection.send_event("initialized")
        if self._words and self._is_configured and not self._can_start.is_set():
            self._is_running = True
            self._can_start.set()

    def _serve(self) -> None:
        try:
            for request in self._connection.requests():
                with self._lock:
                    self._answer(request)
                if self._has_left.is_set():
                    break
        except Error as error:
            self._failure = error
        self._stop_target()
