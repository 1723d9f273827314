"""A float16 matmul with a leaky ReLU in a helper, and a final cast.

tilesim run examples/matmul.py                            runs
tilesim run --target t4 examples/matmul.py                runs
tilesim run --target rtx3090 examples/matmul.py --large   says what does not fit
"""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def leaky_relu(x):
    return tl.where(x >= 0, x, 0.01 * x)


@triton.jit
def matmul(a, b, c, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    columns = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        inner = start + tl.arange(0, BLOCK_K)
        left = tl.load(a + rows * K + inner[None, :], (rows < M) & (inner[None, :] < K), other=0.0)
        right = tl.load(b + inner[:, None] * N + columns, (inner[:, None] < K) & (columns < N), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * N + columns, leaky_relu(total).to(tl.float16), (rows < M) & (columns < N))


M, N, K = 200, 320, 144
a = torch.randn(M, K, dtype=torch.float16, device="cuda")
b = torch.randn(K, N, dtype=torch.float16, device="cuda")
c = a.new_empty(M, N)
blocks, options = (
    ((128, 256, 64), {"num_stages": 4, "num_warps": 8}) if "--large" in sys.argv else ((64, 64, 32), {})
)
matmul[(triton.cdiv(M, blocks[0]), triton.cdiv(N, blocks[1]))](a, b, c, M, N, K, *blocks, **options)

torch.testing.assert_close(
    c, torch.nn.functional.leaky_relu(a.float() @ b.float()).half(), atol=1e-3, rtol=1e-3
)
print(f"the matmul matches PyTorch on the {torch.cuda.get_device_name()}")
