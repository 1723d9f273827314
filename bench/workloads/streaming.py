"""Elementwise and row-wise kernels: bound by memory and by the math library."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from .registry import integers, normal, workload


@triton.jit
def add_kernel(left, right, out, count, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < count
    total = tl.load(left + index, mask=inside) + tl.load(right + index, mask=inside)
    tl.store(out + index, total, mask=inside)


@workload
def add(device, big):
    count = 1 << 23 if big else 3001
    a, b = normal(device, count), normal(device, count, seed=1)
    out, expected = torch.zeros_like(a), torch.zeros_like(a)

    def launch():
        add_kernel[(triton.cdiv(count, 1024),)](a, b, out, count, BLOCK=1024)
        return out

    return launch, lambda: torch.add(a, b, out=expected)


@triton.jit
def geglu_kernel(gate, up, out, count, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < count
    g = tl.load(gate + index, mask=inside, other=0.0).to(tl.float32)
    u = tl.load(up + index, mask=inside, other=0.0).to(tl.float32)
    activated = 0.5 * g * (1.0 + tl.erf(g * 0.7071067811865476))
    tl.store(out + index, activated * u, mask=inside)


@workload
def geglu(device, big):
    count = 1 << 22 if big else 3001
    gate = normal(device, count, dtype=torch.float16)
    up = normal(device, count, dtype=torch.float16, seed=1)
    out = torch.zeros_like(gate)

    def launch():
        geglu_kernel[(triton.cdiv(count, 1024),)](gate, up, out, count, BLOCK=1024)
        return out

    return launch, lambda: F.gelu(gate) * up


@triton.jit
def softmax_kernel(scores, out, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    index = tl.program_id(0) * width + column
    row = tl.load(scores + index, mask=column < width, other=float("-inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + index, weights / tl.sum(weights, 0), mask=column < width)


@workload
def softmax(device, big):
    rows, width = (4096, 1000) if big else (9, 781)
    scores = normal(device, rows, width)
    out = torch.zeros_like(scores)

    def launch():
        softmax_kernel[(rows,)](scores, out, width, BLOCK=1024)
        return out

    return launch, lambda: torch.softmax(scores, 1)


@triton.jit
def layer_norm_kernel(x, gain, shift, out, width, eps, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside = column < width
    index = tl.program_id(0) * width + column
    row = tl.load(x + index, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, 0) / width, 0.0)
    variance = tl.sum(centred * centred, 0) / width
    scaled = centred * tl.rsqrt(variance + eps) * tl.load(gain + column, mask=inside)
    tl.store(out + index, scaled + tl.load(shift + column, mask=inside), mask=inside)


@workload
def layer_norm(device, big):
    rows, width = (2048, 2048) if big else (7, 1500)
    x = normal(device, rows, width)
    gain, shift = normal(device, width, seed=1), normal(device, width, seed=2)
    out = torch.zeros_like(x)

    def launch():
        layer_norm_kernel[(rows,)](x, gain, shift, out, width, 1e-5, BLOCK=2048)
        return out

    return launch, lambda: F.layer_norm(x, (width,), gain, shift)


@triton.jit
def cross_entropy_kernel(logits, labels, losses, classes, BLOCK: tl.constexpr):
    row = logits + tl.program_id(0).to(tl.int64) * classes
    peak = float("-inf")
    total = 0.0
    for start in range(0, classes, BLOCK):
        column = start + tl.arange(0, BLOCK)
        chunk = tl.load(row + column, mask=column < classes, other=float("-inf")).to(tl.float32)
        new_peak = tl.maximum(peak, tl.max(chunk, 0))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(chunk - new_peak), 0)
        peak = new_peak
    picked = tl.load(row + tl.load(labels + tl.program_id(0))).to(tl.float32)
    tl.store(losses + tl.program_id(0), peak + tl.log(total) - picked)


@workload
def cross_entropy(device, big):
    rows, classes = (128, 32000) if big else (6, 5003)
    logits = normal(device, rows, classes)
    labels = integers(device, classes, rows, dtype=torch.int64)
    losses = torch.zeros(rows, device=device)

    def launch():
        cross_entropy_kernel[(rows,)](logits, labels, losses, classes, BLOCK=2048)
        return losses

    return launch, lambda: F.cross_entropy(logits, labels, reduction="none")


@triton.jit
def rotary_kernel(x, angles, out, HEADS: tl.constexpr, HALF: tl.constexpr):
    token = tl.program_id(0)
    lane = tl.arange(0, HALF)[None, :]
    index = (token * HEADS + tl.arange(0, HEADS)[:, None]) * 2 * HALF + lane
    angle = tl.load(angles + token * HALF + lane)
    cos, sin = tl.cos(angle), tl.sin(angle)
    first, second = tl.load(x + index), tl.load(x + index + HALF)
    tl.store(out + index, first * cos - second * sin)
    tl.store(out + index + HALF, second * cos + first * sin)


@workload
def rotary(device, big):
    tokens, heads, half = (2048, 16, 64) if big else (5, 4, 32)
    x = normal(device, tokens, heads, 2 * half, dtype=torch.bfloat16)
    angles = normal(device, tokens, half, seed=1, scale=30.0)
    out = torch.zeros_like(x)

    def launch():
        rotary_kernel[(tokens,)](x, angles, out, HEADS=heads, HALF=half)
        return out

    def reference():
        cos, sin = angles.cos()[:, None], angles.sin()[:, None]
        first, second = x[..., :half], x[..., half:]
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)

    return launch, reference
