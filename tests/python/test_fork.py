"""A child that imports tilesim only after it was forked."""

import subprocess
import sys

from support import clean_environment

SCRIPT = """
import ctypes, os, signal, sys

nothing = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda data: None)
ctypes.CDLL("libgomp.so.1").GOMP_parallel(nothing, None, 2, 0)
if child := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

import tilesim

tilesim.enable(threads=2)

import numpy as np, triton, triton.language as tl

@triton.jit
def exponentiate(x):
    at = x + tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(at, tl.exp(tl.load(at)))

x = np.zeros(1 << 20, np.float32)
signal.alarm(60)
exponentiate[(1024,)](x)
os._exit(int(x.min() != 1))
"""


def test_it_does_not_wait_for_its_parents_threads(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert subprocess.run([sys.executable, tmp_path / "script.py"], env=clean_environment()).returncode == 0
