"""A first kernel: tilesim run examples/softmax.py"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    index = tl.program_id(0) * width + columns
    row = tl.load(x + index, mask=columns < width, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + index, weights / tl.sum(weights), mask=columns < width)


x = np.random.default_rng(0).standard_normal((64, 100), dtype=np.float32)
out = np.empty_like(x)
softmax[(64,)](x, out, 100, BLOCK=128)

np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
print("softmax matches NumPy")
