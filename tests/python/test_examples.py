"""Every command that an example shows, and what `--target` does."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from tilesim import _session

from support import EXAMPLES, ROOT, clean_environment, tilesim, write_script

MANUAL = (ROOT / "docs" / "python.md").read_text()
COMMANDS = [
    command
    for example in sorted(EXAMPLES.glob("*.py"))
    for command in re.findall(
        r"tilesim run (?:--target (\w+) )?examples/(\w+\.py)(?: (--\w+))?", example.read_text()
    )
]
REPORTS = {
    ("decay_attention.py", "--large"): [
        "RTX 3090 (sm_86) allows 101,376",
        "num_stages=2 would",
        "CHUNK=32 would",
    ],
    ("matmul.py", "--large"): [
        "needs 147,456 bytes",
        "num_stages=3 would fit, with 98,304",
        "BLOCK_N=128 would",
    ],
    ("reverse_cumsum.py", "--mistake"): ["tail *= scale", "the launch argument `scale` was given a tensor"],
    ("attention.py", "--large"): ["Tesla T4 (sm_75) allows 65,536", "BLOCK_Q=64, BLOCK_K=64 would fit"],
    ("attention.py", "--mistake"): ["a [128, 64] block", "a [128] block", "`fade[:, None]`"],
    ("batched_dot.py", "--mistake"): [
        "[16, 16, 16]",
        "[1, 16, 16]",
        "`tl.broadcast_to(table, (16, 16, 16))`",
    ],
}


@pytest.fixture
def aim_at(monkeypatch):
    """`enable` would refuse, as kernels remember their target. Those here are defined after this call."""
    return lambda gpu: monkeypatch.setattr(
        _session, "current", _session.Session([("target", gpu)] * bool(gpu))
    )


@pytest.mark.parametrize(("target", "example", "option"), COMMANDS)
def test_example(target, example, option, aim_at, monkeypatch, capsys):
    aim_at(target)
    monkeypatch.setattr(sys, "argv", [example, option])
    expected = REPORTS[example, option] if option else []
    if not expected:
        runpy.run_path(str(EXAMPLES / example))
        assert "matches" in capsys.readouterr().out
        return
    with pytest.raises(triton.TritonError) as caught:
        runpy.run_path(str(EXAMPLES / example))
    for part in [f"--> {EXAMPLES / example}:", *expected]:
        assert part in str(caught.value)


def test_without_a_target_nothing_is_too_large(monkeypatch, capsys):
    monkeypatch.setattr(_session.current, "gpu", _session.find_gpu("t4"))
    monkeypatch.setattr(sys, "argv", ["matmul.py", "--large"])
    runpy.run_path(str(EXAMPLES / "matmul.py"))
    assert "matches" in capsys.readouterr().out


def test_the_manual_shows_what_is_printed():
    shown = re.findall(r"\$ tilesim (run .*)\n((?:    .*\n)+)", MANUAL)
    assert shown
    for command, lines in shown:
        printed = tilesim(*command.split(), cwd=ROOT).stderr
        assert all(line.strip() in printed for line in lines.splitlines() if line.strip() != "...")


def test_the_manual_enables_tilesim():
    (code,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    assert subprocess.run([sys.executable, "-c", code], env=clean_environment()).returncode == 0


def test_the_command_runs_the_first_example():
    process = tilesim("run", "examples/softmax.py", cwd=ROOT)
    assert (process.returncode, process.stdout, process.stderr) == (0, "softmax matches NumPy\n", "")


def test_the_command_shows_no_stack_trace_of_the_compiler(tmp_path):
    script = """
    @triton.jit
    def kernel():
        tl.zeros((128, 64), tl.float32) * tl.arange(0, 128)

    kernel[(1,)]()
    """
    process = tilesim("run", write_script(tmp_path, script))
    assert process.returncode == 1
    assert "[:, None]" in process.stderr and "Traceback" not in process.stderr
    assert "code_generator" not in process.stderr


@pytest.mark.parametrize(
    ("target", "capability", "shared"),
    [("t4", (7, 5), 65536), ("a100", (8, 0), 166912), ("l4", (8, 9), 101376), ("sm_120", (12, 0), 101376)],
)
def test_the_script_sees_the_target(target, capability, shared, aim_at):
    aim_at(target)
    driver = triton.runtime.driver.active
    assert torch.cuda.get_device_capability() == divmod(driver.get_current_target().arch, 10) == capability
    assert driver.utils.get_device_properties(0)["max_shared_mem"] == shared
    assert torch.cuda.get_device_properties(0).shared_memory_per_block_optin == shared


def square_kernel():
    @triton.jit
    def square(x, SIDE: tl.constexpr):
        index = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]
        tl.store(x + index, tl.dot(tl.load(x + index), tl.load(x + index)))

    return square


def test_autotune_passes_over_what_does_not_fit(aim_at):
    aim_at("rtx3090")
    configs = [
        triton.Config({"SIDE": side}, num_warps=warps) for side, warps in [(256, 8), (32, 64), (16, 4)]
    ]
    kernel, x = triton.autotune(configs, [])(square_kernel()), np.ones(256, np.float16)
    kernel[(1,)](x)
    assert kernel.best_config is configs[2] and set(x) == {16}


def test_the_real_compiler_runs_only_when_asked(aim_at, monkeypatch, tmp_path):
    aim_at("a100")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = square_kernel()[(1,)](np.ones(1024, np.float16), 32)
    assert not list(tmp_path.rglob("*.ptx"))
    assert ".target sm_80" in kernel.asm["ptx"] and "mma.sync" in kernel.asm["ptx"]
    assert kernel.metadata.shared == kernel.compiled.metadata.shared > 0
    assert 8 < kernel.n_regs <= 255 and kernel.n_spills == 0
