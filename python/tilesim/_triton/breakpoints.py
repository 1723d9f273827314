"""`breakpoint()` inside a kernel, and the breakpoints that Python's debuggers have there."""

import functools
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

from triton.compiler.code_generator import CodeGenerator
from triton.language.core import builtin

from tilesim import _core, _patches, _session, _tensors
from tilesim._triton import places

# The debugger knows the marker by this text. It is an assertion that holds, so all else passes over it.
_MESSAGE = "tilesim: breakpoint"

_Lines = frozenset[tuple[str, int]]
# For each kernel, the latest breakpoints of which none was in it.
_missed: weakref.WeakKeyDictionary[Any, _Lines] = weakref.WeakKeyDictionary()


def _breakpoint(_semantic: Any = None) -> None:
    _semantic.builder.create_assert(_semantic.builder.get_int1(True), _MESSAGE)


def _those_of_python() -> _Lines:
    lines = list(sys.modules["bdb"].Breakpoint.bplist) if "bdb" in sys.modules else []
    if (pydevd := sys.modules.get("pydevd")) and (debugger := pydevd.get_global_debugger()):
        lines += [(file, line) for file, own in list(debugger.breakpoints.items()) for line in list(own)]
    return frozenset(lines)


def _rehearse(kernel: Any, core: "_core.Session", parsed: Any, kinds: bytes, *rest: Any) -> bool:
    """Returns whether the kernel has a breakpoint."""
    from tilesim._debug.mirror import Mirror

    def launch() -> None:
        with _tensors.without_redirection():
            _core.launch(session.core, parsed, kinds, None, *rest[1:])

    kept = [pair for pair in _session.current.settings if pair[0] in ("target", "numerics", "programs")]
    session = _session.Session([*kept, ("verb", "debug"), ("ignore", "all")])
    mirror = Mirror(_those_of_python, kernel.src.fn.fn.__globals__)
    mirror.run(session, launch)
    return mirror.has_breakpoint


def _stop_and_launch(kernel: Any, lines: _Lines, *arguments: Any) -> None:
    files = {
        os.path.realpath(places.unescape(file))
        for file, _, _ in set(places.FILE_LOCATION.findall(kernel._text))
    }
    if files.isdisjoint(os.path.realpath(file) for file, _ in lines) or not _rehearse(kernel, *arguments):
        _missed[kernel] = lines
    _core.launch(*arguments)


def launcher(kernel: Any) -> Callable[..., None]:
    """`_core.launch`, or what first stops at the breakpoints of Python's debuggers."""
    pdb = sys.modules.get("bdb")
    if not (pdb and pdb.Breakpoint.bplist) and "pydevd" not in sys.modules:
        return _core.launch
    lines, session = _those_of_python(), _session.current
    is_mirrored = session.verb != "debug" and session.selects(kernel.name) and hasattr(kernel.src, "fn")
    if not lines or not is_mirrored or _missed.get(kernel) == lines:
        return _core.launch
    return functools.partial(_stop_and_launch, kernel, lines)


def install() -> None:
    names = _patches.original(CodeGenerator, "builtin_namespace")
    _patches.patch(CodeGenerator, "builtin_namespace", {**names, "breakpoint": builtin(_breakpoint)})
