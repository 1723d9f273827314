"""Code that bears a kernel's file, name and lines, and visits those lines in any order that it is told.

It calls only functions that are written in C, so a debugger's `step` finds nothing to enter but its jobs.
"""

import ast
import collections
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterator
from types import CodeType, SimpleNamespace
from typing import Any

_CHOOSE = "if __tilesim__.line == {}: pass"
_FUNCTION = """
def stand_in():
    __tilesim__.line = __tilesim__.get()
    while True: pass
"""
_VISIT = """
__tilesim__.drain(__tilesim__.map(__tilesim__.call, __tilesim__.iter(__tilesim__.get, None)), 0)
__tilesim__.line = __tilesim__.get()
if __tilesim__.line is None: return
continue
"""


def globals_for(get_order: Callable[[], object]) -> dict[str, Any]:
    """The orders are a line, any jobs to call there, and None; then another line, or None to return."""
    call = operator.methodcaller("__call__")
    return {
        "__tilesim__": SimpleNamespace(get=get_order, drain=collections.deque, map=map, call=call, iter=iter)
    }


def _parse_at(source: str, line: int) -> list[Any]:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return tree.body


def _entry(step: int | None) -> Iterator[int]:
    """One code unit of a line table, as CPython's Objects/locations.md or lnotab_notes.txt has it."""
    if sys.version_info < (3, 11):
        while step and abs(step) > 127:
            part = 127 if step > 0 else -127
            yield from (0, part & 0xFF)
            step -= part
        yield from (2, 0x80 if step is None else step & 0xFF)
    elif step is None:
        yield 0xF8
    else:
        yield 0xE8
        number = abs(step) << 1 | (step < 0)
        while number >= 64:
            yield 64 | number & 63
            number >>= 6
        yield number


def _without_line(code: CodeType, hidden: int, first_line: int) -> CodeType:
    """Python reports no line event for an instruction that has no line. The first one starts the call."""
    table, previous = bytearray(), first_line
    for start, end, own in code.co_lines():
        for offset in range(start, end, 2):
            line = None if own == hidden else own
            line = first_line if offset == 0 and sys.version_info >= (3, 11) else line
            table.extend(_entry(line and line - previous))
            previous = line or previous
    return code.replace(co_linetable=bytes(table), co_firstlineno=first_line)


@functools.lru_cache
def make(file: str, name: str, lines: range) -> CodeType:
    """`exec` runs it, with any mapping for its local variables. Any other line counts as the first."""
    hidden = lines.stop
    (function,) = _parse_at(_FUNCTION, hidden)
    loop = function.body[1]
    for line in lines[1:]:
        (choice,) = _parse_at(_CHOOSE.format(line), hidden)
        choice.body = _parse_at(_VISIT, line)
        loop.body.append(choice)
    loop.body += _parse_at(_VISIT, lines.start)
    module = compile(ast.Module([function], []), file, "exec")
    (code,) = (constant for constant in module.co_consts if isinstance(constant, CodeType))
    flags = code.co_flags & ~(inspect.CO_OPTIMIZED | inspect.CO_NEWLOCALS)
    return _without_line(code, hidden, lines.start).replace(co_name=name, co_flags=flags)
