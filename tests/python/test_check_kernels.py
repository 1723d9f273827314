"""`check` finds each bug at its line, and is silent on its fix and on right kernels."""

import linecache

import pytest
import triton
import triton.language as tl
from bugs import FAULTS, RIGHT
from bugs.registry import counters
from checking import findings_of
from workloads import WORKLOADS


def marks_of(finding):
    lines = (linecache.getline(place["file"], place["line"]) for place in finding["locations"])
    return {word for line in lines for word in line.partition("#")[2].split()}


@pytest.mark.parametrize("name", FAULTS)
def test_bug_is_found_at_its_line(name):
    kind, launch = FAULTS[name]
    findings = findings_of(lambda: launch(True))
    assert any(finding["kind"] == kind and name in marks_of(finding) for finding in findings), findings


@pytest.mark.parametrize("name", FAULTS)
def test_fix_is_silent(name):
    assert findings_of(lambda: FAULTS[name][1](False)) == []


@pytest.mark.parametrize("name", RIGHT)
def test_right_kernel_is_silent(name):
    assert findings_of(RIGHT[name]) == []


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_is_silent(name):
    assert findings_of(lambda: WORKLOADS[name]("cuda", False)[0]()) == []


@pytest.mark.parametrize("name", [name for name, (kind, _) in FAULTS.items() if kind != "autotune"])
def test_fast_paths_change_no_finding(name):
    def places(**options):
        findings = findings_of(lambda: FAULTS[name][1](True), **options)
        return [(finding["kind"], finding["locations"], finding["count"]) for finding in findings]

    assert places() == places(disable="all")


def test_deadlock_tells_what_each_loop_reads():
    (finding,) = findings_of(lambda: FAULTS["second_waiter"][1](True))
    assert "it reads flags[0], which stays 0" in finding["detail"]


@triton.jit
def number_programs(out, late, early):
    own = tl.program_id(0)
    tl.store(out + tl.where(own == late, early, own), own)
    tl.store(out + tl.num_programs(0) + own, 0)


@pytest.mark.parametrize("early", [0, 1023, 1024, 3333])
def test_race_names_a_program_from_long_before(early, capfd):
    (finding,) = findings_of(lambda: number_programs[(9000,)](counters(18000), 8999, early))
    assert finding["kind"] == "race"
    assert f"writes it in program ({early}, 0, 0)" in capfd.readouterr().err
