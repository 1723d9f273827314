"""From a `@triton.jit` function to the TTIR that Triton's front end makes of it."""

import linecache
import re
import threading
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.compiler import code_generator, compiler

from tilesim import _core
from tilesim._triton import explain

_LOCATION = re.compile(r'loc\("((?:[^"\\]|\\.)*)":(\d+):(\d+)\)')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_COLUMNS_START_AT_ONE = hasattr(triton.runtime.jit, "get_def_col_number")
_functions_seen = threading.local()


def make_module(source: Any, target: Any, backend: Any, options: Any) -> Any:
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    functions, modules = backend.get_codegen_implementation(options), backend.get_module_map()
    try:
        return source.make_ir(target, options, functions, modules, context)
    except triton.CompilationError as error:
        explain.add_report(error)
        compiler.filter_traceback(error)
        raise


def _unescape(quoted: str) -> str:
    raw = _ESCAPE.sub(
        lambda found: bytes.fromhex(found[1].decode()) if found[1][1:] else found[1], quoted.encode()
    )
    return raw.decode(errors="surrogateescape")


def make_text(source: Any, target: Any, backend: Any, options: Any) -> str:
    """Its columns count from 0 in the file, as a case's do."""
    indents: list[tuple[str, range, int]] = []
    _functions_seen.indents = indents
    text = str(make_module(source, target, backend, options))

    def shift(found: re.Match[str]) -> str:
        file, line, column = _unescape(found[1]), int(found[2]), int(found[3])
        indent = next((indent for name, lines, indent in indents if line in lines and name == file), 0)
        return f'loc("{found[1]}":{line}:{max(column + indent - _COLUMNS_START_AT_ONE, 0)})'

    return _LOCATION.sub(shift, text) if indents or _COLUMNS_START_AT_ONE else text


def parse(text: str, name: str, facts: dict[str, str]) -> "_core.Kernel":
    kernel = _core.parse_kernel(text, f"the IR of {name}")
    files = {_unescape(file) for file, _, _ in _LOCATION.findall(text)}
    sources = {
        f"source:{file}": "".join(linecache.getlines(file))
        for file in sorted(files)
        if "triton/language/" not in file
    }
    for key, value in {**facts, **sources, "triton": triton.__version__}.items():
        _core.describe_kernel(
            kernel, key.encode(errors="surrogateescape"), value.replace("\0", "").encode(errors="replace")
        )
    return kernel


def _locate_ops_at_their_start() -> None:
    """Triton 3.6 leaves a call at the place of its last argument, and ignores a function's indentation."""
    visit = code_generator.CodeGenerator.visit

    def visit_and_return(generator: Any, node: Any) -> Any:
        if generator.cur_node is None:
            _note_indent(generator)
        outer = generator.builder.get_loc()
        result = visit(generator, node)
        if generator.name_loc_as_prefix is not None:
            outer = generator.builder.create_name_loc(generator.name_loc_as_prefix, outer)
        generator.builder.set_loc(outer)
        return result

    code_generator.CodeGenerator.visit = visit_and_return


def _note_indent(generator: Any) -> None:
    function = generator.jit_fn
    indent = len(function.raw_src[0]) - len(function.raw_src[0].lstrip())
    lines = range(function.starting_line_number, function.starting_line_number + len(function.raw_src))
    if indent and hasattr(_functions_seen, "indents"):
        _functions_seen.indents.append((generator.file_name, lines, indent))


def install() -> None:
    if not _COLUMNS_START_AT_ONE:
        _locate_ops_at_their_start()
