"""The error rules of `diff`, on kernels of one op or one combiner."""

import numpy as np
import pytest
import tilesim
import triton
import triton.language as tl
from judging import recorded, with_results
from ttir import command


@triton.jit
def plus(a, b):
    return a + b


@triton.jit
def fused_plus(a, b):
    return tl.fma(a, 1.0, b)


@triton.jit
def total(x, out, FUSED: tl.constexpr):
    terms = tl.load(x + tl.arange(0, 1024))
    tl.store(out, tl.reduce(terms, 0, fused_plus) if FUSED else tl.reduce(terms, 0, plus))


@pytest.mark.parametrize("is_fused", [False, True], ids=["add", "fma"])
def test_a_combiner_that_rounds_may_be_reordered(is_fused, tmp_path):
    x, out = np.random.default_rng(0).standard_normal(1024, np.float32), np.zeros(1, np.float32)
    case = recorded(tmp_path, lambda: total[(1,)](x, out, is_fused))
    assert "1 within rounding" in command("diff", with_results(case, out=np.nextafter(out, np.inf)))
    assert "1 wrong" in command("diff", with_results(case, out=out + 0.01), status=1)


@triton.jit
def of_sum(x, out, FUNCTION: tl.constexpr):
    row = tl.arange(0, 64)
    tl.store(out + row, FUNCTION(tl.sum(tl.load(x + row[:, None] * 4 + tl.arange(0, 4)[None, :]), 1)))


@pytest.mark.parametrize("name", ["exp", "exp2", "log", "log2", "sqrt", "sqrt_rn", "rsqrt", "sin", "erf"])
def test_a_function_passes_on_the_error_of_a_sum_that_cancels(name, tmp_path):
    x = np.zeros((64, 4), np.float32)
    x[:, 0], x[:, 1], x[:, 2] = np.linspace(0.1, 4, 64), 4096, -4096
    out, other = np.zeros(64, np.float32), np.zeros(64, np.float32)
    function = getattr(tl, name)
    tilesim.enable()
    of_sum[(1,)](x[:, [0, 1, 3, 2]].copy(), other, function)
    case = recorded(tmp_path, lambda: of_sum[(1,)](x, out, function))
    assert (other != out).any()
    assert " agrees; " in command("diff", with_results(case, out=other))
    assert " differs; " in command("diff", with_results(case, out=out * 1.05), status=1)


@triton.jit
def greater_in_ptx(a, b):
    return tl.inline_asm_elementwise("max.f32 $0, $1, $2;", "=r,r,r", [a, b], tl.float32, True, 1)


@triton.jit
def peak(x, out):
    tl.store(out, tl.reduce(tl.load(x + tl.arange(0, 32768)) / 3, 0, greater_in_ptx))


def test_an_opaque_maximum_is_not_taken_for_a_long_sum(tmp_path):
    x, out = np.random.default_rng(0).uniform(1, 2, 32768).astype(np.float32), np.zeros(1, np.float32)
    case = recorded(tmp_path, lambda: peak[(1,)](x, out))
    assert " agrees; " in command("diff", with_results(case, out=np.nextafter(out, np.inf)))
    assert " differs; " in command("diff", with_results(case, out=out * 1.001), status=1)


@triton.jit
def compose(gain_a, bias_a, gain_b, bias_b):
    return gain_a * gain_b, bias_a * gain_b + bias_b


@triton.jit
def recur(gains, inputs, out):
    i = tl.arange(0, 8)
    tl.store(out + i, tl.associative_scan((tl.load(gains + i), tl.load(inputs + i)), 0, compose)[1])


def test_a_scan_whose_gains_overflow_may_multiply_zero_by_infinity(tmp_path):
    gains, out = np.float32([1, 1, 1e30, 1e30, 1, 1, 1, 1]), np.ones(8, np.float32)
    case = recorded(tmp_path, lambda: recur[(1,)](gains, gains * 0, out))
    assert " differs; " not in command("diff", with_results(case, out=np.float32([0] * 7 + [np.nan])))


@triton.jit
def square_twice(x, moved):
    index = tl.arange(0, 64)
    value = tl.load(x + index)
    square = (value * value)[None, :].T
    tl.store(moved + index[:, None], square - square)


def test_a_product_that_was_moved_may_be_fused_for_one_use_alone(tmp_path):
    x = np.random.default_rng(0).uniform(8, 16, 64).astype(np.float32)
    moved = np.ones(64, np.float32)
    case = recorded(tmp_path, lambda: square_twice[(1,)](x, moved))
    fused = (x.astype(float) ** 2 - x * x).astype(np.float32)
    assert " agrees; " in command("diff", with_results(case, moved=fused))
    assert " differs; " in command("diff", with_results(case, moved=fused * 1000), status=1)


@triton.jit
def is_absorbed(x, out):
    index = tl.arange(0, 256)
    value = tl.load(x + index)
    square = value * value
    tl.store(out + index, square + value <= square)


def test_a_product_may_be_fused_into_a_sum_and_rounded_for_a_comparison(tmp_path):
    x, out = np.random.default_rng(0).uniform(4e7, 8e7, 256).astype(np.float32), np.zeros(256, np.int8)
    case = recorded(tmp_path, lambda: is_absorbed[(1,)](x, out))
    fused = ((x.astype(float) ** 2 + x).astype(np.float32) <= x * x).astype(np.int8)
    assert (fused != out).any()
    assert " differs; " not in command("diff", with_results(case, out=fused))


@triton.jit
def through_fp8(x, out):
    tl.store(out, tl.load(x).to(tl.float8e5).to(tl.float32))


@pytest.mark.parametrize(("target", "status"), [("l4", 0), ("a100", 1)])
def test_sm_89_may_round_to_fp8_once_or_twice(target, status, tmp_path):
    case = recorded(tmp_path, lambda: through_fp8[(1,)](np.float32([2.2501]), np.zeros(1, np.float32)))
    command("run", "--target", target, case, "-o", there := tmp_path / "there.safetensors")
    command("diff", "--target", target, with_results(there, out=np.float32([2])))
    command("diff", "--target", target, with_results(there, out=np.float32([2.5])), status=status)
