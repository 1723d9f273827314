"""The Debug Adapter Protocol's messages, on the standard streams."""

import codecs
import contextlib
import io
import json
import os
import sys
import threading
from collections.abc import Iterator

from tilesim._debug import Message
from tilesim._errors import refusal

_LONGEST_HEADER, _LARGEST_MESSAGE = 1024, 1 << 26
_SECONDS_TO_DRAIN = 1


class Connection:
    """Takes the standard streams for itself. What the process then prints reaches the editor as events."""

    def __init__(self) -> None:
        # Unbuffered, as Python cannot exit while a thread is reading from a buffer.
        self._input, self._output = io.FileIO(os.dup(0), "r"), io.FileIO(os.dup(1), "w")
        self._errors = os.dup(2)
        self._lock, self._sent = threading.Lock(), 0
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        self._forwarders = [self._capture(1, "stdout"), self._capture(2, "stderr")]
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)

    def _capture(self, descriptor: int, category: str) -> threading.Thread:
        def forward() -> None:
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            while data := os.read(source, 1 << 16):
                self.send_event("output", category=category, output=decoder.decode(data))

        source, sink = os.pipe()
        os.dup2(sink, descriptor)
        os.close(sink)
        thread = threading.Thread(target=forward, name=category, daemon=True)
        thread.start()
        return thread

    def release_output(self) -> None:
        """Forwards what is left. A child process may hold the pipes open for ever."""
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):  # the script may have closed it
                stream.flush()
        os.dup2(self._errors, 1)
        os.dup2(self._errors, 2)
        for thread in self._forwarders:
            thread.join(_SECONDS_TO_DRAIN)

    def send(self, kind: str, **fields: object) -> None:
        with self._lock, contextlib.suppress(BrokenPipeError):  # the reader learns that the editor has gone
            self._sent += 1
            body = json.dumps({"seq": self._sent, "type": kind, **fields}).encode()
            rest = memoryview(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            while rest:
                rest = rest[self._output.write(rest) :]

    def send_event(self, event: str, **body: object) -> None:
        self.send("event", event=event, body=body)

    def _read_length(self) -> int | None:
        length = None
        while (line := self._input.readline(_LONGEST_HEADER)).strip():
            name, colon, value = line.partition(b":")
            if name.lower() == b"content-length" and value.strip().isdigit():
                length = int(value)
            elif not colon or not name.replace(b"-", b"").isalpha():
                break
        if line and (line.strip() or length is None or length > _LARGEST_MESSAGE):
            raise refusal(
                "usage", "--dap is for an editor, whose messages start with `Content-Length: BYTES`"
            )
        return length if line else None

    def requests(self) -> Iterator[Message]:
        """Until the input ends."""
        while (length := self._read_length()) is not None:
            body = bytearray()
            while len(body) < length and (more := self._input.read(length - len(body))):
                body += more
            try:
                message = json.loads(body)
                if message["type"] == "request":
                    yield {
                        "seq": message["seq"],
                        "command": message["command"],
                        "arguments": message.get("arguments"),
                    }
            except (ValueError, TypeError, KeyError, RecursionError):
                raise refusal("usage", f"this is no message of the protocol: {bytes(body[:80])!r}") from None
