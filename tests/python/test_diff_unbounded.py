"""`diff` where bounds say nothing: other schedules and samples judge, or the verdict is `inconclusive`."""

import json

import numpy as np
import pytest
import triton
import triton.language as tl
from judging import recorded, with_results
from ttir import command, judged

from support import CASES

DISPUTED = CASES / "disputed"


def numbers(count=1024):
    return np.random.default_rng(0).uniform(1, 2, count).astype(np.float32)


def counter():
    return np.zeros(1, np.int32)


def spoiled(values):
    one_nan, one_off = values.copy(), values.copy()
    one_nan[5], one_off[5] = np.nan, values[5] * 1.05
    return [values * np.nan, values * np.float32(1.05), one_nan, one_off]


@triton.jit
def work_off(x, out, done, queue):
    tile, count = tl.atomic_add(queue, 1), 0
    while tile < 16:
        i = tile * 64 + tl.arange(0, 64)
        tl.store(out + i, tl.exp(tl.load(x + i)))
        tile, count = tl.atomic_add(queue, 1), count + 1
    tl.store(done + tl.program_id(0), count)


def test_what_every_schedule_gives_is_judged(tmp_path):
    out, done = np.zeros(1024, np.float32), np.zeros(4, np.int32)
    case = recorded(tmp_path, lambda: work_off[(4,)](numbers(), out, done, counter()))
    assert "1024 within rounding" in command("diff", with_results(case, out=np.nextafter(out, np.inf)))
    for wrong in spoiled(out):
        assert "`out` from tilesim on a CPU differ" in command(
            "diff", with_results(case, out=wrong), status=1
        )


def test_what_depends_on_the_schedule_is_inconclusive(tmp_path):
    out, done, report = np.zeros(1024, np.float32), np.zeros(4, np.int32), tmp_path / "report.json"
    case = recorded(tmp_path, lambda: work_off[(4,)](numbers(), out, done, counter()))
    case = with_results(case, done=np.int32([1, 2, 6, 7]))
    shown = command("diff", case)
    assert "warning[inconclusive]: 4 of the 4 changed elements of `done`" in shown
    assert "the order in which programs reach an atomic" in shown and "the first is done[0] = 1" in shown
    [launch] = judged(case, "--strict", status=1, report=report)
    [finding] = json.loads(report.read_text())["findings"]
    assert launch["verdict"] == launch["results"][0]["verdict"] == finding["kind"] == "inconclusive"


@triton.jit
def elect(winner, arrivals):
    if tl.atomic_add(arrivals, 1) == 0:
        tl.store(winner, tl.program_id(0) + 1)


def test_another_program_may_come_first(tmp_path):
    case = recorded(tmp_path, lambda: elect[(7,)](counter(), counter()))
    assert "is inconclusive" in command("diff", with_results(case, winner=np.int32([3])))
    assert "`arrivals`" in command("diff", with_results(case, arrivals=np.int32([6])), status=1)


@triton.jit
def append(x, out, length):
    lanes = tl.arange(0, 64)
    tl.store(out + tl.atomic_add(length + lanes * 0, 1), tl.load(x + lanes))


def test_lanes_may_reach_an_atomic_in_any_order(tmp_path):
    x = numbers(64)
    case = recorded(tmp_path, lambda: append[(1,)](x, x * 0, counter()))
    assert "has lanes that go to one place" in command("diff", with_results(case, out=x[::-1].copy()))


@triton.jit
def root(x, out):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    square = tl.load(x + i)
    guess = square
    while tl.max(tl.abs(guess * guess - square)) > 5e-7:
        guess = 0.5 * (guess + square / guess)
    tl.store(out + i, guess)


def test_a_loop_that_errors_would_keep_going_is_judged(tmp_path):
    x, out = numbers(), np.zeros(1024, np.float32)
    case = recorded(tmp_path, lambda: root[(16,)](x, out))
    assert " agrees; " in command("diff", "--strict", with_results(case, out=np.sqrt(x)))
    for wrong in spoiled(out):
        assert " differs; " in command("diff", with_results(case, out=wrong), status=1)


@triton.jit
def chaos(x, out):
    i = tl.arange(0, 256)
    y = tl.load(x + i) - 1
    for _ in range(200):
        y = 3.9 * (y - y * y)
    tl.store(out + i, y)


def test_chaos_is_inconclusive_but_stays_finite(tmp_path):
    out = np.zeros(256, np.float32)
    case = recorded(tmp_path, lambda: chaos[(1,)](numbers(256), out))
    assert "rounding alone changes them" in command("diff", with_results(case, out=np.roll(out, 1)))
    assert " differs; " in command("diff", with_results(case, out=out * np.nan), status=1)


@triton.jit
def flatten(x, out, total):
    block = tl.load(x + tl.arange(0, 8)[:, None] * 8 + tl.arange(0, 8)[None, :])
    flat = tl.reshape(block, (64,), can_reorder=True)
    tl.store(out + tl.arange(0, 64), flat)
    tl.store(total, tl.sum(block * 2))


def test_a_reordering_shows_only_where_it_is_stored(tmp_path):
    x, total = numbers(64), np.zeros(1, np.float32)
    case = recorded(tmp_path, lambda: flatten[(1,)](x, x * 0, total))
    assert "may put its elements in any order" in command("diff", with_results(case, out=x[::-1].copy()))
    assert "`total`" in command("diff", with_results(case, total=total * 1.05), status=1)


@pytest.mark.parametrize("name", ["affine_scan", "subnormal_operands", "long_delta_rule"])
def test_hard_launches_of_an_h200_agree(name):
    shown = command("diff", "--strict", DISPUTED / f"{name}.safetensors")
    assert " agrees; " in shown and "any value" not in shown


@pytest.mark.parametrize("name", ["running_total", "spelled_out_product"])
def test_what_triton_compiled_wrongly_differs(name):
    assert " differs; " in command("diff", DISPUTED / f"{name}.safetensors", status=1)


def test_a_descriptor_store_that_spills_is_the_kernels_bug_and_not_the_gpus():
    case = DISPUTED / "ragged_descriptor_store.safetensors"
    assert "1024 equal" in command("diff", case)
    assert "also writes columns 27 to 31" in command("check", case, status=1)
