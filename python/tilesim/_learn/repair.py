"""Looks for one small edit with which an attempt passes.

The edited attempt is really judged, so the hint is proven. The solution only says which edits to try first.
"""

import ast
import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tilesim._learn import edits, likeness
from tilesim._learn import trial as trials

_MOST_RANKED, _MOST_TRIES = 50_000, 120
_MOST_SECONDS = 10.0  # of processor time
_SHAPES_FOR_A_USE = 4


class _Edit(NamedTuple):
    family: object
    statement: ast.stmt
    old: ast.expr | ast.stmt
    new: ast.expr | ast.stmt


def _kernels_in(code: ast.Module) -> list[ast.FunctionDef]:
    functions = (node for node in code.body if isinstance(node, ast.FunctionDef))
    return [one for one in functions if any("jit" in ast.unparse(line) for line in one.decorator_list)]


def _operands_of(node: ast.AST, scope: likeness.Scope) -> Iterator[ast.expr]:
    """Every expression within it that has a value, so not `tl.load` or an assignment's target. Inner ones
    come first, so that of two edits that do the same, the smaller is shown."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Name) and (child.id not in scope or isinstance(child.ctx, ast.Store)):
            continue
        if not isinstance(child, ast.stmt):
            yield from _operands_of(child, scope)
        if isinstance(child, ast.expr) and not isinstance(child, ast.Attribute | ast.Tuple | ast.Slice):
            yield child


def _known_in(kernel: ast.FunctionDef, scope: likeness.Scope) -> edits.Known:
    """The masks are those that it has elsewhere, and each index that it has made beside each of its sizes."""
    masks = [ast.unparse(mask) for mask in map(edits.mask_of, ast.walk(kernel)) if mask]
    indices = [
        ast.unparse(node.targets[0])
        for node in ast.walk(kernel)
        if isinstance(node, ast.Assign) and "arange" in map(edits.function_of, ast.walk(node))
    ]
    sizes = [parameter.arg for parameter in kernel.args.args if not parameter.annotation]
    for index, size in itertools.product(indices, sizes):
        masks += [f"{index}{axis} < {size}" for axis in ("", "[:, None]", "[None, :]") if index in scope]
    return edits.Known([*map(edits.parsed, scope)], [*map(edits.parsed, dict.fromkeys(masks))])


def _edits_of(kernel: ast.FunctionDef, statement: ast.stmt, scope: likeness.Scope) -> Iterator[_Edit]:
    known = _known_in(kernel, scope)
    for family, old in itertools.product(edits.FAMILIES, _operands_of(statement, scope)):
        yield from (_Edit(family, statement, old, new) for new in family(old, known))
    for new in edits.of_statement(statement, list(scope)):
        yield _Edit(edits.of_statement, statement, statement, new)


def _promises(
    kernel: ast.FunctionDef, wanted: Counter[int], present: Counter[int]
) -> Iterator[tuple[int, _Edit]]:
    """An edit promises more if it brings shapes of the solution, and leaves no variable unused."""
    reads = edits.reads_in(kernel)
    for statement, scope in likeness.statements_of(kernel):
        own = likeness.shapes_in(statement, scope)
        missing = wanted - (present - own)
        for edit in _edits_of(kernel, statement, scope):
            shapes = likeness.shapes_in(statement, scope, (edit.old, edit.new))
            old, new = edits.reads_in(edit.old), edits.reads_in(edit.new)
            first_uses = sum(not reads[name] for name in new)
            last_uses = sum(reads[name] == count for name, count in (old - new).items())
            brought = (shapes & missing).total() - (own & missing).total()
            yield brought + _SHAPES_FOR_A_USE * (first_uses - last_uses), edit


def _ranked_edits(code: ast.Module, solution: ast.Module) -> Iterator[_Edit]:
    """The families take turns, so that a large one cannot crowd out the rest."""
    kernels = _kernels_in(code)
    wanted, present = likeness.all_shapes(_kernels_in(solution)), likeness.all_shapes(kernels)
    promises = (pair for kernel in kernels for pair in _promises(kernel, wanted, present))
    queues = dict[object, list[_Edit]]()
    for _, edit in sorted(itertools.islice(promises, _MOST_RANKED), key=lambda pair: -pair[0]):
        queues.setdefault(edit.family, []).append(edit)
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*queues.values())))


def _unparsed_with(root: ast.AST, old: ast.AST, new: ast.AST) -> str:
    return ast.unparse(edits.rewritten(root, lambda node: new if node is old else None))


def _candidates(code: ast.Module, solution: ast.Module) -> Iterator[tuple[str, str]]:
    """The edited file, and how to say what was changed."""
    for kernel in _kernels_in(code):
        for loop, update in edits.missing_updates(kernel):
            longer = edits.changed(loop, body=[*loop.body, update])
            yield (
                _unparsed_with(code, loop, longer),
                f"With `{ast.unparse(update)}` at the end of the loop of line {loop.lineno}",
            )
    for _, statement, old, new in _ranked_edits(code, solution):
        shown: ast.AST = old
        if isinstance(old, ast.Name | ast.Constant):  # the line may have it several times
            (shown,) = (node for node in ast.walk(statement) if old in ast.iter_child_nodes(node))
        before, after = (
            text.partition("\n")[0] for text in (ast.unparse(shown), _unparsed_with(shown, old, new))
        )
        yield _unparsed_with(code, old, new), f"Line {old.lineno} has `{before}`. With `{after}` in its place"


def hint_from_repair(attempt: Path, solution: str, passes: Callable[[Path], bool]) -> str | None:
    deadline, code = time.process_time() + _MOST_SECONDS, ast.parse(attempt.read_bytes())
    tried = {ast.unparse(code)}
    with tempfile.TemporaryDirectory() as folder, trials.silenced():
        for text, change in _candidates(code, ast.parse(solution)):
            if len(tried) > _MOST_TRIES or time.process_time() > deadline:
                break
            if text not in tried:
                tried.add(text)
                file = Path(folder, f"edit_{len(tried)}.py")
                file.write_text(text, "utf-8")
                if passes(file):
                    return f"{change}, the attempt passes."
    return None
