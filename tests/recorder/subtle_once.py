"""Launches the right version of each kernel in tests/python/subtle, once for each seed that is given."""

import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
from subtle import SUBJECTS

torch.set_default_device("cuda")
for seed in sys.argv[1:] or ["0"]:
    for subject in SUBJECTS.values():
        torch.manual_seed(int(seed))
        subject.launch("")
