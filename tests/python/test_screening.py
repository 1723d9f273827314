"""`check` first screens a long launch, in packs. A bug in one program of hundreds must not get through."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from checking import findings_of

PROGRAMS, CULPRIT = 512, 301


@triton.jit
def planted(x, codes, out, sums, culprit, BUG: tl.constexpr):
    own, lane = tl.program_id(0), tl.arange(0, 16)
    index, odd = own * 16 + lane, (own == culprit).to(tl.int32)
    row, code = tl.load(x + index), tl.load(codes + index).to(tl.int32)
    if BUG == "neighbours":
        index -= odd * 3
    elif BUG == "far apart":
        index -= odd * 4800
    elif BUG == "lanes":
        index = own * 16 + lane // (1 + odd)
    elif BUG == "scattered":
        index = own * 16 + (lane * (5 + odd) + code) % 16
    elif BUG == "columns":
        index = lane * 512 + own - odd
    elif BUG == "backwards":
        index = 8191 - index + odd
    elif BUG == "past the end":
        index += odd * 8192
    elif BUG == "reads another's":
        row += tl.load(out + index - 16, odd != 0, 0.0)
    elif BUG == "reads another lane's":
        row += tl.load(out + (index ^ odd))
    elif BUG == "masked-off lane":
        row += tl.load(x + index, lane < 16 - odd) + 1
    elif BUG == "masked-off scalar":
        row *= tl.load(x + own, odd == 0)
    elif BUG == "masked-off in a loop":
        for turn in range(3):
            row = row * 2 + tl.max(tl.load(x + index, lane < 16 - odd * (turn == 1)) + 9)
    elif BUG == "nan":
        row = tl.sqrt(row - 1e9 * odd)
    elif BUG == "bits of a nan":
        tl.store(sums + own, tl.sqrt(-1.0 * odd).to(tl.int32, bitcast=True))
    elif BUG == "wrap":
        row = tl.load(x + index, (code + 2 * odd) * (1 << 30) >= 0, 0.0)
    elif BUG == "below zero":
        row = tl.load(x + index, (lane - odd).to(tl.uint32) // 2 < 99, 0.0)
    elif BUG == "division":
        row += 5 // (1 - odd)
    elif BUG == "shift":
        row += 1 << 40 * odd
    elif BUG == "assumption":
        tl.assume(odd == 0)
    elif BUG == "hint":
        index = tl.multiple_of(own * 16 - odd, 16) + odd + lane
    elif BUG == "atomic and store":
        tl.atomic_add(sums + own % 7, 1)
        tl.store(sums + 3, 0, odd != 0)
    elif BUG == "infinities":
        tl.atomic_add(out + 8192, tl.where(odd != 0, -1.0, 1.0) * float("inf"))
    elif BUG == "unwritten":
        row = tl.maximum(row, 0.0) + code  # no NaN is stored
    tl.store(out + index, row)


BUGS = {
    "race": ["neighbours", "far apart", "columns", "backwards", "reads another's", "atomic and store"],
    "missing-barrier": ["lanes", "scattered", "reads another lane's"],
    "out-of-bounds": ["past the end"],
    "uninitialized": ["masked-off lane", "masked-off scalar", "masked-off in a loop"],
    "nan": ["nan", "bits of a nan", "infinities"],
    "overflow": ["wrap", "below zero"],
    "division-by-zero": ["division", "shift"],
    "false-hint": ["assumption", "hint"],
}


def outcome(bug, culprit, **options):
    """The findings, and the memory. One half of `out` starts as zeros, which need no copy to be put back."""
    x, codes = np.arange(PROGRAMS * 16, dtype=np.float32), np.zeros(PROGRAMS * 16, np.int8)
    out, sums = np.append(x * (x < 4096), np.float32(0)), np.zeros(PROGRAMS, np.int32)
    kernel = triton.jit(planted.fn)  # one that has not failed a screening
    findings = findings_of(lambda: kernel[(PROGRAMS,)](x, codes, out, sums, culprit, bug), **options)
    return findings, out.tobytes(), sums.tolist()


@pytest.mark.parametrize(("kind", "bug"), [(kind, bug) for kind, bugs in BUGS.items() for bug in bugs])
def test_screening_changes_no_report_and_no_result(kind, bug):
    plain = outcome(bug, CULPRIT, threads=1, disable="screening")
    assert kind in [finding["kind"] for finding in plain[0]]
    assert outcome(bug, CULPRIT, threads=1) == outcome(bug, CULPRIT, threads=3) == plain


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.int32, torch.int8])
def test_screening_sees_one_unwritten_row(dtype):
    def launch():
        tensor = torch.empty(PROGRAMS, 16, dtype=dtype, device="cuda")
        tensor[:CULPRIT] = tensor[CULPRIT + 1 :] = 1
        zeros, out = (torch.zeros(PROGRAMS, 16, device="cuda") for _ in range(2))
        x, codes = (tensor, zeros) if dtype.is_floating_point else (zeros, tensor)
        planted[(PROGRAMS,)](x, codes, out, out, -1, "unwritten")

    assert [finding["kind"] for finding in findings_of(launch, threads=2)] == ["uninitialized"]


@triton.jit
def locked(rows, sums, locks, counts, BUG: tl.constexpr):
    own, lane = tl.program_id(0), tl.arange(0, 16)
    group, odd = own % 6, (own == 301).to(tl.int32)
    place = sums + (group + 3 * odd * (BUG == "another's sum")) % 6 * 16 + lane
    while tl.atomic_cas(locks + group, 0, 1, sem="relaxed" if BUG == "relaxed" else "acquire") == 1:
        pass
    tl.store(place, tl.load(place) + tl.load(rows + own * 16 + lane))
    tl.debug_barrier()
    if BUG != "kept" or own != 301:
        tl.atomic_xchg(locks + group, 0)
    if BUG == "read while counted":
        if group == 0:
            tl.atomic_add(counts, 1, sem="relaxed")
        elif own == 304:
            tl.store(counts + 1, tl.load(counts))
    elif BUG == "tickets":
        tl.store(counts + 1 + own, tl.atomic_add(counts, 1))


@pytest.mark.parametrize(
    ("bug", "kinds"),
    [
        ("none", []),
        ("tickets", []),
        ("another's sum", ["race"]),
        ("relaxed", ["race"]),
        ("read while counted", ["race"]),
        ("kept", ["deadlock"]),
    ],
)
def test_sharing_out_locks_changes_no_report_and_no_bit(bug, kinds):
    def under(threads):
        rows = np.random.default_rng(0).normal(size=PROGRAMS * 16).astype(np.float32)
        sums, locks, counts = np.zeros(96, np.float32), np.zeros(6, np.int32), np.zeros(513, np.int32)
        kernel = triton.jit(locked.fn)
        findings = findings_of(lambda: kernel[(PROGRAMS,)](rows, sums, locks, counts, bug), threads=threads)
        return findings, sums.tobytes(), counts.tolist()

    plain = under(1)
    assert sorted({finding["kind"] for finding in plain[0]}) == kinds
    assert under(2) == under(4) == plain
