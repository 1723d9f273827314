"""An editor for the tests: debugpy's client of the Debug Adapter Protocol, and the protocol's own schema."""

import functools
import json
import queue
import subprocess
from pathlib import Path

import debugpy
import jsonschema
from debugpy.common import messaging

from support import COMMAND, clean_environment

Refusal = messaging.MessageHandlingError
SECONDS = 120


@functools.cache
def definitions():
    return json.loads(next(Path(debugpy.__file__).parent.rglob("debugProtocol.json")).read_text())[
        "definitions"
    ]


def conform(message):
    if message["type"] == "event":
        name = f"{message['event']}Event"
    else:
        name = f"{message['command']}Response" if message["success"] else "ErrorResponse"
    schema = {"$ref": f"#/definitions/{name[0].upper()}{name[1:]}", "definitions": definitions()}
    jsonschema.Draft4Validator(schema).validate(message)


class Editor:
    """`editor.stepBack(threadId=1)` makes that request, and returns the body of the response."""

    def __init__(self, command=(*COMMAND, "debug", "--dap"), is_checked=True):
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=clean_environment(), bufsize=0
        )
        self.output, self.changes = "", []
        self.printed = ""  # stdout alone, as stderr may come between the words of one `print`
        self._events, self._is_checked = queue.Queue(), is_checked
        handlers = messaging.MessageHandlers(
            event=self._events.put, disconnect=lambda: self._events.put(None)
        )
        self.channel = messaging.JsonMessageChannel(
            messaging.JsonIOStream.from_process(self.process), handlers
        )
        self.channel.start()

    def __getattr__(self, command):
        def request(**arguments):
            sent = self.channel.send_request(command, arguments)
            sent.wait_for_response(raise_if_failed=False)
            if self._is_checked:
                conform(sent.response.json)
            return sent.response.result

        return request

    def wait_for(self, name):
        while True:
            event = self._events.get(timeout=SECONDS)
            assert event, self.output
            if self._is_checked:
                conform(event.json)
            if event.event == name:
                return event.body
            assert event.event not in ("stopped", "terminated"), (event.json, self.output)
            self.output += event.body.get("output", "")
            self.printed += event.body["output"] if event.body.get("category") == "stdout" else ""
            self.changes += [event.body["breakpoint"]] if event.event == "breakpoint" else []

    def start(self, file=None, breakpoints=(), **configuration):
        """In the order that VS Code has, which does not wait for the response to `launch`."""
        self.initialize(adapterID="test", pathFormat="path")
        launch = self.channel.send_request("launch", configuration)
        self.wait_for("initialized")
        placed = self.set_breakpoints(file, *breakpoints) if file else []
        self.configurationDone()
        launch.wait_for_response()
        return placed

    def set_breakpoints(self, file, *breakpoints):
        wanted = [{"line": own} if isinstance(own, int) else own for own in breakpoints]
        return self.setBreakpoints(source={"path": str(file)}, breakpoints=wanted)["breakpoints"]

    def stopped(self):
        """Waits for a stop, and returns its reason and its line."""
        self.stop = self.wait_for("stopped")
        self.frames = self.stackTrace(threadId=self.stop["threadId"])["stackFrames"]
        return self.stop["reason"], self.frames[0]["line"]

    def move(self, command):
        getattr(self, command)(threadId=self.stop["threadId"])
        return self.stopped()

    def children(self, parent, **range):
        found = self.variables(variablesReference=parent["variablesReference"], **range)["variables"]
        return {variable["name"]: variable for variable in found}

    def scope(self, name, frame=0):
        scopes = self.scopes(frameId=self.frames[frame]["id"])["scopes"]
        return self.children(next(scope for scope in scopes if scope["name"] == name))

    def value(self, expression, context="watch", frame=0):
        return self.evaluate(expression=expression, context=context, frameId=self.frames[frame]["id"])[
            "result"
        ]

    def run_to_end(self):
        getattr(self, "continue")(threadId=self.stop["threadId"])
        return self.wait_for("exited")["exitCode"]

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.process.stdin.close()
        try:
            self.process.wait(SECONDS)
        finally:
            self.process.kill()
            self.channel.close()
