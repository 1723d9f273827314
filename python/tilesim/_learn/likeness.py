"""How much a kernel's statements resemble the solution's, whatever their variables are called."""

import ast
from collections import Counter
from collections.abc import Iterator

from tilesim._learn.edits import assigned_in, function_of

_DEPTHS = 6
_COMMUTING = (ast.Add, ast.Mult, ast.BitAnd, ast.BitOr)

# For each depth, a hash of an expression down to that depth. A variable stands for what it was assigned.
Shape = tuple[int, ...]
Scope = dict[str, Shape]
Swap = tuple[ast.AST, ast.AST] | None


def _joined(head: object, parts: list[Shape], commutes: bool = False) -> Shape:
    levels = ([part[depth] for part in parts] for depth in range(_DEPTHS - 1))
    return (hash(head), *(hash((head, *(sorted(level) if commutes else level))) for level in levels))


def _expressions_of(node: ast.AST) -> list[ast.expr]:
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


class _Reader:
    """Lists the shapes in a statement, with one node swapped for another."""

    def __init__(self, scope: Scope, swap: Swap = None) -> None:
        self.scope, self._swap, self.seen = scope, swap, list[int]()

    def _swapped(self, node: ast.AST) -> ast.AST:
        if self._swap and node is self._swap[0]:
            node, self._swap = self._swap[1], None  # the new one may hold the old
        return node

    def _note(self, head: object, children: list[ast.expr], commutes: bool = False) -> Shape:
        shape = _joined(head, [self._shape_of(child) for child in children], commutes)
        self.seen += shape
        return shape

    def _shape_of(self, given: ast.AST) -> Shape:
        match node := self._swapped(given):
            case ast.Name(name):
                return self.scope.get(name) or _joined(name, [])
            case ast.BinOp(left, operator, right):
                return self._note(type(operator).__name__, [left, right], isinstance(operator, _COMMUTING))
            case ast.Compare(left, operators, rights):
                return self._note(type(operators[0]).__name__, [left, *rights])
            case ast.Subscript(value, index):
                shape = self._shape_of(value)
                self.seen += _joined(ast.dump(index), [shape])
                return shape  # people add an axis at different moments
            case ast.Call(function, arguments, keywords):
                head = function_of(node) or ast.dump(function)
                return self._note(head, [*arguments, *(keyword.value for keyword in keywords)])
            case ast.Constant(value):
                return _joined(value, [])
        return self._note(type(node).__name__, _expressions_of(node))

    def read(self, given: ast.stmt) -> Scope:
        """Returns what it assigns."""
        match statement := self._swapped(given):
            case ast.Assign([ast.Name(name)], value):
                return {name: self._shape_of(value)}
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                return dict(zip(map(ast.unparse, targets), map(self._shape_of, values), strict=False))
            case ast.AugAssign(ast.Name(name) as target, operator, value):
                return {name: self._shape_of(ast.BinOp(target, operator, value))}
            case ast.For(ast.Name(name), steps):
                self._shape_of(steps)
                return {name: _joined("counter", [])}
        for part in _expressions_of(statement):
            self._shape_of(part)
        return {name: _joined(name, []) for part in _expressions_of(statement) for name in assigned_in(part)}


def statements_of(function: ast.FunctionDef) -> Iterator[tuple[ast.stmt, Scope]]:
    """Each with the variables that are known before it."""
    scope = {parameter.arg: _joined(parameter.arg, []) for parameter in function.args.args}
    inner = (node for own in function.body for node in ast.walk(own) if isinstance(node, ast.stmt))
    for statement in sorted(inner, key=lambda node: (node.lineno, node.col_offset)):
        yield statement, scope
        scope = scope | _Reader(scope).read(statement)


def shapes_in(statement: ast.stmt, scope: Scope, swap: Swap = None) -> Counter[int]:
    reader = _Reader(scope, swap)
    reader.read(statement)
    return Counter(reader.seen)


def all_shapes(functions: list[ast.FunctionDef]) -> Counter[int]:
    return sum((shapes_in(*one) for function in functions for one in statements_of(function)), Counter())
