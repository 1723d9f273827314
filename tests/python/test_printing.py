"""`print` inside a kernel."""

import numpy as np
import pytest
import triton
import triton.language as tl


@triton.jit
def show(x, SHAPE: tl.constexpr, COUNT: tl.constexpr):
    print(tl.reshape(tl.load(x + tl.arange(0, COUNT)), SHAPE))


@pytest.mark.parametrize(
    "array",
    [
        np.arange(4),
        np.arange(-8, 120, dtype=np.int8),
        np.arange(250, 254, dtype=np.uint8),
        np.arange(16).reshape(2, 2, 4),
        np.arange(2048).reshape(32, 64),
        np.array([[0, 1.5], [-100, 0.25]], np.float32),
        np.array([0.1, 2], np.float16),
        np.array([True, False]),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_a_block_looks_as_it_does_in_numpy(array, capsys):
    show[(1,)](array, tl.constexpr(array.shape), array.size)
    printed = capsys.readouterr()
    assert printed.out == f"{array}\n"
    assert "warning[compile]" in printed.err and "takes a label" in printed.err


@triton.jit
def mixed():
    pair = tl.arange(0, 2)
    print("pair", pair, tl.program_id(0))
    print("scalar", tl.program_id(0))
    tl.device_print("lanes", pair)


@triton.jit
def formatted(NAME: tl.constexpr):
    pid = tl.program_id(0)
    print(f"{NAME!r}: {pid} has {pid + tl.arange(0, 2)}.", "and", pid * 0.5, sep="|")


def test_f_strings_and_separators(capsys):
    formatted[(2,)]("x")
    assert capsys.readouterr().out == "'x': 0 has [0 1].|and|0.\n'x': 1 has [1 2].|and|0.5\n"


def test_only_blocks_given_to_print_differ_from_a_gpus_lines(capsys):
    mixed[(1,)]()
    printed = capsys.readouterr()
    lanes = [f"pid (0, 0, 0) idx ({lane}) lanes: {lane}" for lane in range(2)]
    assert printed.out.splitlines() == ["pair [0 1] 0", "pid (0, 0, 0) idx () scalar: 0", *lanes]
    assert not printed.err
