"""Scans and recurrences, where an error is carried a long way."""

import torch
import triton
import triton.language as tl

from subtle.registry import randn, subject
from subtle.rows import halved_if


@triton.jit
def compose(gate_a, value_a, gate_b, value_b):
    return gate_a * gate_b, value_a * gate_b + value_b


@triton.jit
def gated_scan_kernel(gates, x, out, FAULT: tl.constexpr):
    i = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    gate = halved_if(tl.sigmoid(tl.load(gates + i)), FAULT == "half_gates")
    value = halved_if(tl.load(x + i), FAULT == "half_input")
    _, state = tl.associative_scan((gate * (1.0001 if FAULT == "gain" else 1), value), 0, compose)
    tl.store(out + i, state)


@subject("half_gates", "half_input", "gain")
def gated_scan(fault):
    gated_scan_kernel[(2,)](randn(2, 2048) + 2, randn(2, 2048), torch.zeros(2, 2048), fault)


@triton.jit
def add_logs(a, b):
    return tl.maximum(a, b) + tl.log(1 + tl.exp(-tl.abs(a - b)))


@triton.jit
def log_scan_kernel(x, out, FAULT: tl.constexpr):
    i = tl.arange(0, 1024)
    totals = tl.associative_scan(tl.load(x + i) * 3 + 1, 0, add_logs)
    tl.store(out + i, tl.where((i == 1000) & (FAULT == "one_late"), totals + 1e-3, totals))


@subject("one_late")
def log_scan(fault):
    log_scan_kernel[(1,)](randn(1024), torch.zeros(1024), fault)


@triton.jit
def long_cumsum_kernel(x, out, n, FAULT: tl.constexpr):
    carry = 0.0
    for start in range(0, n, 1024):
        i = start + tl.arange(0, 1024)
        value = tl.load(x + i)
        tl.store(out + i, carry + tl.cumsum(value))
        carry = halved_if(carry + tl.sum(value), FAULT == "half_carry")


@subject("half_carry")
def long_cumsum(fault):
    long_cumsum_kernel[(1,)](randn(8192), torch.zeros(8192), 8192, fault)


@triton.jit
def delta_rule_kernel(q, k, v, out, steps, FAULT: tl.constexpr):
    i, state = tl.arange(0, 32), tl.zeros((32, 32), tl.float32)
    for t in range(steps):
        key = tl.load(k + t * 32 + i)[:, None]
        surprise = (tl.load(v + t * 32 + i) - tl.sum(state * key, 0)) * (0.701 if FAULT == "rate" else 0.7)
        state = halved_if(state + key * surprise, FAULT == "half_state")
        if FAULT == "late_decay":
            state *= tl.where(t == steps - 20, 0.99, 1)
        tl.store(out + t * 32 + i, tl.sum(state * tl.load(q + t * 32 + i)[:, None], 0))


@subject("rate", "half_state", "late_decay")
def delta_rule(fault):
    q, k, v = randn(3, 200, 32)
    delta_rule_kernel[(1,)](q, k / k.norm(dim=1, keepdim=True), v, torch.zeros(200, 32), 200, fault)


@triton.jit
def recurrent_cell_kernel(x, weights, out, steps, FAULT: tl.constexpr):
    at = tl.arange(0, 16)[:, None] * 32 + tl.arange(0, 32)
    w = tl.load(weights + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32))
    state = tl.zeros((16, 32), tl.float32)
    for t in range(steps):
        y = tl.dot(state, w, tl.load(x + t * 512 + at), "tf32" if FAULT == "tf32" else "ieee")
        state = 2 * tl.sigmoid(2 * halved_if(y, FAULT == "half_sums")) - 1
    tl.store(out + at, state)


@subject("tf32", "half_sums")
def recurrent_cell(fault):
    recurrent_cell_kernel[(1,)](randn(50, 16, 32), randn(32, 32, scale=0.18), torch.zeros(16, 32), 50, fault)


@triton.jit
def sinkhorn_kernel(x, out, FAULT: tl.constexpr):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    plan = tl.exp(tl.load(x + at))
    for _ in range(20):
        plan /= tl.sum(plan, 1)[:, None]
        plan = halved_if(plan / (tl.sum(plan, 0) + (1e-4 if FAULT == "eps" else 1e-6)), FAULT == "half_plan")
    tl.store(out + at, plan)


@subject("eps", "half_plan")
def sinkhorn(fault):
    sinkhorn_kernel[(1,)](randn(32, 32), torch.zeros(32, 32), fault)


@triton.jit
def newton_root_kernel(x, out, FAULT: tl.constexpr):
    i = tl.arange(0, 1024)
    a = tl.load(x + i)
    root = tl.full((1024,), 1, tl.float32)
    for _ in range(3 if FAULT == "stops_early" else 30):
        root -= (root * root - a) / (2 * root)
    tl.store(out + i, root)


@subject("stops_early")
def newton_root(fault):
    newton_root_kernel[(1,)](torch.rand(1024) * 3 + 0.5, torch.zeros(1024), fault)
