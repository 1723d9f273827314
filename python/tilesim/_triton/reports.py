"""The adapter's reports, in the form of the core's, and the words that they use for a kernel's values."""

import ast
import linecache
import re
from collections.abc import Iterable
from typing import Any

import triton.language as tl

from tilesim import _session
from tilesim._triton.places import Place


def render(kind: str, message: str, place: Place | None, lines: list[str]) -> str:
    """For an exception."""
    head = [f"error[{kind}]: {message}"]
    if place:
        source = linecache.getline(place.file, place.line).rstrip()
        column = len(source) - len(source.lstrip()) if place.column is None else place.column
        head.append(f"  --> {place.file}:{place.line}:{column + 1} in {place.function}")
        if source:
            margin = f"{place.line:>2}"
            head += [f"  {margin} | {source}", f"  {' ' * len(margin)} | {' ' * column}^"]
    return "\n".join([*head, *(line if line.startswith("  -->") else f"   {line}" for line in lines)])


def announce(
    kind: str, kernel: str, lines: list[str], places: list[Place | None], *, is_error: bool = True
) -> None:
    """As a finding, after which the script goes on. A second place is that of the launch."""
    known = [place for place in places if place]
    where = [_session.Place(*place[:3], note="the launch" * bool(at)) for at, place in enumerate(known)]
    _session.current.report(kind, "\n".join(lines), where, kernel=kernel, is_error=is_error)


def plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def shape_of(value: Any) -> list[int]:
    return [int(side) for side in value.shape]


def is_pointer(value: Any) -> bool:
    return isinstance(value, tl.tensor) and bool(value.dtype.is_ptr())


def as_operand(node: Any) -> str:
    """Fit to be indexed, or to have a method called."""
    is_tight = isinstance(node, ast.Name | ast.Call | ast.Subscript | ast.Attribute)
    return ast.unparse(node) if is_tight else f"({ast.unparse(node)})"


def describe(value: Any) -> str | None:
    if not isinstance(value, tl.tensor):
        is_constant = isinstance(plain(value), int | float | str | tl.dtype)
        return str(plain(value)) if is_constant or isinstance(value, tl.constexpr) else None
    kind = f"pointer to {value.dtype.element_ty}" if is_pointer(value) else str(value.dtype)
    if value.shape:
        return f"a {shape_of(value)} block of {kind}"
    return f"a {kind}" if is_pointer(value) else f"a scalar of {kind}"


def describe_values(operands: Iterable[tuple[Any, Any]]) -> list[str]:
    """Each has its syntax and its value. Those that are spelt as what they are go without saying."""
    described = ((ast.unparse(node), node, describe(value)) for node, value in operands)
    lines = (
        f"`{text}` is {what}"
        for text, node, what in described
        if what and text != what and not isinstance(node, ast.Constant) and not re.fullmatch(r"tl\.\w+", text)
    )
    return list(dict.fromkeys(lines))
