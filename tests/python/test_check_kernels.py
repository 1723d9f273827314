"""`check` finds each bug at its line, and is silent on its fix and on right kernels."""

import linecache

import pytest
import torch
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


def summary_of(findings):
    return sorted((each["kind"], each["severity"], each["locations"][0]["line"]) for each in findings)


@pytest.mark.parametrize("name", FAULTS)
def test_every_verb_that_checks_finds_the_same(name, tmp_path, monkeypatch):
    def empty(*shape, **options):
        tensor = allocate(*shape, **options)
        if tensor.nbytes > 1 << 30:
            pytest.skip("trace and debug would copy gigabytes")
        return tensor

    allocate = torch.empty
    monkeypatch.setattr(torch, "empty", empty)

    def under(verb, **options):
        return summary_of(findings_of(lambda: FAULTS[name][1](True), verb=verb, **options))

    assert (
        under("check") == under("trace", output=tmp_path / "page.html") == under("debug", execute="continue")
    )


@pytest.mark.parametrize("name", FAULTS)
def test_threads_change_no_report(name):
    def report(**options):
        """Its detail may quote an address."""
        return [finding | {"detail": ""} for finding in findings_of(lambda: FAULTS[name][1](True), **options)]

    assert report(threads=1, disable="screening") == report(threads=3)


@triton.jit
def bump(x, step, BLOCK: tl.constexpr):
    at = tl.program_id(0) * step + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at) + 1)


@pytest.mark.parametrize("step", [1024, 1023])
def test_threads_leave_memory_as_one_does(step):
    def outcome(threads):
        x = counters(64 * 1024)
        kernel = triton.jit(bump.fn)  # one that has not failed a trial
        return findings_of(lambda: kernel[(64,)](x, step, 1024), threads=threads), x.tolist()

    findings, memory = outcome(4)
    assert (findings, memory) == outcome(1) and bool(findings) == (step == 1023)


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
