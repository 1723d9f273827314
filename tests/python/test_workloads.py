"""The benchmark's kernels give their PyTorch references' results."""

import pytest
import torch
from safetensors.torch import load_file
from workloads import AWKWARD, DECODING, WORKLOADS

from support import HAS_BLOCK_POINTERS, case_path

# Relative to the 2-norm. Those with tf32 dots or 16-bit outputs are held to what these formats allow.
TOLERANCES = dict.fromkeys(
    ["attention", "matmul_f16_leaky", "matmul_descriptor", "geglu"], 1e-3
) | dict.fromkeys(["matmul_tf32", "decay_attention", "distance_bias", "rotary"], 3e-3)


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("name", [name for name in WORKLOADS | AWKWARD if name != "dropout"])
def test_workload_matches_its_reference(name, big):
    if name == "reverse_cumsum" and not HAS_BLOCK_POINTERS:
        pytest.skip("this Triton has no block pointers")
    launch, reference = (WORKLOADS | AWKWARD)[name]("cuda", big)
    result, expected = launch().double(), reference().double()
    assert (result - expected).norm() / expected.norm() <= TOLERANCES.get(name, 2e-6)


@pytest.mark.parametrize("name", DECODING)
def test_decoding_kernel_matches_its_reference(name):
    launch, reference = DECODING[name]("cuda", False)
    torch.testing.assert_close(launch().float(), reference().float())


@pytest.mark.parametrize("big", [False, True])
def test_dropout_draws_the_numbers_of_an_h100(big):
    recorded = load_file(case_path("dropout"))["after/out"]
    result = WORKLOADS["dropout"]("cuda", big)[0]()[: len(recorded)].cpu()
    assert torch.equal(result == 0, recorded == 0)
    torch.testing.assert_close(result, recorded, rtol=3e-7, atol=0)
