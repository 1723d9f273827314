"""Prints tilesim's times as ratios to their peers', all from one run on the same cores.

python bench/run.py                  every table but the slow one
python bench/run.py --brief          only the times beside PyTorch's
python bench/run.py --avx2           tilesim, PyTorch and its BLAS all held to AVX2
python bench/run.py --cpu-time       for one core of a busy machine
python bench/run.py --interpreter    also TRITON_INTERPRET=1, which takes minutes and needs NumPy below 2.3
python bench/run.py softmax awkward  only these kernels or sets
"""

import argparse
import contextlib
import functools
import inspect
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tilesim
from tilesim import _core

tilesim.enable()

import launch_cost  # noqa: E402
import scaling  # noqa: E402
import timing  # noqa: E402
import torch  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402
from safetensors import safe_open  # noqa: E402
from timing import median_seconds, plain_pytorch, side_by_side  # noqa: E402
from workloads import AWKWARD, DECODING, WORKLOADS  # noqa: E402
from workloads.held_out import HELD_OUT  # noqa: E402
from workloads.inductor import INDUCTOR  # noqa: E402

SETS = {
    "workloads": WORKLOADS,
    "awkward": AWKWARD,
    "decoding": DECODING,
    "inductor": INDUCTOR,
    "held_out": HELD_OUT,
}
COMPILED = INDUCTOR | HELD_OUT
AVX2_ALONE = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}
IS_HELD_TO_AVX2 = AVX2_ALONE.items() <= os.environ.items()

# Floating-point operations in dots, at the big size. The other workloads' floor is their memory traffic.
FLOPS = {
    **{name: 2 * 1024**3 for name in WORKLOADS if name.startswith("matmul_")},
    "matmul_int4": 2 * 128 * 2048 * 1024,
    "attention": 8 * (16 * 17 // 2) * 4 * 64**3,
    "decay_attention": 16 * 64 * 4 * (32 * 32 * 64 + 32 * 64 * 64),
    "retention": 8 * 512 * 5 * 64 * 64,
    "distance_bias": 1024 * 2 * 256 * 32 * 16,
}


def enable(verb="run", **options):
    tilesim.enable(verb, **options, **({"disable": "avx512"} if IS_HELD_TO_AVX2 else {}))


def with_options(launch, verb="run", budget=0.4, **options):
    enable(verb, **options)
    try:
        return median_seconds(launch, budget)
    finally:
        enable()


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
        enable("record", output=case)
        launch()
        enable()
        with safe_open(case, "pt") as file:
            names = [name for name in file.keys() if name.startswith("before/")]  # noqa: SIM118
            size = sum(file.get_tensor(name).nbytes for name in names)
        with silenced():
            run, diff = (
                median_seconds(functools.partial(_core.run_command, (b"tilesim", verb, bytes(case))), 0)
                for verb in (b"run", b"diff")
            )
    return size, diff / run


def count_launches(launch):
    with tempfile.TemporaryDirectory() as folder:
        enable("record", output=folder)
        launch()
        enable()
        return len(os.listdir(folder))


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


def describe_machine():
    model = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    blas = re.search(r"BLAS_INFO=(\w+)|$", torch.__config__.show())[1]
    print(f"{model}, {torch.get_num_threads()} threads; Triton {triton.__version__};", end=" ")
    print(f"PyTorch {torch.__version__} for {torch.backends.cpu.get_cpu_capability()}, whose BLAS is {blas}.")


def measure(name, build, options):
    """The seconds of each thing that the options ask for."""
    launch, reference = build("cuda" if name in COMPILED else "cpu", True)
    row = dict(zip(("tilesim", "PyTorch"), side_by_side(launch, reference, options.seconds), strict=True))
    if name in COMPILED:
        row["launches"] = count_launches(launch)
        if not row["launches"]:
            sys.exit(f"{name} ran uncompiled, so its time is PyTorch's own")
    if options.brief:
        return row
    row["one thread"] = with_options(launch, budget=options.seconds, threads=1)
    row["check"] = with_options(launch, "check", options.seconds)
    row["check on one"] = with_options(launch, "check", options.seconds, threads=1)
    if name in WORKLOADS:
        size, row["diff over run"] = measure_case(launch)
        row["copy"] = seconds_to_copy(size)
    if options.interpreter and name in WORKLOADS:
        row["interpreter"] = seconds_interpreted(name)
    return row


def add_floors(rows):
    flop_rate = max(FLOPS.get(name, 0) / min(row["tilesim"], row["PyTorch"]) for name, row in rows.items())
    for name, row in rows.items():
        row["floor"] = max(row["copy"], FLOPS.get(name, 0) / (flop_rate or 1))
    print(f"\nThe floors use the best rate of any dot here: {flop_rate / 1e9:.0f} GFLOP/s.")


# A column is one entry of a row over another.
COLUMNS = {
    "launches": ("launches", "one"),
    "tilesim ms": ("tilesim", "ms"),
    "PyTorch ms": ("PyTorch", "ms"),
    "over PyTorch": ("tilesim", "PyTorch"),
    "over floor": ("tilesim", "floor"),
    "one thread over all": ("one thread", "tilesim"),
    "check over run": ("check", "tilesim"),
    "check: one thread over all": ("check on one", "check"),
    "diff over run": ("diff over run", "one"),
    "TRITON_INTERPRET over tilesim": ("interpreter", "tilesim"),
}


def print_table(title, rows):
    rows = {name: row | {"ms": 1e-3, "one": 1} for name, row in rows.items()}
    columns = {
        head: pair for head, pair in COLUMNS.items() if all(set(pair) <= set(row) for row in rows.values())
    }
    table = {name: [row[over] / row[under] for over, under in columns.values()] for name, row in rows.items()}
    by_column = list(zip(*table.values(), strict=True))
    table["geometric mean"] = list(map(statistics.geometric_mean, by_column))
    table["median"] = list(map(statistics.median, by_column))
    print(f"\n| {title} |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for name, values in table.items():
        print(f"| {name} |", " | ".join(f"{value:,.{0 if value >= 100 else 2}f}" for value in values), "|")


def read_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="KERNEL or SET")
    for flag in ("--brief", "--avx2", "--cpu-time", "--interpreter"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--seconds", type=float, default=0.4, help="to spend on each time")
    options = parser.parse_args()
    if unknown := set(options.names).difference(SETS, *SETS.values()):
        parser.error(f"there is no kernel or set called {', '.join(sorted(unknown))}")
    return options


def choose_kernels(title, names):
    chosen = {name: build for name, build in SETS[title].items() if not names or {name, title} & set(names)}
    if "NotImplementedError" in inspect.getsource(tl.make_block_ptr):
        chosen.pop("reverse_cumsum", None)
    return chosen


def main():
    options = read_options()
    if options.avx2 and not IS_HELD_TO_AVX2:  # the libraries have already chosen
        os.execve(sys.executable, sys.orig_argv, os.environ | AVX2_ALONE)
    if options.cpu_time:
        timing.clock = time.process_time
    enable()
    describe_machine()
    for title in SETS:
        rows = {
            name: measure(name, build, options)
            for name, build in choose_kernels(title, options.names).items()
        }
        if rows and title == "workloads" and not options.brief:
            add_floors(rows)
        if rows:
            print_table(title, rows)
    if options.names or options.brief:
        return
    launch = WORKLOADS["matmul_bf16"]("cpu", True)[0]
    ratio = with_options(launch, numerics="hardware") / median_seconds(launch)
    print(f"\n--numerics hardware takes {ratio:.1f} times the default on matmul_bf16.")
    launch_cost.main()
    scaling.main()


if __name__ == "__main__":
    main()
