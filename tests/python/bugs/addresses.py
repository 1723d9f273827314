"""Addresses that are out of bounds, outside a view, or not what a hint says."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from .registry import counters, fault, given, ones, ramp, right, zeros


@triton.jit
def copy_tile(x, out, M, N, row_stride, column_stride):
    row, column = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    inside = (row < M) & (column < N)
    tile = tl.load(x + row * row_stride + column * column_stride, inside)  # swapped_strides every_other_column expanded_rows
    tl.store(out + row * N + column, tile, inside)


@fault("out-of-bounds")
def swapped_strides(bug):
    copy_tile[(1,)](ones(5, 12), ones(5, 12), 5, 12, *((1, 12) if bug else (12, 1)))


@fault("outside-view")
def every_other_column(bug):
    copy_tile[(1,)](ones(6, 20)[:, ::2], ones(6, 10), 6, 10, 20, 1 if bug else 2)


@fault("outside-view")
def expanded_rows(bug):
    copy_tile[(1,)](ones(8, 10)[1].expand(6, 10), ones(6, 10), 6, 10, 10 if bug else 0, 1)


@right
def overlapping_windows():
    copy_tile[(1,)](ones(64)[3:].unfold(0, 8, 3)[:12], ones(12, 8), 12, 8, 3, 1)


@right
def permuted_slice_read_as_flat():
    copy_tile[(1,)](ones(3, 4, 5, 2)[1].permute(2, 0, 1), ones(4, 10), 4, 10, 10, 1)


@triton.jit
def fetch(pointer, index, count):
    return tl.load(pointer + index, mask=index < count, other=0.0)  # bound_of_another_tensor past_the_slice


@triton.jit
def total_in_steps(x, out, count):
    total = tl.zeros([32], tl.float32)
    for start in range(0, count, 32):
        total += fetch(x, start + tl.arange(0, 32), count)
    tl.store(out, tl.sum(total))


@fault("out-of-bounds")
def bound_of_another_tensor(bug):
    total_in_steps[(1,)](ones(70), ones(1), 75 if bug else 70)


@fault("outside-view")
def past_the_slice(bug):
    total_in_steps[(1,)](ones(200)[10:80], ones(1), 75 if bug else 70)


@triton.jit
def count_labels(labels, bins, BUG: tl.constexpr):
    label = tl.load(labels + tl.arange(0, 4))
    tl.atomic_add(bins + label, 1, mask=(label >= 0) | BUG)  # ignored_label


@fault("out-of-bounds")
def ignored_label(bug):
    count_labels[(1,)](given(1, -100, 3, 1), counters(4), BUG=bug)


@triton.jit
def read_words(raw, out, start):
    tl.store(out + tl.arange(0, 4), tl.load((raw + start).to(tl.pointer_type(tl.int32)) + tl.arange(0, 4)))  # odd_word


@fault("out-of-bounds")
def odd_word(bug):
    read_words[(1,)](ones(64, dtype=torch.uint8), counters(4), 6 if bug else 8)


@triton.jit
def read_chosen(first, second, out, choice, start):
    source = first if choice == 0 else second
    tl.store(out + tl.arange(0, 8), tl.load(source + start + tl.arange(0, 8)))  # chosen_pointer_strays chosen_slice


@fault("out-of-bounds")
def chosen_pointer_strays(bug):
    first, second = ones(8), ones(8)
    read_chosen[(1,)](first, second, ones(8), 0, (second.data_ptr() - first.data_ptr()) // 4 if bug else 0)


@fault("outside-view")
def chosen_slice(bug):
    read_chosen[(1,)](ones(16), ones(16)[:10], ones(8), 2, 4 if bug else 2)


@triton.jit
def read_listed(table, out, start):
    source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    values = tl.load(source + start + tl.arange(0, 8))  # listed_tensor_is_short listed_pointer_strays
    tl.store(out + tl.program_id(0) * 8 + tl.arange(0, 8), values)


def table_of(tensors):
    return given(*(tensor.data_ptr() for tensor in tensors), dtype=torch.int64)


@fault("out-of-bounds")
def listed_tensor_is_short(bug):
    tensors = [ones(8), ones(7 if bug else 8)]
    read_listed[(2,)](table_of(tensors), ones(16), 0)


@fault("out-of-bounds")
def listed_pointer_strays(bug):
    tensors = [ones(8), ones(8)]
    read_listed[(1,)](table_of(tensors), ones(8), (tensors[1].data_ptr() - tensors[0].data_ptr()) // 4 if bug else 0)


@triton.jit
def ping_pong(first, second, steps):
    lane = tl.arange(0, 32)
    for _ in range(steps):
        tl.store(second + lane, tl.load(first + (lane + 1) % 32) + 1)
        tl.debug_barrier()
        first, second = second, first


@right
def pointers_swapped_in_a_loop():
    ping_pong[(1,)](ones(32), ones(64)[32:], 5)


@triton.jit
def read_either(first, second, out):
    lane = tl.arange(0, 16)
    tl.store(out + lane, tl.load(tl.where(lane < 8, first + lane, second + lane - 8)))


@right
def lanes_choose_their_tensor():
    read_either[(1,)](ones(8), ones(8), ones(16))


@triton.jit
def walk_blocks(x, out, count, CHECKED: tl.constexpr):
    block = tl.make_block_ptr(x, (count,), (1,), (0,), (16,), (0,))
    total = 0.0
    for _ in range(tl.cdiv(count, 16)):
        total += tl.sum(tl.load(block, boundary_check=(0,), padding_option="zero") if CHECKED else tl.load(block))  # last_block
        block = tl.advance(block, (16,))
    tl.store(out, total)


@fault("out-of-bounds")
def last_block(bug):
    walk_blocks[(1,)](ones(40), ones(1), 40, CHECKED=not bug)


@triton.jit
def read_described(x, out, rows, columns, stride, start):
    tiles = tl.make_tensor_descriptor(x, [rows, columns], [stride, 1], [8, 8])
    tile = tiles.load([0, start])  # descriptor_too_tall descriptor_too_wide descriptor_stride descriptor_offset
    tl.store(out, tl.sum(tile))


def launch_described(x, rows, columns, start=0):
    triton.set_allocator(lambda size, alignment, stream: ones(size, dtype=torch.int8))
    read_described[(1,)](x, ones(1), rows, columns, x.stride(0), start)


@fault("out-of-bounds")
def descriptor_too_tall(bug):
    launch_described(ones(6, 8), 7 if bug else 6, 8)


@fault("outside-view")
def descriptor_too_wide(bug):
    launch_described(ones(6, 8)[:, :5], 6, 8 if bug else 5)


@fault("out-of-bounds")
def descriptor_stride(bug):
    launch_described(ones(6, 7 if bug else 8), 6, 7)


@fault("out-of-bounds")
def descriptor_offset(bug):
    launch_described(ones(6, 16), 6, 16, 3 if bug else 4)


@triton.jit
def copy_described(source, target):
    target.store([tl.program_id(0) * 8, 0], source.load([tl.program_id(0) * 8 - 4, 0]))


@right
def descriptors_clip_at_the_edges():
    copy_described[(3,)](*(TensorDescriptor.from_tensor(ramp(20, 32)[:, :12], [8, 16]) for _ in range(2)))


@triton.jit
def take(x, indices, out):
    lane = tl.arange(0, 4)
    tl.store(out + lane, tl.gather(tl.load(x + lane), tl.load(indices + lane), 0))  # gather_past_the_block


@fault("out-of-bounds")
def gather_past_the_block(bug):
    take[(1,)](ones(4), given(0, 1, 4 if bug else 3, 2), ones(4))


@triton.jit
def hinted_rows(x, out, stride, count, HINT: tl.constexpr):
    lane = tl.arange(0, 16)
    start = tl.program_id(0) * stride
    if HINT == "product":
        start = tl.multiple_of(tl.program_id(0) * stride + 16, 16)  # odd_stride
    if HINT == "argument":
        tl.multiple_of(stride, 16)  # hint_on_argument
    if HINT == "pointer":
        x = tl.multiple_of(x + start, 16)  # hint_on_pointer
    if HINT == "wrapped":
        lane = tl.max_contiguous(tl.multiple_of(lane % count, 16), 16)  # wrapped_lanes
    if HINT == "groups":
        lane = tl.max_constancy(lane // count, 8)  # uneven_groups
    if HINT == "assume":
        tl.assume(start > 0 if count == 0 else start >= 0)  # first_program_is_zero
    if HINT == "guarded" and count % 16 == 0:
        start += tl.multiple_of(count + 16, 16)
    tl.store(out + tl.program_id(0) * 16 + tl.arange(0, 16), tl.load(x + start + lane))


def launch_hinted(hint, stride=16, count=16):
    hinted_rows[(2,)](ones(128), ones(32), stride, count, HINT=hint)


@fault("false-hint")
def odd_stride(bug):
    launch_hinted("product", stride=24 if bug else 32)


@fault("false-hint")
def hint_on_argument(bug):
    launch_hinted("argument", stride=24 if bug else 32)


@fault("false-hint")
def hint_on_pointer(bug):
    launch_hinted("pointer", stride=6 if bug else 4)


@fault("false-hint")
def wrapped_lanes(bug):
    launch_hinted("wrapped", count=10 if bug else 32)


@fault("false-hint")
def uneven_groups(bug):
    launch_hinted("groups", count=6 if bug else 8)


@fault("false-hint")
def first_program_is_zero(bug):
    launch_hinted("assume", count=0 if bug else 2)


@right
def hint_in_a_branch_not_taken():
    launch_hinted("guarded", count=5)


@triton.jit
def hinted_loop(x, out, first):
    total = tl.zeros([16], tl.float32)
    for start in range(first, 64, 16):
        start = tl.multiple_of(start, 16)  # hint_on_counter
        total += tl.load(x + start + tl.arange(0, 16))
    tl.store(out + tl.arange(0, 16), total)


@fault("false-hint")
def hint_on_counter(bug):
    hinted_loop[(1,)](ones(128), zeros(16), 8 if bug else 16)


@triton.jit
def hinted_tile(x, out, stride, choice):
    offsets = tl.arange(0, 4)[:, None] * stride + tl.arange(0, 8)[None, :]
    if choice > 2:
        offsets += 8
    offsets = tl.max_contiguous(tl.multiple_of(offsets, [1, 8]), [1, 8])  # hint_after_branch
    tl.store(out, tl.sum(tl.load(x + offsets)))


@fault("false-hint")
def hint_after_branch(bug):
    hinted_tile[(1,)](ones(128), ones(1), 12 if bug else 16, 3)


@triton.jit
def hinted_starts(x, out, stride):
    offsets = tl.multiple_of(tl.arange(0, 4)[:, None] * stride + tl.arange(0, 8)[None, :], [16, 1])  # hint_on_rows
    tl.store(out, tl.sum(tl.load(x + offsets)))


@fault("false-hint")
def hint_on_rows(bug):
    hinted_starts[(1,)](ones(128), ones(1), 12 if bug else 16)
