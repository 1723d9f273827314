"""From a launch's Python arguments to the parameters of the kernel's IR."""

import functools
import re
from collections.abc import Iterator
from operator import getitem
from typing import Any

from tilesim import _tensors


def _descriptor_numbers(type_name: str) -> int:
    """Its shape and strides follow a descriptor. For im2col, so do its element strides and two corners."""
    if im2col := re.search(r",input_rank=(\d+)", type_name):
        return 5 * int(im2col[1]) - 4
    return 2 * (type_name[type_name.index("[") : type_name.index("]")].count(",") + 1)


def _kinds(type_name: Any, path: tuple[int, ...], constants: Any) -> str:
    if path in constants or type_name == "constexpr":
        return "-"
    if isinstance(type_name, tuple):
        return "".join(_kinds(item, (*path, place), constants) for place, item in enumerate(type_name))
    if type_name.startswith("tensordesc"):
        return "p" + "i" * _descriptor_numbers(type_name)
    return "p" if type_name.startswith("*") else "f" if re.match("fp|bf|f\\d", type_name) else "i"


def _flatten(type_name: Any, value: Any, path: tuple[int, ...], constants: Any) -> Iterator[Any]:
    if path in constants or type_name == "constexpr":
        yield None
    elif isinstance(type_name, tuple):
        for place, (item_type, item) in enumerate(zip(type_name, value, strict=True)):
            yield from _flatten(item_type, item, (*path, place), constants)
    elif type_name.startswith("tensordesc"):
        with _tensors.without_redirection():
            window = _tensors.describe_window(value.base, value.shape, value.strides, value.padding == "nan")
        yield _tensors.rounded_to_tf32(window) if getattr(value, "round_f32_to_tf32", False) else window
        yield from (*value.shape, *value.strides)
        if type_name.startswith("tensordesc_im2col"):
            yield from value.element_strides or [1] * len(value.shape)
            yield from (*value.pixel_box_lower_corner, *value.pixel_box_upper_corner)
    else:
        yield value


def _leaves(name: str, type_name: Any, path: tuple[int, ...], constants: Any) -> Iterator[Any]:
    if isinstance(type_name, tuple):
        for place, item_type in enumerate(type_name):
            yield from _leaves(f"{name}[{place}]", item_type, (*path, place), constants)
    elif path not in constants and type_name != "constexpr":
        yield name, type_name, path


class Signature:
    """`kinds` is what `_core.launch` takes. Tuples and descriptors must go through `flatten` first."""

    def __init__(self, types: dict[int, Any], constants: Any, names: list[str]) -> None:
        self._types = types
        self._names = names
        self._constants = constants
        self.kinds = "".join(_kinds(name, (place,), constants) for place, name in types.items()).encode()
        self.is_flat = not any(
            isinstance(name, tuple) or name.startswith("tensordesc") for name in types.values()
        )

    @functools.cached_property
    def leaves(self) -> list[tuple[str, str, tuple[int, ...]]]:
        """The name and type of each argument that is no constant, and where it is among a launch's values."""
        return [
            (name, type_name, (position, *path[1:]))
            for position, (place, types) in enumerate(self._types.items())
            for name, type_name, path in _leaves(self._names[place], types, (place,), self._constants)
        ]

    def named(self, values: tuple[Any, ...]) -> list[tuple[str, str, Any]]:
        if len(values) != len(self._types):  # the core says what is wrong
            return []
        if self.is_flat:
            return [(name, kind, values[path[0]]) for name, kind, path in self.leaves]
        return [(name, kind, functools.reduce(getitem, path, values)) for name, kind, path in self.leaves]

    def flatten(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        pairs = zip(self._types.items(), values, strict=True)
        return tuple(
            item
            for (place, name), value in pairs
            for item in _flatten(name, value, (place,), self._constants)
        )
