"""Lanes of one program that share memory."""

import triton
import triton.language as tl

from .registry import counters, fault, given, ones, ramp, right, zeros


@triton.jit
def within_row(x, scratch, FORM: tl.constexpr, BUG: tl.constexpr):
    lane = tl.arange(0, 256)
    if FORM == "shift":
        values = tl.load(x + lane + 1)
    elif FORM == "pivot":
        values = tl.load(x + lane) / tl.load(x)
    else:
        values = tl.load(x + lane)
        tl.store(scratch + lane, values * 2)
    if not BUG:
        tl.debug_barrier()
    if FORM == "scalar":
        values += tl.load(scratch + 200)  # scalar_reads_a_lane
    elif FORM == "patch":
        tl.store(scratch + 200, -1.0)  # scalar_overwrites_a_lane
    elif FORM == "atomic":
        tl.atomic_add(scratch + lane // 2, 1.0)  # atomics_after_clearing
    elif FORM == "transposed":
        values = tl.load(scratch + lane % 16 * 16 + lane // 16)  # transposed_through_memory
    tl.store(x + lane, values)  # shift_in_place pivot_in_place


def launch_row(form, bug):
    within_row[(1,)](ramp(257) + 2, zeros(256), FORM=form, BUG=bug)


@fault("missing-barrier")
def shift_in_place(bug):
    launch_row("shift", bug)


@fault("missing-barrier")
def pivot_in_place(bug):
    launch_row("pivot", bug)


@fault("missing-barrier")
def scalar_reads_a_lane(bug):
    launch_row("scalar", bug)


@fault("missing-barrier")
def scalar_overwrites_a_lane(bug):
    launch_row("patch", bug)


@fault("missing-barrier")
def atomics_after_clearing(bug):
    launch_row("atomic", bug)


@fault("missing-barrier")
def transposed_through_memory(bug):
    launch_row("transposed", bug)


@triton.jit
def doubling_scan(x, BUG: tl.constexpr):
    lane = tl.arange(0, 128)
    for step in range(7):
        total = tl.load(x + lane) + tl.load(x + lane - (1 << step), mask=lane >= 1 << step, other=0.0)
        if not BUG:
            tl.debug_barrier()
        tl.store(x + lane, total)  # one_barrier_of_two
        tl.debug_barrier()


@fault("missing-barrier")
def one_barrier_of_two(bug):
    doubling_scan[(1,)](ones(128), BUG=bug)


@triton.jit
def sliding_fill(out, step):
    for i in range(3):
        tl.store(out + i * step + tl.arange(0, 64), i)  # windows_overlap


@fault("missing-barrier")
def windows_overlap(bug):
    sliding_fill[(1,)](counters(192), 32 if bug else 64)


@triton.jit
def scatter(targets, values, out):
    lane = tl.arange(0, 4)
    tl.store(out + tl.load(targets + lane), tl.load(values + lane))  # lanes_collide


@fault("missing-barrier")
def lanes_collide(bug):
    scatter[(1,)](given(3, 1, 3, 2), given(5, 6, 0 if bug else 5, 7), counters(4))


@triton.jit
def in_place(x, FORM: tl.constexpr):
    lane, pair = tl.arange(0, 64), tl.arange(0, 32)
    tile = tl.arange(0, 8)[:, None] * 8 + tl.arange(0, 8)[None, :]
    if FORM == "interleave":
        tl.store(x + lane, tl.interleave(-tl.load(x + 2 * pair + 1), tl.load(x + 2 * pair)))
    elif FORM == "split":
        even, odd = tl.split(tl.load(x + lane).reshape(32, 2))
        tl.store(x + 2 * pair, odd)
        tl.store(x + 2 * pair + 1, even)
    elif FORM == "halves":
        low, high = tl.load(x + pair), tl.load(x + 32 + pair)
        tl.store(x + pair, high)
        tl.store(x + 32 + pair, low)
    elif FORM == "sum":
        tl.store(x + 5, tl.sum(tl.load(x + lane)))
    elif FORM == "transpose":
        tl.store(x + tile, tl.load(x + tile).T)
    elif FORM == "sort":
        tl.store(x + lane, tl.sort(tl.load(x + lane), descending=True))
    elif FORM == "scalars":
        for i in range(1, 8):
            tl.store(x + i, tl.load(x + i - 1) + tl.load(x + i))
    else:
        for _ in range(3):
            tl.store(x + tile, tl.load(x + tile) + 1)


@right
def updates_in_place():
    for form in ("interleave", "split", "halves", "sum", "transpose", "sort", "scalars", "again"):
        in_place[(1,)](ramp(64), FORM=form)


@triton.jit
def reverse_reshaped(x, BUG: tl.constexpr):
    lane = tl.arange(0, 1024)
    values = tl.reshape(tl.reshape(tl.load(x + lane), (32, 32)) * 2, (1024,))
    if not BUG:
        tl.debug_barrier()
    tl.store(x + 1023 - lane, values)  # reshape_is_no_barrier


@fault("missing-barrier")
def reshape_is_no_barrier(bug):
    reverse_reshaped[(1,)](ramp(1024), BUG=bug)


@triton.jit
def shares_of_total(x, total, BUG: tl.constexpr):
    lane = tl.arange(0, 256)
    values = tl.load(x + lane)
    tl.store(total, tl.sum(values))
    if not BUG:
        tl.debug_barrier()
    tl.store(x + lane, values / tl.load(total))  # scalar_goes_to_all_lanes


@fault("missing-barrier")
def scalar_goes_to_all_lanes(bug):
    shares_of_total[(1,)](ones(256), zeros(1), BUG=bug)
