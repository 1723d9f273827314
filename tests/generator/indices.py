"""Index arithmetic whose bounds are known, and masks made from it."""

import math
from typing import NamedTuple

from .program import Type, Value

ORDERINGS = ("slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


class Index(NamedTuple):
    value: Value
    least: int
    most: int


def fixed(p, number):
    """A scalar that is either compiled in or passed as an argument."""
    return p.scalar_argument("i32", number) if p.chance(0.3) else p.constant(Type("i32"), number)


def uniform(p, number, shape):
    return p.splat(fixed(p, number), shape) if p.chance(0.5) else p.constant(Type("i32", shape), number)


def program_id(p, axis):
    return Index(p.op(Type("i32"), f"tt.get_program_id {'xyz'[axis]} : i32"), 0, p.grid[axis] - 1)


def program_number(p):
    number = program_id(p, 2 if p.grid[2] > 1 else 1 if p.grid[1] > 1 else 0).value
    for axis in (1, 0):
        if p.grid[axis + 1] > 1:
            side = p.op(Type("i32"), f"tt.get_num_programs {'xyz'[axis]} : i32")
            number = p.apply("addi", p.apply("muli", number, side), program_id(p, axis).value)
    return number


def scalar_index(p):
    counters = [index for scope in p.scopes for index in scope.indices]
    if counters and p.chance(0.6):
        return p.choose(*counters)
    if p.chance(0.6):
        return program_id(p, p.choose(0, 0, 1, 2))
    number = p.between(-8, 40)
    return Index(fixed(p, number), number, number)


def scaled(p, index, factor):
    value = p.apply("muli", *p.shuffled([index.value, uniform(p, factor, index.value.type.shape)]))
    return Index(value, *sorted((index.least * factor, index.most * factor)))


def added(p, left, right):
    return Index(p.apply("addi", left.value, right.value), left.least + right.least, left.most + right.most)


def bent(p, index):
    """One more op, after which the index may or may not be strided."""
    value, least, most = index
    number = p.choose(1, 2, 3, 4, 8, 16, p.between(1, 70), max(most + p.between(-1, 2), 1))
    operand = uniform(p, number, value.type.shape)
    shift, ones = number % 3 + 1, 2 ** max(most, number).bit_length() - 1
    ways = [
        ("remsi", operand, 1 - number if least < 0 else 0, number - 1),
        ("remui", operand, 0, number - 1),
        ("divsi", operand, least // number, -(-most // number)),
        ("andi", operand, 0, number),
        ("minsi", operand, min(least, number), min(most, number)),
        ("maxsi", operand, max(least, number), max(most, number)),
        ("subi", operand, least - number, most - number),
        ("shrsi", shift, least >> shift, most >> shift),
        ("shli", 1, least * 2, most * 2),
    ]
    if least >= 0:
        ways += [("xori", operand, 0, ones), ("ori", operand, 0, ones), ("divui", operand, 0, most // number)]
    name, operand, least, most = p.choose(*ways)
    return Index(p.apply(name, value, operand), least, most)


def vector_index(p, count):
    start = p.choose(0, 0, 0, p.between(0, 9))
    index = Index(p.arange(count, start), start, start + count - 1)
    if p.chance(0.6):
        first = scaled(p, scalar_index(p), p.choose(1, count, count, -1))
        index = added(p, index, first._replace(value=p.splat(first.value, (count,))))
    return bent(p, index) if p.chance(0.3) else index


def axis_index(p, shape, axis):
    index = vector_index(p, shape[axis])
    return index._replace(value=p.along(index.value, shape, axis))


def widened(p, index):
    """The same numbers, by way of 64-bit arithmetic."""
    wide, far = p.cast("extsi", index.value, "i64"), p.choose(5, 2**31, 2**40)
    return index._replace(value=p.cast("trunci", p.apply("subi", p.apply("addi", wide, far), far), "i32"))


def block_index(p, shape):
    if not shape:
        return bent(p, scalar_index(p)) if p.chance(0.3) else scalar_index(p)
    axes = p.shuffled(range(len(shape))) if p.chance(0.3) else reversed(range(len(shape)))
    total, stride = None, p.choose(1, 1, 1, 1, 1, 2, -1)
    for axis in axes:
        term = axis_index(p, shape, axis)
        term = term if stride == 1 else scaled(p, term, stride if p.chance(0.95) else 0)
        total = added(p, total, term) if total else term
        stride *= shape[axis] + p.choose(0, 0, 0, 1, 8)
    total = widened(p, total) if p.chance(0.05) else total
    return bent(p, total) if p.chance(0.15) else total


def index_mask(p, shape):
    """Like `rows < M`, or a few of those combined."""
    index = (
        axis_index(p, shape, p.between(0, len(shape) - 1))
        if shape and p.chance(0.8)
        else block_index(p, shape)
    )
    if p.chance(0.15):
        limit = block_index(p, shape).value
    else:
        limit = uniform(p, p.between(index.least - 1, index.most + 2), shape)
    mask = p.compare(p.choose("slt", "slt", "slt", "eq", "ne", *ORDERINGS), index.value, limit)
    if p.chance(0.4):
        return p.apply(p.choose("andi", "andi", "andi", "ori", "xori"), mask, index_mask(p, shape))
    return mask


def own_index(p, shape):
    """Differs in every lane of every program. Also returns how many places the programs span together."""
    first, stride = program_number(p), p.choose(1, 1, 1, 1, 2)
    total = p.constant(Type("i32", shape), p.choose(0, 0, 1))
    for axis in p.shuffled(range(len(shape))) if p.chance(0.3) else reversed(range(len(shape))):
        side = shape[axis]
        vector = p.arange(side)
        if p.chance(0.1):
            vector = p.apply("subi", side - 1, vector)
        elif p.chance(0.1):
            vector = p.apply("xori", vector, p.between(0, side - 1))
        elif p.chance(0.1):
            vector = p.apply("remsi", p.apply("addi", p.apply("muli", vector, p.choose(1, 5)), 3), side)
        term = p.along(p.apply("muli", vector, uniform(p, stride, (side,))), shape, axis)
        total = p.apply("addi", total, term)
        stride *= side + p.choose(0, 0, 0, 1)
    total = p.apply("addi", total, p.splat(p.apply("muli", first, stride), shape))
    return total, stride * math.prod(p.grid) + 1
