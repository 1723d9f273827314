"""A reversed sum within chunks, which indexes a scalar with `[None]`.

tilesim run examples/reverse_cumsum.py             runs
tilesim run examples/reverse_cumsum.py --mistake   passes a tensor as the scale
"""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def reverse_cumsum(x, out, scale, length, HEADS: tl.constexpr, CHUNK: tl.constexpr):
    step = tl.program_id(0) * CHUNK + tl.arange(0, CHUNK)
    offsets, is_inside = step * HEADS + tl.program_id(1), step < length
    chunk = tl.load(x + offsets, mask=is_inside, other=0.0)
    tail = tl.sum(chunk, 0)[None] - tl.cumsum(chunk, 0) + chunk
    tail *= scale
    tl.store(out + offsets, tail, mask=is_inside)


x = torch.randn(150, 4, device="cuda")
out = torch.empty_like(x)
scale = torch.tensor(0.5, device="cuda") if "--mistake" in sys.argv else 0.5
reverse_cumsum[(3, 4)](x, out, scale, 150, HEADS=4, CHUNK=64)

expected = torch.cat([chunk.flip(0).cumsum(0).flip(0) for chunk in x.split(64)]) * scale
torch.testing.assert_close(out, expected, atol=1e-4, rtol=1e-4)
print("the reversed sum matches PyTorch")
