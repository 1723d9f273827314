"""The plugin, in pytest processes of its own."""

import json
import shutil
import subprocess
import sys

import pytest
from tilesim import _core

from support import ROOT, clean_environment, hide_torch, tilesim, write_script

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


def start_pytest(folder, *options, **environment):
    command = [sys.executable, "-m", "pytest", "-rp", "-p", "tilesim", *options]
    hide_torch(folder)
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, env=clean_environment(**environment)
    )


def run_pytest(folder, *options, **environment):
    """Returns the names of the tests that passed, and the output."""
    shown = start_pytest(folder, *options, **environment).stdout
    return {line.partition("::test_")[2] for line in shown.splitlines() if line.startswith("PASSED")}, shown


@pytest.mark.parametrize(
    ("verb", "passing", "words"),
    [
        ("run", {"right", "stray"}, "2 passed"),
        ("check", {"right"}, "error[out-of-bounds]"),
        ("diff", {"right", "stray"}, "2 passed"),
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


COLLIDING = """
class TestRelu:
    def test_forward(self, tilesim_golden):
        launch(1.0)

class TestGelu:
    def test_forward(self, tilesim_golden):
        launch(2.0)

@pytest.mark.parametrize("name", ["+", "*", "a_b", "A_b", "x" * 300])
def test_op(tilesim_golden, name):
    launch(float(sum(name.encode())))

@pytest.mark.parametrize("name", ["b"])
def test_op_a(tilesim_golden, name):
    launch(3.0)
"""
EARLIER = """
class TestScale:
    @pytest.mark.parametrize("factor", [0.5], ids=["a/b"])
    def test_it(self, tilesim_golden, factor):
        launch(factor)
"""


def test_each_test_has_its_own_golden_folder(tmp_path):
    write_script(tmp_path, KERNEL + COLLIDING, "test_it.py")
    assert "8 passed" in run_pytest(tmp_path, "--tilesim-update")[1]
    assert len({folder.name.lower() for folder in (tmp_path / "golden" / "test_it").iterdir()}) == 8
    assert "8 passed" in run_pytest(tmp_path)[1]


def test_golden_folders_of_the_first_release_are_found(tmp_path):
    shutil.copytree(ROOT / "tests" / "python" / "golden_of_0.1", tmp_path / "golden")
    write_script(tmp_path, KERNEL + EARLIER, "test_it.py")
    write_script(tmp_path, KERNEL + EARLIER.replace("0.5", "0.6"), "test_changed.py")
    shutil.copytree(tmp_path / "golden" / "test_it", tmp_path / "golden" / "test_changed")
    shown = run_pytest(tmp_path)[1]
    assert "1 failed, 1 passed" in shown and "the results differ from the golden ones" in shown, shown


EVERYWHERE = """
import multiprocessing, threading, unittest

def stray():
    launch(count=15)

@pytest.fixture
def before():
    stray()

@pytest.fixture
def after():
    yield
    stray()

def test_before(before):
    pass

def test_after(after):
    launch()

class Case(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        stray()

    def test_class(self):
        pass

@pytest.mark.parametrize("kind", [threading.Thread, multiprocessing.get_context("fork").Process])
def test_elsewhere(kind):
    worker = kind(target=stray)
    worker.start()
    worker.join()

def test_skipping():
    stray()
    pytest.skip()

def test_right():
    launch()

def test_idle():
    pass
"""


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n", "1"]])
def test_a_finding_fails_the_test_that_had_it(options, tmp_path):
    write_script(tmp_path, KERNEL + EVERYWHERE, "test_it.py")
    passed, shown = run_pytest(tmp_path, "--tilesim=check", "-v", *options)
    assert passed == {"after", "right", "idle"} and "3 failed, 3 passed" in shown and "3 errors" in shown, (
        shown
    )
    summary = shown.partition("= tilesim =")[2]
    assert "scale: 1 finding\n  error[out-of-bounds]" in summary and summary.count("    in test_it.py::") == 6
    assert "1 test passed without launching a kernel:\n  test_it.py::test_idle\n" in summary


def test_the_command_counts_what_workers_find_and_has_no_warning(tmp_path):
    write_script(tmp_path, KERNEL + PLAIN, "test_it.py")
    (tmp_path / "conftest.py").write_text("import tilesim\ntilesim.enable()\n")
    hide_torch(tmp_path)
    done = tilesim("check", "--json", "out.json", "-m", "pytest", "-W", "error", "-n", "1", cwd=tmp_path)
    assert done.returncode == 1 and "1 failed, 1 passed" in done.stdout, done.stdout + done.stderr
    assert [each["count"] for each in json.loads((tmp_path / "out.json").read_text())["findings"]] == [1]


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("launch(count=15)\ndef test_it(): launch()", 1, "outside any test"),
        ("import atexit\ndef test_it(): atexit.register(launch, count=15)", 1, "error[out-of-bounds]"),
        ("@pytest.mark.xfail\ndef test_it(): launch(count=15)", 0, "1 xfailed"),
    ],
    ids=["import", "exit", "expected"],
)
def test_the_status_covers_what_no_test_is_blamed_for(text, status, words, tmp_path):
    write_script(tmp_path, KERNEL + text, "test_it.py")
    done = start_pytest(tmp_path, "--tilesim=check")
    assert done.returncode == status and words in done.stdout + done.stderr, done.stdout + done.stderr


BUDGETED = """
import multiprocessing

@triton.jit
def count(out, steps):
    for _ in range(steps):
        tl.store(out, tl.sin(tl.load(out, volatile=True)))

def test_huge():
    count[(1,)](np.ones(1, np.float32), 1 << 60)

def test_right():
    launch()

def test_child():
    child = multiprocessing.get_context("fork").Process(target=launch)
    child.start()
    child.join()

def test_idle():
    pass
"""


def test_a_budget_skips_and_a_test_can_be_required_to_launch(tmp_path):
    write_script(tmp_path, KERNEL + BUDGETED, "test_it.py")
    passed, shown = run_pytest(tmp_path, "--tilesim=run", "--tilesim-budget=1", "--tilesim-require-launch")
    assert passed == {"right", "child"} and "the test launched no kernel" in shown, shown
    assert "1 test went over the budget:\n  test_it.py::test_huge\n" in shown


STOPPED = """
import contextlib, signal, sys, pytest, torch

@contextlib.contextmanager
def without_gradients():
    torch.set_grad_enabled(False)
    yield
    signal.raise_signal(signal.SIGPROF)
    torch.set_grad_enabled(True)

def test_at_the_end_of_a_with():
    with without_gradients():
        pass

@pytest.mark.parametrize("pushes", [1, 2])
def test_as_a_mode_is_pushed(pushes):
    def watch(frame, event, function):
        nonlocal pushes
        if event == "c_return" and function is torch._C._push_on_torch_dispatch_stack:
            pushes -= 1
            if not pushes:
                signal.raise_signal(signal.SIGPROF)

    sys.setprofile(watch)
    torch.randn(8, device="cuda")

def test_later():
    assert torch.is_grad_enabled() and not torch._C._len_torch_dispatch_stack()
"""


def test_a_test_that_the_budget_stops_leaves_the_next_unharmed(tmp_path):
    write_script(tmp_path, STOPPED, "test_it.py")
    shown = tilesim("check", "-m", "pytest", "--tilesim-budget=100", cwd=tmp_path).stdout
    assert "2 passed, 2 skipped" in shown, shown


def test_a_run_that_does_not_ask_for_it_is_left_alone(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys, tilesim\n"
        "def test_it():\n"
        "    assert not tilesim._session.is_started() and 'triton' not in sys.modules\n"
    )
    passed, shown = run_pytest(tmp_path, "-W", "error")
    assert passed == {"it"} and "= tilesim =" not in shown, shown


def test_sampling_a_suite(tmp_path):
    crashing = "def test_crash():\n    os.kill(os.getpid(), 9)\ndef test_idle():\n    pass\n"
    write_script(tmp_path, KERNEL + crashing + PLAIN, "test_it.py")
    hide_torch(tmp_path)
    command = [sys.executable, ROOT / "tests" / "suites" / "sample.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, env=clean_environment())
    assert done.returncode == 1 and "failed under check: test_it.py::test_stray: error[out-of" in done.stdout
    assert done.stdout.splitlines()[-2:] == [
        "| run | 4 | 2 | 1 | 0 | 1 | 0 | 0 | 0 |",
        "| check | 2 | 1 | 0 | 1 | 0 | 0 | 0 | 0 |",
    ]
