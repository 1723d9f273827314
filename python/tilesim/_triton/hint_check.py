"""Triton drops `tl.multiple_of` on an argument or a loop's counter, so the checks repeat it on a copy."""

import contextlib
import contextvars
from typing import Any

import triton.language as tl

from tilesim import _patches

_is_repeating = contextvars.ContextVar("whether the IR being made is for the checks", default=False)


def repeating_hints(is_wanted: bool) -> contextlib.AbstractContextManager[None]:
    return _patches.setting(_is_repeating, is_wanted)


def install() -> None:
    from triton.language.semantic import TritonSemantic

    def give_hint_twice(semantic: Any, value: Any, multiples: list[int]) -> Any:
        if _is_repeating.get() and not value.shape and not value.dtype.is_floating():
            number = semantic.cast(value, tl.int64) if value.dtype.is_ptr() else value
            copy = give_hint(semantic, semantic.add(number, 0, sanitize_overflow=False), multiples)
            semantic.assume(semantic.equal(copy, number))  # so that the copy is not dead code
        return give_hint(semantic, value, multiples)

    give_hint = _patches.patch(TritonSemantic, "multiple_of", give_hint_twice)
