"""What `check` warns of, what it fails, and what its reports quote."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from bugs import HARMLESS
from bugs.registry import empty, given, ones, zeros
from checking import findings_of
from triton.tools.tensor_descriptor import TensorDescriptor


def verdicts(launch, **options):
    return {(finding["kind"], finding["severity"]) for finding in findings_of(launch, **options)}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_does_no_harm_is_a_warning(name):
    kind, launch = HARMLESS[name]
    assert verdicts(lambda: launch(False)) == {(kind, "warning")}


@pytest.mark.parametrize("name", HARMLESS)
def test_its_harmful_twin_is_an_error(name):
    kind, launch = HARMLESS[name]
    assert (kind, "error") in verdicts(lambda: launch(True))


@triton.jit
def shrink(amounts, out):
    amount = tl.load(amounts + tl.arange(0, 4))
    shifted = tl.full([4], 64, tl.uint32) >> amount.to(tl.uint32)
    kept = tl.where(amount >= 0, shifted, 7)
    tl.store(out + tl.arange(0, 4)[:, None] * 2 + tl.arange(0, 2)[None, :], kept[:, None])


def test_the_lane_that_is_quoted_is_one_that_is_stored(capfd):
    findings_of(lambda: shrink[(1,)](given(-3, 1, 2, 40), zeros(8, dtype=torch.int32)))
    assert "has 64 >> 40 in uint32" in capfd.readouterr().err


@triton.jit
def row_sum(x, out, start):
    tl.store(out, tl.sum(tl.load(x + start + tl.arange(0, 4))))


@pytest.mark.parametrize(
    ("make", "start", "told"),
    [
        (lambda: ones(37, 48), 37 * 48, "x[37, 0]; `x` is float32[37, 48]"),
        (lambda: ones(37, 48), -3, "x[-1, 45]; `x` is float32[37, 48]"),
        (lambda: ones(48, 37).T, 37 * 48 + 2, "x[2, 48]; `x` is float32[37, 48]"),
        (lambda: ones(1, 5, 4), 22, "x[0, 5, 2]; `x` is float32[1, 5, 4]"),
    ],
)
def test_a_stray_lane_is_named_in_the_tensors_own_axes(make, start, told):
    (finding,) = findings_of(lambda: row_sum[(1,)](make(), zeros(1), start))
    assert f"reads {told}" in finding["detail"]


@triton.jit
def copy(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at))


def test_storages_that_overlap_can_race():
    x = np.arange(129, dtype=np.float32)
    first, second = torch.from_numpy(x[1:]), torch.from_numpy(x[:128])
    assert ("race", "error") in verdicts(lambda: copy[(4,)](first, second, 32))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_table_of_all_bit_patterns_is_written_memory(dtype):
    def launch():
        table = empty(1 << 16, dtype=dtype)
        table.copy_(torch.randperm(1 << 16).to(torch.int16).view(dtype))
        copy[(16,)](table, zeros(1 << 16, dtype=dtype), 4096)

    assert findings_of(launch) == []


def test_one_unwritten_half_is_still_found():
    def launch():
        x = empty(64, dtype=torch.float16)
        x[:30], x[31:] = 1, float("nan")
        copy[(1,)](x, zeros(64, dtype=torch.float16), 64)

    assert verdicts(launch) == {("uninitialized", "error")}


@triton.jit
def unpack(pairs, table, out, BOTH: tl.constexpr):
    pair = tl.load(pairs + tl.arange(0, 4))
    tl.store(
        out + tl.arange(0, 4),
        tl.load(table + pair.to(tl.int32)) + (tl.load(table + (pair >> 32)) if BOTH else 0),
    )


@pytest.mark.parametrize(("both", "expected"), [(True, set()), (False, {("overflow", "error")})])
def test_narrowing_is_meant_if_the_high_half_is_used_too(both, expected):
    pairs = torch.arange(4, device="cuda") * (2**32 + 1)
    assert verdicts(lambda: unpack[(1,)](pairs, ones(4), zeros(4), both)) == expected


@triton.jit
def divide(x, out):
    tl.store(out, tl.load(x) // tl.load(x + 1))


@pytest.mark.parametrize(("dividend", "expected"), [(-(2**31), {("division-by-zero", "error")}), (-5, set())])
def test_the_least_integer_cannot_be_negated(dividend, expected):
    assert verdicts(lambda: divide[(1,)](given(dividend, -1), given(0))) == expected


@triton.jit
def add_up(x, out):
    tl.atomic_add(out, tl.load(x + tl.program_id(0)))


@pytest.mark.parametrize(("second", "expected"), [("-inf", {("nan", "error")}), ("inf", set())])
def test_an_atomic_can_make_a_nan(second, expected):
    terms = given(float("inf"), float(second), dtype=torch.float32)
    assert verdicts(lambda: add_up[(2,)](terms, zeros(1))) == expected


@triton.jit
def move_tile(tile, out, row, STORES: tl.constexpr):
    if STORES:
        tile.store([row, 0], tl.full(tile.block_shape, 1, tile.dtype))
    else:
        tl.store(out, tl.sum(tile.load([row, 0])))


@pytest.mark.parametrize(("stores", "expected"), [(True, {("out-of-bounds", "error")}), (False, set())])
def test_only_a_load_may_start_before_a_descriptors_tensor(stores, expected):
    tile = TensorDescriptor.from_tensor(zeros(16, 16), [8, 8])
    assert verdicts(lambda: move_tile[(1,)](tile, zeros(1), -4, stores)) == expected


@triton.jit
def column_sums(x, out, rows, KEPT: tl.constexpr):
    tile = tl.load(tl.make_block_ptr(x, (rows, 16), (16, 1), (0, 0), (32, 16), (1, 0)), boundary_check=(1,))
    tl.store(out + tl.arange(0, 16), tl.sum(tl.where(tl.arange(0, 32)[:, None] < KEPT, tile, 0), 0))


@pytest.mark.parametrize(("kept", "expected"), [(32, {("out-of-bounds", "error")}), (20, set())])
def test_what_lies_past_a_block_pointers_shape_must_be_discarded(kept, expected):
    assert verdicts(lambda: column_sums[(1,)](ones(2, 20, 16), zeros(16), 20, kept)) == expected


@triton.jit
def swap_in_loop(x, out, count, steps):
    at = tl.arange(0, 8)
    a, b = tl.load(x + at, mask=at < count), tl.full([8], 1.0, tl.float32)
    for _ in range(steps):
        a, b = b, a
    tl.store(out + at, b)


@pytest.mark.parametrize(("steps", "expected"), [(3, {("uninitialized", "error")}), (2, set())])
def test_a_taint_follows_variables_that_a_loop_swaps(steps, expected):
    assert verdicts(lambda: swap_in_loop[(1,)](ones(5), ones(8), 5, steps)) == expected
