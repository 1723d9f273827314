"""Kernels that the language leaves undefined, but that a GPU runs rightly, each beside a twin that goes wrong."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from bugs.registry import counters, empty, given, harmless, ones, ramp, zeros


@triton.jit
def weighted_sum(values, weights, out, count, SHIFT: tl.constexpr):
    at = tl.arange(0, 128)
    weight = tl.load(weights + at, mask=at < count)
    if SHIFT:
        tl.store(out, tl.sum(tl.exp(weight)))
    else:
        tl.store(out, tl.sum(tl.load(values + at, mask=at < count, other=0.0) * tl.exp(weight)))


@harmless("uninitialized")
def padding_times_zero(harms):
    weighted_sum[(1,)](ones(100), ones(100), zeros(1), 100, harms)


@triton.jit
def running_sum(x, out, count, BIAS: tl.constexpr):
    total = tl.zeros([32], tl.float32)
    for start in range(0, count, 32):
        at = start + tl.arange(0, 32)
        total += tl.load(x + at, mask=at < count) + BIAS
    tl.store(out, tl.sum(total))


@harmless("uninitialized")
def padding_in_an_accumulator(harms):
    running_sum[(1,)](ones(50), zeros(1), 50, float(harms))


@triton.jit
def peak(x, out, count):
    at = tl.arange(0, 8)
    tl.store(out, tl.max(tl.load(x + at, mask=at < count)))


@harmless("uninitialized")
def padding_in_a_maximum(harms):
    peak[(1,)](-ones(5) if harms else ones(5), zeros(1), 5)


@triton.jit
def scores(q, k, out, depth, keys, SOFTMAX: tl.constexpr):
    at = tl.arange(0, 16)
    left = tl.load(q + at[:, None] * depth + at[None, :], mask=at[None, :] < depth)
    right = tl.load(k + at[:, None] * keys + at[None, :], mask=(at[:, None] < depth) & (at[None, :] < keys))
    product = tl.dot(left, right)
    tl.store(out + at, tl.sum(tl.exp(product) if SOFTMAX else product, 1))


@harmless("uninitialized")
def padding_through_a_dot(harms):
    scores[(1,)](ones(16, 10), ones(10, 12), zeros(16), 10, 12, harms)


@triton.jit
def look_up(table, places, out, count, SUMS: tl.constexpr):
    at = tl.arange(0, 8)
    found = tl.load(table + tl.load(places + at, mask=at < count))
    tl.store(out + at, tl.sum(found) if SUMS else found, mask=at < count)


@harmless("uninitialized")
def padding_as_an_index(harms):
    look_up[(1,)](ones(4), given(3, 1, 2), zeros(3), 3, harms)


@triton.jit
def widen(x, out, count):
    at = tl.arange(0, 8)
    tl.store(out + at, tl.load(x + at, mask=at < count))


@harmless("uninitialized")
def padding_that_is_stored(harms):
    widen[(1,)](ones(5), ones(8) if harms else zeros(8), 5)


@triton.jit
def copy_rows(source, out, rows, row_stride, column_stride):
    mine = tl.program_id(0) * 32 + tl.arange(0, 32)
    wrapped = tl.max_contiguous(tl.multiple_of(mine % rows, 32), 32)
    columns = tl.arange(0, 32)[None, :]
    tile = tl.load(source + wrapped[:, None] * row_stride + columns * column_stride)
    tl.store(out + mine[:, None] * 32 + columns, tile, mask=mine[:, None] < rows)


@harmless("false-hint")
def hint_on_wrapped_rows(harms):
    source = ones(32, 41).T if harms else ones(41, 32)
    copy_rows[(2,)](source, zeros(41, 32), 41, *source.stride())


@triton.jit
def copy_wrapped(x, starts, out, count, ALIGNED: tl.constexpr):
    if not ALIGNED:
        x += tl.load(starts)
    at = tl.arange(0, 1024)
    wrapped = tl.max_contiguous(tl.multiple_of(at % count, 1024), 1024)
    tl.store(out + at, tl.load(x + wrapped))


@harmless("false-hint")
def hint_beside_a_loaded_offset(harms):
    copy_wrapped[(1,)](ones(1024), given(0), zeros(1024), 67, harms)


@triton.jit
def copy_from(x, starts, out):
    start = tl.multiple_of(tl.load(starts), 128)
    tl.store(out + tl.arange(0, 64), tl.load(x + start + tl.arange(0, 64)))


@harmless("false-hint")
def hint_of_more_than_a_vector(harms):
    copy_from[(1,)](ones(128), given(2 if harms else 64), zeros(64))


@triton.jit
def clear(out, stride):
    tl.store(out + tl.program_id(0) * stride + tl.arange(0, 64), 0)


@harmless("outside-view")
def store_into_padding(harms):
    whole = empty(128)
    neighbour = whole[100:]
    if harms:
        neighbour.fill_(1)
    clear[(2,)](whole[:100], 64)


@harmless("outside-view")
def store_between_padded_rows(harms):
    """Taken for contiguous, its 192 elements are three blocks."""
    clear[(3 if harms else 4,)](zeros(4, 64)[:, :48], 64)


@triton.jit
def pick(base, out, start):
    tl.store(out + tl.arange(0, 8), tl.load(base + start + tl.arange(0, 8)))


@harmless("outside-view")
def slice_as_an_address(harms):
    weights = ramp(3, 8)
    pick[(1,)](weights[0], zeros(8), 4 if harms else 16)


@triton.jit
def fill_then_total(counts, out, SUMS: tl.constexpr):
    at = tl.arange(0, 128)
    tl.store(out + at, -1)
    tl.store(out + 100, tl.sum(tl.load(counts + at)) if SUMS else 7)


@harmless("missing-barrier")
def barrier_of_a_reduction(harms):
    fill_then_total[(1,)](counters(128), counters(128), not harms)


@triton.jit
def fill_tile(tile):
    tile.store([0, 0], tl.full(tile.block_shape, 1, tile.dtype))


@harmless("out-of-bounds")
def descriptor_store_spills(harms):
    whole = zeros(8, 64 if harms else 32, dtype=torch.float16)
    fill_tile[(1,)](TensorDescriptor.from_tensor(whole[:, :27], [8, 32]))
    assert whole[0, :32].all() and not whole[:, 32:].any()


@triton.jit
def convolve(image, weights, out, length, BIAS: tl.constexpr):
    at, total = tl.arange(0, 16), tl.zeros([16, 16], tl.float32)
    for shift in range(-1, 2):
        rows = at[:, None] + shift
        window = tl.load(image + rows * 16 + at[None, :], mask=(rows >= 0) & (rows < length))
        total += tl.dot(window + BIAS if BIAS else window, tl.load(weights + at[:, None] * 16 + at[None, :]))
    tl.store(out + at[:, None] * 16 + at[None, :], total)


@harmless("uninitialized")
def padding_at_the_edge_of_a_convolution(harms):
    convolve[(1,)](ones(16, 16), ones(16, 16), zeros(16, 16), 16, int(harms))


@triton.jit
def shift(amounts, out):
    tl.store(out, 64 >> tl.load(amounts))


@harmless("division-by-zero")
def long_shift_to_the_right(harms):
    shift[(1,)](given(-1 if harms else 40), given(1))


@harmless("outside-view")
def store_into_what_nothing_else_holds(harms):
    whole = zeros(128)
    clear[(2,)](whole[:100] if harms else whole.clone()[:100], 64)
