"""CUDA's three kernels for attention compute one function, and so does the CPU's."""

from typing import Any

import torch
import torch.nn.attention

from tilesim._torch import marks, modes
from tilesim._torch.modes import Arguments, Function, Keywords

_aten = torch.ops.aten
_EFFICIENT_ROWS = 32  # that kernel pads its logsumexp to a multiple


def _by_name(op: Any, args: Arguments, kwargs: Keywords) -> Keywords:
    defaults = {each.name: each.default_value for each in op._schema.arguments}
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs


def _options(op: Any, given: Keywords) -> Keywords:
    query, key, bias, is_causal = given["query"], given["key"], given.get("attn_bias"), given["is_causal"]
    if is_causal and "flash" in op._opname:  # it lines the last query up with the last key
        rows, columns = query.shape[-2], key.shape[-2]
        bias, is_causal = query.new_full((rows, columns), -torch.inf).triu(columns - rows + 1), False
    return {
        "dropout_p": given["dropout_p"],
        "is_causal": is_causal,
        "attn_mask": bias,
        "scale": given["scale"],
    }


def _forward(op: Any, args: Arguments, kwargs: Keywords) -> Any:
    given = _by_name(op, args, kwargs)
    query, key, value = args[:3]
    out, sums = _aten._scaled_dot_product_flash_attention_for_cpu(query, key, value, **_options(op, given))
    seed, lengths = torch.zeros((), dtype=torch.int64), (None, None, query.shape[-2], key.shape[-2])
    if "efficient" in op._opname:
        return out, torch.nn.functional.pad(sums, (0, -sums.shape[-1] % _EFFICIENT_ROWS)), seed, seed.clone()
    return (
        out,
        sums[..., None] if "cudnn" in op._opname else sums,
        *lengths,
        seed,
        seed.clone(),
        out.new_empty(0),
    )


def _backward(op: Any, args: Arguments, kwargs: Keywords) -> Any:
    given = _by_name(op, args, kwargs)
    if given.get("grad_input_mask", [False])[-1]:
        raise NotImplementedError(f"tilesim has no gradient for the bias of `{op._opname}`")
    sums = given["logsumexp"].flatten(2)[..., : given["query"].shape[-2]]
    gradients = _aten._scaled_dot_product_flash_attention_for_cpu_backward(
        *args[:4], given["out"], sums, **_options(op, given)
    )
    return (*gradients, None) if "efficient" in op._opname else gradients


def _attend(function: Function, args: Arguments, kwargs: Keywords) -> Any:
    """A script may allow only back ends that the CPU lacks."""
    if torch.backends.cuda.math_sdp_enabled() or not marks.any_marked(args, kwargs):
        return modes.compute(function, args, kwargs)
    backends = torch.nn.attention.SDPBackend
    with torch.nn.attention.sdpa_kernel([backends.FLASH_ATTENTION, backends.MATH]):
        return modes.compute(function, args, kwargs)


def install() -> None:
    for kernel in ("flash", "efficient", "cudnn"):
        modes.KERNELS[f"aten::_scaled_dot_product_{kernel}_attention"] = _forward
        modes.KERNELS[f"aten::_scaled_dot_product_{kernel}_attention_backward"] = _backward
    modes.HANDLERS[torch.nn.functional.scaled_dot_product_attention] = _attend
