"""Prints how much memory `check` adds to a launch, as a multiple of the bytes that the kernel touches."""

import ctypes
import re
from pathlib import Path

import numpy as np
import tilesim

tilesim.enable()

import triton  # noqa: E402
import triton.language as tl  # noqa: E402

COUNT, BLOCK = 1 << 20, 256


@triton.jit
def increment(x, out, stride, BLOCK: tl.constexpr):
    index = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)).to(tl.int64) * stride
    tl.store(out + index, tl.load(x + index) + 1)


@triton.jit
def swap_pairs(x, BLOCK: tl.constexpr):
    evens = x + 2 * (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    even, odd = tl.load(evens), tl.load(evens + 1)
    tl.store(evens, odd)
    tl.store(evens + 1, even)


@triton.jit
def scatter(x, targets, out, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + tl.load(targets + index), tl.load(x + index))


def strided(dtype, stride, in_place=False, block=BLOCK):
    x = np.ones(COUNT * stride, dtype)
    out = x if in_place else x.copy()
    touched = COUNT * x.itemsize * (1 if in_place else 2)
    return lambda: increment[(COUNT // block,)](x, out, stride, block), touched


def interleaved(dtype):
    x = np.ones(COUNT, dtype)
    return lambda: swap_pairs[(COUNT // BLOCK // 2,)](x, BLOCK), x.nbytes


def scattered(spread, dtype=np.float32):
    targets = np.random.default_rng(0).choice(COUNT * spread, COUNT, replace=False).astype(np.int32)
    x, out = np.ones(COUNT, dtype), np.ones(COUNT * spread, dtype)
    return lambda: scatter[(COUNT // BLOCK,)](x, targets, out, BLOCK), 2 * x.nbytes + targets.nbytes


PATTERNS = {
    "contiguous float32": lambda: strided(np.float32, 1),
    "contiguous int8, in place": lambda: strided(np.int8, 1, in_place=True),
    "a permutation of float32": lambda: scattered(1),
    "float32 scattered over 50 times the room": lambda: scattered(50),
    "int8 scattered over 50 times the room": lambda: scattered(50, np.int8),
    "one int8 in each program": lambda: strided(np.int8, 1, block=1),
    "one float32 in each program": lambda: strided(np.float32, 1, block=1),
    "a column of int8, in place": lambda: strided(np.int8, 50, in_place=True),
    "even and then odd float32, in place": lambda: interleaved(np.float32),
    "even and then odd float16, in place": lambda: interleaved(np.float16),
    "even and then odd int8, in place": lambda: interleaved(np.int8),
}


def resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def added_by_check(launch):
    tilesim.enable("run")
    launch()
    tilesim.enable("check")
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident_bytes("VmRSS")
    launch()
    return resident_bytes("VmHWM") - before


if __name__ == "__main__":
    for name, build in PATTERNS.items():
        launch, touched = build()
        print(f"| {name} | {added_by_check(launch) / touched:.1f} |")
