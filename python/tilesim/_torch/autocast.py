"""Autocast for `cuda`. Its switches are PyTorch's own, but its casts pass over tensors in host memory."""

import functools
import warnings
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from tilesim._patches import patch
from tilesim._torch import marks
from tilesim._torch.modes import Arguments, Function, Handler, Keywords

_C = torch._C
_KEY = _C.DispatchKey.AutocastCUDA
# The lists of ATen/autocast_mode.h.
_TO_NARROW = """_convolution _convolution.deprecated conv1d conv2d conv3d conv_tbc conv_transpose1d
    conv_transpose2d.input conv_transpose3d.input convolution prelu addmm addmv addr matmul einsum mm mv
    linalg_vecdot linear addbmm baddbmm bmm chain_matmul linalg_multi_dot _thnn_fused_lstm_cell
    _thnn_fused_gru_cell lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell _scaled_dot_product_flash_attention
    scaled_dot_product_attention"""
_TO_FLOAT32 = """acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan
    pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar softplus layer_norm native_layer_norm rms_norm group_norm
    frobenius_norm.dim nuclear_norm nuclear_norm.dim cosine_similarity poisson_nll_loss cosine_embedding_loss
    nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss smooth_l1_loss huber_loss mse_loss
    margin_ranking_loss multilabel_margin_loss soft_margin_loss triplet_margin_loss multi_margin_loss
    binary_cross_entropy_with_logits dist pdist cdist renorm logsumexp upsample_nearest1d
    _upsample_nearest_exact1d upsample_nearest2d _upsample_nearest_exact2d upsample_nearest3d
    _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d _upsample_bilinear2d_aa
    upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa norm.Scalar norm.ScalarOpt_dim
    linalg_matrix_sqrth"""
_TO_FLOAT32_UNLESS_TOLD = """prod prod.dim_int softmax.int log_softmax.int cumprod cumsum linalg_vector_norm
    linalg_matrix_norm linalg_matrix_norm.str_ord sum sum.dim_IntList"""
_TO_WIDEST = "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"


def _is_eligible(value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or not (marks.is_marked(value) or value.is_cuda):
        return False
    return bool(value.is_floating_point() and value.dtype != torch.float64)


def _cast(values: Any, dtype: Any) -> Any:
    return tree_map_only(torch.Tensor, lambda x: x.to(dtype) if _is_eligible(x) else x, values)


def _to_narrow(op: Function, args: Arguments, kwargs: Keywords) -> Any:
    dtype = torch.get_autocast_dtype("cuda")
    return op(*_cast(args, dtype), **_cast(kwargs, dtype))


def _to_float32(op: Function, args: Arguments, kwargs: Keywords) -> Any:
    return op(*_cast(args, torch.float32), **_cast(kwargs, torch.float32))


def _to_float32_unless_told(op: Function, args: Arguments, kwargs: Keywords) -> Any:
    if any(isinstance(each, torch.dtype) for each in (*args, *kwargs.values())) or not _is_eligible(args[0]):
        return op(*args, **kwargs)
    return op(*args, **{**kwargs, "dtype": torch.float32})


def _to_widest(op: Function, args: Arguments, kwargs: Keywords) -> Any:
    is_wide = any(_is_eligible(each) and each.dtype == torch.float32 for each in tree_leaves((args, kwargs)))
    return (_to_float32 if is_wide else _to_narrow)(op, args, kwargs)


POLICIES: dict[str, Handler] = {
    **dict.fromkeys(_TO_NARROW.split(), _to_narrow),
    **dict.fromkeys(_TO_FLOAT32.split(), _to_float32),
    **dict.fromkeys(_TO_FLOAT32_UNLESS_TOLD.split(), _to_float32_unless_told),
    **dict.fromkeys(_TO_WIDEST.split(), _to_widest),
}


def _apply(policy: Handler, op: Function, *args: Any, **kwargs: Any) -> Any:
    with _C._ExcludeDispatchKeyGuard(_C.DispatchKeySet(_KEY)), _C.DisableTorchFunction():
        return policy(op, args, kwargs)


@functools.cache
def _replace_casts() -> Any:
    """Returns the library, which must stay alive. It takes what this version of PyTorch casts."""
    library = torch.library.Library("aten", "IMPL", _KEY.name)
    listed = set(_C._dispatch_get_registrations_for_dispatch_key(_KEY.name))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of replacing a kernel
        for name, policy in POLICIES.items():
            if f"aten::{name}" in listed:
                packet, _, overload = name.partition(".")
                op = getattr(getattr(torch.ops.aten, packet), overload or "default")
                library.impl(name, functools.partial(_apply, policy, op))
    return library


def install() -> None:
    def set_enabled(*args: Any) -> None:
        enable(*args)
        if torch.is_autocast_enabled("cuda"):
            _replace_casts()

    enable = patch(torch, "set_autocast_enabled", set_enabled)
