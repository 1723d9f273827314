"""Kernels in narrow types, and those that handle a float's bits."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from subtle.registry import randn, subject
from subtle.rows import halved_if


@triton.jit
def half_polynomial_kernel(x, out, FAULT: tl.constexpr):
    a = tl.load(x + tl.arange(0, 2048))
    tl.store(out + tl.arange(0, 2048), ((a * 0.1 + (0.502 if FAULT == "constant" else 0.5)) * a + 1) * a + 1)


@subject("constant")
def half_polynomial(fault):
    half_polynomial_kernel[(1,)](randn(2048, dtype=torch.half), torch.zeros(2048, dtype=torch.half), fault)


@triton.jit
def half_atomics_kernel(x, totals, FAULT: tl.constexpr):
    i, row = tl.arange(0, 256), tl.program_id(0)
    tl.atomic_add(totals + row % 4 * 256 + i, tl.load(x + row * 256 + i), (row != 9) | (FAULT != "lost_row"))


@subject("lost_row")
def half_atomics(fault):
    half_atomics_kernel[(64,)](
        randn(64, 256, dtype=torch.bfloat16), torch.zeros(1024, dtype=torch.bfloat16), fault
    )


@triton.jit
def to_fp8_kernel(x, out, largest, FAULT: tl.constexpr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    a = tl.load(x + i)
    gated = a * tl.sigmoid(a)
    tl.atomic_max(largest, halved_if(tl.max(gated), FAULT == "half_peak"))
    scaled = halved_if(gated * (448 / tl.max(tl.abs(gated))), FAULT == "rounds_twice")
    tl.store(out + i, scaled.to(tl.float8e4nv))


@subject("half_peak", "rounds_twice")
def to_fp8(fault):
    to_fp8_kernel[(4,)](randn(4096), torch.zeros(4096, dtype=torch.float8_e4m3fn), torch.zeros(1), fault)


@triton.jit
def stochastic_rounding_kernel(x, out, FAULT: tl.constexpr):
    i = tl.arange(0, 2048)
    bits = (tl.load(x + i) / 3).to(tl.int32, bitcast=True)
    noise = tl.randint(7, i).to(tl.int32) & (0xF000 if FAULT == "coarse_noise" else 0xFFFF)
    tl.store(out + i, ((bits + noise) & -65536).to(tl.float32, bitcast=True))


@subject("coarse_noise")
def stochastic_rounding(fault):
    stochastic_rounding_kernel[(1,)](randn(2048), torch.zeros(2048, dtype=torch.bfloat16), fault)


@triton.jit
def block_scaled_kernel(x, w, w_scales, out, FAULT: tl.constexpr):
    i, group = tl.arange(0, 64), tl.arange(0, 2)
    at = i[:, None] * 64 + i
    a = tl.load(x + at)
    a = (a * tl.rsqrt(tl.sum(a * a, 1) / 64)[:, None]).to(tl.bfloat16)
    product = tl.dot_scaled(
        a, None, "bf16", tl.load(w + at), tl.load(w_scales + i[:, None] * 2 + group), "e4m3"
    )
    tl.store(out + at, halved_if(product, FAULT == "half_result"))


@subject("half_result")
def block_scaled(fault):
    scales = torch.randint(124, 130, (64, 2), dtype=torch.uint8)
    block_scaled_kernel[(1,)](
        randn(64, 64), randn(64, 64, dtype=torch.float8_e4m3fn), scales, torch.zeros(64, 64), fault
    )


@triton.jit
def far_rotary_kernel(x, out, FAULT: tl.constexpr):
    position, i = 4000 + tl.arange(0, 32)[:, None], tl.arange(0, 32)
    angle = position * libdevice.pow(10001.0 if FAULT == "base" else 10000.0, -i / 32)
    at = (position - 4000) * 64 + i
    a, b = tl.load(x + at), tl.load(x + at + 32)
    tl.store(out + at, a * tl.cos(angle) - b * tl.sin(angle))
    tl.store(out + at + 32, a * tl.sin(angle) + b * tl.cos(angle))


@subject("base")
def far_rotary(fault):
    far_rotary_kernel[(1,)](randn(32, 64), torch.zeros(32, 64), fault)


@triton.jit
def sample_kernel(logits, out, FAULT: tl.constexpr):
    row, i = tl.arange(0, 64)[:, None], tl.arange(0, 128)
    scores = tl.load(logits + row * 128 + i) / (0.71 if FAULT == "temperature" else 0.7)
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    chosen = tl.sum(tl.cumsum(weights, 1) < tl.rand(3, row) * tl.sum(weights, 1)[:, None], 1)
    tl.store(out + row, chosen[:, None])


@subject("temperature")
def sample(fault):
    sample_kernel[(1,)](randn(64, 128), torch.zeros(64, dtype=torch.int32), fault)


@triton.jit
def until_converged_kernel(x, out, FAULT: tl.constexpr):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    a = tl.load(x + i)
    guess, change = tl.zeros((64,), tl.float32), 1.0
    while change > 1e-6:
        better = tl.sigmoid(a + guess * (1.001 if FAULT == "gain" else 1))
        guess, change = better, tl.max(tl.abs(better - guess))
    tl.store(out + i, guess)


@subject("gain")
def until_converged(fault):
    until_converged_kernel[(4,)](randn(256), torch.zeros(256), fault)


@triton.jit
def last_arrival_kernel(x, parts, count, out, FAULT: tl.constexpr):
    row = tl.load(x + tl.program_id(0) * 256 + tl.arange(0, 256))
    tl.store(parts + tl.program_id(0), tl.sum(row * row))
    if tl.atomic_add(count, 1) == 15:
        tl.store(out, tl.sqrt(tl.sum(halved_if(tl.load(parts + tl.arange(0, 16)), FAULT == "half_parts"))))


@subject("half_parts")
def last_arrival(fault):
    last_arrival_kernel[(16,)](
        randn(4096), torch.zeros(16), torch.zeros(1, dtype=torch.int32), torch.zeros(1), fault
    )


@triton.jit
def short_function_kernel(x, out, FAULT: tl.constexpr):
    a = tl.load(x + tl.arange(0, 1024))
    capped = tl.inline_asm_elementwise("ex2.approx.f32 $0, $1;", "=r,r", [a], tl.float32, True, 1)
    tl.store(out + tl.arange(0, 1024), libdevice.log1p(capped * (1.00001 if FAULT == "gain" else 1)))


@subject("gain")
def short_function(fault):
    short_function_kernel[(1,)](randn(1024), torch.zeros(1024), fault)
