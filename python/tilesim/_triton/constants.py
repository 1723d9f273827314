"""Leaves each function's compile-time constants in the IR, where only the debugger reads them."""

import ast
import collections
from collections.abc import Iterator
from typing import Any

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator

from tilesim import _patches
from tilesim._triton import places

_PREFIX = "tilesim.constant."
_LONGEST = 200


def _stores(node: ast.AST) -> Iterator[str]:
    """A name for each time that it may be bound; twice within a loop."""
    if isinstance(node, ast.arg):
        yield node.arg
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    for child in ast.iter_child_nodes(node):
        names = list(_stores(child))
        yield from names + list(dict.fromkeys(names)) * isinstance(node, ast.For | ast.While)


def _text_of(value: Any) -> str | None:
    """None unless it is the same in every process."""
    value = value.value if isinstance(value, tl.constexpr) else value
    if isinstance(value, tuple | tl.tuple):
        parts = [_text_of(part) for part in value]
        return None if None in parts else f"({', '.join(map(str, parts))}{',' * (len(parts) == 1)})"
    return str(value) if isinstance(value, int | float | str | tl.dtype | None) else None


def _note(generator: Any, definition: ast.FunctionDef) -> None:
    described = {own.arg for own in definition.args.args} if generator.is_kernel else set()  # with the launch
    for name, count in collections.Counter(_stores(definition)).items():
        is_settled = count == 1 and name in generator.lscope and name not in described
        text = _text_of(generator.lscope[name]) if is_settled else None
        if text and text.isprintable() and len(text) <= _LONGEST:
            generator.fn.set_attr(_PREFIX + name, generator.builder.get_string_attr(text))


def install() -> None:
    def visit_and_note(generator: Any, definition: ast.FunctionDef) -> None:
        visit(generator, definition)
        if places.is_users(generator.file_name):
            _note(generator, definition)

    visit = _patches.patch(CodeGenerator, "visit_FunctionDef", visit_and_note)
