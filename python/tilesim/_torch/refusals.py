"""Calls that work here and that CUDA refuses. Each is a finding, and then runs."""

import functools
from typing import Any

import torch
import torch.utils._device

from tilesim import _session
from tilesim._patches import patch
from tilesim._torch import marks

_Tensor = torch.Tensor
PRODUCTS = "mm bmm addmm addmm_ baddbmm baddbmm_ addbmm mv addmv dot vdot convolution convolution_backward"
# Beside these and the pointwise ones, an operator may rightly take some arguments on the CPU.
_ON_ONE_DEVICE = f"""{PRODUCTS} cat stack equal allclose masked_fill_ masked_select index_select
    index_add index_add_ gather scatter scatter_ scatter_add scatter_add_ embedding nll_loss_forward
    native_layer_norm"""
_NAMES_OF_PRODUCTS = frozenset(PRODUCTS.split())


def report(text: str, is_error: bool = True) -> None:
    _session.current.report("device", text, [_session.place_of_caller()], is_error=is_error)


def check_ordinal(device: Any) -> None:
    if index := device if isinstance(device, int) else torch.device(device).index:
        report(
            f"there is no `cuda:{index}` on a machine with one GPU, so it stands for `cuda:0`", is_error=False
        )


def check_generator(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    has, device = kwargs["generator"].device.type, kwargs.get("device") or torch.utils._device.CURRENT_DEVICE
    tensors = [each for each in (*args, kwargs.get("out")) if isinstance(each, _Tensor)]
    if tensors and kwargs.get("device") is None:
        is_on_cuda = any(marks.is_marked(each) or each.is_cuda for each in tensors)
    else:
        is_on_cuda = marks.is_cuda_device(device)
    if is_on_cuda != (has == "cuda"):
        report(f"a generator for `{has}` cannot draw numbers on another device")


def _is_on_cpu(value: Any) -> bool:
    """A tensor with no dimensions may stand for a number."""
    if isinstance(value, list | tuple):
        return any(map(_is_on_cpu, value))
    return isinstance(value, _Tensor) and not marks.is_marked(value) and value.dim() > 0 and value.is_cpu


def _are_integers(operands: tuple[Any, ...]) -> bool:
    """An empty product needs no kernel."""
    tensors = (each for each in operands if isinstance(each, _Tensor))
    return all(not (each.is_floating_point() or each.is_complex()) and each.numel() for each in tensors)


@functools.cache
def _needs_one_device(op: Any) -> bool:
    return op.namespace == "aten" and (torch.Tag.pointwise in op.tags or op._opname in _ON_ONE_DEVICE.split())


def check_operator(op: Any, args: tuple[Any, ...]) -> None:
    name = op._opname
    if _needs_one_device(op):
        is_mixed = _is_on_cpu(args) and marks.any_marked(args, {})
    elif name in ("index", "index_put", "index_put_"):
        is_mixed = marks.is_marked(args[1]) if _is_on_cpu(args[0]) else _is_on_cpu(args[2:])
    else:
        return
    if is_mixed:
        report(f"`{name}` is given tensors on `cuda` and on the CPU, which CUDA refuses")
    elif name in _NAMES_OF_PRODUCTS and _are_integers(args):
        report(f"CUDA has no `{name}` for {args[0].dtype}")


def adapt_comparisons() -> None:
    from torch.testing._comparison import TensorLikePair

    def compare_attributes(pair: Any, actual: Any, expected: Any) -> None:
        if pair.check_device and marks.is_marked(actual) != marks.is_marked(expected):
            report("a tensor on `cuda` is compared with one on the CPU, which fails on a GPU")
            pair.check_device = False
        compare(pair, actual, expected)

    compare = patch(TensorLikePair, "_compare_attributes", compare_attributes)
