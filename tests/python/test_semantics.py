"""The examples in docs/semantics.md hold, and have just the findings that they name."""

import json
import re
import runpy

import pytest
import tilesim
from tilesim import _session

from support import ROOT

PREAMBLE, *EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/semantics.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: re.search(r"def (\w+)", example)[1])
def test_example(example, tmp_path):
    assert "\nassert " in example
    script, report = tmp_path / "example.py", tmp_path / "report.json"
    script.write_text(PREAMBLE + example)
    runpy.run_path(str(script))
    tilesim.enable("check", json=report)
    runpy.run_path(str(script))
    _session.current.finish()
    kinds = {finding["kind"] for finding in json.loads(report.read_text())["findings"]}
    assert kinds == set(re.findall(r"# finding: (\S+)", example))
