"""Programs share the tiles that they prepare for their dots, but only tiles that are the same."""

import numpy as np
import pytest
import tilesim
import triton
import triton.language as tl

SIDE, PROGRAMS, STEPS = 32, 12, 3


@triton.jit
def square(pitch=32):
    return tl.arange(0, 32)[:, None] * pitch + tl.arange(0, 32)[None, :]


@triton.jit
def plain(b, numbers, step):
    return tl.load(b + step * 1024 + square())


@triton.jit
def masked(b, numbers, step):
    return tl.load(b + square(), tl.arange(0, 32)[:, None] < tl.load(numbers + tl.program_id(0)), 0)


@triton.jit
def padded(b, numbers, step):
    return tl.load(b + square(), tl.arange(0, 32)[:, None] < 5, tl.load(numbers + tl.program_id(0)))


@triton.jit
def pitched(b, numbers, step):
    return tl.load(b + square(tl.load(numbers + tl.program_id(0))))


@triton.jit
def scaled_and_transposed(b, numbers, step):
    return (tl.load(b + square()) * tl.load(numbers + tl.program_id(0) + tl.arange(0, 32))[None, :]).T


@triton.jit
def described(b, numbers, step):
    whole = tl.make_tensor_descriptor(b, [tl.load(numbers + tl.program_id(0)) + 30, 32], [32, 1], [32, 32])
    return whole.load([step * 16, 0])


@triton.jit
def beyond_the_end(b, numbers, step):
    return tl.load(b + (step + (tl.program_id(0) > 4)) * 1024 + square())


@triton.jit
def multiplied(a, b, numbers, out, RIGHT: tl.constexpr):
    total = tl.zeros((32, 32), tl.float32)
    for step in range(3):
        left = tl.load(a + (tl.program_id(0) % 2 * 3 + step) * 1024 + square())
        total = tl.dot(left, RIGHT(b, numbers, step).to(tl.float16), total)
    tl.store(out + tl.program_id(0) * 1024 + square(), total)


@triton.jit
def multiplied_by_rows(a, b, numbers, out, RIGHT: tl.constexpr):
    """The addresses and the mask are used again, so they are inputs of the tile: a table and a box."""
    number = tl.load(numbers + tl.program_id(0))
    rows = RIGHT(numbers, number)
    at, inside = b + rows[:, None] * 32 + tl.arange(0, 32)[None, :], (rows < 20 + number)[:, None]
    total = tl.dot(tl.load(a + square()), tl.load(at, inside, 0))
    tl.store(out + tl.program_id(0) * 1024 + square(), total + tl.load(at, inside, 0))


@triton.jit
def listed_rows(numbers, number):
    return tl.load(numbers + number + tl.arange(0, 32)) * (tl.arange(0, 32) > 0)


@triton.jit
def wrapped_rows(numbers, number):
    return tl.arange(0, 32) % (15 + number)


@triton.jit
def same_rows(numbers, number):
    return tl.arange(0, 32)


@triton.jit
def multiplied_by_wrapped_lanes(a, b, numbers, out, RIGHT: tl.constexpr):
    index = tl.arange(0, 1024) % (500 + tl.load(numbers + tl.program_id(0)))
    total = tl.dot(tl.load(a + square()), tl.load(b + index).reshape(32, 32))
    tl.store(out + tl.program_id(0) * 1024 + square(), total + index.reshape(32, 32))


@triton.jit
def multiplied_in_place(a, b, numbers, out, RIGHT: tl.constexpr):
    product = tl.dot(tl.load(a + square()), tl.load(b + square()))
    tl.store(out + square(), product % 5)


@triton.jit
def overwritten_before_the_dot(a, b, numbers, out, RIGHT: tl.constexpr):
    right = tl.load(b + square())
    tl.store(b + square(), tl.program_id(0) + 1)
    tl.store(out + tl.program_id(0) * 1024 + square(), tl.dot(tl.load(a + square()), right))


def outcome(kernel, right, capfd, **options):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, count * SIDE * SIDE).astype(np.float16) for count in (2 * STEPS, STEPS))
    numbers = np.array([7, 7, 7, 9, 7, 9, 8, 8, 7, 1, 9, 7] * 4, np.int32)
    out = b[:] if kernel is multiplied_in_place else np.zeros(PROGRAMS * SIDE * SIDE, np.float32)
    triton.set_allocator(lambda size, align, stream: np.zeros(size, np.int8))
    tilesim.enable(**options)
    try:
        kernel[(PROGRAMS,)](a, b, numbers, out, right)
    finally:
        tilesim.enable()
    assert out.any()
    return out.tolist(), capfd.readouterr().err


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("kernel", "right"),
    [
        *(
            (multiplied, right)
            for right in (plain, masked, padded, pitched, scaled_and_transposed, described)
        ),
        (multiplied_by_rows, listed_rows),
        (multiplied_by_rows, wrapped_rows),
        (multiplied_by_rows, same_rows),
        (multiplied_by_wrapped_lanes, None),
    ],
)
def test_tiles_that_differ_in_one_input_are_told_apart(kernel, right, threads, capfd):
    assert outcome(kernel, right, capfd, threads=threads) == outcome(kernel, right, capfd, disable="tiles")


@pytest.mark.parametrize("kernel", [multiplied_in_place, overwritten_before_the_dot])
def test_memory_that_the_launch_writes_is_read_each_time(kernel, capfd):
    assert outcome(kernel, None, capfd, threads=1) == outcome(kernel, None, capfd, threads=1, disable="tiles")


def test_the_first_program_to_stray_is_reported(capfd):
    out, said = outcome(multiplied, beyond_the_end, capfd, threads=3)
    assert "program (5, 0, 0)" in said
    assert (out, said) == outcome(multiplied, beyond_the_end, capfd, disable="tiles")


@triton.jit
def many_tiles(a, b, out, STEPS: tl.constexpr):
    total = tl.zeros((16, 256), tl.float32)
    for step in range(STEPS):
        rows = (tl.program_id(0) // 8 * STEPS + step) * 64 + tl.arange(0, 64)
        left = tl.load(a + tl.program_id(0) * 1024 + tl.arange(0, 16)[:, None] * 64 + tl.arange(0, 64))
        total = tl.dot(left, tl.load(b + rows[:, None] * 256 + tl.arange(0, 256)), total)
    tl.store(out + tl.program_id(0) * 4096 + tl.arange(0, 16)[:, None] * 256 + tl.arange(0, 256), total)


@pytest.mark.parametrize(("groups", "steps"), [(12, 64), (2, 300)])
def test_more_tiles_than_the_cache_holds(groups, steps):
    """48 and 37 MiB of them. In the second launch, one program's tiles are too many."""
    random = np.random.default_rng(0)
    a = random.integers(-2, 3, (groups, 8 * 16, 64), np.int8).astype(np.float16)
    b = random.integers(-2, 3, (groups, steps, 64, 256), np.int8).astype(np.float16)
    out = np.zeros((groups, 8 * 16, 256), np.float32)
    many_tiles[(groups * 8,)](a, b, out, steps)
    assert np.array_equal(out, a.astype(np.float32) @ b.sum(1, np.float32))
