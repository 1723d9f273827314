"""Attention with an online softmax.

tilesim run --target t4 examples/attention.py           runs
tilesim run --target t4 examples/attention.py --large   says what does not fit
tilesim run examples/attention.py --mistake             multiplies a [128, 64] block by a [128] block
"""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def attention(
    q, k, v, out, length, D: tl.constexpr, BLOCK_Q: tl.constexpr, BLOCK_K: tl.constexpr, MISTAKE: tl.constexpr
):
    features = tl.arange(0, D)[None, :]
    index = (tl.program_id(0) * BLOCK_Q + tl.arange(0, BLOCK_Q)[:, None]) * D + features
    queries = tl.load(q + index)
    peak = tl.full((BLOCK_Q,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK_Q,), tl.float32)
    mixed = tl.zeros((BLOCK_Q, D), tl.float32)
    for start in range(0, length, BLOCK_K):
        others = (start + tl.arange(0, BLOCK_K)[:, None]) * D + features
        scores = tl.dot(queries, tl.load(k + others).T) * D**-0.5
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        mixed = mixed * fade if MISTAKE else mixed * fade[:, None]
        mixed = tl.dot(weights.to(tl.float16), tl.load(v + others), mixed)
        peak, total = new_peak, total * fade + tl.sum(weights, 1)
    tl.store(out + index, mixed / total[:, None])


length = 256
D, BLOCK_K = (128, 128) if "--large" in sys.argv else (64, 32)
q, k, v = torch.randn(3, length, D, dtype=torch.float16, device="cuda")
out = torch.empty_like(q)
attention[(length // 128,)](q, k, v, out, length, D, 128, BLOCK_K, MISTAKE="--mistake" in sys.argv)

expected = (q.float() @ k.float().T * D**-0.5).softmax(1) @ v.float()
torch.testing.assert_close(out, expected.half(), atol=2e-3, rtol=2e-3)
print(f"attention matches PyTorch on the {torch.cuda.get_device_name()}")
