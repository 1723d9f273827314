# mypy: ignore-errors
"""Coalescing

A GPU reads memory in sectors of 32 bytes. When neighbouring lanes load neighbouring elements, one sector
serves eight float32s: the load is coalesced. When they walk down a column, each lane needs a sector of its
own, and seven eighths of it are thrown away. `tilesim profile FILE` counts the sectors of each line.

Task: x is M by n, and n is a multiple of BLOCK. Each program sums BLOCK columns. The kernel is right, but it
loads one column at a time. Make it touch at most twice as many sectors as x and out have.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(x, out, n, M: tl.constexpr, BLOCK: tl.constexpr):
    # Your code goes here.
    i = tl.arange(0, M)
    j = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + j, tl.sum(tl.load(x + i[:, None] * n + j[None, :]), 0))


def arguments(m=32, n=64):
    x = np.random.RandomState(0).randint(1, 10, (m, n)).astype(np.float32)
    return x, np.zeros(n, np.float32)


def launch(x, out):
    m, n = x.shape
    kernel[(n // 32,)](x, out, n, M=m, BLOCK=32, num_warps=1)
