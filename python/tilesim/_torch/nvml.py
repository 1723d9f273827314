"""NVIDIA's management library, as `ctypes` loads it. Programs ask it for the GPU so as not to start CUDA.

A function that is not here is missing from the library, which its bindings report by name.
"""

import ctypes
import struct
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_uint, c_void_p
from typing import Any

from tilesim import _session
from tilesim._patches import patch
from tilesim._torch.cuda import UUID

_LIBRARY = "libnvidia-ml.so.1"
_SUCCESS, _INVALID_ARGUMENT, _NOT_FOUND, _INSUFFICIENT_SIZE = 0, 2, 6, 7
_HANDLE = 1
_UUID = f"GPU-{UUID}"


def _write(address: int | None, layout: str, *values: Any) -> int:
    if not address:
        return _INVALID_ARGUMENT
    ctypes.memmove(address, struct.pack(layout, *values), struct.calcsize(layout))
    return _SUCCESS


def _write_text(address: int | None, room: int, text: str) -> int:
    return _write(address, f"{len(text) + 1}s", text.encode()) if len(text) < room else _INSUFFICIENT_SIZE


def _capability(device: int, major: int, minor: int) -> int:
    capability = _session.current.gpu.capability
    return _write(major, "i", capability // 10) or _write(minor, "i", capability % 10)


def _memory(device: int, out: int) -> int:
    """Total, free and used."""
    total = _session.current.gpu.memory_mib << 20
    return _write(out, "3Q", total, total, 0)


def _by_index(index: int, out: int) -> int:
    return _INVALID_ARGUMENT if index else _write(out, "P", _HANDLE)


def _by_uuid(uuid: bytes, out: int) -> int:
    return _write(out, "P", _HANDLE) if uuid == _UUID.encode() else _NOT_FOUND


# By its names, each function and the types of its parameters.
_FUNCTIONS: dict[str, tuple[Callable[..., int], list[Any]]] = {
    "nvmlInit nvmlInit_v2 nvmlInitWithFlags nvmlShutdown": (lambda: _SUCCESS, []),
    "nvmlDeviceGetCount nvmlDeviceGetCount_v2": (lambda out: _write(out, "I", 1), [c_void_p]),
    "nvmlDeviceGetHandleByIndex nvmlDeviceGetHandleByIndex_v2": (_by_index, [c_uint, c_void_p]),
    "nvmlDeviceGetHandleByUUID": (_by_uuid, [c_char_p, c_void_p]),
    "nvmlDeviceGetIndex": (lambda device, out: _write(out, "I", 0), [c_void_p] * 2),
    "nvmlDeviceGetName": (
        lambda device, out, room: _write_text(out, room, _session.current.gpu.name),
        [c_void_p, c_void_p, c_uint],
    ),
    "nvmlDeviceGetUUID": (
        lambda device, out, room: _write_text(out, room, _UUID),
        [c_void_p, c_void_p, c_uint],
    ),
    "nvmlDeviceGetCudaComputeCapability": (_capability, [c_void_p] * 3),
    "nvmlDeviceGetMemoryInfo": (_memory, [c_void_p] * 2),
    "nvmlDeviceGetUtilizationRates": (lambda device, out: _write(out, "2I", 0, 0), [c_void_p] * 2),
}


def install() -> None:
    def load(library: Any, name: Any, *args: Any, **kwargs: Any) -> None:
        if name != _LIBRARY:
            initialize(library, name, *args, **kwargs)
            return
        initialize(library, None)
        for names, (function, parameters) in _FUNCTIONS.items():
            vars(library).update(dict.fromkeys(names.split(), ctypes.CFUNCTYPE(c_int, *parameters)(function)))

    initialize = patch(ctypes.CDLL, "__init__", load)
