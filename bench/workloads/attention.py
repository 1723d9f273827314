"""Causal attention with an online softmax."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from .registry import normal, workload


@triton.jit
def attention_kernel(q, k, v, out, length, scale, D: tl.constexpr, TILE: tl.constexpr):
    base = tl.program_id(1) * length * D
    row = tl.program_id(0) * TILE + tl.arange(0, TILE)
    lane = tl.arange(0, D)
    here = base + row[:, None] * D + lane[None, :]
    queries = tl.load(q + here, mask=row[:, None] < length, other=0.0)
    peak = tl.full((TILE,), float("-inf"), tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    mixed = tl.zeros((TILE, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        column = start + tl.arange(0, TILE)
        there = base + column[:, None] * D + lane[None, :]
        keys = tl.load(k + there, mask=column[:, None] < length, other=0.0)
        scores = tl.dot(queries, tl.trans(keys)) * (scale * 1.4426950408889634)
        scores = tl.where(row[:, None] >= column[None, :], scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - new_peak[:, None])
        fade = tl.exp2(peak - new_peak)
        values = tl.load(v + there, mask=column[:, None] < length, other=0.0)
        mixed = tl.dot(weights.to(tl.float16), values, mixed * fade[:, None])
        total = total * fade + tl.sum(weights, 1)
        peak = new_peak
    tl.store(out + here, mixed / total[:, None], mask=row[:, None] < length)


@workload
def attention(device, big):
    heads, length, D = (8, 1024, 64) if big else (1, 150, 64)
    q, k, v = (normal(device, 1, heads, length, D, dtype=torch.float16, seed=seed) for seed in range(3))
    out = torch.zeros_like(q)

    def launch():
        attention_kernel[(triton.cdiv(length, 64), heads)](q, k, v, out, length, D**-0.5, D=D, TILE=64)
        return out

    return launch, lambda: F.scaled_dot_product_attention(
        q.float(), k.float(), v.float(), is_causal=True
    ).half()
