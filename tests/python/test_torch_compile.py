"""`torch.compile` runs the Triton kernels that Inductor writes."""

import runpy

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl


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


def assert_compiles_to_the_same(function, *inputs):
    torch.testing.assert_close(torch.compile(function)(*inputs), function(*inputs), rtol=1e-4, atol=1e-4)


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


def test_autocast_gives_the_types_of_an_uncompiled_call():
    with torch.autocast("cuda"):
        assert_compiles_to_the_same(lambda x: (x @ x, (x @ x).softmax(0)), normal(4, 4))


def test_a_generated_module_runs_on_its_own(tmp_path, launches):
    from torch._inductor.utils import run_and_get_code

    x = normal(8, 100)
    _, (code,) = run_and_get_code(torch.compile(lambda x: x.exp().mean(1)), x)
    (tmp_path / "output_code.py").write_text(code)
    launches.clear()
    (result,) = runpy.run_path(str(tmp_path / "output_code.py"))["call"]([x])
    torch.testing.assert_close(result, x.exp().mean(1))
    assert len(launches) == 1
