"""`diff` beyond the recordings: a slightly wrong kernel must differ, and a right GPU must not."""

import json

import pytest
import tilesim
import torch
from safetensors.torch import load_file, save_file
from subtle import SUBJECTS
from subtle.freedoms import like_a_gpu
from ttir import command, metadata_of

from support import CASES

# docs/diff-method.md explains these.
MISSES = {
    ("compact", "scale"),
    ("deep_ieee_matmul", "bf16x3"),
    ("welford", "eps"),
}


def record(name, fault, path):
    torch.manual_seed(0)
    tilesim.enable("record", output=path, numerics="hardware", threads=1)
    SUBJECTS[name].launch(fault)
    return path


def relabel(path, metadata):
    save_file({key: tensor.clone() for key, tensor in load_file(path).items()}, path, metadata)
    return path


def right_case(name, folder):
    right = record(name, "", folder / "right.safetensors")
    metadata = metadata_of(right)
    metadata["launch"] = json.dumps(json.loads(metadata["launch"]) | {"observed_on": "NVIDIA H100, imitated"})
    return right, metadata


def assert_differs(name, fault, metadata, folder):
    wrong = relabel(record(name, fault, folder / f"{fault}.safetensors"), metadata)
    assert " differs; " in command("diff", wrong, status=1)


@pytest.mark.parametrize("name", SUBJECTS)
def test_only_the_faults_differ(name, tmp_path):
    (right, metadata), imitated = right_case(name, tmp_path), tmp_path / "imitated.safetensors"
    relabel(right, metadata | {"ir": like_a_gpu(command("emit", right))})
    command("run", right, "--numerics", "hardware", "-o", imitated)
    assert " agrees; " in command("diff", relabel(imitated, metadata))
    for fault in SUBJECTS[name].faults:
        if (name, fault) not in MISSES:
            assert_differs(name, fault, metadata, tmp_path)


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="docs/diff-method.md: What it can miss")
@pytest.mark.parametrize(("name", "fault"), sorted(MISSES))
def test_the_known_misses_differ(name, fault, tmp_path):
    assert_differs(name, fault, right_case(name, tmp_path)[1], tmp_path)


def test_an_h100_agrees_on_the_smaller_kernels():
    assert "0 of 30 launches differ" in command("diff", CASES / "subtle")


def test_diff_says_what_it_cannot_judge(tmp_path):
    metadata = metadata_of(record("compact", "", tmp_path / "right.safetensors"))
    wrong = relabel(record("compact", "scale", tmp_path / "wrong.safetensors"), metadata)
    assert "of the unstable could have any value" in command("diff", wrong)
