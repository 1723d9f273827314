# mypy: ignore-errors
"""Tiles

A large matrix is cut into tiles, with one program for each. The grid then has two axes:
`tl.program_id(0)` counts tiles downwards here, and `tl.program_id(1)` across.

A tile can hang over the bottom, the right edge or both, so its mask has a condition for each axis. Join them
with `&`, and put each in brackets. A lane past the right edge is easy to miss, as it is still inside the
array: it points into the next row.

Task: x is m by n. Make out[i, j] = x[i, j] * scale[i], in tiles of TILE by TILE.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(x, scale, out, m, n, TILE: tl.constexpr):
    # Your code goes here.
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    j = tl.program_id(1) * TILE + tl.arange(0, TILE)
    offsets = i[:, None] * n + j[None, :]
    inside = (i[:, None] < m) & (j[None, :] < n)
    factors = tl.load(scale + i, mask=i < m)
    tl.store(out + offsets, tl.load(x + offsets, mask=inside) * factors[:, None], mask=inside)


def arguments(m=10, n=13):
    x = np.arange(1, m * n + 1, dtype=np.float32).reshape(m, n)
    return x, np.arange(2, m + 2, dtype=np.float32), np.zeros_like(x)


def launch(x, scale, out):
    m, n = x.shape
    kernel[(triton.cdiv(m, 4), triton.cdiv(n, 4))](x, scale, out, m, n, TILE=4)
