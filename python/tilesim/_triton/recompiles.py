"""The `recompile` finding: a kernel that a GPU would compile or tune again for nearly every launch."""

import collections
import contextlib
import contextvars
import weakref
from dataclasses import dataclass, field
from typing import Any

from tilesim import _patches, _session
from tilesim._triton import places, reports

KIND = "recompile"
# So many values of one argument are suspect if most launches bring a new one; the second, whatever they do.
_FEW_VALUES, _MANY_VALUES = 8, 32


@dataclass
class _History:
    launches: int = 0
    values: dict[str, dict[Any, None]] = field(default_factory=lambda: collections.defaultdict(dict))
    is_reported: bool = False


_histories: weakref.WeakKeyDictionary[Any, dict[Any, _History]] = weakref.WeakKeyDictionary()
_is_trial = contextvars.ContextVar("whether launches are tilesim's own", default=False)


def uncounted() -> contextlib.AbstractContextManager[None]:
    return _patches.setting(_is_trial, True)


def _varies(values: dict[Any, None], launches: int) -> bool:
    """Powers of two are the cure, and there are few of them."""
    count = sum(not (isinstance(value, int) and value.bit_count() == 1) for value in values)
    return count >= _MANY_VALUES or (count >= _FEW_VALUES and 2 * count > launches)


def _note(function: Any, verb: str, arguments: dict[str, Any], advice: str) -> None:
    session = _session.current
    if session not in _histories:
        _histories[session] = collections.defaultdict(_History)
    history = _histories[session][function.fn, verb]
    if history.is_reported or _is_trial.get():
        return
    history.launches += 1
    varying = []
    for name, value in arguments.items():
        if type(value) in (int, float) and value not in (values := history.values[name]):
            values[value] = None
            varying += [name] * _varies(values, history.launches)
    if not varying or not session.selects(function.__name__):
        return
    history.is_reported = True
    count = max(len(history.values[name]) for name in varying)
    lines = [f"`{function.__name__}` was {verb} {count} times in its first {history.launches} launches"]
    lines += [f"`{name}` was {', '.join(map(str, [*history.values[name]][:4]))}, ..." for name in varying]
    where = [places.of_parameter(function, varying[0]), places.of_launch()]
    reports.announce(KIND, function.__name__, [*lines, advice.format(varying[0])], where, is_error=False)


def note_launch(function: Any, constants: dict[str, Any]) -> None:
    advice = "help: each value of a `tl.constexpr` is a new kernel; drop that annotation from `{}`"
    _note(function, "compiled", constants, f"{advice}, or round it up with `triton.next_power_of_2`")


def note_tuned_launch(tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    given = dict(zip(tuner.arg_names, args, strict=False)) | kwargs
    advice = (
        "help: each value of a `key` times all the configs again; key on `triton.next_power_of_2({})` instead"
    )
    if len(tuner.configs) > 1:
        _note(places.jit_function_of(tuner), "tuned", {name: given.get(name) for name in tuner.keys}, advice)
