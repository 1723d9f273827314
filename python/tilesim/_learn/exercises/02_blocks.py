# mypy: ignore-errors
"""Blocks

One element for each program wastes a GPU. Triton's values are blocks: small arrays on which every operation
works lane by lane, as in NumPy. `tl.arange(0, 4)` is the block [0, 1, 2, 3]; its length is a power of two
that is known when the kernel compiles, which is what `tl.constexpr` says.

A pointer plus a block is a block of pointers, so `tl.load(x + tl.arange(0, 4))` reads x[0:4] at once.

Task: make out = x + y. Program 0 takes the first BLOCK elements, program 1 the next BLOCK, and so on.
The length is a multiple of BLOCK.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(x, y, out, BLOCK: tl.constexpr):
    # Your code goes here.
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + index, tl.load(x + index) + tl.load(y + index))


def arguments(n=32):
    x = np.arange(n, dtype=np.float32)
    return x, 100 * x + 100, np.zeros_like(x)


def launch(x, y, out):
    kernel[(len(x) // 8,)](x, y, out, BLOCK=8)
