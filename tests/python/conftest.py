import os
from pathlib import Path

import pytest
import tilesim

# Before any test imports Triton or PyTorch.
tilesim.enable()

SKIPS = (Path(__file__).parents[1] / "skips.txt").read_text().splitlines()


@pytest.fixture(autouse=True)
def plain_session():
    """A test may call `tilesim.enable` with other options; the next one starts afresh."""
    yield
    tilesim.enable()


def fail_if_skipped_unexpectedly(report):
    """Otherwise a package that CI forgot to install would look like a pass."""
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not any(known in reason for known in SKIPS if known and not known.startswith("#")):
            report.outcome, report.longrepr = "failed", f"{reason}\nThis reason is not in tests/skips.txt."
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped_unexpectedly((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_unexpectedly((yield))
