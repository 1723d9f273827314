# mypy: ignore-errors
"""Atomics and races

So far each element had one writer. When two programs load an element, add to it and store it, both may load
the same old value, and one addition is lost. That is a race. It depends on timing, so the result can be right
a thousand times before it is wrong. The checker finds it even when the result is right.

`tl.atomic_add(pointers, values, mask=...)` reads, adds and writes as one step that nothing can come between.

Task: x is m by n and out starts as zeros. Make out[j] the sum of column j. Each program takes ROWS rows, so
all of them add to the same elements. A row fits in BLOCK.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(x, out, m, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    # Your code goes here.
    i = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    j = tl.arange(0, BLOCK)
    tile = tl.load(x + i * n + j[None, :], mask=(i < m) & (j[None, :] < n), other=0.0)
    tl.atomic_add(out + j, tl.sum(tile, 0), mask=j < n)


def arguments(m=14, n=12):
    x = np.random.RandomState(0).randint(1, 10, (m, n)).astype(np.float32)
    return x, np.zeros(n, np.float32)


def launch(x, out):
    m, n = x.shape
    kernel[(triton.cdiv(m, 4),)](x, out, m, n, ROWS=4, BLOCK=triton.next_power_of_2(n))
