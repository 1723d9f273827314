"""The command on .ttir files and cases, and the pages that describe it and the C API."""

import json
import os
import pty
import re
import shlex
import subprocess

import numpy as np
import pytest
from ttir import command, kernel

from support import COMMAND, EXAMPLES, ROOT, clean_environment, tilesim

VERBS = ["run", "check", "debug", "trace", "record", "diff", "profile", "emit"]
ADD = EXAMPLES / "add.ttir"
MANUAL, C_API, ARCHITECTURE = (
    (ROOT / "docs" / f"{name}.md").read_text() for name in ("command", "c-api", "architecture")
)


def launch(**values):
    values = {"x": "arange:1000", "y": "zeros:1000", "out": "zeros:1000", "count": 1000} | values
    return ["--grid", "4", *(f"--arg={name}={value}" for name, value in values.items())]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(page):
    """Runs a page's commands in order. Each must print what is shown, with the status shown or 0."""
    for name in ("examples", "tests"):
        os.symlink(ROOT / name, name)
    session = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    steps = re.findall(r"^\$ tilesim (.*)\n((?:[^$].*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", session, re.MULTILINE)
    assert len(steps) == page.count("$ tilesim") > 0
    for words, shown, status in steps:
        assert command(*shlex.split(words), status=int(status or 0)) == shown


def test_the_manual_shows_what_is_printed():
    follow(MANUAL)
    with open("report.json") as report:
        assert json.load(report) == json.loads(re.search(r"```json\n(.*?)```", MANUAL, re.DOTALL)[1])


def test_the_architecture_page_shows_what_is_printed():
    follow(ARCHITECTURE)


def test_help_and_manual_list_the_same_options():
    helped = set()
    for verb in VERBS:
        text = command(verb, "--help")
        assert text.startswith(f"usage: tilesim {verb} ") and text == command("help", verb)
        assert f"\n  {verb} " in command("--help") and f"| `{verb}` |" in MANUAL
        helped |= set(re.findall(r"^  (?:-\w+, )?(--[\w-]+)", text, re.MULTILINE))
    assert helped == set(re.findall(r"`(--[\w-]+)", MANUAL.partition("## Options")[2].partition("\n## ")[0]))


def test_the_c_api_page_follows_the_header_and_the_example():
    header = (ROOT / "include" / "tilesim.h").read_text()
    assert set(re.findall(r"`(tilesim_\w+)`", C_API)) == set(re.findall(r"\b(tilesim_\w+)\(", header))
    excerpt = re.search(r"```c\n(.*?)```", C_API, re.DOTALL)[1]
    assert "    ".join(excerpt.splitlines(keepends=True)) in (EXAMPLES / "add.c").read_text()


def test_version():
    pattern = (
        r"tilesim [\d.]+\nvector tier: (portable|avx2|avx512|neon)\nGPU: .+\nTriton: 3\..+\nPyTorch: .+\n"
    )
    assert re.fullmatch(pattern, tilesim("--version").stdout)


def test_arrays_go_in_and_come_out():
    x, y = np.random.default_rng(0).standard_normal((2, 10, 100), np.float32)
    np.save("x.npy", x)
    np.save("y.npy", y)
    command("run", ADD, *launch(x="x.npy", y="y.npy", out="zeros:10x100"), "-o", "results")
    np.testing.assert_array_equal(np.load("results/out.npy"), x + y)


@pytest.mark.parametrize(
    ("generator", "holds"),
    [
        ("ones:10x100", lambda x: x.shape == (10, 100) and (x == 1).all()),
        ("arange:10x100", lambda x: x[3, 7] == 307),
        ("rand:1000", lambda x: 0 <= x.min() < 0.01 and 0.99 < x.max() <= 1),
        ("randn:1000", lambda x: abs(x.mean()) < 0.1 and abs(x.std() - 1) < 0.1),
        ("randint:3:1000", lambda x: set(x) == {0, 1, 2}),
    ],
)
def test_generators(generator, holds):
    for folder in ("first", "second"):
        command("run", ADD, *launch(x=generator), "-o", folder)
    assert holds(np.load("first/x.npy"))
    np.testing.assert_array_equal(np.load("first/x.npy"), np.load("second/x.npy"))


def test_check_takes_an_empty_tensor_as_unwritten():
    assert "[uninitialized]" in command("check", ADD, *launch(x="empty:1000"), status=1)


def test_emitted_ir_takes_the_same_arguments():
    command("emit", "--ir", ADD, "-o", "again.ttir")
    assert command("run", "again.ttir", *launch()) == command("run", ADD, *launch())


@pytest.mark.parametrize(("programs", "blocks"), [("2", [2]), ("0:2", [0, 1]), ("1-2", [1, 2]), ("-1:", [3])])
def test_programs(programs, blocks):
    command("run", ADD, *launch(x="ones:1000"), "--programs", programs, "-o", "results")
    assert list(np.flatnonzero(np.load("results/out.npy")[::256])) == blocks


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--programs", "4"], "which are 0 to 3"),
        (["--kernel", "sum"], "the IR has `add`"),
        (["--arg", "z=1"], "it takes: x, y, out, count"),
        (["--grid", "four"], "--grid wants"),
        (["--exact"], "`check` does not take --exact"),
        (["--benchmarks"], "is for a script"),
        (["--threads"], "needs a value"),
    ],
)
def test_bad_usage(words, message):
    assert message in command("check", ADD, *launch(), *words, status=2)


def test_a_misspelt_kernel_is_not_a_silent_pass(tmp_path):
    (tmp_path / "script.py").write_text("")
    assert "no kernel named `sofmax` was launched" in tilesim("check", "--kernel=sofmax", "script.py").stderr


def test_an_option_after_the_script_is_noted_unless_it_is_the_scripts(tmp_path):
    (tmp_path / "script.py").write_text("import sys; assert '--json' in sys.argv")
    process = tilesim("run", "script.py", "--json", "own.json", "--target=t4")
    assert process.returncode == 0
    assert (
        process.stderr == "tilesim: --target goes to the script; put tilesim's own options before script.py\n"
    )


def test_first_mistakes():
    assert "`-m pytest`" in command("run", "python", "script.py", status=2)
    assert "needs -o FOLDER, before the script" in command("record", "script.py", "-o", "cases", status=2)


# Program 0 ends at once, and program 1 outlasts any timeout.
SLOW = kernel(
    """%program = tt.get_program_id x : i32
    %wide = arith.extsi %program : i32 to i64
    %zero = arith.constant 0 : i64
    %one = arith.constant 1 : i64
    %long = arith.constant 1000000000000 : i64
    %end = arith.muli %wide, %long : i64
    scf.for %step = %zero to %end step %one : i64 {
      tt.store %out, %count : !tt.ptr<i32>
    }"""
)


def test_a_long_launch_shows_progress_only_on_a_terminal(tmp_path):
    (tmp_path / "slow.ttir").write_text(SLOW)
    words = shlex.split("run slow.ttir --grid 40 --arg out=zeros:1 --arg count=1 --threads 1 --timeout 2")
    screen, terminal = pty.openpty()
    environment = clean_environment(TERM="xterm", NO_COLOR="1")
    with subprocess.Popen([*COMMAND, *words], stderr=terminal, env=environment):
        assert command(*words, status=1).startswith("error[timeout]")
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "[tilesim: fill, 5% of programs started, 1 s]" in shown
    assert "\0338\033[Kerror[timeout]" in shown
