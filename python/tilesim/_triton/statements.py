"""Which statements Triton's front end has compiled. A constant condition leaves the others out of the IR."""

import ast
import contextlib
from collections.abc import Iterator
from typing import Any

from triton.compiler.code_generator import CodeGenerator

from tilesim import _patches
from tilesim._triton import places

# By file: each statement's first line, the last line before any body, and whether it was compiled.
Statements = dict[str, list[tuple[int, int, bool]]]


def last_line_of_head(statement: Any) -> int:
    body = getattr(statement, "body", None)
    return int(max(body[0].lineno - 1, statement.lineno) if body else statement.end_lineno)


@contextlib.contextmanager
def noting() -> Iterator[Statements]:
    """The result is filled in at the end."""
    found: dict[tuple[str, int, int], bool] = {}

    def note(generator: Any, statement: Any, is_compiled: bool) -> None:
        start = generator.begin_line
        key = generator.file_name, start + statement.lineno, start + last_line_of_head(statement)
        found[key] = is_compiled or found.get(key, False)

    def visit(generator: Any, body: Any) -> Any:
        for statement in body if isinstance(body, list) and places.is_users(generator.file_name) else ():
            note(generator, statement, True)
            for inner in (*getattr(statement, "body", ()), *getattr(statement, "orelse", ())):
                for part in ast.walk(inner):
                    if isinstance(part, ast.stmt):
                        note(generator, part, False)
        return visit_plainly(generator, body)

    statements: Statements = {}
    with _patches.patched(CodeGenerator, "visit_compound_statement", visit) as visit_plainly:
        yield statements
    for (file, first, last), is_compiled in found.items():
        statements.setdefault(file, []).append((first, last, is_compiled))
