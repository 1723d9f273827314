"""`tilesim.debug`, the debugger for programs."""

import re
import signal
import threading

import numpy as np
import pytest
import tilesim
import triton
import triton.language as tl

from support import ROOT


@triton.jit
def running_sum(x, out, turns):
    i = tl.arange(0, 4)
    total = tl.zeros([4], tl.float32)
    for turn in range(turns):
        total += tl.load(x + turn * 4 + i)
    tl.store(out + tl.program_id(0) * 4 + i, total)


ADD = running_sum.fn.__code__.co_firstlineno + 5
X = np.arange(12, dtype=np.float32).reshape(3, 4)


def launch(turns=3):
    out = np.zeros((2, 4), np.float32)
    running_sum[(2,)](X, out, turns)
    return out


def test_a_loop_is_followed_turn_by_turn():
    with tilesim.debug(launch) as debugger:
        assert debugger.stop[:2] == ("entry", "running_sum") and debugger.stop.grid == (2, 1, 1)
        debugger.break_at(ADD, program=1, condition="turn > 0")
        totals = []
        while stop := debugger.resume():
            assert (stop.reason, stop.line, stop.program) == ("breakpoint", ADD, (1, 0, 0))
            totals.append(debugger["total"])
    assert np.array_equal(totals, X.cumsum(0)[:2]) and np.array_equal(debugger.close(), launch())
    with pytest.raises(tilesim.Error, match="has ended"):
        debugger["total"]


def test_requests_both_ways_in_time():
    expected = X.sum(0)
    with tilesim.debug(launch) as debugger:
        assert debugger.go_to_write("out[1, 2]").program == (1, 0, 0)
        assert debugger["np.abs(out - expected).max()"] == 0 and dict(debugger)["turns"] == 3
        assert debugger.history("total[1]") == [(ADD - 2, 0), (ADD, 1), (ADD, 6), (ADD, 15)]
        assert "reads x[0:3, 2]" in debugger.why("out[1, 2]")
        assert np.array_equal(launch()[0], expected)  # between stops, kernels just run
        assert debugger.back(2).line == ADD and debugger["turn"] == 2 and not debugger["out"][1].any()
        number = debugger.watch("out[0]")
        debugger.go_to_program((0, 0))
        assert debugger.resume().text.startswith("out[0, 0] was 0.0 and is now 12.0")
        debugger.delete(number)
        for bad, cause in [
            (lambda: debugger.step(0), "whole number"),
            (lambda: debugger.go_to_program(2), "no program"),
        ]:
            with pytest.raises(tilesim.Error, match=cause):
                bad()
        assert [debugger.finish().reason for _ in range(2)] == ["finished", "over"]


def test_findings_stop_and_errors_come_out():
    debugger = tilesim.debug(lambda: [launch(3), launch(4), 1 / 0], launch=2)
    stop = debugger.resume()
    assert (stop.reason, stop.launch, debugger["turn"]) == (
        "finding",
        2,
        3,
    ) and "[out-of-bounds]" in stop.text
    with pytest.raises(ZeroDivisionError):
        debugger.close()
    assert debugger.stop is None and tilesim.debug(lambda: 5).close() == 5


@triton.jit
def forever(out):
    while tl.load(out) >= 0:
        tl.store(out, (tl.load(out) + 1) % 1000)


def test_control_c_stops_the_kernel_and_is_raised():
    with (
        pytest.raises(KeyboardInterrupt),
        tilesim.debug(lambda: forever[(1,)](np.zeros(1, np.int32))) as debugger,
    ):
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
        try:
            debugger.resume()
        finally:
            signal.signal(signal.SIGINT, previous)
            assert debugger.stop.reason == "interrupt"
    assert debugger.stop is None


def test_the_manual_names_every_member():
    manual = (ROOT / "docs/debugging.md").read_text().partition("## From Python")[2].partition("\n## ")[0]
    debugger = tilesim.debug(launch)
    names = {name for name in [*dir(debugger), *debugger.stop._fields] if name[0] != "_"} - {"keys"}
    debugger.close()
    assert names <= set(re.findall(r"`(\w+)[`(]", manual))


def test_an_error_in_the_block_ends_the_function():
    reached = []
    with pytest.raises(KeyError), tilesim.debug(lambda: reached.append(launch())) as debugger:
        raise KeyError
    assert debugger.stop is None and not reached
