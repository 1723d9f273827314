"""Reports the front end's errors at the user's line, with the shapes involved and a likely fix.

The operands are read from the frames of the failed compilation, so a kernel that compiles pays nothing.
"""

import ast
import linecache
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import triton
import triton.language as tl


@dataclass
class _Step:
    """An expression that the code generator was working on."""

    generator: Any
    node: Any
    operands: list[tuple[Any, Any]] = field(default_factory=list)  # each with its syntax
    callee: Any = None

    @property
    def line(self) -> int:
        return int(self.generator.begin_line + self.node.lineno)

    @property
    def column(self) -> int:
        first = self.generator.jit_fn.raw_src[0]
        return int(len(first) - len(first.lstrip()) + self.node.col_offset)


def _causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while isinstance(chain[-1], triton.CompilationError) and (
        cause := chain[-1].__cause__ or chain[-1].__context__
    ):
        chain.append(cause)
    return chain


def _variables(generator: Any, nodes: list[Any]) -> list[tuple[Any, Any]]:
    return [(node, generator.lscope.get(node.id)) for node in nodes if isinstance(node, ast.Name)]


def _operands(generator: Any, node: Any, names: dict[str, Any]) -> list[tuple[Any, Any]]:
    """`names` are the local variables of the method that visits `node`."""
    if isinstance(node, ast.BinOp) and "rhs" in names:
        return [(node.left, names["lhs"]), (node.right, names["rhs"])]
    if isinstance(node, ast.Compare) and "rhs" in names and len(node.ops) == 1:
        return [(node.left, names["lhs"]), (node.comparators[0], names["rhs"])]
    if isinstance(node, ast.Call) and "args" in names:
        by_keyword = [(keyword.value, names["kws"].get(keyword.arg)) for keyword in node.keywords]
        receiver = _variables(generator, [getattr(node.func, "value", None)])
        return [*receiver, *zip(node.args, names["args"], strict=False), *by_keyword]
    return _variables(generator, list(ast.iter_child_nodes(node.iter if isinstance(node, ast.For) else node)))


def _steps(error: BaseException) -> Iterator[_Step]:
    """Outermost first."""
    for cause in _causes(error):
        for frame, _ in traceback.walk_tb(cause.__traceback__):
            names, function = dict(frame.f_locals), frame.f_code.co_name
            generator, node = names.get("self"), names.get("node")
            is_visit = (
                function.startswith("visit") and hasattr(generator, "jit_fn") and hasattr(node, "lineno")
            )
            if is_visit and "triton/language/" not in generator.file_name:  # type: ignore[union-attr]
                yield _Step(generator, node, _operands(generator, node, names), names.get("fn"))


def _shape(value: Any) -> list[int]:
    return [int(side) for side in value.shape]


def _is_pointer(value: Any) -> bool:
    return isinstance(value, tl.tensor) and bool(value.dtype.is_ptr())


def _describe(value: Any) -> str:
    kind = f"pointer to {value.dtype.element_ty}" if _is_pointer(value) else str(value.dtype)
    if value.shape:
        return f"a {_shape(value)} block of {kind}"
    return f"a {kind}" if _is_pointer(value) else f"a scalar of {kind}"


def _text(node: Any) -> str:
    """Fit to be indexed."""
    return (
        ast.unparse(node)
        if isinstance(node, ast.Name | ast.Call | ast.Subscript | ast.Attribute)
        else f"({ast.unparse(node)})"
    )


def _help_with_dot(blocks: list[tuple[Any, Any]]) -> Iterator[str]:
    (left_node, left), (right_node, right) = ((node, _shape(value)) for node, value in blocks[:2])
    if (len(left) == 3 and len(right) == 3 and left[0] != right[0]) or {len(left), len(right)} == {2, 3}:
        pairs = sorted([(left_node, left), (right_node, right)], key=lambda pair: (len(pair[1]), pair[1][0]))
        (node, small), (_, large) = pairs
        batched = _text(node) + "[None, :, :]" * (len(small) == 2)
        stretched = (large[0], *small[-2:])
        fix = f"tl.broadcast_to({batched}, {stretched})"
        yield f"help: `tl.dot` does not broadcast its batch axis; use `{fix}`"
    elif min(len(left), len(right)) >= 2 and left[-1] != right[-2] and left[-1] == right[-1]:
        yield f"help: the inner sizes must agree; did you mean `tl.trans({ast.unparse(right_node)})`?"
    elif blocks[0][1].dtype != blocks[1][1].dtype:
        yield f"help: convert one of them, as in `{_text(left_node)}.to({_text(right_node)}.dtype)`"


def _help_with_broadcast(blocks: list[tuple[Any, Any]]) -> Iterator[str]:
    large = max((_shape(value) for _, value in blocks), key=len)
    for node, value in blocks:
        small = _shape(value)
        fits_at_end = all(side in (1, other) for side, other in zip(small[::-1], large[::-1], strict=False))
        for start in range(len(large) - len(small)):
            if not fits_at_end and large[start : start + len(small)] == small:
                index = ["None"] * start + [":"] * len(small) + ["None"] * (len(large) - start - len(small))
                fix = f"{_text(node)}[{', '.join(index)}]"
                yield f"help: shapes line up from their last axis; did you mean `{fix}`?"
                break


def _launch_argument(steps: list[_Step], node: Any) -> str | None:
    """Follows a name back through the calls of helpers."""
    generator = steps[-1].generator
    scope, parameters = generator.lscope, generator.jit_fn.arg_names
    if not isinstance(node, ast.Name) or node.id not in scope:
        return None
    name = next(
        (name for name in (node.id, *parameters) if name in parameters and scope.get(name) is scope[node.id]),
        None,
    )
    callers = [step for step in steps if step.generator is not generator]
    if not name or not callers:
        return name
    call = next(step.node for step in reversed(callers) if isinstance(step.node, ast.Call))
    passed = dict(zip(generator.jit_fn.arg_names, call.args, strict=False))
    return _launch_argument(
        callers, (passed | {keyword.arg: keyword.value for keyword in call.keywords}).get(name)
    )


def _help_with_pointers(steps: list[_Step], tensors: list[tuple[Any, Any]]) -> Iterator[str]:
    for node, value in tensors:
        name = _launch_argument(steps, node) if _is_pointer(value) else None
        if name:
            yield f"the launch argument `{name}` was given a tensor, so the kernel sees a pointer"
            yield f"help: pass a Python number, such as `{name}.item()`, or read it with `tl.load({node.id})`"


def _help_with_numbers(steps: list[_Step]) -> Iterator[str]:
    step = steps[-1]
    for node, value in step.operands:
        name, number = (
            _launch_argument(steps, node),
            value.value if isinstance(value, tl.constexpr) else value,
        )
        if name and isinstance(step.node, ast.Attribute) and isinstance(number, int | float):
            why = ": Triton makes a constant of an integer argument that is 1" * (number == 1)
            yield f"the launch argument `{name}` is the Python number {number} here{why}"
            yield f"help: `tl.cast({node.id}, dtype)` takes numbers as well as blocks"
        elif name and step.callee is tl.arange and isinstance(value, tl.tensor):
            yield f"help: annotate the launch argument, as in `{name}: tl.constexpr`"


def _details(steps: list[_Step], message: str) -> list[str]:
    step = steps[-1]
    tensors = [(node, value) for node, value in step.operands if isinstance(value, tl.tensor)]
    blocks = [(node, value) for node, value in tensors if value.shape]
    lines = [f"`{ast.unparse(node)}` is {_describe(value)}" for node, value in tensors]
    if step.callee is tl.dot and len(blocks) >= 2:
        lines += _help_with_dot(blocks)
    elif len(blocks) >= 2:
        lines += _help_with_broadcast(blocks)
    if "pointer<" in message:
        lines += _help_with_pointers(steps, tensors)
    if step.callee is getattr(tl, "make_block_ptr", False) and "removed" in message:
        lines.append("help: use `tl.make_tensor_descriptor`, or `pip install 'triton<3.9'`")
    return list(dict.fromkeys([*lines, *_help_with_numbers(steps)]))


def _render(kind: str, message: str, place: tuple[str, int, int, str] | None, lines: list[str]) -> str:
    head = [f"error[{kind}]: {message}"]
    if place:
        file, line, column, function = place
        head.append(f"  --> {file}:{line}:{column + 1} in {function}")
        if source := linecache.getline(file, line).rstrip():
            head += [f"  {line:>2} | {source}", f"  {' ' * len(f'{line:>2}')} | {' ' * column}^"]
    return "\n".join([*head, *(line if line.startswith("  -->") else f"   {line}" for line in lines)])


def report_at_definition(kind: str, message: str, function: Any, lines: list[str]) -> str:
    if function is None:
        return _render(kind, message, None, lines)
    offset, text = next(
        (i, text) for i, text in enumerate(function.raw_src) if text.lstrip().startswith("def ")
    )
    place = (
        function.fn.__code__.co_filename,
        function.starting_line_number + offset,
        text.index("def "),
        function.__name__,
    )
    return _render(kind, message, place, lines)


def _message(error: BaseException) -> str:
    cause = _causes(error)[-1]
    text = (cause.error_message if isinstance(cause, triton.CompilationError) else str(cause)) or ""
    if isinstance(cause, triton.compiler.errors.CompileTimeAssertionFailure):
        return f"static_assert failed: {text}".removesuffix(": ")
    return text or f"Triton refuses this ({type(cause).__name__})"


def add_report(error: Any) -> None:
    steps = list(_steps(error))
    if not steps:
        return
    last = steps[-1]
    innermost = {id(step.generator): step for step in steps if step.generator is not last.generator}
    calls = [
        f"  --> {call.generator.file_name}:{call.line}:{call.column + 1} makes the call"
        for call in innermost.values()
    ]
    place = (last.generator.file_name, last.line, last.column, last.generator.jit_fn.__name__)
    message = _message(error)
    error._report = _render("compile", message, place, [*_details(steps, message), *reversed(calls)])
    error.message = f"{error._report}\n\n{error.message}"
