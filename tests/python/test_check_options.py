"""`check` as a command: its targets, its outputs, and turning findings off."""

import json

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from bugs import FAULTS
from bugs.registry import empty, ones
from checking import findings_of

from support import tilesim, write_script

SCRIPT = """
@triton.jit
def fill(out, count):
    index = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out + index, 2.0, mask=index <= count)

for _ in range(3):
    fill[(2,)](np.zeros(100, np.float32), 100)
raise SystemExit(int("not a number"))
"""


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checked")
    write_script(folder, SCRIPT)
    options = ["--json", "out.json", "--sarif", "out.sarif", "-o", "cases"]
    return folder, tilesim("check", *options, "script.py", cwd=folder)


def test_findings_outlive_a_script_that_raises(checked):
    folder, process = checked
    assert process.returncode == 1
    assert process.stderr.count("error[out-of-bounds]") == 1
    assert "ValueError" in process.stderr
    assert "1 finding in 3 launches" in process.stderr
    (finding,) = json.loads((folder / "out.json").read_text())["findings"]
    assert (finding["kind"], finding["kernel"], finding["count"]) == ("out-of-bounds", "fill", 3)
    assert [(place["line"], place["column"]) for place in finding["locations"]] == [(8, 5)]


def test_sarif_points_at_the_source(checked):
    (run,) = json.loads((checked[0] / "out.sarif").read_text())["runs"]
    (result,) = run["results"]
    assert result["ruleId"] in [rule["id"] for rule in run["tool"]["driver"]["rules"]]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "script.py"},
        "region": {"startLine": 8, "startColumn": 5},
    }


def test_ttir_target(checked, tmp_path):
    (case,) = (checked[0] / "cases").iterdir()
    (tmp_path / "fill.ttir").write_text(tilesim("emit", case).stdout)
    words = ["check", tmp_path / "fill.ttir", "--grid", "2", "--arg", "out=zeros:100", "--arg"]
    assert "lane 36 of 64 writes out[100]" in tilesim(*words, "count=100").stderr
    assert tilesim(*words, "count=99").returncode == 0


@pytest.mark.parametrize(
    "name",
    [
        "assumed_contiguous",
        "mirror_in_place",
        "zero_weight_on_garbage",
        "waits_for_too_many",
        "failed_assert",
        "listed_tensor_is_short",
    ],
)
def test_saved_case_gives_the_same_finding(name, tmp_path):
    expected = findings_of(lambda: FAULTS[name][1](True), output=tmp_path / "cases")
    (case,) = (tmp_path / "cases").iterdir()
    assert tilesim("check", case, "--json", tmp_path / "out.json").returncode == 1
    found = json.loads((tmp_path / "out.json").read_text())["findings"]
    assert [(f["kind"], f["locations"]) for f in found] == [(f["kind"], f["locations"]) for f in expected]


@pytest.mark.parametrize("name", ["one_past_the_end", "masked_first_chunk", "fixed_grid"])
def test_option_turns_a_kind_off(name):
    kind, launch = FAULTS[name]
    assert findings_of(lambda: launch(True), ignore=f"race,{kind}") == []
    assert findings_of(lambda: launch(True), ignore="race") != []


@triton.jit
def commented(x, out):
    lane = tl.arange(0, 4)
    excused = tl.load(x + lane, mask=lane > 0)  # tilesim: ignore[uninitialized]
    other_kind = tl.load(x + lane, mask=lane < 3)  # tilesim: ignore[nan, race]
    tl.store(out + lane, excused + other_kind)
    tl.store(out + 4 + lane, tl.load(x + 1 + lane) + other_kind)  # tilesim: ignore


def test_comment_turns_off_only_its_own_line_and_kinds():
    (finding,) = findings_of(lambda: commented[(1,)](ones(4), ones(8)))
    first = commented.fn.__code__.co_firstlineno
    assert [place["line"] - first for place in finding["locations"]] == [5, 4]


@triton.jit
def root_of_tail(x, out):
    lane = tl.arange(0, 4)
    tl.store(out + lane, tl.sqrt(tl.load(x + lane, mask=lane < 3)))


def test_one_kind_does_not_hide_another():
    def kinds(**options):
        return [f["kind"] for f in findings_of(lambda: root_of_tail[(1,)](-ones(4), ones(4)), **options)]

    assert kinds() == ["uninitialized", "nan"]
    assert kinds(ignore="uninitialized") == ["nan"]


@triton.jit
def clear(out):
    tl.store(out + tl.program_id(0) * 128 + tl.arange(0, 128), 0)


@pytest.mark.parametrize(("programs", "kinds"), [(":2", []), ("-2:", ["overflow"])])
def test_a_few_programs_of_a_huge_grid(programs, kinds):

    out = empty(2**32, dtype=torch.int8)
    findings = findings_of(lambda: clear[(2**25,)](out), programs=programs)
    assert [finding["kind"] for finding in findings] == kinds


def test_a_lane_that_strays_stores_nothing():
    memory = np.ones(256, np.float32)
    part = np.frombuffer(memory.data, np.float32, 100)
    assert findings_of(lambda: clear[(1,)](part))
    assert memory.tolist() == [0] * 100 + [1] * 156
