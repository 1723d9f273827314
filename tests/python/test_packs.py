"""Small programs run many at a time. Whatever goes wrong in a pack is told as if each had run alone.

Pieces, which packs lean on, have their corners here too.
"""

import inspect

import numpy as np
import pytest
import tilesim
import triton
import triton.language as tl

PROGRAMS, WIDTH = 500, 16


@triton.jit
def doubled(x, out, limits):
    index = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(out + index, 2 * tl.load(x + index))


@triton.jit
def added_in_place(x, out, limits):
    index = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(out + index, tl.load(out + index) + tl.load(x + index))


@triton.jit
def added_in_place_and_copied(x, out, limits):
    index = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(out + index, tl.load(out + index) + 1)
    tl.store(limits + tl.program_id(0), tl.sum(tl.load(x + index)))


@triton.jit
def added_to_overlapping_rows(x, out, limits):
    index = tl.program_id(0) * 15 + tl.arange(0, 16)
    tl.store(out + index, tl.load(out + index) + 1)


@triton.jit
def swapped_in_place(x, out, limits, GAP: tl.constexpr = 8):
    at = out + tl.program_id(0) * 16 + tl.arange(0, 8)
    low, high = tl.load(at), tl.load(at + GAP)
    tl.store(at, high + 1)
    tl.store(limits + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * 16 + tl.arange(0, 16))))
    tl.store(at + GAP, 2 * low)


@triton.jit
def swapped_with_the_next(x, out, limits):
    swapped_in_place(x, out, limits, 9)


@triton.jit
def updated_twice(x, out, limits):
    at = out + tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(at, tl.load(at) + 1)
    tl.store(at, tl.load(at) * 3)


@triton.jit
def updated_and_read_in_a_loop(x, out, limits):
    at = out + tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(at, tl.load(at) + 1)
    for _ in range(2):
        tl.store(limits + tl.program_id(0), tl.sum(tl.load(at)))


@triton.jit
def passed_on(x, out, limits):
    tl.store(out + tl.program_id(0) + 1, tl.load(out + tl.program_id(0)) + 1)


@triton.jit
def looped(x, out, limits):
    index = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(out + index, 1)
    total = tl.zeros((16,), tl.int32)
    for _ in range(tl.load(limits + tl.program_id(0))):
        total += tl.load(x + index)
    tl.store(out + index, total)


@triton.jit
def returned_early(x, out, limits):
    if tl.load(limits + tl.program_id(0)) > 2:
        return
    index = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(out + index, tl.load(x + index))


@triton.jit
def scattered(x, out, limits):
    values = tl.load(x + tl.program_id(0) * 16 + tl.arange(0, 16))
    tl.atomic_add(out + tl.program_id(0) * 7 % 500 * 16 + tl.arange(0, 16) // 2, values, values % 3 > 0)


@triton.jit
def summed(x, out, limits):
    tl.store(limits + tl.program_id(0), 1)
    tl.atomic_add(out, tl.sum(tl.load(x + tl.program_id(0) * 16 + tl.arange(0, 16))))


@triton.jit
def counted(x, out, limits):
    tl.atomic_add(out, 1)


@triton.jit
def updated_and_counted(x, out, limits):
    added_in_place(x, out, limits)
    tl.atomic_add(limits, 1)


@triton.jit
def counted_and_doubled(x, out, limits):
    tl.atomic_add(limits, 1)
    doubled(x, out, limits)


@triton.jit(debug=True)
def asserted(x, out, limits):
    tl.device_assert(tl.load(limits + tl.program_id(0)) == 2, "two")
    tl.store(out + tl.program_id(0), 7)


def outcome(kernel, disable, short, capfd):
    """The tensors, and all that was said. The tensor called `short` ends in the middle of a pack."""
    lengths = {"x": PROGRAMS * WIDTH, "out": PROGRAMS * WIDTH, short: 300 * WIDTH + 5}
    x, out = (np.arange(lengths[name], dtype=np.int32) for name in ("x", "out"))
    limits = np.full(PROGRAMS, 2, np.int32)
    limits[[70, 333]] = 3
    tilesim.enable(threads=1, disable=disable)
    try:
        kernel[(PROGRAMS,)](x, out, limits)
        said = ""
    except tilesim.KernelError as error:
        said = str(error)
    finally:
        tilesim.enable()
    return out.tolist(), limits.tolist(), said + capfd.readouterr().err


@pytest.mark.parametrize("short", [None, "x", "out"])
@pytest.mark.parametrize(
    "kernel",
    [
        doubled,
        added_in_place,
        added_in_place_and_copied,
        added_to_overlapping_rows,
        swapped_in_place,
        swapped_with_the_next,
        updated_twice,
        updated_and_read_in_a_loop,
        passed_on,
        scattered,
        summed,
        counted,
        updated_and_counted,
        counted_and_doubled,
        returned_early,
        asserted,
    ],
)
def test_packs_change_no_result_and_no_report(kernel, short, capfd):
    assert outcome(kernel, "", short, capfd) == outcome(kernel, "packs", short, capfd)


def test_programs_may_part_ways_after_a_store(capfd):
    out, limits, said = outcome(looped, "", None, capfd)
    assert (out, said) == ((np.arange(PROGRAMS * WIDTH) * np.repeat(limits, WIDTH)).tolist(), "")


@pytest.mark.parametrize("short", ["x", "out"])
def test_a_report_names_the_program_and_its_own_lane(short, capfd):
    said = outcome(doubled, "", short, capfd)[2]
    assert "program (300, 0, 0)" in said and "lane 5 of 16" in said


@triton.jit
def looked_up(table, out, other: tl.constexpr):
    index = tl.arange(0, 128)
    tl.store(out + index, tl.load(table + index // 48, index >= 16 * (other != 0), other))


@pytest.mark.parametrize("other", [0, -(2**63)])
def test_numbers_too_large_for_pieces_are_loaded_as_lanes(other):
    table, out = np.array([-(2**63), 5, 2**63 - 1]), np.zeros(128, np.int64)
    looked_up[(1,)](table, out, other)
    assert out.tolist() == np.repeat(table, 48)[:128].tolist()


def test_packs_and_lone_programs_count_on_one_word_together():
    out = np.zeros(1, np.int32)
    tilesim.enable(threads=4)
    try:
        counted[(77, 3000)](out, out, out)
    finally:
        tilesim.enable()
    assert out.item() == 77 * 3000


@triton.jit
def shifted(x, out, rows, shift, CHECKED: tl.constexpr, PADDING: tl.constexpr):
    corner = (tl.program_id(0) * 4 + shift, tl.program_id(1) * 8 + shift)
    source = tl.make_block_ptr(x, (rows, 13), (1, rows), corner, (4, 8), (0, 1))
    target = tl.make_block_ptr(
        out, (rows + 5, 16), (16, 1), (corner[0] - shift, corner[1] - shift), (4, 8), (1, 0)
    )
    tl.store(target, tl.load(source, boundary_check=CHECKED, padding_option=PADDING) + 1, boundary_check=(0,))


@pytest.mark.parametrize("shift", [0, -3, 2])
@pytest.mark.parametrize(
    ("checked", "padding"), [((0, 1), "zero"), ((0, 1), "nan"), ((1,), "zero"), ((), "")]
)
def test_packs_take_block_pointers(checked, padding, shift, capfd):
    if "NotImplementedError" in inspect.getsource(tl.make_block_ptr):
        pytest.skip("this Triton has no block pointers")

    def under(disable):
        x, out = np.arange(13 * 1014, dtype=np.float32), np.zeros((1019, 16), np.float32)
        tilesim.enable(threads=1, disable=disable)
        try:
            shifted[(256, 2)](x, out, 1014, shift, checked, padding)
        finally:
            tilesim.enable()
        assert out[40, 4] == x[(4 + shift) * 1014 + 40 + shift] + 1
        return out.tobytes(), capfd.readouterr().err

    assert under("") == under("packs")
