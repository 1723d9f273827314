"""Prints tilesim's times as ratios to their peers', all from one run on the same cores.

python bench/run.py                  every table but the slow one
python bench/run.py --interpreter    also TRITON_INTERPRET=1, which takes minutes and needs NumPy below 2.3
python bench/run.py softmax add      only these workloads
"""

import argparse
import contextlib
import functools
import inspect
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import tilesim
from tilesim import _core

tilesim.enable()

import launch_cost  # noqa: E402
import scaling  # noqa: E402
import torch  # noqa: E402
import triton.language as tl  # noqa: E402
from safetensors import safe_open  # noqa: E402
from timing import median_seconds, plain_pytorch  # noqa: E402
from workloads import WORKLOADS  # noqa: E402

# Floating-point operations in dots, at the big size. The other workloads' floor is their memory traffic.
FLOPS = {
    **{name: 2 * 1024**3 for name in WORKLOADS if name.startswith("matmul_")},
    "matmul_int4": 2 * 128 * 2048 * 1024,
    "attention": 8 * (16 * 17 // 2) * 4 * 64**3,
    "decay_attention": 16 * 64 * 4 * (32 * 32 * 64 + 32 * 64 * 64),
    "retention": 8 * 512 * 5 * 64 * 64,
    "distance_bias": 1024 * 2 * 256 * 32 * 16,
}


def with_options(launch, verb="run", **options):
    tilesim.enable(verb, **options)
    try:
        return median_seconds(launch)
    finally:
        tilesim.enable()


@contextlib.contextmanager
def silenced():
    saved = [os.dup(1), os.dup(2)]
    with open(os.devnull, "w") as nowhere:
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
    try:
        yield
    finally:
        for stream, original in zip((1, 2), saved, strict=True):
            os.dup2(original, stream)
            os.close(original)


def measure_case(launch):
    """The bytes of the launch's tensors, and the time of `diff` over that of `run`, both on its case file."""
    with tempfile.TemporaryDirectory() as folder:
        case = Path(folder, "case.safetensors")
        tilesim.enable("record", output=case)
        launch()
        tilesim.enable()
        with safe_open(case, "pt") as file:
            names = [name for name in file.keys() if name.startswith("before/")]  # noqa: SIM118
            size = sum(file.get_tensor(name).nbytes for name in names)
        with silenced():
            run, diff = (
                median_seconds(functools.partial(_core.run_command, (b"tilesim", verb, bytes(case))), 0)
                for verb in (b"run", b"diff")
            )
    return size, diff / run


def seconds_to_copy(size):
    """A copy reads half of `size` and writes the other half."""
    source, target = torch.ones(size // 8), torch.ones(size // 8)
    with plain_pytorch():
        return median_seconds(lambda: target.copy_(source), 0.1)


def seconds_interpreted(name):
    code = (
        f"import time; from workloads import WORKLOADS; launch = WORKLOADS['{name}']('cpu', True)[0]; "
        "started = time.perf_counter(); launch(); print(time.perf_counter() - started)"
    )
    environment = {key: value for key, value in os.environ.items() if not key.startswith("TILESIM_")}
    command = [sys.executable, "-c", code]
    folder = Path(__file__).parent
    return float(subprocess.check_output(command, env=environment | {"TRITON_INTERPRET": "1"}, cwd=folder))


def measure(name, with_interpreter):
    launch, reference = WORKLOADS[name]("cpu", True)
    row = {"tilesim": median_seconds(launch)}
    with plain_pytorch():
        row["PyTorch"] = median_seconds(reference)
    row["one thread"] = with_options(launch, threads=1)
    row["check"] = with_options(launch, "check")
    size, row["diff"] = measure_case(launch)
    row["copy"] = seconds_to_copy(size)
    if with_interpreter:
        row["interpreter"] = seconds_interpreted(name)
    return row


def print_table(rows):
    flop_rate = max((FLOPS.get(name, 0) / min(row["tilesim"], row["PyTorch"]) for name, row in rows.items()))
    columns = {
        "tilesim ms": lambda name, row: row["tilesim"] * 1e3,
        "PyTorch ms": lambda name, row: row["PyTorch"] * 1e3,
        "over PyTorch": lambda name, row: row["tilesim"] / row["PyTorch"],
        "over floor": lambda name, row: (
            row["tilesim"] / max(row["copy"], FLOPS.get(name, 0) / (flop_rate or 1))
        ),
        "one thread over all": lambda name, row: row["one thread"] / row["tilesim"],
        "check over run": lambda name, row: row["check"] / row["tilesim"],
        "diff over run": lambda name, row: row["diff"],
    }
    if all("interpreter" in row for row in rows.values()):
        columns["TRITON_INTERPRET over tilesim"] = lambda name, row: row["interpreter"] / row["tilesim"]
    table = {name: [column(name, row) for column in columns.values()] for name, row in rows.items()}
    table["geometric mean"] = [
        statistics.geometric_mean(column) for column in zip(*table.values(), strict=True)
    ]
    print("| workload |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for name, values in table.items():
        print(f"| {name} |", " | ".join(f"{value:,.{0 if value >= 100 else 2}f}" for value in values), "|")
    print(f"\nThe floors use the best rate of any dot here: {flop_rate / 1e9:.0f} GFLOP/s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--interpreter", action="store_true")
    options = parser.parse_args()
    has_block_pointers = "NotImplementedError" not in inspect.getsource(tl.make_block_ptr)
    available = [name for name in WORKLOADS if name != "reverse_cumsum" or has_block_pointers]
    print_table({name: measure(name, options.interpreter) for name in options.names or available})
    if options.names:
        return
    launch = WORKLOADS["matmul_bf16"]("cpu", True)[0]
    ratio = with_options(launch, numerics="hardware") / median_seconds(launch)
    print(f"--numerics hardware takes {ratio:.1f} times the default on matmul_bf16.")
    launch_cost.main()
    scaling.main()


if __name__ == "__main__":
    main()
