"""Compares the bits of the plain interpreter and of each fast one. `check` and `diff` must pass too."""

import json
import multiprocessing
import os
import tempfile
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

import numpy as np
from tilesim import _core

SWITCHES = (
    "avx512",
    "avx2",
    "structure",
    "fusion",
    "borrowing",
    "reuse",
    "combiners",
    "runs",
    "pieces",
    "packs",
)
PLAIN = "--disable all --threads 1"
FAST = ("--threads 1", "--threads 3", *(f"--disable {switch} --threads 1" for switch in SWITCHES))
LEAST_NAN = {  # and bytes
    "F8_E4M3": (0x7F, 1),
    "F8_E5M2": (0x7D, 1),
    "F16": (0x7C01, 2),
    "BF16": (0x7F81, 2),
    "F32": (0x7F800001, 4),
    "F64": (0x7FF0000000000001, 8),
}


def with_one_nan(data, dtype):
    if dtype not in LEAST_NAN:
        return data
    least, size = LEAST_NAN[dtype]
    bits = np.frombuffer(data, f"<u{size}").copy()
    bits[bits << 1 >> 1 >= least] = least
    return bits.tobytes()


def final_contents(path):
    contents = path.read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    header = json.loads(contents[8:start])
    names = [key.removeprefix("before/") for key in header if key.startswith("before/")]
    entries = {name: header.get(f"after/{name}", header[f"before/{name}"]) for name in names}
    return {
        name: with_one_nan(
            contents[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]], entry["dtype"]
        )
        for name, entry in entries.items()
    }


def succeeds(*words):
    return _core.run_command(tuple(map(os.fsencode, ["tilesim", *words, "--timeout", "60"]))) == 0


def results(case, options):
    """None if the run fails."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "result.safetensors"
        return final_contents(output) if succeeds("run", case, "-o", output, *options.split()) else None


def agrees_with_itself(case):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "result.safetensors"
        return succeeds("run", case, "-o", output) and succeeds("diff", output)


def findings(case, options):
    """With the exit status. A detail may quote an address."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        passes = succeeds("check", case, "--json", report, *options.split())
        return passes, [each | {"detail": ""} for each in json.loads(report.read_text())["findings"]]


def first_difference(case, numerics, settings):
    plain = results(case, f"{PLAIN} --numerics {numerics}")
    if plain is None:
        return "the plain interpreter fails"
    for options in settings:
        if results(case, f"--numerics {numerics} {options}") != plain:
            return f"`--numerics {numerics} {options}` differs from `{PLAIN}`"
    if not succeeds("check", case, "--ignore", "nan,overflow"):  # random numbers do lead to those
        return "`check` has a finding"
    if findings(case, "--threads 2") != findings(case, "--threads 1 --disable screening"):
        return "`check` finds other things when it screens the launch first"
    return None if agrees_with_itself(case) else "`diff` rejects the interpreter's own results"


def silence():
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


class Comparer:
    """Compares in another process, so that a crash is one more failure to shrink."""

    def __init__(self, settings=FAST):
        self.settings, self.pool = settings, None

    def __del__(self):
        if self.pool:  # left to itself, it races with the end of the process
            self.pool.shutdown()

    def __call__(self, case, seed):
        """Returns what is wrong, or None."""
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), silence)
        numerics = ("default", "default", "ieee", "hardware")[seed % 4]
        try:
            return self.pool.submit(first_difference, case, numerics, self.settings).result()
        except BrokenProcessPool:
            self.pool = None
            return "the interpreter crashes"
