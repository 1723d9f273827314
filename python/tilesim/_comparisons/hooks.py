"""The comparisons whose failure is explained."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from tilesim import _session
from tilesim._comparisons import history
from tilesim._imports import when_imported
from tilesim._patches import part, patch


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """What happens meanwhile joins no history."""
    history.is_paused += 1
    try:
        yield
    finally:
        history.is_paused -= 1


def _has_failed(operands: list[Any], frame: FrameType, must_be_asserted: bool) -> None:
    from tilesim._comparisons import callers

    session = _session.current
    if not (session.keeps_history or session.launch_count()) or (
        must_be_asserted and not callers.asserts_result(frame)
    ):
        return
    if session.keeps_history:
        from tilesim._comparisons import explain

        explain.report_failure(operands[0], operands[1], callers.may_catch(frame))
    elif session.verb == "run" and not callers.may_catch(frame):
        session.notify_once(
            "a comparison failed; `tilesim check` says whether rounding or the kernel is to blame"
        )


def _operands(names: tuple[str, str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    return [args[place] if place < len(args) else kwargs.get(name) for place, name in enumerate(names)]


def _watch(owner: Any, name: str, names: tuple[str, str]) -> None:
    @functools.wraps(getattr(owner, name))
    def compare(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        if history.is_paused:
            return original(*args, **kwargs)
        try:
            with paused():
                return original(*args, **kwargs)
        except AssertionError:
            _has_failed(_operands(names, args, kwargs), sys._getframe(1), False)
            raise

    original: Callable[..., None] = patch(owner, name, compare)


def watching_allclose(
    compare: Callable[[], Any], args: tuple[Any, ...], kwargs: dict[str, Any], names: tuple[str, str]
) -> Any:
    if history.is_paused:
        return compare()
    with paused():
        is_close = compare()
    if is_close is False:
        _has_failed(_operands(names, args, kwargs), sys._getframe(1), True)
    return is_close


@part("explaining NumPy's comparisons")
def watch_numpy() -> None:
    import numpy as np

    @functools.wraps(np.allclose)
    def allclose(*args: Any, **kwargs: Any) -> Any:
        return watching_allclose(lambda: original(*args, **kwargs), args, kwargs, ("a", "b"))

    original = patch(np, "allclose", allclose)
    when_imported(
        "numpy.testing",
        part("`numpy.testing`")(
            lambda: _watch(sys.modules["numpy.testing"], "assert_allclose", ("actual", "desired"))
        ),
    )


def watch_torch() -> None:
    _watch(sys.modules["torch.testing"], "assert_close", ("actual", "expected"))
