"""The miscompiles that docs/model.md lists. Each is shrunk from a generated kernel, and written in Python."""

import numpy as np
import pytest
import tilesim
import triton
import triton.language as tl

from support import TRITON_VERSION


@triton.jit
def chained_atomics(x, out):
    index = tl.arange(0, 128)
    value = index.to(tl.float32)
    for _ in range(tl.load(x + 2)):
        value = tl.atomic_add(out + index, value)


@triton.jit
def negative_quotient(x, out):
    index = (tl.program_id(0) - 1) * 1024 + tl.arange(0, 1024)
    tl.store(out + tl.arange(0, 1024), tl.load(x + 256 + index // 4))


@triton.jit
def overflowing_half(x, out):
    tl.store(out, ((tl.load(x + 1) & 1) << 17).to(tl.float16).to(tl.float32))


@triton.jit
def size_of_remainder(x, out):
    tl.store(out, tl.abs(tl.load(x + 1).to(tl.uint32).to(tl.float32) % 0.1))


@pytest.mark.skipif(TRITON_VERSION > (3, 9), reason="the recordings are of another Triton")
@pytest.mark.parametrize(
    ("kernel", "place", "right", "compiled"),
    [
        (chained_atomics, 5, 5, 0),
        (negative_quotient, 1, 1, 0),
        (overflowing_half, 0, np.inf, 2**17),
        (size_of_remainder, 0, 2**-26, -(2**-26)),
    ],
    ids=["atomics", "quotient", "half", "remainder"],
)
def test_the_model_shows_the_wrong_result(kernel, place, right, compiled):
    def result(**options):
        tilesim.enable(**options)
        kernel[(1,)](np.arange(1024, dtype=np.int32), out := np.zeros(1024, np.float32))
        return out[place]

    assert (result(), result(ptx="triton")) == (right, compiled)
