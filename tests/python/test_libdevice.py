"""libdevice and inline PTX. The corner cases hold a GPU's results for both; these are the other promises."""

import inspect
import re

import numpy as np
import pytest
import triton
import triton.language as tl
from scipy import special
from triton.language.extra.cuda import libdevice
from ttir import FILL_ARGUMENTS, command, kernel

IR_TYPES = {
    "fp32": "f32",
    "fp64": "f64",
    "int32": "i32",
    "uint32": "i32",
    "int64": "i64",
    "uint64": "i64",
    "int1": "i32",
}


def signatures():
    pattern = r'\(((?:\s*core\.dtype\("\w+"\),?)+)\s*\):\s*\("(\w+)",\s*core\.dtype\("(\w+)"'
    for operands, symbol, result in re.findall(pattern, inspect.getsource(libdevice)):
        yield symbol, [IR_TYPES[name] for name in re.findall(r'"(\w+)"', operands)], IR_TYPES[result]


def call(symbol, operands, result):
    values, types = ", ".join(f"%{name}" for name in operands), ", ".join(operands)
    attributes = f'{{libname = "", libpath = "", pure = false, symbol = "{symbol}"}}'
    return f"%{symbol}_{operands[0]} = tt.extern_elementwise {values} {attributes} : ({types}) -> {result}"


def run_calls(folder, calls, status=0):
    ones = [
        f"%{name} = arith.constant {'1.0' if name[0] == 'f' else '1'} : {name}"
        for name in set(IR_TYPES.values())
    ]
    (path := folder / "calls.ttir").write_text(kernel("\n".join([*ones, *calls])))
    return command("run", path, *FILL_ARGUMENTS, status=status)


def test_every_symbol_of_this_triton_runs(tmp_path):
    found = list(signatures())
    assert {symbol for symbol, _, _ in found} == set(
        re.findall(r'"(__nv_\w+)"', inspect.getsource(libdevice))
    )
    assert len({symbol for symbol, _, _ in found}) >= 313
    run_calls(tmp_path, sorted({call(*signature) for signature in found}))


def test_another_symbol_is_refused_by_name(tmp_path):
    assert "`__ocml_sin_f32` is not supported" in run_calls(
        tmp_path, [call("__ocml_sin_f32", ["f32"], "f32")], 2
    )


@triton.jit
def apply(source, target, NAME: tl.constexpr):
    index = tl.arange(0, 4096)
    tl.store(target + index, getattr(libdevice, NAME)(tl.load(source + index)))


REFERENCES = {
    "acosh": (np.arccosh, 1, 50),
    "asin": (np.arcsin, -1, 1),
    "atan": (np.arctan, -20, 20),
    "cbrt": (np.cbrt, -50, 50),
    "cos": (np.cos, -1000, 1000),
    "cosh": (np.cosh, 80, 89.4),
    "cyl_bessel_i0": (special.i0, -60, 60),
    "cyl_bessel_i1": (special.i1, -60, 60),
    "erf": (special.erf, -5, 5),
    "erfcinv": (special.erfcinv, 0, 2),
    "erfcx": (special.erfcx, -5, 100),
    "erfinv": (special.erfinv, -1, 1),
    "exp": (np.exp, -80, 80),
    "expm1": (np.expm1, -3, 3),
    "log": (np.log, 0, 100),
    "log1p": (np.log1p, 0, 3e38),
    "log10": (np.log10, 0, 100),
    "normcdf": (special.ndtr, -12, 5),
    "normcdfinv": (special.ndtri, 0, 1),
    "sinh": (np.sinh, -89.4, 89.4),
    "tan": (np.tan, -1e6, 1e6),
    "tanh": (np.tanh, -10, 10),
    "tgamma": (special.gamma, 0, 30),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_float32_functions_are_within_one_and_a_half_ulps(name):
    reference, low, high = REFERENCES[name]
    source = np.random.default_rng(0).uniform(low, high, 4096).astype(np.float32)
    target = np.zeros_like(source)
    apply[(1,)](source, target, name)
    exact = reference(source.astype(np.float64))
    assert np.max(abs(target - exact) / np.spacing(abs(exact).astype(np.float32))) <= 1.5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_round_takes_ties_away_from_zero(dtype):
    below_half, large = np.nextafter(dtype(0.5), dtype(0)), 1 / np.finfo(dtype).eps + 1
    source = np.resize(np.array([0.5, -0.5, 2.5, below_half, -below_half, large, np.inf], dtype), 4096)
    target = np.zeros_like(source)
    apply[(1,)](source, target, "round")
    assert target[:7].tobytes() == np.array([1, -1, 3, 0, -0.0, large, np.inf], dtype).tobytes()


@triton.jit
def with_ptx(out, TEXT: tl.constexpr):
    index = tl.arange(0, 4)
    tl.store(out + index, tl.inline_asm_elementwise(TEXT, "=r,r", [index], tl.int32, True, 1))


def test_inline_ptx_with_its_own_registers():
    out = np.zeros(4, np.int32)
    with_ptx[(1,)](out, "{ .reg .b32 t; shl.b32 t, $1, 4; lop3.b32 $0, t, 0x21, $1, 0x96; }")
    assert out.tolist() == [(i << 4) ^ 0x21 ^ i for i in range(4)]
