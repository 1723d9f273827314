"""Element types by name, and a buffer's bytes as numbers."""

import sys
from typing import Any

import numpy as np

from tilesim._comparisons.history import Array, View

_FRACTION_BITS = {
    "float64": 52,
    "float32": 23,
    "float16": 10,
    "bfloat16": 7,
    "float8_e4m3": 3,
    "float8_e5m2": 2,
}


def name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def roundoff(dtype: Any) -> float:
    """Half the gap between 1 and the next value; 0 for what is no float with a fraction."""
    name = name_of(dtype)
    return next((2.0 ** -(bits + 1) for kind, bits in _FRACTION_BITS.items() if name.startswith(kind)), 0.0)


def _is_native(dtype: Any) -> bool:
    return name_of(dtype) in ("float64", "float32", "float16", "bool") or name_of(dtype).startswith(
        ("int", "uint")
    )


def _whole_elements(raw: Array, dtype: Any) -> Array:
    return raw[: raw.size // dtype.itemsize * dtype.itemsize]


def as_tensor(raw: Array, dtype: Any) -> Any:
    torch = sys.modules["torch"]
    kind = getattr(torch, name_of(dtype))
    whole = _whole_elements(raw, dtype)
    return torch.from_numpy(whole).view(kind) if whole.size else torch.empty(0, dtype=kind)


def decode(raw: Array, dtype: Any) -> Array:
    if _is_native(dtype):
        return _whole_elements(raw, dtype).view(name_of(dtype)).astype(np.float64)
    numbers: Array = as_tensor(raw, dtype).double().numpy()
    return numbers


def encode(numbers: Array, raw: Array, dtype: Any) -> None:
    if _is_native(dtype):
        _whole_elements(raw, dtype).view(name_of(dtype))[:] = numbers
    else:
        as_tensor(raw, dtype).copy_(sys.modules["torch"].from_numpy(numbers))


def seen_through(elements: Array, view: View) -> Array:
    """`elements` has one item for each element of the view's storage. The result shares them."""
    strides = [stride * elements.itemsize for stride in view.strides]
    return np.lib.stride_tricks.as_strided(elements[view.offset :], tuple(view.shape), strides)


def is_contiguous(view: View) -> bool:
    return bool(seen_through(np.empty(view.version.size, bool), view).flags.c_contiguous)


def distance(a: Any, b: Any) -> Array:
    """0 where both are NaN or the same infinity, and infinite where only one is."""
    gap = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | np.isnan(a) & np.isnan(b), 0.0, gap)


def finite(numbers: Array) -> Array:
    return np.where(np.isfinite(numbers), numbers, 0.0)
