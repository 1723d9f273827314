"""Kernels with backward passes, their PyTorch references, and natural mistakes to plant in them.

`tilesim check planted_mistakes.py NAME...` runs each mistake in a copy of this file that has its one edit.
"""

import importlib.util
import sys
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def rms_forward(x, weight, y, rstd, width, eps, BLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * width + column, mask=column < width, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / width + eps)
    tl.store(rstd + row, scale)
    gain = tl.load(weight + column, mask=column < width, other=0.0)
    tl.store(y + row * width + column, values * scale * gain, mask=column < width)


@triton.jit
def rms_backward(dy, x, weight, rstd, dx, partial, rows, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside = column < width
    gain = tl.load(weight + column, mask=inside, other=0.0).to(tl.float32)
    dgain = tl.zeros((BLOCK,), tl.float32)
    for row in range(tl.program_id(0) * ROWS, min(tl.program_id(0) * ROWS + ROWS, rows)):
        scale = tl.load(rstd + row)
        normed = tl.load(x + row * width + column, mask=inside, other=0.0) * scale
        incoming = tl.load(dy + row * width + column, mask=inside, other=0.0).to(tl.float32)
        along = tl.sum(incoming * gain * normed) / width
        tl.store(dx + row * width + column, (incoming * gain - normed * along) * scale, mask=inside)
        dgain += incoming * normed
    tl.store(partial + tl.program_id(0) * width + column, dgain, mask=inside)


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        y, rstd = torch.empty_like(x), x.new_empty(len(x), dtype=torch.float32)
        rms_forward[(len(x),)](x, weight, y, rstd, x.shape[1], 1e-5, BLOCK=128)
        context.save_for_backward(x, weight, rstd)
        return y

    @staticmethod
    def backward(context, dy):
        x, weight, rstd = context.saved_tensors
        groups = triton.cdiv(len(x), 8)
        dx, partial = torch.zeros_like(x), x.new_zeros(groups, x.shape[1], dtype=torch.float32)
        rms_backward[(groups,)](dy.contiguous(), x, weight, rstd, dx, partial, *x.shape, ROWS=8, BLOCK=128)
        return dx, partial.sum(0).to(weight.dtype)


def rms_norm():
    def reference(x, weight):
        return (x.float() * torch.rsqrt(x.float().square().mean(1, keepdim=True) + 1e-5)).to(x.dtype) * weight

    return (
        RmsNorm.apply,
        reference,
        [normal(20, 100, dtype=torch.bfloat16), normal(100, dtype=torch.bfloat16)],
    )


@triton.jit
def attend(q, k, v, out, lse, length, scale, D: tl.constexpr, TILE: tl.constexpr):
    base, row, lane = tl.program_id(1) * length, tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, D)
    queries = tl.load(q + (base + row[:, None]) * D + lane)
    peak, total = tl.full((TILE,), -1e30, tl.float32), tl.zeros((TILE,), tl.float32)
    mixed = tl.zeros((TILE, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        column = start + tl.arange(0, TILE)
        scores = tl.dot(queries, tl.load(k + (base + column[:, None]) * D + lane).T) * scale
        scores = tl.where(row[:, None] >= column, scores, -1e30)
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        values = tl.load(v + (base + column[:, None]) * D + lane)
        mixed = mixed * fade[:, None] + tl.dot(weights.to(tl.float16), values)
        total, peak = total * fade + tl.sum(weights, 1), higher
    tl.store(out + (base + row[:, None]) * D + lane, mixed / total[:, None])
    tl.store(lse + base + row, peak + tl.log(total))


@triton.jit
def attend_back(q, k, v, dout, lse, delta, dq, dk, dv, length, scale, D: tl.constexpr, TILE: tl.constexpr):
    head, column, lane = (
        tl.program_id(1) * length,
        tl.program_id(0) * TILE + tl.arange(0, TILE),
        tl.arange(0, D),
    )
    there = (head + column[:, None]) * D + lane
    keys, values = tl.load(k + there), tl.load(v + there)
    dkeys, dvalues = tl.zeros((TILE, D), tl.float32), tl.zeros((TILE, D), tl.float32)
    for first in range(tl.program_id(0) * TILE, length, TILE):
        row = first + tl.arange(0, TILE)
        here = (head + row[:, None]) * D + lane
        queries, incoming = tl.load(q + here), tl.load(dout + here)
        chances = tl.exp(tl.dot(queries, keys.T) * scale - tl.load(lse + head + row)[:, None])
        chances = tl.where(column <= row[:, None], chances, 0.0)
        dvalues += tl.dot(chances.T.to(tl.float16), incoming)
        dscores = chances * (tl.dot(incoming, values.T) - tl.load(delta + head + row)[:, None])
        dkeys += tl.dot(dscores.T.to(tl.float16), queries)
        tl.atomic_add(dq + here, tl.dot(dscores.to(tl.float16), keys) * scale)
    tl.store(dk + there, dkeys * scale)
    tl.store(dv + there, dvalues)


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(context, q, k, v):
        heads, length, depth = q.shape
        out, lse = torch.empty_like(q), q.new_empty(heads, length, dtype=torch.float32)
        attend[length // 16, heads](q, k, v, out, lse, length, depth**-0.5, D=depth, TILE=16)
        context.save_for_backward(q, k, v, out, lse)
        return out

    @staticmethod
    def backward(context, dout):
        q, k, v, out, lse = context.saved_tensors
        heads, length, depth = q.shape
        delta = (dout.float() * out.float()).sum(-1)
        dq, dk, dv = torch.zeros_like(q, dtype=torch.float32), torch.zeros_like(k), torch.zeros_like(v)
        arguments = q, k, v, dout.contiguous(), lse, delta, dq, dk, dv, length, depth**-0.5
        attend_back[length // 16, heads](*arguments, D=depth, TILE=16)
        return dq.half(), dk, dv


def attention():
    def reference(q, k, v):
        return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]

    return Attention.apply, reference, [normal(2, 48, 32, dtype=torch.float16) for _ in range(3)]


@triton.jit
def product(a, b, bias, out, M, N, K, am, ak, bk, bn, HAS_BIAS: tl.constexpr, TILE: tl.constexpr):
    row, column = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.program_id(1) * TILE + tl.arange(0, TILE)
    sums = tl.zeros((TILE, TILE), tl.float32)
    for block in range(tl.cdiv(K, TILE)):
        depth = block * TILE + tl.arange(0, TILE)
        left = tl.load(a + row[:, None] * am + depth * ak, (row[:, None] < M) & (depth < K), 0.0)
        right = tl.load(b + depth[:, None] * bk + column * bn, (depth[:, None] < K) & (column < N), 0.0)
        sums += tl.dot(left, right)
    if HAS_BIAS:
        sums += tl.load(bias + column, column < N, 0.0)[None, :]
    tl.store(out + row[:, None] * N + column, sums, (row[:, None] < M) & (column < N))


def multiply(a, b, bias=None):
    (M, K), N = a.shape, b.shape[1]
    out = a.new_zeros(M, N)
    grid = triton.cdiv(M, 16), triton.cdiv(N, 16)
    product[grid](a, b, bias, out, M, N, K, *a.stride(), *b.stride(), HAS_BIAS=bias is not None, TILE=16)
    return out


@triton.jit
def silu(x, dy, out, count, BACKWARD: tl.constexpr, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    z = tl.load(x + index, index < count, 0.0)
    gate = tl.sigmoid(z)
    if BACKWARD:
        slope = gate * (1 + z * (1 - gate))
        tl.store(out + index, tl.load(dy + index, index < count, 0.0) * slope, index < count)
    else:
        tl.store(out + index, z * gate, index < count)


class Layer(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight, bias):
        z = multiply(x, weight.T, bias)
        y = torch.empty_like(z)
        silu[(triton.cdiv(z.numel(), 256),)](z, None, y, z.numel(), BACKWARD=False, BLOCK=256)
        context.save_for_backward(x, weight, z)
        return y

    @staticmethod
    def backward(context, dy):
        x, weight, z = context.saved_tensors
        dz = torch.empty_like(z)
        silu[(triton.cdiv(z.numel(), 256),)](z, dy.contiguous(), dz, z.numel(), BACKWARD=True, BLOCK=256)
        return multiply(dz, weight), multiply(dz.T, x), dz.sum(0)


def layer():
    return (
        Layer.apply,
        lambda *inputs: F.silu(F.linear(*inputs)),
        [normal(36, 40), normal(40, 40), normal(40)],
    )


@triton.jit
def loss_kernel(logits, labels, losses, gradients, classes, rows, BLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    scores = tl.load(logits + row * classes + column, column < classes, float("-inf"))
    label = tl.load(labels + row)
    shifted = scores - tl.max(scores)
    normalizer = tl.log(tl.sum(tl.exp(shifted)))
    tl.store(losses + row, normalizer - tl.sum(tl.where(column == label, shifted, 0.0)))
    change = tl.exp(shifted - normalizer) - tl.where(column == label, 1.0, 0.0)
    tl.store(gradients + row * classes + column, change / rows, column < classes)


class Loss(torch.autograd.Function):
    @staticmethod
    def forward(context, logits, labels):
        losses, gradients = logits.new_empty(len(logits)), torch.empty_like(logits)
        loss_kernel[(len(logits),)](logits, labels, losses, gradients, logits.shape[1], len(logits), BLOCK=64)
        context.save_for_backward(gradients)
        return losses.mean()

    @staticmethod
    def backward(context, dloss):
        return context.saved_tensors[0] * dloss, None


def loss():
    return Loss.apply, F.cross_entropy, [normal(12, 50), torch.randint(50, (12,), device="cuda")]


def normal(*shape, dtype=torch.float32):
    return torch.randn(*shape, device="cuda").to(dtype)


def assert_roughly(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0.03, atol=0.03 * theirs.abs().mean().item())


def compare(build, assert_close):
    """The result, and then each gradient."""
    torch.manual_seed(0)
    *functions, inputs = build()
    sides = [[each.clone().requires_grad_(each.is_floating_point()) for each in inputs] for _ in functions]
    results = [function(*side) for function, side in zip(functions, sides, strict=True)]
    assert_close(*results)
    incoming = torch.randn_like(results[0])
    for result in results:
        result.backward(incoming)
    for ours, theirs in zip(*sides, strict=True):
        if ours.requires_grad:
            assert_close(ours.grad, theirs.grad)


# The edits
MISTAKES = {
    "mean_over_block": ("rms_norm", "(values * values) / width", "(values * values) / BLOCK"),
    "projection_added": ("rms_norm", "gain - normed * along", "gain + normed * along"),
    "projection_not_averaged": ("rms_norm", "gain * normed) / width", "gain * normed)"),
    "first_rows_scale": ("rms_norm", "tl.load(rstd + row)", "tl.load(rstd + tl.program_id(0) * ROWS)"),
    "gain_overwritten": ("rms_norm", "dgain += incoming", "dgain = incoming"),
    "last_group_dropped": ("rms_norm", "triton.cdiv(len(x), 8)", "len(x) // 8"),
    "no_rescaling": ("attention", "mixed * fade[:, None] +", "mixed +"),
    "first_heads_keys": (
        "attention",
        "tl.load(k + (base + column[:, None])",
        "tl.load(k + (column[:, None])",
    ),
    "diagonal_masked": ("attention", "tl.where(column <= row", "tl.where(column < row"),
    "keys_not_scaled": ("attention", "dkeys * scale)", "dkeys)"),
    "delta_added": ("attention", "values.T) - tl.load(delta", "values.T) + tl.load(delta"),
    "queries_stored": ("attention", "tl.atomic_add(dq + here", "tl.store(dq + here"),
    "chances_not_transposed": ("attention", "tl.dot(chances.T.to", "tl.dot(chances.to"),
    "first_heads_lse": ("attention", "tl.load(lse + head + row)", "tl.load(lse + row)"),
    "last_block_dropped": ("layer", "range(tl.cdiv(K, TILE))", "range(K // TILE)"),
    "bias_by_row": ("layer", "column < N, 0.0)[None, :]", "column < N, 0.0)[:, None]"),
    "weight_not_transposed": ("layer", "multiply(x, weight.T, bias)", "multiply(x, weight, bias)"),
    "slope_lacks_a_term": ("layer", "gate * (1 + z * (1 - gate))", "gate * (z * (1 - gate))"),
    "padding_is_zero": ("loss", 'column < classes, float("-inf"))', "column < classes, 0.0)"),
    "gradient_not_averaged": ("loss", "change / rows,", "change,"),
}


def planted(name, folder):
    build, old, new = MISTAKES[name]
    text = Path(__file__).read_text().partition("# The edits")[0]
    assert text.count(old) == 1, name
    path = Path(folder, f"{name}.py")
    path.write_text(text.replace(old, new))
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, build), text[: text.index(old)].count("\n") + 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or MISTAKES:
            build, line = planted(name, folder)
            print(f"== {name}, at line {line}", file=sys.stderr)
            try:
                compare(build, assert_roughly)
            except AssertionError:
                continue
