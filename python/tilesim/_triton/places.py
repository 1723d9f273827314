"""Places in the user's source: those that Triton's IR names, and that of the launch."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tilesim._frames import frame_of_launch

FILE_LOCATION = re.compile(r'loc\("((?:[^"\\]|\\.)*)":(\d+):(\d+)\)')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_ALIAS = re.compile(r"^(#loc\d*) = (.*)$", re.MULTILINE)
_PART_OF_LOCATION = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+):\d+|(#loc\d*)')
_ERROR_IN_LOG = re.compile(
    r'^(?:loc\(.*?")?([^\n"]+?)"?:(\d+):\d+\)*: error: (?!Failures have)(.*)', re.MULTILINE
)


class Place(NamedTuple):
    file: str
    line: int
    column: int | None  # from 0; None for where the line's text starts
    function: str


def is_users(file: str) -> bool:
    return "triton/language/" not in file


def unescape(quoted: str) -> str:
    raw = _ESCAPE.sub(
        lambda found: bytes.fromhex(found[1].decode()) if found[1][1:] else found[1], quoted.encode()
    )
    return raw.decode(errors="surrogateescape")


def of_ops(text: str, pattern: str, function: str) -> Iterator[tuple[re.Match[str], Place]]:
    """The ops of this IR that match, each with the innermost line of the user's that it came from."""
    aliases = dict(_ALIAS.findall(text))

    def resolve(location: str) -> Iterator[Place]:
        for file, line, alias in _PART_OF_LOCATION.findall(location):
            if alias:
                yield from resolve(aliases.get(alias, ""))
            elif is_users(file):
                yield Place(unescape(file), int(line), None, function)

    for found in re.finditer(f"{pattern}.* (?P<location>loc\\(.*)", text):
        if place := next(resolve(found["location"]), None):
            yield found, place


def of_ptx(ptx: str) -> Iterator[tuple[str, tuple[str, int] | None]]:
    """Each row of the text, with the last line of the user's that it has named."""
    files = {number: unescape(name) for number, name in re.findall(r'\.file\s+(\d+) "(.*?)"', ptx)}
    line, is_inline = None, False
    for row in ptx.splitlines():
        if row.endswith(" inline asm"):  # in which LLVM counts the rows as lines of the source
            is_inline = "begin" in row
        found = re.match(r"\s*\.loc\s+(\d+) (\d+)", row)
        if found and not is_inline and is_users(files[found[1]]):
            line = files[found[1]], int(found[2])
        yield row, line


def of_errors(log: str, function: str) -> Iterator[tuple[Place, str]]:
    """Those that MLIR has printed for an op, each with its message."""
    for file, line, message in _ERROR_IN_LOG.findall(log):
        if is_users(file):
            yield Place(file, int(line), None, function), message


def of_node(function: Any, node: Any) -> Place:
    """Of a part of the syntax of a `@triton.jit` function."""
    definition = of_definition(function)
    assert definition
    return definition._replace(
        line=definition.line + node.lineno - 1, column=definition.column + node.col_offset
    )


def jit_function_of(tuner: Any) -> Any:
    """Beneath `triton.autotune` and `triton.heuristics`."""
    while not hasattr(tuner, "raw_src"):
        tuner = tuner.fn
    return tuner


def of_definition(function: Any) -> Place | None:
    """Of a `@triton.jit` function."""
    if function is None:
        return None
    offset, text = next(
        (i, text) for i, text in enumerate(function.raw_src) if text.lstrip().startswith("def ")
    )
    line = function.starting_line_number + offset
    return Place(function.fn.__code__.co_filename, line, text.index("def "), function.__name__)


def of_parameter(function: Any, name: str) -> Place | None:
    definition = of_definition(function)
    assert definition
    lines = function.raw_src[definition.line - function.starting_line_number :]
    for offset, text in enumerate(lines):
        if found := re.search(rf"\b{name}\b(?=\s*([:,=)]|$))", text.partition("#")[0]):
            return definition._replace(line=definition.line + offset, column=found.start())
    return definition


def of_launch() -> Place | None:
    frame = frame_of_launch()
    return Place(frame.f_code.co_filename, frame.f_lineno, None, frame.f_code.co_name) if frame else None
