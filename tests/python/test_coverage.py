"""What did not run is told, by `check` and through coverage.py."""

import json
import subprocess
import sys

import pytest

from support import clean_environment, hide_torch, tilesim, write_script

KERNEL = """
@triton.jit
def add(a, b):
    return a + b

@triton.jit
def clamp(value, limit):
    if limit < 0:
        return value * 0  # never
    return tl.minimum(value, limit)

@triton.jit
def unreached(value):
    return value + 1  # never

@triton.jit
def kernel(x, count, turns, BIAS: tl.constexpr):
    if tl.program_id(0) > 1:
        return  # later
    WIDTH: tl.constexpr = 8
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + at, mask=at < count, other=0)  # mask
    if BIAS:
        STEP: tl.constexpr = 2  # later
        row += STEP  # later
    for _ in range(turns):
        row = tl.where(  # later
            row > 0, row, -row
        )
    if count > 100:
        row = unreached(row)  # never
    else:
        row = clamp(row, count)
    tl.store(x + at, row + tl.reduce(row, 0, add), mask=at < 15)

def first():
    kernel[(2,)](np.ones(16, np.int32), 16, 0, False)

def later():
    kernel[(3,)](np.ones(16, np.int32), 15, 2, True)
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hide_torch(tmp_path)


def marked(script, *marks):
    lines = script.read_text().splitlines()
    return [number for number, line in enumerate(lines, 1) if line.rpartition("# ")[2] in marks]


def gaps_of(script):
    process = tilesim("check", "--coverage", "--json", "found.json", script)
    with open("found.json") as file:
        gaps = json.load(file)["coverage"]
    assert process.returncode == 0, process.stderr
    return [[gap["line"] for gap in gaps[key]] for key in ("lines_never_run", "masks_never_false")], process


def test_lines_and_masks_are_listed():
    script = write_script(".", KERNEL + "first()")
    gaps, process = gaps_of(script)
    assert gaps == [marked(script, "never", "later"), marked(script, "mask")]
    assert f"script.py:{gaps[0][0]}: return value * 0" in process.stderr
    assert tilesim("check", script).stderr == (
        "tilesim: 7 kernel lines never ran, and 1 mask was never false; --coverage says where\n"
        "tilesim: no findings in 1 launch\n"
    )


def test_specializations_and_processes_add_up():
    script = write_script(
        ".", KERNEL + "import os\nif not os.fork():\n    later()\n    os._exit(0)\nos.wait()\nfirst()"
    )
    assert gaps_of(script)[0] == [marked(script, "never"), []]


@pytest.mark.parametrize(
    ("words", "launches", "marks"),
    [
        ("tilesim run -m coverage run --branch script.py", "first()\nlater()", ["never"]),
        (
            "pytest --tilesim=check --cov=script --cov-branch script.py",
            "def test(): first()",
            ["never", "later"],
        ),
    ],
)
def test_kernel_lines_count_in_coverage_py(words, launches, marks):
    script = write_script(".", KERNEL + launches)
    for command in (words, "coverage json"):
        subprocess.run([sys.executable, "-m", *command.split()], env=clean_environment(), check=True)
    with open("coverage.json") as file:
        measured = json.load(file)["files"]["script.py"]
    end = marked(script, "mask")[0] + 15  # of the kernel
    assert [line for line in measured["missing_lines"] if line < end] == marked(script, *marks)
    untaken = sorted(target for _, target in measured["missing_branches"])
    firsts = [line for line in marked(script, *marks) if line - 1 not in marked(script, *marks)]
    assert untaken == [
        line for line in firsts if "value + 1" not in script.read_text().splitlines()[line - 1]
    ]
