"""The size of a workload's trace, and its time beside `check`'s: `python bench/trace_cost.py NAME...`.

Times are the least CPU time of five launches, each in a new session, with the writing of the page and without
Python's start-up or Triton's front end.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tilesim
from tilesim import _session

REPEATS = 5


def least_seconds(launch: Callable[[], object], verb: str, **options: Path) -> float:
    times = []
    for _ in range(REPEATS):
        tilesim.enable(verb, quiet=True, threads=1, **options)
        start = time.process_time()
        launch()
        _session.current.finish()
        times.append(time.process_time() - start)
    return min(times)


def main(names: list[str]) -> None:
    tilesim.enable()
    from workloads import WORKLOADS

    print(f"{'workload':20} {'check ms':>9} {'trace ms':>9} {'ratio':>6} {'page MB':>8}")
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "trace.html"
        for name in names or WORKLOADS:
            launch, _ = WORKLOADS[name]("cuda", True)
            check, trace = least_seconds(launch, "check"), least_seconds(launch, "trace", output=page)
            size = page.stat().st_size / 1e6
            print(f"{name:20} {check * 1e3:9.1f} {trace * 1e3:9.1f} {trace / check:6.1f} {size:8.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
