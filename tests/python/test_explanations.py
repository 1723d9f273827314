"""What Triton's front end refuses is explained at the user's line."""

import numpy as np
import pytest
import triton
import triton.language as tl


@triton.jit
def scaled(values, factor):
    return values * factor


@triton.jit
def mistaken(data, count, one, tensor, MISTAKE: tl.constexpr):
    rows = tl.arange(0, 32)
    tile, column = tl.zeros((32, 16), tl.float32), tl.load(data + rows)
    alias = tensor
    if MISTAKE == "mask":
        tl.where(rows < count, tile, 0.0)
    if MISTAKE == "in place":
        tile /= tl.sum(tile, 1)
    if MISTAKE == "helper":
        scaled(column, factor=tensor)
    if MISTAKE == "alias":
        tl.maximum(column, alias)
    if MISTAKE == "comparison":
        tl.store(data + rows, column, rows < tensor)
    if MISTAKE == "cast":
        tensor.to(tl.float32)
    if MISTAKE == "loop":
        for _ in range(tensor):
            pass
    if MISTAKE == "specialized":
        one.to(tl.float32)
    if MISTAKE == "range":
        tl.arange(0, count)
    if MISTAKE == "transpose":
        tl.dot(tile, tile)
    if MISTAKE == "tuple":
        tl.reshape(tile, (4, 4))


GIVEN_A_TENSOR = "the launch argument `tensor` was given a tensor"


@pytest.mark.parametrize(
    ("mistake", "line", "advice"),
    [
        ("mask", "tl.where(", "`(rows < count)[:, None]`"),
        ("in place", "tile /=", "`tl.sum(tile, 1)[:, None]`"),
        ("helper", "return values * factor", GIVEN_A_TENSOR),
        ("alias", "tl.maximum(", GIVEN_A_TENSOR),
        ("comparison", "tl.store(", GIVEN_A_TENSOR),
        ("cast", "tensor.to(", GIVEN_A_TENSOR),
        ("loop", "for _ in", GIVEN_A_TENSOR),
        ("specialized", "one.to(", "`tl.cast(one, dtype)`"),
        ("range", "tl.arange(0, count)", "`count: tl.constexpr`"),
        ("tuple", "tl.reshape(", "`tile` is a [32, 16] block"),
        ("transpose", "tl.dot(", "`tl.trans(tile)`"),
    ],
)
def test_mistake_is_explained(mistake, line, advice):
    data = np.zeros(32, np.float32)
    with pytest.raises(triton.CompilationError) as caught:
        mistaken[(1,)](data, 5, 1, data, mistake)
    report = str(caught.value).partition("error[compile]: ")[2]
    assert line in report.partition(" | ")[2].splitlines()[0]
    assert advice in report
