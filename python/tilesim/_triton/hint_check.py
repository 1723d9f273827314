"""Triton drops `tl.multiple_of` on an argument or a loop's counter, so `check` repeats it on a copy."""

from typing import Any

import triton.language as tl
from triton.language.semantic import TritonSemantic

from tilesim import _session


def install() -> None:
    give_hint = TritonSemantic.multiple_of

    def give_hint_twice(semantic: Any, value: Any, multiples: list[int]) -> Any:
        if _session.current.verb == "check" and not value.shape and not value.dtype.is_floating():
            number = semantic.cast(value, tl.int64) if value.dtype.is_ptr() else value
            copy = give_hint(semantic, semantic.add(number, 0, sanitize_overflow=False), multiples)
            semantic.assume(semantic.equal(copy, number))  # so that the copy is not dead code
        return give_hint(semantic, value, multiples)

    TritonSemantic.multiple_of = give_hint_twice
