"""Pays what a process pays for its first kernel: imports, and the hash of Triton's own files."""

from typing import Any

import triton
import triton.language as tl


@triton.jit
def _copy(source, target):  # type: ignore[no-untyped-def]
    tl.store(target, tl.sum(tl.load(source + tl.arange(0, 2))))


def compile_a_kernel() -> None:
    kernel: Any = _copy
    tensor = triton.MockTensor(tl.float32)
    kernel.warmup(tensor, tensor, grid=(1,))
