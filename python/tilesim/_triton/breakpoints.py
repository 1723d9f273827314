"""`breakpoint()` inside a kernel."""

from typing import Any

from triton.compiler.code_generator import CodeGenerator
from triton.language.core import builtin

from tilesim import _patches

# The debugger knows the marker by this text. It is an assertion that holds, so all else passes over it.
_MESSAGE = "tilesim: breakpoint"


def _breakpoint(_semantic: Any = None) -> None:
    _semantic.builder.create_assert(_semantic.builder.get_int1(True), _MESSAGE)


def install() -> None:
    names = _patches.original(CodeGenerator, "builtin_namespace")
    _patches.patch(CodeGenerator, "builtin_namespace", {**names, "breakpoint": builtin(_breakpoint)})
