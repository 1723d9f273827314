"""`torch.cuda` and `torch.accelerator`, for one GPU that is always idle.

Where their functions only pass a call on to the C++ runtime, it is that call which is replaced.
"""

import collections
import contextlib
import uuid
from collections.abc import Iterator
from typing import Any

import torch

from tilesim import _gpus, _session
from tilesim._errors import refusal
from tilesim._patches import patch, supply
from tilesim._torch import generators, streams
from tilesim._torch.marks import is_marked, mark

UUID = uuid.UUID(int=0)
_CUDA_VERSION = "12.8"  # for a PyTorch that was built without; the oldest Triton brings this one's assembler
# What the runtime's functions in `torch._C` return.
_RUNTIME: dict[Any, str] = {
    None: """_cuda_init _cuda_setDevice _cuda_synchronize _cuda_sleep _cuda_ipc_collect _cuda_emptyCache
        _cuda_set_sync_debug_mode _cuda_setMemoryFraction _cuda_resetPeakMemoryStats
        _cuda_resetAccumulatedMemoryStats _cuda_resetPeakHostMemoryStats _cuda_resetAccumulatedHostMemoryStats
        _cuda_cudaCachingAllocator_enable _cuda_record_memory_history _host_emptyCache _accelerator_emptyCache
        _accelerator_emptyHostCache _accelerator_setDeviceIndex _accelerator_synchronizeDevice
        _accelerator_resetAccumulatedStats _accelerator_resetPeakStats _cuda_clearCublasWorkspaces""",
    0: """_cuda_getDevice _cuda_get_sync_debug_mode _cuda_getCurrentBlasHandle _cuda_getCurrentSolverHandle
        _accelerator_getDeviceIndex _accelerator_exchangeDevice _accelerator_maybeExchangeDevice""",
    True: "_cuda_hasPrimaryContext _cuda_cudaCachingAllocator_is_enabled",
    "native": "_cuda_getAllocatorBackend",
    torch.device("cuda"): "_accelerator_getAccelerator",
}
_IDLE = """memory_allocated max_memory_allocated memory_reserved max_memory_reserved device_memory_used
    memory_usage utilization temperature power_draw _exchange_device _maybe_exchange_device"""


def _returning(value: Any, name: str = "<lambda>") -> Any:
    """Dynamo tells PyTorch's functions apart by identity and by name."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return value

    function.__name__ = function.__qualname__ = name
    return function


class _TensorType(type):
    """The type of `torch.cuda.FloatTensor` and its like."""

    dtype: Any
    is_cuda = True

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return mark(getattr(torch, cls.__name__)(*args))

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and is_marked(value) and value.dtype == cls.dtype


class _Properties:
    def __init__(self) -> None:
        gpu = _session.current.gpu
        self.name = self.gcnArchName = gpu.name
        self.major, self.minor = divmod(gpu.capability, 10)
        self.total_memory = gpu.memory_mib << 20
        self.multi_processor_count = gpu.multiprocessors
        self.max_threads_per_multi_processor = gpu.threads_per_multiprocessor
        self.max_threads_per_block = _gpus.MAX_THREADS_PER_PROGRAM
        self.regs_per_multiprocessor = _gpus.REGISTERS_PER_MULTIPROCESSOR
        self.warp_size = _gpus.WARP_SIZE
        self.L2_cache_size = gpu.l2_kib << 10
        self.shared_memory_per_block = 48 << 10
        self.shared_memory_per_block_optin = gpu.shared_bytes
        self.shared_memory_per_multiprocessor = gpu.shared_bytes_per_multiprocessor
        self.clock_rate = gpu.clock_mhz * 1000
        self.memory_clock_rate = gpu.memory_clock_mhz * 1000
        self.memory_bus_width = gpu.memory_bus_bits
        self.is_integrated = self.is_multi_gpu_board = 0
        self.pci_bus_id = self.pci_device_id = self.pci_domain_id = 0
        self.uuid = UUID

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Properties) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"_CudaDeviceProperties(name={self.name!r}, major={self.major}, minor={self.minor})"


def _free_and_total_memory(device: Any = None) -> tuple[int, int]:
    total = _session.current.gpu.memory_mib << 20
    return total, total


def _refusing(what: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> None:
        raise refusal("unsupported", what)

    return refuse


@contextlib.contextmanager
def _unrecorded(*args: Any, **kwargs: Any) -> Iterator[None]:
    yield


def _cuda_functions() -> dict[str, Any]:
    graphs = "CUDA graphs cannot be captured without a GPU; call the function directly"
    answers = {
        **dict.fromkeys(_IDLE.split(), 0),
        "is_available": True,
        "is_initialized": True,
        "device_count": 1,
        "is_current_stream_capturing": False,
        "can_device_access_peer": False,
        "get_per_process_memory_fraction": 1.0,
        "graph_pool_handle": (0, 0),
        "default_stream": streams.DEFAULT,
        **dict.fromkeys(["memory_summary", "list_gpu_processes"], "tilesim keeps tensors in host memory"),
    }
    statistics = [
        "memory_stats",
        "memory_stats_as_nested_dict",
        "host_memory_stats",
        "host_memory_stats_as_nested_dict",
    ]
    return {
        **{name: _returning(value, name) for name, value in answers.items()},
        **{name: lambda device=None: collections.defaultdict(int) for name in statistics},
        **{name: _refusing(graphs) for name in ("graph", "make_graphed_callables")},
        **{
            name: _refusing(f"`torch.cuda.{name}` needs CUDA's own runtime")
            for name in (
                "cudart",
                "caching_allocator_alloc",
                "caching_allocator_delete",
                "change_current_allocator",
            )
        },
        "_initialized": True,
        "memory_snapshot": lambda *args, **kwargs: [],
        "_CudaDeviceProperties": _Properties,
        "get_device_properties": lambda device=None: _Properties(),
        "get_arch_list": lambda: [f"sm_{_session.current.gpu.capability}"],
        "is_bf16_supported": lambda including_emulation=True: (
            including_emulation or _session.current.gpu.has_bf16_mma
        ),
        "is_tf32_supported": lambda: _session.current.gpu.has_tf32,
        "clock_rate": lambda device=None: _session.current.gpu.clock_mhz,
        "mem_get_info": _free_and_total_memory,
        "current_stream": streams.current,
        "set_stream": streams.choose,
        "_set_stream_by_id": lambda stream_id, **device: streams.choose(streams.Stream(stream_id=stream_id)),
        "get_stream_from_external": lambda data_ptr, device=None: streams.Stream(),
        "Stream": streams.Stream,
        "ExternalStream": type("ExternalStream", (streams.Stream,), {}),
        "Event": streams.Event,
        "CUDAGraph": type("CUDAGraph", (), {"__init__": _refusing(graphs)}),
        **{
            name: _TensorType(name, (), {"dtype": getattr(torch, name).dtype})
            for name in vars(torch.cuda)
            if name.endswith("Tensor") and name != "Tensor" and hasattr(torch, name)
        },
    }


def install() -> None:
    for value, names in _RUNTIME.items():
        for name in names.split():
            supply(torch._C, name, _returning(value, name))
    supply(torch._C, "_accelerator_isAllocatorInitialized", _returning(False))
    supply(torch._C, "_accelerator_getStream", lambda index: streams.current())
    supply(torch._C, "_accelerator_setStream", lambda stream: streams.choose(stream))
    supply(torch._C, "_accelerator_getMemoryInfo", lambda index: _free_and_total_memory())
    supply(torch._C, "_accelerator_getDefaultGenerator", lambda index: generators.default)
    for name, function in _cuda_functions().items():
        patch(torch.cuda, name, function)
        for module in (torch.cuda.memory, torch.cuda.random, torch.cuda.streams, torch.cuda.graphs):
            if hasattr(module, name):
                patch(module, name, function)
    patch(torch.cuda.nvtx, "_nvtx", type("Markers", (), {"__getattr__": lambda self, name: _returning(0)})())
    patch(torch.version, "cuda", torch.version.cuda or _CUDA_VERSION)
    # For `DataParallel`.
    supply(torch._C, "_scatter", lambda tensor, *args: [tensor.cuda()])
    patch(torch.nn.parallel._functions, "_get_stream", lambda device: streams.current())
    patch(torch.backends.cudnn.m, "is_acceptable", _returning(False, "is_acceptable"))
    patch(torch.cuda.profiler, "profile", _unrecorded)
    for name in ("start", "stop"):
        patch(torch.cuda.profiler, name, _returning(None, name))
