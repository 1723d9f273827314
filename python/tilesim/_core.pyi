from collections.abc import Callable
from typing import Any, NewType

Session = NewType("Session", object)
Kernel = NewType("Kernel", object)

VERSION: str

def create_session(reports_to_terminal: bool, /) -> Session: ...
def set_option(session: Session, name: str, value: bytes, /) -> None: ...
def set_executor(session: Session, name: str, execute: Callable[[str | None, int, int], None], /) -> None:
    """The caller keeps `execute` alive."""

def has_gpu() -> bool: ...
def describe_target(name: str | None, /) -> str: ...
def report(
    session: Session,
    kind: str,
    text: bytes,
    is_error: bool,
    kernel: str,
    places: tuple[tuple[bytes, int, int, bytes, bytes], ...],
    /,
) -> None:
    """A place is a file, a line, a column, a note and the line's text."""

def kind_is_on(session: Session, kind: str, /) -> bool: ...
def show_findings_again(session: Session, /) -> None: ...
def set_debug_client(session: Session, client: object, /) -> None:
    """`_debug.hear` gets it with each of the session's events. The caller keeps it alive."""

def ask_debugger(session: Session, request: str, /) -> bytes:
    """Both are JSON; see tools/debug/host.h."""

def note_failure(session: Session, /) -> None: ...
def spare_script(session: Session, path: bytes, /) -> None: ...
def count_launches(session: Session, /) -> int: ...
def finish_session(session: Session, /) -> int:
    """Returns the exit status."""

def parse_kernel(text: str, file: str, /) -> Kernel: ...
def describe_kernel(kernel: Kernel, key: bytes, value: bytes, /) -> None: ...
def set_oracle(kernel: Kernel, ask: Callable[[str, tuple[str, int], tuple[str, int]], int], /) -> None:
    """See `AdapterOracle` in include/adapter.h. The caller keeps `ask` alive."""

def coverage_progress(kernel: Kernel, /) -> int: ...
def coverage_of_lines(kernel: Kernel, /) -> str:
    """See session/coverage.h."""

def add_finding(session: Session, kernel: Kernel, kind: str, text: str, argument: str, /) -> None: ...
def launch(
    session: Session,
    kernel: Kernel,
    kinds: bytes,
    plain_type: type | None,
    describe: Callable[[Any], tuple[int, int, int, int, bytes]],
    x: int,
    y: int,
    z: int,
    values: tuple[Any, ...],
    memories: tuple[tuple[int, int], ...],
    /,
) -> None:
    """`kinds` has a letter for each value: `i`, `f`, `p` for a tensor, or `-` to skip it.

    A tensor of `plain_type` is read directly, without its view. `describe` is asked about the others.
    """

def replay(*arguments: Any) -> bytes:
    """Takes those of `launch`, and then a request of tools/explain/replay.h. Returns its answer."""

def argument_uses(session: Session, kernel: Kernel, /) -> bytes:
    """A JSON list of whether the kernel may read and write through each parameter."""

def fill_unwritten(start: int, size: int, /) -> None: ...
def run_command(argv: tuple[bytes, ...], /) -> int | tuple[list[tuple[str, bytes]], int]:
    """Returns the exit status; or, for a script, its settings and how many of the last words are its own."""
