"""The questions that the checker asks of Triton's compiled code."""

import inspect

import numpy as np
import pytest
import triton
import triton.language as tl


@triton.jit
def twice(x, n, BETWEEN: tl.constexpr):
    at = tl.arange(0, 128)
    tl.store(x + at, 1)  # first
    value = 2
    if BETWEEN == "barrier":
        tl.debug_barrier()
    if BETWEEN == "sum":
        value = tl.sum(tl.load(x + 128 + at))
    if BETWEEN == "branch":  # noqa: SIM102
        if n > 5:
            tl.debug_barrier()
    tl.store(x + 100, value)  # second


@triton.jit
def bump(state, weights, ROWS: tl.constexpr, WEIGHS: tl.constexpr):
    rows = tl.arange(0, ROWS)
    old = tl.load(state + rows)  # first
    tl.store(state + rows, old + 1)  # second
    if WEIGHS:
        tile = weights + rows[:, None] * 128 + tl.arange(0, 128)
        tl.store(tile, old[:, None] * 2)


def lines_of(function):
    lines, start = inspect.getsourcelines(function.fn)
    return [
        (__file__, start + at) for at, line in enumerate(lines) if line.endswith(("# first\n", "# second\n"))
    ]


@pytest.mark.parametrize(("between", "answer"), [("nothing", 0), ("barrier", 1), ("sum", 1), ("branch", 0)])
def test_a_barrier_on_every_path(between, answer):
    kernel, (first, second) = twice.warmup(np.zeros(256, np.int32), 3, between, grid=(1,)), lines_of(twice)
    assert kernel._oracle("barrier", first, second) == answer
    assert kernel._oracle("barrier", second, first) == kernel._oracle("barrier", (__file__, 1), second) == -1


@pytest.mark.parametrize(
    ("rows", "weighs", "warps", "answer"),
    [(8, True, 4, 1), (8, False, 4, 0), (8, True, 1, 0), (512, False, 4, 0)],
)
def test_a_load_that_several_warps_make(rows, weighs, warps, answer):
    x = np.zeros(1, np.float32)
    kernel = bump.warmup(x, x, rows, weighs, num_warps=warps, grid=(1,))
    assert kernel._oracle("replicated", *lines_of(bump)) == answer
