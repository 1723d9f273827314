"""What a server runs for each token that it decodes: one query a sequence, paged caches, sampling."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from .registry import decoding, integers, normal


def shuffled(device, count):
    return normal(device, count, seed=7).argsort()


@triton.jit
def paged_kernel(q, keys, values, pages, lengths, out, PAGES, HEADS, D: tl.constexpr, B: tl.constexpr):
    sequence, head = tl.program_id(0), tl.program_id(1)
    feature, length = tl.arange(0, D), tl.load(lengths + sequence)
    query = tl.load(q + (sequence * HEADS + head) * D + feature).to(tl.float32) * D**-0.5
    top, weight, total = -float("inf"), 0.0, tl.zeros((D,), tl.float32)
    for start in range(0, length, B):
        token = start + tl.arange(0, B)
        inside = token < length
        slot = tl.load(pages + sequence * PAGES + token // 16, inside, 0) * 16 + token % 16
        at = (slot[:, None] * HEADS + head) * D + feature[None, :]
        scores = tl.sum(query[None, :] * tl.load(keys + at, inside[:, None], 0.0), 1)
        scores = tl.where(inside, scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores))
        fade, shares = tl.exp(top - new_top), tl.exp(scores - new_top)
        total = total * fade + tl.sum(shares[:, None] * tl.load(values + at, inside[:, None], 0.0), 0)
        top, weight = new_top, weight * fade + tl.sum(shares)
    tl.store(out + (sequence * HEADS + head) * D + feature, total / weight)


@decoding
def paged_attention(device, big):
    batch, length, heads = (8, 500, 8) if big else (2, 41, 2)
    count = triton.cdiv(length, 16)
    q = normal(device, batch, heads, 64, dtype=torch.float16)
    k, v = (normal(device, batch * count, 16, heads, 64, dtype=torch.float16, seed=s) for s in (1, 2))
    pages, lengths = shuffled(device, batch * count).int(), torch.full((batch,), length, device=device).int()
    out = torch.zeros(q.shape, device=device)

    def reference():
        rows = [each[pages].view(batch, -1, heads, 64)[:, :length].transpose(1, 2).float() for each in (k, v)]
        return F.scaled_dot_product_attention(q[:, :, None].float(), *rows)[:, :, 0]

    grid = (batch, heads)
    return lambda: (paged_kernel[grid](q, k, v, pages, lengths, out, count, heads, 64, 32), out)[1], reference


@triton.jit
def merge_kernel(parts, logs, out, SPLITS: tl.constexpr, D: tl.constexpr):
    row, feature = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), tl.arange(0, D)
    top, weight, total = -float("inf"), 0.0, tl.zeros((D,), tl.float32)
    for split in range(SPLITS):
        log = tl.load(logs + row * SPLITS + split)
        new_top = tl.maximum(top, log)
        fade, share = tl.exp(top - new_top), tl.exp(log - new_top)
        total = total * fade + share * tl.load(parts + (row * SPLITS + split) * D + feature)
        top, weight = new_top, weight * fade + share
    tl.store(out + row * D + feature, total / weight)


@decoding
def merge_splits(device, big):
    grid = (48, 32) if big else (3, 2)
    parts, logs = normal(device, *grid, 8, 128), normal(device, *grid, 8, seed=1)
    out = torch.zeros(*grid, 128, device=device)
    return (
        lambda: (merge_kernel[grid](parts, logs, out, 8, 128), out)[1],
        lambda: (logs.softmax(-1)[:, :, None] @ parts)[:, :, 0],
    )


@triton.jit
def append_kernel(new, slots, cache, HEADS, D: tl.constexpr):
    token, head, feature = tl.program_id(0), tl.program_id(1), tl.arange(0, D)
    slot = tl.load(slots + token)
    if slot < 0:
        return
    tl.store(cache + (slot * HEADS + head) * D + feature, tl.load(new + (token * HEADS + head) * D + feature))


@decoding
def append_to_cache(device, big):
    tokens = 2048 if big else 5
    new, slots = normal(device, tokens, 8, 128, dtype=torch.float16), shuffled(device, 2 * tokens)[:tokens]
    cache, expected = (new.new_zeros(2 * tokens, 8, 128) for _ in range(2))
    return (
        lambda: (append_kernel[(tokens, 8)](new, slots, cache, 8, 128), cache)[1],
        lambda: expected.index_copy_(0, slots, new),
    )


@triton.jit
def turn_kernel(q, places, turns, HEADS, HALF: tl.constexpr):
    token, feature = tl.program_id(0), tl.arange(0, HALF)
    turn = turns + tl.load(places + token) * 2 * HALF + feature
    cos, sin = tl.load(turn), tl.load(turn + HALF)
    at = q + (token * HEADS + tl.program_id(1)) * 2 * HALF + feature
    a, b = tl.load(at), tl.load(at + HALF)
    tl.store(at, a * cos - b * sin)
    tl.store(at + HALF, b * cos + a * sin)


@decoding
def rotary_in_place(device, big):
    tokens = 512 if big else 3
    q, places, angles = (
        normal(device, tokens, 16, 128),
        integers(device, 999, tokens),
        normal(device, 999, 64),
    )
    turns, expected = torch.cat([angles.cos(), angles.sin()], 1), q.clone()

    def reference():
        (cos, sin), (a, b) = turns[places, None].chunk(2, -1), expected.chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1, out=expected)

    return lambda: (turn_kernel[(tokens, 16)](q, places, turns, 16, 64), q)[1], reference


@triton.jit
def gemv_kernel(weights, x, out, K, BN: tl.constexpr, BK: tl.constexpr):
    row = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BN, BK), tl.float32)
    for start in range(0, K, BK):
        depth = start + tl.arange(0, BK)
        tile = tl.load(weights + row[:, None] * K + depth[None, :], depth[None, :] < K, 0.0)
        total += tile * tl.load(x + depth, depth < K, 0.0)[None, :]
    tl.store(out + row, tl.sum(total, 1))


@decoding
def matrix_by_vector(device, big):
    N, K = (2048, 2048) if big else (16, 200)
    weights, x, out = normal(device, N, K), normal(device, K, seed=1), torch.zeros(N, device=device)
    return lambda: (gemv_kernel[(N // 8,)](weights, x, out, K, 8, 128), out)[1], lambda: weights @ x


@triton.jit
def quantize_kernel(x, codes, scales, GROUP: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * GROUP + tl.arange(0, GROUP)
    group = tl.load(x + at).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(group)), 1e-10) / 448.0
    tl.store(codes + at, tl.clamp(group / scale, -448.0, 448.0).to(tl.float8e4nv))
    tl.store(scales + tl.program_id(0), scale)


@decoding
def quantize_groups(device, big):
    x = normal(device, 16384 if big else 5, 128, dtype=torch.bfloat16)
    codes, scales = torch.zeros_like(x, dtype=torch.float8_e4m3fn), torch.zeros(len(x), device=device)

    def reference():
        wide = x.float()
        scale = wide.abs().amax(1, keepdim=True).clamp(min=1e-10) / 448
        return (wide / scale).clamp(-448, 448).to(codes.dtype)

    return lambda: (quantize_kernel[(len(x),)](x, codes, scales, 128), codes)[1], reference


@triton.jit
def route_kernel(logits, chosen, EXPERTS: tl.constexpr, TOP: tl.constexpr):
    expert = tl.arange(0, EXPERTS)
    scores = tl.load(logits + tl.program_id(0) * EXPERTS + expert)
    for rank in range(TOP):
        best = tl.argmax(scores, 0)
        tl.store(chosen + tl.program_id(0) * TOP + rank, best)
        scores = tl.where(expert == best, -float("inf"), scores)


@decoding
def choose_experts(device, big):
    logits = normal(device, 4096 if big else 5, 64)
    chosen = torch.zeros(len(logits), 4, dtype=torch.int64, device=device)
    return (
        lambda: (route_kernel[(len(logits),)](logits, chosen, 64, 4), chosen)[1],
        lambda: logits.topk(4).indices,
    )


@triton.jit
def allow_kernel(logits, allowed, VOCABULARY, B: tl.constexpr):
    row, token = tl.program_id(0), tl.program_id(1) * B + tl.arange(0, B)
    words = tl.load(allowed + row * (VOCABULARY // 32) + token // 32, token < VOCABULARY, -1)
    tl.store(logits + row * VOCABULARY + token, -1e30, (words >> token % 32 & 1) == 0)


@decoding
def mask_tokens(device, big):
    rows, vocabulary = (32, 32000) if big else (2, 1056)
    logits, allowed = normal(device, rows, vocabulary), integers(device, 1 << 31, rows, vocabulary // 32)
    expected, shifts = logits.clone(), torch.arange(32, dtype=torch.int32, device=device)
    grid = (rows, triton.cdiv(vocabulary, 1024))
    return (
        lambda: (allow_kernel[grid](logits, allowed, vocabulary, 1024), logits)[1],
        lambda: expected.masked_fill_((allowed[:, :, None] >> shifts & 1).view(rows, -1) == 0, -1e30),
    )


@triton.jit
def step_kernel(state, x, rates, b, c, out, WIDTH, ROWS: tl.constexpr, N: tl.constexpr):
    batch, row, n = tl.program_id(1), tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, N)
    at = state + (batch * WIDTH + row[:, None]) * N + n[None, :]
    new = tl.load(at) * tl.exp(tl.load(rates + row[:, None] * N + n[None, :]))
    new += tl.load(x + batch * WIDTH + row)[:, None] * tl.load(b + batch * N + n)[None, :]
    tl.store(at, new)
    tl.store(out + batch * WIDTH + row, tl.sum(new * tl.load(c + batch * N + n)[None, :], 1))


@decoding
def state_space_step(device, big):
    batch, width = (32, 2048) if big else (2, 64)
    state, x, rates = (
        normal(device, batch, width, 16),
        normal(device, batch, width),
        normal(device, width, 16),
    )
    b, c = (normal(device, batch, 16, seed=seed) for seed in (1, 2))
    expected, rates, out = state.clone(), -rates.abs(), torch.zeros_like(x)
    return (
        lambda: (step_kernel[(width // 32, batch)](state, x, rates, b, c, out, width, 32, 16), out)[1],
        lambda: (expected.mul_(rates.exp()).addcmul_(x[:, :, None], b[:, None]) @ c[:, :, None])[:, :, 0],
    )


@triton.jit
def add_norm_kernel(x, residual, gain, out, WIDTH, B: tl.constexpr):
    column = tl.arange(0, B)
    at, inside = tl.program_id(0) * WIDTH + column, column < WIDTH
    row = tl.load(x + at, inside, 0.0).to(tl.float32) + tl.load(residual + at, inside, 0.0)
    scale = tl.rsqrt(tl.sum(row * row) / WIDTH + 1e-6)
    tl.store(out + at, row * scale * tl.load(gain + column, inside), inside)


@decoding
def add_and_norm(device, big):
    rows, width = (512, 3584) if big else (3, 100)
    x, residual = (normal(device, rows, width, seed=seed) for seed in range(2))
    gain, out = normal(device, width, seed=2), torch.zeros_like(x)
    block = triton.next_power_of_2(width)
    return (
        lambda: (add_norm_kernel[(rows,)](x, residual, gain, out, width, block), out)[1],
        lambda: F.rms_norm(x + residual, (width,), gain, 1e-6),
    )
