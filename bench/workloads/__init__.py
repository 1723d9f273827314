"""Ordinary Triton kernels, each with a plain PyTorch reference.

A workload is a function `(device, big) -> (launch, reference)`. Both results are callables that
return one tensor. `big` picks the size for timing; the small size has ragged edges on purpose.
"""

from . import attention, awkward, decoding, irregular, matmul, reported, streaming  # noqa: F401
from .registry import AWKWARD, DECODING, WORKLOADS  # noqa: F401
