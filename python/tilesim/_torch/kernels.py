"""Where PyTorch's operators for CUDA differ from those for the CPU, which run in their place."""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from tilesim._torch import modes, refusals
from tilesim._torch.modes import Arguments, Handler, Keywords

_Tensor = torch.Tensor
_NARROW = (torch.float16, torch.bfloat16)
_FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
_SMALL_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32)


def _written(op: Any, args: Arguments, kwargs: Keywords) -> list[Any]:
    given = {**dict(zip((each.name for each in op._schema.arguments), args, strict=False)), **kwargs}
    return [given[each.name] for each in op._schema.arguments if each.alias_info and each.alias_info.is_write]


def _run_as(wide: Any, narrow: Any, op: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Runs `op` with tensors of type `wide` in place of those of `narrow`."""

    def convert(values: Any, source: Any, target: Any) -> Any:
        return tree_map_only(_Tensor, lambda x: x.to(target) if x.dtype == source else x, values)

    wide_args, wide_kwargs = convert((args, kwargs), narrow, wide)
    wide_args = tuple(wide if each is narrow else each for each in wide_args)
    result = op(*wide_args, **wide_kwargs)
    outputs = _written(op, args, kwargs)
    for output, value in zip(outputs, _written(op, wide_args, wide_kwargs), strict=True):
        (output if output.shape == value.shape else output.resize_(value.shape)).copy_(value)
    if modes.makes_tensors(op):
        return convert(result, wide, narrow)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _reduce(op: Any, args: Arguments, kwargs: Keywords) -> Any:
    if args[0].dtype not in _NARROW:
        return op(*args, **kwargs)
    return _run_as(torch.float32, args[0].dtype, op, args, kwargs)


def _normalize(op: Any, args: Arguments, kwargs: Keywords) -> Any:
    """The statistics that follow the result stay in float32."""
    if args[0].dtype not in _NARROW or kwargs:
        return op(*args, **kwargs)
    result, *statistics = op(*tree_map_only(_Tensor, _Tensor.float, args))
    return result.to(args[0].dtype), *statistics


def _multiply(op: Any, args: Arguments, kwargs: Keywords) -> Any:
    if op._overloadname.startswith("dtype"):
        return _multiply_into_type(op, args, kwargs)
    if args[0].dtype in _NARROW and all(x.dtype == args[0].dtype for x in args if isinstance(x, _Tensor)):
        return _run_as(torch.float32, args[0].dtype, op, args, kwargs)
    return op(*args, **kwargs)


def _multiply_into_type(op: Any, args: Arguments, kwargs: Keywords) -> Any:
    *operands, dtype = args
    options = {name: value for name, value in kwargs.items() if name != "out"}
    result = op.overloadpacket.default(*(x.float() for x in operands), **options).to(dtype)
    return kwargs["out"].resize_(result.shape).copy_(result) if "out" in kwargs else result


def _softmax(op: Any, args: Arguments, kwargs: Keywords) -> Any:
    tensor, axis, gives_float32 = args
    return op(tensor.float(), axis, False, **kwargs) if gives_float32 else _reduce(op, args, kwargs)


def _also_for(dtypes: tuple[Any, ...], wide: Any) -> Handler:
    def run(op: Any, args: Arguments, kwargs: Keywords) -> Any:
        return (
            _run_as(wide, args[0].dtype, op, args, kwargs) if args[0].dtype in dtypes else op(*args, **kwargs)
        )

    return run


_HANDLERS: dict[str, Handler] = {
    # A GPU adds these up in float32. The CPU does not, or is slow.
    refusals.PRODUCTS: _multiply,
    "_softmax _log_softmax": _softmax,
    "_softmax_backward_data _log_softmax_backward_data nll_loss_forward": _reduce,
    "native_layer_norm_backward native_group_norm native_group_norm_backward": _reduce,
    "native_layer_norm": _normalize,
    # CUDA has these for types that the CPU lacks.
    "avg_pool3d avg_pool3d_backward rrelu_with_noise multi_margin_loss multi_margin_loss_backward": _reduce,
    "multilabel_margin_loss_forward multilabel_margin_loss_backward": _reduce,
    "gather scatter scatter_ count_nonzero pixel_shuffle pixel_unshuffle": _also_for(_FLOAT8, torch.float32),
    "histc": _also_for((*_SMALL_INTEGERS, torch.int64), torch.float64),
    "max_unpool2d max_unpool3d": _also_for(_SMALL_INTEGERS, torch.float64),
    "trace": _also_for((torch.bool,), torch.uint8),
}


def install() -> None:
    for names, handler in _HANDLERS.items():
        modes.KERNELS.update({f"aten::{name}": handler for name in names.split()})
