"""Each kind's section of docs/findings.md: the kernel gives that report, and the fix gives none."""

import re
import runpy

import pytest
import torch
import triton
from checking import findings_of

from support import ROOT

PAGE = (ROOT / "docs" / "findings.md").read_text()
KINDS = re.findall(r"^\| \[`([a-z-]+)`\]", PAGE, re.MULTILINE)


def blocks_of(kind):
    section = PAGE.partition(f"\n## {kind}\n")[2].partition("\n## ")[0]
    return dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))


def check_example(path, source):
    """The imports come as globals, so that the lines have the numbers that a reader counts."""

    path.write_text(source)
    modules = {"torch": torch, "triton": triton, "tl": triton.language}
    return findings_of(lambda: runpy.run_path(str(path), modules), quiet="true")


def test_every_kind_has_a_section():
    assert len(KINDS) == 12
    assert all(blocks_of(kind).keys() == {"python", "text", "diff"} for kind in KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_example_gives_its_report(kind, tmp_path, capfd):
    blocks = blocks_of(kind)
    findings = check_example(tmp_path / "example.py", blocks["python"])
    assert {finding["kind"] for finding in findings} == {kind}
    assert capfd.readouterr().err.replace(f"{tmp_path}/", "") == blocks["text"]


@pytest.mark.parametrize("kind", KINDS)
def test_fix_gives_none(kind, tmp_path):
    blocks = blocks_of(kind)
    lines = blocks["diff"].splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
    assert check_example(tmp_path / "example.py", blocks["python"].replace(old, new)) == []
