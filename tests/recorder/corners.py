"""Kernels for the corners that no manual settles. An H200's results are in tests/cases/corners.

On a machine with a GPU: tilesim record -o cases/ tests/recorder/corners.py
"""

import inspect
import linecache
import re

import numpy as np
import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import libdevice

RANDOM = np.random.RandomState(0)
SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -0.5,
    1.5,
    2.5,
    2.0,
    10.0,
    300.0,
    -300.0,
    7e4,
    -7e4,
    3e9,
    -3e9,
    2e19,
    -2e19,
]
SPECIAL += [1e-40, -1e-40, 1e-20, 3e38, np.inf, -np.inf, np.nan]
INTEGERS = [0, 1, -1, 2, 3, 7, 8, 31, 32, 33, 63, 64, 255, 256, 65535, 2**31 - 1, -(2**31), 2**24 + 1, -77]


def floats(count, dtype=torch.float32, shift=0):
    usual = random_values(count - len(SPECIAL))
    return torch.tensor(np.roll([*SPECIAL, *usual], shift)).to(dtype).cuda()


def random_values(count):
    return RANDOM.standard_normal(count) * 2.0 ** RANDOM.randint(-3, 4, count)


def integers(count, dtype=torch.int32, shift=0):
    usual = RANDOM.randint(-(2**63), 2**63, count - len(INTEGERS)) >> RANDOM.randint(
        0, 56, count - len(INTEGERS)
    )
    return torch.tensor(np.roll([*INTEGERS, *usual], shift)).to(dtype).cuda()


def build(name, parameters, lines):
    """A kernel with one line for each thing that is tried."""
    source = f"def {name}({parameters}):\n" + "".join(f"    {line}\n" for line in lines)
    linecache.cache[f"{name}.py"] = (len(source), None, source.splitlines(True), f"{name}.py")
    scope = {"tl": tl, "libdevice": libdevice, "__name__": __name__}
    exec(compile(source, f"{name}.py", "exec"), scope)
    return triton.jit(scope[name])


@triton.jit
def corner_dot(a, b, c, out, SIDE: tl.constexpr, PRECISION: tl.constexpr, FLUSH: tl.constexpr):
    row, depth, column = tl.arange(0, SIDE)[:, None], tl.arange(0, 64), tl.arange(0, 16)[None, :]
    left, right = tl.load(a + row * 64 + depth[None, :]), tl.load(b + depth[:, None] * 16 + column)
    total = tl.load(c + row * 16 + column)
    total = tl.dot(left, right, total, PRECISION, max_num_imprecise_acc=FLUSH, out_dtype=total.dtype)
    tl.store(out + row * 16 + column, total)


def dots():
    """Bands of rows have tiny products, huge ones, and infinities and NaN."""
    e4m3, e5m2 = torch.float8_e4m3fn, torch.float8_e5m2
    for dtype, total, precision, flush in [
        (torch.bfloat16, torch.float32, None, None),
        (torch.float32, torch.float32, "tf32", None),
        (torch.float16, torch.float32, None, None),
        (torch.float16, torch.float16, None, None),
        (e5m2, torch.float32, None, None),
        (e4m3, torch.float32, None, 32),
        (e4m3, torch.float32, None, 0),
        (e4m3, torch.float16, None, None),
        *((torch.float32, torch.float32, name, None) for name in ("tf32x3", "bf16x3", "bf16x6")),
    ]:
        for side in (32, 64):
            limits = torch.finfo(dtype)
            a, b, c = (
                torch.tensor(RANDOM.standard_normal(shape)) for shape in [(side, 64), (64, 16), (side, 16)]
            )
            a[:12] *= limits.tiny * 2.0 ** torch.arange(-6, 6)[:, None]
            a[12:18] = (a[12:18] * limits.max / 4).clamp(limits.min, limits.max)
            b[:, :6] *= 2.0 ** torch.tensor([-22, -16, -12, -8, -4, -2])
            c[:12:2] = 0
            c[1:12:2] *= torch.finfo(total).tiny / 8
            a[18, 3], a[19, 40], a[20, 3], a[20, 41], b[3, 7], c[21, 2], c[22, 3] = [
                np.inf,
                np.nan,
                np.inf,
                -np.inf,
                0,
                np.inf,
                np.nan,
            ]
            a[23], c[23] = -0.0, -0.0
            c = c.to(total).cuda()
            corner_dot[(1,)](
                a.to(dtype).cuda(), b.to(dtype).cuda(), c, torch.zeros_like(c), side, precision, flush
            )


@triton.jit
def corner_scaled_dot(a, a_scales, b, b_scales, out, A: tl.constexpr, B: tl.constexpr):
    row, depth, group = tl.arange(0, 64)[:, None], tl.arange(0, 64), tl.arange(0, 2)[None, :]
    packed = tl.arange(0, 32 if A == "e2m1" else 64)[None, :]
    left, right = tl.load(a + row * 64 + packed), tl.load(b + depth[:, None] * 64 + depth[None, :])
    total = tl.dot_scaled(
        left, tl.load(a_scales + row * 2 + group), A, right, tl.load(b_scales + row * 2 + group), B
    )
    tl.store(out + row * 64 + depth[None, :], total)


def scaled_dots():
    for formats in [("e2m1", "e4m3"), ("e4m3", "e5m2")]:
        a, b = (
            torch.tensor(RANDOM.randint(0, 256, (64, 64)) & 0xBB, dtype=torch.uint8).cuda() for _ in range(2)
        )
        scales = [torch.tensor(RANDOM.randint(120, 135, (64, 2)), dtype=torch.uint8).cuda() for _ in range(2)]
        scales[0][3, 1], scales[0][4] = 255, 0
        corner_scaled_dot[(1,)](a, scales[0], b, scales[1], torch.zeros(64, 64).cuda(), *formats)


def conversions():
    targets = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
    lines = [f"tl.store(out + {64 * row} + i, x.to(tl.{target}))" for row, target in enumerate(targets)]
    kernel = build(
        "corner_to_integer", "values, out", ["i = tl.arange(0, 64)", "x = tl.load(values + i)", *lines]
    )
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        kernel[(1,)](floats(64, dtype), torch.zeros(len(lines), 64, dtype=torch.int64).cuda())


@triton.jit
def corner_integers(left, right, out):
    i = tl.arange(0, 64)
    a, b = tl.load(left + i), tl.load(right + i)
    tl.store(out + i, a // b)
    tl.store(out + 64 + i, a % b)
    tl.store(out + 128 + i, a << b)
    tl.store(out + 192 + i, a >> b)


@triton.jit
def corner_atomic_add(values, totals):
    i = tl.arange(0, 64)
    tl.atomic_add(totals + i, tl.load(values + i))


def integers_and_atomics():
    for dtype in (torch.int8, torch.uint8, torch.int16, torch.int64, torch.uint32, torch.uint64):
        right = torch.tensor([0, -1, 1, 8, 16, 40, 64, 70] * 8).to(dtype).cuda()
        corner_integers[(1,)](integers(64, dtype), right, torch.zeros(4, 64, dtype=dtype).cuda())
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        tiny = torch.finfo(dtype).tiny
        values, totals = floats(64, dtype), floats(64, dtype, shift=1)
        values[32:] *= tiny
        totals[32:] *= tiny
        corner_atomic_add[(1,)](values, totals)


def libdevice_functions():
    """Every signature in Triton's module. Each result type has one tensor, with a row for each function."""
    types = {"fp32": torch.float32, "fp64": torch.float64, "int32": torch.int32, "int64": torch.int64}
    rows = {name: [] for name in types}
    for name, function in vars(libdevice).items():
        source = (
            inspect.getsource(function)
            if inspect.isfunction(function) and function.__module__ == libdevice.__name__
            else ""
        )
        for operands, result in re.findall(
            r'\(((?:\s*core\.dtype\("\w+"\),?)+)\s*\):\s*\("\w+",\s*core\.dtype\("(\w+)"', source
        ):
            kinds = re.findall(r'"(\w+)"', operands)
            small = name in ("jn", "yn", "pow", "ldexp", "scalbn")
            calls = [
                f"{kind.lstrip('u')}_{i}.to(tl.{kind.replace('fp', 'float')})"
                + " % 9" * (small and kind == "int32")
                for i, kind in enumerate(kinds)
            ]
            rows[result.lstrip("u")].append(f"libdevice.{name}({', '.join(calls)})")
    inputs = [
        torch.stack([(floats if "fp" in name else integers)(64, dtype, shift) for shift in (0, 1, 5, 11)])
        for name, dtype in types.items()
    ]
    loads = [f"{name}_{i} = tl.load({name} + {64 * i} + i)" for name in types for i in range(4)]
    for result, calls in rows.items():
        stores = [f"tl.store(out + {64 * row} + i, {call})" for row, call in enumerate(calls)]
        kernel = build(
            f"corner_libdevice_{result}",
            f"{', '.join(types)}, out",
            ["i = tl.arange(0, 64)", *loads, *stores],
        )
        kernel[(1,)](*inputs, torch.zeros(len(calls), 64, dtype=types[result]).cuda())


EXACT_PTX = """
mul.hi.s32 $0, $1, $2; | mul.hi.u32 $0, $1, $2; | mad.lo.s32 $0, $1, $2, $3; | min.u32 $0, $1, $2;
abs.s32 $0, $1; | {.reg .b64 w; .reg .b32 l; mul.wide.s32 w, $1, $2; mov.b64 {l, $0}, w;}
not.b32 $0, $1; | shr.s32 $0, $1, $2; | shl.b32 $0, $1, $2; | shf.r.clamp.b32 $0, $1, $2, $3;
shf.l.wrap.b32 $0, $1, $2, $3; | bfe.u32 $0, $1, 5, 9; | bfe.s32 $0, $1, 20, 7;
bfe.s32 $0, $1, 28, 8; | bfi.b32 $0, $1, $2, 7, 11; | lop3.b32 $0, $1, $2, $3, 0x6a;
prmt.b32 $0, $1, $2, $3; | brev.b32 $0, $1; | popc.b32 $0, $1; | clz.b32 $0, $1; | bfind.s32 $0, $1;
bfind.u32 $0, $1; | dp4a.s32.u32 $0, $1, $2, $3;
{.reg .pred p; setp.lo.u32 p, $1, $2; selp.b32 $0, $3, 7, p;}
{.reg .pred p; setp.gtu.f32 p, $4, $5; mov.b32 $0, 1; @!p add.s32 $0, $1, 0x10;}
cvt.sat.u8.s32 $0, $1; | cvt.s32.s8 $0, $1; | cvt.rni.s32.f32 $0, $4; | cvt.rmi.u32.f32 $0, $4;
cvt.rpi.sat.s8.f32 $0, $4; | cvt.rna.tf32.f32 $0, $4; | cvt.rn.f16x2.f32 $0, $4, $5;
cvt.rz.bf16x2.f32 $0, $4, $5; | cvt.rn.relu.f16x2.f32 $0, $4, $5;
{.reg .b16 h; cvt.rn.satfinite.e4m3x2.f32 h, $4, $5; cvt.rn.f16x2.e4m3x2 $0, h;}
{.reg .b16 h; cvt.rn.satfinite.e5m2x2.f32 h, $4, $5; mov.b32 $0, {h, h};}
{.reg .b32 a, b; cvt.rn.f16x2.f32 a, $4, $5; cvt.rn.f16x2.f32 b, $5, $4; fma.rn.f16x2 $0, a, b, a;}
{.reg .b32 a, b; cvt.rn.bf16x2.f32 a, $4, $5; cvt.rn.bf16x2.f32 b, $5, $4; max.bf16x2 $0, a, b;}
"""
FLOAT_PTX = """
add.rz.f32 $0, $4, $5; | mul.rp.f32 $0, $4, $5; | fma.rm.f32 $0, $4, $5, 0f3F800000;
div.rn.f32 $0, $4, $5; | add.ftz.sat.f32 $0, $4, $5; | max.NaN.f32 $0, $4, $5; | min.f32 $0, $4, $5;
copysign.f32 $0, $4, $5; | cvt.rz.f32.s32 $0, $1; | cvt.rmi.f32.f32 $0, $4; | sqrt.rn.f32 $0, $4;
rcp.approx.ftz.f32 $0, $4; | ex2.approx.ftz.f32 $0, $4; | lg2.approx.f32 $0, $4;
tanh.approx.f32 $0, $4; | rsqrt.approx.f32 $0, $4; | div.full.f32 $0, $4, $5;
"""


def inline_ptx():
    for name, text, dtype in [("exact", EXACT_PTX, "int32"), ("floats", FLOAT_PTX, "float32")]:
        codes = [code.strip() for code in re.split(r"[|\n]", text.strip())]
        loads = [
            f"{value} = tl.load({'whole' if row < 3 else 'real'} + {64 * (row % 3)} + i)"
            for row, value in enumerate("abcxy")
        ]
        stores = [
            f'tl.store(out + {64 * row} + i, tl.inline_asm_elementwise("{code}", '
            f'"=r,r,r,r,r,r", [a, b, c, x, y], tl.{dtype}, True, 1))'
            for row, code in enumerate(codes)
        ]
        kernel = build(f"corner_ptx_{name}", "whole, real, out", ["i = tl.arange(0, 64)", *loads, *stores])
        inputs = (torch.stack([make(64, shift=shift) for shift in (0, 1, 5)]) for make in (integers, floats))
        kernel[(1,)](*inputs, torch.zeros(len(codes), 64, dtype=getattr(torch, dtype)).cuda())


@triton.jit
def corner_tables(table, source, whole, half, BLOCK: tl.constexpr):
    """A table of pointers, a descriptor from the host, and two views of one tensor."""
    i = tl.arange(0, BLOCK)
    row = tl.load(tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + i)
    tile = source.load([tl.program_id(0), 0]).reshape(BLOCK)
    tl.store(half + tl.program_id(0) * BLOCK + i, row + tile + tl.load(whole + i))


def tables():
    from triton.tools.tensor_descriptor import TensorDescriptor

    rows = [torch.tensor(random_values(32)).float().cuda() for _ in range(2)]
    table = torch.tensor([rows[0].data_ptr(), rows[1][8:].data_ptr()]).cuda()
    source = TensorDescriptor.from_tensor(
        torch.tensor(random_values(24)).float().view(2, 12).cuda(), [1, 16], "nan"
    )
    whole = torch.arange(64.0).cuda()
    corner_tables[(2,)](table, source, whole, whole[32:], 16)


GROUPS = [dots, scaled_dots, conversions, integers_and_atomics, libdevice_functions, inline_ptx, tables]

if __name__ == "__main__":
    for group in GROUPS:
        group()
