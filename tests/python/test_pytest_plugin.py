"""The plugin, in pytest processes of its own."""

import subprocess
import sys

import pytest
from tilesim import _core

from support import clean_environment, hide_torch, write_script

pytestmark = pytest.mark.skipif(_core.has_gpu(), reason="with a GPU, the plugin would run the kernels there")

KERNEL = """
import os
import pytest

@triton.jit
def scale(x, out, FACTOR: tl.constexpr):
    i = tl.arange(0, 16)
    tl.store(out + i, tl.load(x + i) * FACTOR)

def launch(factor=2.0, count=16):
    out = np.zeros(16, np.float32)
    scale[(1,)](np.ones(count, np.float32), out, factor)
    return out
"""
PLAIN = """
def test_right():
    assert launch()[0] == 2

def test_stray():
    assert launch(count=15)[0] == 2
"""
GOLDEN = """
IS_CHANGED = "CHANGED" in os.environ

@pytest.mark.parametrize("factor", [0.5])
def test_same(tilesim_golden, factor):
    launch(factor)

def test_factor(tilesim_golden):
    launch(2.001 if IS_CHANGED else 2.0)

def test_count(tilesim_golden):
    for _ in range(2 - IS_CHANGED):
        launch()

def test_failing(tilesim_golden):
    launch()
    assert IS_CHANGED
"""


def run_pytest(folder, *options, **environment):
    """Returns the names of the tests that passed, and the output."""
    command = [sys.executable, "-m", "pytest", "-rp", "-p", "tilesim", *options]
    hide_torch(folder)
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    shown = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, env=clean_environment(**environment)
    ).stdout
    return {line.partition("::test_")[2] for line in shown.splitlines() if line.startswith("PASSED")}, shown


@pytest.mark.parametrize(
    ("verb", "passing", "words"),
    [
        ("run", {"right", "stray"}, "2 passed"),
        ("check", {"right"}, "error[out-of-bounds]"),
        ("diff", set(), "this machine has no GPU"),
    ],
)
def test_verbs(verb, passing, words, tmp_path):
    write_script(tmp_path, KERNEL + PLAIN, "test_it.py")
    passed, shown = run_pytest(tmp_path, f"--tilesim={verb}")
    assert passed == passing and words in shown, shown


def test_golden_results(tmp_path):
    write_script(tmp_path, KERNEL + GOLDEN, "test_it.py")
    passed, shown = run_pytest(tmp_path, "--tilesim-update")
    assert passed == {"same[0.5]", "factor", "count"}, shown
    assert sorted(str(case.relative_to(tmp_path / "golden")) for case in tmp_path.rglob("*.safetensors")) == [
        "test_it/test_count/0000-scale.safetensors",
        "test_it/test_count/0001-scale.safetensors",
        "test_it/test_factor/0000-scale.safetensors",
        "test_it/test_same_0.5_/0000-scale.safetensors",
    ]

    passed, shown = run_pytest(tmp_path, CHANGED="1")
    assert passed == {"same[0.5]"}, shown
    for words in ("16 of 16 elements of `out`", "made 1 launches", "there are no golden results"):
        assert words in shown

    passed, shown = run_pytest(tmp_path, "--tilesim=run", "--tilesim-update", CHANGED="1")
    assert len(passed) == 4, shown
    [case] = (tmp_path / "golden" / "test_it" / "test_count").iterdir()
    assert case.name == "0000-scale.safetensors"
