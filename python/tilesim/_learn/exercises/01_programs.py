# mypy: ignore-errors
"""Program ids

A launch, `kernel[(n,)](...)`, runs n copies of the kernel. Each copy is a program. They run in no fixed
order, and only one thing tells them apart: `tl.program_id(0)`, which goes from 0 to n - 1.

An array arrives as a pointer to its first element. `x + 3` points to x[3], `tl.load(x + 3)` reads that
element, and `tl.store(out + 3, value)` writes one.

Task: there is one program for each element. Make out[i] = x[i] + i.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(x, out):
    # Your code goes here.
    i = tl.program_id(0)
    tl.store(out + i, tl.load(x + i) + i)


def arguments(n=8):
    x = np.arange(1, n + 1, dtype=np.float32) * 100
    return x, np.zeros_like(x)


def launch(x, out):
    kernel[(len(x),)](x, out)
