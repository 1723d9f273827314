"""A failed comparison is explained as `rounding` or as a `mismatch`."""

import gc
import linecache
import shlex
import weakref

import numpy as np
import planted_mistakes
import pytest
import tilesim
import torch
import triton
import triton.language as tl
from checking import findings_of
from tilesim import _session
from tilesim._comparisons import history
from workloads import WORKLOADS

import support


def explain(run, **options):
    """The one finding of a comparison that fails."""

    def fail():
        with pytest.raises(AssertionError):
            run()

    [finding] = [
        each
        for each in findings_of(fail, quiet="true", **options)
        if each["kind"] in ("rounding", "mismatch")
    ]
    return finding["kind"], f"{finding['message']}\n{finding['detail']}", finding["locations"]


def source_of(location):
    return linecache.getline(location["file"], location["line"])


def exactly(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_dtype=False)


def normal(*shape, dtype=torch.float32):
    return planted_mistakes.normal(*shape, dtype=dtype)


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr(_session, "needs_history", False)
    torch.manual_seed(0)


@triton.jit
def tiled(x, out, M, N, FAULT: tl.constexpr, TILE: tl.constexpr = 16):
    row = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    column = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    inside = (row < M) & (column < N)
    value = tl.exp(tl.load(x + row * N + (column + (FAULT == "shift")) % N, inside, 0.0).to(tl.float32))
    if FAULT == "narrow":
        value = value.to(tl.bfloat16).to(tl.float32)  # narrow
    if FAULT == "overflow":
        value = (value * 65536).to(tl.float16).to(tl.float32) / 65536  # overflow
    if FAULT == "factor":
        value *= 1.5  # factor
    if FAULT == "bias":
        value *= 1.0004  # bias
    if FAULT == "edge":
        value = tl.where(column % TILE == TILE - 1, value * value + 2, value)
    if FAULT == "unwritten":
        inside &= row < M - 1
    tl.store(out + (column * M + row if FAULT == "swap" else row * N + column), value, inside)  # store


def exponential(x, fault=None):
    out = torch.zeros_like(x) if isinstance(x, torch.Tensor) else np.zeros_like(x)
    tiled[triton.cdiv(x.shape[0], 16), triton.cdiv(x.shape[1], 16)](x, out, *x.shape, fault)
    return out


@pytest.mark.parametrize(
    ("fault", "words", "line"),
    [
        ("factor", "times a constant factor, 1.5", "# factor"),
        ("shift", "shifted by -1 along axis 1", "# store"),
        ("swap", "axes 0 and 1 swapped", "# store"),
        ("edge", "last edge of each tile of 16 along axis 1", "# store"),
        ("unwritten", "nothing wrote result[19, :]", "# store"),
    ],
)
def test_usual_cause_is_named_and_no_other(fault, words, line):
    def run():
        x = normal(20, 40)
        exactly(exponential(x, fault), x.exp())

    kind, text, locations = explain(run)
    assert (kind, line in source_of(locations[0])) == ("mismatch", True)
    assert words in text
    assert (
        sum(word in text for word in ("constant factor", "shifted", "swapped", "edge", "nothing wrote")) == 1
    )


def test_a_bias_below_one_unit_of_the_result_is_a_mismatch():
    def run():
        x = normal(20, 40, dtype=torch.float16)
        exactly(exponential(x, "bias"), x.exp())

    kind, text, _ = explain(run)
    assert kind == "mismatch"
    assert "is 1, not 1.0004" in text


def test_rounding_names_the_line_and_a_tolerance_that_holds():
    def run():
        x = normal(20, 40)
        exactly(exponential(x, "narrow"), x.exp())

    kind, text, locations = explain(run)
    assert (kind, "# narrow" in source_of(locations[0])) == ("rounding", True)
    assert "100% test_comparisons.py" in text
    tolerance = eval(f"dict({text.partition('justifies ')[2].partition(';')[0]})")
    x = normal(50, 40)
    torch.testing.assert_close(exponential(x, "narrow"), x.exp(), **tolerance)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(exponential(x, "narrow") * 1.05, x.exp(), **tolerance)


def test_a_cast_on_the_host_takes_its_share():
    def run():
        x = normal(20, 40)
        out = exponential(x.half().float())  # here
        exactly(out.T.contiguous().cpu()[3:], x.exp().T.cpu()[3:])

    kind, _, locations = explain(run)
    assert (kind, "# here" in source_of(locations[0])) == ("rounding", True)


def test_the_pattern_is_in_the_axes_of_what_was_compared():
    def run():
        x = normal(20, 40)
        ours, theirs = (
            each.T.half().reshape(4, 10, 20).cpu() for each in (exponential(x, "unwritten"), x.exp())
        )
        exactly(ours, theirs)

    assert "nothing wrote result[:, :, 19]" in explain(run)[1]


def asserted(actual, expected):
    assert torch.allclose(actual, expected)


def asserted_later(actual, expected):
    is_close = actual.allclose(expected)
    assert is_close, "they differ"


def raised(actual, expected):
    if not np.allclose(actual.cpu().numpy(), expected.cpu().numpy()):
        raise AssertionError


def through_numpy(actual, expected):
    np.testing.assert_allclose(actual.cpu().numpy().astype(np.float64), expected.cpu().numpy())


def swapped_in_a_tuple(actual, expected):
    torch.testing.assert_close((expected, expected), (expected, actual))


@pytest.mark.parametrize("compare", [asserted, asserted_later, raised, through_numpy, swapped_in_a_tuple])
@pytest.mark.parametrize(("fault", "kind"), [("narrow", "rounding"), ("factor", "mismatch")])
def test_each_way_to_compare(compare, fault, kind):
    def run():
        x = normal(20, 40)
        compare(exponential(x, fault), x.exp())

    assert explain(run)[0] == kind


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("fault", "kind"), [("narrow", "rounding"), ("factor", "mismatch")])
def test_arrays_and_a_reference_that_is_not_seen(fault, kind, dtype):
    x = np.random.default_rng(0).standard_normal((20, 40)).astype(dtype)
    assert explain(lambda: np.testing.assert_allclose(exponential(x, fault), np.exp(x)))[0] == kind


def test_what_is_not_a_failure_of_a_kernel_is_left_alone():
    def run():
        x = normal(20, 40)
        assert not torch.allclose(exponential(x, "factor"), x.exp())
        torch.testing.assert_close(exponential(x), x.exp())
        with pytest.raises(AssertionError):
            exactly(x, x + 1)

    assert findings_of(run) == []


def test_a_reference_that_takes_its_shape_from_the_result():
    def run():
        x = normal(20, 40)
        out = exponential(x, "factor")
        exactly(out, torch.zeros_like(out).add_(x.exp()))

    assert "# factor" in source_of(explain(run)[2][0])


@pytest.mark.parametrize("fault", ["narrow", "factor"])
def test_direct_calls_and_their_operators_give_one_report(fault):
    def run():
        torch.manual_seed(0)
        x = normal(20, 40)
        exactly(
            *(
                ((y @ torch.eye(40, device="cuda")).half().T.reshape(8, 5, 20)[1:, None] * 3).sum(dim=2)
                for y in (exponential(x, fault), x.exp())
            )
        )

    direct, plain = explain(run), explain(run, disable="direct-ops")
    assert direct == (plain[0], plain[1].replace(" --launch 2", ""), plain[2])


def test_the_references_own_rounding_is_followed_under_autocast():
    def run():
        x, weight = normal(20, 40), normal(40, 40) / 8
        with torch.autocast("cuda", torch.bfloat16):
            expected = (x @ weight).exp()
        exactly(exponential(x @ weight), expected)

    kind, text, _ = explain(run)
    assert kind == "rounding"
    assert "100% the reference's own rounding" in text


def test_a_result_that_is_stored_as_another_type_only_rounds():
    def run():
        x, out = normal(20, 40), torch.empty(20, 40, device="cuda", dtype=torch.int16)
        tiled[2, 3](x, triton.reinterpret(out, tl.float16), 20, 40, None)
        exactly(out.view(torch.float16), x.exp())

    assert explain(run)[0] == "rounding"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_value_that_both_sides_round_alike_is_no_mismatch(dtype):
    def run():
        x, weight = normal(20, 40, dtype=dtype), normal(40, 40, dtype=dtype)
        ours = exponential(x)
        theirs = x.float().exp().to(dtype)
        assert torch.equal(ours, theirs)
        top = theirs.max(dim=1, keepdim=True).values
        exactly(ours.float() @ weight.float(), ((theirs / top) @ weight) * top)

    kind, text, _ = explain(run)
    assert kind == "rounding"
    assert "out of tilesim's sight" not in text


def test_inputs_may_change_after_the_launch():
    def run():
        x = normal(20, 40)
        out, expected = exponential(x, "narrow"), x.exp()
        x.mul_(3)
        exactly(out, expected)

    assert explain(run)[0] == "rounding"


def unexplained(run, capsys):
    def fail():
        with pytest.raises(AssertionError):
            run()

    assert findings_of(fail) == []
    return capsys.readouterr().err


def test_a_write_that_is_not_seen_is_not_taken_for_rounding(capsys):
    def run():
        x = torch.randn(20, 40)
        out = exponential(x)
        out.numpy()[3] += 1
        exactly(out, x.exp())

    assert "changed where tilesim does not see" in unexplained(run, capsys)


def test_an_old_launch_is_forgotten_and_said_to_be(capsys, monkeypatch):
    monkeypatch.setattr(history, "EPOCH_LOAD", 4 * history.LAUNCH_LOAD)

    def run():
        x = normal(20, 40)
        out = exponential(x, "narrow")
        for _ in range(10):
            exponential(x)
        exactly(out + 1, x.exp() + 1)

    assert "too old" in unexplained(run, capsys)


@triton.jit
def accumulate(x, total):
    at = tl.arange(0, 64)
    tl.store(total + at, tl.load(total + at) + tl.load(x + at))


def test_history_is_bounded_and_dies_with_its_tensors(monkeypatch):
    monkeypatch.setattr(history, "EPOCH_LOAD", 8 * history.LAUNCH_LOAD)
    tilesim.enable("check")
    total, inputs = torch.zeros(64, device="cuda"), []
    for _ in range(100):
        x = torch.ones(64, device="cuda")
        inputs.append(weakref.ref(x.untyped_storage()))
        accumulate[(1,)](x, total)
    assert 2 <= sum(each() is not None for each in inputs) <= 17
    gc.disable()
    del total, x
    survivors = sum(each() is not None for each in inputs)
    gc.enable()
    assert survivors == 0


def test_rounding_adds_up_over_launches():
    def run():
        x, total = normal(64, dtype=torch.bfloat16), torch.zeros(64, device="cuda", dtype=torch.bfloat16)
        for _ in range(50):
            accumulate[(1,)](x, total)
        exactly(total, 50 * x)

    kind, text, _ = explain(run)
    assert kind == "rounding"
    assert "arithmetic in bfloat16" in text


@pytest.mark.parametrize(
    "name", ["attention", "matmul_tf32", "decay_attention", "geglu", "layer_norm", "softmax"]
)
def test_a_right_workload_only_rounds(name):
    def run():
        launch, reference = WORKLOADS[name]("cuda", big=False)
        exactly(launch(), reference())

    assert explain(run)[0] == "rounding"


@pytest.mark.parametrize("name", ["rms_norm", "attention", "layer", "loss"])
def test_right_gradients_pass_with_no_tolerance(name):
    tilesim.enable("check")
    unequal = []

    def compare(actual, expected):
        tilesim.assert_close(actual, expected)
        unequal.append(not torch.equal(actual, expected))

    planted_mistakes.compare(getattr(planted_mistakes, name), compare)
    assert any(unequal)


CAUSES = {
    "mean_over_block": "the constant here is 100, not 128",
    "projection_added": "multiplied by -1",
    "first_rows_scale": "through rstd[0]",
    "no_rescaling": "the left term here is multiplied by the `exp` at line 82",
    "keys_not_scaled": "which is `scale`",
    "first_heads_keys": "depends on k[0, ",
    "bias_by_row": "depends on bias[",
    "slope_lacks_a_term": "+1 is added",
    "padding_is_zero": "is -inf, not 0",
}
HOST_CAUSES = {
    "weight_not_transposed": "last two axes swapped",
    "last_block_dropped": "never uses a[:, 32:40]",
}


@pytest.mark.parametrize("name", CAUSES | HOST_CAUSES)
def test_planted_mistake_is_found_at_its_line(name, tmp_path):
    build, line = planted_mistakes.planted(name, tmp_path)
    kind, text, locations = explain(lambda: planted_mistakes.compare(build, planted_mistakes.assert_roughly))
    assert kind == "mismatch"
    assert (CAUSES | HOST_CAUSES)[name] in text
    assert name in HOST_CAUSES or locations[0]["line"] == line


def test_assert_close_passes_only_rounding_even_under_run():
    x = normal(20, 40)
    tilesim.enable()  # which sees that this file has the call
    tilesim.assert_close({"y": exponential(x, "narrow")}, {"y": x.exp()})
    for fault, words in ("factor", "mismatch: .*\n.*# factor"), ("overflow", "no tolerance covers"):
        with pytest.raises(AssertionError, match=words):
            tilesim.assert_close(exponential(x, fault), x.exp())
    with pytest.raises(AssertionError, match="shapes differ"):
        tilesim.assert_close(x, x[0])
    with pytest.raises(AssertionError, match="1 integers differ"):
        tilesim.assert_close(torch.tensor([1 << 60]), np.array([(1 << 60) + 1]))
    with pytest.raises(tilesim.Error, match="has not seen"):
        tilesim.assert_close(np.ones(3), np.zeros(3))


SCRIPT = """
@triton.jit
def double(x, out, count):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    tl.store(out + at, tl.load(x + at) * tl.where(at == count, 3, 2))

x, out = np.arange(32, dtype=np.float32), np.zeros(32, np.float32)
double[(4,)](x, out, 99)
double[(4,)](x, out, 21)
np.testing.assert_allclose(out, 2 * x)
"""


def test_run_points_to_check_which_points_to_the_debugger(tmp_path):
    support.hide_torch(tmp_path)
    support.write_script(tmp_path, SCRIPT)
    assert "`tilesim check` says whether" in support.tilesim("run", "script.py", cwd=tmp_path).stderr
    checked = support.tilesim("check", "script.py", cwd=tmp_path)
    assert checked.stderr.startswith("error[mismatch]")
    command = shlex.split(checked.stderr.partition("help: tilesim ")[2].partition("\n")[0])
    debugged = support.tilesim(*command, cwd=tmp_path, input="print count\nquit\n")
    assert "(2, 0, 0)" in debugged.stdout
    assert "21" in debugged.stdout.partition("(2, 0, 0)")[2]
