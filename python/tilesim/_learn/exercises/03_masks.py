# mypy: ignore-errors
"""Masks

Few lengths are a multiple of the block, so the last program has lanes that point past the end. A GPU does
not check: such a load reads other data, and such a store destroys it.

A comparison gives a block of booleans. With `mask=...`, `tl.load` and `tl.store` touch memory
only in the lanes where the mask is true.

Task: make out[i] = max(x[i], 0) for the n elements of x. `tl.maximum(a, b)` works lane by lane.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(x, out, n, BLOCK: tl.constexpr):
    # Your code goes here.
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < n
    values = tl.load(x + index, mask=inside)
    tl.store(out + index, tl.maximum(values, 0.0), mask=inside)


def arguments(n=21):
    x = np.arange(1, n + 1, dtype=np.float32)
    x[::3] *= -1
    return x, np.zeros_like(x)


def launch(x, out):
    kernel[(triton.cdiv(len(x), 8),)](x, out, len(x), BLOCK=8)
