"""A bug that a GPU lets pass: tilesim check examples/off_by_one.py"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def row_sums(x, out, width, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * width + columns, mask=columns <= width, other=0.0)
    tl.store(out + row, tl.sum(values))


row_sums[(64,)](np.ones((64, 100), np.float32), np.zeros(64, np.float32), 100, BLOCK=128)
