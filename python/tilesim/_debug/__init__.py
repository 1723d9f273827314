"""Python's side of the debugger. The core's engine tells a client of its events, and takes its requests."""

import json
from types import FrameType
from typing import Any, NamedTuple

from tilesim import _cells, _core
from tilesim._errors import Error
from tilesim._frames import innermost_outside

Message = dict[str, Any]


class Engine(NamedTuple):
    """tools/debug/host.h has the events, and tools/debug/requests.c the requests."""

    session: "_core.Session"

    def ask(self, request: str, **arguments: object) -> Message:
        question = json.dumps({"request": request, **arguments})
        answer: Message = json.loads(_core.ask_debugger(self.session, question))
        if "error" in answer:
            raise Error(answer["error"], "command")
        return answer


class Client:
    """This one leaves the launch to the prompt. Each method but the last answers the event of its name."""

    def launch(self, engine: Engine, event: Message) -> Message:
        return {"role": "reads"} if hasattr(_cells.shell(), "kernel") else {}

    def stop(self, engine: Engine, event: Message) -> Message:
        return {}

    def end(self, engine: Engine, event: Message) -> Message:
        return {}

    def read(self, engine: Engine, event: Message) -> Message:
        try:
            return {"line": input(event["prompt"])}
        except Exception:  # nobody is there to answer
            return {}

    def evaluate(self, engine: Engine, event: Message) -> Message:
        from tilesim._debug import expressions  # NumPy takes longer to import than a case to open

        return expressions.answer(engine, event, self.host_frame())

    def host_frame(self) -> FrameType | None:
        """The one whose variables an expression sees."""
        return innermost_outside(("tilesim", "triton"))


default_client = Client()


def hear(session: "_core.Session", client: Client | None, text: bytes) -> bytes:
    event = json.loads(text)
    answer = getattr(client or default_client, event["event"])(Engine(session), event)
    return json.dumps(answer, ensure_ascii=False).encode(errors="replace")
