"""PyTorch's operators, as steps of a history. They are seen as the CPU runs them, beneath `cuda`."""

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes

from tilesim._comparisons import history
from tilesim._comparisons.history import Step, Version, View
from tilesim._torch.marks import PLAIN

_Tensor = torch.Tensor
_SEQUENCES = (list, tuple)
_OVERWRITING = {"aten::zero_", "aten::fill_", "aten::copy_"}
_SHARING = {"aten::_unsafe_view", "aten::_local_scalar_dense", "aten::equal", "aten::allclose"}
_VIEWS = {
    "getitem",
    "view",
    "reshape",
    "contiguous",
    "flatten",
    "transpose",
    "permute",
    "t",
    "detach",
    "expand",
    "squeeze",
    "unsqueeze",
}
_CASTS = {"half": torch.float16, "bfloat16": torch.bfloat16, "float": torch.float32, "double": torch.float64}
_REDUCTIONS = {"sum", "mean", "amax", "amin", "cumsum", "softmax", "tril", "triu"}
_PRODUCTS = {"matmul", "mm", "bmm"}
_SIMPLE = {int, float, bool, slice, type(None), type(...), torch.dtype}
_STRIDED = torch.strided
_ITEM = torch.ops.aten._local_scalar_dense.default
_LIBRARIES = {"torch", "tilesim", "contextlib"}


class Operator(Step):
    __slots__ = ("args", "kwargs", "op", "place", "results")
    op: Any
    args: list[Any]  # with views for tensors, as in `kwargs`
    kwargs: dict[str, Any]
    place: tuple[str, int]
    # For each new storage: which result shows it, that one's dtype, shape, strides and offset, and its size.
    results: list[tuple[int, Any, Any, Any, int, int]]

    def forget(self) -> None:
        super().forget()
        self.args, self.kwargs = [], {}


class _Schema(NamedTuple):
    written: tuple[tuple[int, str], ...]  # the position and name of each argument that it changes
    overwrites: bool  # without reading them
    is_random: bool
    takes_shape: bool  # and not the values, of its first argument
    dropout: int | None  # the position of the argument that, when 0, makes it repeatable


@functools.cache
def _schema_of(op: Any) -> _Schema | None:
    """None if it computes no values. Another library's operator has its own kernels, which may be seen."""
    if (
        not isinstance(op, torch._ops.OpOverload)
        or op.namespace != "aten"
        or not torch._C._dispatch_has_kernel(op.name())
    ):
        return None
    schema = op._schema
    # Beneath autograd, `to` and `reshape` arrive whole, and may copy.
    may_copy = torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CompositeImplicitAutograd")
    if (
        (op.is_view and not may_copy)
        or torch.Tag.inplace_view in op.tags
        or "empty" in schema.name
        or schema.name in _SHARING
    ):
        return None
    names = [each.name for each in schema.arguments]
    written = [
        (place, each)
        for place, each in enumerate(schema.arguments)
        if each.alias_info and each.alias_info.is_write
    ]
    return _Schema(
        tuple((place, each.name) for place, each in written),
        schema.name in _OVERWRITING or all(each.is_out for _, each in written),
        torch.Tag.nondeterministic_seeded in op.tags,
        schema.name.endswith("_like") or schema.name.startswith("aten::new_"),
        names.index("dropout_p") if "dropout_p" in names else None,
    )


@dataclass(frozen=True)
class Call:
    """A built-in function that is one operator, and changes nothing. It stands in for that operator."""

    function: Callable[..., Any]
    _opname: str
    tags: tuple[Any, ...]
    is_view: bool = False  # unless it has to copy
    more_args: tuple[Any, ...] = ()
    is_product: bool = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


@functools.cache
def call_of(function: Any) -> Call | None:
    name = function.__name__.strip("_") if function.__name__.startswith("__") else function.__name__
    if name in _VIEWS:
        return Call(function, "index" if name == "getitem" else "clone", (), True)
    if name in _CASTS:  # its dtype must be an argument for float64 to replace it
        return Call(_Tensor.to, "_to_copy", (), more_args=(_CASTS[name],))
    if name in _PRODUCTS:
        return Call(function, name, (), is_product=True)
    packet = getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, each) for each in packet.overloads()] if packet and name[-1] != "_" else []
    is_pointwise = any(torch.Tag.pointwise in op.tags and not _is_irregular(op) for op in overloads)
    if any(len(op._schema.returns) > 1 for op in overloads):  # as `max` has
        return None
    tags = (torch.Tag.pointwise,) * is_pointwise
    return Call(function, name, tags) if is_pointwise or name in _REDUCTIONS else None


def _is_irregular(op: Any) -> bool:
    schema = _schema_of(op)
    return not schema or schema.is_random or schema.takes_shape


class _UnusualTensorError(Exception):
    """It is sparse, of a subclass, or otherwise more than a view of host memory."""


def is_plain(tensor: Any) -> bool:
    return (
        type(tensor) in PLAIN
        and tensor.is_cpu
        and tensor.layout is _STRIDED
        and not (tensor.is_nested or tensor.is_quantized)
    )


def _with_views(values: Any, inputs: list[View], blank: dict[int, Version] | None) -> list[Any]:
    replaced = []
    for value in values:
        if isinstance(value, _Tensor):
            if not is_plain(value):
                raise _UnusualTensorError
            if blank and id(value) in blank:
                value = View(
                    blank[id(value)], None, value.dtype, value.shape, value.stride(), value.storage_offset()
                )
            else:
                value = history.view_of(value, value.untyped_storage())
            inputs.append(value)
        elif (
            type(value) in _SEQUENCES and value and (type(value[0]) is not int or type(value[-1]) is not int)
        ):
            value = type(value)(_with_views(value, inputs, blank))
        replaced.append(value)
    return replaced


def _targets(schema: _Schema, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    targets: list[Any] = []
    for place, name in schema.written:
        value: Any = args[place] if place < len(args) else kwargs.get(name)
        targets += value if type(value) in _SEQUENCES else [value]
    return [each for each in targets if each is not None and is_plain(each)]


def _blank_versions(schema: _Schema, targets: list[Any], operands: list[Any]) -> dict[int, Version]:
    """By the id of each tensor whose old values do not matter."""
    blank = {}
    for target in targets:
        storage = target.untyped_storage()
        is_fresh = hasattr(storage, "_tilesim_unwritten") and not hasattr(storage, "_tilesim_version")
        is_whole = schema.overwrites and target.nbytes == storage.nbytes()
        if (is_fresh or is_whole) and sum(each is target for each in operands) == 1:
            blank[id(target)] = Version(storage.nbytes())
    if schema.takes_shape and is_plain(operands[0]):
        blank[id(operands[0])] = Version(operands[0].untyped_storage().nbytes())
    return blank


@functools.cache
def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _begin(op: Any, args: Any, kwargs: dict[str, Any], blank: dict[int, Version] | None) -> Operator | None:
    step = Operator(1)
    try:
        step.args = _with_views(args, step.inputs, blank)
        step.kwargs = kwargs and dict(
            zip(kwargs, _with_views(kwargs.values(), step.inputs, blank), strict=True)
        )
    except _UnusualTensorError:
        return None
    frame = sys._getframe(3)
    while frame.f_back and _is_library(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    step.op, step.place, step.results = op, (frame.f_code.co_filename, frame.f_lineno), []
    return step


def _follows_kernel(step: Operator) -> bool:
    for view in step.inputs:  # noqa: SIM110 (a generator takes thrice as long)
        if view.version.from_kernel:
            return True
    return False


def _note_result(step: Operator, place: int, tensor: Any, storage: Any) -> None:
    version = storage._tilesim_version = Version(storage.nbytes(), step, _follows_kernel(step))
    step.outputs.append(weakref.ref(version))
    step.results.append(
        (place, tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset(), version.size)
    )


def _is_repeatable(schema: _Schema, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if not schema.is_random or schema.dropout is None:
        return not schema.is_random
    return not (args[schema.dropout] if schema.dropout < len(args) else kwargs.get("dropout_p"))


def _run_changing(
    op: Any, schema: _Schema, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, Operator | None]:
    targets = _targets(schema, args, kwargs)
    blank = _blank_versions(schema, targets, [*args, *kwargs.values()])
    step = _begin(op, args, kwargs, blank) if _is_repeatable(schema, args, kwargs) else None
    storages = [target.untyped_storage() for target in targets]
    olds = [getattr(storage, "_tilesim_version", None) for storage in storages]
    for old in filter(None, olds):
        history.release(old)
    result = op(*args, **kwargs)
    for target, storage, old in zip(targets, storages, olds, strict=True):
        storage._tilesim_version = new = Version(storage.nbytes())
        if step and (old := blank.get(id(target), old)) and old.size == new.size:
            new.step, new.from_kernel = step, _follows_kernel(step)
            step.written.append(old)
            step.outputs.append(weakref.ref(new))
    if schema.is_random and is_plain(result) and not step:
        operands = [each for each in args[schema.takes_shape or bool(targets) :] if isinstance(each, _Tensor)]
        storage = result.untyped_storage()
        storage._tilesim_version = Version(storage.nbytes())
        storage._tilesim_version.is_drawn = not operands
    return result, step


def run(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    schema = _schema_of(op)
    if schema is None or history.is_paused:
        if op is _ITEM and not history.is_paused and args[0].dtype in (torch.float16, torch.bfloat16):
            history.note_narrow_item()
        return op(*args, **kwargs)
    with torch._C.DisableTorchFunction():
        if schema.written or schema.takes_shape or schema.is_random:
            result, step = _run_changing(op, schema, args, kwargs)
        else:
            step = _begin(op, args, kwargs, None)
            result = op(*args, **kwargs)
        for place, tensor in (
            enumerate(result if isinstance(result, _SEQUENCES) else (result,)) if step else ()
        ):
            if (
                step
                and is_plain(tensor)
                and not hasattr(storage := tensor.untyped_storage(), "_tilesim_version")
            ):
                _note_result(step, place, tensor, storage)
    return result


def needs_operators(call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Autograd may save what a call makes on its way, and it takes the operators to see that."""
    for value in args:
        if type(value) is _Tensor:
            if value.requires_grad and not call.is_view:
                return True
        elif type(value) not in _SIMPLE and not (
            type(value) is tuple and _SIMPLE.issuperset(map(type, value))
        ):
            return True
    return bool(kwargs) and not _SIMPLE.issuperset(map(type, kwargs.values()))


def note_call(call: Call, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
    """The plain twin of this is `run`, for each operator of the call."""
    if type(result) is not _Tensor or not is_plain(result):
        return
    storage = result.untyped_storage()
    if hasattr(storage, "_tilesim_version") or (
        type(args[0]) is _Tensor and storage is args[0].untyped_storage()
    ):
        return
    if step := _begin(call, args + call.more_args, kwargs, None):
        _note_result(step, 0, result, storage)


def note_export(tensor: Any) -> None:
    """It is going to NumPy."""
    with torch._C.DisableTorchFunction():
        view = history.view_of(tensor, tensor.untyped_storage()) if is_plain(tensor) else None
    if view and view.version.from_kernel and not history.is_paused:
        history.recent.append(view)


@contextlib.contextmanager
def out_of_sight() -> Iterator[None]:
    """Nothing of the script's, such as autocast or a default device, bears on a replay."""
    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableAutocast(),
        torch.no_grad(),
        _disable_current_modes(),
    ):
        yield
