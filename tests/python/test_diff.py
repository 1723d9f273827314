"""`diff` on recordings from an H100 and an H200: its verdicts, its report and its options."""

import json

import numpy as np
import pytest
import triton
import triton.language as tl
from judging import recorded, with_results
from safetensors.numpy import load_file, save_file
from ttir import command, edited_case, judged, metadata_of

from support import CASES, case_path, recorded_cases

CORNERS = CASES / "corners"


def wrong_counts(launch):
    return {tensor["name"]: tensor["wrong"] for tensor in launch["results"][0]["tensors"] if tensor["wrong"]}


def changed_results(folder, name, change):
    tensors, path = load_file(case_path(name)), folder / "changed.safetensors"
    change(tensors["after/out"])
    save_file(tensors, path, metadata_of(case_path(name)))
    return path


@pytest.mark.parametrize("options", [[], ["--optimized"], ["--numerics", "hardware"]], ids=str)
def test_every_recording_gets_its_verdict(options, tmp_path):
    launches = judged(CASES, *options, status=1, report=tmp_path / "report.json")
    expected = {case_path(name).name: word for word in ("agrees", "differs") for name in recorded_cases(word)}
    assert len(expected) == 61
    assert {launch["case"]: launch["verdict"] for launch in launches} == expected


def test_threads_do_not_change_a_report():
    assert command("diff", CASES, "--threads=3", status=1) == command("diff", CASES, "--threads=1", status=1)


@pytest.mark.parametrize(("place", "words"), [(0, "warning[out-of-bounds]"), (2, "error[out-of-bounds]")])
def test_threads_report_a_stray_access(place, words, tmp_path):
    def shift(launch):
        launch["args"][place]["offset"] += 16

    case = edited_case(tmp_path, shift)
    shown = command("diff", case, "--threads=3", status=1)
    assert words in shown and shown == command("diff", case, "--threads=1", status=1)


def test_corners_agree_but_for_the_suspected_miscompiles(tmp_path):
    launches = judged(CORNERS, status=1, report=tmp_path / "report.json")
    assert len(launches) == len(list(CORNERS.iterdir()))
    assert {launch["case"].partition(".")[0] for launch in launches if launch["verdict"] == "differs"} == {
        *(f"generated_{seed}" for seed in (94, 256, 387, 763)),
        "ptx_exact",
    }
    assert "all lie within out[35, :]" in command("diff", CORNERS / "ptx_exact.safetensors", status=1)


@pytest.mark.parametrize("case", sorted(CORNERS.glob("*dot_*")), ids=lambda case: case.stem)
def test_hardware_numerics_give_the_bits_of_corner_dots(case, tmp_path):
    is_known_miss = case.stem.endswith(
        "64_bf16x3"
    )  # one element is NaN on one side and infinite on the other
    options = ["--exact", "--numerics", "hardware"]
    [launch] = judged(case, *options, status=is_known_miss, report=tmp_path / "report.json")
    assert wrong_counts(launch) == ({"out": 1} if is_known_miss else {})


def test_report_names_the_elements_their_pattern_and_their_store():
    lines = command("diff", case_path("attention--one_row_peeks"), status=1).splitlines()
    assert lines[0].startswith("error[differs]: 64 of 9600 elements of `out` from NVIDIA H100")
    assert lines[1].endswith("attention.py:33:26 in attention_kernel, program (2, 0, 0)")
    assert "tl.store(out + here" in lines[2]
    assert lines[4].split() == ["worst", "result", "reference", "ULPs", "allowance"]
    assert lines[5].split()[:7] == ["out[0,", "0,", "140,", "26]", "0.0873", "0.117", "487"]
    assert lines[10:12] == ["   all lie within out[:, :, 140, :]", "   this one program wrote them all"]
    assert lines[12].startswith("attention_kernel in attention--one_row_peeks.safetensors: ")


def test_report_tells_of_a_store_that_never_happened():
    assert "values from before the launch" in command("diff", case_path("transpose--corner"), status=1)


def test_report_does_not_blame_the_last_of_many_atomics():
    shown = command("diff", case_path("scatter_add--lost_row"), status=1)
    assert "all lie within table[4, :]" in shown and "one program" not in shown


def test_report_finds_the_edge_of_a_tile(tmp_path):
    def spoil(out):
        out[1023::1024] += 1

    shown = command("diff", changed_results(tmp_path, "add", spoil), status=1)
    assert "all are at [1023] of the block that is stored, on its edge" in shown


def test_what_no_rounding_can_touch_must_be_equal(tmp_path):
    def nudge(out):
        out[7] = np.nextafter(out[7], np.float32(np.inf))

    [launch] = judged(changed_results(tmp_path, "add", nudge), status=1, report=tmp_path / "report.json")
    [tensor] = launch["results"][0]["tensors"]
    [worst] = tensor["worst"]
    assert (tensor["equal"], tensor["wrong"]) == (3000, 1)
    assert (worst["element"], worst["ulps"], worst["allowance"]) == ("out[7]", 1, 0)
    [finding] = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert (finding["kind"], finding["kernel"]) == ("differs", launch["kernel"])


def test_only_a_tie_may_round_the_other_way(tmp_path):
    [launch] = judged(case_path("attention"), status=0, report=tmp_path / "report.json")
    [tensor] = launch["results"][0]["tensors"]
    assert tensor["unstable"] > 0 and tensor["unbounded"] == tensor["wrong"] == 0

    def step_some(out):
        out.view(np.int16)[::50] += 1

    assert "beyond rounding" in command("diff", changed_results(tmp_path, "attention", step_some), status=1)


@pytest.mark.parametrize(
    ("name", "options", "status", "words"),
    [
        ("add", "--exact", 0, "3001 equal"),
        ("softmax", "--exact", 1, "HBM3 differ\n"),
        ("layer_norm--eps", "--atol 1e-2 --rtol 1e-2", 0, "agrees"),
        ("softmax", "--rtol 1e-5", 0, "agrees"),
        ("softmax", "--rtol 1e-8", 1, "beyond the tolerance"),
        ("softmax", "--atol 1e-7", 0, "agrees"),
        ("softmax", "--atol -1", 2, "not negative"),
        ("softmax", "--programs 0", 2, "whole launches"),
        ("softmax--padding", "--locate", 1, "must run the kernel again"),
    ],
)
def test_options(name, options, status, words):
    assert words in command("diff", case_path(name), *options.split(), status=status)


def test_a_case_without_results_has_nothing_to_judge(tmp_path):
    metadata, path = metadata_of(case_path("add")), tmp_path / "inputs.safetensors"
    launch = {key: value for key, value in json.loads(metadata["launch"]).items() if key != "observed_on"}
    inputs = {key: value for key, value in load_file(case_path("add")).items() if key.startswith("before/")}
    save_file(inputs, path, metadata | {"launch": json.dumps(launch)})
    assert "or --gpu to run this" in command("diff", path, status=2)
    save_file(inputs, path, metadata)
    assert "values from before the launch" in command("diff", path, status=1)


@triton.jit
def divide(x, out):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i) / 2.1)


def test_threads_do_not_change_the_report_on_a_large_tensor(tmp_path):
    x = np.random.default_rng(0).standard_normal(1 << 17, np.float32)
    out = np.zeros_like(x)
    case = recorded(tmp_path, lambda: divide[(len(x) // 1024,)](x, out))
    out[::5000] = 7
    out[1::3] = np.nextafter(out[1::3], np.inf)
    reports = [
        judged(with_results(case, out=out), f"--threads={count}", status=1, report=tmp_path / "report.json")
        for count in (1, 3)
    ]
    assert reports[0] == reports[1] and wrong_counts(reports[0][0]) == {"out": 27}
