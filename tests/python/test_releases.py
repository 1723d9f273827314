"""What each release promised still holds, and what it wrote still opens."""

import json

import pytest
from surface import ADD, surface
from ttir import command

from support import ROOT

RELEASES = sorted((ROOT / "tests" / "released").iterdir())
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


@each_release
def test_nothing_is_gone_from_the_surface(release):
    today = surface(ROOT / "include" / "tilesim.h")
    for part, names in json.loads((release / "surface.json").read_text()).items():
        assert names and set(names) - set(today[part]) == set()


@each_release
def test_its_case_opens_whole(release):
    assert "agrees; 1000 elements: 1000 equal" in command("diff", "--exact", release / "case.safetensors")


@each_release
def test_its_golden_folder_is_found(release, monkeypatch):
    monkeypatch.chdir(release)
    assert "1000 equal" in command("diff", *ADD, "--arg=out=zeros:1000", "--against", "golden")


@each_release
def test_its_report_serves_as_a_baseline(release, monkeypatch):
    monkeypatch.chdir(release)
    assert "1 in the baseline" in command("check", *ADD, "--arg=out=zeros:990", "--baseline", "findings.json")
