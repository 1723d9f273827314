"""`breakpoint()` inside a kernel, and the breakpoints that Python's debuggers have there."""

import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from triton.compiler.code_generator import CodeGenerator
from triton.language.core import builtin

from tilesim import _patches, _session

# The debugger knows the marker by this text. It is an assertion that holds, so all else passes over it.
_MESSAGE = "tilesim: breakpoint"


def _breakpoint(_semantic: Any = None) -> None:
    _semantic.builder.create_assert(_semantic.builder.get_int1(True), _MESSAGE)


def _those_of_python() -> Iterator[tuple[str, int]]:
    if pdb := sys.modules.get("bdb"):
        yield from pdb.Breakpoint.bplist
    if (debugpy := sys.modules.get("pydevd")) and (debugger := debugpy.get_global_debugger()):
        yield from ((file, line) for file, lines in debugger.breakpoints.items() for line in lines)


def note_those_of_python(ir: str) -> None:
    """Python never runs a kernel's lines, so its debuggers accept a breakpoint there and never stop."""
    for file, line in _those_of_python():
        named = re.findall(rf'"([^"]+)":{line}:\d+', ir)
        if os.path.realpath(file) in map(os.path.realpath, named):
            place = f"{os.path.basename(file)}:{line}"
            _session.current.notify_once(
                f"Python's debugger cannot stop at {place}, which is in a kernel; "
                f"use tilesim debug -ex 'break {place}' -ex continue"
            )


def install() -> None:
    names = _patches.original(CodeGenerator, "builtin_namespace")
    _patches.patch(CodeGenerator, "builtin_namespace", {**names, "breakpoint": builtin(_breakpoint)})
