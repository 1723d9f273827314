"""What the cache of IR saves: runs tests twice, from an empty cache, and times Triton's front end in each.

python bench/front_end.py                       the project's tests of published libraries
python bench/front_end.py PYTEST_ARGUMENTS...   any others
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TOTALS = {"seconds": 0.0, "kernels": 0, "compiled": 0}


def pytest_sessionstart():
    """All of `make_text` counts: Triton's hash of the source, our key, and the disk."""
    import triton  # noqa: F401
    from tilesim._triton import front_end

    make_text, make_module = front_end.make_text, front_end.make_module

    def timed(*arguments):
        started = time.process_time()
        try:
            return make_text(*arguments)
        finally:
            TOTALS["seconds"] += time.process_time() - started
            TOTALS["kernels"] += 1

    def counted(*arguments):
        TOTALS["compiled"] += 1
        return make_module(*arguments)

    front_end.make_text, front_end.make_module = timed, counted


def pytest_sessionfinish():
    Path(os.environ["TRITON_CACHE_DIR"], "totals.json").write_text(json.dumps(TOTALS))


def main():
    here = Path(__file__).resolve().parent
    tests = sys.argv[1:] or [str(here.parent / "tests" / "python" / "test_libraries.py")]
    path = os.pathsep.join([*filter(None, [os.environ.get("PYTHONPATH")]), str(here)])
    seconds = []
    with tempfile.TemporaryDirectory() as cache:
        for run in ("first", "second"):
            command = [sys.executable, "-m", "pytest", "--tilesim=run", "-q", "-p", "front_end", *tests]
            environment = os.environ | {"TRITON_CACHE_DIR": cache, "PYTHONPATH": path}
            subprocess.run(command, env=environment, stdout=subprocess.DEVNULL)
            totals = json.loads(Path(cache, "totals.json").read_text())
            print("{} run: {seconds:.2f} s for {kernels} kernels, {compiled} compiled".format(run, **totals))
            seconds.append(totals["seconds"])
    print(f"The second takes {seconds[1] / seconds[0]:.2f} of the first's time in the front end.")


if __name__ == "__main__":
    main()
