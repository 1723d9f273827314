"""Turns a failure of Triton's back end into one report at the user's line, with what does compile."""

import ast
import contextlib
import dataclasses
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton.compiler import ASTSource, compiler
from triton.compiler.code_generator import CodeGenerator
from triton.runtime.errors import PTXASError

from tilesim import _gpus, _patches
from tilesim._errors import Error
from tilesim._triton import advice, front_end, places, reports, resources
from tilesim._triton.back_end import Compilation, Failure

_CAUSE = re.compile(
    r"(?:\berror|\bfatal) *: +(\S.*)|LLVM ERROR: (.*)|Assertion [`'](.*)' failed|^(Unsupported .*)",
    re.MULTILINE,
)
_NO_CAUSE = re.compile("Failures have been detected|Ptx assembly aborted|Internal Triton PTX codegen error")
_LAYOUT = re.compile(r", #tt[^']*>")  # in a quoted type
_OTHER_GPUS = ("a100", "h100", "sm_100")


class _Expression(NamedTuple):
    place: places.Place
    operands: list[tuple[Any, Any]]  # each with its syntax
    result: Any


def _causes(failure: Failure) -> list[str]:
    found = (_LAYOUT.sub(">", "".join(groups).strip()) for groups in _CAUSE.findall(failure.log))
    causes = list(dict.fromkeys(cause[:200] for cause in found if not _NO_CAUSE.search(cause)))
    return causes[:2] or failure.log.strip().splitlines()[-1:]


def _unknown_like(value: Any, semantic: Any) -> Any:
    """A value that no pass can see through."""
    address = semantic.cast(semantic.to_tensor(1 << 40), tl.pointer_type(value.dtype))
    pointers = semantic.splat(address, list(value.type.shape)) if value.shape else address
    return tl.load(pointers, volatile=True, _semantic=semantic)


@contextlib.contextmanager
def _hiding(count: int) -> Iterator[list[_Expression]]:
    """Lists the user's expressions as they are compiled. The first `count` become dead code."""
    expressions: list[_Expression] = []
    values: dict[Any, Any] = {}

    def visit(generator: Any, node: Any) -> Any:
        value = values[node] = visit_plainly(generator, node)
        computes = isinstance(node, ast.Call | ast.BinOp | ast.Compare | ast.UnaryOp)
        if not computes or not hasattr(node, "lineno") or not places.is_users(generator.file_name):
            return value
        receiver = [node.func.value] if isinstance(getattr(node, "func", None), ast.Attribute) else []
        keywords = [keyword.value for keyword in getattr(node, "keywords", ())]
        operands = [(part, values.get(part)) for part in (*receiver, *ast.iter_child_nodes(node), *keywords)]
        expressions.append(_Expression(places.of_node(generator.jit_fn, node), operands, value))
        is_number = isinstance(value, tl.tensor) and (value.dtype.is_floating() or value.dtype.is_int())
        return _unknown_like(value, generator.semantic) if is_number and len(expressions) <= count else value

    with _patches.patched(CodeGenerator, "visit", visit) as visit_plainly:
        yield expressions


def _fails_alike(failure: Failure, hidden: int) -> bool:
    job = dataclasses.replace(failure.job, is_cached=False)
    try:
        with _hiding(hidden):
            getattr(job, failure.step)()
    except Failure as other:
        return other.error == failure.error and _causes(other)[:1] == _causes(failure)[:1]
    return False


def _culprit(failure: Failure, line: tuple[str, int] | None) -> _Expression | None:
    """Bisects for the expression with which the failure goes away, on that line if the log names one."""
    job = failure.job
    with front_end.lock, _hiding(0) as expressions:
        front_end.make_module(job.source, job.target, compiler.make_backend(job.target), job.options)
    suspects = [at for at, expression in enumerate(expressions) if line in (None, expression.place[:2])]
    low, high = 0, len(suspects)
    while low < high and (high - low > 1 or high == len(suspects) or not line):
        middle = (low + high) // 2
        low, high = (middle + 1, high) if _fails_alike(failure, suspects[middle] + 1) else (low, middle)
    if low < len(suspects):
        return expressions[suspects[low]]
    return expressions[suspects[-1]] if line and suspects else None  # an op with an effect is never dead


def _compiles(job: Compilation, step: str) -> bool:
    try:
        getattr(job, step)()
    except (Failure, triton.TritonError):
        return False
    return True


def _other_launches(job: Compilation) -> Iterator[Compilation]:
    options = job.options
    changes = [("maxnreg", None), ("ptx_options", None), ("num_ctas", 1), ("num_stages", 1)]
    changes += [("num_warps", 4), ("num_warps", 8)]
    for name, value in changes:
        if getattr(options, name) != value:
            yield resources.with_options(job, **{name: value})
    yield from resources.with_smaller_blocks(job, 1)


def _other_targets(job: Compilation, step: str) -> Iterator[str]:
    for name in _OTHER_GPUS:
        target = dataclasses.replace(job.target, arch=_gpus.find_gpu(name).capability)
        if target.arch > job.target.arch:
            kept = {key: getattr(job.options, key) for key in ("num_warps", "num_stages", "maxnreg")}
            options = compiler.make_backend(target).parse_options(kept)
            with contextlib.suppress(Error):  # there may be no ptxas for it
                if _compiles(Compilation(job.source, target, options), step):
                    yield f"help: it compiles for sm_{target.arch} (--target {name})"
                    return


def _help_with_types(culprit: _Expression) -> Iterator[str]:
    tensors = [(node, value) for node, value in culprit.operands if isinstance(value, tl.tensor)]
    makes_fp8 = isinstance(culprit.result, tl.tensor) and culprit.result.dtype.is_fp8()
    for node, value in tensors:
        if value.dtype.is_fp8() or (value.dtype.is_int8() and len(value.shape) > 1):
            yield f"help: few ops take 8-bit types here; try `{reports.as_operand(node)}.to(tl.float16)`"
            return
        if value.dtype.is_fp64() and makes_fp8:
            yield f"help: go through float32, as in `{reports.as_operand(node)}.to(tl.float32)`"
            return


def _working_launch(failure: Failure) -> list[str]:
    for other in _other_launches(failure.job):
        if _compiles(other, failure.step):
            return [f"help: it compiles with {resources.changes(failure.job, other)}"]
    return []


def _report(failure: Failure, name: str) -> str:
    job, causes = failure.job, _causes(failure)
    named = next((place for place, _ in places.of_errors(failure.log, name)), None)
    line = named[:2] if named else None
    helps = _working_launch(failure)
    culprit = _culprit(failure, line) if isinstance(job.source, ASTSource) and (line or not helps) else None
    place = culprit.place if culprit else named or places.of_definition(getattr(job.source, "fn", None))
    who = "ptxas" if failure.error == "PTXASError" else "Triton's compiler"
    how = f"crashes ({failure.error}) on" if failure.error.startswith("SIG") else "refuses"
    message = (
        f"{who} {how} `{name}` for sm_{job.target.arch}: {causes[0] if causes else 'it gives no reason'}"
    )
    values = reports.describe_values(culprit.operands) if culprit else []
    if not helps:
        helps = advice.by_message(message) or list(_help_with_types(culprit) if culprit else ())
        helps += _other_targets(job, failure.step)
    helps = helps or ["help: no other num_warps, num_stages, block size or GPU compiles it; change this op"]
    return reports.render("compile", message, place, [*causes[1:], *values, *helps])


def explained(failure: Failure, name: str) -> Exception:
    """Of the class that Triton raises, as autotuners and tests catch those."""
    report = failure.job.remember(
        f"report {failure.error} {_causes(failure)}", lambda: _report(failure, name)
    )
    if failure.error == "PTXASError":
        error: Exception = PTXASError(f"\n{report}")
    else:
        error = RuntimeError(f"{report}\n{''.join(failure.log.strip().splitlines()[-1:])[:200]}")
    error._report = report  # type: ignore[attr-defined]
    return error
