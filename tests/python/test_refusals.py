"""What a GPU, its launcher or its compiler refuses. The limits here are those that an H200 showed."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import tilesim
import torch
import triton
import triton.language as tl
from tilesim import _gpus, _session
from triton.runtime import _allocation
from triton.runtime.errors import OutOfResources, PTXASError
from triton.tools.tensor_descriptor import TensorDescriptor

from support import ROOT, clean_environment


@pytest.fixture
def found(tmp_path, monkeypatch):
    """Returns the findings of a launch, each with its text. The kernels of another target must be new."""

    def findings(launch, verb="check", **options):
        settings = {"verb": verb, "json": tmp_path / "findings.json", "timeout": 60, **options}
        monkeypatch.setattr(_session, "current", _session.Session([(k, str(v)) for k, v in settings.items()]))
        token = _allocation._allocator.set(_allocation.NullAllocator())
        try:
            launch()
        finally:
            _allocation._allocator.reset(token)
        findings.status = _session.current.finish()
        listed = json.loads(settings["json"].read_text())["findings"]
        return [finding | {"text": json.dumps(finding)} for finding in listed]

    yield findings
    monkeypatch.undo()


def source_line(finding):
    place = finding["locations"][0]
    with open(place["file"]) as file:
        return file.readlines()[place["line"] - 1].strip()


@triton.jit
def count(out):
    tl.atomic_add(out, 1)


@triton.jit
def copy(source, target):
    tl.store(target, tl.load(source))


@triton.jit
def narrow(out, number: tl.int32):
    tl.store(out, number)


@triton.jit
def take(descriptor, out):
    tl.store(out, 1)


@triton.jit
def describe(x):
    made = tl.make_tensor_descriptor(x, [16, 16], [16, 1], [16, 16])
    made.store([0, 0], made.load([0, 0]) + 1)


def one():
    return np.zeros(1, np.int32)


def cuda(*shape):
    return torch.zeros(shape, device="cuda")


def pass_descriptor(**changes):
    descriptor = TensorDescriptor.from_tensor(cuda(64, 64), [8, 8])
    vars(descriptor).update(changes)
    take[(1,)](descriptor, cuda(1))


def allocate_with(allocator):
    triton.set_allocator(allocator)
    describe[(1,)](cuda(16, 16))


def cooperate(programs, blocks=1):
    count[(programs,)](one(), num_warps=32, num_ctas=blocks, launch_cooperative_grid=True)


REFUSED = {
    "silently skip": lambda: count[(2048, 1024, 1024)](one()),
    "gets -65,536": lambda: count[(65536, 65535)](one()),
    "under 2^31 thread blocks": lambda: count[(2**30,)](one(), num_ctas=2),
    "a cluster has at most 16": lambda: count[(4,)](one(), num_ctas=32),
    "holds 264": lambda: cooperate(265),
    "holds 132": lambda: cooperate(133, 2),
    "`source` is a CPU tensor": lambda: copy[(1,)](torch.zeros(1), cuda(1)),
    "int32 cannot hold": lambda: narrow[(1,)](one(), 3_000_000_000),
    "no allocator is set": lambda: describe[(1,)](cuda(16, 16)),
    "[2147483648, 64]": lambda: pass_descriptor(shape=[2**31, 64]),
    "[0, 64]": lambda: pass_descriptor(shape=[0, 64]),
    "[-64, 1]": lambda: pass_descriptor(strides=[-64, 1]),
    "[274877906944, 1]": lambda: pass_descriptor(strides=[2**38, 1]),
    "[65, 1]": lambda: pass_descriptor(strides=[65, 1]),
    "[64, 2]": lambda: pass_descriptor(strides=[64, 2]),
    "and has 8": lambda: pass_descriptor(block_shape=[8, 2]),
    "starts 4 bytes into": lambda: pass_descriptor(base=cuda(4100)[1:]),
}
ACCEPTED = [
    lambda: count[(2048, 1024, 1023)](one()),
    lambda: count[(0, 70000)](one()),
    lambda: count[(4,)](one(), num_ctas=16),
    lambda: cooperate(264),
    lambda: cooperate(132, 2),
    lambda: copy[(1,)](torch.zeros(1).pin_memory(), cuda(1)),
    lambda: copy[(1,)](torch.zeros(1), torch.zeros(1)),
    lambda: copy[(0,)](torch.zeros(0), cuda(1)),
    lambda: narrow[(1,)](one(), -(2**31)),
    lambda: allocate_with(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda")),
    lambda: pass_descriptor(shape=[2**31 - 1, 64], strides=[0, 1]),
    lambda: pass_descriptor(shape=[1, 64], strides=[2**38 - 4, 1]),
    lambda: pass_descriptor(block_shape=[512, 4]),
]


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refused_launch_fails_check_and_warns_under_run(cause, found, capfd):
    (finding,) = (f for f in found(REFUSED[cause], target="h100", programs="0:4") if f["kind"] == "launch")
    assert found.status == 1 and cause in finding["text"] and "help:" in finding["text"]
    assert finding["locations"][-1]["file"] == __file__
    capfd.readouterr()
    found(REFUSED[cause], "run", target="h100", programs="0:4")
    assert found.status == 0 and re.search(
        rf"(?s)warning\[launch\].*{re.escape(cause)}", capfd.readouterr().err
    )


@pytest.mark.parametrize("launch", ACCEPTED)
def test_a_launch_at_the_limit_is_accepted(launch, found):
    assert not found(launch, target="h100", programs="0:4")


@pytest.mark.parametrize(
    ("allocator", "gave"),
    [(lambda *_: None, "None"), (lambda *_: torch.empty(999), "a CPU tensor"), (lambda *_: cuda(2), "8")],
)
def test_scratch_memory_must_be_usable(allocator, gave, found):
    (finding,) = found(lambda: allocate_with(allocator), target="h100")
    assert f"128 bytes of scratch memory, and gave {gave}" in finding["text"]


def test_what_only_some_gpus_refuse_is_a_warning_without_a_target(found):
    (finding,) = found(lambda: describe[(1,)](cuda(16, 16)))
    assert found.status == 0 and "tl.make_tensor_descriptor" in source_line(finding)
    assert not found(lambda: triton.jit(describe.fn)[(1,)](cuda(16, 16)), target="a100")


def test_a_negative_grid_runs_nothing(found):
    out = one()
    (finding,) = found(lambda: count[(4, -1)](out))
    assert (found.status, out[0]) == (0, 0) and "negative axis" in finding["text"]
    with pytest.raises(tilesim.Error, match="-1 programs"):
        count[(-1, -1)](out)


def test_no_gpu_has_64_warps(found):
    (finding,) = found(lambda: count[(1,)](one(), num_warps=64))
    assert found.status == 1 and "num_warps=32" in finding["text"]


def test_occupancy_is_cudas():
    """The last of each row is what cuOccupancyMaxActiveBlocksPerMultiprocessor said of a kernel."""
    for warps, registers, shared, blocks in [
        (1, 41, 1024, 32), (1, 76, 4096, 24), (2, 44, 8192, 20), (2, 128, 16384, 8), (4, 58, 49152, 4),
        (8, 42, 65536, 3), (8, 96, 131072, 1), (16, 60, 196608, 1), (32, 30, 16384, 2), (4, 28, 1024, 16),
    ]:  # fmt: skip
        assert _gpus.find_gpu("h100").blocks_per_multiprocessor(warps, shared, registers) == blocks


def test_the_newest_geforce_has_48_warps_on_a_multiprocessor():
    assert _gpus.find_gpu("sm_120").threads_per_multiprocessor == 1536


@triton.jit
def two_products(a, out, n, SIDE: tl.constexpr):
    rows, inner = tl.arange(0, SIDE), tl.arange(0, 16)
    x, y = tl.zeros((SIDE, SIDE), tl.float32), tl.zeros((SIDE, SIDE), tl.float32)
    for _ in range(n):
        left = tl.load(a + rows[:, None] * 16 + inner)
        x = tl.dot(left, tl.load(a + inner[:, None] * SIDE + rows), x)
        y = tl.dot(left, tl.load(a + 4096 + inner[:, None] * SIDE + rows), y)
    tl.store(out + rows[:, None] * SIDE + rows, x * y)


def test_tensor_memory(found, capfd):
    def launch():
        a = np.zeros(65536, np.float16)
        triton.jit(two_products.fn)[(1,)](a, a.copy(), 2, 256, num_warps=8, num_stages=1)

    with pytest.raises(
        OutOfResources, match=r"(?s)1,024 columns of tensor memory.*tl\.dot.*SIDE=128 would fit"
    ):
        found(launch, target="sm_100")
    found(launch, "run", target="sm_100")
    assert found.status == 0 and "tensor memory" in capfd.readouterr().err


@triton.jit
def uncompilable(x, KIND: tl.constexpr):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    v = tl.load(x + at)
    if KIND == "hints":
        v = tl.load(x + 1024 + at, cache_modifier=".cg", volatile=True)
    if KIND == "fp8":
        v = v.to(tl.float8e4nv).to(tl.float8e5).to(tl.float32)
    if KIND == "int8":
        v = tl.dot(v.to(tl.int8), v.to(tl.int8))
    if KIND == "registers":
        wide = tl.load(x + tl.arange(0, 64)[:, None] * 32 + tl.arange(0, 64) % 32).to(tl.float16)
        v += tl.sum(tl.dot(wide, wide))
    tl.store(x + at, v + 1)


@pytest.mark.parametrize(
    ("kind", "options", "error", "line", "advice"),
    [
        ("hints", {}, PTXASError, "volatile=True", "drop `.volatile` or `.cg`"),
        ("fp8", {}, RuntimeError, "v.to(tl.float8e4nv)", "`v.to(tl.float8e4nv).to(tl.float16)`"),
        ("registers", {"maxnreg": 32}, PTXASError, "", "it compiles with maxnreg=None"),
    ],
)
def test_the_back_end_is_asked_with_a_target(kind, options, error, line, advice, found, capfd):
    """The second aborts the process that compiles it."""

    def launch():
        uncompilable[(1,)](np.ones(2048, np.float32), kind, **options)

    assert not found(launch)
    with pytest.raises(error) as caught:
        found(launch, target="h100")
    report = caught.value._report
    assert line in report.splitlines()[2] and advice in report and len(report.splitlines()) < 10
    assert "ttg." not in "".join(capfd.readouterr())


def test_asking_for_the_assembly_does_not_crash():
    kernel = uncompilable[(1,)](np.ones(2048, np.float32), "fp8")
    with pytest.raises(RuntimeError, match=r"error\[compile\]"):
        kernel.asm["ptx"]


def test_a_gpu_that_does_compile_it_is_named(found):
    with pytest.raises(RuntimeError, match=r"(?s)tl\.dot.*\[32, 32\] block of int8.*float16.*--target a100"):
        found(lambda: triton.jit(uncompilable.fn)[(1,)](np.ones(2048, np.float32), "int8"), target="t4")


def test_autotune_passes_over_what_ptxas_refuses(found):
    kernel = triton.autotune(
        [triton.Config({"KIND": kind}) for kind in ("hints", "none")], [], restore_value=["x"]
    )(uncompilable)
    assert not found(lambda: kernel[(1,)](np.ones(2048, np.float32)), target="h100")
    assert kernel.best_config.kwargs == {"KIND": "none"}


def test_a_missing_ptxas_is_named(found, monkeypatch):
    def fail(*_):
        raise RuntimeError("Cannot find ptxas")

    def launch():
        triton.jit(count.fn)[(1,)](one())

    monkeypatch.setattr(type(vars(type(triton.knobs.nvidia))["ptxas"]), "transform", fail)
    with pytest.raises(tilesim.Error, match="TRITON_PTXAS_PATH"):
        found(launch, target="h100")
    assert not found(launch) and not found(launch, "run", target="h100")


@triton.jit
def meet(arrived, group, COUNTS_TRIES: tl.constexpr):
    counter = arrived + 1 + tl.program_id(0) // group
    tl.atomic_add(counter, 1)
    while tl.atomic_add(counter, 0) < group:
        if COUNTS_TRIES:
            tl.atomic_add(arrived, 1)


def launch_meeting(programs, group, counts_tries=False):
    arrived = np.zeros(9, np.int32)
    meet[(programs,)](arrived, group, counts_tries, num_warps=32)
    assert arrived[1:].sum() == programs


def test_a_wait_for_more_programs_than_can_be_resident(found, capfd):
    (finding,) = found(lambda: launch_meeting(265, 265), target="h100")
    assert (found.status, finding["kind"]) == (1, "deadlock") and source_line(finding).startswith("while")
    assert "runs 264 programs" in finding["text"]
    assert not found(lambda: launch_meeting(4 * 264, 264), target="h100")
    assert not found(lambda: launch_meeting(265, 265))
    capfd.readouterr()
    found(lambda: launch_meeting(4 * 264, 264), "run", target="h100", threads=3)
    assert not capfd.readouterr().err
    found(lambda: launch_meeting(2000, 2000), "run", target="h100", threads=3)
    assert found.status == 0 and "no room" in capfd.readouterr().err


def test_a_wait_that_counts_its_tries_still_ends(found):
    found(lambda: launch_meeting(300, 300, True), "run", target="h100", threads=1)
    assert found.status == 0


@triton.jit
def strided(
    out,
    stride: tl.constexpr,
    BLOCK: tl.constexpr,
):
    tl.store(out, stride + BLOCK)


def test_compiling_for_nearly_every_launch(found):
    (finding,) = found(lambda: [strided[(1,)](one(), stride, 1) for stride in range(33, 45)])
    assert (found.status, finding["kind"]) == (0, "recompile") and "8 times in its first 8" in finding["text"]
    assert source_line(finding) == "stride: tl.constexpr,"
    assert not found(lambda: [strided[(1,)](one(), 2**power, 1) for power in range(12)])
    assert not found(lambda: [strided[(1,)](one(), stride, 1) for stride in range(33, 45) for _ in range(3)])


def test_tuning_for_nearly_every_launch(found):
    kernel = triton.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4)], ["number"])(narrow)
    (finding,) = found(lambda: [kernel[(1,)](one(), number) for number in range(33, 45)])
    assert "was tuned 8 times" in finding["text"] and "`number` was 33, 34" in finding["text"]


@triton.jit
def total(x, out, BLOCK: tl.constexpr):
    sums = tl.zeros((BLOCK,), x.dtype.element_ty)
    for start in range(0, 1024, BLOCK):
        sums += tl.load(x + tl.program_id(0) * 1024 + start + tl.arange(0, BLOCK))
    tl.store(out + tl.program_id(0), tl.sum(sums))


@pytest.mark.parametrize(
    ("configs", "cause"), [([(16, 4), (256, 4)], "last bits of `out`"), ([(256, 2), (256, 4)], "`num_warps`")]
)
def test_bits_that_depend_on_the_config(configs, cause, found):
    def launch(dtype=np.float32):
        kernel = triton.autotune([triton.Config({"BLOCK": b}, num_warps=w) for b, w in configs], [])(total)
        kernel[(8,)]((np.random.default_rng(1).normal(size=8192) * 99).astype(dtype), np.zeros(8, dtype))

    (finding,) = found(launch, include="config-bits")
    assert (found.status, finding["kind"]) == (0, "config-bits") and cause in finding["text"]
    assert not found(launch) and not found(lambda: launch(np.int32), include="config-bits")


@triton.jit
def fill(out, BLOCK: tl.constexpr):
    tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1)


def test_configs_are_not_compared_on_a_part_of_the_grid(found):
    kernel = triton.autotune([triton.Config({"BLOCK": block}) for block in (16, 32)], [])(fill)
    assert not found(lambda: kernel[lambda meta: (64 // meta["BLOCK"],)](np.zeros(64)), programs="0:1")


def test_the_manual_shows_what_is_printed(tmp_path):
    manual = (ROOT / "docs" / "refusals.md").read_text()
    (tmp_path / "widen.py").write_text(re.search(r"(?s)```python\n(.*?)```", manual)[1])
    command, shown = re.search(r"(?s)```console\n\$ tilesim (.*?)\n(.*?)```", manual).groups()
    words = [sys.executable, "-m", "tilesim", *command.split()]
    printed = subprocess.run(
        words, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True
    ).stderr
    assert all(line.partition("...")[0] in printed for line in shown.splitlines())
