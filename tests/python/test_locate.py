"""`record` and `diff` on a script, beside Triton's own launches.

With a GPU these run there. Without one, tilesim's interpreter stands in for Triton's compiler and the GPU.
Either way, a fault is planted by changing the IR that is executed, as a miscompile would.
"""

import json
import re

import pytest

from support import ROOT, clean_environment, tilesim

SCRIPT = ROOT / "tests" / "recorder" / "planted.py"


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    report = tmp_path_factory.mktemp("diff") / "report.json"
    done = tilesim("diff", "--locate", "--json", report, SCRIPT, env=clean_environment())
    assert done.returncode == 1, done.stderr
    assert "the script goes on with the GPU's results" in done.stdout
    return json.loads(report.read_text())["launches"]


def test_a_right_launch_agrees(launches):
    assert launches[0]["verdict"] == "agrees"


@pytest.mark.parametrize("number", range(1, 7))
def test_locate_names_the_line_of_a_planted_fault(launches, number):
    lines = SCRIPT.read_text().splitlines()
    marked = next(place for place, line in enumerate(lines, 1) if re.search(f"# fault {number}$", line))
    triton_side = launches[number]["results"][0]
    assert launches[number]["verdict"] == triton_side["verdict"] == "differs"
    assert triton_side["first_difference"]["locations"][0]["line"] == marked
    assert launches[number].get("apart", triton_side["executor"]) == triton_side["executor"]
