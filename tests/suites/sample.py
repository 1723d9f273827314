"""Runs a seeded sample of a project's own tests under tilesim, and prints a table of what happened.

    python sample.py --count 100 --budget 20 CHECKOUT tests/ops

The sample takes test functions in turn, so that one with many parameters does not fill it. Each later verb
runs the tests that passed under the first. This file is also the pytest plugin that picks and logs them.
"""

import argparse
import collections
import contextlib
import faulthandler
import itertools
import json
import lzma
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PLAN = "TILESIM_SAMPLE_PLAN"
OUTCOMES = ("passed", "no kernel", "failed", "crashed", "over budget", "skipped", "not run")
PATIENCE = 20  # in budgets of wall time, as one of PyTorch's operators cannot be interrupted
LEAST_PATIENCE = 300  # in seconds, for imports on a busy machine


def read_plan():
    return json.loads(Path(os.environ[PLAN]).read_text())


def log(**entry):
    with open(read_plan()["log"], "a") as file:
        print(json.dumps(entry), file=file)


def draw(names, count, seed):
    shuffled = sorted(names)
    random.Random(seed).shuffle(shuffled)
    by_function = collections.defaultdict(list)
    for name in shuffled:
        by_function[name.partition("[")[0]].append(name)
    functions = sorted(by_function)
    random.Random(seed).shuffle(functions)
    turns = itertools.zip_longest(*(by_function[function] for function in functions))
    return [name for turn in turns for name in turn if name][: count or None]


def is_skipped_outright(item):
    conditions = [mark.args[0] for mark in item.iter_markers("skipif") if mark.args]
    return bool(item.get_closest_marker("skip")) or any(each is True for each in conditions)


class Sampler:
    def __init__(self, plan):
        self.plan, self.started = plan, None
        self.stderr = os.dup(2)  # before pytest captures it

    def pytest_collection_modifyitems(self, items):
        plan = self.plan
        by_name = {item.nodeid: item for item in items if not is_skipped_outright(item)}
        if plan["names"] is None:
            only = (
                set(lzma.decompress(Path(plan["only"]).read_bytes()).decode().splitlines())
                if plan["only"]
                else None
            )
            names = [
                name for name in by_name if only is None or name.rpartition("/")[2] in only or name in only
            ]
            plan["names"] = draw(names, plan["count"], plan["seed"])
            log(sample=plan["names"], of=len(names))
        chosen = set(plan["names"])
        items[:] = [item for item in items if item.nodeid in chosen]

    def pytest_collectreport(self, report):
        if report.failed:
            log(uncollected=report.nodeid, why=last_error(report))

    def pytest_runtest_protocol(self, item):
        self.started = self.started or time.process_time()
        if time.process_time() - self.started > self.plan["seconds"]:
            return True
        log(test=item.nodeid, outcome="crashed")  # unless more follows
        seconds = max(self.plan["budget"] * PATIENCE, LEAST_PATIENCE)
        faulthandler.dump_traceback_later(seconds, exit=True, file=self.stderr)
        return None

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            why = "" if report.passed else last_error(report)
            log(test=report.nodeid, outcome=outcome_of(report, why), why=why)
        if report.when == "teardown":
            faulthandler.cancel_dump_traceback_later()


def last_error(report):
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2]
    findings = getattr(report, "tilesim", {}).get("findings")
    crash = getattr(report.longrepr, "reprcrash", None)
    text = crash.message if crash else str(report.longrepr).strip().rpartition("\n")[2]
    return " ".join("; ".join(findings if findings and "tilesim found" in text else [text]).split())[:300]


def outcome_of(report, why):
    if "over the budget" in why or "can't allocate memory" in why or why.startswith("MemoryError"):
        return "over budget"
    return "no kernel" if getattr(report, "tilesim", {}).get("is_idle") else report.outcome


def pytest_configure(config):
    config.pluginmanager.register(Sampler(read_plan()))


def run_pytest(options, verb, names, folder):
    """Returns the log's entries."""
    plan, record = Path(folder, "plan.json"), Path(folder, "log")
    record.write_text("")
    keys = ("count", "seed", "budget", "seconds", "only")
    plan.write_text(
        json.dumps({"names": names, "log": str(record), **{key: vars(options)[key] for key in keys}})
    )
    # Beside it, no other file of ours could hide one of the project's modules.
    Path(folder, "tilesim_sample.py").write_text(Path(__file__).read_text())
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), folder]))
    command = [sys.executable, "-m", "tilesim", verb, *options.option, "-m", "pytest", "-p", "tilesim_sample"]
    command += [
        "-p",
        "no:cacheprovider",
        "-o",
        "addopts=",
        "-q",
        "--tb=short",
        "--continue-on-collection-errors",
    ]
    with open(options.log, "a") as output:
        child = subprocess.Popen(
            [*command, f"--tilesim-budget={options.budget}", *options.pytest_arguments],
            cwd=options.checkout,
            env=os.environ | {PLAN: str(plan), "PYTHONPATH": paths},
            stdout=output,
            stderr=output,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (options.memory << 30,) * 2),
            start_new_session=True,
        )
    try:
        child.wait()
    finally:
        with contextlib.suppress(ProcessLookupError):  # a test that crashed may have left processes
            os.killpg(child.pid, signal.SIGKILL)
    return [json.loads(line) for line in record.read_text().splitlines()]


def run_sample(options, verb, names):
    """Returns each test's last entry. After a crash it goes on in a new process."""
    results = {}
    while names is None or any(name not in results for name in names):
        with tempfile.TemporaryDirectory() as folder:
            entries = run_pytest(
                options, verb, names and [name for name in names if name not in results], folder
            )
        if names is None:
            drawn = next((entry for entry in entries if "sample" in entry), None)
            if not drawn:
                sys.exit("pytest collected nothing; --log FILE keeps its output")
            for entry in (entry for entry in entries if "uncollected" in entry):
                print(f"not collected: {entry['uncollected']}: {entry['why']}")
            names = drawn["sample"]
            print(f"{len(names)} of {drawn['of']} tests, by seed {options.seed}")
        tests = [entry for entry in entries if "test" in entry]
        results |= {entry["test"]: entry for entry in tests}
        if not tests or tests[-1]["outcome"] != "crashed":
            break
    return {name: results.get(name, {"outcome": "not run"}) for name in names}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--count", type=int, default=100, help="how many tests; 0 is all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=float, default=20, help="processor seconds for one test")
    parser.add_argument("--seconds", type=float, default=1e9, help="processor seconds for one verb's tests")
    parser.add_argument("--memory", type=int, default=12, help="GiB; a test that wants more is over budget")
    parser.add_argument("--verbs", default="run,check")
    parser.add_argument(
        "--option", action="append", default=[], help="for tilesim, as --option=--target=a100"
    )
    parser.add_argument("--only", type=os.path.abspath, help="an .xz file of the names to draw from")
    parser.add_argument(
        "--log", type=os.path.abspath, default=os.devnull, help="where to add pytest's output"
    )
    parser.add_argument("checkout")
    parser.add_argument("pytest_arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that pytest is stopped too

    names, rows, has_failed = None, [], False
    for verb in options.verbs.split(","):
        results = run_sample(options, verb, names)
        if names is None:
            names = [name for name, entry in results.items() if entry["outcome"] == "passed"]
        for name, entry in results.items():
            has_failed |= entry["outcome"] in ("failed", "crashed")
            if entry["outcome"] in ("failed", "crashed", "no kernel"):
                print(f"{entry['outcome']} under {verb}: {name}: {entry.get('why', '')}", flush=True)
        counts = collections.Counter(entry["outcome"] for entry in results.values())
        rows.append([verb, len(results), *(counts[outcome] for outcome in OUTCOMES)])
    for row in (["verb", "tests", *OUTCOMES], ["---", *["--:"] * (len(OUTCOMES) + 1)], *rows):
        print("|", " | ".join(map(str, row)), "|")
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
