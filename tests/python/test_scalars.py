"""Corners in which Triton's compiler decides the result. The values are an H200's, with Triton 3.6."""

import numpy as np
import pytest
import triton
import triton.language as tl
from tilesim import _session
from triton.language.extra import libdevice


@triton.jit
def clamp(x, out, KIND: tl.constexpr):
    at = tl.arange(0, 4)
    v, limit = tl.load(x + at), tl.load(x + 4 + at)
    if KIND == "constant":
        v = tl.clamp(v, -448.0, 448.0)
    if KIND == "loaded":
        v = tl.clamp(v, -limit, limit)
    if KIND == "uneven":
        v = tl.clamp(v, -448.0, 449.0)
    tl.store(out + at, v)


@pytest.mark.parametrize(
    ("kind", "first", "last"), [("constant", 448, 448), ("loaded", 448, 448), ("uneven", -448, 449)]
)
def test_a_clamp_between_opposites_keeps_the_sign_of_nan(kind, first, last):
    x, out = np.array([np.nan, -np.nan, -0.0, 500, *[448] * 4], np.float32), np.zeros(4, np.float32)
    clamp[(1,)](x, out, kind)
    assert out.tobytes() == np.array([first, -448, -0.0, last], np.float32).tobytes()


@triton.jit
def apply(x, NAME: tl.constexpr, IS_LIBDEVICE: tl.constexpr):
    if IS_LIBDEVICE:
        tl.store(x, getattr(libdevice, NAME)(tl.load(x)))
    else:
        tl.store(x, getattr(tl.math, NAME)(tl.load(x)))


@pytest.mark.parametrize(
    ("name", "operand", "flushed", "kept"),
    [
        ("tl.floor", -1e-40, 0, -1),
        ("tl.ceil", 1e-40, 0, 1),
        ("tl.sqrt", 1e-40, 0, 1e-20),
        ("tl.rsqrt", 1e-40, np.inf, 1e20),
        ("tl.sin", 1e-40, 0, 1e-40),
        ("tl.erf", 1e-40, 0, 1.128e-40),
        ("sqrt", 1e-40, 0, 1e-20),
        ("tanh", 1e-40, 0, 1e-40),
        ("expm1", 1e-40, 0, 1e-40),
        ("exp", -100, 3.783e-44, 3.783e-44),
        ("exp10", -42, 1e-42, 1e-42),
        ("exp2", -140, 0, 7.175e-43),
        ("erfinv", 1e-40, 8.862e-41, 8.862e-41),
    ],
)
def test_subnormals_follow_enable_reflect_ftz(name, operand, flushed, kept):
    for flushes, expected in [(True, flushed), (False, kept)]:
        x = np.array([operand], np.float32)
        apply[(1,)](x, name.removeprefix("tl."), "." not in name, enable_reflect_ftz=flushes)
        assert float(x[0]) == pytest.approx(expected, rel=1e-3, abs=0)


@triton.jit
def change_signs(x, signs):
    at = tl.arange(0, 16)
    tl.atomic_xor(x + at, tl.load(signs + at))
    tl.atomic_or(x + 16, tl.load(signs))
    tl.atomic_and(x + 17, tl.load(signs))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bitwise_atomics_on_floats(dtype):
    x = np.arange(1, 19, dtype=dtype)
    change_signs[(1,)](x, np.full(16, -0.0, dtype))
    assert x.tolist() == [*range(-1, -18, -1), 0]


@triton.jit
def product(a, b, out, TYPE: tl.constexpr):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    tl.store(out + at, tl.dot(tl.load(a + at).to(TYPE), tl.load(b + at).to(TYPE)))


def test_fp8_is_multiplied_as_float16_where_the_tensor_cores_lack_it(monkeypatch):
    monkeypatch.setattr(_session, "current", _session.Session([("target", "a100"), ("numerics", "hardware")]))
    a, out = np.zeros((32, 32), np.float16), np.zeros((32, 32), np.float32)
    a[:, 0], a[:, 1] = 1024, 2**-6
    product[(1,)](a, np.ones_like(a), out, tl.float8e5)
    assert set(out.flat) == {1024 + 2**-6}
    monkeypatch.undo()
