"""Index arithmetic whose bounds are known, and masks made from it."""

import math
from typing import NamedTuple

from .program import Type, Value, listed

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


def flat_index(p, shape):
    """Counts through the block, and mostly on through the grid."""
    total, stride = None, p.choose(1, 1, 1, 1, 2, 3)
    for axis in reversed(range(len(shape))):
        if not total or p.chance(0.7):
            count = Index(p.along(p.arange(shape[axis]), shape, axis), 0, shape[axis] - 1)
            total = added(p, total, scaled(p, count, stride)) if total else scaled(p, count, stride)
            stride *= shape[axis]
    first = scaled(p, program_id(p, 0) if p.chance(0.8) else scalar_index(p), stride)
    return added(p, total, first._replace(value=p.splat(first.value, shape)))


def coordinate(p, flat):
    """Like `flat // 48 % 7`."""
    value, least, most = flat
    shape, sign = value.type.shape, p.choose("si", "si", "ui") if least >= 0 else "si"
    divisor, side = (p.choose(1, 2, 7, 16, 24, 49, 64, p.between(9, 300)) for _ in range(2))
    if p.chance(0.6):
        if divisor & (divisor - 1) == 0 and p.chance(0.5):
            value = p.apply(f"shr{sign}", value, divisor.bit_length() - 1)
        else:
            value = p.apply(f"div{sign}", value, uniform(p, divisor, shape))
        least, most = least // divisor, -(-most // divisor)
        if most < 300 and p.chance(0.3):
            return Index(value, least, most)
    if side & (side - 1) == 0 and p.chance(0.5):
        return Index(p.apply("andi", value, side - 1), 0, side - 1)
    return Index(
        p.apply(f"rem{sign}", value, uniform(p, side, shape)), 1 - side if least < 0 else 0, side - 1
    )


def looked_up(p, index):
    """Numbers that are loaded through `index`, as an embedding's rows are."""
    shape, element = index.value.type.shape, p.choose("i32", "i64")
    table = p.buffer(element, index.most - index.least + 1, "rows", "small")
    operands = [p.add_pointer(table, p.apply("subi", index.value, index.least))]
    if p.chance(0.4):
        operands += [index_mask(p, shape), p.constant(Type(element, shape), p.between(-9, 9))]
    rows = p.op(Type(element, shape), f"tt.load {listed(operands)} : {operands[0].type}")
    return Index(rows if element == "i32" else p.cast("trunci", rows, "i32"), -9, 9)


def chosen(p, one, other):
    condition = p.compare(p.choose("eq", "ne", *ORDERINGS), one.value, p.between(one.least, one.most))
    return Index(
        p.select(condition, one.value, other.value), min(one.least, other.least), max(one.most, other.most)
    )


def unflattened(p, shape):
    flat, total = flat_index(p, shape), None
    for _ in range(p.choose(1, 1, 2, 3)):
        term = coordinate(p, flat if p.chance(0.8) else flat_index(p, shape))
        term = looked_up(p, term) if p.chance(0.15) else term
        term = bent(p, term) if p.chance(0.15) else term
        term = chosen(p, term, p.choose(scaled(p, term, 1), coordinate(p, flat))) if p.chance(0.15) else term
        term = scaled(p, term, p.choose(1, 1, 1, 2, -1, p.between(3, 30)))
        total = added(p, total, term) if total else term
    total = widened(p, total) if p.chance(0.1) else total
    return coordinate(p, total) if p.chance(0.15) else total


def block_index(p, shape):
    if p.is_flat and shape and p.chance(0.7):
        return unflattened(p, shape)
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
        if shape and p.chance(0.3 if p.is_flat else 0.8)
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


def own_flat_index(p, shape):
    """The grid's elements in rows of any length, which may have gaps between them or be transposed."""
    size, side = math.prod(shape), p.choose(2, 16, 49, p.between(9, 300))
    flat = p.splat(p.apply("muli", program_number(p), size), shape)
    for axis in range(len(shape)):
        flat = p.apply(
            "addi",
            flat,
            p.apply("muli", p.along(p.arange(shape[axis]), shape, axis), math.prod(shape[axis + 1 :])),
        )
    rows = -(-size * math.prod(p.grid) // side)
    down, across = p.choose((side + 3, 1), (side + 3, 1), (2 * side, 2), (1, rows))
    row, column = p.apply("divsi", flat, side), p.apply("remsi", flat, side)
    return p.apply(
        "addi", p.apply("muli", row, down), p.apply("muli", column, across)
    ), rows * down + side * across


def own_index(p, shape):
    """Differs in every lane of every program. Also returns how many places the programs span together."""
    if p.is_flat and shape and p.chance(0.4):
        return own_flat_index(p, shape)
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
