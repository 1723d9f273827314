# mypy: ignore-errors
"""Rounding

A float32 keeps about 7 digits, and every operation rounds to them. Formulas that are equal on paper then
differ. The worst step is to subtract two large numbers that are nearly equal: their leading digits cancel,
and what is left is mostly rounding error.

The variance is the mean of x * x less the square of the mean. Near 4000 both are about 16,000,000, where
neighbouring floats lie 1 apart. It is also the mean of (x - mean) * (x - mean), whose terms are small.

Task: the kernel makes out[i] the variance of row i by the first formula. Make it accurate in float32.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(x, out, n, BLOCK: tl.constexpr):
    # Your code goes here.
    i = tl.program_id(0)
    j = tl.arange(0, BLOCK)
    row = tl.load(x + i * n + j, mask=j < n, other=0.0)
    mean = tl.sum(row, 0) / n
    distance = tl.where(j < n, row - mean, 0.0)
    tl.store(out + i, tl.sum(distance * distance, 0) / n)


def arguments(m=8, n=50):
    x = 4000 + np.random.RandomState(0).standard_normal((m, n))
    return x.astype(np.float32), np.zeros(m, np.float32)


def launch(x, out):
    m, n = x.shape
    kernel[(m,)](x, out, n, BLOCK=triton.next_power_of_2(n))
