"""Sixteen matrices times one table, in a 3-D dot.

tilesim run examples/batched_dot.py             runs
tilesim run examples/batched_dot.py --mistake   leaves the batch sizes at 16 and 1
"""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def batched_dot(x, weights, out, MISTAKE: tl.constexpr):
    side = tl.arange(0, 16)
    square = side[:, None] * 16 + side[None, :]
    cube = side[:, None, None] * 256 + square[None, :, :]
    batch, table = tl.load(x + cube), tl.load(weights + square)[None, :, :]
    if not MISTAKE:
        table = tl.broadcast_to(table, (16, 16, 16))
    tl.store(out + cube, tl.dot(batch, table, input_precision="ieee"))


x, weights = torch.randn(16, 16, 16, device="cuda"), torch.randn(16, 16, device="cuda")
out = torch.empty_like(x)
batched_dot[(1,)](x, weights, out, MISTAKE="--mistake" in sys.argv)

torch.testing.assert_close(out, x @ weights)
print("the batched dot matches PyTorch")
