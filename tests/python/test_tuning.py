"""Autotuning, heuristics and benchmarks."""

import numpy as np
import pytest
import tilesim
import triton
import triton.language as tl


@triton.jit
def count(out, length, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK <= 64, "too large")
    index = tl.arange(0, BLOCK)
    tl.atomic_add(out + index, 1, mask=index < length)


def tuned(*blocks, **options):
    return triton.autotune([triton.Config({"BLOCK": block}) for block in blocks], ["length"], **options)(
        count
    )


def test_autotune_launches_the_first_config_that_compiles_once():
    kernel, out = tuned(128, 16, 32), np.zeros(64, np.int32)
    kernel[(1,)](out, 64)
    assert kernel.best_config.kwargs == {"BLOCK": 16}
    assert out.tolist() == [1] * 16 + [0] * 48


def test_autotune_says_why_no_config_compiles():
    with pytest.raises(triton.CompilationError, match="too large"):
        tuned(128, 256)[(1,)](np.zeros(64, np.int32), 64)


def test_autotune_prunes_for_each_key():
    def prune(configs, arguments, **_):
        return [config for config in configs if config.kwargs["BLOCK"] >= arguments["length"]]

    kernel = tuned(16, 32, 64, prune_configs_by={"early_config_prune": prune}, reset_to_zero=["out"])
    for length, block in [(20, 32), (3, 16)]:
        out = np.full(length, 5, np.int32)
        kernel[(1,)](out, length)
        assert (kernel.best_config.kwargs["BLOCK"], set(out)) == (block, {1})


def test_autotune_leaves_nothing_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    tuned(16, 32, cache_results=True)[(1,)](np.zeros(64, np.int32), 64)
    assert not list(tmp_path.rglob("*.json"))


def test_autotune_times_configs_on_request():
    tilesim.enable(benchmarks=True)
    kernel, out = tuned(16, 32, restore_value=["out"]), np.zeros(16, np.int32)
    kernel[(1,)](out, 16)
    assert all(0 < times[0] < float("inf") for times in kernel.configs_timings.values())
    assert set(out) == {1}


def test_heuristics_and_warmup_under_autotune():
    sized = triton.heuristics({"BLOCK": lambda arguments: triton.next_power_of_2(arguments["length"])})(count)
    kernel = triton.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4)], ["length"])(sized)
    out = np.zeros(32, np.int32)
    assert [compiled.metadata.num_warps for compiled in kernel.warmup(out, 20, grid=(1,))] == [2, 4]
    assert not out.any()
    kernel[lambda meta: (meta["BLOCK"] // 16,)](out, 20)
    assert out.tolist() == [2] * 20 + [0] * 12


def test_do_bench_calls_once_and_says_so_once(capsys):
    calls = []
    assert triton.testing.do_bench(lambda: calls.append(1)) > 0
    assert len(triton.testing.do_bench_cudagraph(lambda: calls.append(2), quantiles=[0.5, 0.2, 0.8])) == 3
    assert calls == [1, 2]
    assert capsys.readouterr().err.count("--benchmarks") == 1


@pytest.mark.parametrize("wanted", [False, True])
def test_sweeps_run_only_on_request(wanted, capsys):
    if wanted:
        pytest.importorskip("pandas")
        pytest.importorskip("matplotlib")
    tilesim.enable(benchmarks=wanted)
    sizes = []

    @triton.testing.perf_report(triton.testing.Benchmark(["size"], [1, 2], "line", [0], ["ours"], "", {}))
    def sweep(size, line):
        sizes.append(size)
        return 1.0

    sweep.run()
    assert sizes == [1, 2] * wanted
    assert ("skipped the sweep `sweep`" in capsys.readouterr().err) != wanted
