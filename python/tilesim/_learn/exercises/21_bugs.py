# mypy: ignore-errors
"""Finding a bug

Some bugs break a rule, and `tilesim check FILE` names their line. Others only compute the wrong thing. For
those, pick one wrong element and work backwards: `tilesim debug -ex 'why out[0, 0]' FILE` shows the store
that wrote it and the values that went into it. Find the first that is not what you expect.

Task: the kernel should subtract from each row of x its mean. It has one bug of each sort. Mend both.
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def kernel(x, out, n, BLOCK: tl.constexpr):
    # Your code goes here.
    first = tl.program_id(0) * n
    j = tl.arange(0, BLOCK)
    row = tl.load(x + first + j, mask=j < n, other=0.0)
    mean = tl.sum(row, 0) / n
    tl.store(out + first + j, row - mean, mask=j < n)


def arguments(m=5, n=11):
    x = np.random.RandomState(0).randint(1, 100, (m, n)).astype(np.float32)
    return x, np.zeros_like(x)


def launch(x, out):
    m, n = x.shape
    kernel[(m,)](x, out, n, BLOCK=triton.next_power_of_2(n))
