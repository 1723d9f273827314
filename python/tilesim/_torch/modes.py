"""The two modes through which `cuda` works, and the way back out of them for a script's own code.

The function mode sees each call that Python makes, and finds out whether it is on `cuda`. If so the dispatch
mode is on for that call alone, and runs each of its operators as a GPU would.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from tilesim import _session
from tilesim._comparisons import history
from tilesim._patches import original, patch
from tilesim._torch import aftermath, marks, memory, recording, refusals

Function = Callable[..., Any]
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Handler = Callable[[Function, Arguments, Keywords], Any]

_C = torch._C
_Tensor = torch.Tensor
_PLAIN_DISPATCH = _C._disabled_torch_dispatch_impl
_BUILT_IN = (type(torch.add), type(_Tensor.add), type(_Tensor.__getitem__))
_ALIKE = {"getitem", "setitem", "to", "float", "half", "bfloat16", "double", "long", "int", "bool", "item"}
_NEVER_COMPUTING = {
    _Tensor.data_ptr,
    _Tensor.split,
    _Tensor.chunk,
    _Tensor.unbind,
    *(getattr(_Tensor, name).__get__ for name in ("T", "mT", "device", "is_cuda", "grad")),
}
_RESIZING = {"resize_", "resize_as_", "set_"}

# By Python function, what to do in place of `compute`.
HANDLERS: dict[Any, Handler] = {}
# By an operator's name, such as "aten::mm", how a GPU differs from the CPU's kernel.
KERNELS: dict[str, Handler] = {}
# Each may take an operator, and the handler so far, and return a handler that does more.
ADAPTERS: list[Callable[[Any, Handler], Handler]] = []
# By namespace and overload, what the script has registered for CUDA. Each gives None once it is withdrawn.
OVERRIDES: dict[str, dict[str, list[Callable[[], Function | None]]]] = {}


def unchanged(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    return function(*args, **kwargs)


def _decompose(op: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Without autograd, as in inference mode, an operator that is made of others arrives whole."""
    return _dispatching(functools.partial(op._op_dk, _C.DispatchKey.CompositeImplicitAutograd), args, kwargs)


@functools.cache
def _handler_of(op: Any) -> Handler:
    if not _C._dispatch_has_kernel(op.name()):
        return unchanged
    has_kernel = functools.partial(_C._dispatch_has_kernel_for_dispatch_key, op.name())
    if has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU"):
        return _decompose
    handler = KERNELS.get(op._schema.name, unchanged)
    for adapt in ADAPTERS:
        handler = adapt(op, handler)
    return handler


@functools.cache
def makes_tensors(op: Any) -> bool:
    """`lift_fresh` hands over one that was made from Python's data."""
    return op._opname == "lift_fresh" or all(result.alias_info is None for result in op._schema.returns)


def _run_operator(op: Any, args: Arguments, kwargs: Keywords) -> Any:
    for find in reversed(OVERRIDES.get(op.namespace, {}).get(op._name, ())):
        if kernel := find():
            if "device" in kwargs and marks.is_cuda_device(kwargs["device"]):
                kwargs = {**kwargs, "device": marks.CUDA}
            with as_script():
                return kernel(*args, **kwargs)
    try:
        result = _handler_of(op)(op, args, kwargs)
    except RuntimeError as error:
        if "not resizable" not in str(error) or not memory.make_resizable((*args, *kwargs.values())):
            raise
        result = _handler_of(op)(op, args, kwargs)
    return marks.mark(result) if makes_tensors(op) else result


def _leave_to_subclass(kinds: list[Any], op: Any, args: Arguments, kwargs: Keywords) -> Any:
    if any(issubclass(kind, marks.TRACED) for kind in kinds):
        # A script's mode may have turned a fake mode on, above which ours then lies.
        return op(*args, **kwargs) if marks.is_faking() else NotImplemented
    with as_script():
        results = (kind.__torch_dispatch__(op, tuple(kinds), args, kwargs) for kind in kinds)
        return next((result for result in results if result is not NotImplemented), NotImplemented)


class Operators(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """That would import Dynamo, which takes seconds. `compiling` keeps it out of these frames."""
        return False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: Arguments = (), kwargs: Any = None) -> Any:
        if subclasses := [kind for kind in types if kind.__torch_dispatch__ is not _PLAIN_DISPATCH]:
            return _leave_to_subclass(subclasses, op, args, kwargs or {})
        if not isinstance(op, torch._ops.OpOverload):
            return op(*args, **kwargs or {})
        return self.run(op, args, kwargs or {})

    def run(self, op: Any, args: Arguments, kwargs: Keywords) -> Any:
        refusals.check_operator(op, args)
        return _run_operator(op, args, kwargs)


class _BackwardOperators(Operators):
    """Autograd's engine makes no Python calls, so here each operator's inputs decide."""

    def __init__(self, starts_on_cuda: bool) -> None:
        super().__init__()
        self._starts_on_cuda = starts_on_cuda

    def run(self, op: Any, args: Arguments, kwargs: Keywords) -> Any:
        if not _is_redirecting():  # within a call that a hook has made
            return op(*args, **kwargs)
        with _C.DisableTorchFunction():
            is_factory = "device" in kwargs and not any(isinstance(each, _Tensor) for each in args)
            if self._starts_on_cuda if is_factory else marks.any_marked(args, kwargs):
                return marks.mark(_run_operator(op, args, kwargs))
            return op(*args, **kwargs)


class Recorder(Operators):
    """Lies beneath all other modes, and adds what the CPU really runs to its tensors' history."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Arguments = (), kwargs: Any = None) -> Any:
        return recording.run(op, args, kwargs or {})


_FORWARD, _RECORDER = Operators(), Recorder()


def _is_one_operator(call: recording.Call, function: Function, args: Arguments) -> bool:
    """Whether the CPU alone would give the same. A GPU's products differ only in narrower types."""
    if call.is_product:
        is_wide = getattr(args[0], "dtype", None) in (torch.float32, torch.float64)
        return is_wide and _is_direct_path_open()
    return _may_go_direct(function)


def _recording(handler: Handler, function: Function, args: Arguments, kwargs: Keywords) -> Any:
    if _C._len_torch_dispatch_stack():
        if any(
            mode is _RECORDER or hasattr(mode, "_mode_key") for mode in _get_current_dispatch_mode_stack()
        ):
            return handler(function, args, kwargs)  # it is recorded already, or only traced
        return _beneath_other_modes(_RECORDER, handler, (function, args, kwargs), {})
    if function in _NEVER_COMPUTING or isinstance(function, torch._ops.HigherOrderOperator):
        return handler(function, args, kwargs)
    call = (
        recording.call_of(function) if handler is compute and args and type(function) in _BUILT_IN else None
    )
    if call and _is_one_operator(call, function, args) and not recording.needs_operators(call, args, kwargs):
        result = handler(function, args, kwargs)
        recording.note_call(call, args, kwargs, result)
        return result
    try:  # Ctrl-C arrives just after a call, so the push is within it
        _C._push_on_torch_dispatch_stack(_RECORDER)
        return handler(function, args, kwargs)
    finally:
        _C._pop_torch_dispatch_stack(None)


def _beneath_other_modes(mode: Operators, function: Function, args: Arguments, kwargs: Keywords) -> Any:
    """A script's own dispatch modes see the operators that it calls, and none of ours."""
    others = [
        each
        for each in _get_current_dispatch_mode_stack()
        if not hasattr(each, "_mode_key") and each is not _RECORDER
    ]
    for _ in others:
        _C._pop_torch_dispatch_stack(None)
    for each in (mode, *others):
        _C._push_on_torch_dispatch_stack(each)
    try:
        return function(*args, **kwargs)
    finally:
        for _ in (mode, *others):
            _C._pop_torch_dispatch_stack(None)
        for each in others:
            _C._push_on_torch_dispatch_stack(each)


def _run_higher_order(op: Any, args: Arguments, kwargs: Keywords) -> Any:
    """`cond`, `scan` and their like call a script's code. Calling `op` itself would come back here."""
    keys = torch._ops._compute_keyset(args, kwargs, op.non_fallthrough_keys)
    with as_script():
        return op.dispatch(keys.highestPriorityTypeId(), *args, **kwargs)


def _dispatching(function: Function, args: Arguments, kwargs: Keywords, mode: Operators = _FORWARD) -> Any:
    if isinstance(function, torch._ops.HigherOrderOperator):
        return _run_higher_order(function, args, kwargs)
    depth = _C._len_torch_dispatch_stack()
    if depth > 1 or (depth and _C._get_dispatch_stack_at(0) is not _RECORDER):
        if marks.is_faking():
            return function(*args, **kwargs)
        return _beneath_other_modes(mode, function, args, kwargs)
    try:
        _C._push_on_torch_dispatch_stack(mode)
        return function(*args, **kwargs)
    finally:
        _C._pop_torch_dispatch_stack(None)


def _under_autocast(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    """A tensor on a GPU would bring this key with it."""
    with _C._IncludeDispatchKeyGuard(_C.DispatchKey.AutocastCUDA):
        return _dispatching(function, args, kwargs)


@functools.cache
def _is_alike(name: str) -> bool:
    """Whether a built-in function is an operator that does the same on both devices."""
    name = name.strip("_") if name.startswith("__") else name
    if name in _ALIKE or name in _RESIZING or f"aten::{name}" in KERNELS or not hasattr(torch.ops.aten, name):
        return name in _ALIKE
    packet = getattr(torch.ops.aten, name)
    overloads = [getattr(packet, each) for each in packet.overloads()]
    if any(torch.Tag.nondeterministic_seeded in op.tags for op in overloads):
        return False
    return all(
        op.is_view or torch.Tag.pointwise in op.tags or _handler_of(op) is unchanged for op in overloads
    )


def _is_direct_path_open() -> bool:
    return "aten" not in OVERRIDES and _session.current.runs_ops_directly and not torch.is_autocast_enabled()


def _may_go_direct(function: Function) -> bool:
    """The fast path `direct-ops`: on plain tensors, such a call needs no dispatch mode."""
    return type(function) in _BUILT_IN and _is_alike(function.__name__) and _is_direct_path_open()


def on_cuda(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    if (
        _may_go_direct(function)
        and "out" not in kwargs
        and marks.are_plainly_marked((*args, *kwargs.values()))
    ):
        return function(*args, **kwargs)
    if torch.is_autocast_enabled():
        return _under_autocast(function, args, kwargs)
    return _dispatching(function, args, kwargs)


def run_recorded(function: Function, args: Arguments, kwargs: Keywords, run: Handler = unchanged) -> Any:
    """For code that makes no calls which the function mode sees."""
    if _session.current.keeps_history and not history.is_paused:
        return _recording(run, function, args, kwargs)
    return run(function, args, kwargs)


def run_backward(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    with as_script():
        run = functools.partial(_dispatching, mode=_BackwardOperators(marks.any_marked(args, kwargs)))
        return run_recorded(function, args, kwargs, run)


def create(function: Function, args: Arguments, kwargs: Keywords, run: Handler = on_cuda) -> Any:
    """For a call that names a device."""
    if not marks.is_cuda_device(kwargs["device"]) or marks.is_faking():
        return function(*args, **kwargs)
    refusals.check_ordinal(kwargs["device"])
    return marks.mark(run(function, args, {**kwargs, "device": marks.STAND_IN}))


def compute(function: Function, args: Arguments, kwargs: Keywords, run: Handler = on_cuda) -> Any:
    if kwargs:
        if kwargs.get("pin_memory"):
            return pin(compute(function, args, {**kwargs, "pin_memory": False}, run))
        if kwargs.get("generator") is not None:
            refusals.check_generator(args, kwargs)
        if kwargs.get("device") is not None:
            return create(function, args, kwargs, run)
    elif run is on_cuda and marks.are_marked_or_numbers(args) and _may_go_direct(function):
        return marks.mark(function(*args))
    if args and marks.is_marked(args[0]):
        return marks.mark(run(function, args, kwargs))
    if not marks.any_marked(args[1:], kwargs):
        return function(*args, **kwargs)
    first = marks.storage_of(args[0]) if args and isinstance(args[0], _Tensor) else None
    return marks.mark(run(function, args, kwargs), unless_stored_in=first)


def pin(tensor: Any) -> Any:
    if (storage := marks.storage_of(tensor)) is not None:
        storage._tilesim_pinned = True
    return tensor


def _has_own_functions(kind: type) -> bool:
    return (
        kind is not _Tensor
        and getattr(kind, "__torch_function__", None) is not _C._disabled_torch_function_impl
    )


class Redirection(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Function, types: Any, args: Arguments = (), kwargs: Any = None
    ) -> Any:
        if is_dynamo_compiling():  # it reads this function, and its tensors are fake
            return function(*args, **(kwargs or {}))
        handler = HANDLERS.get(function, compute)
        if types and any(map(_has_own_functions, types)) and _C._is_torch_function_enabled():
            function = _by_subclass(function)
        if _session.current.keeps_history and handler is not unchanged and not history.is_paused:
            result = _recording(handler, function, args, kwargs or {})
        else:
            result = handler(function, args, kwargs or {})
        if _session.current.follows_launches and handler is not unchanged:
            aftermath.note_call(function, args, result)
        return result


class _Deferring(Redirection):
    """Leaves one call to a subclass, and redirects those that it makes, or that read its arguments."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self._awaited: Function | None = function

    def __torch_function__(
        self, function: Function, types: Any, args: Arguments = (), kwargs: Any = None
    ) -> Any:
        if function != self._awaited:
            return super().__torch_function__(function, types, args, kwargs)
        self._awaited = None
        return NotImplemented


def _by_subclass(function: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        with _without_our_operators(), _Deferring(function):
            return function(*args, **kwargs)

    call.__name__ = getattr(function, "__name__", "")
    return call


def _is_redirecting() -> bool:
    return any(isinstance(mode, Redirection) for mode in torch.overrides._get_current_function_mode_stack())


@contextlib.contextmanager
def _without_our_operators() -> Iterator[None]:
    ours = []
    while (depth := _C._len_torch_dispatch_stack()) and isinstance(
        _C._get_dispatch_stack_at(depth - 1), Operators
    ):
        ours.append(_C._pop_torch_dispatch_stack(None))
    try:
        yield
    finally:
        for mode in reversed(ours):
            _C._push_on_torch_dispatch_stack(mode)


@contextlib.contextmanager
def as_script() -> Iterator[None]:
    """For a script's code that PyTorch calls within a redirected call, where the function mode is off."""
    with (
        _without_our_operators(),
        _C._EnableTorchFunction() if _C._is_torch_function_all_disabled() else contextlib.nullcontext(),
        contextlib.nullcontext() if _is_redirecting() else Redirection(),
    ):
        yield


def run_as_script(owner: Any, name: str) -> None:
    patch(owner, name, as_script()(original(owner, name)))
