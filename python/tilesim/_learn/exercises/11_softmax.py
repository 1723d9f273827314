# mypy: ignore-errors
"""Online softmax

The softmax of a row is exp(x) / sum(exp(x)). In float32, exp overflows above 88, so the row's maximum is
subtracted from x first, which leaves the quotient as it is.

For a long row that seems to take three passes: the maximum, the sum, the quotients. One pass can find the
first two. Keep the maximum so far, `peak`, and the sum so far of exp(x - peak). When a block raises the peak,
the old sum is too large by a known factor:

    total = total * exp(peak - new_peak) + sum(exp(block - new_peak))

Task: there is one program for each row of x. Make out[i] the softmax of row i, in two loops. Start the
scalars as `peak = float("-inf")` and `total = 0.0`.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(x, out, n, BLOCK: tl.constexpr):
    # Your code goes here.
    first = tl.program_id(0) * n
    peak = float("-inf")
    total = 0.0
    for start in range(0, n, BLOCK):
        j = start + tl.arange(0, BLOCK)
        block = tl.load(x + first + j, mask=j < n, other=float("-inf"))
        new_peak = tl.maximum(peak, tl.max(block, 0))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(block - new_peak), 0)
        peak = new_peak
    for start in range(0, n, BLOCK):
        j = start + tl.arange(0, BLOCK)
        block = tl.load(x + first + j, mask=j < n)
        tl.store(out + first + j, tl.exp(block - peak) / total, mask=j < n)


def arguments(m=6, n=40):
    x = np.random.RandomState(0).standard_normal((m, n)).astype(np.float32)
    x[-1] += 100
    return x, np.zeros_like(x)


def launch(x, out):
    m, n = x.shape
    kernel[(m,)](x, out, n, BLOCK=16)
