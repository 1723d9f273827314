"""Keeps an attempt's host code from doing the kernel's work."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilesim import _core, _patches, _session, _tensors
from tilesim._errors import refusal
from tilesim._learn.course import Array


def _copy(targets: list[Array], sources: list[Array]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target[...] = source


class DeviceMemory:
    """Arrays that only kernels can change. If it is hidden, the host also reads their floats as NaN."""

    def __init__(self, arrays: list[Array], is_hidden: bool) -> None:
        self.host_wrote = False
        self._arrays, self._is_hidden = arrays, is_hidden
        self._storages = [_tensors.as_bytes(_tensors.describe(array)) for array in arrays]
        self._kept = [storage.copy() for storage in self._storages]

    def _restore(self) -> None:
        self.host_wrote |= not all(map(np.array_equal, self._storages, self._kept))
        _copy(self._storages, self._kept)

    def _hide(self) -> None:
        for array, storage in zip(self._arrays, self._storages, strict=True):
            if self._is_hidden and array.dtype.kind == "f":
                storage.fill(0xFF)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        session = _session.current

        def launch(*arguments: Any) -> None:
            if _session.current is not session:
                raise refusal("usage", "`launch` turns the checks off; take out its `tilesim.enable`")
            self._restore()
            try:
                launch_in_core(*arguments)
            finally:
                _copy(self._kept, self._storages)
                self._hide()

        self._hide()
        try:
            with _patches.patched(_core, "launch", launch) as launch_in_core:
                yield
        finally:
            self._restore()
