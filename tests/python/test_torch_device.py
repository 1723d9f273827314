"""The `cuda` device beside a real one: operators, overrides, generators, subclasses and refusals."""

import ctypes
import importlib.util
import inspect
import json
import pickle
from unittest import mock

import numpy as np
import pytest
import tilesim
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from tilesim import _patches, _session
from tilesim._torch import autocast, modes
from torch.utils._python_dispatch import TorchDispatchMode

from support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore")
SUITES = ROOT / "tests" / "suites"
TYPES = (None, "float16", "int32")  # those of the recorded calls that there is time for


def ones(*shape, **options):
    return torch.ones(shape, device="cuda", **options)


@triton.jit
def copy_kernel(source, out):
    at = tl.arange(0, 8)
    tl.store(out + at, tl.load(source + at))


def findings_of(call, folder):
    tilesim.enable("check", json=folder / "report.json", quiet=True)
    call()
    _session.current.finish()
    return json.loads((folder / "report.json").read_text())["findings"]


def test_every_part_attaches():
    import torch._inductor.compile_fx
    import torch._inductor.runtime.triton_heuristics
    import torch._inductor.select_algorithm  # noqa: F401

    assert not _patches.detached
    assert {"autocast", "Inductor's kernels", "Inductor's templates"} <= {
        each.part for each in _patches.applied
    }


@pytest.fixture(scope="module")
def operators():
    spec = importlib.util.spec_from_file_location("operators", SUITES / "operators.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def recorded_calls(operators, types):
    return [row for row in operators.read(SUITES / "operators-on-h200.jsonl.xz") if row.get("type") in types]


def test_operators_answer_as_on_a_gpu(operators):
    rows = recorded_calls(operators, TYPES)
    differing = {operators.title(row) for row in rows if operators.judge(row)[0] not in operators.MATCHES}
    assert len(rows) > 3000
    assert differing <= set((SUITES / "operators-that-differ.txt").read_text().splitlines())


def test_direct_ops_give_the_bits_of_dispatched_ones(operators):
    def answers(**options):
        tilesim.enable(quiet=True, **options)
        torch.manual_seed(0)
        with mock.patch.object(modes, "_run_operator", wraps=modes._run_operator) as dispatched:
            return [operators.answer(row).get("result") for row in rows], dispatched.call_count

    rows = [
        row for row in recorded_calls(operators, [None, "float16"]) if "empty" not in operators.title(row)
    ]
    (direct, few), (plain, many) = answers(), answers(disable="direct-ops")
    assert [operators.title(row) for row, a, b in zip(rows, direct, plain, strict=True) if a != b] == []
    assert few < many * 3 / 4


def test_nvml_describes_the_same_gpu():
    """As vLLM and SGLang ask, before they start CUDA."""
    library, device = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
    name, major, minor = ctypes.create_string_buffer(96), ctypes.c_int(), ctypes.c_int()
    assert library.nvmlInitWithFlags(0) == library.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device)) == 0
    assert library.nvmlDeviceGetName(device, name, len(name)) == 0
    assert library.nvmlDeviceGetCudaComputeCapability(device, ctypes.byref(major), ctypes.byref(minor)) == 0
    assert name.value.decode() == torch.cuda.get_device_name()
    assert (major.value, minor.value) == torch.cuda.get_device_capability()
    assert library.nvmlDeviceGetHandleByIndex_v2(1, ctypes.byref(device)) != 0
    assert library.nvmlDeviceGetName(device, name, 4) != 0


def test_the_bodies_of_higher_order_operators_are_on_cuda():
    def shifted(x):
        return (x * x + torch.ones(4, device="cuda"),)

    x = ones(4, requires_grad=True)
    (result,) = torch.ops.higher_order.cond(x.sum() > 0, shifted, shifted, (x,))
    (gradient,) = torch.autograd.grad(result.sum(), x)
    assert result.is_cuda and gradient.is_cuda and result.tolist() == gradient.tolist() == [2] * 4


def test_streams_and_events_of_any_accelerator():
    stream, event = torch.Stream("cuda"), torch.Event(enable_timing=True)
    with stream:
        event.record()
        assert torch.accelerator.current_stream() == stream != torch.cuda.default_stream()
    assert isinstance(torch.cuda.Stream(), torch.Stream) and isinstance(event, torch.Event) and event.query()
    assert torch.Stream("cpu").device.type == "cpu" and torch.version.cuda


@pytest.mark.parametrize("backend", ["nccl", None])
def test_a_process_group_takes_tensors_on_cuda(backend):
    torch.distributed.init_process_group(backend, store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        torch.distributed.all_gather([gathered := ones(4)], ones(4) * 3)
    finally:
        torch.distributed.destroy_process_group()
    assert gathered.is_cuda and gathered.tolist() == [3] * 4


def test_torchscript_keeps_the_device():
    """It has gone from the newest PyTorch, where this is plain Python."""
    double = getattr(torch.jit, "trace", lambda function, x: function)(lambda x: x * 2, ones(4))
    assert double(ones(4)).is_cuda and double(torch.ones(4)).is_cpu


def test_opcheck_judges_an_operator_on_cuda():
    @torch.library.custom_op("tilesim_tests::copied", mutates_args=(), device_types="cuda")
    def copied(x: torch.Tensor) -> torch.Tensor:
        copy_kernel[(1,)](x, out := torch.empty_like(x))
        return out

    copied.register_fake(lambda x: x.new_empty(8))
    assert set(torch.library.opcheck(copied, (ones(8),)).values()) == {"SUCCESS"}
    with pytest.raises(Exception, match="mismatched tensor metadata"):
        torch.library.opcheck(copied, (ones(9),))


def test_one_of_tritons_drivers_is_active():
    """vLLM turns its kernels off otherwise."""
    assert [name for name, each in triton.backends.backends.items() if each.driver.is_active()] == ["nvidia"]


def test_autocast_has_a_policy_for_all_that_cuda_casts():
    listed = torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA")
    names = {name.removeprefix("aten::") for name in listed if name.startswith("aten::")}
    left = {name for name in names - autocast.POLICIES.keys() if "cudnn" not in name}
    assert left == {"binary_cross_entropy"}  # which PyTorch itself refuses


def test_autocast_leaves_the_cpu_alone():
    with torch.autocast("cuda"):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float32
        assert F.normalize(ones(2, 2).half()).dtype == torch.float32  # by the `norm` within it
    with torch.autocast("cpu"):
        assert not torch.is_autocast_enabled()


@pytest.mark.parametrize("scope", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    ("name", "key", "call"),
    [
        ("neg", "CUDA", torch.neg),
        ("neg", "AutogradCUDA", torch.neg),
        ("add.Tensor", "CUDA", lambda x: x + 1),
        ("softmax.int", "CUDA", lambda x: F.softmax(x, 0)),  # made of others
        ("_softmax", "CUDA", lambda x: F.softmax(x, 0)),  # one of those
        ("zeros", "CUDA", lambda x: torch.zeros(8, device=x.device)),
    ],
)
def test_an_override_serves_cuda_while_its_library_lives(name, key, call, scope):
    def override(*args, device=None, **kwargs):
        assert (device or args[0].device) == torch.device("cuda:0")
        return torch.full((8,), 7.0, device="cuda")

    library = torch.library.Library("aten", "IMPL")
    library.impl(name, override, key)
    with scope():
        is_used = key == "CUDA" or scope is torch.enable_grad
        assert (call(ones(8))[0].item() == 7) == is_used
        assert call(torch.ones(8))[0].item() != 7
        del library
        assert call(ones(8))[0].item() != 7


def test_an_override_serves_the_backward_pass_and_can_fall_back():
    calls, plain = [], torch.library.get_kernel("aten::cos", "CUDA")
    library = torch.library.Library("aten", "IMPL")
    library.impl(
        "cos", lambda keys, x: calls.append(x.is_cuda) or plain.call_boxed(keys, x), "CUDA", with_keyset=True
    )
    x = ones(2, requires_grad=True)
    x.sin().sum().backward()
    library._destroy()
    assert calls == [True] and torch.equal(x.grad, x.cos())


def test_gradients_keep_to_their_devices():
    host, seen = torch.ones(2, requires_grad=True), []
    moved = host.cuda()
    moved.register_hook(lambda gradient: seen.append(gradient.is_cuda))
    (moved * ones(2)).cpu().sum().backward()
    assert seen == [True] and not host.grad.is_cuda


def test_the_generator_has_a_seed_and_an_offset():
    torch.manual_seed(123)
    generator, host_state = torch.cuda.default_generators[0], torch.get_rng_state()
    assert generator.get_state().view(torch.int64).tolist() == [123, 0]
    first, offset = torch.rand(4, device="cuda"), generator.get_offset()
    second = F.dropout(ones(64))
    assert 0 < offset < generator.get_offset() and torch.equal(torch.get_rng_state(), host_state)
    generator.set_offset(offset)
    assert torch.equal(F.dropout(ones(64)), second)
    draws = [torch.rand(4, device="cuda", generator=generator.set_offset(at)) for at in (0, 400, 400, 404)]
    assert torch.equal(draws[0], first) and torch.equal(draws[1], draws[2]) and not torch.equal(*draws[2:])
    assert pickle.loads(pickle.dumps(generator)).get_state().tolist() == generator.get_state().tolist()


def test_a_seed_gives_the_numbers_that_golden_results_were_recorded_with():
    torch.manual_seed(1)
    on_cpu = [torch.randn(20), torch.rand(3)]
    torch.manual_seed(1)
    torch.testing.assert_close(
        [torch.randn(20, device="cuda").cpu(), torch.rand(3, device="cuda").cpu()], on_cpu
    )


def test_subclasses_and_modes_see_cuda_and_no_probes():
    seen = []

    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            with torch._C.DisableTorchFunctionSubclass():
                seen.append((function.__name__, args[0].device.type))
                return function(*args, **kwargs or {})

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append((op.__name__, args[0].dtype))
            return op(*args, **kwargs)

    x = ones(2, 2).half()
    assert x.as_subclass(Watched).sin().is_cuda
    with Watching():
        x @ x
    assert seen == [("sin", "cuda"), ("mm.default", torch.float16)]


@pytest.mark.parametrize("scope", [torch._C.DisableTorchFunction, torch._C.DisableTorchFunctionSubclass])
def test_a_subclass_keeps_its_device(scope):
    class Passing(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            with scope():
                return function(*args, **kwargs or {})

    host = torch.ones(2).as_subclass(Passing)
    moved = host.to("cuda").as_subclass(Passing)
    assert moved.is_cuda and (moved + 1).is_cuda and host.cuda().is_cuda
    assert not (host.is_cuda or moved.cpu().is_cuda)


def test_a_subclass_may_stand_for_a_size():
    class Size(torch.Tensor):
        pass

    assert ones(1, 2).broadcast_to([torch.tensor(3).as_subclass(Size), 2]).shape == (3, 2)


def test_an_operator_for_cuda_alone_runs_on_the_cpu_with_a_finding(tmp_path):
    @torch.library.custom_op("tilesim_test::for_cuda", mutates_args=(), device_types="cuda")
    def for_cuda(x: torch.Tensor) -> torch.Tensor:
        return x + 1

    (finding,) = findings_of(lambda: (for_cuda(ones(1)), for_cuda(torch.ones(1))), tmp_path)
    assert "only for CUDA" in finding["message"]
    for_cuda.register_kernel("cpu")(lambda x: x + 2)
    assert (for_cuda(ones(1)).item(), for_cuda(torch.ones(1)).item()) == (2, 3)


def test_what_cuda_accepts_is_no_finding(tmp_path):
    def accepted():
        with torch.device("cuda"):
            x = torch.rand(4, 4, generator=torch.Generator("cuda"))
        x[torch.tensor([0, 1])] = torch.tensor(2.0)
        x[0] = torch.ones(4)
        torch.autograd.gradcheck(torch.sin, x.double().requires_grad_(), check_batched_grad=True)
        torch.nn.LSTM(4, 4).cuda()(F.one_hot(x.argmax(0), 4) * x)[0].sum().backward()
        torch.nn.TransformerEncoderLayer(4, 2, 8).cuda()(x, is_causal=True, src_mask=x).sum().backward()
        torch.nn.DataParallel(torch.nn.Linear(4, 4).cuda())(x.cpu()).sum().backward()
        x + pickle.loads(pickle.dumps(x))

    assert not findings_of(accepted, tmp_path)


def test_a_wrapper_subclass():
    class Doubled(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

        def __new__(cls, inner):
            wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=inner.device)
            wrapper.inner = inner
            return wrapper

        @classmethod
        def __torch_dispatch__(cls, op, types, args, kwargs):
            assert args[0].inner.is_cuda
            return op(args[0].inner + torch.ones(2, device="cuda"), *args[1:])

    wrapped = Doubled(ones(2))
    assert wrapped.is_cuda and wrapped.sum().is_cuda and wrapped.sum().item() == 4


def test_an_object_with_an_address_stands_for_its_tensor():
    class Box:
        dtype = torch.float32

        def data_ptr(self):
            return values.data_ptr()

    values, out = torch.arange(8.0, device="cuda"), ones(8)
    copy_kernel[(1,)](Box(), out)
    assert torch.equal(out, values)


@pytest.mark.parametrize(
    "grow",
    [
        lambda x: x.resize_(1000),
        lambda x: torch.cat([x.clone(), ones(997)], out=x),
        lambda x: x.set_(x.untyped_storage().resize_(4000), 0, (1000,)),
    ],
)
def test_aligned_memory_can_grow(grow):
    for x in [torch.empty(3, device="cuda").fill_(2) for _ in range(4)]:
        assert grow(x).is_cuda and x[3:].fill_(1).sum() == 997 and x[:3].tolist() == [2, 2, 2]


def test_deterministic_mode_still_fills_new_memory():
    torch._C._set_deterministic_algorithms(True)
    try:
        assert all(torch.empty(size, device="cuda").isnan().all() for size in range(1, 20))
    finally:
        torch._C._set_deterministic_algorithms(False)


def test_small_facts():
    x = ones(4, 4)
    assert x.type("torch.cuda.HalfTensor").type() == "torch.cuda.HalfTensor"
    assert not x.type(torch.FloatTensor).is_cuda and torch.from_dlpack(x).is_cuda
    assert x.cpu().pin_memory().is_pinned() and not x.cpu().is_pinned()
    assert all(torch.empty(size, device="cuda").data_ptr() % 512 == 0 for size in range(1, 99))
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION):
        assert F.scaled_dot_product_attention(*ones(3, 1, 2, 16, 32).half()).is_cuda


@pytest.mark.parametrize(
    ("kernel", "more"), [("flash", ()), ("efficient", (None, True)), ("cudnn", (None, True))]
)
def test_cudas_attention_kernels_have_gradients(kernel, more):
    heads = [torch.randn(1, 2, 20, 8, device="cuda", requires_grad=True) for _ in range(3)]
    out = getattr(torch.ops.aten, f"_scaled_dot_product_{kernel}_attention")(*heads, *more, is_causal=True)[0]
    plain = F.scaled_dot_product_attention(*heads, is_causal=True)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), heads) for each in (out, plain)))


@pytest.mark.parametrize("module", [torch.cuda, torch.accelerator])
def test_public_functions_answer_or_are_refused_by_name(module):
    failures = {}
    for name in module.__all__:
        function = getattr(module, name)
        if inspect.isfunction(function):
            try:
                inspect.signature(function).bind()
            except TypeError:
                continue
            try:
                function()
            except tilesim.Error:
                pass
            except Exception as error:
                failures[name] = repr(error)
    assert not failures


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.asarray(x),
        lambda x: torch.testing.assert_close(x, x.cpu()),
        lambda x: x.long() @ x.long(),
    ],
)
def test_what_cuda_refuses_is_a_finding_at_the_scripts_line(call, tmp_path):
    (finding,) = findings_of(lambda: call(ones(2, 2)), tmp_path)
    place = finding["locations"][0]
    assert (finding["kind"], finding["severity"]) == ("device", "error")
    assert (place["file"], place["line"]) == (__file__, call.__code__.co_firstlineno)


def test_under_run_it_is_a_warning(capfd):
    assert ones(2).numpy().tolist() == [1, 1]
    assert "warning[device]" in capfd.readouterr().err and _session.current.finish() == 0


@pytest.mark.parametrize(
    "allocate",
    [lambda: torch.Tensor(8).cuda(), lambda: ones(1).new(8), lambda: torch.ops.aten.empty_like(ones(8))],
)
def test_every_way_to_allocate_leaves_memory_unwritten(allocate, tmp_path):
    findings = findings_of(lambda: copy_kernel[(1,)](allocate(), ones(8)), tmp_path)
    assert [finding["kind"] for finding in findings] == ["uninitialized"]
