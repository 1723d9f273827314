# mypy: ignore-errors
"""Tiled matrix multiplication

`tl.dot(left, right)` multiplies two blocks as matrices, on a GPU's tensor cores. One tile of a product needs
a band of rows of a and a band of columns of b. A program walks along both bands, TILE at a time, and adds up
the products of the tiles that it meets.

All three sizes may end inside a tile. Along k, a lane that is masked off still takes part in the sum.

Task: a is m by k and b is k by n, both contiguous. Make out = a @ b. Program (p, q) makes the tile that
starts at row p * TILE and column q * TILE.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(a, b, out, m, n, k, TILE: tl.constexpr):
    # Your code goes here.
    i = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    j = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros([TILE, TILE], tl.float32)
    for start in range(0, k, TILE):
        depth = start + tl.arange(0, TILE)
        left = tl.load(a + i * k + depth[None, :], mask=(i < m) & (depth[None, :] < k), other=0.0)
        right = tl.load(b + depth[:, None] * n + j, mask=(depth[:, None] < k) & (j < n), other=0.0)
        total += tl.dot(left, right)
    tl.store(out + i * n + j, total, mask=(i < m) & (j < n))


def arguments(m=20, n=24, k=40):
    random = np.random.RandomState(0)
    a = random.randint(-4, 5, (m, k)).astype(np.float32)
    b = random.randint(-4, 5, (k, n)).astype(np.float32)
    return a, b, np.zeros((m, n), np.float32)


def launch(a, b, out):
    (m, k), n = a.shape, b.shape[1]
    kernel[(triton.cdiv(m, 16), triton.cdiv(n, 16))](a, b, out, m, n, k, TILE=16)
