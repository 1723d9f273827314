"""Published kernel libraries against PyTorch, forward and backward. An absent library is skipped."""

import pytest
import torch
import torch.nn.functional as F

from support import TRITON_VERSION

pytestmark = pytest.mark.filterwarnings("ignore")


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, device="cuda", dtype=dtype)


def outputs_and_gradients(function, inputs):
    """Some libraries work in place, so each side has its own copies."""
    leaves = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
    outputs = function(*(x.clone() for x in leaves))
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    results = [output.detach().clone() for output in outputs]
    torch.manual_seed(1)
    torch.autograd.backward(outputs, [normal(*output.shape).to(output.dtype) for output in outputs])
    return results + [x.grad for x in leaves if x.requires_grad]


def assert_matches(function, reference, inputs, tolerance):
    results, expected = outputs_and_gradients(function, inputs), outputs_and_gradients(reference, inputs)
    errors = [
        float((a.double() - b).norm() / b.double().norm()) for a, b in zip(results, expected, strict=True)
    ]
    assert all(error <= tolerance for error in errors), errors


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def rms_norm(x, weight):
    return F.rms_norm(x, weight.shape, weight, 1e-6)


def rope(q, k, cos, sin):
    return tuple(x * cos + torch.cat([-x[..., 16:], x[..., :16]], -1) * sin for x in (q, k))


def sparsemax(x):
    ordered = x.sort(-1, descending=True).values
    thresholds = (ordered.cumsum(-1) - 1) / torch.arange(1, x.shape[-1] + 1, device=x.device)
    return (x - thresholds.max(-1, keepdim=True).values).relu()


def jensen_shannon(log_q, log_p):
    log_mean = ((log_q.exp() + log_p.exp()) / 2).log()
    return sum((side.exp() * (side - log_mean)).sum() for side in (log_q, log_p)) / (2 * len(log_q))


def liger_cases(liger):
    """Each has the library's function, a reference and inputs."""
    x, y, weight, bias = normal(12, 100), normal(12, 100), normal(100), normal(100)
    labels = torch.randint(50, (12,), device="cuda")
    labels[3] = -100
    angles = normal(1, 10, 16).repeat(1, 1, 2)
    cos, sin, p = angles.cos(), angles.sin(), y.softmax(-1)
    return {
        "rms_norm": (lambda x, w: liger.liger_rms_norm(x, w, 1e-6), rms_norm, [x, weight]),
        "fused_add_rms_norm": (
            lambda x, r, w: liger.liger_fused_add_rms_norm(x, r, w, 1e-6),
            lambda x, r, w: (rms_norm(x + r, w), x + r),
            [x, y, weight],
        ),
        "layer_norm": (
            lambda x, w, b: liger.liger_layer_norm(x, w, b, 1e-5),
            lambda x, w, b: F.layer_norm(x, (100,), w, b),
            [x, weight, bias],
        ),
        "group_norm": (
            lambda x, w, b: liger.liger_group_norm(x, w, b, 6, 3, 1e-5),
            lambda x, w, b: F.group_norm(x, 3, w, b),
            [normal(2, 6, 32), normal(6), normal(6)],
        ),
        "swiglu": (liger.liger_swiglu, lambda a, b: F.silu(a) * b, [x, y]),
        "geglu": (liger.liger_geglu, lambda a, b: F.gelu(a, approximate="tanh") * b, [x, y]),
        "softmax": (liger.liger_softmax, lambda x: x.softmax(-1), [x]),
        "sparsemax": (liger.liger_sparsemax, sparsemax, [x]),
        "dyt": (liger.liger_dyt, lambda x, a, w, b: (a * x).tanh() * w + b, [x, normal(1), weight, bias]),
        "rope": (
            lambda q, k: liger.liger_rope(q, k, cos, sin),
            lambda q, k: rope(q, k, cos, sin),
            [normal(2, 4, 10, 32), normal(2, 2, 10, 32)],
        ),
        "cross_entropy": (
            lambda x, y: liger.liger_cross_entropy(x, y, label_smoothing=0.1),
            lambda x, y: F.cross_entropy(x, y, label_smoothing=0.1),
            [x, labels],
        ),
        "fused_linear_cross_entropy": (
            liger.liger_fused_linear_cross_entropy,
            lambda x, w, y: F.cross_entropy(x @ w.T, y),
            [x, normal(50, 100) / 10, labels],
        ),
        "kl_div": (
            lambda x: liger.liger_kl_div(x, p, reduction="batchmean"),
            lambda x: F.kl_div(x, p, reduction="batchmean"),
            [x.log_softmax(-1)],
        ),
        "jsd": (
            lambda x: liger.liger_jsd(x, p.log()),
            lambda x: jensen_shannon(x, p.log()),
            [x.log_softmax(-1)],
        ),
        "tvd": (
            lambda x: liger.liger_tvd(x, p, reduction="sum"),
            lambda x: (x - p).abs().sum() / 2,
            [x.softmax(-1)],
        ),
    }


@pytest.mark.parametrize(
    "name",
    [
        *[
            "rms_norm",
            "fused_add_rms_norm",
            "layer_norm",
            "group_norm",
            "swiglu",
            "geglu",
            "softmax",
            "sparsemax",
        ],
        *["dyt", "rope", "cross_entropy", "fused_linear_cross_entropy", "kl_div", "jsd", "tvd"],
    ],
)
def test_liger(name):
    liger = pytest.importorskip("liger_kernel.transformers.functional")
    assert_matches(*liger_cases(liger)[name], tolerance=2e-5)


def linear_attention(q, k, v, log_decay, beta=None):
    """One step at a time. Tensors are [batch, time, head, feature]. With `beta` it is the delta rule."""
    state, outputs = q.new_zeros(q.shape[0], q.shape[2], q.shape[3], v.shape[3]), []
    for t in range(q.shape[1]):
        state = state * log_decay[:, t].exp()[..., None]
        value = v[:, t]
        if beta is not None:
            value = beta[:, t, :, None] * (value - (k[:, t, :, :, None] * state).sum(-2))
        state = state + k[:, t, :, :, None] * value[..., None, :]
        outputs.append((q[:, t, :, :, None] * state).sum(-2))
    return torch.stack(outputs, 1) * q.shape[3] ** -0.5


def fla_cases():
    """Each has a reference and inputs."""
    q, k, v = normal(1, 80, 2, 32), F.normalize(normal(1, 80, 2, 32), dim=-1), normal(1, 80, 2, 32)
    gates, beta = F.logsigmoid(normal(1, 80, 2, 32)) / 8, normal(1, 80, 2).sigmoid()
    fixed = (1 - 2 ** (-5.0 - torch.arange(2, device="cuda"))).log()[:, None].expand(1, 80, 2, 1)
    return {
        "retention": (lambda q, k, v: linear_attention(q, k, v, fixed), [q, k, v]),
        "gla": (linear_attention, [q, k, v, gates]),
        "simple_gla": (lambda q, k, v, g: linear_attention(q, k, v, g[..., None]), [q, k, v, gates[..., 0]]),
        "gated_delta_rule": (
            lambda q, k, v, g, beta: linear_attention(q, k, v, g[..., None], beta),
            [q, k, v, gates[..., 0], beta],
        ),
    }


@pytest.mark.parametrize(
    ("form", "name"),
    [
        *[(form, "retention") for form in ("chunk", "fused_recurrent", "fused_chunk", "parallel")],
        *[("chunk", name) for name in ("gla", "simple_gla", "gated_delta_rule")],
        ("fused_recurrent", "gla"),
    ],
)
def test_flash_linear_attention(form, name):
    function = getattr(pytest.importorskip(f"fla.ops.{name}"), f"{form}_{name}")
    if form == "chunk" and name in ("simple_gla", "gated_delta_rule") and TRITON_VERSION < (3, 8):
        pytest.skip("the library refuses this op on an H100 with this Triton")
    tolerance = 1e-5 if form == "fused_recurrent" else 5e-3  # the others have tf32 dots
    assert_matches(lambda *inputs: function(*inputs)[0], *fla_cases()[name], tolerance)


def test_lightning_attention():
    function = pytest.importorskip("lightning_attn.ops").lightning_attn_func
    slopes = torch.tensor([0.1, 0.02], device="cuda")

    def reference(*inputs):
        q, k, v = (x.transpose(1, 2) for x in inputs)
        return linear_attention(q, k, v, -slopes[:, None].expand(1, 128, 2, 1)).transpose(1, 2) * 8

    inputs = [normal(1, 2, 128, 64) for _ in range(3)]
    assert_matches(lambda q, k, v: function(q, k, v, slopes[:, None, None]), reference, inputs, 5e-3)
