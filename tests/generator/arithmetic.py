"""Rules for elementwise ops. A rule makes a value of the given type, or returns None if it cannot."""

from .indices import ORDERINGS, block_index, index_mask
from .program import BITS, FLOATS, FP8, INTEGERS, Type

WIDE_FLOATS = ("f32", "f64")
FLOAT_PREDICATES = ("oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une")


def some_number(p, element):
    if element in INTEGERS:
        half = 2 ** (BITS[element] - 1)
        return p.choose(0, 1, -1, 2, 7, p.between(-100, 100), half - 1, -half, p.between(-half, half - 1))
    return p.between(0, 1) if element == "i1" else p.choose(0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 1.5, -3.0)


def constant(p, type):
    if type.element in ("i32", "i64", "f32") and p.chance(0.3):
        return p.splat(p.scalar_argument(type.element, some_number(p, type.element)), type.shape)
    return p.constant(type, some_number(p, type.element))


def from_indices(p, type):
    if type.element == "i1" and p.chance(0.3):
        operand = type.of(p.choose(*INTEGERS))
        limit = p.choose(constant, from_indices)(p, operand)
        return p.compare(p.choose("eq", "ne", *ORDERINGS), from_indices(p, operand), limit)
    if type.element == "i1":
        return index_mask(p, type.shape)
    if type.element not in INTEGERS:
        return None
    index = block_index(p, type.shape).value
    if p.chance(0.2):  # so that it wraps
        index = p.apply(p.choose("addi", "muli"), index, p.choose(2**31 - 9, 2**28, -(2**31) + 5))
    index = resized(p, index, type.element)
    if p.chance(0.4):  # structure meets a number from anywhere in the type's range
        name = p.choose("addi", "subi", "muli", "andi", "xori", "minsi", "maxsi", "minui", "maxui")
        index = p.apply(name, *p.shuffled([index, constant(p, type)]))
    return index


def resized(p, value, element):
    if BITS[element] == BITS[value.type.element]:
        return value
    is_wider = BITS[element] > BITS[value.type.element]
    return p.cast(p.choose("extsi", "extui") if is_wider else "trunci", value, element)


def without_nan(p, value):
    if value.type.element not in FLOATS:
        return value
    return p.select(p.compare("oeq", value, value), value, p.constant(value.type, 0))


def integer_op(p, type):
    if type.element == "i1":
        return p.apply(p.choose("andi", "ori", "xori"), p.value(type), p.value(type))
    if type.element not in INTEGERS:
        return None
    left, right = p.value(type), p.value(type)
    names = ["addi", "subi", "muli"] * 3 + ["andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui"]
    names += ["divsi", "divui", "remsi", "remui", "shli", "shrsi", "shrui", "math.absi"]
    name = p.choose(*names, *["tt.mulhiui"] * (BITS[type.element] >= 32))
    if name.startswith(("div", "rem")):  # by neither 0 nor -1
        is_safe = p.compare("ugt", p.apply("addi", right, 1), 1)
        right = p.select(is_safe, right, p.constant(type, 3))
    elif name.startswith("sh"):
        right = p.apply("andi", right, BITS[type.element] - 1)
    return p.apply(name, left) if name == "math.absi" else p.apply(name, left, right)


def float_op(p, type):
    if type.element not in FLOATS:
        return None
    names = ["addf", "subf", "mulf"] * 4 + ["minnumf", "maxnumf", "minimumf", "maximumf"]
    names += ["divf", "divf", "remf", "math.fma"] * (type.element in WIDE_FLOATS)
    names += ["tt.precise_divf"] * (type.element == "f32")
    name = p.choose(*names)
    return p.apply(name, *(p.value(type) for _ in range(3 if name == "math.fma" else 2)))


def function(p, type):
    if type.element not in FLOATS:
        return None
    value = p.value(type)
    if type.element not in WIDE_FLOATS or p.chance(0.1):
        return p.apply("math.absf", value)
    if p.chance(0.1):
        low, high = p.constant(type, p.choose(-1, 0)), p.constant(type, 2)
        nan = p.choose("none", "all")
        return p.op(type, f"tt.clampf {value}, {low}, {high}, propagateNan = {nan} : {type}")
    if p.chance(0.5):
        return p.apply("math." + p.choose("floor", "ceil", "exp", "exp2", "sin", "cos", "erf"), value)
    names = [
        "math.sqrt",
        "math.rsqrt",
        "math.log",
        "math.log2",
        *["tt.precise_sqrt"] * (type.element == "f32"),
    ]
    return p.apply(p.choose(*names), p.apply("math.absf", value) if p.chance(0.9) else value)


def comparison(p, type):
    if type.element != "i1":
        return None
    operand = type.of(p.choose(*INTEGERS, *FLOATS))
    predicates = FLOAT_PREDICATES if operand.element in FLOATS else ("eq", "ne", *ORDERINGS)
    return p.compare(p.choose(*predicates), p.value(operand), p.value(operand))


def selection(p, type):
    condition = p.value(type.of("i1") if p.chance(0.85) else Type("i1"))
    return p.select(condition, p.value(type), p.value(type))


def to_integer(p, type):
    if p.chance(0.6):
        return resized(p, p.value(type.of(p.choose("i1", *INTEGERS))), type.element)
    value, is_signed = without_nan(p, p.value(type.of(p.choose(*FLOATS)))), p.chance(0.7)
    value = p.apply("minnumf", p.apply("maxnumf", value, -120 * is_signed), 120)
    return p.cast("fptosi" if is_signed else "fptoui", value, type.element)


def to_float(p, type):
    source = p.choose("i1", *INTEGERS, *FP8, *FLOATS, *FLOATS)
    if source in FP8:
        return None if type.element == "f64" else p.change("fp_to_fp", p.value(type.of(source)), type)
    if source not in FLOATS:
        name = "sitofp" if source != "i1" and p.chance(0.7) else "uitofp"
        return p.cast(name, p.value(type.of(source)), type.element)
    if source == type.element or "f32" not in (source, type.element):
        return None
    return p.cast(
        "extf" if BITS[source] < BITS[type.element] else "truncf", p.value(type.of(source)), type.element
    )


def conversion(p, type):
    if type.element in FP8:
        source = p.value(type.of(p.choose("f32", "f16", "bf16")))
        return p.change("fp_to_fp", source, type, ", rounding = rtne")
    if type.element in ("f16", "bf16") and p.chance(0.1):
        return p.change("fp_to_fp", p.value(type.of("f32")), type, ", rounding = rtz")
    if type.element in FLOATS:
        return to_float(p, type)
    return to_integer(p, type) if type.element in INTEGERS else None


def bitcast(p, type):
    sources = [
        other for other in INTEGERS + FLOATS if BITS[other] == BITS[type.element] and other != type.element
    ]
    if not sources:
        return None
    return p.change("bitcast", without_nan(p, p.value(type.of(p.choose(*sources)))), type)
