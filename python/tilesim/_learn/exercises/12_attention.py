# mypy: ignore-errors
"""Attention

Attention is softmax(q @ k.T * scale) @ v, where q, k and v have a row of D numbers for each of n tokens. The
n by n matrix of scores in the middle need never be stored.

A program takes TILE rows of q, and walks through k and v TILE rows at a time. For each of its rows it keeps
the `peak` and `total` of the online softmax, and a third sum, of exp(scores - peak) @ v. When the peak rises,
both sums shrink by the same factor. One division by `total` comes at the end.

`tl.trans(block)` transposes, and `tl.where(condition, a, b)` chooses lane by lane.
A key past the end must get no weight, and a score of 0 is not that.

Task: make out the attention of q, k and v.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(q, k, v, out, n, scale, D: tl.constexpr, TILE: tl.constexpr):
    # Your code goes here.
    i = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    d = tl.arange(0, D)[None, :]
    queries = tl.load(q + i * D + d, mask=i < n, other=0.0)
    peak = tl.full([TILE], float("-inf"), tl.float32)
    total = tl.zeros([TILE], tl.float32)
    mixed = tl.zeros([TILE, D], tl.float32)
    for start in range(0, n, TILE):
        j = start + tl.arange(0, TILE)
        keys = tl.load(k + j[:, None] * D + d, mask=j[:, None] < n, other=0.0)
        values = tl.load(v + j[:, None] * D + d, mask=j[:, None] < n, other=0.0)
        scores = tl.dot(queries, tl.trans(keys)) * scale
        scores = tl.where(j[None, :] < n, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        fade = tl.exp(peak - new_peak)
        total = total * fade + tl.sum(weights, 1)
        mixed = mixed * fade[:, None] + tl.dot(weights, values)
        peak = new_peak
    tl.store(out + i * D + d, mixed / total[:, None], mask=i < n)


def arguments(n=24, d=16):
    q, k, v = np.random.RandomState(0).standard_normal((3, n, d))
    return q.astype(np.float32), k.astype(np.float32), v.astype(np.float32), np.zeros((n, d), np.float32)


def launch(q, k, v, out):
    n, d = q.shape
    kernel[(triton.cdiv(n, 16),)](q, k, v, out, n, d**-0.5, D=d, TILE=16)
