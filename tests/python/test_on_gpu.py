"""Our generated code, run on a GPU or else on the model of one."""

import json
import os
import sys

import numpy as np
import pytest
import tilesim
import torch
import triton
import triton.language as tl
from tilesim import _core
from triton.tools.tensor_descriptor import TensorDescriptor
from ttir import command

from support import CASES, ROOT, TRITON_VERSION, case_path, recorded_cases

sys.path.insert(0, str(ROOT / "tests"))
from generator.case import write_case
from generator.kernel import Kernel
from generator.program import Listing

HAS_GPU = "GPU: none" not in command("--version")
THERE = {"gpu": True} if HAS_GPU else {"ptx": "tilesim"}
OPTION, NAME = (["--gpu"], "tilesim on NVIDIA") if HAS_GPU else (["--ptx", "tilesim"], "tilesim's PTX")
# This code does not depend on Triton, so one of the versions is enough.
pytestmark = pytest.mark.skipif(not HAS_GPU and TRITON_VERSION < (3, 9), reason="this Triton is too old")


@pytest.fixture(params=["fast", "plain"])
def on_gpu(request):
    tilesim.enable(**THERE, timeout=200, **({"disable": "all"} if request.param == "plain" else {}))


def small_integers(*shape, dtype=torch.float32):
    """Sums of their products are exact in every order."""
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def variations():
    """NVRTC takes a third of a second for each, so on the model a case gets only one of the last two."""
    for number, name in enumerate(recorded_cases("agrees")):
        others = [["--disable", "all"], ["--optimized"]]
        yield from ((name, options) for options in [[], *(others if HAS_GPU else [others[number % 2]])])


@pytest.mark.parametrize(("name", "options"), list(variations()), ids=str)
def test_recorded_cases_agree(name, options):
    assert NAME in command("diff", *OPTION, *options, case_path(name))


def test_our_results_agree_on_the_corner_cases(tmp_path):
    """A few of the recordings themselves differ, so the status is 1."""
    command("diff", *OPTION, "--json", tmp_path / "report.json", CASES / "corners", status=1)
    launches = json.loads((tmp_path / "report.json").read_text())["launches"]
    assert len(launches) > 50
    verdicts = {launch["kernel"]: launch["results"][-1]["verdict"] for launch in launches}
    assert {name: verdict for name, verdict in verdicts.items() if verdict != "agrees"} == {
        "generated_840": "inconclusive"
    }


def disagreements(folder, target, report):
    """Only our results count: a recording was made for another target."""
    actual = _core.run_command(
        tuple(
            map(
                os.fsencode,
                ["tilesim", "diff", "--ptx", "tilesim", "--target", target, "--json", report, folder],
            )
        )
    )
    launches = json.loads(report.read_text())["launches"]
    assert actual < 2 and len(launches) == len(list(folder.glob("*.safetensors")))
    return [launch["case"] for launch in launches if launch["results"][-1]["verdict"] == "differs"]


@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize(
    "folder", [CASES, CASES / "subtle", CASES / "corners"], ids=lambda folder: folder.name
)
def test_every_case_agrees_on_the_model(folder, target, tmp_path):
    assert disagreements(folder, target, tmp_path / "report.json") == []


@pytest.mark.parametrize("capability", [75, 80, 90])
def test_generated_kernels_agree_on_the_model(capability, tmp_path):
    for seed in range(capability * 100, capability * 100 + 6):
        write_case(Listing(Kernel(seed)), tmp_path)
    assert disagreements(tmp_path, f"sm_{capability}", tmp_path / "report.json") == []


@triton.jit
def spread_maxima(source, target, step):
    """NVRTC 13 miscompiles these addresses if an index is masked before it is shifted."""
    rows, lanes = tl.arange(0, 64)[:, None], tl.arange(0, 4)[None, :]
    block = tl.load(source + tl.arange(0, 2048)).reshape(64, 8, 4)
    tl.store(target + (63 - rows) * 8 + (3 - lanes) * step, tl.max(block, 1))


def test_reversed_rows_after_a_reduction(on_gpu):
    source, target = torch.randperm(2048), torch.zeros(64, 8, dtype=torch.int64)
    spread_maxima[(1,)](source, target, 2)
    assert torch.equal(target[:, ::2], source.view(64, 8, 4).amax(1).flip(0, 1))


@triton.jit
def reverse(source, target, COUNT: tl.constexpr):
    index = tl.arange(0, COUNT)
    for _ in range(3):
        tl.store(target + index, tl.load(source + COUNT - 1 - index) + 1)


@pytest.mark.parametrize("shift", [0, 1, 64])
def test_overlapping_arguments(on_gpu, shift):
    memory = np.arange(5000, dtype=np.int32)
    expected = memory.copy()
    for _ in range(3):
        expected[shift : shift + 4096] = expected[4095::-1] + 1
    reverse[(1,)](memory[:4096], memory[shift:], 4096)
    assert memory.tolist() == expected.tolist()


@triton.jit
def follow(table, out):
    row = tl.program_id(0)
    address = tl.load(table + row)
    tl.store(out + row, tl.load(address.to(tl.pointer_type(tl.float32))))
    tl.store(table + row, address + 4)


def test_a_table_of_pointers(on_gpu):
    rows = [torch.full((3,), value, device="cuda")[1:] for value in (5.0, 7.0)]
    table, out = torch.tensor([row.data_ptr() for row in rows], device="cuda"), torch.zeros(2, device="cuda")
    follow[(2,)](table, out)
    assert out.tolist() == [5, 7]
    assert table.tolist() == [row.data_ptr() + 4 for row in rows]


@triton.jit
def copy_corner(source, target):
    target.store([0, 0], source.load([4, 0]))


@pytest.mark.parametrize(("padding", "filler"), [("zero", 0.0), ("nan", float("nan"))])
def test_descriptor_arguments(on_gpu, padding, filler):
    source, target = torch.arange(48.0, device="cuda").view(6, 8), torch.ones(3, 8, device="cuda")
    copy_corner[(1,)](*(TensorDescriptor.from_tensor(x, [4, 8], padding) for x in (source, target)))
    np.testing.assert_array_equal(target, [*source[4:].tolist(), [filler] * 8])


@triton.jit
def huge(source, target, SIDE: tl.constexpr):
    side = tl.arange(0, SIDE)
    index = tl.program_id(0) * SIDE * SIDE + side[:, None] * SIDE + side[None, :]
    block = tl.load(source + index)
    tl.store(target + index, tl.cumsum(block.T, 1) + block - tl.sum(block, 0)[None, :])


@pytest.mark.parametrize("side", [512, 1024])
def test_blocks_too_large_for_the_chip(on_gpu, side):
    source = small_integers(3, side, side)
    target = torch.zeros_like(source)
    huge[(3,)](source, target, side)
    assert torch.equal(target, source.mT.cumsum(2) + source - source.sum(1, keepdim=True))


@triton.jit
def product(a, b, out, depth, a_m, a_k, b_k, b_n, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, K)
    a, b = a + m * a_m + k[None, :] * a_k, b + k[:, None] * b_k + n * b_n
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, depth, K):
        left = tl.load(a, mask=k[None, :] < depth - start, other=0.0)
        total = tl.dot(left, tl.load(b, mask=k[:, None] < depth - start, other=0.0), total)
        a, b = a + K * a_k, b + K * b_k
    tl.store(out + m * N + n, total)


@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize(
    ("sides", "depth", "warps"),
    [
        ((16, 8, 16), 80, 4),
        ((128, 64, 32), 208, 4),
        ((32, 256, 128), 300, 8),
        ((64, 32, 16), 37, 1),
        ((256, 256, 256), 272, 8),
    ],
    ids=str,
)
def test_products(sides, depth, warps, dtype, transposed):
    tilesim.enable(**THERE, timeout=200)
    a, b = small_integers(sides[0], depth, dtype=dtype), small_integers(depth, sides[1], dtype=dtype)
    a, b = (x.T.contiguous().T if name in transposed else x for name, x in [("a", a), ("b", b)])
    out = torch.zeros(sides[:2])
    product[(1,)](a, b, out, depth, *a.stride(), *b.stride(), *sides, num_warps=warps)
    assert torch.equal(out, a.float() @ b.float())


@triton.jit
def number(out):
    tl.store(out + tl.program_id(1) * tl.num_programs(0) + tl.program_id(0), 1)


def test_a_range_of_programs():
    tilesim.enable(**THERE, programs="2:5")
    out = np.zeros(6, np.int32)
    number[(3, 2)](out)
    assert out.tolist() == [0, 0, 1, 1, 1, 0]


@triton.jit(debug=True)
def talk(source):
    values = tl.load(source + tl.program_id(0) * 4 + tl.arange(0, 4)).reshape(2, 2)
    tl.device_print("100%s", values, values.to(tl.float16))
    tl.device_assert(values != 6, "no sixes")


def test_prints_and_assertions_read_as_on_the_cpu(capfd):
    def outcome():
        with pytest.raises(tilesim.KernelError, match="no sixes") as failure:
            talk[(2,)](np.arange(-1, 7, dtype=np.int32))
        return capfd.readouterr().out, str(failure.value).splitlines()[:2]

    tilesim.enable(threads=1)
    on_cpu = outcome()
    tilesim.enable(**THERE)
    assert outcome() == on_cpu
    assert len(on_cpu[0].splitlines()) == 16
