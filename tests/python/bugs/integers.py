"""Integers that wrap, by mistake or on purpose, and divisions that are undefined."""

import torch
import triton
import triton.language as tl

from .registry import counters, empty, fault, given, ones, ramp, right


def huge():
    return empty(2**32 + 64, dtype=torch.int8)


@triton.jit
def row_start(row, stride):
    return row * stride  # loaded_row rounded_offset swizzled_offset packed_offset


@triton.jit
def mark_rows(rows, out, stride, FORM: tl.constexpr):
    start = row_start(tl.load(rows + tl.program_id(0)), stride)
    if FORM == "rounded":
        start = start & -16
    if FORM == "swizzled":
        start = start ^ 16
    if FORM == "packed":
        start = start >> 1
    tl.store(out + start.to(tl.int64) + tl.arange(0, 16), 1)


def launch_rows(bug, form):
    mark_rows[(2,)](given(1, 4096, dtype=torch.int32 if bug else torch.int64), huge(), 2**20, FORM=form)


@fault("overflow")
def loaded_row(bug):
    launch_rows(bug, "plain")


@fault("overflow")
def rounded_offset(bug):
    launch_rows(bug, "rounded")


@fault("overflow")
def swizzled_offset(bug):
    launch_rows(bug, "swizzled")


@fault("overflow")
def packed_offset(bug):
    launch_rows(bug, "packed")


@triton.jit
def mark_tile(out, stride, TYPE: tl.constexpr):
    offsets = tl.arange(0, 4).to(TYPE)[:, None] * stride + tl.arange(0, 8)[None, :]  # far_tile
    tl.store(out + offsets, 1)


@fault("overflow")
def far_tile(bug):
    mark_tile[(1,)](huge(), 2**30, TYPE=tl.int32 if bug else tl.int64)


@triton.jit
def mark_steps(out, step, TYPE: tl.constexpr):
    offset = tl.zeros([], TYPE)
    for _ in range(3):
        tl.store(out + offset, 1)
        offset += step  # running_offset


@fault("overflow")
def running_offset(bug):
    mark_steps[(1,)](huge(), 2**30, TYPE=tl.int32 if bug else tl.int64)


@right
def only_the_unused_step_wraps():
    mark_steps[(1,)](huge(), 2**30 - 16, TYPE=tl.int32)


@triton.jit
def sized_fill(shape, out, LOOPS: tl.constexpr):
    size = tl.load(shape) * tl.load(shape + 1)  # size_in_a_mask size_in_a_loop
    if LOOPS:
        for i in range(tl.minimum(size, 8)):
            tl.store(out + i, 1.0)
    else:
        tl.store(out + tl.arange(0, 8), 1.0, mask=tl.arange(0, 8) < size)


@fault("overflow")
def size_in_a_mask(bug):
    sized_fill[(1,)](given(50000, 50000, dtype=torch.int32 if bug else torch.int64), ones(8), LOOPS=False)


@fault("overflow")
def size_in_a_loop(bug):
    sized_fill[(1,)](given(50000, 50000, dtype=torch.int32 if bug else torch.int64), ones(8), LOOPS=True)


@triton.jit
def mark_ends(lengths, out, SCANS: tl.constexpr):
    length = tl.load(lengths + tl.arange(0, 4))
    tl.store(out + (tl.cumsum(length) if SCANS else tl.sum(length)), 1)  # running_total_wraps total_wraps


def launch_ends(bug, scans):
    mark_ends[(1,)](given(5, 2**30, 2**30, 7, dtype=torch.int32 if bug else torch.int64), huge(), SCANS=scans)


@fault("overflow")
def running_total_wraps(bug):
    launch_ends(bug, True)


@fault("overflow")
def total_wraps(bug):
    launch_ends(bug, False)


@right
def totals_that_fit():
    for scans in (False, True):
        mark_ends[(1,)](given(2**30, -(2**30), 2**30, 7), huge(), SCANS=scans)


@triton.jit
def look_up(indices, table, out, TYPE: tl.constexpr):
    index = tl.load(indices + tl.arange(0, 4)).to(TYPE)  # narrowed_index
    tl.store(out + tl.arange(0, 4), tl.load(table + index * 4))  # byte_index short_index


@fault("overflow")
def byte_index(bug):
    look_up[(1,)](given(1, 2, 70, 3), ones(400), ones(4), TYPE=tl.uint8 if bug else tl.uint16)


@fault("overflow")
def short_index(bug):
    look_up[(1,)](given(1, 2, 9000, 3), ones(40000), ones(4), TYPE=tl.int16 if bug else tl.uint16)


@fault("overflow")
def narrowed_index(bug):
    look_up[(1,)](given(1, 2, 65540, 3), ones(2**19), ones(4), TYPE=tl.int16 if bug else tl.int32)


@triton.jit
def read_previous(x, out, count, FORM: tl.constexpr):
    lane = tl.arange(0, 8).to(tl.int32 if FORM == "signed" else tl.uint32)
    before = lane - 1  # unsigned_is_never_negative
    if FORM == "range":
        value = tl.load(x + before, mask=before < count, other=0.0)
    elif FORM == "ring":
        value = tl.load(x + (before + count) % 8) + tl.load(x + (before * 1 + 1))
    else:
        value = tl.load(x + before, mask=before >= 0, other=0.0)
    tl.store(out + lane, value)


@fault("overflow")
def unsigned_is_never_negative(bug):
    read_previous[(1,)](ones(8), ones(8), 8, FORM="unsigned" if bug else "signed")


@right
def unsigned_range_test():
    read_previous[(1,)](ones(8), ones(8), 8, FORM="range")


@right
def unsigned_comes_back_above_zero():
    read_previous[(1,)](ones(8), ones(8), 8, FORM="ring")


@triton.jit
def fill_rest(out, count, TYPE: tl.constexpr):
    left = count.to(TYPE) - (tl.program_id(0) * 8).to(TYPE)  # unsigned_remainder
    lane = tl.arange(0, 8)
    tl.store(out + tl.program_id(0) * 8 + lane, 1.0, mask=lane.to(TYPE) < left)


@fault("overflow")
def unsigned_remainder(bug):
    fill_rest[(3,)](ones(24), 10, TYPE=tl.uint32 if bug else tl.int32)


@triton.jit
def mark_block(out, stride, TYPE: tl.constexpr):
    start = tl.program_id(0).to(TYPE) * stride  # base_of_block_pointer
    tl.store(tl.make_block_ptr(out + start, (16,), (1,), (0,), (16,), (0,)), tl.full([16], 1, tl.int8))


@fault("overflow")
def base_of_block_pointer(bug):
    mark_block[(3,)](huge(), 2**30, TYPE=tl.int32 if bug else tl.int64)


@right
def unsigned_offset_above_the_signed_range():
    mark_block[(4,)](huge(), 2**30, TYPE=tl.uint32)


@triton.jit
def count_hashes(keys, bins, prime, size, HASH: tl.constexpr):
    lane = tl.arange(0, 64)
    key = tl.load(keys + lane)
    if HASH == "fibonacci":
        slot = (key.to(tl.uint32) * 2654435761) >> 24
    elif HASH == "murmur":
        key = (key ^ (key >> 16)) * -2048144789
        slot = (key ^ (key >> 13)) & (size - 1)
    elif HASH == "polynomial":
        for i in range(8):
            key = key * 31 + tl.load(keys + i)
        slot = tl.where(key < 0, -(key + 1), key) % size
    elif HASH == "argument":
        slot = ((lane * prime + 12345) % size + size) % size
    elif HASH == "byte":
        slot = (key * 16777619).to(tl.uint8)
    elif HASH == "scaled":
        slot = ((lane * prime).to(tl.uint32).to(tl.uint64) * 256) // 2**32
    elif HASH == "digit":
        slot = (key >> 8).to(tl.uint8)
    elif HASH == "nibble":
        slot = ((key << 28) >> 28) + 8
    elif HASH == "packed":
        slot = tl.max((key.to(tl.int64) << 32) | lane).to(tl.int32) + lane
    elif HASH == "carry":
        slot = (key + key < key).to(tl.int32)
    elif HASH == "bit":
        slot = ((key & (1 << (lane % 32))) != 0).to(tl.int32)
    elif HASH == "philox":
        slot = (tl.rand(prime, lane) * 255).to(tl.int32) + (tl.randint(prime, lane) > 0)
    else:
        state = lane + 1
        for _ in tl.static_range(4):
            state ^= state << 13
            state ^= state >> 17
        slot = tl.abs(state % size)
    tl.atomic_add(bins + slot, 1)


@right
def hashes():
    keys = (ramp(64, dtype=torch.int64) * 33554393 + 77).to(torch.int32)
    for name in "fibonacci murmur polynomial argument byte scaled digit nibble packed carry bit philox xorshift".split():  # noqa: SIM905
        count_hashes[(1,)](keys, counters(256), 1103515245, 256, HASH=name)


@triton.jit
def insert_keys(keys, table, size):
    key = tl.load(keys + tl.program_id(0))
    slot = (key * 1540483477 >> 8) & (size - 1)
    while tl.atomic_cas(table + slot, 0, key) != 0:
        slot = (slot + 1) & (size - 1)


@right
def open_addressing():
    insert_keys[(12,)](ramp(12, dtype=torch.int32) + 100, counters(16), 16)


@triton.jit
def divide(x, sizes, out, count, FORM: tl.constexpr):
    lane = tl.arange(0, 8)
    size = tl.load(sizes + lane, mask=lane < count, other=0)
    if FORM == "address":
        tl.store(out + lane, tl.load(x + lane % size, mask=lane < count), mask=lane < count)  # remainder_in_address
    elif FORM == "sum":
        tl.store(out, tl.sum(100 // size))  # padding_divides
    elif FORM == "where":
        tl.store(out + lane, tl.where(size != 0, 100 // size, 0))
    elif FORM == "loop":
        for i in range(tl.cdiv(8, tl.load(sizes))):  # empty_chunk
            tl.store(out + i, 1)
    else:
        tl.store(out + lane, (1 << size) - 1)  # full_width_shift


def launch_divide(form, *sizes):
    divide[(1,)](counters(8), given(*sizes), counters(8), len(sizes), FORM=form)


@fault("division-by-zero")
def remainder_in_address(bug):
    launch_divide("address", 3, 0 if bug else 1, 2)


@fault("division-by-zero")
def padding_divides(bug):
    launch_divide("sum", *[5] * (6 if bug else 8))


@fault("division-by-zero")
def empty_chunk(bug):
    launch_divide("loop", 0 if bug else 2, 1)


@fault("division-by-zero")
def full_width_shift(bug):
    launch_divide("shift", 4, 32 if bug else 31)


@right
def quotient_is_discarded():
    launch_divide("where", 3, 0, 2)


@triton.jit
def check_positive(values):
    tl.device_assert(values > 0, "not positive", mask=values != -1)  # assert_in_helper


@triton.jit
def asserting_loop(x):
    for row in range(2):
        check_positive(tl.load(x + row * 2 + tl.arange(0, 2)))


@fault("assert")
def assert_in_helper(bug):
    asserting_loop[(2,)](given(1, -1, 3, 0 if bug else 4))


@triton.jit
def mark_every(out, count, STEP: tl.constexpr, BUG: tl.constexpr):
    for start in range(0, count if BUG else count.to(tl.int64), STEP):  # counter_wraps
        tl.store(out + start, 1)


@fault("overflow")
def counter_wraps(bug):
    mark_every[(1,)](huge(), 2**31 - 5, STEP=2**29, BUG=bug)


@right
def counter_stops_just_short():
    mark_every[(1,)](huge(), 2**31 - 1, STEP=2**31 - 1, BUG=True)


@triton.jit
def fill_logits(out, lengths, vocabulary):
    size = tl.load(lengths) * vocabulary  # odd_width_is_no_hash
    tl.store(out + tl.arange(0, 16), 1, mask=tl.arange(0, 16) < size)


@fault("overflow")
def odd_width_is_no_hash(bug):
    fill_logits[(1,)](ones(16), given(50000, dtype=torch.int32 if bug else torch.int64), 50257)


@triton.jit
def hash_positions(counts, size, seed):
    lane = tl.arange(0, 64)
    shifted, multiplied = lane + 5381, lane
    for _ in range(8):
        shifted = (shifted << 5) + shifted + lane
        multiplied = multiplied * 131 + 7
    state = ((seed + lane) * 69069 + 1) * 69069 + 1
    tl.atomic_add(counts + (shifted % size + size) % size, 1)
    tl.atomic_add(counts + tl.abs(multiplied % size), 1, mask=state > 0)


@right
def hashes_of_positions():
    hash_positions[(1,)](counters(61), 61, 123456)
