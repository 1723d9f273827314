"""Kernels for the tests of `trace`, and a way to trace them in this process."""

import json
import re

import tilesim
import triton
import triton.language as tl
from tilesim import _session


def traced(path, launch, **options):
    """Writes the page of whatever `launch` launches, even if it raises."""
    tilesim.enable("trace", output=path, quiet=True, **options)
    try:
        launch()
    finally:
        _session.current.finish()
    return path


def data_of(path):
    return json.loads(re.search(r'<script id="trace"[^>]*>(.*?)</script>', path.read_text(), re.DOTALL)[1])


def figures_of(data, code):
    """The totals of the first launch's line that has this code."""
    (line,) = [
        line
        for line in data["launches"][0]["lines"]
        if code in data["sources"][line["source"]]["text"].splitlines()[line["number"] - 1]
    ]
    return line


@triton.jit
def doubled(value):
    twice = value + value
    return twice


@triton.jit
def overrun(x, out, count, extra, BLOCK: tl.constexpr):
    # </script><img src=x onerror="document.title='markup'"> <!--
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    loaded = tl.load(x + index, mask=index < count, other=0)
    tl.store(out + index, doubled(loaded), mask=index < count + extra)


@triton.jit
def copy(x, out, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    block = tl.load(x + index)
    tl.store(out + index, block)


@triton.jit
def tiles(out, row_stride, column_stride, down, across, SIDE: tl.constexpr):
    row = tl.program_id(0) * down + tl.arange(0, SIDE)[:, None]
    column = tl.program_id(1) * across + tl.arange(0, SIDE)[None, :]
    tl.store(out + row * row_stride + column * column_stride, 1000 * row + column)


@triton.jit
def fill_but_one(out, hole, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + index, 1.0, mask=index != hole)


@triton.jit
def running_sum(x, out, turns):
    total = 0.0
    for turn in range(turns):
        total += tl.load(x + turn)
    tl.store(out, total)


@triton.jit
def count_up(counter):
    tl.device_print("counting")
    tl.atomic_add(counter, 1)


@triton.jit
def wait_for_ever(flag):
    while tl.atomic_add(flag, 0) == 0:
        pass


@triton.jit
def fill_through_table(table, BLOCK: tl.constexpr):
    target = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(target + tl.arange(0, BLOCK), 7.0)


@triton.jit
def column(source, target, PITCH: tl.constexpr):
    row = tl.arange(0, 128)
    values = tl.load(source + row * PITCH)
    tl.store(target + row, values)
