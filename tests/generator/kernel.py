"""Grows a kernel backwards from its stores: each rule asks for the operands that it needs."""

from . import arithmetic, control, memory, shapes
from .program import FLOATS, FP8, INTEGERS, Listing, Program, Type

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
WITHOUT_FP8 = ("sm_75", "sm_80", "sm_86")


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
        if self.is_for_compiler and self.chance(0.12):
            self.favour_products()
        if self.is_flat and self.chance(0.8):
            self.rules = {rule: weight for rule, weight in self.rules.items() if rule not in NEVER_PACKED}
            self.leaves = {rule: weight for rule, weight in LEAVES.items() if rule not in NEVER_PACKED}
        self.depth = 0
        for _ in range(self.between(1, 1 if self.is_for_compiler else 4)):
            self.budget = self.choose(2, 5, 8, 14)
            self.statement()
        if self.is_flat and self.chance(0.3):
            self.budget = 5
            memory.update_at_the_end(self, self.some_type())
        if self.target in WITHOUT_FP8 and "f8E" in Listing(self).text(self.name):
            self.target = "sm_89"

    def favour_products(self):
        """Dots in loops, which the compiler pipelines, are rare among small shapes."""
        self.shapes = [self.choose((16 * self.warps, 16), (16 * self.warps, 16), (16, 32))]
        self.elements = [self.choose("f32", "f32", "f32", "f32", "f16", "i32")]
        self.rules |= {shapes.dot: 40, control.for_loop: 60}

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
        elif memory.fits_window(self, type) and self.chance(0.04 if self.is_flat else 0.2):
            memory.window_store(self, self.value(type))
        else:
            memory.store(self, self.value(type))

    def fresh_input(self, type):
        """A value that every op can see."""
        with self.region() as ops:
            value = memory.plain_load(self, type)
        self.inputs += ops
        return value
