"""Kernels as compilers and decoders write them: flat indices, small blocks, strides of 2."""

import torch
import triton
import triton.language as tl

from .registry import awkward, normal


@triton.jit
def bias_kernel(x, bias, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + i, tl.maximum(tl.load(x + i, i < n) + tl.load(bias + i % 768, i < n), 0.0), i < n)


@awkward
def flat_bias(device, big):
    x, bias = normal(device, 4096 if big else 5, 768), normal(device, 768, seed=1)
    out, expected = torch.zeros_like(x), torch.zeros_like(x)
    return (
        lambda: (bias_kernel[(triton.cdiv(x.numel(), 1024),)](x, bias, out, x.numel(), 1024), out)[1],
        lambda: torch.add(x, bias, out=expected).relu_(),
    )


@triton.jit
def heads_kernel(x, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    feature, token, head, batch = i % 48, i // 48 % 197, i // 9456 % 12, i // 113472
    tl.store(out + i, tl.load(x + feature + 48 * head + 576 * token + 113472 * batch, i < n), i < n)


@awkward
def flat_permute(device, big):
    x = normal(device, 24 if big else 1, 197, 12, 48)
    out, expected = (torch.zeros(len(x), 12, 197, 48, device=device) for _ in range(2))
    return (
        lambda: (heads_kernel[(triton.cdiv(x.numel(), 512),)](x, out, x.numel(), 512), out)[1],
        lambda: expected.copy_(x.transpose(1, 2)),
    )


@triton.jit
def pairs_kernel(x, turns, out, HALF: tl.constexpr):
    at = tl.program_id(0) * 2 * HALF + 2 * tl.arange(0, HALF)
    a, b, c, s = tl.load(x + at), tl.load(x + at + 1), tl.load(turns + at), tl.load(turns + at + 1)
    tl.store(out + at, a * c - b * s)
    tl.store(out + at + 1, a * s + b * c)


@awkward
def interleaved(device, big):
    x, turns = (normal(device, 16384 if big else 5, 64, 2, seed=s) for s in range(2))
    out, expected = torch.zeros_like(x), torch.zeros_like(x)
    pairs = torch.view_as_complex
    return (
        lambda: (pairs_kernel[(len(x),)](x, turns, out, 64), out)[1],
        lambda: (torch.mul(pairs(x), pairs(turns), out=pairs(expected)), expected)[1],
    )


@triton.jit
def gate_kernel(x, out, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    row = tl.load(x + at)
    weights = tl.exp(row - tl.max(row))
    tl.store(out + at, weights / tl.sum(weights))


@awkward
def tiny_rows(device, big):
    x = normal(device, 65536 if big else 5, 16)
    out = torch.zeros_like(x)
    return lambda: (gate_kernel[(len(x),)](x, out, 16), out)[1], lambda: x.softmax(1)
