"""Times an edit under `--watch`, from saving to the end of the report, beside a cold `tilesim check`."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPT = """
import torch
import triton
import triton.language as tl


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    index = tl.program_id(0) * width + tl.arange(0, BLOCK)
    row = tl.load(x + index, mask=tl.arange(0, BLOCK) < width, other=-{floor})
    weights = tl.exp(row - tl.max(row))
    tl.store(out + index, weights / tl.sum(weights), mask=tl.arange(0, BLOCK) < width)


x = torch.randn(64, 100, device="cuda")
out = torch.empty_like(x)
softmax[(64,)](x, out, 100, BLOCK=128)
assert torch.allclose(out, x.softmax(1))
"""
COMMAND = [sys.executable, "-m", "tilesim", "check"]


def edit(path: Path) -> float:
    """The kernel is new each time, so no cache has it."""
    path.write_text(SCRIPT.format(floor=f"{time.time_ns()}.0"))
    return time.perf_counter()


def main() -> None:
    warm, cold = [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "script.py")
        for _ in range(3):
            start = edit(path)
            subprocess.run([*COMMAND, str(path)], check=True, capture_output=True)
            cold.append(time.perf_counter() - start)
        with subprocess.Popen([*COMMAND, "--watch", str(path)], stderr=subprocess.PIPE, text=True) as watcher:
            assert watcher.stderr
            for line in watcher.stderr:
                if "no findings in 1 launch" in line:
                    warm.append(time.perf_counter() - start)
                elif "save a file" in line:
                    if len(warm) > 9 or "status 0" not in line:
                        break
                    start = edit(path)
            watcher.terminate()
    after, before = statistics.median(warm[1:]), statistics.median(cold)
    print(f"--watch {after:.2f} s, cold {before:.2f} s, ratio {after / before:.2f}")


if __name__ == "__main__":
    main()
