"""tilesim in a real Jupyter kernel, and at Python's prompt."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from jupyter_client.manager import start_new_kernel

from support import EXAMPLES, clean_environment, hide_torch

KERNEL = """
import numpy as np, triton, triton.language as tl
@triton.jit
def double(x, out, shift):
    i = tl.arange(0, 4)
    tl.store(out + i, 2 * tl.load(x + i + shift))
x, out = np.arange(4, dtype="f"), np.zeros(4, "f")
"""
RIGHT, STRAY = "double[(1,)](x, out, 0);", "double[(1,)](x, out, 2);"


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    hide_torch(folder)
    manager, client = start_new_kernel(cwd=folder, env=clean_environment(), startup_timeout=300)

    def run(source, answers=None):
        seen = SimpleNamespace(text="", data={}, error=[], prompts=[])

        def show(message):
            content = message["content"]
            seen.text += content.get("text", "")
            seen.data |= content.get("data", {})
            seen.error += content.get("traceback", [])

        def answer(message):
            seen.prompts.append(message["content"]["prompt"])
            client.input(answers.pop(0))

        reply = client.execute_interactive(
            source, allow_stdin=answers is not None, output_hook=show, stdin_hook=answer, timeout=300
        )
        seen.is_ok = reply["content"]["status"] == "ok"
        return seen

    assert run("%load_ext tilesim").is_ok and run(KERNEL).is_ok
    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_each_checked_cell_reports_for_itself(cell):
    for _ in range(2):
        text = cell(f"%%tilesim check\n{STRAY}\n{STRAY}").text
        assert text.count("error[out-of-bounds]") == 1 and "1 finding in 2 launches" in text
    clean = cell(f"%%tilesim check\n{RIGHT}\nout.tolist()")
    assert "no findings in 1 launch" in clean.text and clean.data["text/plain"] == "[0.0, 2.0, 4.0, 6.0]"
    assert "error[" not in cell(f"%%tilesim check --ignore out-of-bounds\n{STRAY}").text


def test_so_does_each_cell_after_enable(cell):
    cell("import tilesim; tilesim.enable('check')")
    counts = [cell(f"{STRAY}\n{STRAY}").text.count("error[out-of-bounds]") for _ in range(3)]
    cell("tilesim.enable()")
    assert counts == [1, 1, 1]


def test_the_debugger_asks_through_the_input_box(cell):
    seen = cell(f"%%tilesim debug\n{RIGHT}", ["next", "print i", "continue"])
    assert seen.is_ok and seen.prompts == ["(tilesim) "] * 3 and "[0, 1, 2, 3]" in seen.text
    assert cell(f"%%tilesim debug\n{RIGHT}", ["quit"]).is_ok
    unattended = cell(f"%%tilesim debug\n{RIGHT}")
    assert unattended.is_ok and "i = tl.arange" in unattended.text


def test_a_list_gives_an_option_several_times(cell):
    seen = cell(f"import tilesim; tilesim.enable('debug', execute=['next', 'print i', 'continue'])\n{RIGHT}")
    cell("tilesim.enable()")
    assert "[0, 1, 2, 3]" in seen.text


def test_a_traced_cell_shows_its_page(cell):
    page = cell(f"%%tilesim trace\n{RIGHT}").data["text/html"]
    assert page.startswith("<iframe") and cell("%%tilesim trace\npass").data["text/html"] != page


@pytest.mark.parametrize("magic", ["", "%%tilesim check\n"])
def test_a_compile_error_is_a_short_report(cell, magic):
    seen = cell(f"{magic}@triton.jit\ndef odd(out):\n    tl.arange(0, 3)\nodd[(1,)](out)")
    assert not seen.is_ok and seen.error[0].startswith("error[compile]") and len(seen.error) < 12
    assert f":{3 + bool(magic)}:" in seen.error[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [("", "takes a verb"), ("check --tagret a100", "--tagret"), ("check --target a100", "tilesim.enable")],
)
def test_a_wrong_magic_runs_nothing(cell, line, cause):
    seen = cell(f"%%tilesim {line}\nprint('ran')")
    assert not seen.is_ok and cause in "".join(seen.error) and "ran" not in seen.text


def test_other_errors_keep_their_traceback(cell):
    seen = cell("%%tilesim check\n1 / 0")
    assert not seen.is_ok and "ZeroDivisionError" in seen.error[-1]


def test_the_starting_notebook_finds_and_mends_its_bug(cell):
    cells = json.loads((EXAMPLES / "start.ipynb").read_text())["cells"]
    seen = [cell("".join(one["source"]), []) for one in cells if one["cell_type"] == "code"]
    cell(KERNEL)
    _, ran, checked, traced, debugged, mended = seen
    assert all(one.is_ok for one in seen) and "105., 123.]" in ran.data["text/plain"]
    assert "error[out-of-bounds]" in checked.text and traced.data["text/html"].startswith("<iframe")
    assert "error[out-of-bounds]" in traced.text and "wrote" not in traced.text
    assert "out[0]" in debugged.text and "no findings" in mended.text and mended.data["text/plain"] == "True"


def test_importing_tilesim_leaves_the_extension_alone():
    code = "import sys, tilesim; sys.exit('tilesim._ipython' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], env=clean_environment()).returncode == 0


def test_each_input_at_pythons_prompt_reports_for_itself(tmp_path):
    hide_torch(tmp_path)
    (tmp_path / "kernels.py").write_text(KERNEL)
    lines = ["import tilesim; tilesim.enable('check')", "from kernels import *", STRAY * 2, STRAY]
    done = subprocess.run(
        [sys.executable, "-i"],
        input="\n".join(lines) + "\n",
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=clean_environment(),
    )
    assert done.stderr.count("error[out-of-bounds]") == 2
