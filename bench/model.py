"""Prints the time of `run --ptx triton` over that of `run`, for each workload at its big size.

python bench/model.py [WORKLOAD ...]    compiling is left out
"""

import statistics
import sys

import tilesim

tilesim.enable()

from timing import median_seconds  # noqa: E402
from workloads import WORKLOADS  # noqa: E402


def seconds(launch, **options):
    tilesim.enable(**options)
    launch()
    return median_seconds(launch, 0.3)


def main(names):
    ratios = []
    print("| Workload | `run`, ms | `--ptx triton`, ms | Ratio |\n|---|--:|--:|--:|")
    for name in names:
        launch = WORKLOADS[name]("cuda", True)[0]
        plain, modelled = seconds(launch), seconds(launch, ptx="triton")
        ratios.append(modelled / plain)
        print(f"| {name} | {plain * 1e3:.1f} | {modelled * 1e3:.0f} | {ratios[-1]:.0f} |", flush=True)
    print(f"\nThe geometric mean is {statistics.geometric_mean(ratios):.1f}.")


if __name__ == "__main__":
    main(sys.argv[1:] or list(WORKLOADS))
