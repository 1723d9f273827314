"""Python's `print` inside a kernel shows a block as an array, as it does in Triton's interpreter."""

import ast
from dataclasses import dataclass
from typing import Any

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator
from triton.language.core import builtin

from tilesim import _patches, _session
from tilesim._triton import places, reports

_AS_ARRAY = "tilesim: write:"  # PRINT_AS_ARRAY of interp/plan/lower.h


@dataclass
class _Pieces:
    """An f-string that has a kernel's values in it."""

    parts: list[Any]


def _gpu_takes(values: list[Any], options: dict[str, Any]) -> bool:
    is_labelled = bool(values) and isinstance(values[0], str) and values[0].isascii()
    return is_labelled and not options and all(isinstance(v, tl.tensor | int | float) for v in values[1:])


def _warn_of_gpu(generator: Any) -> None:
    call = generator.cur_node
    what = next(
        (argument.id for argument in getattr(call, "args", ()) if isinstance(argument, ast.Name)), "x"
    )
    lines = [
        "Triton cannot compile this `print` for a GPU",
        f'help: there it takes a label and then values: print("{what}", {what})',
    ]
    place = places.of_node(generator.jit_fn, call)
    reports.announce("compile", place.function, lines, [place], is_error=_session.current.enforces_limits)


def _print(*given: Any, _semantic: Any = None, _generator: Any = None, **options: Any) -> None:
    values = [reports.plain(value) for value in given]
    has_blocks = any(isinstance(value, tl.tensor) and value.shape for value in values)
    if "hex" in options or (_gpu_takes(values, options) and not has_blocks):
        tl.device_print(*given, **options, _semantic=_semantic)
        return
    if not _gpu_takes(values, options):
        _warn_of_gpu(_generator)
    separator, text = reports.plain(options.get("sep", " ")), ""
    groups = (value.parts if isinstance(value, _Pieces) else [value] for value in values)
    for part in [part for group in groups for part in (separator, *group)][1:]:
        if isinstance(part, tl.tensor):
            _semantic.builder.create_print(
                _AS_ARRAY + text, False, [part.handle], [part.dtype.is_int_signed()]
            )
            text = ""
        else:
            text += str(tuple(map(reports.plain, part)) if isinstance(part, tl.tuple) else part)
    _semantic.builder.create_print(_AS_ARRAY + text + reports.plain(options.get("end", "\n")), False, [], [])


def _is_printed(generator: Any, node: Any) -> bool:
    calls = (call for call in ast.walk(generator.jit_fn.parse()) if isinstance(call, ast.Call))
    printed = (
        argument for call in calls if getattr(call.func, "id", "") == "print" for argument in call.args
    )
    return (node.lineno, node.col_offset) in [(argument.lineno, argument.col_offset) for argument in printed]


def _piece(generator: Any, node: Any) -> Any:
    if isinstance(node, ast.Constant):
        return node.value
    value = reports.plain(generator.visit(node.value))
    if isinstance(value, tl.tensor):
        return value
    return ("{}" if node.conversion < 0 else f"{{!{chr(node.conversion)}}}").format(value)


def install() -> None:
    def format_string(generator: Any, node: Any) -> Any:
        if not _is_printed(generator, node):
            return format_constants(generator, node)
        parts = [_piece(generator, part) for part in node.values]
        return _Pieces(parts) if any(isinstance(part, tl.tensor) for part in parts) else "".join(parts)

    names = _patches.original(CodeGenerator, "builtin_namespace")
    _patches.patch(CodeGenerator, "builtin_namespace", {**names, "print": builtin(_print)})
    format_constants = _patches.patch(CodeGenerator, "visit_JoinedStr", format_string)
