"""What the user's code does with a comparison."""

import ast
import functools
import linecache
from collections.abc import Iterator
from types import FrameType

from tilesim._frames import package_of

_COMPARING = ("tilesim", "torch", "numpy", "triton")
_RUNNERS = ("_pytest", "unittest", "IPython", "runpy", "threading", "multiprocessing", "concurrent")


def _parse(text: str) -> ast.AST:
    try:
        return ast.parse(text)
    except SyntaxError:  # a notebook's cell with magics in it
        return ast.Module([], [])


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        if package_of(frame) not in _COMPARING:
            yield frame
        frame = frame.f_back


def _holds(node: ast.AST, line: int) -> bool:
    return bool(getattr(node, "lineno", line + 1) <= line <= getattr(node, "end_lineno", 0))


def _statements_around(frame: FrameType) -> list[ast.stmt]:
    return _statements_at(
        "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)), frame.f_lineno
    )


@functools.lru_cache(maxsize=64)
def _statements_at(text: str, line: int) -> list[ast.stmt]:
    """Within its function, outermost first."""
    tree = _parse(text)
    around = [node for node in ast.walk(tree) if isinstance(node, ast.stmt) and _holds(node, line)]
    starts = [place for place, node in enumerate(around) if isinstance(node, ast.FunctionDef)]
    return around[starts[-1] :] if starts else [tree, *around]  # type: ignore[list-item]


def _is_guarded(frame: FrameType) -> bool:
    for node in _statements_around(frame):
        if (
            isinstance(node, ast.Try)
            and node.handlers
            and any(_holds(each, frame.f_lineno) for each in node.body)
        ):
            return True
        managers = " ".join(ast.unparse(item) for item in node.items) if isinstance(node, ast.With) else ""
        if "raises" in managers.lower() or "suppress" in managers:
            return True
    return False


def may_catch(start: FrameType) -> bool:
    """Whether the user's own code stands ready for the failure, as a test of a wrong result does."""
    for frame in _frames(start):
        if package_of(frame) in _RUNNERS:
            test = frame.f_locals.get("pyfuncitem")
            is_marked = test is not None and test.get_closest_marker("xfail") is not None
            return is_marked or frame.f_code.co_name in ("raises", "handle")  # unittest's assertRaises
        if _is_guarded(frame):
            return True
    return False


def _negations(test: ast.AST, is_result: "functools.partial[bool]") -> int | None:
    """How many `not` stand between a condition and the result within it, if it is there."""
    if is_result(test):
        return 0
    for child in ast.iter_child_nodes(test):
        if (count := _negations(child, is_result)) is not None:
            return count + (isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not))
    return None


def _fails_without(node: ast.stmt, is_result: "functools.partial[bool]") -> bool:
    if isinstance(node, ast.Assert):
        return _negations(node.test, is_result) == 0
    if isinstance(node, ast.If):
        branch = {0: node.orelse, 1: node.body}.get(_negations(node.test, is_result) or 0, [])
        return _negations(node.test, is_result) is not None and any(
            isinstance(each, ast.Raise) for each in branch
        )
    is_unittest = (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Call)
        and ast.unparse(node.value.func).endswith("assertTrue")
    )
    return is_unittest and _negations(node, is_result) == 0


def _is_call_at(line: int, node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and _holds(node, line) and "allclose" in ast.unparse(node.func)


def _is_name_in(names: set[str], node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id in names


def asserts_result(start: FrameType) -> bool:
    """For a call of `allclose` that is about to return False."""
    frame = next(_frames(start), None)
    around = _statements_around(frame) if frame else []
    if not frame or len(around) < 2:
        return False
    if not isinstance(around[-1], ast.Assign):
        return _fails_without(around[-1], functools.partial(_is_call_at, frame.f_lineno))
    is_named = functools.partial(_is_name_in, {ast.unparse(target) for target in around[-1].targets})
    later = (
        node for node in ast.walk(around[0]) if isinstance(node, ast.stmt) and node.lineno >= frame.f_lineno
    )
    return any(_fails_without(node, is_named) for node in later)
