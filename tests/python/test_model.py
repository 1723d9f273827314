"""Triton's PTX on the model of the GPU: `--ptx triton`, `diff` with no GPU, and `profile`."""

import json
import sys

import numpy as np
import pytest
import tilesim
import torch
import triton
import triton.language as tl
from traced_kernels import column
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia import hopper
from triton.tools.tensor_descriptor import TensorDescriptor
from ttir import command, judged, metadata_of

from support import CASES, ROOT, TRITON_VERSION, case_path, hide_torch, recorded_cases, write_script
from support import tilesim as run

sys.path.insert(0, str(ROOT / "tests"))
from generator.compare import final_contents

IS_RECORDED_TRITON = TRITON_VERSION == (3, 6)
as_recorded = pytest.mark.skipif(not IS_RECORDED_TRITON, reason="the recordings are of another Triton")
DEPEND_ON_ORDER = {"locked_sum", "scatter_add", "compact", "half_atomics", "locked_total"}
HOLD_ADDRESSES = {"tables"}
MISCOMPILED_BY_PTXAS = {"generated_256", "generated_387", "generated_763", "ptx_exact"}
RIGHT = [case_path(name) for name in recorded_cases("agrees")]


@as_recorded
@pytest.mark.parametrize(
    "case",
    [*RIGHT, *sorted(CASES.glob("subtle/*")), *sorted(CASES.glob("corners/*"))],
    ids=lambda case: case.stem,
)
def test_a_recording_has_the_bits_of_its_ptx(case, tmp_path):
    command("run", "--ptx", "triton", case, "-o", ours := tmp_path / "ours.safetensors")
    if case.stem in DEPEND_ON_ORDER | HOLD_ADDRESSES:
        command("diff", ours)
    else:
        assert (final_contents(ours) == final_contents(case)) != (case.stem in MISCOMPILED_BY_PTXAS)


@pytest.mark.parametrize("target", ["t4", "a100", "h100"])
@pytest.mark.parametrize("name", ["matmul_f16_leaky", "layer_norm"])
def test_each_target_agrees_and_its_plain_twin_too(name, target, tmp_path):
    fast, plain = tmp_path / "fast.safetensors", tmp_path / "plain.safetensors"
    command("run", "--ptx", "triton", "--target", target, case_path(name), "-o", fast)
    assert "Triton's PTX on the model of the GPU agrees" in command("diff", fast)
    command("run", "--ptx", "triton", "--disable", "all", fast, "-o", plain)
    assert final_contents(fast) == final_contents(plain)


@as_recorded
def test_diff_says_whether_the_gpu_ran_its_ptx_faithfully(tmp_path):
    def unlike(name):
        case = CASES / "corners" / f"{name}.safetensors"
        return judged("--ptx", "triton", case, status=1, report=tmp_path / "report.json")[0]["unlike_ptx"]

    assert unlike("generated_94") == 0
    assert unlike("ptx_exact") == 64


@triton.jit
def product(a, b, out, depth, SIDE: tl.constexpr):
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for start in range(0, depth, SIDE):
        total = tl.dot(a.load([0, start]), b.load([start, 0]), total)
    out.store([0, 0], total)


@pytest.mark.parametrize("target", [90, 80])
def test_descriptors_from_the_host(target, tmp_path):
    a, b = (torch.randint(-3, 4, shape, device="cuda").half() for shape in [(50, 200), (200, 40)])
    out = torch.zeros(50, 40, device="cuda")
    tilesim.enable("record", output=(case := tmp_path / "case.safetensors"))
    product[(1,)](*(TensorDescriptor.from_tensor(x, [64, 64]) for x in (a, b, out)), 200, 64)
    command("run", "--ptx", "triton", "--target", f"sm_{target}", case, "-o", tmp_path / "results")
    assert np.array_equal(np.load(tmp_path / "results" / "out.npy"), a.float() @ b.float())


@triton.jit(debug=True)
def talk(source):
    value = tl.load(source + tl.program_id(0))
    tl.device_print("half", value / 2)
    tl.device_assert(value != 6, "no sixes")


def test_prints_and_assertions(capfd):
    tilesim.enable(ptx="triton", threads=1)
    with pytest.raises(tilesim.KernelError, match=r"no sixes\n.*test_model.py.*program \(1, 0, 0\)"):
        talk[(2,)](np.array([5, 6], np.int32), num_warps=1)
    assert "pid (0, 0, 0) idx () half: 2.500000\n" in capfd.readouterr().out


@triton.jit
def fill(out, COUNT: tl.constexpr):
    tl.store(out + tl.arange(0, COUNT), 1)


def test_a_stray_store_is_reported_at_its_line_and_recorded(tmp_path):
    tilesim.enable("record", ptx="triton", output=tmp_path)
    with pytest.raises(tilesim.KernelError, match=r"tl\.store\(out \+ tl\.arange"):
        fill[(1,)](np.zeros(100, np.int32), 128)
    [case] = tmp_path.iterdir()
    assert "st.global" in metadata_of(case)["triton_code"]


def test_a_gpu_and_the_model_are_not_taken_together():
    assert "choose one" in command("run", "--gpu", "--ptx", "triton", case_path("add"), status=2)


def test_a_program_may_be_a_cluster():
    a, b = (torch.randint(-3, 4, shape, device="cuda").half() for shape in [(100, 200), (200, 120)])
    out = torch.zeros(100, 120, device="cuda")
    tilesim.enable(ptx="triton")
    product[(1,)](
        *(TensorDescriptor.from_tensor(x, [128, 128]) for x in (a, b, out)),
        200,
        128,
        num_ctas=2,
        num_stages=2,
    )
    assert torch.equal(out, a.float() @ b.float())


@gluon.jit
def gather_pixels(images, out):
    tile = gl.allocate_shared_memory(out.dtype, out.block_shape, out.layout)
    ready = mbarrier.allocate_mbarrier()
    mbarrier.init(ready, count=1)
    mbarrier.expect(ready, out.block_type.nbytes)
    tma.async_load_im2col(images, [0, -1, -2, 0], [1, 2], ready, tile)
    mbarrier.wait(ready, 0)
    tma.async_store(out, [0, 0], tile)
    tma.store_wait(0)


@pytest.mark.skipif(TRITON_VERSION < (3, 9), reason="this Triton is too old")
def test_im2col_gives_one_tap_of_a_strided_convolution():
    images, out = torch.randn(3, 4, 7, 32, device="cuda"), torch.ones(32, 32, device="cuda")
    layout = gl.NVMMASharedLayout(128, 32, rank=2)
    source = hopper.TensorDescriptorIm2Col.from_tensor(
        images, [32, 32], layout, "zero", False, [1, 1, 2, 1], [-1, -2], [0, 0]
    )
    gather_pixels[(1,)](source, hopper.TensorDescriptor.from_tensor(out, [32, 32], layout))
    padded = torch.nn.functional.pad(images, (0, 0, 0, 2, 0, 1))
    assert torch.equal(out, padded[:, :, ::2].flatten(0, 2)[:32])


def test_a_kernel_in_a_ttgir_file_runs(tmp_path):
    (path := tmp_path / "fill.ttgir").write_text(fill.warmup(torch.int32, 128, grid=(1,)).asm["ttgir"])
    triton.compile(str(path))[1, 1, 1](out := np.zeros(128, np.int32))
    assert out.all()


SPELLED_OUT = """
@triton.jit
def spelled_out(a, b, c):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(c + at, tl.sum(tl.load(a + at)[:, :, None] * tl.load(b + at)[None, :, :], 1))

spelled_out[(1,)](*np.random.default_rng(0).standard_normal((3, 32, 32), np.float32))
"""


@as_recorded
@pytest.mark.skipif("GPU: none" not in command("--version"), reason="this machine has a GPU")
def test_diff_finds_a_miscompile_with_no_gpu(tmp_path):
    """Triton 3.6 turns this sum into a dot, and then rounds its operands to tf32."""
    hide_torch(tmp_path)
    done = run("diff", "--locate", "--json", "report.json", write_script(tmp_path, SPELLED_OUT), cwd=tmp_path)
    [launch] = json.loads((tmp_path / "report.json").read_text())["launches"]
    assert done.returncode == 1 and "Triton's PTX on the model of the GPU differs" in done.stderr
    assert launch["remedies"] == ["combine"]
    assert "first leaves the reference here, in `tt.reduce`" in done.stderr


def profile_of(case, folder):
    shown = command("profile", case, "--json", folder / "profile.json")
    return json.loads((folder / "profile.json").read_text())["launches"][0], shown


@as_recorded
@pytest.mark.parametrize(
    ("name", "loads", "stores"), [("attention", 3336, 600), ("sort", 24, 6), ("transpose", 493, 516)]
)
def test_sectors_are_those_that_nsight_compute_counted(name, loads, stores, tmp_path):
    launch, _ = profile_of(case_path(name), tmp_path)
    assert (launch["load_sectors"], launch["store_sectors"]) == (loads, stores)


def test_a_strided_load_gets_help(tmp_path):
    tilesim.enable("record", output=(case := tmp_path / "case.safetensors"))
    column[(2,)](np.ones(128 * 8, np.float32), np.zeros(128, np.float32), 8)
    launch, shown = profile_of(case, tmp_path)
    [load], [store] = (
        [line for line in launch["lines"] if line[f"{kind}_sectors"]] for kind in ("load", "store")
    )
    assert (load["load_sectors"], load["load_bytes"], store["store_sectors"]) == (256, 1024, 32)
    assert "tl.load" in load["source"]
    assert shown.count("help:") == 1 and f"the load on line {load['line']} is uncoalesced" in shown
