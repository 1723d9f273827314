"""Kernels with dots."""

import torch
import triton
import triton.language as tl

from subtle.registry import randn, subject
from subtle.rows import halved_if


@triton.jit
def deep_matmul_kernel(a, b, out, depth, PRECISION: tl.constexpr, FAULT: tl.constexpr):
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for start in range(64 * tl.program_id(0), depth, 64 * tl.num_programs(0)):
        k = start + i
        left = tl.load(a + i[:, None] * depth + k, k < depth - (FAULT == "last"), 0)
        right = tl.load(b + k[:, None] * 64 + i, k[:, None] < depth, 0)
        product = tl.dot(
            left, right, input_precision=FAULT if FAULT == "tf32" or FAULT == "bf16x3" else PRECISION
        )
        total = halved_if(total + halved_if(product, FAULT == "half_parts"), FAULT == "half_total")
    total *= 1.0002 if FAULT == "scale" else 1
    if tl.num_programs(0) == 1:
        tl.store(out + i[:, None] * 64 + i, total)
    else:
        tl.atomic_add(out + i[:, None] * 64 + i, total)


def launch_matmul(dtype, result, depth, precision, fault, splits=1, make=randn):
    a, b = make(64, depth, dtype=dtype), make(depth, 64, dtype=dtype)
    deep_matmul_kernel[(splits,)](a, b, torch.zeros(64, 64, dtype=result), depth, precision, fault)


@subject("last", "half_parts", "half_total", "scale")
def deep_matmul(fault):
    launch_matmul(torch.float16, torch.float16, 4000, None, fault)


@subject("last", "half_parts", "half_total", "scale")
def positive_matmul(fault):
    launch_matmul(torch.bfloat16, torch.float32, 2000, None, fault, make=torch.rand)


@subject("tf32", "half_parts", "bf16x3")
def deep_ieee_matmul(fault):
    launch_matmul(torch.float32, torch.float32, 4000, "ieee", fault)


@subject("tf32", "half_parts")
def tf32x3_matmul(fault):
    launch_matmul(torch.float32, torch.float32, 1000, "tf32x3", fault)


@subject("last", "half_parts", "scale")
def split_matmul(fault):
    launch_matmul(torch.float32, torch.float32, 2000, "tf32", fault, splits=8)


@triton.jit
def attention_backward_kernel(q, k, v, grad, sums, deltas, k_grad, v_grad, n, FAULT: tl.constexpr):
    i, scale = tl.arange(0, 64), 0.1251 if FAULT == "scale" else 0.125
    column = tl.program_id(0) * 64 + i
    own = column[:, None] * 64 + i
    keys, values = tl.load(k + own), tl.load(v + own)
    dk, dv = tl.zeros((64, 64), tl.float32), tl.zeros((64, 64), tl.float32)
    for start in range(tl.program_id(0) * 64, n, 64):
        row = start + i
        queries, g = tl.load(q + row[:, None] * 64 + i), tl.load(grad + row[:, None] * 64 + i)
        scores = halved_if(tl.dot(keys, queries.T), FAULT == "half_scores")
        p = tl.where(row >= column[:, None], tl.exp(scores * scale - tl.load(sums + row)), 0)
        dv = halved_if(tl.dot(p.to(g.dtype), g, dv), FAULT == "half_total")
        ds = p * (tl.dot(values, g.T) - halved_if(tl.load(deltas + row), FAULT == "half_delta"))
        dk = tl.dot(ds.to(g.dtype), queries, dk)
    tl.store(k_grad + own, dk * 0.125)
    tl.store(v_grad + own, dv)


def launch_attention_backward(dtype, fault):
    q, k, v, grad = randn(4, 256, 64, dtype=dtype)
    scores = (q.float() @ k.float().T / 8).masked_fill(torch.ones(256, 256).triu(1).bool(), -torch.inf)
    deltas = (scores.softmax(1) @ v.float() * grad).sum(1)
    outputs = torch.zeros(2, 256, 64, dtype=dtype)
    attention_backward_kernel[(4,)](q, k, v, grad, scores.logsumexp(1), deltas, *outputs, 256, fault)


@subject("scale", "half_scores", "half_total", "half_delta")
def attention_backward(fault):
    launch_attention_backward(torch.float16, fault)


@subject("scale", "half_scores", "half_total")
def attention_backward_tf32(fault):
    launch_attention_backward(torch.float32, fault)


@triton.jit
def long_attention_kernel(q, k, v, out, n, FAULT: tl.constexpr):
    i = tl.arange(0, 64)
    queries, total = tl.load(q + i[:, None] * 64 + i), tl.zeros((64, 64), tl.float32)
    peak, weight = tl.full((64,), -float("inf"), tl.float32), tl.zeros((64,), tl.float32)
    for start in range(0, n, 64):
        at = (start + i)[:, None] * 64 + i
        scores = tl.dot(queries, tl.load(k + at).T) * (0.18 if FAULT == "log2e" else 0.18033688)
        scores = tl.where(start + i < n - (FAULT == "last"), scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        p, fade = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        peak, weight = higher, halved_if(weight * fade + tl.sum(p, 1), FAULT == "half_weight")
        total = tl.dot(p.to(queries.dtype), tl.load(v + at), total * fade[:, None])
        total = halved_if(total, FAULT == "half_total")
    tl.store(out + i[:, None] * 64 + i, total / weight[:, None])


@subject("log2e", "last", "half_weight", "half_total")
def long_attention(fault):
    q, k, v = randn(3, 2048, 64, dtype=torch.float16)
    long_attention_kernel[(1,)](q, k, v, torch.zeros(64, 64, dtype=torch.float16), 2048, fault)


@subject("log2e", "last", "half_weight", "half_total")
def long_attention_bf16(fault):
    q, k, v = randn(3, 1024, 64, dtype=torch.bfloat16)
    long_attention_kernel[(1,)](q, k, v, torch.zeros(64, 64, dtype=torch.bfloat16), 1024, fault)


@triton.jit
def layers_kernel(x, weights, out, layers, PRECISION: tl.constexpr, FAULT: tl.constexpr):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    state = tl.load(x + at)
    for layer in range(layers):
        y = tl.dot(state, tl.load(weights + layer * 4096 + at), input_precision=PRECISION)
        y = halved_if(y, FAULT == "half_sums")
        state = (y * tl.sigmoid((1.7 if FAULT == "constant" else 1.702) * y)).to(state.dtype)
    tl.store(out + at, state)


def launch_layers(dtype, layers, precision, fault):
    x, weights = randn(64, 64, dtype=dtype), randn(layers, 64, 64, dtype=dtype, scale=0.19)
    layers_kernel[(1,)](x, weights, torch.zeros_like(x), layers, precision, fault)


@subject("half_sums", "constant")
def three_layers(fault):
    launch_layers(torch.float16, 3, None, fault)


@subject("half_sums", "constant")
def twelve_layers(fault):
    launch_layers(torch.float32, 12, "ieee", fault)


@triton.jit
def scaled_fp8_kernel(a, b, scales, out, depth, FAULT: tl.constexpr):
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for start in range(0, depth, 64):
        product = tl.dot(
            tl.load(a + i[:, None] * depth + start + i), tl.load(b + (start + i)[:, None] * 64 + i)
        )
        scale = halved_if(tl.load(scales + start + i), FAULT == "half_scales")
        total = halved_if(total + product * scale[:, None], FAULT == "half_total")
    tl.store(out + i[:, None] * 64 + i, total)


@subject("half_scales", "half_total")
def scaled_fp8(fault):
    a, b = randn(64, 512, dtype=torch.float8_e4m3fn), randn(512, 64, dtype=torch.float8_e4m3fn)
    scaled_fp8_kernel[(1,)](a, b, torch.rand(512), torch.zeros(64, 64), 512, fault)
