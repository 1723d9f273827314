"""Finds the coefficients of the GPU's interpolator in what sweep.py saved, a segment at a time.

python tests/approximations/fit.py FOLDER > cpu/approximate_tables.c

cpu/approximate.h describes the model. Least squares give the two slopes to within a unit or so, and then
every result of the segment bounds its start. tests/c/test_approximations.c holds the outcome to the sweep's
checksums.
"""

import itertools
import lzma
import sys
import zipfile
from pathlib import Path

import numpy as np

SAMPLE_STEP = 8191
TANH_SEGMENT_BITS = dict(zip(range(119, 130), [0, 0, 0, 1, 1, 2, 2, 2, 3, 4, 3], strict=True))
MANTISSAS = np.arange(1 << 23)


def load(name):
    archives = map(zipfile.ZipFile, Path(sys.argv[1]).glob("*.zip"))
    packed = next(archive.read(name) for archive in archives if name in archive.namelist())
    steps = np.frombuffer(lzma.decompress(packed), np.uint8).reshape(4, -1).T.copy().view(np.int32)
    return np.cumsum(steps.ravel(), dtype=np.int32).view(np.float32)


def bounds(results, scale):
    """Each before it was truncated, in the table's units: at least the first, and below the second."""
    return results.astype(float) * scale, np.nextafter(results, np.float32(np.inf)).astype(float) * scale


def square(k):
    return ((k >> 9) ** 2 >> 1) + sum((k >> bit & 1) * (k >> 18 - bit) for bit in range(2, 9))


def fit_segment(k, low, high):
    squares = square(k)
    terms = np.stack([np.ones(len(k)), k / 2**16, squares / 2**13], 1)
    guess = np.linalg.solve(terms.T @ terms, terms.T @ (low + high) / 2) / [1, 2**16, 2**14]
    for steps in itertools.product([0, -1, 1, -2, 2], repeat=2):
        slope, curve = round(guess[1]) + steps[0], 2 * (round(guess[2]) + steps[1])
        rest = slope * k + curve * squares
        least, most = int(np.ceil((low - rest).max())), int(np.ceil((high - rest).min())) - 1
        if least <= most:
            roundest = next(most >> n << n for n in range(40, -1, -1) if most >> n << n >= least)
            return roundest, slope, curve
    raise SystemExit("a segment does not fit")


def fit(places, low, high):
    """A place is a segment's number, and then the 17 bits of k."""
    order = np.argsort(places, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(places[order] >> 17)) + 1)
    return [fit_segment(places[part] & 0x1FFFF, low[part], high[part]) for part in parts]


def fit_binade(name, top, scale=2.0**40, shift=0):
    """A power of two is a case of its own."""
    return fit(MANTISSAS[1:] << shift, *bounds(load(f"{name}.approx.ftz.f32/{top}")[1:], scale))


def fit_lg2():
    """Results near 0 show the most bits: those of the first segments above 1, and of the last below it."""
    low, high = bounds(load("lg2.approx.ftz.f32/127"), 2.0**40)
    near, far = bounds(-load("lg2.approx.ftz.f32/126"), 2.0**40)
    low = np.maximum(low, 2.0**40 - np.maximum(far, near + 16))
    high = np.minimum(np.maximum(high, low + 16), 2.0**40 - near)
    return fit(MANTISSAS[1:], low[1:], high[1:])


def fit_sin():
    places, results = [], []
    for top in (126, 127, 128):
        angles = (MANTISSAS + (top << 23)).astype(np.int32).view(np.float32).astype(float)
        turns = (angles * float(np.float32(0.15915493667125702)) * 2**25).astype(np.int64)
        turns &= ~(turns >> 24)  # the product is truncated to float32
        places.append(np.where(turns >> 23 & 1, ~turns, turns) & 0x7FFFFF)
        results.append(np.abs(load(f"sin.approx.ftz.f32/{top}")))
    return fit(np.concatenate(places), *bounds(np.concatenate(results), 2.0**40))


def fit_tanh():
    rows = []
    for top, bits in TANH_SEGMENT_BITS.items():
        if top == min(TANH_SEGMENT_BITS):
            results = load("tanh.approx.f32/sample")
            inputs = np.arange(len(results)) * SAMPLE_STEP
            mantissas, results = inputs[inputs >> 23 == top] & 0x7FFFFF, results[inputs >> 23 == top]
        else:
            mantissas, results = MANTISSAS[:: 64 >> bits], load(f"tanh.approx.f32/{top}")[:: 64 >> bits]
        rows += fit(mantissas >> 6 - bits, *bounds(results, 2.0 ** (40 + max(126 - top, 0))))
    return rows


TABLES = {
    "RCP": lambda: fit_binade("rcp", 127, shift=1),
    "RSQRT": lambda: fit_binade("rsqrt", 127) + fit_binade("rsqrt", 128),
    "SQRT": lambda: fit_binade("sqrt", 127) + fit_binade("sqrt", 128),
    "EX2": lambda: fit_binade("ex2", 127, 2.0**39),
    "LG2": fit_lg2,
    "SIN": fit_sin,
    "TANH": fit_tanh,
}

if __name__ == "__main__":
    print("/* Made by tests/approximations/fit.py, from a sweep of an H100. */")
    print('#include "cpu/approximate.h"\n\n// clang-format off')
    for name, make in TABLES.items():
        cells = [f"{{{start}, {slope}, {curve}}}," for start, slope, curve in make()]
        lines = ["    " + " ".join(cells[i : i + 3]) for i in range(0, len(cells), 3)]
        print(f"const Segment CPU_{name}_SEGMENTS[] = {{", *lines, "};", sep="\n")
    print("// clang-format on")
