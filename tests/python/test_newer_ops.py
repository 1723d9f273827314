"""Ops that came after Triton 3.6."""

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.language.extra import cuda

pytestmark = pytest.mark.skipif(not hasattr(tl, "atomic_poll"), reason="this Triton is too old to have them")


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.int32, np.float32, np.float64])
def test_atomic_loads_and_stores_obey_their_masks(dtype):
    @triton.jit
    def copy(source, target):
        index = tl.arange(0, 8)
        tl.atomic_store(target + index, tl.atomic_load(source + index, mask=index < 6), mask=index < 5)
        tl.atomic_store(target + 7, tl.atomic_load(source))

    source, target = np.arange(-3, 3).astype(dtype), np.full(8, 9, dtype)
    copy[(1,)](source, target)
    assert target.tolist() == [-3, -2, -1, 0, 1, 9, 9, -3]


def test_poll_waits_for_later_programs():
    @triton.jit
    def gather(flags, data, total):
        program, others = tl.program_id(0), 1 + tl.arange(0, 4)
        if program == 0:
            seen = tl.atomic_poll(flags + others, 1)
            tl.store(total, tl.sum(tl.load(data + others, mask=seen)))
        else:
            tl.store(data + program, program)
            tl.atomic_store(flags + program, 1)

    flags, data, total = (np.zeros(5, np.int32) for _ in range(3))
    gather[(5,)](flags, data, total)
    assert total[0] == 10


@pytest.mark.parametrize("timeout", [0, 50_000])
def test_poll_gives_up_at_its_timeout(timeout):
    @triton.jit
    def look(flags, seen, timeout):
        index = tl.arange(0, 2)
        tl.store(seen + index, tl.atomic_poll(flags + index, 1, timeout_ns=timeout))
        tl.store(seen + 2, tl.atomic_poll(flags, 1, timeout_ns=timeout))

    seen = np.full(3, 9, np.int32)
    look[(1,)](np.array([0, 1], np.int32), seen, timeout)
    assert seen.tolist() == [0, 1, 0]


def test_approximate_division_in_a_dependent_launch():
    @triton.jit
    def divide(x):
        cuda.gdc_wait()
        tl.store(x, tl.fdiv(tl.load(x), -tl.load(x + 1), approx=True))
        cuda.gdc_launch_dependents()

    x = np.array([3, 4], np.float32)
    divide[(1,)](x)
    assert x[0] == -0.75
