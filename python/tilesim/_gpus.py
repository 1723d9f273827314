"""What a script is told about the GPU that `--target` names."""

import json
from dataclasses import dataclass

from tilesim import _core

REGISTERS_PER_MULTIPROCESSOR = 65536
MAX_THREADS_PER_PROGRAM = 1024
WARP_SIZE = 32


@dataclass(frozen=True)
class Gpu:
    """A row of support/targets.def."""

    name: str
    capability: int
    shared_kib: int
    reserved_shared_kib: int
    threads_per_multiprocessor: int
    programs_per_multiprocessor: int
    tensor_memory_columns: int
    multiprocessors: int
    memory_mib: int
    l2_kib: int
    clock_mhz: int
    memory_clock_mhz: int
    memory_bus_bits: int
    has_tf32: bool
    has_bf16_mma: bool
    has_fp8: bool
    has_tma: bool
    has_clusters: bool

    @property
    def shared_bytes(self) -> int:
        return self.shared_kib * 1024

    @property
    def shared_bytes_per_multiprocessor(self) -> int:
        return (self.shared_kib + self.reserved_shared_kib) * 1024


def find_gpu(target: str | None) -> Gpu:
    """`target` is one that the core has accepted, or None for its default."""
    return Gpu(**json.loads(_core.describe_target(target)))
