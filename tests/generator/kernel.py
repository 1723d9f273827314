"""Grows a kernel backwards from its stores: each rule asks for the operands that it needs."""

from . import arithmetic, control, memory, shapes
from .program import FLOATS, FP8, INTEGERS, Program, Type

LEAVES = {memory.load: 10, memory.window_load: 2, arithmetic.from_indices: 6, arithmetic.constant: 2}
RULES = {
    arithmetic.integer_op: 30,
    arithmetic.float_op: 30,
    arithmetic.function: 8,
    arithmetic.comparison: 25,
    arithmetic.selection: 5,
    arithmetic.conversion: 10,
    arithmetic.bitcast: 1,
    shapes.repetition: 6,
    shapes.reshape: 2,
    shapes.transposition: 4,
    shapes.interleaving: 1,
    shapes.split: 1,
    shapes.gather: 1,
    shapes.histogram: 8,
    shapes.reduction: 10,
    shapes.scan: 3,
    shapes.dot: 40,
    memory.load: 3,
    memory.update: 2,
    memory.exchange: 1,
    control.for_loop: 4,
    control.tiled_loop: 1,
    control.while_loop: 1,
    control.branch: 2,
}
NEVER_PACKED = {
    shapes.dot,
    shapes.histogram,
    shapes.gather,
    memory.window_load,
    memory.update,
    memory.exchange,
    control.tiled_loop,
    control.while_loop,
}
ELEMENTS = ("i1", *INTEGERS, *FLOATS, *FP8, "i32", "i32", "f32", "f32", "f32", "f32", "f16")
MOST_DEPTH = 6


class Kernel(Program):
    def __init__(self, seed):
        super().__init__(seed)
        self.name = f"generated_{seed}"
        self.shapes = [shapes.some_shape(self) for _ in range(2)]
        self.elements = [self.choose(*ELEMENTS) for _ in range(3)]
        # Each kernel leaves some rules out and favours others, so that rare neighbours meet.
        self.rules = {rule: weight * self.choose(0, 1, 1, 4) for rule, weight in RULES.items()}
        self.rules[memory.load] = RULES[memory.load]
        self.rules[arithmetic.selection] = RULES[arithmetic.selection]
        self.leaves = LEAVES
        if self.is_flat and self.chance(0.8):
            self.rules = {rule: weight for rule, weight in self.rules.items() if rule not in NEVER_PACKED}
            self.leaves = {rule: weight for rule, weight in LEAVES.items() if rule not in NEVER_PACKED}
        self.depth = 0
        for _ in range(self.between(1, 4)):
            self.budget = self.choose(2, 5, 8, 14)
            self.statement()
        if self.is_flat and self.chance(0.3):
            self.budget = 5
            memory.update_at_the_end(self, self.some_type())

    def some_type(self):
        return Type(self.choose(*self.elements), self.choose(*self.shapes))

    def value(self, type):
        is_leaf = self.budget <= 0 or self.depth >= MOST_DEPTH or self.chance(0.08 * self.depth)
        known = self.visible(type)
        if known and self.depth and self.chance(0.7 if is_leaf else 0.15):
            return self.choose(*known, *known[-2:])
        rules, value = self.leaves if is_leaf else self.rules, None
        self.budget -= not is_leaf
        self.depth += 1
        while value is None:
            value = self.random.choices(list(rules), list(rules.values()))[0](self, type)
        self.depth -= 1
        return self.offer(value)

    def statement(self):
        type = self.some_type()
        if self.chance(0.04 if self.is_flat else 0.12):
            memory.accumulate(self, type.shape)
        elif memory.fits_window(type) and self.chance(0.04 if self.is_flat else 0.2):
            memory.window_store(self, self.value(type))
        else:
            memory.store(self, self.value(type))

    def fresh_input(self, type):
        """A value that every op can see."""
        with self.region() as ops:
            value = memory.plain_load(self, type)
        self.inputs += ops
        return value
