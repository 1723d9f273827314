"""The small edits that might mend a kernel."""

import ast
import copy
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeGuard

_OPERATORS = [(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv), (ast.BitAnd, ast.BitOr)]
_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_REDUCTIONS = ("sum", "max", "min")
_FUNCTIONS = [
    (*_REDUCTIONS, "maximum", "minimum"),
    ("store", "atomic_add", "atomic_max", "atomic_xchg"),
    ("exp", "exp2", "log"),
    ("program_id", "num_programs"),
]
_IN_PLACE_OF = {ast.Mult: "tl.dot", ast.MatMult: "tl.dot", ast.FloorDiv: "tl.cdiv"}
_PADDINGS = ("0.0", "float('-inf')")
_CONSTANT = re.compile(r"-?(\d|float\(|tl\.(zeros|full)\()")
_AXES = ("{}[:, None]", "{}[None, :]")


class Known(NamedTuple):
    """What an edit may bring in at a statement."""

    variables: list[ast.expr]
    masks: list[ast.expr]


def parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def changed(node: Any, **fields: object) -> Any:
    node = copy.copy(node)
    vars(node).update(fields)
    return node


def rewritten(node: Any, replace: Callable[[ast.AST], ast.AST | None]) -> Any:
    """A copy of the tree, in which `replace` may give a node another."""
    if isinstance(node, list):
        return [rewritten(item, replace) for item in node]
    if not isinstance(node, ast.AST):
        return node
    return replace(node) or changed(
        node, **{name: rewritten(own, replace) for name, own in ast.iter_fields(node)}
    )


def _others(own: object, families: list[Any]) -> list[Any]:
    return [other for family in families if own in family for other in family if other != own]


def function_of(node: ast.AST) -> str:
    """`load` for a call of `tl.load`, and nothing for what is no such call."""
    return node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else ""


def mask_of(node: ast.AST) -> ast.expr | None:
    if not isinstance(node, ast.Call):
        return None
    place = {"load": 1, "store": 2, "atomic_add": 2}.get(function_of(node), len(node.args))
    named = (keyword.value for keyword in node.keywords if keyword.arg == "mask")
    return next(itertools.chain(node.args[place:], named), None)


def _of_call(call: ast.Call) -> Iterator[ast.expr]:
    for name in _others(function_of(call), _FUNCTIONS):
        yield changed(call, func=changed(call.func, attr=name))
    yield from call.args[:1]
    if len(call.args) > 1:
        yield changed(call, args=[call.args[1], call.args[0], *call.args[2:]])
        yield changed(call, args=call.args[:-1])
    if function_of(call) in _REDUCTIONS and len(call.args) == 1 and not call.keywords:
        yield from (changed(call, args=[*call.args, ast.Constant(axis)]) for axis in (0, 1))


def _other_operations(node: ast.expr, known: Known) -> Iterator[ast.expr]:
    match node:
        case ast.Constant(int(value)):
            yield from (ast.Constant(other) for other in (0, 1) if other != value)
        case ast.Constant(float()) | ast.Call(ast.Name("float")):
            yield from map(parsed, _PADDINGS)
        case ast.BinOp(left, operator, right):
            if function := _IN_PLACE_OF.get(type(operator)):
                yield ast.Call(parsed(function), [left, right], [])
            yield from (
                left,
                right,
                *[ast.BinOp(right, operator, left)] * isinstance(operator, ast.Sub | ast.Div),
            )
            yield from (ast.BinOp(left, other(), right) for other in _others(type(operator), _OPERATORS))
        case ast.UnaryOp(_, operand):
            yield operand
        case ast.Compare(_, [_]):
            yield from (changed(node, ops=[other()]) for other in _COMPARISONS)
        case ast.Call():
            yield from _of_call(node)


def _other_axes(node: ast.expr, known: Known) -> Iterator[ast.expr]:
    match node:
        case ast.Name(name):
            yield from (parsed(form.format(name)) for form in (*_AXES, "tl.trans({})"))
        case ast.Subscript(value):
            yield value
            yield from (changed(parsed(form.format("_")), value=value) for form in _AXES)


def _other_variables(node: ast.expr, known: Known) -> Iterator[ast.expr]:
    if isinstance(node, ast.Name | ast.Constant):
        yield from known.variables
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "range":
        for end, step in itertools.permutations(known.variables, 2):
            yield changed(node, args=[ast.Constant(0), end, step])


def _whole_variables(node: ast.expr, known: Known) -> list[ast.expr]:
    return known.variables if isinstance(node, ast.BinOp | ast.Call) else []


def _further_operands(node: ast.expr, known: Known) -> Iterator[ast.expr]:
    if not isinstance(node, ast.Constant | ast.Compare):
        for operator in (ast.Add, ast.Sub, ast.Mult, ast.Div):
            yield from (ast.BinOp(node, operator(), variable) for variable in known.variables)


def _other_masks(node: ast.expr, known: Known) -> Iterator[ast.expr]:
    """An access gets another mask, another padding, or both."""
    if isinstance(node, ast.Compare):
        yield from (ast.BinOp(node, ast.BitAnd(), mask) for mask in known.masks)
    if isinstance(node, ast.Call) and function_of(node).startswith(("load", "store", "atomic")):
        given = {keyword.arg: keyword.value for keyword in node.keywords}
        masks = [{"mask": mask} for mask in known.masks if mask_of(node) not in node.args]
        paddings = [{"other": parsed(text)} for text in _PADDINGS if function_of(node) == "load"]
        for mask, padding in itertools.product([{}, *masks], [{}, *paddings]):
            yield changed(node, keywords=[ast.keyword(*pair) for pair in (given | mask | padding).items()])


# Each gives what could stand in an expression's place.
FAMILIES = (
    _other_operations,
    _other_variables,
    _further_operands,
    _other_masks,
    _other_axes,
    _whole_variables,
)


def _is_read(node: ast.AST) -> TypeGuard[ast.Name]:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)


def reads_in(node: ast.AST) -> Counter[str]:
    return Counter(own.id for own in ast.walk(node) if _is_read(own))


def _renamed(node: ast.stmt, names: dict[str, str]) -> Any:
    return rewritten(
        node, lambda own: changed(own, id=names[own.id]) if _is_read(own) and own.id in names else None
    )


def of_statement(node: ast.stmt, variables: list[str]) -> Iterator[ast.stmt]:
    if hasattr(node, "body"):
        return
    uses = {name: count for name, count in reads_in(node).items() if name in variables}
    yield from (_renamed(node, {a: b, b: a}) for a, b in itertools.combinations(uses, 2))
    yield from (_renamed(node, {a: b}) for a in uses for b in variables if uses[a] > 1)
    match node:
        case ast.Assign([ast.Name() as target], value):
            yield ast.copy_location(ast.AugAssign(target, ast.Add(), value), node)
        case ast.AugAssign(target, operator, value):
            yield ast.copy_location(ast.Assign([target], value), node)
            yield from (changed(node, op=other()) for other in _others(type(operator), _OPERATORS))


def assigned_in(node: ast.AST) -> list[str]:
    names = (own for own in ast.walk(node) if isinstance(own, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def missing_updates(kernel: ast.FunctionDef) -> Iterator[tuple[ast.For, ast.stmt]]:
    """For a variable that starts as a constant and keeps it: a last statement for a loop that reads it."""
    assigned = Counter(assigned_in(kernel))
    starts = [
        name
        for node in kernel.body
        if isinstance(node, ast.Assign) and _CONSTANT.match(ast.unparse(node.value))
        for name in assigned_in(node)
        if assigned[name] == 1
    ]
    for loop in (node for node in kernel.body if isinstance(node, ast.For)):
        for start, value in itertools.product(starts, assigned_in(loop)):
            if start in reads_in(loop):
                yield loop, ast.parse(f"{start} = {value}").body[0]
