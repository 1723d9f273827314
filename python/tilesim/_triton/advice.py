"""What to do about each thing that Triton's front end refuses."""

import ast
import contextlib
import difflib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton.language.extra import libdevice

from tilesim._triton.reports import as_operand, is_pointer, plain, shape_of

LAST_RESORT = "help: `tl.static_print(value)` on the line before shows what Triton takes a value for"
_FP8_TYPES = {
    "fp8e4nv": ("torch.float8_e4m3fn", "sm_89 and newer have it, such as --target l4 or h100"),
    "fp8e4b8": ("torch.float8_e4m3fnuz", "only AMD's GPUs have it"),
    "fp8e5b16": ("torch.float8_e5m2fnuz", "only AMD's GPUs have it"),
}
_TORCH_METHODS = {
    "float": ".to(tl.float32)",
    "half": ".to(tl.float16)",
    "bfloat16": ".to(tl.bfloat16)",
    "int": ".to(tl.int32)",
    "long": ".to(tl.int64)",
    "size": ".shape",
    "unsqueeze": "[:, None]",
    "mean": ".sum() / count",
}


class Step(NamedTuple):
    """An expression that the code generator was working on."""

    generator: Any
    node: Any
    operands: list[tuple[Any, Any]]  # each with its syntax
    callee: Any


class Mistake(NamedTuple):
    message: str
    steps: list[Step]  # outermost first
    source: Any

    @property
    def step(self) -> Step:
        return self.steps[-1]


def _help_with_dot(blocks: list[tuple[Any, Any]]) -> Iterator[str]:
    (left_node, left), (right_node, right) = ((node, shape_of(value)) for node, value in blocks[:2])
    if (len(left) == 3 and len(right) == 3 and left[0] != right[0]) or {len(left), len(right)} == {2, 3}:
        pairs = sorted([(left_node, left), (right_node, right)], key=lambda pair: (len(pair[1]), pair[1][0]))
        (node, small), (_, large) = pairs
        batched = as_operand(node) + "[None, :, :]" * (len(small) == 2)
        stretched = (large[0], *small[-2:])
        fix = f"tl.broadcast_to({batched}, {stretched})"
        yield f"help: `tl.dot` does not broadcast its batch axis; use `{fix}`"
    elif min(len(left), len(right)) >= 2 and left[-1] != right[-2] and left[-1] == right[-1]:
        yield f"help: the inner sizes must agree; did you mean `tl.trans({ast.unparse(right_node)})`?"
    elif blocks[0][1].dtype != blocks[1][1].dtype:
        yield f"help: convert one of them, as in `{as_operand(left_node)}.to({as_operand(right_node)}.dtype)`"


def _help_with_broadcast(blocks: list[tuple[Any, Any]]) -> Iterator[str]:
    large = max((shape_of(value) for _, value in blocks), key=len)
    for node, value in blocks:
        small = shape_of(value)
        fits_at_end = all(side in (1, other) for side, other in zip(small[::-1], large[::-1], strict=False))
        for start in range(len(large) - len(small)):
            if not fits_at_end and large[start : start + len(small)] == small:
                index = ["None"] * start + [":"] * len(small) + ["None"] * (len(large) - start - len(small))
                fix = f"{as_operand(node)}[{', '.join(index)}]"
                yield f"help: shapes line up from their last axis; did you mean `{fix}`?"
                break


def _launch_argument(steps: list[Step], node: Any) -> str | None:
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


def _shapes(mistake: Mistake) -> Iterator[str]:
    blocks = [pair for pair in mistake.step.operands if isinstance(pair[1], tl.tensor) and pair[1].shape]
    if len(blocks) >= 2:
        yield from (_help_with_dot if mistake.step.callee is tl.dot else _help_with_broadcast)(blocks)


def _indexing(mistake: Mistake) -> Iterator[str]:
    node = mistake.step.node
    node = node.targets[0] if isinstance(node, ast.Assign) else node
    if not isinstance(node, ast.Subscript):
        return
    scope, base, index = mistake.step.generator.lscope, as_operand(node.value), ast.unparse(node.slice)
    owner = getattr(node.value, "value", None)
    if isinstance(node.value, ast.Attribute) and is_pointer(scope.get(getattr(owner, "id", ""))):
        yield "help: a tensor arrives as a bare pointer; pass its sizes and strides as arguments"
    value, is_written = scope.get(base), isinstance(node.ctx, ast.Store)
    if is_pointer(value) and not value.shape:
        access = f"tl.store({base} + {index}, value)" if is_written else f"tl.load({base} + {index})"
        yield f"help: a pointer is not indexed; write `{access}`"
    elif is_written and isinstance(value, tl.tuple):
        yield "help: a tuple never changes; build a new one"
    elif is_written:
        yield f"help: a block never changes; make a new one with `tl.where(lanes == index, value, {base})`"
    elif isinstance(value, tl.tensor):
        yield (
            f"help: an index only adds axes, as in `{base}[:, None]`; pick a lane with "
            f"`tl.sum(tl.where(lanes == index, {base}, 0))`, several with `tl.gather`, or load just those"
        )


def _sizes(mistake: Mistake) -> Iterator[str]:
    if mistake.step.callee is not tl.arange or "power of 2" not in mistake.message:
        return
    start, end = (plain(value) for _, value in mistake.step.operands[-2:])
    yield f"help: a block has a power of two of lanes, and this would have {end - start}"
    padded = triton.next_power_of_2(end - start)
    yield f"help: pad it to {padded} with `triton.next_power_of_2`, and load and store with `mask=at < {end}`"


def _tensors_for_numbers(mistake: Mistake) -> Iterator[str]:
    calls = (step.node for step in mistake.steps[:-1] if isinstance(step.node, ast.Call) and step.node.args)
    addresses = [call.args[0] for call in calls if getattr(call.func, "attr", "") in ("load", "store")]
    if "pointer<" not in mistake.message or mistake.step.node in addresses:
        return
    for node, value in mistake.step.operands:
        if is_pointer(value) and (name := _launch_argument(mistake.steps, node)):
            yield f"the launch argument `{name}` was given a tensor, so the kernel sees a pointer"
            yield f"help: pass a Python number, such as `{name}.item()`, or read it with `tl.load({node.id})`"


def _is_specialized(source: Any, name: str | None) -> bool:
    parameter = next((parameter for parameter in source.fn.params if parameter.name == name), None)
    return bool(parameter and not parameter.is_constexpr and source.constants.get((parameter.num,)) == 1)


def _numbers(mistake: Mistake) -> Iterator[str]:
    step, changed = (
        mistake.step,
        re.match(r"Loop.carried variable (\w+)|initial value for `(\w+)", mistake.message),
    )
    names = [(_launch_argument(mistake.steps, node), node, value) for node, value in step.operands]
    if changed:
        names = [(changed[1] or changed[2], None, None)]
    for name, node, value in names:
        wants_block = isinstance(step.node, ast.Attribute | ast.Subscript)
        if _is_specialized(mistake.source, name) and (
            changed or wants_block or "constexpr" in mistake.message
        ):
            yield f"the launch argument `{name}` is 1 here, so Triton has specialized it into a constant"
            yield f'help: keep it a variable with `@triton.jit(do_not_specialize=["{name}"])`'
        if name and wants_block and isinstance(plain(value), int | float):
            yield f"help: `tl.cast({node.id}, dtype)` takes numbers as well as blocks"
        elif name and isinstance(value, tl.constexpr) and value.value is None:
            yield f"help: the launch argument `{name}` is None; guard its use with `if {name} is not None:`"
        elif name and step.callee in (tl.arange, tl.static_range) and isinstance(value, tl.tensor):
            yield f"help: annotate the launch argument, as in `{name}: tl.constexpr`"


def _missing_types(mistake: Mistake) -> Iterator[str]:
    found = re.match(r"type (\w+) not supported in this architecture", mistake.message)
    if not found or found[1] not in _FP8_TYPES:
        return
    torch_name, gpus = _FP8_TYPES[found[1]]
    for name, type_name in mistake.source.signature.items():
        if found[1] in str(type_name):
            yield f"the launch argument `{name}` holds {torch_name}"
    yield f"help: {found[1]} is {torch_name}, and {gpus}; here use torch.float8_e5m2 or torch.float16"


def _in_triton(name: str) -> str | None:
    if callable(getattr(tl, name, None)):
        return f"help: use `tl.{name}`"
    return f"help: use `libdevice.{name}`, from `triton.language.extra`" if hasattr(libdevice, name) else None


def _nearest(name: str, names: Any) -> Iterator[str]:
    for other in difflib.get_close_matches(name, [other for other in names if other[0] != "_"], 1, 0.75):
        yield f"help: did you mean `{other}`?"


def _undefined_names(mistake: Mistake) -> Iterator[str]:
    if not (found := re.fullmatch(r"(\w+) is not defined", mistake.message)):
        return
    name, generator = found[1], mistake.step.generator
    stores = (
        node for node in ast.walk(generator.jit_fn.parse()) if isinstance(getattr(node, "ctx", 0), ast.Store)
    )
    if any(getattr(node, "id", None) == name for node in stores):
        yield f"help: what a loop or one branch assigns ends with it; give `{name}` a value before"
    elif twin := _in_triton(name):
        yield twin
    else:
        yield from _nearest(name, [*generator.lscope, *generator.gscope])
        yield f"help: assign `{name}` first, or make it a parameter"


def _attributes(mistake: Mistake) -> Iterator[str]:
    node = mistake.step.node
    if not isinstance(node, ast.Attribute) or f"'{node.attr}'" not in mistake.message:
        return
    if any(is_pointer(value) for _, value in mistake.step.operands):
        yield "help: a tensor arrives as a bare pointer; pass its sizes and strides as arguments"
    elif node.attr in _TORCH_METHODS and mistake.message.startswith("'tensor'"):
        yield f"help: that is PyTorch's; write `{as_operand(node.value)}{_TORCH_METHODS[node.attr]}`"
    elif twin := _in_triton(node.attr):
        yield twin
    else:
        yield from _nearest(node.attr, dir(tl))


def _recursion(mistake: Mistake) -> Iterator[str]:
    if mistake.step.callee is mistake.step.generator.jit_fn:
        yield "help: a function cannot call itself with the same types and constants; write a loop"


def _parameters(mistake: Mistake) -> Iterator[str]:
    callee, node = mistake.step.callee, mistake.step.node
    if isinstance(callee, triton.runtime.jit.ConstexprFunction):
        yield f"help: `{ast.unparse(node.func)}` takes only constants; call it on the host"
    elif callee is not None and isinstance(node, ast.Call):
        with contextlib.suppress(TypeError, ValueError):
            function = getattr(callee, "__func__", callee)
            parameters = inspect.signature(getattr(function, "fn", function)).parameters.values()
            shown = [p.replace(annotation=p.empty) for p in parameters if not p.name.startswith("_")]
            yield f"help: its parameters are `{function.__name__}({', '.join(map(str, shown))})`"


def by_message(message: str) -> list[str]:
    for paragraph in Path(__file__).with_suffix(".txt").read_text().split("\n\n")[1:]:
        pattern, _, text = paragraph.partition("\n")
        if found := re.search(pattern, message):
            return ["help: " + " ".join(text.split()).format(*filter(None, found.groups()))]
    return []


def for_python_function(node: Any) -> str:
    if isinstance(node, ast.Attribute) and (twin := _in_triton(node.attr)):
        return twin
    return "help: put `@triton.jit` on it, or `@triton.constexpr_function` if it takes only constants"


def for_mistake(mistake: Mistake) -> list[str]:
    """What the values show comes before what only the message does."""
    rules = (
        _shapes,
        _indexing,
        _sizes,
        _tensors_for_numbers,
        _numbers,
        _missing_types,
        _undefined_names,
        _attributes,
        _recursion,
    )
    lines = list(dict.fromkeys(line for rule in rules for line in rule(mistake)))
    return lines or by_message(mistake.message) or list(_parameters(mistake)) or [LAST_RESORT]
