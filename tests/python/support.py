"""What the Python tests share."""

import os
import subprocess
import sys
import textwrap
from importlib.metadata import version
from pathlib import Path

TRITON_VERSION = tuple(map(int, version("triton").split(".")[:2]))
HAS_BLOCK_POINTERS = TRITON_VERSION < (3, 9)
ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests" / "cases"
EXAMPLES = ROOT / "examples"
COMMAND = [sys.executable, "-m", "tilesim"]


def clean_environment(**more):
    """Without the settings that this process passes on to its children."""
    return {
        name: value for name, value in os.environ.items() if not name.startswith("TILESIM_INHERITED")
    } | more


def tilesim(*words, env=None, timeout=600, **options):
    """Runs the command, and returns the finished process."""
    command = [*COMMAND, *map(str, words)]
    return subprocess.run(
        command, capture_output=True, text=True, env=env or clean_environment(), timeout=timeout, **options
    )


def write_script(folder, text, name="script.py"):
    """The script starts with three lines of imports, and may add `import torch`."""
    path = Path(folder) / name
    path.write_text(
        "import numpy as np\nimport triton\nimport triton.language as tl\n" + textwrap.dedent(text)
    )
    return path


def hide_torch(folder):
    """A process that starts in this folder is then several seconds quicker."""
    (folder / "torch.py").write_text("raise ModuleNotFoundError('there is no torch', name='torch')\n")


def recorded_cases(verdict):
    rows = [line.split("\t") for line in (CASES / "index.tsv").read_text().splitlines()[1:]]
    return [name for name, own in rows if own == verdict]


def case_path(name):
    return CASES / f"{name}.safetensors"
