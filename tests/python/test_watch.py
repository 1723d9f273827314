"""`--watch`, driven by saving files."""

import signal
import subprocess
import threading

import pytest

from support import COMMAND, case_path, clean_environment, hide_torch, tilesim, write_script

SCRIPT = """
from sizes import SIZE

@triton.jit
def fill(out):
    tl.store(out + tl.arange(0, {lanes}), 1.0)

fill[(1,)](np.zeros(SIZE, np.float32))
"""
END = "save a file to run again"


@pytest.fixture
def watch(tmp_path):
    def start(text):
        hide_torch(tmp_path)
        write_script(tmp_path, text)
        start.process = subprocess.Popen(
            [*COMMAND, "check", "--watch", "script.py"],
            stderr=subprocess.PIPE,
            text=True,
            cwd=tmp_path,
            env=clean_environment(),
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        )
        return read_until

    def read_until(words=END):
        text = ""
        while words not in text:
            line = start.process.stderr.readline()
            assert line, text
            text += line
        return text

    guard = threading.Timer(300, lambda: start.process.kill())
    guard.start()
    yield start
    guard.cancel()
    with start.process as process:
        process.terminate()


def test_each_save_gets_a_report_of_its_own(watch, tmp_path):
    sizes = tmp_path / "sizes.py"
    sizes.write_text("SIZE = 4")
    report = watch(SCRIPT.format(lanes=8))
    assert "runs 4 elements past" in report()
    write_script(tmp_path, SCRIPT.format(lanes=4))
    assert "no findings in 1 launch\ntilesim: ended with exit status 0" in report()
    sizes.write_text("SIZE = 3")
    assert "runs 1 element past" in (text := report()) and "exit status 1" in text
    sizes.write_text("SIZE = (")
    assert "SyntaxError" in report()
    sizes.write_text("SIZE = 2")
    assert "runs 2 elements past" in report()
    watch.process.send_signal(signal.SIGINT)
    assert watch.process.wait() == 130


def test_a_save_ends_the_run_before_it(watch, tmp_path):
    report = watch("import sys, time; print('asleep', file=sys.stderr); time.sleep(1000)")
    report("asleep")
    write_script(tmp_path, "import os; os.kill(os.getpid(), 9)")
    assert "ended with SIGKILL" in report()


def test_it_is_for_scripts():
    done = tilesim("check", "--watch", case_path("softmax"))
    assert done.returncode == 2 and "--watch is for a script" in done.stderr
