"""Rewrites printed IR to take the freedoms that a right GPU has, so that the CPU can stand in for one."""

import itertools
import re

_numbers = itertools.count()
FLOAT32 = r"(f32|tensor<[\dx]+xf32>)"


def fresh():
    return f"%free{next(_numbers)}"


def constant(name, value, kind):
    return f"{name} = arith.constant {f'dense<{value}>' if '<' in kind else value} : {kind}\n"


def fuse_products(text):
    products = {name: pair for name, pair in re.findall(r"(%\w+) = arith\.mulf (%\w+, %\w+)", text)}

    def fuse(match):
        result, op, left, right, kind = match.groups()
        negated = fresh()
        if left in products:
            negation = f"{negated} = arith.negf {right} : {kind}\n"
            term = negated if op == "sub" else right
            return f"{negation}{result} = math.fma {products[left]}, {term} : {kind}"
        if right in products:
            a, b = products[right].split(", ")
            negation = f"{negated} = arith.negf {a} : {kind}\n"
            return f"{negation}{result} = math.fma {negated if op == 'sub' else a}, {b}, {left} : {kind}"
        return match[0]

    return re.sub(r"(%\w+) = arith\.(add|sub)f (%\w+), (%\w+) : (\S+)", fuse, text)


def approximate(text):
    """Each is a step too large, on top of the rounding of the way that a GPU takes."""

    def nudge(result, value, kind):
        factor = fresh()
        return constant(factor, "1.0000001", kind) + f"{result} = arith.mulf {value}, {factor} : {kind}"

    def exponential(match):
        (result, x, kind), factor, power = match.groups(), fresh(), fresh()
        scaling = constant(factor, "1.44269504", kind) + f"{power} = arith.mulf {x}, {factor} : {kind}\n"
        return f"{scaling}{result} = math.exp2 {power} : {kind}"

    def quotient(match):
        (result, a, b, kind), one, inverse = match.groups(), fresh(), fresh()
        inversion = constant(one, "1.0", kind) + f"{inverse} = arith.divf {one}, {b} : {kind}\n"
        return f"{inversion}{result} = arith.mulf {a}, {inverse} : {kind}"

    def function(match):
        (result, call, kind), value = match.groups(), fresh()
        return f"{value} = {call} : {kind}\n{nudge(result, value, kind)}"

    text = re.sub(rf"(%\w+) = math\.exp (%\w+) : {FLOAT32}", exponential, text)
    text = re.sub(rf"(%\w+) = arith\.divf (%\w+), (%\w+) : {FLOAT32}", quotient, text)
    return re.sub(rf"(%\w+) = (math\.(?:exp2|sqrt|rsqrt|log2?|erf) %\w+) : {FLOAT32}", function, text)


def shuffle_reductions(text):
    def shuffle(match):
        results, operands, axis, rest, kinds = match.groups()
        kinds = re.findall(r"tensor<[^>]+>", kinds)
        sides = re.findall(r"(\d+)x", kinds[0])
        line, indices = f"tensor<{sides[int(axis)]}xi32>", f"tensor<{'x'.join(sides)}xi32>"
        column = "x".join(side if place == int(axis) else "1" for place, side in enumerate(sides))
        order = sorted(range(int(sides[int(axis)])), key=lambda place: hash((place, 7)))
        listed, turned, spread = fresh(), fresh(), fresh()
        lines = constant(listed, order, line)
        lines += f"{turned} = tt.reshape {listed} : {line} -> tensor<{column}xi32>\n"
        lines += f"{spread} = tt.broadcast {turned} : tensor<{column}xi32> -> {indices}\n"
        shuffled = [fresh() for _ in kinds]
        for new, old, kind in zip(shuffled, operands.split(", "), kinds, strict=True):
            lines += (
                f"{new} = tt.gather {old}[{spread}] {{axis = {axis} : i32}} : ({kind}, {indices}) -> {kind}\n"
            )
        lines += f'{results} = "tt.reduce"({", ".join(shuffled)})'
        return f"{lines} <{{axis = {axis}{rest}({', '.join(kinds)})"

    pattern = r'(%[\w%, ]+) = "tt\.reduce"\(([^)]+)\) <\{axis = (\d+)(.*?\}\) : )\(([^)]+)\)'
    return re.sub(pattern, shuffle, text, flags=re.DOTALL)


def like_a_gpu(text):
    return shuffle_reductions(
        approximate(fuse_products(re.sub(r" loc\(.*\)$", "", text, flags=re.MULTILINE)))
    )
