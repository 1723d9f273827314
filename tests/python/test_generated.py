"""Random kernels: the fast interpreter against the plain one, and the generator's own promises."""

import re
import subprocess
import sys

import pytest

from support import ROOT

sys.path.insert(0, str(ROOT / "tests"))
from generator.case import case_bytes
from generator.compare import PLAIN, Comparer, results
from generator.kernel import Kernel
from generator.program import BITS, FIRST_FLAT_SEED, Listing
from generator.shrink import try_seed

SEEDS = range(200)
FLAT_SEEDS = range(FIRST_FLAT_SEED, FIRST_FLAT_SEED + 100)


@pytest.mark.parametrize("seeds", [SEEDS, FLAT_SEEDS])
def test_every_fast_path_gives_the_plain_bits(tmp_path, seeds):
    compare = Comparer()
    for seed in seeds:
        if report := try_seed(seed, tmp_path, compare):
            pytest.fail(report)


def test_kernels_cover_the_ops_and_types():
    words = set(re.findall(r"[\w.]+", "".join(Listing(Kernel(seed)).text("k") for seed in SEEDS)))
    ops = (
        "dot reduce scan gather trans join split make_tensor_ptr descriptor_load descriptor_store atomic_rmw"
    )
    assert words >= {*BITS, "scf.for", "scf.while", "scf.if", *(f"tt.{op}" for op in ops.split())}


def test_a_seed_names_one_case():
    assert case_bytes(Listing(Kernel(7))) == case_bytes(Listing(Kernel(7))) != case_bytes(Listing(Kernel(8)))


def test_a_failure_is_found_and_shrunk(tmp_path):
    """Two ways to round a dot stand for a fast path that is wrong."""
    compare = Comparer(["--numerics hardware"])
    with_dots = (seed for seed in SEEDS if "tt.dot" in Listing(Kernel(seed)).text("k") and seed % 4 == 0)
    seed, report = next((seed, report) for seed in with_dots if (report := try_seed(seed, tmp_path, compare)))
    assert "differs" in report and "tt.dot" in report
    assert report.count("\n") < min(80, len(Listing(Kernel(seed)).lines))
    (case,) = tmp_path.iterdir()
    assert results(case, PLAIN) != results(case, "--numerics hardware")


def test_the_commands_in_the_docs_work(tmp_path):
    commands = re.findall(
        r"^    python (-m tests.generator .*) (\w+)/$", (ROOT / "docs/contributing.md").read_text(), re.M
    )
    for words, folder in commands:
        subprocess.run([sys.executable, *words.split(), tmp_path / folder], cwd=ROOT, check=True)
    assert {folder.name: len(list(folder.iterdir())) for folder in tmp_path.iterdir()} == {
        "cases": 10,
        "failures": 0,
    }
