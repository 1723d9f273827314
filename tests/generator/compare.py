"""Runs a case on the plain interpreter and on each fast one, and compares the bits."""

import json
import multiprocessing
import os
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import numpy as np
from tilesim import _core

SWITCHES = ("avx512", "avx2", "structure", "fusion", "borrowing", "reuse", "combiners", "runs")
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


def results(case, options):
    """None if the run fails."""
    output = case.with_suffix(".result.safetensors")
    words = ["tilesim", "run", case, "-o", output, "--timeout", "60", *options.split()]
    if _core.run_command(tuple(map(os.fsencode, words))) != 0:
        return None
    contents = final_contents(output)
    output.unlink()
    return contents


def first_difference(case, numerics, settings):
    plain = results(case, f"{PLAIN} --numerics {numerics}")
    if plain is None:
        return "the plain interpreter fails"
    for options in settings:
        if results(case, f"--numerics {numerics} {options}") != plain:
            return f"`--numerics {numerics} {options}` differs from `{PLAIN}`"
    return None


class Comparer:
    """Compares in another process, so that a crash is one more failure to shrink."""

    def __init__(self, settings=FAST):
        self.settings, self.pool = settings, None

    def __call__(self, case, seed):
        """Returns what is wrong, or None."""
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        numerics = ("default", "default", "ieee", "hardware")[seed % 4]
        try:
            return self.pool.submit(first_difference, case, numerics, self.settings).result()
        except BrokenProcessPool:
            self.pool = None
            return "the interpreter crashes"
