"""How time and memory grow with the grid. `run.py` calls this."""

import ctypes
import re
from pathlib import Path

import torch
import triton
from timing import median_seconds, plain_pytorch
from workloads.matmul import matmul_kernel
from workloads.streaming import add_kernel, softmax_kernel


def add(scale):
    a, b, out = torch.ones(3, scale << 23)
    return lambda: add_kernel[(scale << 13,)](a, b, out, len(a), BLOCK=1024), lambda: torch.add(a, b, out=out)


def softmax(scale):
    x, out = torch.ones(2, 4096 * scale, 1000)
    return lambda: softmax_kernel[(len(x),)](x, out, 1000, BLOCK=1024), lambda: torch.softmax(x, 1, out=out)


def matmul(scale):
    (a, out), b = torch.ones(2, 1024 * scale, 1024), torch.ones(1024, 1024)
    grid, constants = (triton.cdiv(len(a), 128), 8), (128, 128, 32, "ieee", False)
    return lambda: matmul_kernel[grid](a, b, out, len(a), 1024, 1024, *constants), lambda: torch.mm(
        a, b, out=out
    )


def peak_growth_kib(launch):
    """Free memory goes back to the system first, so that a launch cannot hide in what earlier ones left."""

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    launch()
    return peak() - before


def main():
    control = peak_growth_kib(lambda: [bytes([1]) * (64 << 10) for _ in range(64)])
    if control < 3000:
        raise SystemExit(
            f"memory cannot be measured here: 4,096 KiB of small objects showed as {control} KiB"
        )
    for build in (add, softmax, matmul):
        (small, small_reference), (large, large_reference) = build(1), build(10)
        ours = median_seconds(large) / median_seconds(small)
        with plain_pytorch():
            theirs = median_seconds(large_reference) / median_seconds(small_reference)
        print(
            f"{build.__name__} at ten times the size: {ours:.1f} times the time (PyTorch: {theirs:.1f});",
            end=" ",
        )
        print(
            f"a launch adds {peak_growth_kib(small)} KiB, then {peak_growth_kib(large)} KiB, to peak memory."
        )
