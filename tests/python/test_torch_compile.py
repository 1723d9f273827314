"""`torch.compile` runs the Triton kernels that Inductor writes."""

import runpy

import pytest
import tilesim
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention.flex_attention import create_block_mask, flex_attention


@pytest.fixture
def launches():
    names = []

    def note(about):
        names.append(about.get()["name"])

    triton.knobs.runtime.launch_enter_hook.add(note)
    yield names
    triton.knobs.runtime.launch_enter_hook.remove(note)


def normal(*shape):
    return torch.randn(shape, device="cuda")


def assert_compiles_to_the_same(function, *inputs, **options):
    torch.testing.assert_close(
        torch.compile(function, **options)(*inputs), function(*inputs), rtol=1e-4, atol=1e-4
    )


PROGRAMS = {
    "gelu": lambda x: F.gelu(x + x[0]),
    "softmax": lambda x: x.softmax(-1),
    "layer_norm": lambda x: F.layer_norm(x.view(2, -1), (2400,)),
    "column_sum": lambda x: x.sum(0),
    "argmax": lambda x: x.argmax(1),
    "cumsum": lambda x: x.cumsum(1),
    "sort": lambda x: x.sort(1).values,
    "embedding": lambda x: F.embedding((x[0] > 0).long(), x),
    "index_add": lambda x: x.index_add(0, torch.arange(48, device="cuda") % 5, x),
    "transpose_to_bf16": lambda x: (x.t().contiguous() * 2).bfloat16(),
    "max_pool": lambda x: F.max_pool2d(x[None], 3),
    "matmul_between_kernels": lambda x: (x.sin() @ x.T).tanh() if x.is_cuda else None,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_generated_kernels_match_pytorch(name, launches):
    torch.manual_seed(0)
    assert_compiles_to_the_same(PROGRAMS[name], normal(48, 100))
    assert launches
    assert all(name.startswith("triton_") for name in launches)


def test_module_trains(launches):
    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.LayerNorm(32), torch.nn.SiLU()).cuda()
    x = normal(4, 16)
    expected = torch.autograd.grad(model(x).sum(), model.parameters())
    output = torch.compile(model, mode="reduce-overhead")(x)
    forward_launches = len(launches)
    output.sum().backward()
    assert output.is_cuda
    assert 0 < forward_launches < len(launches)
    torch.testing.assert_close(tuple(p.grad for p in model.parameters()), expected, rtol=1e-4, atol=1e-4)


@triton.jit
def double(x):
    tl.store(x, tl.load(x) * 2)


def test_own_kernels_run_as_written(launches):
    def function(x):
        y = x + 1
        double[(1,)](y)
        return y

    assert_compiles_to_the_same(function, normal(1))
    assert launches[0].startswith("triton_") and launches[1:] == ["double"] * 2


def test_a_graph_break_runs_everything_once():
    @torch.compile(fullgraph=False)
    def function(x):
        x.add_(1)
        return x if x.sum() > 0 else -x

    x = torch.zeros(2, device="cuda")
    assert function(x).tolist() == x.tolist() == [1, 1]


def test_autocast_gives_the_types_of_an_uncompiled_call(launches):
    with torch.autocast("cuda"):
        assert_compiles_to_the_same(lambda x: (x @ x, (x @ x).softmax(0)), normal(4, 4))
    assert launches


def test_a_generated_module_runs_on_its_own(tmp_path, launches):
    from torch._inductor.utils import run_and_get_code

    x = normal(8, 100)
    _, (code,) = run_and_get_code(torch.compile(lambda x: x.exp().mean(1)), x)
    (tmp_path / "output_code.py").write_text(code)
    launches.clear()
    (result,) = runpy.run_path(str(tmp_path / "output_code.py"))["call"]([x])
    torch.testing.assert_close(result, x.exp().mean(1))
    assert len(launches) == 1


def test_arguments_are_honoured():
    graphs = []

    def counting(graph, inputs):
        graphs.append(graph)
        return graph.forward

    def broken(x):
        x = x + torch.ones(4, device=x.device)
        torch._dynamo.graph_break()
        return x * torch.arange(4).cuda()

    result = torch.compile(broken, backend=counting)(normal(4))
    assert len(graphs) == 2 and result.is_cuda
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.compile(lambda x: broken(x), fullgraph=True)(normal(4))


def test_each_device_has_its_own_code():
    function = torch.compile(lambda x: x + 1 if x.is_cuda else x - 1, backend="eager")
    assert [function(torch.zeros(1, device=device)).item() for device in ("cuda", "cpu", "cuda")] == [
        1,
        -1,
        1,
    ]


def test_a_class_stays_a_class():
    @torch.compile
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

    assert Twice.apply(torch.ones(2, device="cuda")).tolist() == [2, 2]


def test_constants_and_moves(launches):
    def function(x, host):
        with torch.cuda.device(x.device.index):
            scale = torch.as_tensor(3.0, device=x.device).clamp(min=1)
            return (x * scale + host.cuda()).cpu(), x + torch.tensor([1, 2], device="cuda")

    assert_compiles_to_the_same(function, normal(2), torch.ones(2), fullgraph=True)
    assert launches


def test_one_kernel_serves_dynamic_shapes(launches):
    function = torch.compile(lambda x: x.cos() * 3, dynamic=True)
    function(normal(2))
    with torch.compiler.set_stance("fail_on_recompile"):
        for x in map(normal, range(3, 12)):
            torch.testing.assert_close(function(x), x.cos() * 3)
    assert len(launches) == 10


def test_a_matmul_template(launches):
    with torch._inductor.config.patch(max_autotune_gemm_backends="ATEN,TRITON"):
        assert_compiles_to_the_same(lambda a: a @ a, normal(64, 64), mode="max-autotune")
    assert len(launches) == 1 and launches[0].startswith("triton_tem")


def test_flex_attention(launches):
    def with_gradients(out):
        return out, *torch.autograd.grad(out.square().sum(), heads)

    heads = [normal(1, 2, 128, 16).requires_grad_() for _ in range(3)]
    mask = create_block_mask(lambda batch, head, row, column: row >= column, None, None, 128, 128)
    torch.testing.assert_close(
        with_gradients(torch.compile(flex_attention)(*heads, block_mask=mask)),
        with_gradients(F.scaled_dot_product_attention(*heads, is_causal=True)),
        rtol=1e-3,
        atol=1e-3,
    )
    assert sum(name.startswith("triton_tem") for name in launches) == 2


def test_a_language_model_trains_under_check(launches):
    def loss_of(tokens):
        x = table(tokens)
        x = x + F.scaled_dot_product_attention(*project(F.rms_norm(x, (16,)))[:, None].chunk(3, -1))[:, 0]
        return F.cross_entropy((x @ table.weight.T).flatten(0, 1), tokens.flatten())

    tilesim.enable("check")
    table, project = torch.nn.Embedding(20, 16).cuda(), torch.nn.Linear(16, 48).cuda()
    tokens, weights = torch.randint(20, (2, 8), device="cuda"), [table.weight, project.weight]
    loss = torch.compile(loss_of, fullgraph=True)(tokens)
    forward_launches = len(launches)
    torch.testing.assert_close(
        torch.autograd.grad(loss, weights), torch.autograd.grad(loss_of(tokens), weights)
    )
    assert 0 < forward_launches < len(launches)
    assert tilesim._session.current.finish() == 0


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_a_traced_graph_says_cuda_and_has_no_probes(mode):
    graph = make_fx(lambda x: x + torch.full((4,), 2.0, device=x.device), tracing_mode=mode)(normal(4))
    calls = [node for node in graph.graph.nodes if node.op == "call_function"]
    assert [str(node.target) for node in calls] == ["aten.full.default", "aten.add.Tensor"]
    assert calls[0].kwargs["device"] == torch.device("cuda:0")
    assert graph(normal(4)).is_cuda


@pytest.mark.parametrize("offset", [0, 1])
def test_inductors_aligned_copy_of_an_input_stays_on_cuda(offset):
    assert torch._C._dynamo.guards.copy_if_misaligned(normal(8)[offset:]).is_cuda
