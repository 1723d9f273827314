"""From a `@triton.jit` function to the TTIR that Triton's front end makes of it."""

import contextlib
import copy
import dataclasses
import linecache
import re
import threading
from typing import Any, NamedTuple

import triton
from triton._C.libtriton import ir
from triton.compiler import code_generator, compiler

from tilesim import _core, _patches
from tilesim._triton import cache, dependencies, explain, hint_check, places, statements

lock = threading.RLock()  # Python 3.11 cannot parse on two threads at once
_COLUMNS_START_AT_ONE = hasattr(triton.runtime.jit, "get_def_col_number")
_functions_seen = threading.local()


class Text(NamedTuple):
    ir: str
    statements: statements.Statements


def make_module(source: Any, target: Any, backend: Any, options: Any) -> Any:
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    functions, modules = backend.get_codegen_implementation(options), backend.get_module_map()
    try:
        return source.make_ir(target, options, functions, modules, context)
    except triton.CompilationError as error:
        with contextlib.suppress(Exception):  # a kernel's values can be anything, and the error matters more
            explain.add_report(error, source)
        compiler.filter_traceback(error)
        raise
    except RuntimeError as error:
        explain.add_report_of_bad_ir(
            error, source, lambda: source.make_ir(target, options, functions, modules, context)
        )
        raise


def _generate(source: Any, target: Any, options: Any, for_checks: bool) -> Text:
    indents: list[tuple[str, range, int]] = []
    _functions_seen.indents = indents
    with hint_check.repeating_hints(for_checks), statements.noting() as compiled:
        module = make_module(source, target, compiler.make_backend(target), options)
    if not getattr(options, "enable_reflect_ftz", True):
        module.set_attr("tilesim.keeps_subnormals", ir.builder(module.context).get_bool_attr(True))
    text = str(module)

    def shift(found: re.Match[str]) -> str:
        file, line, column = places.unescape(found[1]), int(found[2]), int(found[3])
        indent = next((indent for name, lines, indent in indents if line in lines and name == file), 0)
        return f'loc("{found[1]}":{line}:{max(column + indent - _COLUMNS_START_AT_ONE, 0)})'

    return Text(places.FILE_LOCATION.sub(shift, text) if indents or _COLUMNS_START_AT_ONE else text, compiled)


def _find_globals(source: Any, scopes: list[dict[str, Any]]) -> list[tuple[str, int]]:
    """Those that Triton does not let change between launches, each with the number of its scope."""
    watched = source.fn.used_global_vals
    try:
        source.hash()
    except RuntimeError as error:
        explain.add_report_of_reference(error)
        raise
    source.fn.used_global_vals |= watched
    numbers = {id(scope): number for number, scope in enumerate(scopes)}
    return [(name, numbers[scope]) for name, scope in source.fn.used_global_vals if scope in numbers]


def make_text(source: Any, target: Any, options: Any, for_checks: bool) -> Text:
    """It depends on these arguments alone. Its columns count from 0 in the file, as a case's do."""
    if not options.debug:  # the overflow checks are then dead code; `check` wants only the user's assertions
        options = dataclasses.replace(options, debug=for_checks, sanitize_overflow=False)
    with lock:
        digest, scopes = (cache.is_on() and dependencies.key_of(source, target, options)) or (None, [])
        used_globals, text = cache.remember(
            digest,
            f"text {for_checks}",
            lambda: (_find_globals(source, scopes), _generate(source, target, options, for_checks)),
        )
        for name, number in used_globals:
            scope = scopes[number]
            source.fn.used_global_vals.setdefault((name, id(scope)), (copy.deepcopy(scope[name]), scope))
    return Text(*text)


def parse(text: str, name: str, facts: dict[str, str]) -> "_core.Kernel":
    kernel = _core.parse_kernel(text, f"the IR of {name}")
    files = {places.unescape(file) for file, _, _ in places.FILE_LOCATION.findall(text)}
    sources = {
        f"source:{file}": "".join(linecache.getlines(file)) for file in sorted(files) if places.is_users(file)
    }
    for key, value in {**facts, **sources, "triton": triton.__version__}.items():
        _core.describe_kernel(
            kernel, key.encode(errors="surrogateescape"), value.replace("\0", "").encode(errors="replace")
        )
    return kernel


def _locate_ops_at_their_start() -> None:
    """Triton 3.6 leaves a call at the place of its last argument, and ignores a function's indentation."""

    def visit_and_return(generator: Any, node: Any) -> Any:
        if generator.cur_node is None:
            _note_indent(generator)
        outer = generator.builder.get_loc()
        result = visit(generator, node)
        if generator.name_loc_as_prefix is not None:
            outer = generator.builder.create_name_loc(generator.name_loc_as_prefix, outer)
        generator.builder.set_loc(outer)
        return result

    visit = _patches.patch(code_generator.CodeGenerator, "visit", visit_and_return)


def _note_indent(generator: Any) -> None:
    function = generator.jit_fn
    indent = len(function.raw_src[0]) - len(function.raw_src[0].lstrip())
    lines = range(function.starting_line_number, function.starting_line_number + len(function.raw_src))
    if indent and hasattr(_functions_seen, "indents"):
        _functions_seen.indents.append((generator.file_name, lines, indent))


def _print_all_but_ir(*values: Any, **options: Any) -> None:
    """Triton prints all the IR that its verifier refuses. The report has the line instead."""
    if not any(isinstance(value, ir.module) for value in values):
        print(*values, **options)


def install() -> None:
    _patches.supply(code_generator, "print", _print_all_but_ir)
    if not _COLUMNS_START_AT_ONE:
        _locate_ops_at_their_start()
