"""The kinds of argument and the ways to launch."""

import collections
import concurrent.futures
import re

import numpy as np
import pytest
import tilesim
import torch
import triton
import triton.language as tl
from tilesim import _patches
from tilesim._triton.kernel import without_gpu_compiler
from triton.experimental import gluon
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def scale(source, target, step, factor, COUNT: tl.constexpr):
    index = tl.arange(0, COUNT)
    tl.store(target + index, tl.load(source + index * step) * factor)


@pytest.mark.parametrize("step", [1, 3, -2])
@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.uint8, np.int64])
def test_views_of_arrays(dtype, step):
    source, target = np.arange(40).astype(dtype)[20::step], np.zeros(8, dtype)
    scale[(1,)](source, target=target[2:], step=step, factor=2, COUNT=4)
    assert target.tolist() == [0, 0, *source[:4] * 2, 0, 0]


def test_views_of_tensors():
    x = torch.arange(16.0, device="cuda").view(4, 4)
    scale[(1,)](x[:, 1], x[3], 4, 0.5, 4)
    assert x[3].tolist() == [0.5, 2.5, 4.5, 6.5]


def test_a_read_only_array_is_not_written():
    target = np.broadcast_to(np.zeros(4, np.float32), (4,))
    with pytest.raises(tilesim.KernelError, match="target"):
        scale[(1,)](np.ones(4, np.float32), target, 1, 2.0, 4)
    assert not target.any()


@pytest.mark.parametrize(
    "source",
    [
        lambda: [1.0] * 4,
        lambda: np.ones(4, ">f4"),
        lambda: np.ones(4, np.complex64),
        lambda: np.zeros(4, "f4,i1")["f0"],
        lambda: np.float32(1),
    ],
)
def test_an_unusable_argument_is_refused(source):
    with pytest.raises(TypeError, match="the launch argument `source` is a"):
        scale[(1,)](source(), np.zeros(4, np.float32), 1, 2.0, 4)


def test_a_tensor_without_memory_is_refused():
    with pytest.raises(tilesim.Error, match="`meta`"):
        scale[(1,)](torch.ones(4, device="meta"), np.ones(4), 1, 2.0, 4)


def test_a_missing_argument_is_named():
    with pytest.raises(TypeError, match=r"missing.*'COUNT'"):
        scale[(1,)](np.ones(4), np.ones(4), 1, 2.0)


def test_tuples():
    @triton.jit
    def add(pair, out):
        tl.store(out, tl.load(pair.pointer) + pair.numbers[0] + pair.numbers[1])

    out = np.zeros(1, np.float32)
    add[(1,)](collections.namedtuple("Pair", "pointer numbers")(np.full(1, 4, np.float32), (1, 0.5)), out)
    assert out[0] == 5.5


@triton.jit
def follow(table, out):
    row = tl.program_id(0)
    tl.store(out + row, tl.load(tl.load(table + row).to(tl.pointer_type(tl.float32))))


def test_a_table_of_pointers():
    rows = [torch.full((3,), value, device="cuda")[1:] for value in (5.0, 7.0)]
    out = torch.zeros(2, device="cuda")
    follow[(2,)](torch.tensor([row.data_ptr() for row in rows], device="cuda"), out)
    assert out.tolist() == [5, 7]


def test_a_wild_pointer_in_a_table_reads_zero(capfd):
    out = np.ones(1, np.float32)
    follow[(1,)](np.array([4096]), out)
    assert out[0] == 0
    assert "out-of-bounds" in capfd.readouterr().err


@triton.jit
def copy_corner(source, target):
    target.store([0, 0], source.load([4, 0]))


@pytest.mark.parametrize(("padding", "filler"), [("zero", 0.0), ("nan", float("nan"))])
def test_host_descriptors(padding, filler):
    source, target = torch.arange(48.0, device="cuda").view(6, 8), torch.ones(3, 8, device="cuda")
    copy_corner[(1,)](*(TensorDescriptor.from_tensor(x, [4, 8], padding) for x in (source, target)))
    np.testing.assert_array_equal(target, [*source[4:].tolist(), [filler] * 8])


@pytest.mark.skipif(
    not hasattr(TensorDescriptor, "round_f32_to_tf32"), reason="this Triton cannot ask for it"
)
def test_a_descriptor_rounds_to_tf32():
    source, target = torch.zeros(8, 8, device="cuda"), torch.zeros(4, 8, device="cuda")
    source[4, :4] = values = torch.tensor([1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-11 + 2**-20, float("inf")])
    for rounds, expected in [(True, [1, 1 + 2**-9, 1 + 2**-10, float("inf")]), (False, values.tolist())]:
        rounding = TensorDescriptor.from_tensor(source, [4, 8], round_f32_to_tf32=rounds)
        copy_corner[(1,)](rounding, TensorDescriptor.from_tensor(target, [4, 8]))
        assert target[0, :4].tolist() == expected


def test_reinterpreted_tensors():
    target = torch.zeros(4, device="cuda")
    bits = torch.full((4,), 0x3C00, dtype=torch.int16, device="cuda")
    scale[(1,)](triton.reinterpret(bits, tl.float16), target, 1, 3.0, 4)
    assert target.tolist() == [3] * 4


def test_warmup_launches_nothing_and_its_kernel_can_be_launched():
    x = torch.ones(8, device="cuda")
    kernel = scale.warmup(x, torch.float32, 2, 3.0, COUNT=4, grid=(1,))
    assert x.sum() == 8
    kernel[(1, 1, 1)](x, x[4:], 2, 5.0, 4)
    assert x.tolist() == [1] * 4 + [5] * 4


def test_compiled_from_a_signature_and_from_a_file(tmp_path):
    types = {"source": "*fp32", "target": "*fp32", "step": "i32", "factor": "fp32", "COUNT": "constexpr"}
    kernel, x = triton.compile(triton.compiler.ASTSource(scale, types, {"COUNT": 4})), np.ones(4, np.float32)
    kernel[(1, 1, 1)](x, x, 1, 2.0, 4)
    (tmp_path / "scale.ttir").write_text(kernel.asm["ttir"])
    triton.compile(str(tmp_path / "scale.ttir"))[(1, 1, 1)](x, x, 1, 3.0)
    assert x.tolist() == [6] * 4


def test_ir_override_is_obeyed_or_refused(tmp_path):
    x = np.ones(4, np.float32)
    text = scale.warmup(x, x, 1, 3.0, 4, grid=(1,)).asm["ttir"].replace("arith.mulf", "arith.addf")
    for name in ("add.ttir", "add.ptx"):
        (tmp_path / name).write_text(text)
    scale[(1,)](x, x, 1, 3.0, 4, ir_override=str(tmp_path / "add.ttir"))
    assert x.tolist() == [4] * 4
    with pytest.raises(tilesim.Error, match="ptx, which needs a GPU"):
        scale[(1,)](x, x, 1, 3.0, 4, ir_override=str(tmp_path / "add.ptx"))


def test_an_empty_grid_does_nothing():
    x = torch.ones(4, device="cuda")
    scale[(0,)](torch.empty(0, device="cuda"), x, 1, 2.0, 4)
    assert x.tolist() == [1] * 4


def test_a_script_cannot_slip_into_tritons_interpreter(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with pytest.raises(tilesim.KernelError, match="out-of-bounds"):
        triton.jit(scale.fn)[(1,)](np.ones(4), np.ones(4)[:3].copy(), 1, 2.0, 4)


def test_gluon_runs_but_is_not_checked():
    @gluon.jit
    def kernel(x):
        gluon.language.store(x, 1.0)

    kernel[(1,)](out := np.zeros(1))
    assert out.tolist() == [1]
    tilesim.enable("check")
    with pytest.raises(tilesim.Error, match="not a Triton kernel but Gluon"):
        kernel[(1,)](out)


@triton.jit
def take_tickets(counters, places, tickets, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(tickets + index, tl.atomic_add(counters + tl.load(places + index), 1))


@pytest.mark.parametrize(("block", "spacing"), [(1024, 1), (1024, 2000), (512, 9000), (16, 9000)])
def test_scattered_atomics_lose_no_update_among_threads(block, spacing):
    """The spacings put the counters under one lock, under many, and under all."""
    tilesim.enable(threads=4)
    places = np.random.default_rng(0).integers(100, size=1 << 17) * spacing
    counters, tickets = np.zeros(100 * spacing, np.int32), np.zeros_like(places)
    take_tickets[(len(places) // block,)](counters, places, tickets, block)
    assert np.array_equal(counters, np.bincount(places, minlength=len(counters)))
    assert len(np.unique(places * len(places) + tickets)) == len(places)


@triton.jit
def extremes(source, target):
    row = tl.load(source + tl.program_id(0) * 512 + tl.arange(0, 512))
    tl.store(target + 2 * tl.program_id(0), tl.max(row))
    tl.store(target + 2 * tl.program_id(0) + 1, tl.min(row))


@pytest.mark.parametrize("options", [{}, {"disable": "combiners"}], ids=str)
def test_extremes_of_long_rows_skip_nan_and_order_zeros(options):
    tilesim.enable(**options)
    nan, inf = np.nan, np.inf
    rows = [
        (nan, 3, -2),
        (nan, nan, nan),
        (-0.0, 0.0, nan),
        (0.0, -0.0, 0.0),
        (nan, -inf, nan),
        (1, inf, nan),
    ]
    source, target = np.empty((len(rows), 512), np.float32), np.ones((len(rows), 2), np.float32)
    source[:, :], source[:, 200], source[:, 511] = np.hsplit(np.array(rows), 3)[0], *np.array(rows).T[1:]
    extremes[(len(rows),)](source, target)
    expected = np.array([(3, -2), (nan, nan), (0.0, -0.0), (0.0, -0.0), (-inf, -inf), (inf, 1)], np.float32)
    assert str(target.tolist()) == str(expected.tolist())


@pytest.mark.parametrize("verb", ["check", "trace"])
def test_a_kernel_that_has_run_is_checked_in_full(verb, tmp_path, capfd):
    @triton.jit
    def kernel(x, start):
        tl.device_assert(tl.load(x + tl.multiple_of(start, 4)) > 0, "positive")

    x = np.zeros(8, np.int32)
    kernel[(1,)](x, 3)
    tilesim.enable(verb, **({"output": tmp_path / "trace.html"} if verb == "trace" else {}))
    kernel[(1,)](x, 3)
    assert {"assert", "false-hint"} == set(re.findall(r"\[([a-z-]+)\]:", capfd.readouterr().err))
    tilesim.enable()
    kernel[(1,)](x, 3)
    assert not capfd.readouterr().err


def test_launch_hooks_are_called(monkeypatch):
    calls = []
    for hook in ("launch_enter_hook", "launch_exit_hook"):
        monkeypatch.setattr(triton.knobs.runtime, hook, lambda about: calls.append(about.get()["name"]))
    scale[(1,)](np.ones(4), np.ones(4), 1, 2.0, 4)
    assert calls == ["scale"] * 2


def test_every_part_attaches():
    assert not _patches.detached
    assert "triton.runtime.autotuner.Autotuner.check_disk_cache" in [
        patch.target for patch in _patches.applied
    ]


def test_what_only_the_gpus_compiler_knows_is_blank_on_one_thread_alone():
    kernel = scale.warmup(np.ones(4), np.ones(4), 1, 2.0, 4, grid=(1,))
    with without_gpu_compiler(), concurrent.futures.ThreadPoolExecutor() as pool:
        assert kernel.n_regs is None and not hasattr(kernel.metadata, "tmem_size")
        assert pool.submit(lambda: kernel.n_regs).result() > 0
