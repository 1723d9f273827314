"""`breakpoint()` inside a kernel, and the breakpoints that Python's debuggers have there."""

import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from triton.compiler.code_generator import CodeGenerator
from triton.language.core import builtin

from tilesim import _core, _patches, _session, _tensors
from tilesim._triton import places

# The debugger knows the marker by this text. It is an assertion that holds, so all else passes over it.
_MESSAGE = "tilesim: breakpoint"

_SHAPING = ("target", "numerics", "programs", "timeout")  # the options that a rehearsal keeps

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


def _resolved(lines: Iterable[tuple[str, int]]) -> _Lines:
    real_path = functools.cache(os.path.realpath)
    return frozenset((real_path(file), line) for file, line in lines)


def _lines_of(kernel: Any) -> _Lines:
    found = set(places.FILE_LOCATION.findall(kernel._text))
    return _resolved((places.unescape(file), int(line)) for file, line, _ in found)


def _rehearse(kernel: Any, core: "_core.Session", parsed: Any, kinds: bytes, *rest: Any) -> bool:
    """Returns whether the kernel has a breakpoint."""
    from tilesim._debug.mirror import Mirror

    def launch() -> None:
        with _tensors.without_redirection():
            _core.launch(session.core, parsed, kinds, None, *rest[1:])

    kept = [pair for pair in _session.current.settings if pair[0] in _SHAPING]
    session = _session.Session([*kept, ("verb", "debug"), ("ignore", "all")])
    mirror = Mirror(_those_of_python, kernel.src.fn.fn.__globals__)
    mirror.run(session, launch)
    if mirror.refusal and not _lines_of(kernel).isdisjoint(_resolved(_those_of_python())):
        _session.current.notify_once(f"Python's debugger cannot stop in `{kernel.name}`: {mirror.refusal}")
    return mirror.has_breakpoint


def _stop_and_launch(kernel: Any, lines: _Lines, *arguments: Any) -> None:
    shares_a_file = dict(_lines_of(kernel)).keys() & dict(_resolved(lines)).keys()
    if not shares_a_file or not _rehearse(kernel, *arguments):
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
