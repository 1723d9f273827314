"""A kernel under construction: types, values, ops and arguments, and their text."""

import math
import random
import re
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

INTEGERS = ("i8", "i16", "i32", "i64")
FLOATS = ("f16", "bf16", "f32", "f64")
FP8 = ("f8E4M3FN", "f8E5M2")
BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "f16": 16, "bf16": 16, "f32": 32, "f64": 64}
BITS |= dict.fromkeys(FP8, 8)
# From here on, kernels are as compilers write them: many programs, and flat indices taken apart by division.
FIRST_FLAT_SEED = 1_000_000
# From here on they are for Triton's compiler: small, with no block pointers, and with varied launch options.
FIRST_COMPILER_SEED = 2_000_000


class Type(NamedTuple):
    element: str
    shape: tuple = ()

    def __str__(self):
        return f"tensor<{'x'.join(map(str, self.shape))}x{self.element}>" if self.shape else self.element

    @property
    def size(self):
        return math.prod(self.shape)

    def of(self, element):
        return Type(element, self.shape)

    def shaped(self, shape):
        return Type(self.element, tuple(shape))


class Value(NamedTuple):
    name: str
    type: Type

    def __str__(self):
        return self.name


def listed(items):
    return ", ".join(map(str, items))


def types_of(values):
    return listed(value.type for value in values)


@dataclass(eq=False)
class Op:
    results: list
    parts: tuple  # texts, and between them the lists of ops that are its regions
    has_effect: bool = False


@dataclass
class Argument:
    value: Value
    number: float = 0  # of a scalar
    element: str = ""  # of a buffer, as are the rest
    count: int = 0
    contents: str = ""
    storage: str = ""  # its name in the case


@dataclass
class Scope:
    ops: list = field(default_factory=list)
    data: list = field(default_factory=list)  # values that any op may take
    indices: list = field(default_factory=list)  # scalars whose bounds are known


class Program:
    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        self.grid = self.choose((1, 1, 1), (2, 1, 1), (5, 1, 1), (7, 1, 1), (3, 2, 1), (2, 3, 2))
        self.is_flat = FIRST_FLAT_SEED <= seed < FIRST_COMPILER_SEED
        self.is_for_compiler = seed >= FIRST_COMPILER_SEED
        self.warps, self.target, self.stages, self.most_elements = 4, "sm_90", 3, 8192
        if self.is_for_compiler:
            self.warps, self.stages = self.choose(1, 2, 4, 4, 4, 8), self.choose(1, 2, 3, 3, 4)
            self.target = self.choose("sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_90", "sm_90")
            self.most_elements = 32 * self.warps * 8  # compiling takes time by the elements of a thread
        if self.is_flat:
            self.grid = self.choose(
                (3, 1, 1), (19, 1, 1), (67, 1, 1), (131, 1, 1), (131, 1, 1), (70, 2, 1), (390, 1, 1)
            )
        self.arguments = []
        self.inputs = []  # ops that come before all others
        self.scopes = [Scope()]
        self.stand_ins = {}  # for each value that no address relies on, the earlier ones of its type
        self.value_count = 0

    def choose(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, least, most):
        return self.random.randint(least, most)

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def new_value(self, type, prefix="v"):
        self.value_count += 1
        return Value(f"%{prefix}{self.value_count}", type)

    def emit(self, types, *parts, has_effect=False):
        results = [self.new_value(type) for type in types]
        self.scopes[-1].ops.append(Op(results, parts, has_effect))
        return results

    def op(self, type, text):
        return self.emit([type], text)[0]

    def effect(self, text):
        self.emit([], text, has_effect=True)

    @contextmanager
    def region(self):
        self.scopes.append(Scope())
        yield self.scopes[-1].ops
        self.scopes.pop()

    def visible(self, type):
        return [value for scope in self.scopes for value in scope.data if value.type == type]

    def offer(self, value):
        if value not in self.visible(value.type):
            self.stand_ins.setdefault(value, self.visible(value.type))
            self.scopes[-1].data.append(value)
        return value

    def scalar_argument(self, element, number):
        self.arguments.append(Argument(self.new_value(Type(element), "number"), number))
        return self.arguments[-1].value

    def buffer(self, element, count, prefix="in", contents="random"):
        value = self.new_value(Type(f"!tt.ptr<{element}>"), prefix)
        self.arguments.append(Argument(value, 0, element, count, contents, value.name[1:]))
        return value

    def alias(self, buffer):
        original = next(argument for argument in self.arguments if argument.value == buffer)
        self.arguments.append(replace(original, value=self.new_value(buffer.type, "alias")))
        return self.arguments[-1].value

    def constant(self, type, number):
        if type.element == "i1":
            text = "true" if number else "false"
        else:
            text = str(number) if type.element in INTEGERS else f"{number:e}"
        if type.shape:
            return self.op(type, f"arith.constant dense<{text}> : {type}")
        return self.op(type, f"arith.constant {text}" + ("" if type.element == "i1" else f" : {type}"))

    def apply(self, name, *operands):
        """An op whose operands and result have one type. Python numbers become constants."""
        type = next(operand.type for operand in operands if isinstance(operand, Value))
        operands = [x if isinstance(x, Value) else self.constant(type, x) for x in operands]
        return self.op(type, f"{name if '.' in name else 'arith.' + name} {listed(operands)} : {type}")

    def compare(self, predicate, left, right):
        right = right if isinstance(right, Value) else self.constant(left.type, right)
        name = "cmpf" if left.type.element in FLOATS else "cmpi"
        return self.op(left.type.of("i1"), f"arith.{name} {predicate}, {left}, {right} : {left.type}")

    def select(self, condition, yes, no):
        types = f"{condition.type}, {yes.type}" if condition.type.shape else yes.type
        return self.op(yes.type, f"arith.select {condition}, {yes}, {no} : {types}")

    def cast(self, name, value, element):
        type = value.type.of(element)
        return self.op(type, f"arith.{name} {value} : {value.type} to {type}")

    def change(self, name, value, type, attributes=""):
        return self.op(type, f"tt.{name} {value}{attributes} : {value.type} -> {type}")

    def splat(self, value, shape):
        return self.change("splat", value, value.type.shaped(shape)) if shape else value

    def expand(self, value, axis):
        shape = value.type.shape
        type = value.type.shaped((*shape[:axis], 1, *shape[axis:]))
        return self.change("expand_dims", value, type, f" {{axis = {axis} : i32}}")

    def broadcast(self, value, shape):
        return (
            value if value.type.shape == shape else self.change("broadcast", value, value.type.shaped(shape))
        )

    def along(self, vector, shape, axis):
        """Repeats a vector over the other axes of `shape`."""
        for other in range(len(shape)):
            vector = vector if other == axis else self.expand(vector, other)
        return self.broadcast(vector, shape)

    def arange(self, count, start=0):
        type = Type("i32", (count,))
        return self.op(type, f"tt.make_range {{end = {start + count} : i32, start = {start} : i32}} : {type}")

    def add_pointer(self, pointer, offset):
        pointer = pointer if pointer.type.shape else self.splat(pointer, offset.type.shape)
        return self.op(pointer.type, f"tt.addptr {pointer}, {offset} : {pointer.type}, {offset.type}")


def all_ops(ops):
    for op in ops:
        yield op
        for part in op.parts:
            if isinstance(part, list):
                yield from all_ops(part)


class Listing:
    """The text of a program without the effects in `dropped`, with the uses in `replaced` redirected, and
    with nothing dead."""

    def __init__(self, program, dropped=frozenset(), replaced=None):
        self.program, self.dropped, self.replaced = program, dropped, replaced or {}
        self.used = set()
        self.lines = self._region(program.inputs + program.scopes[0].ops)
        self.arguments = [argument for argument in program.arguments if argument.value.name in self.used]

    def _final(self, match):
        name = match[0]
        while name in self.replaced:
            name = self.replaced[name]
        self.used.add(name)
        return name

    def _is_live(self, op):
        if any(result.name in self.used for result in op.results):
            return True
        return any(inner.has_effect and inner not in self.dropped for inner in all_ops([op]))

    def _region(self, ops, ends_in_terminator=False):
        lines = []
        for op in reversed(ops):
            if self._is_live(op) or (ends_in_terminator and op is ops[-1]):
                lines[:0] = self._op(op)
        return ["  " + line for line in lines]

    def _op(self, op):
        lines = []
        for part in reversed(op.parts):
            if isinstance(part, list):
                lines[:0] = self._region(part, ends_in_terminator=True)
            else:
                lines[:0] = re.sub(r"%[a-z]+\d+", self._final, part).split("\n")
        if op.results:
            lines[0] = f"{listed(op.results)} = {lines[0]}"
        return lines

    def text(self, name):
        parameters = listed(
            f"{argument.value}: {argument.value.type}"
            + (" {tt.divisibility = 16 : i32}" * bool(argument.element))
            for argument in self.arguments
        )
        body = "".join(f"  {line}\n" for line in self.lines)
        return f"module {{\n  tt.func public @{name}({parameters}) {{\n{body}    tt.return\n  }}\n}}\n"
