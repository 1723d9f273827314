"""Two kernels that fail their comparison with PyTorch: one is wrong, and the other only rounds.

tilesim check examples/mismatch.py
tilesim check examples/mismatch.py --matmul
"""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    start, columns = tl.program_id(0) * width, tl.arange(0, BLOCK)
    row = tl.load(x + start + columns, mask=columns < width, other=0.0)
    weights = tl.exp(row - tl.max(row))
    tl.store(out + start + columns, weights / tl.sum(weights), mask=columns < width)


@triton.jit
def matmul(a, b, out, SIDE: tl.constexpr):
    tile = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)
    tl.store(out + tile, tl.dot(tl.load(a + tile), tl.load(b + tile)))


if "--matmul" in sys.argv:
    a, b = torch.arange(2.0 * 64 * 64, device="cuda").square().sin().view(2, 64, 64)
    out = torch.empty_like(a)
    matmul[(1,)](a, b, out, SIDE=64)
    torch.testing.assert_close(out, a @ b)
else:
    x = torch.arange(800.0, device="cuda").square().sin().view(8, 100)
    out = torch.empty_like(x)
    softmax[(8,)](x, out, 100, BLOCK=128)
    torch.testing.assert_close(out, x.softmax(1))
