"""Rules for ops that move elements, and for those that work across them."""

import math
from functools import partial

from .arithmetic import without_nan
from .memory import load
from .program import BITS, FLOATS, FP8, INTEGERS, Type, listed, types_of

MOST_AXES = 4


def some_shape(p):
    if p.is_flat:
        return p.choose(
            (), (4,), (16,), (64,), (128,), (512,), (1, 64), (4, 32), (16, 8), (2, 256), (2, 2, 16)
        )
    sides = {
        0: [],
        1: [1, 2, 8, 16, 32, 64, 128, 256, 1024, 2048],
        2: [1, 2, 4, 8, 16, 16, 16, 32, 32, 32, 64],
        3: [1, 2, 2, 4, 8, 16],
        4: [1, 2, 4],
    }
    if p.chance(0.04):
        shape = p.choose((8192,), (128, 64), (64, 128), (4, 2048), (2, 32, 16), (2, 16, 64))
    else:
        rank = p.choose(0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4)
        shape = tuple(p.choose(*sides[rank]) for _ in range(rank))
    return shape if math.prod(shape) <= p.most_elements else some_shape(p)


def with_side(type, axis, *sides):
    """`type`, with `sides` in the place of one axis."""
    return type.shaped((*type.shape[:axis], *sides, *type.shape[axis + 1 :]))


def some_axis(p, type):
    return p.between(0, len(type.shape) - 1)


def repetition(p, type):
    if not type.shape:
        return None
    if len(type.shape) == 1 or p.chance(0.15):
        return p.splat(p.value(type.shaped(())), type.shape)
    axis = some_axis(p, type)
    return p.broadcast(p.expand(p.value(with_side(type, axis)), axis), type.shape)


def reshape(p, type):
    if not type.shape:
        return None
    shape = [1] * p.between(1, 3)
    for _ in range(type.size.bit_length() - 1):
        shape[p.between(0, len(shape) - 1)] *= 2
    return p.change("reshape", p.value(type.shaped(shape)), type)


def transposition(p, type):
    if len(type.shape) < 2:
        return None
    order = p.shuffled(range(len(type.shape))) if len(type.shape) > 2 else [1, 0]
    source = type.shaped(type.shape[order.index(axis)] for axis in range(len(order)))
    return p.change("trans", p.value(source), type, f" {{order = array<i32: {listed(order)}>}}")


def interleaving(p, type):
    if not type.shape or type.shape[-1] == 1 or len(type.shape) == MOST_AXES:
        return None
    half = with_side(type, len(type.shape) - 1, type.shape[-1] // 2)
    pairs = half.shaped((*half.shape, 2))
    joined = p.op(pairs, f"tt.join {p.value(half)}, {p.value(half)} : {half} -> {pairs}")
    return p.change("reshape", joined, type)


def split(p, type):
    if not 0 < len(type.shape) < MOST_AXES or type.size * 2 > p.most_elements:
        return None
    pairs = p.value(type.shaped((*type.shape, 2)))
    halves = p.emit([type, type], f"tt.split {pairs} : {pairs.type} -> {type}")
    return p.choose(*map(p.offer, halves))


def gather(p, type):
    if not type.shape or type.element == "i1":
        return None
    axis = some_axis(p, type)
    source = with_side(type, axis, type.shape[axis] * p.choose(1, 1, 2, 4))
    if source.size > p.most_elements:
        return None
    places = p.apply("andi", p.value(type.of("i32")), source.shape[axis] - 1)
    signature = f"({source}, {places.type}) -> {type}"
    return p.op(type, f"tt.gather {p.value(source)}[{places}] {{axis = {axis} : i32}} : {signature}")


def histogram(p, type):
    if type.element != "i32" or len(type.shape) != 1 or not 32 <= type.size <= 256:
        return None
    values = p.apply("andi", p.value(Type("i32", (p.choose(128, 256),))), type.size - 1)
    return p.change("histogram", values, type)


def simple_combiner(p, element):
    if element in FLOATS:
        name = p.choose("addf", "addf", "addf", "maxnumf", "minnumf", "maximumf", "minimumf", "mulf")
    elif element == "i1":
        name = p.choose("andi", "ori", "xori")
    else:
        name = p.choose("addi", "addi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui")
    return lambda a, b: [p.apply(name, *p.shuffled([a[0], b[0]]))]


def best_and_place(p, element):
    """As argmax and argmin do, with ties going to the lower place."""
    better, equal = (p.choose("ogt", "olt"), "oeq") if element in FLOATS else (p.choose("sgt", "ult"), "eq")

    def combine(a, b):
        wins_tie = p.apply("andi", p.compare(equal, a[0], b[0]), p.compare("slt", a[1], b[1]))
        wins = p.apply("ori", p.compare(better, a[0], b[0]), wins_tie)
        return [p.select(wins, x, y) for x, y in zip(a, b, strict=True)]

    return combine


def recurrence(p, element):
    """Composes two steps of x = factor * x + term, which do not commute."""
    add, multiply = ("addf", "mulf") if element in FLOATS else ("addi", "muli")
    return lambda a, b: [p.apply(add, p.apply(multiply, a[0], b[1]), b[0]), p.apply(multiply, a[1], b[1])]


def combination(p, name, source, axis, shape, attributes=""):
    operands, element = [p.value(source)], source.element
    if element == "i1" or p.chance(0.7):
        combine = simple_combiner(p, element)
    elif name == "scan" and p.chance(0.7):
        operands.append(p.value(source))
        combine = recurrence(p, element)
    else:
        operands = [without_nan(p, operands[0]), p.along(p.arange(source.shape[axis]), source.shape, axis)]
        combine = best_and_place(p, element)
    a, b = ([p.new_value(x.type.shaped(())) for x in operands] for _ in range(2))
    with p.region() as body:
        results = combine(a, b)
        p.emit([], f"tt.{name}.return {listed(results)} : {types_of(results)}")
    types = [operand.type.shaped(shape) for operand in operands]
    head = f'"tt.{name}"({listed(operands)}) <{{axis = {axis} : i32{attributes}}}> ({{\n'
    head += f"^bb0({listed(f'{x}: {x.type}' for x in a + b)}):"
    results = p.emit(types, head, body, f"}}) : ({types_of(operands)}) -> ({listed(types)})")
    return p.choose(*(result for result in map(p.offer, results) if result.type == types[0]))


def reduction(p, type):
    side = p.choose(1, 2, 4, 8, 16, 32, 64, 128, 512)
    if type.element in FP8 or len(type.shape) == MOST_AXES or type.size * side > p.most_elements:
        return None
    axis = p.between(0, len(type.shape))
    source = type.shaped((*type.shape[:axis], side, *type.shape[axis:]))
    return combination(p, "reduce", source, axis, type.shape)


def scan(p, type):
    if not type.shape or type.element not in INTEGERS + FLOATS:
        return None
    return combination(
        p, "scan", type, some_axis(p, type), type.shape, f", reverse = {p.choose('true', 'false')}"
    )


def dot(p, type):
    factors = {"f32": ("f32", "f32", "f16", "bf16", *FP8), "f16": ("f16",), "i32": ("i8",), "f64": ("f64",)}
    if type.element not in factors or len(type.shape) not in (2, 3) or min(type.shape[-2:]) < 16:
        return None
    element = p.choose(*factors[type.element])
    depth = p.choose(32, 64) if BITS[element] == 8 else p.choose(16, 32, 64)
    if p.is_for_compiler:
        depth = 32 if BITS[element] == 8 else 16
    *batch, rows, columns = type.shape
    factor = partial(load, p) if element == "f64" else p.value  # Triton 3.6 aborts on widened f64 factors
    left, right = (factor(Type(element, (*batch, *sides))) for sides in [(rows, depth), (depth, columns)])
    start = p.value(type) if p.chance(0.6) else p.constant(type, 0)
    precision = p.choose("", ", inputPrecision = tf32") if element == "f32" else ""
    return p.op(type, f"tt.dot {left}, {right}, {start}{precision} : {left.type} * {right.type} -> {type}")
