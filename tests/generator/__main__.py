"""Writes generated kernels as cases, or tries them and keeps a small case of each failure.

python -m tests.generator write 0:1000 cases/
python -m tests.generator try 0:1000 failures/
python -m tests.generator try 0:1000 failures/ --with 'tilesim diff --gpu'
python -m tests.generator compile 2000000:2001000 failures/
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

from .case import write_case
from .kernel import Kernel
from .program import Listing
from .shrink import try_seed


def seed_range(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end) if end else int(first) + 1)


def choose_judge(action, command):
    if action == "compile":
        from .compiler import CompilerJudge

        return CompilerJudge()
    if not command:
        from .compare import Comparer  # only this needs tilesim itself

        return Comparer()

    def judge(case, seed):
        status = subprocess.run([*shlex.split(command), case], capture_output=True).returncode
        return f"`{command}` exits {status}" if status else None

    return judge


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["write", "try", "compile"])
    parser.add_argument("seeds", type=seed_range, help="SEED or FIRST:END")
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--with", dest="command", help="try this on each case, not the fast interpreter against the plain"
    )
    parser.add_argument("--most-lines", type=int, help="pass over kernels whose IR is longer")
    options = parser.parse_args()
    if options.most_lines:
        options.seeds = [
            seed for seed in options.seeds if len(Listing(Kernel(seed)).lines) <= options.most_lines
        ]
    options.folder.mkdir(parents=True, exist_ok=True)
    if options.action == "write":
        for seed in options.seeds:
            write_case(Listing(Kernel(seed)), options.folder)
        return 0
    judge, failures = choose_judge(options.action, options.command), 0
    for seed in options.seeds:
        if report := try_seed(seed, options.folder, judge):
            print(report, flush=True)
            failures += 1
    print(f"{failures} of {len(options.seeds)} kernels failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
