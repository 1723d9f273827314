"""Makes kernel lines count in coverage.py.

Python never runs a kernel's body. So for each step from one line to another that a launch took, a function
runs that does nothing, on those lines of that file. coverage.py's tracer sees it, under its own settings.
"""

import ast
import functools
import json
import linecache
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from tilesim import _core
from tilesim._triton.statements import Statements, last_line_of_head

_HAS_OPS, _RAN, _WAS_FALSE = 1, 2, 4  # as in session/coverage.h
Step = tuple[int, int | None]  # None leaves the function

# By measurement and kernel: how far the core had come when that was last told.
_told: weakref.WeakKeyDictionary[Any, dict["_core.Kernel", int]] = weakref.WeakKeyDictionary()


def measurement_of(kernel: "_core.Kernel") -> Any:
    """Before a launch: the `Coverage` that is running, or None."""
    kind = getattr(sys.modules["coverage"], "Coverage", None)
    running = kind and kind.current()
    if running and kernel not in _told.setdefault(running, {}):
        _core.describe_kernel(kernel, b"is_measured", b"")
        _told[running][kernel] = 0
    return running


class _Walk:
    """Through one file, for one compiled kernel."""

    def __init__(self, flags: dict[str, int], compiled: set[int]) -> None:
        self._flags, self.compiled = flags, compiled

    def _flags_of(self, first: int, last: int) -> int:
        return functools.reduce(
            int.__or__, (self._flags.get(str(line), 0) for line in range(first, last + 1))
        )

    def has_run(self, body: list[Any]) -> bool:
        """Statements with no ops, which only compute constants, run with their neighbours."""
        if not body or body[0].lineno not in self.compiled:
            return False
        return self._flags_of(body[0].lineno, body[-1].end_lineno) & (_HAS_OPS | _RAN) != _HAS_OPS

    def _was_false(self, branch: ast.If) -> bool:
        flags = self._flags_of(branch.lineno, last_line_of_head(branch))
        return bool(flags & _WAS_FALSE) or not self.has_run(branch.body)

    def steps(self, body: list[Any], after: int | None) -> Iterator[Step]:
        for place, statement in enumerate(body):
            rest = body[place + 1 :]
            following = rest[0].lineno if rest else after
            goes_on = not rest or self.has_run(rest)
            for inner in (getattr(statement, "body", []), getattr(statement, "orelse", [])):
                if self.has_run(inner):
                    yield statement.lineno, inner[0].lineno
                    is_loop = isinstance(statement, ast.For | ast.While)
                    yield from self.steps(inner, statement.lineno if is_loop else following)
            if isinstance(statement, ast.Return):
                yield statement.lineno, None
                return
            if not isinstance(statement, ast.If) or (not statement.orelse and self._was_false(statement)):
                yield statement.lineno, following if goes_on else statement.lineno
            if not goes_on:
                return


@functools.lru_cache(maxsize=64)
def _functions_in(source: str) -> list[ast.FunctionDef]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    except SyntaxError:  # the file has changed since
        return []


def _stub(file: str, start: int, step: Step) -> Callable[[], None]:
    """Unless it is to leave from there, it ends on its own first line, which is no branch."""
    lines = [step[0]] if step[1] is None else [*step, start]
    module = ast.parse("def stub():\n" + " nothing = None\n" * len(lines))
    function: Any = module.body[0]
    for statement, line in [(function, start), *zip(function.body, lines, strict=True)]:
        for node in ast.walk(statement):
            vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    scope: dict[str, Any] = {}
    exec(compile(module, file, "exec"), scope)
    return scope["stub"]  # type: ignore[no-any-return]


def tell(running: Any, kernel: "_core.Kernel", statements: Statements) -> None:
    progress = _core.coverage_progress(kernel)
    if _told[running][kernel] == progress:
        return
    _told[running][kernel] = progress
    flags = json.loads(_core.coverage_of_lines(kernel))
    for file, rows in statements.items():
        walk = _Walk(flags.get(file, {}), {first for first, _, is_compiled in rows if is_compiled})
        for function in _functions_in("".join(linecache.getlines(file))):
            start = min([function.lineno, *(node.lineno for node in function.decorator_list)])
            for step in walk.steps(function.body, None) if walk.has_run(function.body) else ():
                _stub(file, start, step)()
