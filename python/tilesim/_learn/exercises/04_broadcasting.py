# mypy: ignore-errors
"""Broadcasting

Blocks may have several axes. As in NumPy, `a[:, None]` makes a column of a block and `b[None, :]` a row, and
an operation on the two repeats each to the full shape.

Memory is flat. In a matrix with N columns, element [i, j] lies i * N + j elements after the first.
A column of i and a row of j therefore give the offsets of the whole matrix.

Task: one program makes the M by N table out[i, j] = a[i] + b[j].
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(a, b, out, M: tl.constexpr, N: tl.constexpr):
    # Your code goes here.
    i = tl.arange(0, M)
    j = tl.arange(0, N)
    table = tl.load(a + i)[:, None] + tl.load(b + j)[None, :]
    tl.store(out + i[:, None] * N + j[None, :], table)


def arguments(m=4, n=8):
    a = np.arange(1, m + 1, dtype=np.float32) * 100
    b = np.arange(n, dtype=np.float32)
    return a, b, np.zeros((m, n), np.float32)


def launch(a, b, out):
    kernel[(1,)](a, b, out, M=len(a), N=len(b))
