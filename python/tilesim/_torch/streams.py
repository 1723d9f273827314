"""Streams and events, for a GPU whose work is done by the time that a call returns."""

import itertools
import threading
import time
from typing import Any

import torch

from tilesim._patches import patch
from tilesim._torch.marks import is_cuda_device

_CUDA_TYPE = int(torch._C._autograd.DeviceType.CUDA)
_new_ids = itertools.count(1)


class Event:
    cuda_event = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._seconds = 0.0

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end: "Event") -> float:
        return (end._seconds - self._seconds) * 1000

    def query(self) -> bool:
        return True

    def wait(self, stream: Any = None) -> None:
        pass

    synchronize = wait


class Stream(torch.Stream):  # type: ignore[misc]
    cuda_stream = native_handle = priority = 0

    def __new__(cls, *args: Any, stream_id: int | None = None, **kwargs: Any) -> Any:
        number = next(_new_ids) if stream_id is None else stream_id
        return super().__new__(cls, stream_id=number, device_index=0, device_type=_CUDA_TYPE)

    def __enter__(self) -> "Stream":
        chosen.streams.append(self)
        return self

    def __exit__(self, *exception: Any) -> None:
        chosen.streams.pop()

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def synchronize(self, other: Any = None) -> None:
        pass

    wait_event = wait_stream = synchronize


DEFAULT = Stream(stream_id=0)


class _Chosen(threading.local):
    def __init__(self) -> None:
        self.streams: list[Stream] = [DEFAULT]


chosen = _Chosen()


def current(device: Any = None) -> Stream:
    return chosen.streams[-1]


def choose(stream: Any) -> None:
    if stream is not None:
        chosen.streams[-1] = stream


def _for_any_device(general: type, on_cuda: type) -> type:
    """PyTorch's class for all accelerators is C++, which would ask CUDA."""

    class Chooser(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            if cls is not chooser:
                return super().__call__(*args, **kwargs)
            device = args[0] if args else kwargs.get("device")
            is_named_by_id = len(args) == 3 or "stream_id" in kwargs
            if not is_named_by_id and (device is None or is_cuda_device(device)):
                return on_cuda()
            return general(*args, **kwargs)

        def __subclasscheck__(cls, kind: type) -> bool:
            return issubclass(kind, (general, on_cuda)) if cls is chooser else super().__subclasscheck__(kind)

        def __instancecheck__(cls, value: Any) -> bool:
            return issubclass(type(value), cls)

    chooser: type = Chooser(general.__name__, (general,), {"__module__": "torch"})
    return chooser


def install() -> None:
    patch(torch, "Stream", _for_any_device(torch.Stream, Stream))
    patch(torch, "Event", _for_any_device(torch.Event, Event))
