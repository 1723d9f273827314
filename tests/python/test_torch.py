"""PyTorch's `cuda` device, as scripts use it."""

import concurrent.futures
import copy
import io

import pytest
import tilesim
import torch
import torch.nn.functional as F
import torch.utils.checkpoint
import triton
import triton.language as tl


@triton.jit
def multiply_kernel(a, b, out, count, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < count
    tl.store(out + index, tl.load(a + index, inside) * tl.load(b + index, inside), inside)


def multiply(a, b):
    assert a.is_cuda and b.device == torch.device("cuda:0")
    out = torch.empty(a.shape, dtype=a.dtype, device="cuda")
    multiply_kernel[(triton.cdiv(a.numel(), 64),)](a.contiguous(), b.contiguous(), out, a.numel(), 64)
    return out


class Square(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
    def forward(context, x):
        context.save_for_backward(x)
        return multiply(x, x)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cuda")
    def backward(context, gradient):
        return multiply(gradient, 2 * context.saved_tensors[0])


def normal(*shape, **options):
    return torch.randn(shape, device="cuda", **options)


def reloaded(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, **options)


def under_default_device(function):
    with torch.device("cuda"):
        return function()


def gradient_of(x):
    return torch.autograd.grad(x.requires_grad_().sin().sum(), x)[0]


ON_CUDA = {
    "index": lambda: torch.ones(2, device=0),
    "to": lambda: torch.ones(2).to("cuda:0", torch.float16, non_blocking=True),
    "to_tensor": lambda: torch.ones(2).to(normal(1)),
    "pinned": lambda: torch.ones(2, pin_memory=True).pin_memory().cuda(non_blocking=True),
    "like": lambda: torch.zeros_like(normal(2)),
    "tensor": lambda: torch.tensor([1, 2], device=normal(1).device),
    "scalar_first": lambda: torch.tensor(2.0) * normal(2),
    "list": lambda: torch.cat([normal(1), normal(2)]).split(1)[2],
    "named_tuple": lambda: normal(4).sort().indices,
    "einsum": lambda: torch.einsum("i,j->ij", normal(2), normal(2)),
    "parameter": lambda: torch.nn.Parameter(normal(2)),
    "module": lambda: torch.nn.BatchNorm1d(2).to("cuda").half().running_mean,
    "module_argument": lambda: torch.nn.Linear(2, 2, device="cuda").weight,
    "to_empty": lambda: torch.nn.Linear(2, 2, device="meta").to_empty(device="cuda").weight,
    "default_device": lambda: under_default_device(lambda: torch.nn.Linear(2, 2).weight),
    "deepcopy": lambda: copy.deepcopy(normal(2)),
    "deepcopy_module": lambda: copy.deepcopy(torch.nn.Linear(2, 2).cuda()).weight,
    "load": lambda: reloaded(normal(2)),
    "load_onto": lambda: reloaded(torch.ones(2), map_location="cuda"),
    "gradient": lambda: gradient_of(normal(2)),
    "vmap": lambda: torch.vmap(torch.sin)(normal(2, 2)),
    "legacy_type": lambda: torch.ones(2).type(torch.cuda.HalfTensor),
    "distribution": lambda: torch.distributions.Normal(normal(2), 1.0).sample(),
    "attention": lambda: F.scaled_dot_product_attention(*normal(3, 1, 2, 4, 8).half(), is_causal=True),
}
ON_CPU = {
    "cpu": lambda: normal(2).cpu(),
    "to": lambda: normal(2).to("cpu"),
    "to_tensor": lambda: normal(2).to(torch.ones(1)),
    "like": lambda: torch.zeros_like(normal(2), device="cpu"),
    "copy": lambda: torch.ones(2).copy_(normal(2)),
    "module": lambda: torch.nn.Linear(2, 2).cuda().cpu().weight,
    "load_onto": lambda: reloaded(normal(2), map_location="cpu"),
}


@pytest.mark.parametrize("name", ON_CUDA)
def test_tensor_is_on_cuda(name):
    tensor = ON_CUDA[name]()
    assert (str(tensor.device), tensor.is_cuda, tensor.get_device()) == ("cuda:0", True, 0)


@pytest.mark.parametrize("name", ON_CPU)
def test_tensor_is_on_the_cpu(name):
    tensor = ON_CPU[name]()
    assert (str(tensor.device), tensor.is_cuda) == ("cpu", False)


def test_a_change_of_device_copies():
    host = torch.zeros(2)
    moved = host.cuda()
    moved.add_(1).cpu().add_(1)
    assert (host.tolist(), moved.tolist()) == ([0, 0], [1, 1])
    assert moved.cuda() is moved


def test_autograd_function():
    assert torch.autograd.gradcheck(Square.apply, normal(5, dtype=torch.float64, requires_grad=True))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_repeats_kernels_and_random_numbers(reentrant):
    x = normal(100, requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(lambda x: F.dropout(Square.apply(x)), x, use_reentrant=reentrant)
    y.sum().backward()
    torch.testing.assert_close(x.grad, (y != 0) * 4 * x)


@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"fused": True}])
def test_training_in_mixed_precision(options):
    torch.manual_seed(0)
    model, x = torch.nn.Linear(8, 8).cuda(), normal(16, 8)
    optimizer, scaler = (
        torch.optim.AdamW(model.parameters(), 0.02, **options),
        torch.amp.GradScaler("cuda", 64.0),
    )
    losses = []
    for _ in range(30):
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            losses.append(Square.apply(model(x)).mean())
        scaler.scale(losses[-1]).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
    assert losses[-1] < losses[0] / 10
    assert model.weight.grad.is_cuda and optimizer.state[model.weight]["exp_avg"].is_cuda


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_autocast():
    x = normal(4, 4)
    with torch.cuda.amp.autocast():
        assert (x @ x).dtype == torch.float16
    with torch.autocast("cuda", torch.bfloat16):
        assert (
            torch.is_autocast_enabled()
            and torch.get_autocast_dtype("cuda") == (x @ x).dtype == torch.bfloat16
        )
        assert Square.apply(x @ x).dtype == (x @ x).softmax(0).dtype == torch.float32
        with torch.autocast("cuda", enabled=False):
            assert (x @ x).dtype == torch.float32
    assert not torch.is_autocast_enabled()


def test_streams_and_events():
    x, stream = normal(100), torch.cuda.Stream()
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.device(x.device), torch.cuda.stream(stream), torch.cuda.nvtx.range("square"):
        assert torch.cuda.current_stream() == stream != torch.cuda.default_stream()
        start.record()
        y = multiply(x, x)
        end.record(stream)
    y.record_stream(stream)
    torch.cuda.synchronize()
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    assert end.query() and start.elapsed_time(end) >= 0 and torch.equal(y, x * x)


def test_generators_repeat():
    generator = torch.Generator(device="cuda").manual_seed(3)
    assert isinstance(generator, torch.Generator)
    assert torch.equal(normal(4, generator=generator), normal(4, generator=generator.manual_seed(3)))
    torch.cuda.manual_seed_all(5)
    state = torch.cuda.get_rng_state()
    with torch.random.fork_rng(devices=[0]):
        first = normal(4)
    assert torch.equal(normal(4), first)
    torch.cuda.set_rng_state(state)
    assert torch.equal(normal(4), first)


def test_threads_launch_at_once():
    def work(value):
        x = torch.full((5000,), value, device="cuda")
        return all(torch.equal(multiply(x, x), x * x) for _ in range(20))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


@pytest.mark.filterwarnings("ignore")
def test_data_loader():
    loader = torch.utils.data.DataLoader(torch.arange(8.0), batch_size=4, num_workers=1, pin_memory=True)
    assert [multiply(x.cuda(), x.cuda()).sum().item() for x in loader] == [14, 126]


def test_custom_ops_for_cuda():
    @torch.library.custom_op("tilesim_test::square", mutates_args=(), device_types="cuda")
    def square(x: torch.Tensor) -> torch.Tensor:
        return multiply(x, x)

    @torch.library.triton_op("tilesim_test::wrapped", mutates_args=())
    def wrapped(x: torch.Tensor) -> torch.Tensor:
        out = torch.empty(x.shape, device="cuda")
        torch.library.wrap_triton(multiply_kernel)[(1,)](x, x, out, x.numel(), 64)
        return out

    library = torch.library.Library("tilesim_test", "FRAGMENT")
    library.define("direct(Tensor x) -> Tensor")
    library.impl("direct", lambda x: multiply(x, x), dispatch_key="CUDA")
    x = normal(10)
    for function in (square, wrapped, torch.ops.tilesim_test.direct):
        assert torch.equal(function(x), x * x)


@pytest.mark.parametrize("order", [("CPU", "CUDA"), ("CUDA", "CPU")])
def test_a_custom_op_picks_its_kernel_by_device(order):
    library = torch.library.Library("tilesim_test", "FRAGMENT")
    library.define(f"which_{order[0]}(Tensor x) -> str")
    for key in order:
        library.impl(f"which_{order[0]}", lambda x, key=key: key, key)
    which = getattr(torch.ops.tilesim_test, f"which_{order[0]}")
    assert (which(torch.ones(1)), which(normal(1))) == ("CPU", "CUDA")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_floats_add_up_in_float32(dtype):
    x, bias = normal(4000, 8, dtype=dtype), normal(8, dtype=dtype, requires_grad=True)
    y = F.layer_norm(x, (8,), x[0], bias)
    y.backward(x)
    assert y.dtype == dtype and y.is_cuda
    torch.testing.assert_close(bias.grad, x.double().sum(0).to(dtype))
    with pytest.raises(RuntimeError, match="dtype"):
        x @ normal(8, 8)


def test_products_may_be_wider_than_their_factors():
    a, b = normal(8, 64).half(), normal(64, 8).half()
    torch.testing.assert_close(torch.mm(a, b, out_dtype=torch.float32), a.float() @ b.float())


def test_graphs_are_refused_by_name():
    with pytest.raises(tilesim.Error, match="CUDA graphs"):
        torch.cuda.graph(torch.cuda.CUDAGraph())


def test_legacy_tensor_types():
    made = torch.cuda.LongTensor([1, 2])
    assert (made.is_cuda, made.dtype, made.tolist()) == (True, torch.int64, [1, 2])
    assert isinstance(made.type(torch.cuda.HalfTensor), torch.cuda.HalfTensor)
    assert not isinstance(made.cpu(), torch.cuda.LongTensor)
