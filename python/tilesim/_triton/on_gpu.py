"""`record` and `diff` beside a GPU. Triton runs there as always, and the core works on host copies."""

import ctypes
import gc
import threading
from typing import Any

import numpy as np
import torch
import triton
from triton.compiler import ASTSource
from triton.runtime.autotuner import Autotuner

from tilesim import _core, _patches, _session, _tensors
from tilesim._triton import launcher, on_model
from tilesim._triton.back_end import compile_for_gpu, compile_text
from tilesim._triton.kernel import SimulatedKernel, replace_compile

_state = threading.local()


def _bytes_of(storage: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _living_storages() -> dict[int, Any]:
    """By address on the GPU."""
    tensors = (item for item in gc.get_objects() if issubclass(type(item), torch.Tensor) and item.is_cuda)
    storages = (tensor.untyped_storage() for tensor in tensors if tensor.layout == torch.strided)
    return {storage.data_ptr(): storage for storage in storages if storage.nbytes()}


class _Mirror:
    """Host copies of the storages that a launch can reach."""

    def __init__(self, follows_pointers: bool) -> None:
        self.pairs: dict[int, tuple[Any, Any]] = {}  # by address on the GPU: its bytes there and here
        self._tables: set[int] = set()
        self._alive = _living_storages() if follows_pointers else {}

    def _add(self, storage: Any) -> Any:
        if storage.data_ptr() not in self.pairs:
            there = _bytes_of(storage)
            self.pairs[storage.data_ptr()] = (there, there.to("cpu", copy=True))
        return self.pairs[storage.data_ptr()][1]

    def _bytes_from(self, address: int, storages: dict[int, Any]) -> Any:
        for start, storage in storages.items():
            if start <= address < start + storage.nbytes():
                return self._add(storage)[address - start :]
        return None

    def address_here(self, address: int) -> int:
        here = self._bytes_from(address, self._alive)
        return address if here is None else int(here.data_ptr())

    def _copy_of_wrapper(self, wrapper: Any) -> Any:
        """Triton takes any object that has `data_ptr()` and `dtype` for a tensor."""
        here = self._bytes_from(wrapper.data_ptr(), self._alive or _living_storages())
        return wrapper if here is None else triton.TensorWrapper(here, wrapper.dtype)

    def copy_of(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.copy_of, value))
        if hasattr(value, "block_shape"):
            descriptor = object.__new__(type(value))
            vars(descriptor).update(vars(value), base=self.copy_of(value.base))
            return descriptor
        if isinstance(value, triton.TensorWrapper):
            return triton.TensorWrapper(self.copy_of(value.base), value.dtype)
        if type(value) is int:
            return self.address_here(value)
        if not isinstance(value, torch.Tensor):
            return self._copy_of_wrapper(value) if hasattr(value, "data_ptr") else value
        storage = value.untyped_storage()
        if self._alive and value.dtype in (torch.int64, torch.uint64):
            self._tables.add(storage.data_ptr())
        here = self._add(storage).untyped_storage()
        return torch.empty(0, dtype=value.dtype, device="cpu").set_(
            here, value.storage_offset(), value.shape, value.stride()
        )

    def _entries(self, table: int) -> np.ndarray[Any, Any]:
        here = self.pairs[table][1].numpy()
        return np.asarray(here[: here.size // 8 * 8].view(np.int64))

    def point_tables_here(self) -> None:
        for table in self._tables:
            entries = self._entries(table)
            for place in np.flatnonzero(entries >= min(self._alive)):
                entries[place] = self.address_here(int(entries[place]))

    def download(self) -> None:
        for there, here in list(self.pairs.values()):
            here.copy_(there)
        self.point_tables_here()

    def upload(self) -> None:
        for table in self._tables:
            entries = self._entries(table)
            for start, (_, here) in self.pairs.items():
                entries[(entries >= here.data_ptr()) & (entries < here.data_ptr() + len(here))] += (
                    start - here.data_ptr()
                )
        for there, here in self.pairs.values():
            there.copy_(here)


class _Launch:
    def __init__(self, kernel: "WatchedKernel", words: tuple[Any, ...], values: tuple[Any, ...]) -> None:
        self.kernel, self.words, self.values = kernel, words, values
        self.mirror = _Mirror(kernel._follows_pointers)
        self.has_run = False

    def execute(self, text: str | None, probes: int, size: int) -> None:
        if text is None:
            self.kernel.run_on_gpu(self.words, self.values)
            self.mirror.download()
            self.has_run = True
            return
        results = [(there, there.clone()) for there, _ in self.mirror.pairs.values()]
        probes_here = torch.frombuffer((ctypes.c_char * size).from_address(probes), dtype=torch.float64)
        probes_there = probes_here.cuda()
        self.mirror.upload()
        probed = compile_text(text, self.kernel.target, self.kernel.options)
        grid, stream = launcher.grid_of(self.words), self.words[launcher.STREAM]
        probed[grid](*self.kernel.parameters(self.values), probes_there, stream=stream)
        self.mirror.download()
        probes_here.copy_(probes_there)
        for there, result in results:
            there.copy_(result)


class WatchedKernel(SimulatedKernel):
    def fits(self) -> bool:
        return True

    def run_on_gpu(self, words: tuple[Any, ...], values: tuple[Any, ...]) -> None:
        launcher.run_on_gpu(self.compiled, words + values)

    def parameters(self, values: tuple[Any, ...]) -> list[Any]:
        """As a kernel compiled from IR takes them: flat, and with no constants."""

        def leaves(value: Any, path: tuple[int, ...]) -> list[Any]:
            if path in getattr(self.src, "constants", {}):
                return []
            if not isinstance(value, tuple):
                return [value]
            return [leaf for place, item in enumerate(value) for leaf in leaves(item, (*path, place))]

        return leaves(values, ())

    def run(self, *given: Any) -> None:
        words, values = given[: launcher.FIRST_VALUE], given[launcher.FIRST_VALUE :]
        session = _session.current
        is_watched = session.verb in ("record", "diff") and session.selects(self.name)
        if not is_watched or getattr(_state, "is_tuning", False) or torch.cuda.is_current_stream_capturing():
            self.run_on_gpu(words, values)
            return
        self.compiled._init_handles()
        if not self._parsed:
            self._init_handles()
            assert self._parsed
            _core.describe_kernel(self._parsed, b"optimized_ir", self.compiled.asm.get("ttir", "").encode())
            if "ptx" in self.compiled.asm:
                _core.describe_kernel(self._parsed, b"triton_code", on_model.code_of(self.compiled).encode())
        torch.cuda.synchronize()
        launch = _state.launch = _Launch(self, words, values)
        copies = launch.mirror.copy_of(values)
        launch.mirror.point_tables_here()
        memories = tuple((here.data_ptr(), len(here)) for _, here in launch.mirror.pairs.values())
        _core.set_executor(session.core, torch.cuda.get_device_name(), _execute)
        try:
            flat = self._signature.flatten(copies)
            x, y, z = launcher.grid_of(words)
            _core.launch(
                session.core,
                self._parsed,
                self._signature.kinds,
                None,
                _tensors.describe,
                x,
                y,
                z,
                flat,
                memories,
            )
        finally:
            _state.launch = None
        if not launch.has_run:
            self.run_on_gpu(words, values)


def _execute(text: str | None, probes: int, size: int) -> None:
    _state.launch.execute(text, probes, size)


def _compile(src: Any, target: Any = None, options: Any = None, _env_vars: Any = None) -> Any:
    if not isinstance(src, ASTSource) or getattr(src, "ext", "ttir") != "ttir":
        return compile_for_gpu(src, target=target, options=options)
    return WatchedKernel(src, target or triton.runtime.driver.active.get_current_target(), options or {})


def install() -> None:
    def time_config_unwatched(*args: Any, **kwargs: Any) -> Any:
        _state.is_tuning = True
        try:
            return time_config(*args, **kwargs)
        finally:
            _state.is_tuning = False

    time_config = _patches.patch(Autotuner, "_bench", time_config_unwatched)
    replace_compile(_compile)
