# mypy: ignore-errors
"""Reductions

`tl.sum(block, axis)`, `tl.max` and `tl.min` combine the lanes along an axis. They know nothing of masks, so
the lanes that a load left out take part too, and what those hold is undefined.

`tl.load(..., mask=..., other=value)` gives them a value. Choose one that cannot change the result.

Task: there is one program for each row of x, and a row of n elements fits in a block. Make out[i] the
largest element of row i.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(x, out, n, BLOCK: tl.constexpr):
    # Your code goes here.
    i = tl.program_id(0)
    j = tl.arange(0, BLOCK)
    row = tl.load(x + i * n + j, mask=j < n, other=float("-inf"))
    tl.store(out + i, tl.max(row, 0))


def arguments(m=8, n=11):
    x = np.random.RandomState(0).randint(1, 100, (m, n)).astype(np.float32)
    x[1::3] *= -1
    return x, np.zeros(m, np.float32)


def launch(x, out):
    m, n = x.shape
    kernel[(m,)](x, out, n, BLOCK=triton.next_power_of_2(n))
