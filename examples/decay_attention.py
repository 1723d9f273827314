"""Linear attention with decay, which calls `.to()` on a loaded scalar.

tilesim run --target rtx3090 examples/decay_attention.py           runs
tilesim run --target rtx3090 examples/decay_attention.py --large   says what does not fit
"""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def decay_attention(q, k, v, slopes, out, length, D: tl.constexpr, CHUNK: tl.constexpr):
    head = tl.program_id(0)
    slope = tl.load(slopes + head).to(tl.float32)
    step = tl.arange(0, CHUNK)[:, None]
    gap = step - step.T
    within = tl.where(gap >= 0, tl.exp(-slope * gap), 0.0)
    state = tl.zeros((D, D), tl.float32)
    for start in range(0, length, CHUNK):
        index = (head * length + start + step) * D + tl.arange(0, D)[None, :]
        queries, keys, values = tl.load(q + index), tl.load(k + index), tl.load(v + index)
        recent = tl.dot(tl.dot(queries, keys.T) * within, values)
        tl.store(out + index, recent + tl.dot(queries, state) * tl.exp(-slope * step))
        faded = keys * tl.exp(-slope * (CHUNK - step))
        state = state * tl.exp(-slope * CHUNK) + tl.dot(faded.T, values)


heads, length = 2, 256
D, CHUNK = (64, 64) if "--large" in sys.argv else (32, 32)
q, k, v = torch.randn(3, heads, length, D, device="cuda") / 4
slopes = torch.tensor([0.25, 0.03125], dtype=torch.float16, device="cuda")
out = torch.empty_like(q)
decay_attention[(heads,)](q, k, v, slopes, out, length, D, CHUNK)

step = torch.arange(length, device="cuda")
decay = torch.exp(-slopes.float()[:, None, None] * (step[:, None] - step).abs()).tril()
torch.testing.assert_close(out, (q @ k.mT * decay) @ v, atol=1e-2, rtol=1e-2)
print(f"attention with decay matches PyTorch on the {torch.cuda.get_device_name()}")
