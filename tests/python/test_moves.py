"""Loads and stores that go as one: copies, and pairs of stores."""

import numpy as np
import pytest
import tilesim
import triton
import triton.language as tl


@triton.jit
def copied(x, out, limits, HOW: tl.constexpr):
    index = tl.program_id(0) * 64 + tl.arange(0, 64)
    if HOW == "pieces":
        values = tl.load(x + index % 24 + index // 24 * 7, index % 24 < 20, -1)
    elif HOW == "gathered":
        values = tl.load(x + tl.load(out + index) * 5 % 600, index % 3 > 0, index)
    elif HOW == "stray":
        values = tl.load(x + index * 2)
    else:
        values = tl.load(x + index * 37 % 640)
    before = tl.load(out + index)
    tl.store(out + index, values)
    tl.store(limits + index, before)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("how", ["pieces", "gathered", "stray", "permuted"])
def test_a_load_goes_straight_to_its_store_only_where_that_changes_nothing(how, in_place, capfd):
    def under(disable):
        x, out, limits = (np.arange(4096, dtype=np.int32) + start for start in (9000, 0, 0))
        tilesim.enable(threads=1, disable=disable)
        try:
            copied[(64,)](out if in_place else x, out, limits, how)
        finally:
            tilesim.enable()
        return out.tolist(), limits.tolist(), capfd.readouterr().err

    assert under("") == under("borrowing")


@triton.jit
def rearranged(x, out, rows, HOW: tl.constexpr, WIDENS: tl.constexpr):
    index = tl.program_id(0) * 64 + tl.arange(0, 64)
    source, target, mask = index % 24 + index // 24 * 7, index, index >= 0
    if HOW == "rows":
        source = tl.load(rows + tl.program_id(0)) * 64 + tl.arange(0, 64)
        target = tl.load(rows + tl.program_id(0) + 1) * 64 + tl.arange(0, 64)
    elif HOW == "pieces to rows":
        target = tl.program_id(0) * 70 + tl.arange(0, 64)
    elif HOW == "masked":
        mask = index % 24 < 20
    elif HOW == "spaced":
        source = index * 2
    elif HOW == "stray":
        source = index + 5000
    values = tl.load(x + source, mask, 3)
    tl.store(out + target, values.to(tl.float32) if WIDENS else values)


@pytest.mark.parametrize("disable", ["", "packs"])
@pytest.mark.parametrize(("dtype", "widens"), [(np.int8, False), (np.float16, False), (np.float16, True)])
@pytest.mark.parametrize("how", ["pieces", "rows", "pieces to rows", "masked", "spaced", "stray", "in place"])
def test_narrow_elements_are_copied_as_they_would_be_loaded_and_stored(how, dtype, widens, disable, capfd):
    def under(disable):
        x, out = ((np.arange(9000) % 101 + start).astype(dtype) for start in (5, -110))
        rows = np.random.default_rng(0).permutation(65).astype(np.int32)
        tilesim.enable(threads=1, disable=disable)
        try:
            rearranged[(64,)](out if how == "in place" else x, out, rows, how, widens)
        finally:
            tilesim.enable()
        return out.tolist(), capfd.readouterr().err

    assert under(disable) == under("all")


@triton.jit
def zipped(x, out, HOW: tl.constexpr):
    row, column = tl.arange(0, 2)[:, None], tl.arange(0, 32)[None, :]
    pitch = 31 if HOW == "odd pitch" else 16 if HOW == "overlapping" else 64
    at = tl.program_id(0) * 128 + row * pitch + 2 * column
    gap = -1 if HOW == "odd first" else 3 if HOW == "apart" else 1
    start = 4050 if HOW == "stray" else 1
    if HOW == "in place":
        a, b = tl.load(out + start + at), tl.load(out + start + at + 1)
    else:
        source = (out if HOW == "borrowed" else x) + tl.program_id(0) * 128 + row * 32 + column
        a, b = tl.load(source), tl.load(source + 64)
    tl.store(out + start + at, b + 1, column < (20 if HOW == "masked" or HOW == "two masks" else 32))
    tl.store(out + start + at + gap, a, column < (20 if HOW == "masked" else 32))


@pytest.mark.parametrize("disable", ["", "packs"])
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize(
    "how",
    [
        "plain",
        "odd first",
        "apart",
        "odd pitch",
        "overlapping",
        "masked",
        "two masks",
        "stray",
        "in place",
        "borrowed",
    ],
)
def test_stores_to_every_other_element_go_together_only_where_that_changes_nothing(how, dtype, disable):
    def under(disable):
        x, out = ((np.arange(8200) % 101 + start).astype(dtype) for start in (5, -110))
        tilesim.enable(threads=1, disable=disable)
        try:
            zipped[(64,)](x, out, how)
        except tilesim.KernelError as error:
            return out.tolist(), str(error)
        finally:
            tilesim.enable()
        return out.tolist(), None

    result = under(disable)
    assert result == under("all") and (result[1] is None) == (how != "stray")
