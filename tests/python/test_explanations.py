"""What Triton's front end refuses is explained at the user's line."""

import runpy
import textwrap

import numpy as np
import pytest
import triton
import triton.language as tl
from tilesim._errors import explanation_of

from support import write_script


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


SCRIPT = """
import math
SCALE = 2.0
def plain(v): return v
@triton.jit
def kernel(x, n, one, none, WIDTH: tl.constexpr):
    r = tl.arange(0, 16)
    v = tl.load(x + r)
"""


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("v[0]", "`v` is a [16] block of fp32|tl.where(lanes == index, v, 0)"),
        ("x[r]", "`tl.load(x + r)`"),
        ("x[r] = v", "`tl.store(x + r, value)`"),
        ("tl.arange(0, WIDTH)", "`WIDTH` is 192|pad it to 256"),
        ("tl.zeros((WIDTH, 2), tl.float32)", "`WIDTH` is 192|next_power_of_2"),
        ("tl.zeros((n,), tl.float32)", "`n` is a scalar|`: tl.constexpr`"),
        ("v * SCALE", "`SCALE = tl.constexpr(...)`"),
        ("plain(v)", "put `@triton.jit` on it"),
        ("np.exp(v)", "use `tl.exp`"),
        ("math.exp(v)", "takes constants only"),
        ("sum(v)", "use `tl.sum`"),
        ("tl.tanh(v)", "`libdevice.tanh`"),
        ("tl.arrange(0, 4)", "did you mean `arange`"),
        ("t = (v, v)\nt[0] = v", "a tuple never changes"),
        ("a = [2 * e for e in v]", "covers all its lanes"),
        ("tl.atomic_cas(x + r, 0, 1.0)", "the tensor's own type"),
        ("v * (1 // (WIDTH - 192))", "`WIDTH` is 192|divisor is 0"),
        ("v ** 2", "`x * x`"),
        ("v.float()", "`v.to(tl.float32)`"),
        ("x.shape[0]", "bare pointer"),
        ("v.sum(dim=0)", "sum(input, axis=None"),
        ("a = 0\nif n > 2:\n    a = 1.0", "`a` must keep one type"),
        ("a = 0.0\nfor _ in range(n):\n    a += v", "`tl.zeros(shape, dtype)`"),
        ("for _ in range(n):\n    one = n", 'do_not_specialize=["one"]'),
        ("for _ in range(n):\n    a = v\ntl.store(x + r, a)", "give `a` a value before"),
        ("for _ in range(n):\n    break", "cannot be left early"),
        ("if v > 0: pass", "`tl.where(condition, a, b)`"),
        ("a = v if v > 0 else -v", "`tl.where(condition, a, b)`"),
        ("tl.load(x + r, mask=r)", "`value != 0`"),
        ("tl.load(x + r / 2)", "an offset is an integer"),
        ("tl.load(none)", "`if none is not None:`"),
        ("tl.exp(r)", "`r` is a [16] block of int32|.to(tl.float32)"),
        ("v.to(tl.float8e4b8)", "torch.float8_e4m3fnuz"),
        ("tl.static_assert(WIDTH == 4)", "`WIDTH` is 192"),
    ],
)
def test_beginners_mistake_has_its_line_values_and_help(body, advice, tmp_path, capsys):
    script = write_script(tmp_path, SCRIPT + textwrap.indent(body, "    "))
    with pytest.raises((triton.CompilationError, RuntimeError)) as caught:
        runpy.run_path(str(script))["kernel"][(1,)](np.zeros(16, np.float32), 5, 1, None, 192)
    report = caught.value._report
    assert report.partition(" | ")[2].splitlines()[0].strip() == body.splitlines()[-1].strip()
    assert report in str(caught.value) and "help: " in report and not capsys.readouterr().out
    assert all(part in report for part in advice.split("|"))


@triton.jit
def clear(x):
    tl.store(x, 0)


@pytest.mark.parametrize(
    ("launch", "advice"),
    [
        (lambda x: clear(x), "needs a grid"),
        (lambda x: clear[1](x), "a grid is a tuple"),
        (lambda x: clear[(3 / 2,)](x), "`triton.cdiv`"),
        (lambda x: clear[(1,)](), "one value"),
        (lambda x: clear[(1,)](x, BLOCK=4), "a keyword is"),
        (lambda x: clear[(1,)](x, num_warps=3), "1, 2, 4"),
        (lambda x: clear[(1,)](x[0]), "`.item()`"),
    ],
)
def test_mistaken_launch_has_help(launch, advice):
    with pytest.raises((TypeError, KeyError, RuntimeError, AssertionError)) as caught:
        launch(np.zeros(1, np.int64))
    assert advice in explanation_of(caught.value).partition("help: ")[2]


def test_a_scripts_own_error_is_left_alone():
    with pytest.raises(TypeError) as caught:
        clear[lambda _: (len(1),)](np.zeros(1, np.int64))
    assert explanation_of(caught.value) is None
