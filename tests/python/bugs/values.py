"""Values that are undefined or not a number."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from .registry import counters, empty, fault, given, ones, ramp, right, zeros


@triton.jit
def product(a, b, out, M, K, OTHER: tl.constexpr):
    row, column = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    left = tl.load(a + row * K + column, mask=(row < M) & (column < K), other=OTHER)  # ragged_depth
    right = tl.load(b + row * 16 + column, mask=row < K, other=0.0)
    tl.store(out + row * 16 + column, tl.dot(left, right), mask=row < M)


@fault("uninitialized")
def ragged_depth(bug):
    product[(1,)](ones(10, 12), ones(12, 16), ones(10, 16), 10, 12, OTHER=None if bug else 0.0)


@right
def ragged_rows_of_a_product():
    product[(1,)](ones(10, 16), ones(16, 16), ones(10, 16), 10, 16, OTHER=None)


@triton.jit
def padded_sums(x, out, rows, AXIS: tl.constexpr, PADDING: tl.constexpr):
    block = tl.make_block_ptr(x, (rows, 8), (8, 1), (0, 0), (8, 8), (1, 0))
    tile = tl.load(block, boundary_check=(0,), padding_option=PADDING)  # padding_is_summed
    tl.store(out + tl.arange(0, 8), tl.sum(tile, AXIS), mask=tl.arange(0, 8) < rows)


@fault("uninitialized")
def padding_is_summed(bug):
    padded_sums[(1,)](ones(5, 8), ones(8), 5, AXIS=0, PADDING="" if bug else "zero")


@right
def padding_stays_in_its_rows():
    padded_sums[(1,)](ones(5, 8), ones(8), 5, AXIS=1, PADDING="")
    padded_sums[(1,)](ones(5, 8), ones(8), 5, AXIS=1, PADDING="nan")


@triton.jit
def use_tail(x, out, count, USE: tl.constexpr):
    lane = tl.arange(0, 8)
    inside = lane < count
    tail = tl.load(x + lane, mask=inside)  # tail_as_index tail_in_branch tail_in_reverse_scan tail_flipped tail_counted
    if USE == "index":
        tl.store(out + lane, tl.load(x + tail), mask=inside)
    elif USE == "branch":
        if tl.max(tail) > 100:
            tl.store(out, 1)
    elif USE == "reverse" or USE == "scan":
        tl.store(out + lane, tl.cumsum(tail, reverse=USE == "reverse"), mask=inside)
    elif USE == "flip":
        tl.store(out + lane, tl.flip(tail, 0), mask=inside)
    elif USE == "flip back":
        tl.store(out + lane - (8 - count), tl.flip(tail, 0), mask=lane >= 8 - count)
    elif USE == "histogram":
        tl.store(out + lane, tl.histogram(tail, 8))
    elif USE == "masked histogram":
        tl.store(out + lane, tl.histogram(tail, 8, mask=inside))
    elif USE == "masks":
        tl.store(out + lane, tl.load(x + tail, mask=(tail > 0) & inside, other=0) + tail * inside)
    elif USE == "gather":
        tl.store(out + lane, tl.gather(tail, lane % count, 0))
    else:
        tl.store(out, tl.argmax(tl.where(inside, tail, -1), 0))


def launch_tail(use, count):
    use_tail[(1,)](ramp(8, dtype=torch.int32), counters(8), count, USE=use)


@fault("uninitialized")
def tail_as_index(bug):
    launch_tail("index", 5 if bug else 8)


@fault("uninitialized")
def tail_in_branch(bug):
    launch_tail("branch", 5 if bug else 8)


@fault("uninitialized")
def tail_in_reverse_scan(bug):
    launch_tail("reverse" if bug else "scan", 5)


@fault("uninitialized")
def tail_flipped(bug):
    launch_tail("flip" if bug else "flip back", 5)


@fault("uninitialized")
def tail_counted(bug):
    launch_tail("histogram" if bug else "masked histogram", 5)


@right
def tail_is_discarded():
    for use in ("masks", "gather", "argmax"):
        launch_tail(use, 5)


@triton.jit
def fill(out, count):
    tl.store(out + tl.arange(0, 32), 1, mask=tl.arange(0, 32) < count)


@triton.jit
def total(x, out):
    values = tl.load(x + tl.arange(0, 32))  # half_left_out bytes_left_out word_left_out copy_of_empty
    tl.store(out, tl.sum(values.to(tl.float32)))


def fill_then_total(dtype, count):
    between = empty(32, dtype=dtype)
    fill[(1,)](between, count)
    total[(1,)](between, zeros(1))


@fault("uninitialized")
def half_left_out(bug):
    fill_then_total(torch.bfloat16, 31 if bug else 32)


@fault("uninitialized")
def bytes_left_out(bug):
    fill_then_total(torch.int8, 27 if bug else 32)


@fault("uninitialized")
def word_left_out(bug):
    fill_then_total(torch.int64, 31 if bug else 32)


@fault("uninitialized")
def copy_of_empty(bug):
    total[(1,)]((torch.empty(32) if bug else torch.zeros(32)).cuda(), zeros(1))


@triton.jit
def copy_listed(table, out):
    index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + index, tl.load(tl.load(table).to(tl.pointer_type(tl.float16)) + index))  # listed_tensor_is_empty


@fault("uninitialized")
def listed_tensor_is_empty(bug):
    every_bit_pattern = ramp(65536, dtype=torch.int16)
    x = torch.empty_like(every_bit_pattern) if bug else every_bit_pattern
    copy_listed[(64,)](given(x.data_ptr(), dtype=torch.int64), empty(65536, dtype=torch.half))


@triton.jit
def accumulate(x, out, beta, ATOMIC: tl.constexpr):
    lane = tl.arange(0, 8)
    if ATOMIC:
        tl.atomic_add(out + lane, tl.load(x + lane))  # atomics_into_empty
    else:
        tl.store(out + lane, tl.load(x + lane) + beta * tl.load(out + lane))  # zero_times_empty


@fault("uninitialized")
def atomics_into_empty(bug):
    accumulate[(2,)](ones(8), torch.empty_like(ones(8)) if bug else zeros(8), 0.0, ATOMIC=True)


@fault("uninitialized")
def zero_times_empty(bug):
    accumulate[(1,)](ones(8), ones(8).new_empty(8) if bug else zeros(8), 0.0, ATOMIC=False)


@triton.jit
def first_writes(out, steps):
    lane = tl.arange(0, 8)
    for step in range(steps):
        tl.store(out + lane, tl.where(step == 0, 0.0, tl.load(out + lane)) + 1)


@right
def empty_is_read_and_discarded():
    first_writes[(1,)](empty(8), 3)


@triton.jit
def make_nan(x, out, FORM: tl.constexpr):
    lane = tl.arange(0, 4)
    value = tl.load(x + lane)
    if FORM == "norm":
        value = value / tl.sqrt(tl.sum(value * value))  # zero_vector
    elif FORM == "entropy":
        value = tl.sum(value * tl.log(value)) + value  # zero_probability
    elif FORM == "softmax":
        value = tl.exp(value) / tl.sum(tl.exp(value))  # exponent_overflows
    elif FORM == "half":
        value = (value * value).to(tl.float16) * 0  # half_overflows
    elif FORM == "libdevice":
        value = libdevice.acos(value)  # cosine_above_one
    elif FORM == "flip":
        value = tl.flip(tl.sqrt(value), 0)  # nan_through_its_bits
    elif FORM == "atomic":
        tl.atomic_max(out + lane, tl.log(value))  # nan_in_atomic_maximum
        return
    elif FORM == "where":
        value = tl.where(value > 0, value * tl.log(value), 0.0) + tl.maximum(tl.sqrt(value), 0.0)
    else:
        value = tl.where(value > 1, float("nan"), value - tl.sum(value))
    tl.store(out + lane, value)


def launch_nan(form, value):
    make_nan[(1,)](given(0 if form == "norm" else 0.5, value, value, value, dtype=torch.float32), zeros(4), FORM=form)


@fault("nan")
def zero_vector(bug):
    launch_nan("norm", 0 if bug else 1)


@fault("nan")
def zero_probability(bug):
    launch_nan("entropy", 0 if bug else 1)


@fault("nan")
def exponent_overflows(bug):
    launch_nan("softmax", 100 if bug else 10)


@fault("nan")
def half_overflows(bug):
    launch_nan("half", 300 if bug else 200)


@fault("nan")
def cosine_above_one(bug):
    launch_nan("libdevice", 1.0001 if bug else 1)


@fault("nan")
def nan_through_its_bits(bug):
    launch_nan("flip", -1 if bug else 1)


@fault("nan")
def nan_in_atomic_maximum(bug):
    launch_nan("atomic", -1 if bug else 1)


@right
def nans_that_are_discarded_given_or_meant():
    launch_nan("where", -1)
    launch_nan("plain", 2)
    launch_nan("plain", float("nan"))


@triton.jit
def weighted_rows(scores, x, out):
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + tile, tl.dot(tl.load(scores + tile), tl.load(x + tile)))  # zero_weight_on_infinity


@fault("nan")
def zero_weight_on_infinity(bug):
    weighted_rows[(1,)](ones(16, 16).tril(), ones(16, 16) * (float("inf") if bug else 1), ones(16, 16))


@triton.jit
def inner_product(x, y, out, count, OTHER: tl.constexpr):
    lane = tl.arange(0, 16)
    left = tl.load(x + lane, mask=lane < count, other=OTHER)  # first_of_two_tails
    right = tl.load(y + lane, mask=lane < count, other=OTHER)  # second_of_two_tails
    tl.store(out, tl.sum(left * right))


@fault("uninitialized")
def first_of_two_tails(bug):
    inner_product[(1,)](ones(10), ones(10), ones(1), 10, OTHER=None if bug else 0.0)


@fault("uninitialized")
def second_of_two_tails(bug):
    first_of_two_tails(bug)


@triton.jit
def rescale(x, out, peak):
    weights = tl.exp(tl.load(x + tl.arange(0, 16)) - peak)  # first_of_two_nans
    factor = tl.exp(float("-inf") - peak)  # second_of_two_nans
    tl.store(out, factor + tl.sum(weights))


@fault("nan")
def first_of_two_nans(bug):
    rescale[(1,)](ones(16) * float("-inf"), ones(1), float("-inf") if bug else 0.0)


@fault("nan")
def second_of_two_nans(bug):
    first_of_two_nans(bug)


@triton.jit
def copy_all(x, out, count):
    index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    values = tl.load(x + index, mask=index < count)  # large_copy_of_empty shifted_copy_of_empty
    tl.store(out + index, values, mask=index < count)


def launch_copy(x):
    copy_all[(triton.cdiv(x.numel(), 1024),)](x, torch.empty_like(x), x.numel())


@fault("uninitialized")
def large_copy_of_empty(bug):
    launch_copy((torch.empty if bug else torch.zeros)(100000).cuda())


@fault("uninitialized")
def shifted_copy_of_empty(bug):
    launch_copy(torch.cat([ones(7), (empty if bug else zeros)(100)]))


@triton.jit
def quantized_product(a, b, out, K, PADDING: tl.constexpr):
    row, column = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    left = tl.load(a + row * K + column, mask=column < K, other=PADDING)
    right = tl.load(b + row * 32 + column, mask=row < K)  # integer_tail_meets_ones
    tl.store(out + row * 32 + column, tl.dot(left, right.to(left.dtype)) + tl.dot(right.T.to(left.dtype), left.T))
    tl.store(out + 1024, tl.sum(right.to(tl.float32) * (row < K).to(tl.float32)))


@fault("uninitialized")
def integer_tail_meets_ones(bug):
    for dtype in (torch.int8, torch.float16):
        quantized_product[(1,)](ones(32, 20, dtype=dtype), ones(20, 32, dtype=torch.int8), ones(1025), 20, PADDING=int(bug))


@triton.jit
def mark_chosen(chosen, out):
    if tl.load(chosen + tl.program_id(0)):  # one_flag_is_unwritten
        tl.store(out + tl.program_id(0), 1.0)


@fault("uninitialized")
def one_flag_is_unwritten(bug):
    chosen = empty(8, dtype=torch.bool)
    chosen[: 7 if bug else 8] = True
    mark_chosen[(8,)](chosen, zeros(8))
