"""Random numbers on `cuda`. A generator's state is a seed and an offset, as Philox's is on a GPU.

PyTorch's operators draw from a Mersenne Twister, which is given a state for each seed and offset.
"""

import collections
import hashlib
import struct
import threading
import weakref
from typing import Any

import torch

from tilesim._patches import patch
from tilesim._torch import marks, modes
from tilesim._torch.modes import Arguments, Function, Handler, Keywords

_Twister = torch.Generator
_STATE = struct.Struct("QQ")
_OFFSET_STEP = 4  # Philox gives four numbers at a time
_REMEMBERED_POSITIONS = 1024

_positions: collections.OrderedDict[tuple[int, int], Any] = collections.OrderedDict()
_by_address: weakref.WeakValueDictionary[int, "CudaGenerator"] = weakref.WeakValueDictionary()
_default_lock = threading.RLock()


class CudaGenerator(_Twister):  # type: ignore[misc,valid-type]
    device = marks.CUDA
    _offset = 0

    def __new__(cls, device: Any = None) -> Any:
        generator = super().__new__(cls)
        _by_address[generator._cdata] = generator
        return generator

    def __reduce__(self) -> Any:
        return CudaGenerator, (), self.get_state()

    def manual_seed(self, seed: int) -> Any:
        self._offset = 0
        return super().manual_seed(seed)

    def seed(self) -> Any:
        self._offset = 0
        return super().seed()

    def get_offset(self) -> int:
        """Whoever asks may come back here, as checkpointing does."""
        position = self.initial_seed(), self._offset
        _positions.pop(position, None)
        _positions[position] = super().get_state()
        if len(_positions) > _REMEMBERED_POSITIONS:
            _positions.popitem(last=False)
        return self._offset

    def set_offset(self, offset: int) -> Any:
        return self._go_to(self.initial_seed(), offset)

    def get_state(self) -> Any:
        state = _STATE.pack(self.initial_seed(), self.get_offset())
        with torch._C.DisableTorchFunction(), torch.utils._python_dispatch._disable_current_modes():
            return torch.tensor(list(state), dtype=torch.uint8)

    def set_state(self, state: Any) -> Any:
        if state.numel() > _STATE.size:  # a twister's, which is what earlier versions saved
            return super().set_state(state)
        return self._go_to(*_STATE.unpack(bytes(state.tolist()).ljust(_STATE.size, b"\0")))

    __setstate__ = set_state

    def clone_state(self) -> Any:
        return CudaGenerator().set_state(self.get_state())

    def graphsafe_get_state(self) -> Any:
        return self.clone_state()

    def graphsafe_set_state(self, other: Any) -> Any:
        return self.set_state(other.get_state())

    def _go_to(self, seed: int, offset: int) -> Any:
        if offset % _OFFSET_STEP:
            raise RuntimeError(f"offset must be a multiple of {_OFFSET_STEP}")
        self._offset = offset
        if not offset:
            return super().manual_seed(seed)
        known = _positions.get((seed, offset))
        return super().set_state(_twister_state(seed, offset) if known is None else known)


def _twister_state(seed: int, offset: int) -> Any:
    digest = hashlib.sha256(_STATE.pack(seed, offset)).digest()
    with torch._C.DisableTorchFunction(), torch.utils._python_dispatch._disable_current_modes():
        state = _Twister().manual_seed(int.from_bytes(digest[:4], "little")).get_state()
        state[:8].view(torch.uint64).fill_(seed)  # it starts with what `initial_seed` returns
    return state


default = CudaGenerator()


def _draw_from_default(handler: Handler, op: Function, args: Arguments, kwargs: Keywords) -> Any:
    """Many operators take no generator, so the CPU's lends itself."""
    host = torch.default_generator
    with _default_lock:
        kept = host.get_state()
        host.set_state(_Twister.get_state(default))
        try:
            return handler(op, args, kwargs)
        finally:
            _Twister.set_state(default, host.get_state())
            host.set_state(kept)


def _with_generator(op: Any, handler: Handler) -> Handler:
    if torch.Tag.nondeterministic_seeded not in op.tags:
        return handler

    def draw(op: Function, args: Arguments, kwargs: Keywords) -> Any:
        given = next((each for each in (*args, *kwargs.values()) if isinstance(each, _Twister)), None)
        result = handler(op, args, kwargs) if given else _draw_from_default(handler, op, args, kwargs)
        if generator := _by_address.get(given._cdata) if given else default:
            generator._offset += _OFFSET_STEP
        return result

    return draw


class _AnyGenerator(type(_Twister)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _Twister)

    def __call__(cls, device: Any = "cpu") -> Any:
        return CudaGenerator() if marks.is_cuda_device(device) else _Twister(device)


def install() -> None:
    patch(torch, "Generator", _AnyGenerator("Generator", (_Twister,), {"__module__": "torch"}))
    patch(torch.cuda, "default_generators", (default,))
    modes.ADAPTERS.append(_with_generator)
