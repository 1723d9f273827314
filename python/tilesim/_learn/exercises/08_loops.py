# mypy: ignore-errors
"""Loops

A block lives in registers, so it cannot be as long as any row. A program walks a long row one block at a
time, with `for start in range(0, n, BLOCK)`, and carries what it has found so far in a variable.

That variable must exist before the loop, and keep its type and shape. `tl.zeros([BLOCK], tl.float32)` makes
one. Adding lane by lane in the loop, and reducing once after it, is cheaper than reducing on every turn.

Task: there is one program for each row of x. Make out[i] the mean of row i, which is longer than BLOCK.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(x, out, n, BLOCK: tl.constexpr):
    # Your code goes here.
    i = tl.program_id(0)
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        j = start + tl.arange(0, BLOCK)
        total += tl.load(x + i * n + j, mask=j < n, other=0.0)
    tl.store(out + i, tl.sum(total, 0) / n)


def arguments(m=6, n=50):
    x = np.random.RandomState(0).randint(1, 100, (m, n)).astype(np.float32)
    return x, np.zeros(m, np.float32)


def launch(x, out):
    m, n = x.shape
    kernel[(m,)](x, out, n, BLOCK=16)
