"""`breakpoint()` inside a kernel."""

from typing import Any

from triton.compiler.code_generator import CodeGenerator
from triton.language.core import builtin

# The debugger knows the marker by this text. It is an assertion that holds, so all else passes over it.
_MESSAGE = "tilesim: breakpoint"


def _breakpoint(_semantic: Any = None) -> None:
    _semantic.builder.create_assert(_semantic.builder.get_int1(True), _MESSAGE)


def install() -> None:
    CodeGenerator.builtin_namespace["breakpoint"] = builtin(_breakpoint)
