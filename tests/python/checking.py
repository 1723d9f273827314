"""Runs launches under `check`, in this process."""

import json
import sys
import tempfile
from pathlib import Path

import pytest
import tilesim
import triton
from tilesim import _session


def findings_of(launch, **options):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "findings.json"
        settings = {"verb": "check", "json": report, "timeout": 60, **options}
        session = _session.start([(name, str(value)) for name, value in settings.items()])
        try:
            launch()
        except tilesim.KernelError as error:
            print(error, file=sys.stderr)
        except triton.CompilationError as error:
            if "Block pointers have been removed" in str(error):
                pytest.skip("this Triton has no block pointers")
            raise
        status = session.finish()
        findings = json.loads(report.read_text())["findings"]
    assert status == any(finding["severity"] == "error" for finding in findings)
    return findings
