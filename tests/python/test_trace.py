"""What `trace` records. test_trace_page.py opens the page."""

import re
import shlex

import numpy as np
import pytest
import tilesim
import torch
import traced_kernels as kernels
from traced_kernels import data_of, figures_of, traced
from workloads import WORKLOADS

import support
from support import ROOT, case_path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.html"


def test_each_line_has_its_totals(path):
    data = data_of(traced(path, WORKLOADS["matmul_f32"]("cuda", False)[0]))
    programs, turns, M, N, K = 4, 7, 70, 90, 200
    left, store = figures_of(data, "left = "), figures_of(data, "tl.store")
    assert (left["loaded"], left["stored"]) == (programs * 64 * K * 4, 0)
    assert left["masked"] / left["lanes"] == pytest.approx(1 - K / (32 * turns))
    assert left["runs"] == programs * 64 * turns
    assert figures_of(data, "right = ")["runs"] == 2 * K + 2 * 2 * K  # each row wraps around in two programs
    assert figures_of(data, "tl.dot")["flops"] == programs * turns * 2 * 64 * 64 * 32
    assert (store["stored"], store["lanes"] - store["masked"]) == (M * N * 4, M * N)


@pytest.mark.parametrize("strides, run", [((32, 1), 8), ((1, 32), 8), ((32, 2), 1), ((8, 1), 64)])
def test_runs_are_measured_along_the_best_axis(path, strides, run):
    out = np.zeros(512, np.int32)
    store = figures_of(data_of(traced(path, lambda: kernels.tiles[(1,)](out, *strides, 8, 8, 8))), "tl.store")
    assert store["activeBytes"] / store["runs"] == 4 * run


@pytest.mark.parametrize("order", "CF")
def test_unwritten_and_rewritten_elements_are_counted(path, order):
    out = np.zeros((22, 17), np.int32, order=order)
    strides = [stride // 4 for stride in out.strides]
    (launch,) = data_of(traced(path, lambda: kernels.tiles[(3, 2)](out, *strides, 7, 9, 8)))["launches"]
    totals = launch["tensors"][0]["totals"]
    assert (totals["unwritten"], totals["twice"], totals["atomic"]) == (22, 2 * 16, 0)


def test_a_launch_takes_effect_and_prints_once(path, capfd):
    counter = np.zeros(1, np.int32)
    (launch,) = data_of(traced(path, lambda: kernels.count_up[(5,)](counter)))["launches"]
    assert counter[0] == 5
    assert capfd.readouterr().out.count("counting") == 5
    assert (launch["tensors"][0]["totals"]["atomic"], launch["tensors"][0]["totals"]["twice"]) == (1, 0)


def test_a_profiled_launch_takes_effect_and_prints_once(path, capfd):
    counter = np.zeros(1, np.int32)
    (launch,) = data_of(traced(path, lambda: kernels.count_up[(5,)](counter), ptx="triton"))["launches"]
    assert counter[0] == 5 == capfd.readouterr().out.count("counting")
    assert sum(line["atomic_sectors"] for line in launch["profile"]["lines"]) == 5


def test_results_are_those_of_a_plain_run(path):
    launch, _ = WORKLOADS["matmul_int4"]("cuda", False)
    plain = launch().clone()
    results = []
    traced(path, lambda: results.append(launch()))
    assert torch.equal(results[0], plain)


def test_the_large_matmul_is_sampled_into_a_small_page(path):
    (launch,) = data_of(traced(path, WORKLOADS["matmul_f32"]("cuda", True)[0]))["launches"]
    assert path.stat().st_size < 10_000_000
    assert [program["number"] for program in launch["programs"]] == list(range(64))
    assert launch["programs"][0]["keepsValues"] and launch["programs"][-1]["keepsValues"]
    assert launch["tensors"][2]["totals"]["unwritten"] == 0


def test_a_program_with_a_finding_is_never_sampled_away(path):
    x, out = np.zeros(80_002, np.float32), np.zeros(160_000, np.float32)
    (launch,) = data_of(traced(path, lambda: kernels.copy[(40_000,)](x, out, 4)))["launches"]
    assert len(launch["programs"]) < 10_000
    assert launch["findings"][0]["program"] == [20_000, 0, 0]
    assert {0, 20_000, 39_999} <= {program["number"] for program in launch["programs"]}


def test_many_launches_are_sampled_but_a_new_finding_is_kept(path):
    x, out = np.ones(100, np.float32), np.zeros(100, np.float32)
    data = data_of(
        traced(path, lambda: [kernels.overrun[(2,)](x, out, 100, 3 * (i >= 50), 64) for i in range(60)])
    )
    assert data["launchCount"] == 60
    assert [launch["number"] for launch in data["launches"]] == [1, 2, 3, 4, 51]
    assert len(data["sources"]) == 1


def test_a_launch_that_faults_is_on_the_page(path):
    with pytest.raises(tilesim.KernelError, match="deadlock"):
        traced(path, lambda: kernels.wait_for_ever[(2,)](np.zeros(1, np.int32)))
    (launch,) = data_of(path)["launches"]
    assert "deadlock" in [finding["kind"] for finding in launch["findings"]]
    assert [1 < len(program["steps"]) < 100 for program in launch["programs"]] == [True, True]


def test_a_launch_that_times_out_is_on_the_page(path):
    x = np.ones(1, np.float32)
    with pytest.raises(tilesim.KernelError, match="timeout"):
        traced(path, lambda: kernels.running_sum[(1,)](x, x.copy(), 2**62), timeout=0.1)
    assert "timeout" in [finding["kind"] for finding in data_of(path)["launches"][0]["findings"]]
    assert path.stat().st_size < 200_000


def test_memory_behind_a_table_of_pointers_is_shown(path):
    targets = [torch.zeros(side, device="cuda") for side in (8, 12)]
    table = torch.tensor([target.data_ptr() for target in targets], device="cuda")
    (launch,) = data_of(traced(path, lambda: kernels.fill_through_table[(2,)](table, 8)))["launches"]
    assert [tensor["totals"]["unwritten"] for tensor in launch["tensors"][1:]] == [0, 4]


def test_the_page_is_the_same_each_time_and_names_no_other_file(tmp_path):
    for name in ("trace.html", "again.html"):
        output = [] if name == "trace.html" else ["-o", name]
        assert support.tilesim("trace", *output, case_path("softmax"), cwd=tmp_path).returncode == 0
    page = (tmp_path / "trace.html").read_text()
    assert page == (tmp_path / "again.html").read_text()
    assert re.findall(r'(?:src|href)="([^"]*)"|https?:', page) == ["data:,"]


def test_a_recording_that_differs_fails_unless_it_cannot_be_judged(path):
    case = case_path("transpose--corner")
    done = support.tilesim("trace", "-o", path, case)
    assert done.returncode == 1
    (launch,) = data_of(path)["launches"]
    wrong = launch["tensors"][1]["totals"]["differs"]
    assert re.search(rf"differs\]: {wrong} of \d+ elements", done.stderr)
    assert support.tilesim("trace", "-o", path, "--programs", "0", case).returncode == 0
    assert data_of(path)["launches"][0]["verdict"]["word"] == "not judged"


def test_a_path_that_cannot_be_written_is_bad_input(tmp_path):
    done = support.tilesim("trace", "-o", tmp_path / "missing" / "run.html", case_path("add"))
    assert done.returncode == 2
    assert "missing/run.html" in done.stderr


def test_the_commands_of_the_manual_run(tmp_path):
    commands = re.findall(
        r"^tilesim (trace .*?)(?: +#.*)?$", (ROOT / "docs" / "tracing.md").read_text(), re.MULTILINE
    )
    assert commands
    for command in commands:
        words = [ROOT / word if (ROOT / word).is_file() else word for word in shlex.split(command)]
        done = support.tilesim(*words, cwd=tmp_path)
        assert done.returncode in (0, 1), done.stderr
        assert data_of(tmp_path / words[words.index("-o") + 1])["launches"]
