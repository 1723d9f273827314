"""Reports the front end's errors at the user's line, with the values involved and a likely fix.

The operands are read from the frames of the failed compilation, so a kernel that compiles pays nothing.
"""

import ast
import re
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import triton

from tilesim._triton import advice, isolation, places, reports
from tilesim._triton.advice import Mistake, Step

_CHANGED_VARIABLE = re.compile(r"(?:initial value for|Mismatched type for|Loop.carried variable) `?(\w+)")


def _causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while isinstance(chain[-1], triton.CompilationError) and (
        cause := chain[-1].__cause__ or chain[-1].__context__
    ):
        chain.append(cause)
    return chain


def _variables(generator: Any, node: Any) -> list[tuple[Any, Any]]:
    """Those of an expression, or of the first line of a statement."""
    head = getattr(node, "iter", None) or getattr(node, "test", None) or node
    if isinstance(head, ast.FunctionDef | ast.Try | ast.With):
        return []
    names = [part for part in ast.walk(head) if isinstance(part, ast.Name) and part.id in generator.lscope]
    return [(name, generator.lscope[name.id]) for name in names]


def _operands(generator: Any, node: Any, names: dict[str, Any]) -> list[tuple[Any, Any]]:
    """`names` are the local variables of the method that visits `node`."""
    if isinstance(node, ast.BinOp) and "rhs" in names:
        return [(node.left, names["lhs"]), (node.right, names["rhs"])]
    if isinstance(node, ast.Compare) and "rhs" in names and len(node.ops) == 1:
        return [(node.left, names["lhs"]), (node.comparators[0], names["rhs"])]
    if isinstance(node, ast.Call) and "args" in names:
        by_keyword = [(keyword.value, names["kws"].get(keyword.arg)) for keyword in node.keywords]
        receiver = getattr(node.func, "value", None)
        receivers = _variables(generator, receiver) if isinstance(receiver, ast.Name) else []
        return [*receivers, *zip(node.args, names["args"], strict=False), *by_keyword]
    return _variables(generator, node)


def _frames(error: BaseException) -> Iterator[tuple[str, dict[str, Any]]]:
    """Outermost first."""
    for cause in _causes(error):
        for frame, _ in traceback.walk_tb(cause.__traceback__):
            yield frame.f_code.co_name, dict(frame.f_locals)


def _steps(error: BaseException) -> Iterator[Step]:
    for function, names in _frames(error):
        generator, node = names.get("self"), names.get("node")
        is_visit = function.startswith("visit") and hasattr(generator, "jit_fn") and hasattr(node, "lineno")
        if is_visit and places.is_users(generator.file_name):  # type: ignore[union-attr]
            yield Step(generator, node, _operands(generator, node, names), names.get("fn"))


def _message(error: BaseException) -> str:
    cause = _causes(error)[-1]
    text = (cause.error_message if isinstance(cause, triton.CompilationError) else str(cause)) or ""
    if isinstance(cause, triton.compiler.errors.CompileTimeAssertionFailure):
        return f"static_assert failed: {text}".removesuffix(": ")
    return text or f"Triton refuses this ({type(cause).__name__})"


def _assignment(node: Any, message: str) -> Any:
    """Triton blames a whole loop or `if` for a variable whose type it changes."""
    changed = _CHANGED_VARIABLE.match(message)
    stores = [
        part
        for part in (ast.walk(node) if changed else ())
        if isinstance(part, ast.Name)
        and isinstance(part.ctx, ast.Store)
        and changed
        and part.id == changed[1]
    ]
    return max(stores, key=lambda store: store.lineno, default=node)


def add_report(error: Any, source: Any) -> None:
    steps, message = list(_steps(error)), _message(error)
    if not steps:
        return
    last = steps[-1]
    innermost = {id(step.generator): step for step in steps if step.generator is not last.generator}
    sites = (places.of_node(call.generator.jit_fn, call.node) for call in reversed(innermost.values()))
    calls = [f"  --> {site.file}:{site.line}:{(site.column or 0) + 1} makes the call" for site in sites]
    node = _assignment(last.node, message)
    variables = _variables(last.generator, last.node)
    constants = [pair for pair in variables if not isinstance(pair[1], triton.language.tensor)]
    values = reports.describe_values([*last.operands, *constants]) or reports.describe_values(variables)
    helps = advice.for_mistake(Mistake(message, steps, source))
    place = places.of_node(last.generator.jit_fn, node)
    if message.startswith("Did you forget to add @triton.jit"):  # here, it is a kernel that is being compiled
        message = "Triton cannot compile this expression"
    error._report = reports.render("compile", message, place, [*values, *helps, *calls])
    error.message = f"{error._report}\n\n{error.message}"


def _attach(error: Any, message: str, place: places.Place | None, lines: list[str]) -> None:
    error._report = reports.render("compile", message, place, lines)
    error.args = (f"{error}\n{error._report}",)


def add_report_of_reference(error: RuntimeError) -> None:
    """For an error of the search for what a kernel refers to, which comes before the front end."""
    function = node = None
    for _, names in _frames(error):
        function = names["self"] if hasattr(names.get("self"), "raw_src") else function
        node = names["node"] if hasattr(names.get("node"), "lineno") else node
    if function and node and "Unsupported function" in str(error):
        message = f"a kernel cannot call `{ast.unparse(node)}`, which is ordinary Python"
        _attach(error, message, places.of_node(function, node), [advice.for_python_function(node)])


def add_report_of_bad_ir(error: RuntimeError, source: Any, repeat: Callable[[], Any]) -> None:
    """For IR that MLIR's verifier refuses. That only prints its reason, so the front end runs again."""
    for place, message in places.of_errors(isolation.run_apart(repeat).log, source.name):
        _attach(error, message, place, advice.by_message(message) or [advice.LAST_RESORT])
        return
