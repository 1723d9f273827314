"""Kernels that work on elements and rows."""

import torch
import triton
import triton.language as tl

from subtle.registry import randn, subject


@triton.jit
def halved_if(x, WANTED: tl.constexpr):
    return x.to(tl.float16).to(tl.float32) if WANTED else x


@triton.jit
def rms_norm_kernel(x, weight, out, n, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + i, i < n, 0).to(tl.float32)
    squares = halved_if(row * row, FAULT == "half_squares")
    mean = tl.sum(tl.where(i < n - (FAULT == "last"), squares, 0)) / n
    scaled = row * tl.rsqrt(mean + (1e-5 if FAULT == "eps" else 1e-6))
    if FAULT == "rounds_twice":
        scaled = scaled.to(out.dtype.element_ty)
    tl.store(out + tl.program_id(0) * n + i, scaled * tl.load(weight + i, i < n).to(tl.float32), i < n)


def launch_rms_norm(dtype, fault):
    x = randn(8, 3000, dtype=dtype)
    rms_norm_kernel[(8,)](x, randn(3000, dtype=dtype), torch.zeros_like(x), 3000, 4096, fault)


@subject("eps", "last", "half_squares")
def rms_norm(fault):
    launch_rms_norm(torch.float32, fault)


@subject("eps", "last", "rounds_twice")
def rms_norm_bf16(fault):
    launch_rms_norm(torch.bfloat16, fault)


@triton.jit
def gates_backward_kernel(x, grad, gelu, silu, FAULT: tl.constexpr):
    i = tl.arange(0, 4096)
    a, g = tl.load(x + i).to(tl.float32), tl.load(grad + i).to(tl.float32)
    density = tl.exp(-0.5 * a * a) * (0.39894 if FAULT == "density" else 0.3989422804)
    share = 0.5 + 0.5 * tl.erf(a * (0.7071 if FAULT == "root" else 0.7071067812))
    tl.store(gelu + i, g * (share + a * density))
    s = halved_if(tl.sigmoid(a), FAULT == "half_sigmoid")
    tl.store(silu + i, g * s * (1 + a * (1 - s)))


@subject("density", "root", "half_sigmoid")
def gates_backward(fault):
    gates_backward_kernel[(1,)](randn(4096, scale=2), randn(4096), *torch.zeros(2, 4096), fault)


@triton.jit
def merge_moments(mean_a, m2_a, count_a, mean_b, m2_b, count_b):
    delta, count = mean_b - mean_a, count_a + count_b
    share = tl.where(count == 0, 0, count_b / count)
    return mean_a + delta * share, m2_a + m2_b + delta * delta * count_a * share, count


@triton.jit
def welford_kernel(x, out, n, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    mean, m2, count = (
        tl.zeros((BLOCK,), tl.float32),
        tl.zeros((BLOCK,), tl.float32),
        tl.zeros((BLOCK,), tl.float32),
    )
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        value = halved_if(tl.load(x + tl.program_id(0) * n + i, i < n, 0), FAULT == "half_input")
        mean, m2, count = merge_moments(
            mean, m2, count, value, 0.0, (i < n - (FAULT == "last")).to(tl.float32)
        )
    average, squares, total = tl.reduce((mean, m2, count), 0, merge_moments)
    variance = squares / (total - (FAULT == "unbiased"))
    tl.store(out + 2 * tl.program_id(0), average)
    tl.store(out + 2 * tl.program_id(0) + 1, tl.rsqrt(variance + (2e-5 if FAULT == "eps" else 1e-5)))


@subject("last", "unbiased", "half_input", "eps")
def welford(fault):
    welford_kernel[(8,)](randn(8, 3000) + 1, torch.zeros(8, 2), 3000, 1024, fault)


@triton.jit
def logsumexp_kernel(x, out, n, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    peak, total = -float("inf"), 0.0
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        value = tl.load(x + tl.program_id(0) * n + i, i < n - (FAULT == "last"), -float("inf"))
        higher = tl.maximum(peak, tl.max(value))
        total = total * tl.exp(peak - higher) + tl.sum(tl.exp(value - higher))
        peak, total = higher, halved_if(total, FAULT == "half_total")
    tl.store(out + tl.program_id(0), peak + tl.log2(total) * (0.69315 if FAULT == "ln2" else 0.69314718))


@subject("last", "half_total", "ln2")
def logsumexp(fault):
    logsumexp_kernel[(8,)](randn(8, 10000), torch.zeros(8), 10000, 512, fault)


@triton.jit
def norm_backward_kernel(x, grad, out, weight_grad, n, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    i = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + i
    row, g = tl.load(x + at, i < n, 0), tl.load(grad + at, i < n, 0)
    centred = tl.where(i < n, row - tl.sum(row) / n, 0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred) / n + (1e-6 if FAULT == "eps" else 1e-5))
    normal = centred * scale
    along, mean = tl.sum(normal * g) / (n - (FAULT == "count")), tl.sum(g) / n
    tl.store(out + at, (g - normal * along - mean) * scale, i < n)
    tl.atomic_add(weight_grad + i, halved_if(g * normal, FAULT == "half_terms"), i < n)


@subject("eps", "count", "half_terms")
def norm_backward(fault):
    x = randn(64, 700)
    norm_backward_kernel[(64,)](x, randn(64, 700), torch.zeros_like(x), torch.zeros(700), 700, 1024, fault)


@triton.jit
def quantize_kernel(x, out, scales, FAULT: tl.constexpr):
    i = tl.program_id(0) * 512 + tl.arange(0, 512)
    row = tl.load(x + i).to(tl.float32)
    scale = tl.max(tl.abs(row)) / 127
    tl.store(scales + tl.program_id(0), scale)
    steps = row / halved_if(scale, FAULT == "half_scale")
    tl.store(out + i, tl.floor(steps + (0.499 if FAULT == "midpoint" else 0.5)))


@subject("half_scale", "midpoint")
def quantize(fault):
    x = randn(16, 512, dtype=torch.float16)
    quantize_kernel[(16,)](x, torch.zeros(16, 512, dtype=torch.int8), torch.zeros(16), fault)


@triton.jit
def route_kernel(logits, experts, weights, FAULT: tl.constexpr):
    row, i = tl.arange(0, 128), tl.arange(0, 64)[None, :]
    scores = tl.load(logits + row[:, None] * 64 + i).to(tl.float32)
    left = tl.exp(scores - tl.max(scores, 1)[:, None])
    left = halved_if(left / tl.sum(left, 1)[:, None], FAULT == "half_scores")
    for k in tl.static_range(4):
        best = tl.argmax(left, 1, tie_break_left=FAULT != "last_of_ties" or k == 0)
        tl.store(experts + row * 4 + k, best ^ ((row == 77) & (k == 3) & (FAULT == "one_index")))
        tl.store(weights + row * 4 + k, tl.max(left, 1))
        left = tl.where(i == best[:, None], -1, left)


@subject("half_scores", "one_index")
def route(fault):
    logits = randn(128, 64, dtype=torch.bfloat16)
    route_kernel[(1,)](logits, torch.zeros(128, 4, dtype=torch.int32), torch.zeros(128, 4), fault)


@triton.jit
def top_k_kernel(x, out, FAULT: tl.constexpr):
    row = tl.arange(0, 8)[:, None]
    scores = halved_if(tl.sigmoid(tl.load(x + row * 128 + tl.arange(0, 128))), FAULT == "half_scores")
    ranked = tl.sort(scores, 1, descending=True)
    tl.store(out + row * 128 + tl.arange(0, 128), ranked * (1.0001 if FAULT == "scale" else 1))


@subject("half_scores", "scale")
def top_k(fault):
    top_k_kernel[(1,)](randn(8, 128), torch.zeros(8, 128), fault)


@triton.jit
def adam_kernel(weights, grads, means, squares, FAULT: tl.constexpr):
    i = tl.arange(0, 4096)
    w, g = tl.load(weights + i), tl.load(grads + i)
    m, v = 0.9 * tl.load(means + i) + 0.1 * g, 0.999 * tl.load(squares + i) + 0.001 * g * g
    size = tl.sqrt(v + 1e-8) if FAULT == "eps_inside" else tl.sqrt(v) + 1e-8
    if FAULT == "decay_last":
        w = (w - 1e-3 * m / size) * (1 - 1e-4)
    else:
        w = w * (1 - 1e-4) - 1e-3 * m / size
    tl.store(weights + i, w)
    tl.store(means + i, m)
    tl.store(squares + i, v)


@subject("eps_inside", "decay_last")
def adam(fault):
    adam_kernel[(1,)](randn(4096), randn(4096), randn(4096), randn(4096) ** 2, fault)


@triton.jit
def negative_part_kernel(x, out, FAULT: tl.constexpr):
    at = tl.arange(0, 256)[:, None] * 2 + tl.arange(0, 2)
    scaled = tl.load(x + at) * (1.45 if FAULT == "scale" else 1.44)
    tl.store(out + at, scaled - tl.where(scaled > 0, scaled, 0))


@subject("scale")
def negative_part(fault):
    negative_part_kernel[(1,)](
        randn(256, 2, dtype=torch.float16), torch.zeros(256, 2, dtype=torch.float16), fault
    )


@triton.jit
def locked_total_kernel(x, total, lock, FAULT: tl.constexpr):
    i = tl.arange(0, 128)
    row = tl.exp(tl.load(x + tl.program_id(0) * 128 + i))
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    if tl.load(lock + 1) == 0:
        tl.atomic_xchg(lock + 1, 1)
    else:
        row += halved_if(tl.load(total + i), FAULT == "half_total")
    tl.store(total + i, row)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)
    tl.store(lock + 1, 7, (tl.program_id(0) == 31) & (FAULT == "last_flag"))


@subject("half_total", "last_flag")
def locked_total(fault):
    locked_total_kernel[(32,)](randn(32, 128), torch.zeros(128), torch.zeros(2, dtype=torch.int32), fault)


@triton.jit
def compact_kernel(x, out, count, FAULT: tl.constexpr):
    value = tl.load(x + tl.program_id(0) * 128 + tl.arange(0, 128))
    keep = (value > 0).to(tl.int32)
    start = tl.atomic_add(count, tl.sum(keep))
    tl.store(out + start + tl.cumsum(keep) - 1, value * (1.001 if FAULT == "scale" else 1), keep == 1)


@subject("scale")
def compact(fault):
    compact_kernel[(8,)](randn(1024), torch.zeros(1024), torch.zeros(1, dtype=torch.int32), fault)


@triton.jit
def resample_kernel(x, out, ratio, n, FAULT: tl.constexpr):
    i = tl.arange(0, 1024)
    place = i / ratio
    low = tl.floor(place).to(tl.int32)
    share = halved_if(place - low, FAULT == "half_share")
    left, right = tl.load(x + low), tl.load(x + tl.minimum(low + 1, n - 1))
    tl.store(out + i, left + share * (right - left))


@subject("half_share")
def resample(fault):
    resample_kernel[(1,)](randn(342), torch.zeros(1024), 3.0, 342, fault)
