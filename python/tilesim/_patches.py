"""The one way in which tilesim changes Triton and PyTorch.

A plain assignment to a name that upstream has dropped would succeed and do nothing. These fail, by name.
"""

import contextlib
import contextvars
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class MissingTargetError(AttributeError):
    """What was to be patched is not in this version of its library."""


class Patch(NamedTuple):
    part: str  # the feature that needs it
    target: str
    undo: Callable[[], None]


class _Part(NamedTuple):
    name: str
    patches: list[Patch]


applied: list[Patch] = []
detached: dict[str, str] = {}  # the parts that could not attach, and why
_part: contextvars.ContextVar[_Part | None] = contextvars.ContextVar("the attaching part", default=None)
_switches: dict[str, contextvars.ContextVar[Any]] = {}
_switches_lock = threading.Lock()


def _target(owner: Any, name: str) -> str:
    if inspect.ismodule(owner):
        return f"{owner.__name__}.{name}"
    kind = owner if isinstance(owner, type) else type(owner)
    return f"{kind.__module__}.{kind.__qualname__}.{name}"


def _record(target: str, undo: Callable[[], None]) -> None:
    current = _part.get()
    applied.append(Patch(current.name if current else "", target, undo))
    if current:
        current.patches.append(applied[-1])


def original(owner: Any, name: str) -> Any:
    """`owner.name`, for a patch that depends on something which it does not replace."""
    try:
        return getattr(owner, name)
    except AttributeError:
        raise MissingTargetError(f"`{_target(owner, name)}` is gone") from None


def patch(owner: Any, name: str, new: Any) -> Any:
    """Replaces an attribute of a module, class or object. Returns the old one."""
    old = original(owner, name)
    if not isinstance(owner, type):
        undo = functools.partial(setattr, owner, name, old)
    elif name in vars(owner):  # as it is stored, so that a `staticmethod` stays one
        undo = functools.partial(setattr, owner, name, vars(owner)[name])
    else:
        undo = functools.partial(delattr, owner, name)
    setattr(owner, name, new)
    _record(_target(owner, name), undo)
    return old


def supply(owner: Any, name: str, new: Any) -> None:
    """For a name that is rightly absent at times, as those of CUDA are from a PyTorch built without it."""
    if hasattr(owner, name):
        patch(owner, name, new)
    else:
        setattr(owner, name, new)
        _record(_target(owner, name), functools.partial(delattr, owner, name))


def _switch(owner: Any, name: str) -> contextvars.ContextVar[Any]:
    target = _target(owner, name)
    with _switches_lock:
        if target not in _switches:
            old = original(owner, name)
            switch = contextvars.ContextVar(target, default=old)
            dispatch = functools.wraps(old)(lambda *args, **kwargs: switch.get()(*args, **kwargs))
            with setting(_part, None):  # it does nothing by itself, so it outlives a part that fails
                patch(owner, name, dispatch)
            _switches[target] = switch
        return _switches[target]


@contextlib.contextmanager
def setting(variable: contextvars.ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextlib.contextmanager
def patched(owner: Any, name: str, new: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """Replaces a module's function or a class's method for a while, on this thread alone; yields the old."""
    switch = _switch(owner, name)
    old = switch.get()
    with setting(switch, new):
        yield old


@contextlib.contextmanager
def part(name: str, *, is_essential: bool = False) -> Iterator[None]:
    """Patches that stand or fall together, as a `with` block or a decorator.

    If one fails, all are undone. Then a notice says that `name` is off, or an essential part raises.
    """
    current = _Part(name, [])
    token = _part.set(current)
    try:
        yield
    except Exception as error:
        for done in reversed(current.patches):
            done.undo()
            applied.remove(done)
        detached[name] = str(error)
        if is_essential:
            raise
        print(f"tilesim: going on without {name}, which cannot attach here: {error}", file=sys.stderr)
    finally:
        _part.reset(token)
