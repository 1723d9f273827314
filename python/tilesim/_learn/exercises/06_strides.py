# mypy: ignore-errors
"""Strides

A slice or a transpose copies nothing: it is the same memory, walked in other steps. The step along an axis is
its stride, and element [i, j] lies i * row_stride + j * column_stride elements after the first. The rule
i * n + j is only the case of strides (n, 1), which is called contiguous.

A kernel gets a bare pointer, so the strides must be arguments. NumPy counts them in bytes, and Triton and
PyTorch in elements.

Task: x is an m by n view with any strides. Copy it to out, which is contiguous.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(x, out, m, n, row_stride, column_stride, TILE: tl.constexpr):
    # Your code goes here.
    i = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    j = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    inside = (i < m) & (j < n)
    tile = tl.load(x + i * row_stride + j * column_stride, mask=inside)
    tl.store(out + i * n + j, tile, mask=inside)


def arguments(m=6, n=10, step=1):
    whole = np.arange(n * m * step, dtype=np.float32).reshape(n, m * step)
    return whole.T[::step], np.zeros((m, n), np.float32)


def launch(x, out):
    m, n = x.shape
    strides = [stride // x.itemsize for stride in x.strides]
    kernel[(triton.cdiv(m, 4), triton.cdiv(n, 4))](x, out, m, n, *strides, TILE=4)
