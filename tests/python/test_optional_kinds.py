"""The kinds that right kernels also show, so that most need `--include`."""

import linecache

import pytest
import torch
import triton
import triton.language as tl
from bugs.registry import given, ones, zeros
from checking import findings_of


@triton.jit
def variance(x, out, BUG: tl.constexpr):
    at = tl.arange(0, 4)
    row = tl.load(x + at, mask=at < 3, other=0.0)
    centred = row - tl.sum(row) / 3
    if not BUG:
        centred = tl.where(at < 3, centred, 0.0)
    tl.store(out, tl.sum(centred * centred))  # padding


@triton.jit
def scale_down(x, out, BUG: tl.constexpr):
    row = tl.load(x + tl.arange(0, 64)).to(tl.float16 if BUG else tl.float32)
    energy = tl.sum(row * row)  # infinity
    tl.store(out, tl.rsqrt(energy.to(tl.float32)))


@triton.jit
def bucket(x, out, BUG: tl.constexpr):
    tl.store(out, (tl.load(x) + (0 if BUG else 9)) // 3)  # floor-division


@triton.jit
def take_seed(x, out, BUG: tl.constexpr):
    seed = x.to(tl.int64).to(tl.int32) if BUG else tl.load(x)  # address-as-data
    tl.store(out, tl.rand(seed, tl.program_id(0)))


@triton.jit
def bump_and_weigh(state, weights, out, BUG: tl.constexpr):
    rows = tl.arange(0, 8)
    old = tl.load(state + rows)
    if not BUG:
        tl.debug_barrier()
    tl.store(state + rows, old + 1)  # replicated-load
    tile = tl.load(weights + rows[:, None] * 512 + tl.arange(0, 512)[None, :])
    tl.store(out + rows, tl.sum(tile * old[:, None], 1))


@triton.jit
def add_parts(x, out, BUG: tl.constexpr):
    tl.atomic_add(out + (0 if BUG else tl.program_id(0)), tl.load(x + tl.program_id(0)))  # atomic-order


@triton.jit
def sum_halves(x, out, BUG: tl.constexpr):
    row = tl.load(x + tl.arange(0, 64))
    tl.store(out, tl.sum(row if BUG else row.to(tl.float32)))  # narrowing


@triton.jit
def detour(x, out, BUG: tl.constexpr):
    tl.store(out, tl.load(x).to(tl.bfloat16 if BUG else tl.float16))  # narrowing


@triton.jit
def scale_wide(x, out, scale, exact: tl.float64, BUG: tl.constexpr):
    tl.store(out, tl.load(x) * (scale if BUG else exact))  # narrowing


@triton.jit
def product(x, out, BUG: tl.constexpr):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tile = tl.load(x + at)
    tl.store(out + at, tl.dot(tile, tile, input_precision="tf32" if BUG else "ieee"))  # narrowing


@triton.jit
def copy_tile(x, out):
    at = tl.arange(0, 8)[:, None] * 8 + tl.arange(0, 8)[None, :]
    tl.store(out + at, tl.load(x + at))  # strides


@triton.jit
def first_axis_only(out):  # unused-axis
    tl.atomic_add(out + tl.program_id(0), 1)


@triton.jit
def fill_rows(out):
    tl.store(out + tl.program_id(0) * 4 + tl.arange(0, 4), 1)


def fill_some(rows, dtype=torch.float32):
    out = torch.empty(6, 4, device="cuda", dtype=dtype)
    fill_rows[(rows,)](out)  # unwritten-output
    return out


@triton.jit
def negate(x):
    tl.store(x, -tl.load(x))  # saved-tensor


def negate_result(make, times=1):
    result = make(ones(1).requires_grad_())
    for _ in range(times):
        negate[(1,)](result)
    return result


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return 2 * gradient * ctx.saved_tensors[0]


def negate_input(use, is_copied):
    x = ones(1, 1).requires_grad_() + 1
    result = use(x)
    negate[(1,)](x.clone() if is_copied else x)
    result.backward()


@triton.jit
def sum_in_loop(x, out, BUG: tl.constexpr):
    total = tl.zeros((1,), tl.float16 if BUG else tl.float32)
    for i in range(3):
        total = (total + tl.load(x + i)).to(total.dtype)  # narrowing
    tl.store(out + tl.arange(0, 1), total)


@triton.jit
def half_product(x, out, BUG: tl.constexpr):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tile = tl.load(x + at)
    tl.store(out + at, tl.dot(tile, tile, out_dtype=tl.float16 if BUG else tl.float32))  # narrowing


@triton.jit
def sum_rows(x, out):
    row = tl.load(x + tl.program_id(0) * 4 + tl.arange(0, 4))  # strides
    tl.store(out + tl.program_id(0), tl.sum(row))


def sum_some_rows(x, rows):
    sum_rows[(rows,)](x, zeros(rows))  # unread-input


@triton.jit
def shifted_softmax(x, out, scale):
    row = tl.load(x + tl.arange(0, 4))
    weight = tl.exp(row * scale - tl.max(row * scale))  # fusion
    tl.store(out + tl.arange(0, 4), weight / tl.sum(weight))


@triton.jit
def spread(x, out):
    mean, square = tl.load(x), tl.load(x + 1)
    tl.store(out, tl.sqrt(square - mean * mean))  # fusion


@triton.jit
def enlist(count, out, BUG: tl.constexpr):
    place = tl.atomic_add(count, 1)  # atomic-order
    tl.store(out + place, tl.program_id(0) if BUG else place)


def floats(*numbers):
    return given(*numbers, dtype=torch.float32)


def noise(*shape, dtype=torch.float32):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0)).to("cuda", dtype)


SUBJECTS = [
    ("padding", lambda bug: variance[(1,)](given(4, 5, 9, dtype=torch.float32), zeros(1), bug)),
    ("infinity", lambda bug: scale_down[(1,)](100 * ones(64), zeros(1), bug)),
    ("floor-division", lambda bug: bucket[(1,)](given(-8), given(0), bug)),
    ("address-as-data", lambda bug: take_seed[(1,)](given(7), zeros(1), bug)),
    ("replicated-load", lambda bug: bump_and_weigh[(1,)](ones(8), ones(8, 512), zeros(8), bug, num_warps=8)),
    ("atomic-order", lambda bug: add_parts[(8,)](noise(8), zeros(8), bug)),
    ("narrowing", lambda bug: sum_halves[(1,)](noise(64, dtype=torch.bfloat16), zeros(1), bug)),
    ("narrowing", lambda bug: detour[(1,)](noise(1), zeros(1, dtype=torch.float16), bug)),
    ("narrowing", lambda bug: scale_wide[(1,)](*ones(2, 1, dtype=torch.float64), 1 / 3, 1 / 3, bug)),
    ("narrowing", lambda bug: product[(1,)](noise(16, 16), zeros(16, 16), bug)),
    ("strides", lambda bug: copy_tile[(1,)](ones(8, 8), zeros(8, 8).T if bug else zeros(8, 8))),
    ("unused-axis", lambda bug: first_axis_only[(2, 3 if bug else 1)](given(0, 0))),
    ("unwritten-output", lambda bug: fill_some(4 if bug else 6).sum()),
    ("unwritten-output", lambda bug: fill_some(4 if bug else 6, torch.int32).cpu().tolist()),
    ("saved-tensor", lambda bug: negate_result(torch.exp if bug else torch.sin).backward()),
    ("saved-tensor", lambda bug: negate_result(lambda x: x.tanh()[0], 1 if bug else 2).backward()),
    ("saved-tensor", lambda bug: negate_input(lambda x: torch.nn.functional.linear(x[None], x), not bug)),
    ("saved-tensor", lambda bug: negate_input(Square.apply, not bug)),
    ("narrowing", lambda bug: sum_in_loop[(1,)](noise(3), zeros(1), bug)),
    ("narrowing", lambda bug: half_product[(1,)](noise(16, 16).half(), zeros(16, 16), bug)),
    ("strides", lambda bug: copy_tile[(1,)](ones(4, 4, 4).transpose(0, int(bug)), zeros(4, 4, 4))),
    ("strides", lambda bug: sum_rows[(3,)](ones(4, 3).T if bug else ones(3, 4), zeros(3))),
    ("unread-input", lambda bug: sum_some_rows(ones(3, 4), 2 if bug else 3)),
    (
        "fusion",
        lambda bug: shifted_softmax[(1,)](floats(1, 2, 31234.567, 7), zeros(4), 1e6, enable_fp_fusion=bug),
    ),
    ("fusion", lambda bug: spread[(1,)](floats(1.1, (floats(1.1) ** 2).item() + (not bug)), zeros(1))),
    ("atomic-order", lambda bug: enlist[(4,)](given(0), given(0, 0, 0, 0), bug)),
]
each_subject = pytest.mark.parametrize(("kind", "launch"), SUBJECTS, ids=[kind for kind, _ in SUBJECTS])


@each_subject
def test_it_is_found_at_its_line_when_asked_for(kind, launch):
    (finding,) = findings_of(lambda: launch(True), include=kind)
    lines = [linecache.getline(place["file"], place["line"]) for place in finding["locations"]]
    assert finding["kind"] == kind and any(line.endswith(f"# {kind}\n") for line in lines)


@each_subject
def test_only_quiet_and_cheap_kinds_are_on_by_default(kind, launch):
    expected = [kind] if kind == "address-as-data" else []
    assert [finding["kind"] for finding in findings_of(lambda: launch(True))] == expected


@each_subject
def test_its_fix_is_silent(kind, launch):
    assert findings_of(lambda: launch(False), include="all") == []


def test_an_unwritten_part_is_named(capfd):
    findings_of(lambda: torch.allclose(fill_some(4), ones(6, 4)), include="unwritten-output")
    text = capfd.readouterr().err
    assert "leaves 8 of the 24 elements of `out`" in text
    assert "they are out[4:6, 0:4]" in text


@pytest.mark.parametrize(
    "use",
    [
        lambda out: out[:4].sum(),
        lambda out: out[given(0, 3)],
        lambda out: out.T.contiguous(),
        lambda out: (out[4:].zero_(), out.sum()),
        lambda out: (fill_rows[(2,)](out[4:]), out.sum()),
        lambda out: torch.zeros_like(out),
    ],
)
def test_an_unwritten_part_may_be_left_alone(use):
    assert findings_of(lambda: use(fill_some(4)), include="unwritten-output") == []


@pytest.mark.parametrize(
    ("x", "rows", "unread"),
    [
        (lambda: ones(3, 4), 2, "x[2:3, :]"),
        (lambda: ones(4, 3).T, 2, "x[:, 3:4]"),
        (lambda: ones(2, 2, 4), 2, "x[1:2, :, :]"),
        (lambda: ones(20), 3, "x[12:20]"),
    ],
)
def test_an_unread_part_is_named(x, rows, unread):
    (finding,) = findings_of(lambda: sum_some_rows(x(), rows), include="unread-input")
    assert finding["message"] == f"this launch never reads {unread}"


@triton.jit
def look_up(table, index, unused, out):
    tl.store(out, tl.load(table + tl.load(index)))


def test_a_table_may_be_read_in_part_but_an_argument_must_be_used():
    (finding,) = findings_of(lambda: look_up[(1,)](ones(9), given(3), ones(2), zeros(1)), include="all")
    assert finding["message"] == "this launch never reads unused"


@triton.jit
def causal_weights(x, out):
    at = tl.arange(0, 4)
    scores = tl.load(x + at[:, None] + 0 * at[None, :], mask=at[:, None] < 3, other=0.0)
    weights = tl.where(at[None, :] < 2, tl.exp(scores), 0.0)
    tl.store(out + at, tl.sum(weights, 1), mask=at < 3)


def test_padding_may_be_summed_in_a_row_that_is_not_stored():
    assert findings_of(lambda: causal_weights[(1,)](ones(3), zeros(3)), include="padding") == []


def test_running_again_leaves_the_first_results():
    out, order = zeros(4), given(0, 0, 0, 0)
    findings_of(lambda: shifted_softmax[(1,)](floats(1, 2, 31234.567, 7), out, 1e6), include="all")
    findings_of(lambda: enlist[(4,)](given(0), order, True), include="all")
    assert (out.tolist(), order.tolist()) == ([0, 0, 1, 0], [0, 1, 2, 3])


def test_a_saved_tensor_may_change_if_no_backward_pass_reads_it():
    assert findings_of(lambda: negate_result(torch.exp), include="saved-tensor") == []


@triton.jit
def sum_and_double(x, out):
    row = tl.load(x + tl.arange(0, 16))
    tl.store(out, tl.sum(row))
    tl.store(x + tl.arange(0, 16), 2 * row)


def test_copies_that_no_warp_stores_may_be_stale():
    assert findings_of(lambda: sum_and_double[(1,)](ones(16), zeros(1)), include="replicated-load") == []


@triton.jit
def swap(x, y):
    at = tl.arange(0, 8)
    first, second = tl.load(x + at), tl.load(y + at)
    tl.store(x + at, first * second)
    tl.store(y + at, first + second)


def test_copies_may_reach_several_stores_of_the_first_warp():
    assert findings_of(lambda: swap[(1,)](3 * ones(8), 2 * ones(8)), include="replicated-load") == []
