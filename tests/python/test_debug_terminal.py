"""The debugger as a person meets it: at a terminal, and in the manual."""

import os
import pty
import re
import select
import subprocess
import termios
import time

import numpy as np
import pytest

from support import COMMAND, ROOT, clean_environment, hide_torch, tilesim, write_script

PROMPT = "(tilesim) "
LOCAL_MODES = 3
UP, LEFT, TAB, CONTROL_C, CONTROL_D = "\033[A", "\033[D", "\t", "\003", "\004"
# Makes the terminal the controlling one, so that Ctrl-C is a signal.
AS_LEADER = (
    "import os, sys; os.setsid(); os.open(os.ttyname(0), os.O_RDWR); os.execv(sys.argv[1], sys.argv[1:])"
)


class Terminal:
    def __init__(self, *words):
        self.screen, own = pty.openpty()
        environment = clean_environment(TERM="xterm", NO_COLOR="1")
        environment["PYTHONPATH"] = os.pathsep.join([str(ROOT / "bench"), os.environ.get("PYTHONPATH", "")])
        command = [COMMAND[0], "-c", AS_LEADER, *COMMAND, "debug", *map(str, words)]
        self.process = subprocess.Popen(command, stdin=own, stdout=own, stderr=own, env=environment)
        os.close(own)

    def read_until(self, ending=PROMPT):
        text = ""
        while not (text.endswith(ending) and "\n" in text):
            assert select.select([self.screen], [], [], 300)[0], f"nothing follows {text!r}"
            text += os.read(self.screen, 1).decode().replace("\r", "")
        # The editor shows its prompt a moment before it takes the terminal over.
        while ending == PROMPT and termios.tcgetattr(self.screen)[LOCAL_MODES] & termios.ICANON:
            assert self.process.poll() is None
            time.sleep(0.001)
        return text

    def press(self, keys, until=PROMPT):
        os.write(self.screen, keys.encode())
        return self.read_until(until)

    def enter(self, line):
        return self.press(line + "\n").partition("\n")[2]


@pytest.fixture
def open_terminal():
    opened = []
    yield lambda *words: opened.append(Terminal(*words)) or opened[-1]
    for terminal in opened:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.screen)


def number_after(start, text):
    return np.float32(re.search(re.escape(start) + r"(-?[\d.]+(e-?\d+)?)", text)[1])


def test_softmax_at_a_terminal(open_terminal, tmp_path):
    source = (ROOT / "bench/workloads/streaming.py").read_text().splitlines()
    line = 1 + next(i for i, text in enumerate(source) if "weights = tl.exp(row - tl.max(row, 0))" in text)
    scores = np.random.RandomState(0).standard_normal((9, 781)).astype(np.float32)
    weights = np.exp(scores[3] - scores[3].max())
    expected = pytest.approx(weights[17] / weights.sum(), rel=1e-5)
    script = """
        from workloads.streaming import softmax
        launch, reference = softmax("cuda", False)
        print("error", float((launch() - reference()).abs().max()) > 1e-6)
    """
    terminal = open_terminal(write_script(tmp_path, script))
    assert "softmax_kernel at streaming.py" in terminal.read_until()

    terminal.enter(f"break streaming.py:{line} program 3")
    assert f"streaming.py:{line}, program (3, 0, 0)" in terminal.enter("continue")
    shown = terminal.enter("print row")
    assert "row: float32[1024], 243 masked off" in shown and "(-inf)]" in shown
    assert (number_after("min ", shown), number_after("max ", shown)) == (scores[3].min(), scores[3].max())
    values = re.findall(r"-?\d+\.\d+(?:e-\d+)?", terminal.enter("print row[100:300]"))
    assert np.array_equal(np.array(values, np.float32), scores[3, 100:300])

    assert "tl.store" in terminal.enter("step")
    terminal.enter(f"save weights[:781] {tmp_path}/weights.npy")
    np.testing.assert_allclose(np.load(tmp_path / "weights.npy"), weights, rtol=1e-6)
    assert "weights = tl.exp" in terminal.enter("back")
    assert "`weights` has no value here" in terminal.enter("print weights")

    assert number_after("= ", terminal.enter(f"pri{TAB} ro{TAB}[17]")) == scores[3, 17]
    assert number_after("= ", terminal.enter(f"{UP}{LEFT}0")) == scores[3, 170]

    terminal.enter("watch out[3, 17]")
    hit = terminal.enter("continue")
    assert number_after("out[3, 17] was 0.0 and is now ", hit) == expected and "program (3, 0, 0)" in hit
    story = terminal.enter("why out[3, 17]")
    assert number_after("out[3, 17] = ", story) == expected
    assert number_after("weights[17] = ", story) == pytest.approx(weights[17], rel=1e-6)
    assert number_after("row[17] = ", story) == scores[3, 17] and "reads scores[3, 0:781]" in story

    assert "program (4, 0, 0)" in terminal.enter("next")
    assert "index = " in terminal.enter("")
    terminal.press(CONTROL_D, until="error False\n")
    assert terminal.process.wait(300) == 0


def test_control_c_stops_a_kernel_and_clears_a_line(open_terminal, tmp_path):
    script = """
        @triton.jit
        def forever(out):
            turns = 0
            while turns >= 0:
                turns = (turns + 1) % 1000
                if turns == 5:
                    print("running")

        forever[(1,)](np.zeros(1))
        print("unreachable")
    """
    terminal = open_terminal(write_script(tmp_path, script))
    terminal.read_until()
    terminal.press("continue\n", until="running\n")
    assert "Interrupted" in terminal.press(CONTROL_C)
    os.write(terminal.screen, b"nonsense")
    echo = b""
    while not echo.endswith(b"nonsense"):
        echo += os.read(terminal.screen, 100)
    while not select.select([terminal.screen], [], [], 1)[0]:  # a signal between two reads goes unnoticed
        os.write(terminal.screen, CONTROL_C.encode())
    terminal.read_until()
    assert "turns: int32 = " in terminal.enter("print turns")


def test_the_manual_shows_a_true_session():
    manual = (ROOT / "docs/debugging.md").read_text()
    command, shown = re.search(r"```console\n\$ tilesim (.*?)\n(.*?)```", manual, re.DOTALL).groups()
    typed = "".join(re.findall(r"^\(tilesim\) (.*\n)", shown, re.MULTILINE))
    done = tilesim(*command.split(), input=typed + "help\n", cwd=ROOT)
    session, _, commands = done.stdout.partition(PROMPT + "help\n")
    assert (done.returncode, session) == (0, shown)
    assert all(f"`{line.split()[0]}" in manual for line in commands.splitlines())


def test_it_prompts_under_pytest(open_terminal, tmp_path):
    script = write_script(
        tmp_path,
        """
        @triton.jit
        def one(out):
            tl.store(out, 1.0)

        def test_one():
            one[(1,)](np.zeros(1, np.float32))

        def test_two():
            test_one()

        def test_three():
            print("unreachable")
        """,
        "test_one.py",
    )
    hide_torch(tmp_path)
    terminal = open_terminal("-m", "pytest", "-q", "-n2", "-p", "no:cacheprovider", script)
    assert "tl.store(out, 1.0)" in terminal.read_until()
    assert "is over" in terminal.enter("next") and "tl.store(out, 1.0)" in terminal.enter("next")
    ending = terminal.press("quit\n", until="told to quit")
    assert (
        not re.search("unreachable|FAILED", ending) and terminal.process.wait() == pytest.ExitCode.INTERRUPTED
    )
