"""From two values that the user compared to a finding."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tilesim import _session
from tilesim._comparisons import history, hooks, mismatch, numbers, rounding
from tilesim._comparisons.history import View
from tilesim._comparisons.judge import Judgement, UnexplainedError, judge, values_of
from tilesim._comparisons.replay import Run, steps_behind
from tilesim._comparisons.report import Report
from tilesim._errors import Error, refusal
from tilesim._frames import innermost_outside


@contextlib.contextmanager
def _out_of_sight() -> Iterator[None]:
    with hooks.paused(), np.errstate(all="ignore"), contextlib.ExitStack() as stack:
        if "torch" in sys.modules:
            from tilesim._torch import recording

            stack.enter_context(recording.out_of_sight())
        yield


def _pairs(actual: Any, expected: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        for key in actual.keys() & expected.keys():
            yield from _pairs(actual[key], expected[key])
    elif isinstance(actual, list | tuple) and isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=False):
            yield from _pairs(*pair)
    else:
        yield actual, expected


def _view_of(value: Any) -> View | None:
    """None for what has no real numbers in host memory."""
    if "torch" in sys.modules and sys.modules["torch"].is_tensor(value):
        from tilesim._torch import recording

        is_usable = recording.is_plain(value) and not (value.is_complex() or value.is_neg())
        return history.view_of(value, value.untyped_storage(), keeps=True) if is_usable else None
    if not isinstance(value, np.ndarray | np.generic | int | float | list):
        return None
    array = np.asarray(value)
    return history.view_of_array(array)[1] if array.dtype.kind in "biuf" and array.itemsize <= 8 else None


def _with_values(view: View) -> View:
    """Makes them again if they are gone."""
    if view.version.values() is not None:
        return view
    steps = steps_behind(view.version, lambda version: version.values() is not None)
    return view._replace(kept=history.keep_copy(view.version, Run(steps).go().replica(view.version).raw()))


def _before_numpy(view: View) -> View:
    """NumPy's casts and copies are not seen, so a recent tensor with the same values stands in for one."""
    values = values_of(view)
    candidates = [each for each in history.recent if each.version.step and np.prod(each.shape) == values.size]
    for candidate in map(_with_values, reversed(candidates)) if not view.version.step else ():
        if np.array_equal(values_of(candidate).ravel(), values.ravel(), equal_nan=True):
            if tuple(candidate.shape) == values.shape:
                return candidate
            if numbers.is_contiguous(candidate):
                strides = tuple(stride // values.itemsize for stride in values.strides)
                return candidate._replace(shape=values.shape, strides=strides)
    return view


def _spread(view: View, other: View) -> View:
    """One number stands for all."""
    return view if view.shape else view._replace(shape=other.shape, strides=(0,) * len(other.shape))


def _views(actual: Any, expected: Any) -> tuple[View, View] | None:
    """None unless they differ in their values alone. A kernel's result comes first."""
    one, other = _view_of(actual), _view_of(expected)
    if one is None or other is None:
        return None
    one, other = _spread(one, other), _spread(other, one)
    if tuple(one.shape) != tuple(other.shape) or not numbers.distance(values_of(one), values_of(other)).any():
        return None
    one = _before_numpy(one) if isinstance(actual, np.ndarray) else one
    other = _before_numpy(other) if isinstance(expected, np.ndarray) else other
    return (other, one) if other.version.from_kernel and not one.version.from_kernel else (one, other)


def _place_of_comparison() -> _session.Place:
    frame = innermost_outside(("tilesim", "torch", "numpy", "triton", "contextlib"))
    assert frame
    return _session.Place(frame.f_code.co_filename, frame.f_lineno, None, "the comparison")


def _report_of(judgement: Judgement) -> Report:
    report = (mismatch.describe if judgement.wrong.any() else rounding.describe)(judgement)
    return report.ending_with(_place_of_comparison())


def report_failure(actual: Any, expected: Any, is_expected: bool) -> None:
    """The script's own error follows, so ours must not replace it."""
    for pair in _pairs(actual, expected):
        try:
            with _out_of_sight():
                if (views := _views(*pair)) and views[0].version.from_kernel:
                    report = _report_of(judge(*views))
                    report.announce(is_error=report.kind == "mismatch" and not is_expected)
        except Exception as error:
            reason = (
                str(error).partition("\n")[0] if isinstance(error, UnexplainedError | Error) else repr(error)
            )
            _session.current.notify_once(f"a result that failed its comparison cannot be explained: {reason}")


def _difference_of_long_integers(*views: View) -> str | None:
    """They may be equal in float64."""
    if any(numbers.roundoff(view.dtype) or view.dtype.itemsize < 8 for view in views):
        return None
    raws = [(view.version.values(), view) for view in views]
    one, other = (
        numbers.seen_through(raw[: raw.size // 8 * 8].view(np.int64), view)
        for raw, view in raws
        if raw is not None
    )
    return (
        None
        if np.array_equal(one, other)
        else f"{np.count_nonzero(one != other)} integers differ in their last bits"
    )


def _difference(actual: Any, expected: Any) -> str | None:
    one, other = _view_of(actual), _view_of(expected)
    if one is None or other is None:
        kinds = " and ".join(f"`{type(each).__name__}`" for each in (actual, expected))
        raise TypeError(f"{kinds} cannot be compared: both must be dense, real and in host memory")
    if tuple(one.shape) != tuple(other.shape):
        return f"the shapes differ: {list(one.shape)} and {list(other.shape)}"
    views = _views(actual, expected)
    if views is None:
        return _difference_of_long_integers(one, other)
    if not views[0].version.step and not views[0].version.from_kernel:
        raise UnexplainedError(
            "tilesim has not seen how either was made; run the script with `tilesim check`, on the CPU"
        )
    judgement = judge(*views)
    if not judgement.wrong.any() and not rounding.is_ruinous(judgement):
        return None
    report = _report_of(judgement)
    return report.as_text()


def assert_close(actual: Any, expected: Any) -> None:
    __tracebackhide__ = True
    for kind in Mapping, list | tuple:
        if (
            isinstance(actual, kind)
            and isinstance(expected, kind)
            and (len(actual) != len(expected) or (kind is Mapping and set(actual) != set(expected)))
        ):
            raise AssertionError("the two do not have the same items")
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        actual, expected = list(actual.values()), [expected[key] for key in actual]
    if isinstance(actual, list | tuple) and isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair)
        return
    try:
        with _out_of_sight():
            difference = _difference(actual, expected)
    except UnexplainedError as error:
        raise refusal(
            "comparison", f"the values differ, and it is unknown whether by rounding: {error}"
        ) from None
    if difference:
        raise AssertionError(difference)
