"""The functions of `torch.cuda`, for a GPU that is always idle."""

import collections
import contextlib
import threading
import time
import uuid
from types import FunctionType, SimpleNamespace
from typing import Any

import torch

from tilesim import _gpus, _session
from tilesim._errors import refusal
from tilesim._torch.devices import CUDA, is_called_by_torch, is_marked, mark


def _returning(value: Any) -> Any:
    return lambda *args, **kwargs: value


class Event:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._seconds = 0.0

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end: "Event") -> float:
        return (end._seconds - self._seconds) * 1000

    query = _returning(True)
    wait = synchronize = _returning(None)


class _Scope(contextlib.ContextDecorator):
    """Choosing a device changes nothing."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exception: Any) -> None:
        pass


class Stream:
    """Its work is done by the time that a call returns."""

    device = CUDA
    cuda_stream = stream_id = device_index = priority = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __enter__(self) -> "Stream":
        _streams.chosen.append(self)
        return self

    def __exit__(self, *exception: Any) -> None:
        _streams.chosen.pop()

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    query = _returning(True)
    wait_event = wait_stream = synchronize = _returning(None)


class _Streams(threading.local):
    default = Stream()

    def __init__(self) -> None:
        self.chosen = [self.default]


_streams = _Streams()


class StreamContext:
    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream

    def __enter__(self) -> None:
        _streams.chosen.append(self.stream or _streams.chosen[-1])

    def __exit__(self, *exception: Any) -> None:
        _streams.chosen.pop()


class _TensorType(type):
    """The type of `torch.cuda.FloatTensor` and its like."""

    dtype: Any
    is_cuda = True

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return mark(getattr(torch, cls.__name__)(*args))

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and is_marked(value) and value.dtype == cls.dtype


_TENSOR_TYPES = {
    name: _TensorType(name, (), {"dtype": getattr(torch, name).dtype})
    for name in vars(torch.cuda)
    if name.endswith("Tensor") and name != "Tensor" and hasattr(torch, name)
}


def _set_stream(stream: Stream) -> None:
    _streams.chosen[-1] = stream


def _properties(device: Any = None) -> SimpleNamespace:
    gpu = _session.current.gpu
    return SimpleNamespace(
        name=gpu.name,
        gcnArchName=gpu.name,
        major=gpu.capability // 10,
        minor=gpu.capability % 10,
        total_memory=gpu.memory_mib << 20,
        multi_processor_count=gpu.multiprocessors,
        max_threads_per_multi_processor=gpu.threads_per_multiprocessor,
        max_threads_per_block=_gpus.MAX_THREADS_PER_PROGRAM,
        regs_per_multiprocessor=_gpus.REGISTERS_PER_MULTIPROCESSOR,
        warp_size=_gpus.WARP_SIZE,
        L2_cache_size=gpu.l2_kib << 10,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=gpu.shared_bytes,
        shared_memory_per_multiprocessor=gpu.shared_bytes_per_multiprocessor,
        clock_rate=gpu.clock_mhz * 1000,
        memory_clock_rate=gpu.memory_clock_mhz * 1000,
        memory_bus_width=gpu.memory_bus_bits,
        is_integrated=0,
        is_multi_gpu_board=0,
        uuid=uuid.UUID(int=0),
    )


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(int(seed))


def _refuse_graphs(*args: Any, **kwargs: Any) -> None:
    raise refusal("unsupported", "CUDA graphs cannot be captured without a GPU; call the function directly")


_FUNCTIONS = {
    "is_available": lambda: not is_called_by_torch(1),
    "is_initialized": lambda: not is_called_by_torch(1),
    "device_count": lambda: 0 if is_called_by_torch(1) else 1,
    **dict.fromkeys(["current_device", "_exchange_device", "_maybe_exchange_device"], _returning(0)),
    "get_device_properties": _properties,
    "get_device_name": lambda device=None: _session.current.gpu.name,
    "get_device_capability": lambda device=None: divmod(_session.current.gpu.capability, 10),
    "get_arch_list": lambda: [f"sm_{_session.current.gpu.capability}"],
    "is_bf16_supported": lambda including_emulation=True: including_emulation or _properties().major >= 8,
    "is_tf32_supported": lambda: _properties().major >= 8,
    "is_current_stream_capturing": _returning(False),
    "mem_get_info": lambda device=None: (_properties().total_memory,) * 2,
    "memory_stats": lambda device=None: collections.defaultdict(int),
    "memory_summary": _returning("tilesim keeps tensors in host memory"),
    "current_stream": lambda device=None: _streams.chosen[-1],
    "default_stream": _returning(_streams.default),
    "set_stream": _set_stream,
    "StreamContext": StreamContext,
    "stream": lambda stream: StreamContext(stream),
    "Stream": Stream,
    "ExternalStream": Stream,
    **_TENSOR_TYPES,
    "get_sync_debug_mode": _returning(0),
    **dict.fromkeys(["_sleep", "set_sync_debug_mode", "reset_accumulated_memory_stats"], _returning(None)),
    "Event": Event,
    "graph": _refuse_graphs,
    "make_graphed_callables": _refuse_graphs,
    "manual_seed": _seed,
    "manual_seed_all": _seed,
    "initial_seed": lambda: torch.initial_seed(),
    "get_rng_state": lambda device="cuda": torch.get_rng_state(),
    "get_rng_state_all": lambda: [torch.get_rng_state()],
    "set_rng_state": lambda state, device="cuda": torch.set_rng_state(state),
    "set_rng_state_all": lambda states: torch.set_rng_state(next(iter(states))),
    "default_generators": (torch.default_generator,),
    **dict.fromkeys(["device", "device_of", "_DeviceGuard"], _Scope),
    **dict.fromkeys(
        ["memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"], _returning(0)
    ),
    **dict.fromkeys(
        ["init", "synchronize", "set_device", "empty_cache", "ipc_collect", "seed", "seed_all"],
        _returning(None),
    ),
    **dict.fromkeys(
        ["reset_peak_memory_stats", "reset_max_memory_allocated", "set_per_process_memory_fraction"],
        _returning(None),
    ),
}

_ACCELERATOR_FUNCTIONS = {
    "is_available": _FUNCTIONS["is_available"],
    "device_count": _FUNCTIONS["device_count"],
    "current_accelerator": lambda check_available=False: (
        None if is_called_by_torch(1) else torch.device("cuda")
    ),
    "current_device_index": _returning(0),
    "current_stream": lambda device=None: _streams.chosen[-1],
    "device_index": _Scope,
    **dict.fromkeys(["set_device_index", "synchronize", "empty_cache"], _returning(None)),
}


def _named(function: Any, name: str) -> Any:
    """Dynamo tells PyTorch's functions apart by identity, so no two may be the same object."""
    if not isinstance(function, FunctionType):
        return function
    copy = FunctionType(function.__code__, globals(), name, function.__defaults__, function.__closure__)
    copy.__qualname__ = name
    return copy


def _replace(module: Any, functions: dict[str, Any]) -> None:
    vars(module).update({name: _named(function, name) for name, function in functions.items()})


def install() -> None:
    torch.Tensor.record_stream = _returning(None)
    torch.cuda.CUDAGraph.__new__ = _refuse_graphs
    _replace(torch.cuda, _FUNCTIONS)
    for part in (torch.cuda.memory, torch.cuda.random, torch.cuda.streams, torch.cuda.graphs):
        vars(part).update({name: getattr(torch.cuda, name) for name in _FUNCTIONS.keys() & vars(part).keys()})
    _replace(
        torch.cuda.nvtx,
        {"range": _Scope, **dict.fromkeys(["range_push", "range_pop", "mark"], _returning(None))},
    )
    _replace(torch.cuda.profiler, {"profile": _Scope, **dict.fromkeys(["start", "stop"], _returning(None))})
    if hasattr(torch, "accelerator"):
        _replace(torch.accelerator, _ACCELERATOR_FUNCTIONS)
