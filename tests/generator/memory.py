"""Loads, stores and atomics. Each has a buffer of its own, sized to what it can reach."""

import math

from .arithmetic import resized, some_number
from .indices import (
    Index,
    block_index,
    fixed,
    index_mask,
    own_index,
    program_number,
    scalar_index,
    uniform,
    vector_index,
)
from .program import BITS, FLOATS, FP8, INTEGERS, Type, listed, types_of

MOST_BUFFER_ELEMENTS = 1 << 15
DESCRIPTOR_ALIGNMENT_BITS = 128


def some_mask(p, shape):
    return index_mask(p, shape) if p.chance(0.7) else p.value(Type("i1", shape))


def pointers(p, buffer, index):
    shape = index.type.shape
    if shape and p.chance(0.25):  # in two steps, as in `base + rows[:, None] * stride + columns[None, :]`
        axis = p.between(0, len(shape) - 1)
        part = vector_index(p, shape[axis]).value
        buffer = p.along(p.add_pointer(buffer, part), shape, axis)
        index = p.apply("subi", index, p.along(part, shape, axis))
    if p.chance(0.2):
        index = p.cast("extsi", index, "i64")
    if p.chance(0.2):  # out of the buffer and back
        detour = p.between(-50, 50)
        buffer, index = (
            p.add_pointer(buffer, uniform(p, detour, buffer.type.shape)),
            p.apply("subi", index, detour),
        )
    return p.add_pointer(buffer, index)


def read(p, type, pointer, *mask_and_other):
    return p.op(type, f"tt.load {listed([pointer, *mask_and_other])} : {pointer.type}")


def write(p, pointer, value, *mask):
    p.effect(f"tt.store {listed([pointer, value, *mask])} : {pointer.type}")


def plain_load(p, type):
    if type.element == "i1":
        return p.compare("slt", plain_load(p, type.of("i8")), 0)
    buffer = p.buffer(type.element, type.size)
    if not type.shape:
        return read(p, type, buffer)
    flat = read(p, type.shaped([type.size]), p.add_pointer(buffer, p.arange(type.size)))
    return flat if flat.type == type else p.change("reshape", flat, type)


def load(p, type):
    if type.element == "i1":
        return None
    if p.chance(0.12):
        most = p.between(0, 200)
        index = Index(p.apply("remui", p.value(type.of("i32")), most + 1), 0, most)
    else:
        index = block_index(p, type.shape)
    offset = p.apply("subi", index.value, index.least) if index.least < 0 else index.value
    count = index.most - min(index.least, 0) + 1
    mask = some_mask(p, type.shape) if p.chance(0.4) else None
    if count > MOST_BUFFER_ELEMENTS or p.chance(0.25):  # only the mask keeps it in bounds
        count = min(p.between(count // 2 + 1, count), MOST_BUFFER_ELEMENTS)
        inside = p.compare("slt", offset, uniform(p, count, type.shape))
        mask = p.apply("andi", mask, inside) if mask else inside
    pointer = pointers(p, p.buffer(type.element, count), offset)
    if p.chance(0.06):
        other = pointers(p, p.buffer(type.element, count), offset)
        pointer = p.select(some_mask(p, p.choose(type.shape, ())), pointer, other)
    if not mask:
        return read(p, type, pointer)
    return read(
        p,
        type,
        pointer,
        mask,
        p.value(type) if p.chance(0.2) else p.constant(type, some_number(p, type.element)),
    )


def own_pointers(p, type, prefix="out"):
    index, count = own_index(p, type.shape)
    return pointers(p, p.buffer(type.element, count, prefix), index)


def aliased_pointers(p, type):
    """The same places twice, perhaps through two arguments."""
    index, count = own_index(p, type.shape)
    buffer = p.buffer(type.element, count, "inout")
    pointer = pointers(p, buffer, index)
    return pointer, pointers(p, p.alias(buffer), index) if p.chance(0.4) else pointer


def store(p, value):
    value = resized(p, value, "i8") if value.type.element == "i1" else value
    mask = [some_mask(p, value.type.shape)] if p.chance(0.3) else []
    write(p, own_pointers(p, value.type), value, *mask)


def update(p, type):
    """Loads and then overwrites the same places. What it loaded stays in use."""
    if type.element == "i1":
        return None
    source, pointer = aliased_pointers(p, type)
    old = p.offer(read(p, type, source))
    new = p.value(type)
    if type.element not in FP8 and p.chance(0.8):
        new = p.apply(
            p.choose("addf", "mulf") if type.element in FLOATS else p.choose("addi", "xori"), old, new
        )
    mask = [some_mask(p, type.shape)] if p.chance(0.3) else []
    # On a GPU, the thread that loads an element need not be the one that stores it.
    p.effect(f"gpu.barrier\ntt.store {listed([pointer, new, *mask])} : {pointer.type}\ngpu.barrier")
    return read(p, type, source) if p.chance(0.3) else old


def update_at_the_end(p, type):
    """As a kernel ends that works in place."""
    type = type if type.element in (*INTEGERS, *FLOATS) else type.of("f32")
    pointer = own_pointers(p, type, "inout")
    new = p.apply("addf" if type.element in FLOATS else "addi", read(p, type, pointer), p.value(type))
    mask = [some_mask(p, type.shape)] if p.chance(0.3) else []
    p.effect(f"gpu.barrier\ntt.store {listed([pointer, new, *mask])} : {pointer.type}")


def atomic(p, kind, pointer, value, mask):
    operands = [pointer, value, mask]
    text = f"tt.atomic_rmw {kind}, {p.choose('relaxed', 'acq_rel')}, gpu, {listed(operands)}"
    return p.emit([value.type], f"{text} : ({types_of(operands)}) -> {value.type}", has_effect=True)[0]


def accumulate(p, shape):
    """Atomics on shared places, whose order cannot matter: the floats are small whole numbers."""
    element, count = p.choose("i32", "i32", "i64", "f32", "f64"), p.choose(1, 3, 16, 100)
    if element in INTEGERS:
        kind, value = (
            p.choose("add", "and", "or", "xor", "max", "min", "umax", "umin"),
            p.value(Type(element, shape)),
        )
    else:
        kind, value = "fadd", p.cast("sitofp", p.apply("remsi", p.value(Type("i32", shape)), 4), element)
    index = block_index(p, shape).value if p.chance(0.6) else p.value(Type("i32", shape))
    buffer = p.buffer(element, count, "total", "zeros" if kind == "fadd" else "random")
    mask = some_mask(p, shape) if p.chance(0.5) else p.constant(Type("i1", shape), 1)
    atomic(p, kind, pointers(p, buffer, p.apply("remui", index, count)), value, mask)


def exchange(p, type):
    """An atomic on places that nobody else has, so that what it returns is certain."""
    if type.element not in ("i32", "i64"):
        return None
    value, everywhere = p.value(type), p.constant(type.of("i1"), 1)
    return atomic(p, p.choose("exch", "add", "max"), own_pointers(p, type, "inout"), value, everywhere)


class Window:
    """A tensor that is about as large as a block, or twice that, and a place in it that may overhang."""

    def __init__(self, p, type, is_descriptor, is_written):
        self.p, self.type = p, type
        rank = len(type.shape)
        unit = DESCRIPTOR_ALIGNMENT_BITS // BITS[type.element] if is_descriptor else 1
        self.sides = [p.choose(side, 2 * side, p.between(1, 2 * side)) for side in type.shape]
        if is_written:
            self.sides[-1] += -self.sides[-1] % unit
        self.order = (
            p.shuffled(range(rank)) if not is_descriptor and p.chance(0.3) else [*reversed(range(rank))]
        )
        self.strides, span = [0] * rank, 1
        for axis in self.order:
            self.strides[axis] = span
            span *= self.sides[axis] + p.choose(0, 0, 3)
            span += -span % unit
        self.base = p.buffer(
            type.element, span * (math.prod(p.grid) if is_written else 1), "out" if is_written else "in"
        )
        if is_written:
            self.base = p.add_pointer(self.base, p.apply("muli", program_number(p), span))
        self.offsets = [
            self._offset(axis, unit if axis == rank - 1 else 1, is_written) for axis in range(rank)
        ]

    def _offset(self, axis, unit, is_written):
        p = self.p
        if is_written or p.chance(0.5):
            return fixed(
                p, p.choose(0, 0, p.between(0 if is_written else -3, self.sides[axis]) // unit * unit)
            )
        return p.apply("muli", p.apply("remui", scalar_index(p).value, 3), self.type.shape[axis])

    def _numbers(self, numbers, element):
        return listed(self.p.constant(Type(element), number) for number in numbers)

    def block_pointer(self):
        p, type = self.p, Type(f"!tt.ptr<{self.type}>")
        steps = [p.choose(0, 0, 1, 16) for _ in self.offsets]
        starts = [p.apply("subi", offset, step) for offset, step in zip(self.offsets, steps, strict=True)]
        lists = f"[{self._numbers(self.sides, 'i64')}], [{self._numbers(self.strides, 'i64')}]"
        order = f"{{order = array<i32: {listed(self.order)}>}}"
        made = p.op(
            type, f"tt.make_tensor_ptr {self.base}, {lists}, [{listed(starts)}] {order} : <{self.type}>"
        )
        return self.advance(made, steps)

    def advance(self, pointer, steps):
        return self.p.op(
            pointer.type, f"tt.advance {pointer}, [{self._numbers(steps, 'i32')}] : <{self.type}>"
        )

    def load(self, pointer):
        padding = 2 if self.type.element in FLOATS and self.p.chance(0.1) else 1  # NaN or zero
        attributes = f"{{{self.checked_axes()}, padding = {padding} : i32}}"
        return self.p.op(self.type, f"tt.load {pointer} {attributes} : {pointer.type}")

    def descriptor(self):
        block = str(self.type).replace("xi", "xsi")
        lists = f"[{self._numbers(self.sides, 'i32')}], [{self._numbers(self.strides, 'i64')}]"
        text = f"tt.make_tensor_descriptor {self.base}, {lists} : <{self.type.element}>, <{block}>"
        return self.p.op(Type(f"!tt.tensordesc<{block}>"), text)

    def checked_axes(self):
        return f"boundaryCheck = array<i32: {listed(range(len(self.sides)))}>"


def fits_window(p, type):
    return (
        0 < len(type.shape) <= 3 and type.element != "i1" and (not p.is_for_compiler or fits_descriptor(type))
    )


def fits_descriptor(type):
    is_wide_enough = type.shape[-1] * BITS[type.element] >= DESCRIPTOR_ALIGNMENT_BITS
    return len(type.shape) >= 2 and max(type.shape) <= 256 and is_wide_enough


def window_load(p, type):
    if not fits_window(p, type):
        return None
    if fits_descriptor(type) and (p.is_for_compiler or p.chance(0.5)):
        window = Window(p, type, is_descriptor=True, is_written=False)
        source = window.descriptor()
        return p.op(type, f"tt.descriptor_load {source}[{listed(window.offsets)}] : {source.type} -> {type}")
    window = Window(p, type, is_descriptor=False, is_written=False)
    return window.load(window.block_pointer())


def window_store(p, value):
    if fits_descriptor(value.type) and (p.is_for_compiler or p.chance(0.5)):
        window = Window(p, value.type, is_descriptor=True, is_written=True)
        target = window.descriptor()
        p.effect(
            f"tt.descriptor_store {target}[{listed(window.offsets)}], {value} : {types_of([target, value])}"
        )
    else:
        window = Window(p, value.type, is_descriptor=False, is_written=True)
        target = window.block_pointer()
        p.effect(f"tt.store {target}, {value} {{{window.checked_axes()}}} : {target.type}")
