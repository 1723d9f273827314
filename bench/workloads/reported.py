"""The kinds of kernel behind public reports of crashes and cryptic errors, written afresh."""

import torch
import triton
import triton.language as tl

from .registry import normal, workload


@triton.jit
def decay_attention_kernel(q, k, v, slopes, out, length, D: tl.constexpr, CHUNK: tl.constexpr):
    head = tl.program_id(0)
    slope = tl.load(slopes + head).to(tl.float32)
    step = tl.arange(0, CHUNK)
    gap = step[:, None] - step[None, :]
    within = tl.where(gap >= 0, tl.exp(-slope * tl.maximum(gap, 0)), 0.0)
    state = tl.zeros((D, D), tl.float32)
    for start in range(0, length, CHUNK):
        index = (head * length + start + step[:, None]) * D + tl.arange(0, D)[None, :]
        queries, keys, values = tl.load(q + index), tl.load(k + index), tl.load(v + index)
        recent = tl.dot(tl.dot(queries, keys.T) * within, values)
        earlier = tl.dot(queries, state) * tl.exp(-slope * step[:, None])
        tl.store(out + index, recent + earlier)
        faded = keys * tl.exp(-slope * (CHUNK - step[:, None]))
        state = state * tl.exp(-slope * CHUNK) + tl.dot(faded.T, values)


def decayed(q, k, v, slopes, chunk):
    """Linear attention with exponential decay, a chunk at a time."""
    step = torch.arange(chunk, device=q.device, dtype=torch.float32)[:, None]
    slope = slopes[:, None, None]
    within = torch.exp(-slope * (step - step.T).clamp(min=0)).tril()
    state, pieces = q.new_zeros(q.shape[0], q.shape[2], v.shape[2]), []
    for queries, keys, values in zip(q.split(chunk, 1), k.split(chunk, 1), v.split(chunk, 1), strict=True):
        pieces.append((queries @ keys.mT * within) @ values + queries @ state * torch.exp(-slope * step))
        state = state * torch.exp(-slope * chunk) + (keys * torch.exp(-slope * (chunk - step))).mT @ values
    return torch.cat(pieces, 1)


@workload
def decay_attention(device, big):
    heads, length, D = (16, 2048, 64) if big else (2, 96, 32)
    q, k, v = (normal(device, heads, length, D, seed=seed, scale=0.3) for seed in range(3))
    slopes = torch.linspace(0.01, 0.3, heads).to(device)
    out = torch.zeros_like(q)

    def launch():
        decay_attention_kernel[(heads,)](q, k, v, slopes, out, length, D=D, CHUNK=32)
        return out

    return launch, lambda: decayed(q, k, v, slopes, 32)


@triton.jit
def retention_kernel(q, k, v, slopes, out, length, D: tl.constexpr):
    head = tl.program_id(0)
    fade = tl.exp(-tl.load(slopes + head))
    index = head * length * D + tl.arange(0, D)
    state = tl.zeros((D, D), tl.float32)
    for _ in range(length):
        state = state * fade + tl.load(k + index)[:, None] * tl.load(v + index)[None, :]
        tl.store(out + index, tl.sum(state * tl.load(q + index)[:, None], 0))
        index += D


@workload
def retention(device, big):
    """One token a step: many small operations, so dispatch cost shows."""
    heads, length, D = (8, 512, 64) if big else (2, 96, 32)
    q, k, v = (normal(device, heads, length, D, seed=seed, scale=0.3) for seed in range(3))
    slopes = torch.linspace(0.01, 0.3, heads).to(device)
    out = torch.zeros_like(q)

    def launch():
        retention_kernel[(heads,)](q, k, v, slopes, out, length, D=D)
        return out

    return launch, lambda: decayed(q, k, v, slopes, 32)


@triton.jit
def reverse_cumsum_kernel(x, out, length, HEADS: tl.constexpr, CHUNK: tl.constexpr):
    start, head = tl.program_id(0) * CHUNK, tl.program_id(1)
    source = tl.make_block_ptr(x + head, (length,), (HEADS,), (start,), (CHUNK,), (0,))
    target = tl.make_block_ptr(out + head, (length,), (HEADS,), (start,), (CHUNK,), (0,))
    chunk = tl.load(source, boundary_check=(0,), padding_option="zero").to(tl.float32)
    tail = tl.sum(chunk, 0)[None] - tl.cumsum(chunk, 0) + chunk
    tl.store(target, tail, boundary_check=(0,))


@workload
def reverse_cumsum(device, big):
    length, heads = (16384, 16) if big else (150, 4)
    x = normal(device, length, heads)
    out = torch.zeros_like(x)

    def launch():
        reverse_cumsum_kernel[(triton.cdiv(length, 64), heads)](x, out, length, HEADS=heads, CHUNK=64)
        return out

    def reference():
        chunks = torch.nn.functional.pad(x, (0, 0, 0, -length % 64)).view(-1, 64, heads)
        return chunks.flip(1).cumsum(1).flip(1).reshape(-1, heads)[:length]

    return launch, reference


@triton.jit
def distance_bias_kernel(distances, edges, weights, out, BINS: tl.constexpr, FEATURES: tl.constexpr):
    side = tl.arange(0, 16)
    index = tl.program_id(0) * 256 + side[:, None] * 16 + side[None, :]
    distance = tl.load(distances + index)[:, :, None]
    bin = tl.arange(0, BINS)
    hot = (distance >= tl.load(edges + bin)[None, None, :]) & (
        distance < tl.load(edges + bin + 1)[None, None, :]
    )
    table = tl.load(weights + bin[:, None] * FEATURES + tl.arange(0, FEATURES)[None, :])
    features = tl.dot(hot.to(tl.float32), tl.broadcast_to(table[None, :, :], (16, BINS, FEATURES)))
    tl.store(out + index, tl.sum(features, 2) / FEATURES)


@workload
def distance_bias(device, big):
    tiles = 1024 if big else 2
    distances = normal(device, tiles * 256).abs()
    edges = torch.linspace(0, 8, 33).to(device)
    weights = normal(device, 32, 16, seed=1)
    out = torch.zeros_like(distances)

    def launch():
        distance_bias_kernel[(tiles,)](distances, edges, weights, out, BINS=32, FEATURES=16)
        return out

    def reference():
        hot = (distances[:, None] >= edges[:-1]) & (distances[:, None] < edges[1:])
        return (hot.float() @ weights).mean(1)

    return launch, reference
