"""`diff` on generated kernels with hard data, where the CPU stands in for a GPU."""

import os
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from subtle.freedoms import like_a_gpu
from ttir import command, metadata_of

from support import ROOT

sys.path.insert(0, str(ROOT / "tests"))
from generator.case import write_case
from generator.kernel import Kernel
from generator.program import Listing

# A longer hunt takes more, as in TILESIM_DIFF_SEEDS=5000.
SEEDS = range(int(os.environ.get("TILESIM_DIFF_SEEDS", "12")))


def sparse(values, limits):
    return values * (torch.rand(len(values)) < 0.1) * 2.0 ** -torch.randint(0, 14, values.shape)


def tiny(values, limits):
    return values * limits.smallest_normal * 2.0 ** torch.randint(-8, 3, values.shape)


def huge(values, limits):
    return values * limits.max ** (0.5 if torch.rand(()) < 0.5 else 0.97)


def cancelling(values, limits):
    return torch.where(torch.rand(len(values)) < 0.5, -1, 1) * (16 + values * 64 * limits.eps)


def hard_case(seed, style, folder):
    path = write_case(Listing(Kernel(seed)), folder)
    torch.manual_seed(seed)
    tensors = {key: tensor.clone() for key, tensor in load_file(path).items()}
    for key, tensor in sorted(tensors.items()):
        if tensor.is_floating_point() and torch.rand(()) < 0.7:
            tensors[key] = style(tensor.double(), torch.finfo(tensor.dtype)).to(tensor.dtype)
    save_file(tensors, path, metadata_of(path))
    return path


def imitate_a_gpu(case):
    """Gives the case the results of its kernel with a GPU's freedoms and tensor cores."""
    inputs, metadata = {key: tensor.clone() for key, tensor in load_file(case).items()}, metadata_of(case)
    results = case.with_name("results.safetensors")
    save_file(inputs, case, metadata | {"ir": like_a_gpu(command("emit", case))})
    command("run", case, "--numerics", "hardware", "-o", results)
    launch = metadata_of(results)["launch"].replace("tilesim on a CPU", "NVIDIA H100, imitated")
    save_file(load_file(results), case, metadata | {"launch": launch})
    results.unlink()


@pytest.mark.parametrize("style", [sparse, tiny, huge, cancelling], ids=lambda style: style.__name__)
def test_no_false_alarm(style, tmp_path):
    for seed in SEEDS:
        imitate_a_gpu(hard_case(seed, style, tmp_path))
    assert f"0 of {len(SEEDS)} launches differ" in command("diff", tmp_path)
