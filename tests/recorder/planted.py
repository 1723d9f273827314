"""Launches one kernel right, and then with each of six faults planted in the IR that Triton compiles."""

import re
import tempfile
from pathlib import Path
from types import SimpleNamespace

import torch
import triton
import triton.language as tl
from tilesim import _session
from tilesim._triton import on_gpu


@triton.jit
def soften(x):
    return tl.sin(x) * 0.75  # fault 6


@triton.jit
def planted_kernel(q, k, out, length, TILE: tl.constexpr):
    lane = tl.arange(0, TILE)
    row = tl.program_id(0) * TILE + lane
    queries = tl.load(q + row[:, None] * TILE + lane[None, :])
    total = tl.zeros((TILE,), tl.float32)
    for start in range(0, length, TILE):
        column = (start + lane) ^ 5  # fault 1
        keys = tl.load(k + column[:, None] * TILE + lane[None, :])
        scores = tl.dot(queries, keys.T) * 0.125  # fault 2
        scores = tl.where(row[:, None] >= column[None, :], scores, -9.0)  # fault 3
        weights = tl.exp(scores)  # fault 4
        peak = tl.max(weights, 1)  # fault 5
        total += soften(peak) + tl.sum(weights, 1)
    tl.store(out + row, total)


FAULTS = [
    ("", ""),
    (r"arith\.xori", "arith.ori"),
    (r"1\.250*e-01", "1.26e-01"),
    (r"arith\.cmpi sge", "arith.cmpi sgt"),
    (r"math\.exp ", "math.exp2 "),
    (r"arith\.maxnumf", "arith.minnumf"),
    (r"math\.sin", "math.cos"),
]
planted = FAULTS[0]


class Interpreted:
    """Takes the place of a kernel that Triton compiled, where there is no GPU."""

    def __init__(self, text, target, options):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "kernel.ttir").write_text(text)
            self.kernel = compile_plainly(f"{folder}/kernel.ttir", target, vars(options))

    def __getitem__(self, grid):
        def launch(*args, stream=None):
            with _session.nested([("verb", "run")]):
                self.kernel[grid](*args)

        return launch


def compile_with_fault(text, target, options):
    assert re.search(planted[0], text)
    return compile_text(re.sub(*planted, text), target, options)


def run_with_fault(kernel, words, values):
    compile_with_fault(kernel._text, kernel.target, kernel.options)[words[:3]](*kernel.parameters(values))


compile_plainly, compile_text = triton.compile, on_gpu.compile_text
if not _session.watches_gpu:
    compile_text = Interpreted
    on_gpu.WatchedKernel.compiled = SimpleNamespace(asm={}, _init_handles=lambda: None)
    on_gpu.install()
on_gpu.compile_text = compile_with_fault
on_gpu.WatchedKernel.run_on_gpu = run_with_fault

torch.manual_seed(0)
q, k = torch.randn(2, 64, 32, dtype=torch.float16, device="cuda")
results = []
for planted in FAULTS:  # noqa: B007
    results.append(torch.zeros(64, device="cuda"))
    planted_kernel[(2,)](q, k, results[-1], 64, TILE=32)
if not any(torch.equal(results[0], other) for other in results[1:]):
    print("the script goes on with the GPU's results")
