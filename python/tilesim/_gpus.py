"""What a script is told about the GPU that `--target` names."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: int
    multiprocessors: int
    memory_mib: int
    l2_kib: int
    shared_kib: int  # the most that one program may ask for
    threads_per_multiprocessor: int
    clock_mhz: int
    memory_clock_mhz: int
    memory_bus_bits: int

    @property
    def shared_bytes(self) -> int:
        return self.shared_kib * 1024

    @property
    def shared_bytes_per_multiprocessor(self) -> int:
        """From sm_80 on, the system keeps 1 KiB for itself."""
        return self.shared_bytes + 1024 * (self.capability >= 80)


REGISTERS_PER_MULTIPROCESSOR = 65536
MAX_THREADS_PER_PROGRAM = 1024
WARP_SIZE = 32

_NAMED = {
    "t4": Gpu("Tesla T4", 75, 40, 15360, 4096, 64, 1024, 1590, 5001, 256),
    "a100": Gpu("NVIDIA A100-SXM4-80GB", 80, 108, 81920, 40960, 163, 2048, 1410, 1593, 5120),
    "rtx3090": Gpu("NVIDIA GeForce RTX 3090", 86, 82, 24576, 6144, 99, 1536, 1695, 9751, 384),
    "l4": Gpu("NVIDIA L4", 89, 58, 23034, 49152, 99, 1536, 2040, 6251, 192),
    "h100": Gpu("NVIDIA H100 80GB HBM3", 90, 132, 81559, 51200, 227, 2048, 1980, 2619, 5120),
}
_OTHER_SHARED_KIB = {70: 96, 72: 96, 87: 163, 120: 99, 121: 99}


def find_gpu(target: str) -> Gpu:
    """`target` is one that the core has accepted. An unnamed GPU is sized as the nearest named one."""
    if target.lower() in _NAMED:
        return _NAMED[target.lower()]
    capability = int(target.removeprefix("sm_").removesuffix("a"))
    nearest = min(_NAMED.values(), key=lambda gpu: abs(gpu.capability - capability))
    if nearest.capability == capability:
        return nearest
    shared_kib = _OTHER_SHARED_KIB.get(capability, nearest.shared_kib)
    return replace(nearest, name=f"NVIDIA sm_{capability}", capability=capability, shared_kib=shared_kib)
