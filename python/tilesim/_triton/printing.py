"""Python's `print` inside a kernel shows a block as an array, as it does in Triton's interpreter."""

import ast
from typing import Any

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator
from triton.language.core import builtin

from tilesim import _patches, _session
from tilesim._triton import places, reports

_AS_ARRAY = "tilesim: write:"  # PRINT_AS_ARRAY of interp/plan/lower.h


def _gpu_takes(values: list[Any], options: dict[str, Any]) -> bool:
    is_labelled = bool(values) and isinstance(values[0], str) and values[0].isascii()
    return is_labelled and not options and all(isinstance(v, tl.tensor | int | float) for v in values[1:])


def _warn_of_gpu(generator: Any) -> None:
    call = generator.cur_node
    what = ast.unparse(call.args[-1]) if isinstance(call, ast.Call) and call.args else "x"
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
    text = ""
    for place, value in enumerate(values):
        text += reports.plain(options.get("sep", " ")) * bool(place)
        if isinstance(value, tl.tensor):
            _semantic.builder.create_print(
                _AS_ARRAY + text, False, [value.handle], [value.dtype.is_int_signed()]
            )
            text = ""
        else:
            text += str(tuple(map(reports.plain, value)) if isinstance(value, tl.tuple) else value)
    _semantic.builder.create_print(_AS_ARRAY + text + reports.plain(options.get("end", "\n")), False, [], [])


def install() -> None:
    names = _patches.original(CodeGenerator, "builtin_namespace")
    _patches.patch(CodeGenerator, "builtin_namespace", {**names, "print": builtin(_print)})
