"""Launches each of the benchmark's workloads once at its big size, or the ones that are named."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "bench"))
from workloads import WORKLOADS

for name in sys.argv[1:] or WORKLOADS:
    WORKLOADS[name]("cuda", True)[0]()
