"""What a script is told about the GPU that `--target` names."""

import json
from dataclasses import dataclass

from tilesim import _core

REGISTERS_PER_MULTIPROCESSOR = 65536
MAX_THREADS_PER_PROGRAM = 1024
MAX_BLOCKS_PER_CLUSTER = 16
WARP_SIZE = 32
# A multiprocessor's registers are in four files, and these are the units in which it hands out both memories.
_REGISTER_FILES, _REGISTER_UNIT, _SHARED_UNIT = 4, 256, 128


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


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

    def blocks_per_multiprocessor(self, warps: int, shared_bytes: int, registers: int) -> int:
        """CUDA's occupancy, for thread blocks with so many registers in each thread."""
        registers_per_warp = _round_up(max(registers, 1) * WARP_SIZE, _REGISTER_UNIT)
        warps_per_file = REGISTERS_PER_MULTIPROCESSOR // _REGISTER_FILES // registers_per_warp
        shared = _round_up(max(shared_bytes + self.reserved_shared_kib * 1024, 1), _SHARED_UNIT)
        return min(
            self.programs_per_multiprocessor,
            self.threads_per_multiprocessor // (warps * WARP_SIZE),
            warps_per_file * _REGISTER_FILES // warps,
            self.shared_bytes_per_multiprocessor // shared,
        )


def find_gpu(target: str | None) -> Gpu:
    """`target` is one that the core has accepted, or None for its default."""
    return Gpu(**json.loads(_core.describe_target(target)))
