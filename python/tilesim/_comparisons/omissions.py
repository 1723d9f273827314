"""Looks for one of a kernel's variables that it forgets to multiply by, divide by, add or subtract."""

import itertools
import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilesim._comparisons.causes import LEAST_EVIDENCE, Cause, fits
from tilesim._comparisons.judge import Judgement
from tilesim._comparisons.report import place_of
from tilesim._errors import Error

Value = dict[str, Any]  # as the core describes it

_SECONDS = 10  # of CPU time
_VERBS = {"*": "multiplied by", "/": "divided by", "+": "increased by", "-": "decreased by"}
_WHOLE = -1
# By op: which operand might lack something, what to call it, and what it might lack.
_PARTS = {
    "arith.addf": [(0, "the left term here", "*/"), (1, "the right term here", "*/")],
    "arith.subf": [(0, "the left term here", "*/"), (1, "the right term here", "*/")],
    "arith.mulf": [(_WHOLE, "this product", "*/")],
    "math.exp": [(0, "the exponent here", "*-")],
    "math.exp2": [(0, "the exponent here", "*-")],
    "tt.dot": [(2, "this dot's accumulator", "*"), (_WHOLE, "this dot", "*+-")],
}


def _strides(shape: list[int], other: list[int]) -> list[int]:
    """The ways in which a value of the `other` shape broadcasts to `shape`."""
    if math.prod(other) == 1 or other == shape:
        return [1]
    sides = [side for side in other if side > 1]
    return [math.prod(shape[axis + 1 :]) for axis, side in enumerate(shape) if [side] == sides]


def _name_of(value: Value) -> str | None:
    """An assignment to several variables at once leaves their values no names."""
    if value["variable"]:
        return f"`{value['variable']}`"
    kind = value["name"].removeprefix("math.")
    return (
        f"the `{kind}` at line {value['line']}, column {value['column'] + 1}"
        if kind != value["name"]
        else None
    )


def _joins(values: list[Value]) -> Iterator[tuple[list[Any], str, Value]]:
    variables = [value for value in values if value["is_float"] and _name_of(value)]
    for value in reversed(values):
        stored = [(_WHOLE, "the stored value", "*/+-")] * value["is_stored"]
        latest = {_name_of(other): other for other in variables if other["id"] < value["id"]}
        for operand, name, signs in stored + _PARTS.get(value["name"], []):
            for other, sign in itertools.product(reversed(latest.values()), signs):
                text = f"{name} is {_VERBS[sign]} {_name_of(other)}"
                for stride in _strides(value["shape"], other["shape"]):
                    yield [value["id"], operand, other["id"], stride, sign], text, value


def find(judgement: Judgement) -> Cause | None:
    if np.count_nonzero(judgement.wrong) < LEAST_EVIDENCE:
        return None
    end = time.process_time() + _SECONDS
    for step, values in judgement.values_by_kernel():
        for join, text, value in itertools.takewhile(lambda _: time.process_time() < end, _joins(values)):
            try:
                changed = judgement.actual.wide(requests={step.parsed: {"join": join}})
            except Error:  # the change leads a kernel astray
                continue
            if fits(judgement, changed, judgement.wide_reference):
                return Cause(f"the results agree if {text}", (place_of(value),), step.kernel.name)
    return None
