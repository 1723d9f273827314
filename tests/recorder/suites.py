"""Measures `diff` on the launches of another project's own tests. `record` needs a GPU.

python tests/recorder/suites.py record cases/liger --seconds 100 --jobs 4 -- Liger-Kernel/test/transformers
python tests/recorder/suites.py judge cases --report verdicts.json

What follows `--` goes to pytest. Each launch is judged as it was recorded, and again with one output spoiled.
"""

import argparse
import collections
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

SPOILS = {
    "nan": lambda values: torch.full_like(values, torch.nan),
    "5%": lambda values: values * 1.05,
    "5% of one": lambda values: values * (1 + 0.05 * (torch.arange(len(values)) == values.abs().argmax())),
}


class Shard:
    """A pytest plugin that runs a seeded share of the tests, taking the test functions in turn."""

    def __init__(self, options):
        self.options = options

    def pytest_configure(self):
        from triton.runtime import Autotuner, JITFunction

        run, prune, limit = JITFunction.run, Autotuner.prune_configs, self.options.max_mib << 20

        def run_if_small(kernel, *values, **named):
            tensors = [value for value in (*values, *named.values()) if isinstance(value, torch.Tensor)]
            storages = {
                tensor.untyped_storage().data_ptr(): tensor.untyped_storage().nbytes() for tensor in tensors
            }
            if sum(storages.values()) > limit:
                pytest.skip("its tensors are too large")
            return run(kernel, *values, **named)

        JITFunction.run = run_if_small
        Autotuner.prune_configs = lambda tuner, named: [random.choice(prune(tuner, named))]
        Autotuner._bench = lambda *_, **__: [0.0] * 3

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        random.Random(self.options.seed).shuffle(items)
        seen, turns = collections.Counter(), {}
        for item in items:
            function = item.nodeid.partition("[")[0]
            turns[item], seen[function] = seen[function], seen[function] + 1
        items[:] = sorted(items, key=turns.get)[self.options.shard :: self.options.jobs]


def record_shard(options):
    import tilesim

    folder = options.folder / str(options.shard)
    tilesim.enable("record", output=folder, max_cases=options.max_cases, max_mib=options.max_mib)
    words = ["-q", "--tb=no", "-p", "no:cacheprovider", "--continue-on-collection-errors", *options.tests]
    pytest.main(words, [Shard(options)])


def record(options):
    options.folder.mkdir(parents=True, exist_ok=True)
    deadline, shards = time.monotonic() + options.seconds, []
    for shard in range(options.jobs):
        with (options.folder / f"{shard}.log").open("w") as log:
            words = [sys.executable, "-u", __file__, f"--shard={shard}", *sys.argv[1:]]
            shards.append(subprocess.Popen(words, stdout=log, stderr=log))
    for shard in shards:
        try:
            shard.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            shard.kill()


def verdict_of(case):
    with tempfile.NamedTemporaryFile(suffix=".json") as report:
        words = ["tilesim", "diff", "--threads=1", "--timeout=20", "--json", report.name, case]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        launches = json.loads(Path(report.name).read_text() or "{}").get("launches")
    return launches[0]["verdict"] if launches else "not judged", done.stderr


def spoilable(tensors, key):
    """The elements of a float output that the launch changed, and that are neither 0 nor infinite."""
    after, before = tensors[key].double(), tensors[key.replace("after/", "before/", 1)].double()
    return (after != before) & after.isfinite() & (after != 0)


def judge_case(case):
    verdict, shown = verdict_of(case)
    row = {"case": str(case), "verdict": verdict, "report": "" if verdict == "agrees" else shown}
    with safe_open(case, "pt") as file:
        metadata, tensors = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    outputs = [
        key for key in sorted(tensors) if key.startswith("after/") and tensors[key].is_floating_point()
    ]
    outputs = [key for key in outputs if spoilable(tensors, key).any()]
    if not outputs or verdict not in ("agrees", "inconclusive"):
        return row
    row["output"] = key = random.Random(case.name).choice(outputs)
    chosen = spoilable(tensors, key)
    for name, spoil in SPOILS.items():
        values = tensors[key].double()
        values[chosen] = spoil(values[chosen])
        spoiled = values.to(tensors[key].dtype)
        if (spoiled.double() != tensors[key].double())[chosen].any():  # 5% may be less than a step of fp8
            with tempfile.NamedTemporaryFile(suffix=".safetensors") as copy:
                save_file(tensors | {key: spoiled}, copy.name, metadata)
                row[name] = verdict_of(copy.name)[0]
    return row


def summarize(name, rows):
    print(f"{name}: {len(rows)} launches: {dict(collections.Counter(row['verdict'] for row in rows))}")
    for spoil in SPOILS:
        print(f"  {spoil}: {dict(collections.Counter(row[spoil] for row in rows if spoil in row))}")


def judge(options):
    cases = sorted(options.folder.rglob("*.safetensors"))
    random.Random(options.seed).shuffle(cases)
    deadline, rows = time.monotonic() + options.seconds, []
    torch.set_num_threads(1)
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        for row in pool.imap_unordered(judge_case, cases):
            rows.append(row)
            if time.monotonic() > deadline:
                break
    options.report.write_text(json.dumps(rows, indent=1))
    suites = collections.defaultdict(list)
    for row in rows:
        suites[Path(row["case"]).parent.relative_to(options.folder).parts[:1]].append(row)
    for suite, own in sorted(suites.items()):
        summarize("".join(suite), own)
    summarize(f"in all, of {len(cases)} recorded", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["record", "judge"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("tests", nargs="*")
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--max-mib", type=int, default=8, help="of a launch; a test with a larger one is left"
    )
    parser.add_argument("--max-cases", type=int, default=20, help="of each kernel, in each job")
    parser.add_argument("--report", type=Path, default=Path("verdicts.json"))
    parser.add_argument("--shard", type=int, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if options.step == "judge":
        judge(options)
    else:
        (record if options.shard is None else record_shard)(options)
