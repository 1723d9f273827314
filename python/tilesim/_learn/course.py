"""What each exercise must compute, and what its usual mistakes compute instead."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Model = Callable[..., Any]  # from the inputs, as float64, to the output

_SOLUTION = re.compile(r"(?<=    # Your code goes here\.\n)(?:    .*\n)+")
_MAIN = """

if __name__ == "__main__":
    *inputs, out = arguments()
    launch(*inputs, out)
    print(out)
"""


@dataclass(frozen=True)
class Exercise:
    stem: str
    answer: Model
    other_sizes: dict[str, int]  # for a second trial, after that of the file's own `arguments()`
    mistakes: dict[str, Model] = field(default_factory=dict)  # by the hint that each earns
    hints: dict[str, str] = field(default_factory=dict)  # by the kind of a finding, or "unwritten"
    tolerance: float = 1e-5
    adds_to_output: bool = False

    @property
    def number(self) -> int:
        return int(self.stem[:2])

    @property
    def name(self) -> str:
        return self.stem[3:]

    @property
    def file_name(self) -> str:
        return f"{self.stem}.py"

    @property
    def original(self) -> Path:
        return Path(__file__).with_name("exercises") / self.file_name

    @property
    def solution(self) -> str:
        return self.original.read_text().partition("\n")[2] + _MAIN

    @property
    def starter(self) -> str:
        return _SOLUTION.sub("    pass\n", self.solution)

    @property
    def explanation(self) -> str:
        return ast.get_docstring(ast.parse(self.solution)) or ""

    @property
    def title(self) -> str:
        return self.explanation.partition("\n")[0]


_BLOCK = 16  # of the exercises that loop


def _last_block(length: int) -> slice:
    return slice((length - 1) // _BLOCK * _BLOCK, length)


def _padded(matrix: Array) -> Array:
    """With rows of zeros, up to a whole number of blocks."""
    return np.pad(matrix, [(0, -len(matrix) % _BLOCK), (0, 0)])


def _softmax(x: Array) -> Any:
    weights = np.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def _unfaded_weights(x: Array) -> Any:
    """exp(x - peak), with the peak that each block saw and not the final one."""
    peaks = [x[:, : (j // _BLOCK + 1) * _BLOCK].max(1) for j in range(x.shape[1])]
    return np.exp(x - np.stack(peaks, 1))


def _weights(x: Array) -> Any:
    return np.exp(x - x.max(1, keepdims=True))


def _sums(x: Array) -> Any:
    return x.sum(1, keepdims=True)


def _scores(q: Array, k: Array) -> Any:
    return q @ k.T / np.sqrt(q.shape[1])


def _attention_with(mixing: Model, totalling: Model) -> Model:
    return lambda q, k, v: mixing(_scores(q, k)) @ v / _sums(totalling(_scores(q, k)))


_OWN_ELEMENT = "Each program must store to its own element: add the program id to `out`."
_OWN_BLOCK = "Program p starts at element p * BLOCK: multiply the program id by BLOCK, then add the range."
_ROW_LENGTH = "A row is N elements long, so element [i, j] is at i * N + j, with i a column and j a row."
_BOTH_EDGES = "The mask needs both edges: (i[:, None] < m) & (j[None, :] < n). `scale` needs a mask too."
_BOTH_STRIDES = "Element [i, j] of x is at i * row_stride + j * column_stride; only out is contiguous."
_NEUTRAL_MAX = 'Lanes that are masked off take part in the maximum. Load them as other=float("-inf").'
_ATOMIC = "Several programs write the same elements of out. Use tl.atomic_add in place of a load and a store."
_ZERO_DEPTH = "Lanes past k take part in the dot, so both loads need a mask along k and other=0.0."

EXERCISES = [
    Exercise(
        "01_programs",
        lambda x: x + np.arange(len(x)),
        {"n": 13},
        {
            "Every program reads x[0]. Add the program id to `x` before the load.": lambda x: (
                x[0] + np.arange(len(x))
            ),
            "That is a copy of x. Add the program id to the value as well.": lambda x: x,
        },
        {"race": _OWN_ELEMENT, "unwritten": _OWN_ELEMENT},
    ),
    Exercise(
        "02_blocks",
        lambda x, y: x + y,
        {"n": 56},
        {
            "Every program reads the first block. The loads need the store's offsets.": lambda x, y: (
                np.resize((x + y)[:8], len(x))
            )
        },
        {"race": _OWN_BLOCK, "unwritten": _OWN_BLOCK},
    ),
    Exercise(
        "03_masks",
        lambda x: np.maximum(x, 0),
        {"n": 35},
        {"Negative elements must become 0: use tl.maximum(values, 0.0).": lambda x: x},
        {
            "out-of-bounds": "The last element is n - 1. Give both the load and the store mask=index < n.",
            "unwritten": "The mask leaves out too much. It must be true wherever index < n.",
        },
    ),
    Exercise(
        "04_broadcasting",
        lambda a, b: a[:, None] + b,
        {"m": 16, "n": 4},
        {
            "That is the transposed table. Element [i, j] is at i * N + j.": lambda a, b: (
                b[:, None] + a
            ).reshape(len(a), len(b))
        },
        {"race": _ROW_LENGTH, "unwritten": _ROW_LENGTH, "out-of-bounds": _ROW_LENGTH},
    ),
    Exercise(
        "05_tiles",
        lambda x, scale: x * scale[:, None],
        {"m": 15, "n": 6},
        {
            "Each factor belongs to a row, not a column: use factors[:, None].": lambda x, scale: (
                x
                * np.resize(scale, len(x) + 4)[
                    np.arange(len(x))[:, None] // 4 * 4 + np.arange(x.shape[1]) % 4
                ]
            )
        },
        {"out-of-bounds": _BOTH_EDGES, "race": _BOTH_EDGES},
    ),
    Exercise(
        "06_strides",
        lambda x: x,
        {"m": 7, "n": 5, "step": 3},
        {f"x was read as if it were contiguous. {_BOTH_STRIDES}": lambda x: x.T.reshape(x.shape)},
        {"out-of-bounds": f"{_BOTH_STRIDES} Mask both edges.", "outside-view": _BOTH_STRIDES},
    ),
    Exercise(
        "07_reductions",
        lambda x: x.max(1),
        {"m": 5, "n": 27},
        {f"A padding of 0 beats a row of negative numbers. {_NEUTRAL_MAX}": lambda x: x.max(1, initial=0)},
        {
            "uninitialized": _NEUTRAL_MAX,
            "out-of-bounds": "The block is longer than a row: mask it with j < n.",
        },
    ),
    Exercise(
        "08_loops",
        lambda x: x.mean(1),
        {"m": 3, "n": 100},
        {
            "Only the last block counts. Add to the total with `+=`; `=` replaces it.": lambda x: (
                x[:, _last_block(x.shape[1])].sum(1) / x.shape[1]
            ),
            "That is the sum. Divide it by n.": lambda x: x.sum(1),
            "That is divided by BLOCK, but a row has n elements.": lambda x: x.sum(1) / _BLOCK,
        },
        {
            "uninitialized": "Lanes past the end of the row are added too. Load them as other=0.0.",
            "out-of-bounds": "The last block hangs over the end of the row: mask it with start + lane < n.",
        },
    ),
    Exercise(
        "09_matmul",
        lambda a, b: a @ b,
        {"m": 35, "n": 18, "k": 21},
        {
            "Only the last tiles along k count. Add each product to the total with `+=`.": lambda a, b: (
                a[:, _last_block(len(b))] @ b[_last_block(len(b))]
            ),
            "Only the first tiles along k count. Loop over range(0, k, TILE).": lambda a, b: (
                a[:, :_BLOCK] @ b[:_BLOCK]
            ),
            "Every turn multiplies the same tiles. Add the loop's counter along k.": lambda a, b: (
                a[:, :_BLOCK] @ b[:_BLOCK] * (len(_padded(b)) // _BLOCK)
            ),
        },
        {"uninitialized": _ZERO_DEPTH, "out-of-bounds": "Each load and the store need a mask on both axes."},
    ),
    Exercise(
        "10_atomics",
        lambda x: x.sum(0),
        {"m": 33, "n": 7},
        {"Each program overwrites what the others found.": lambda x: x[(len(x) - 1) // 4 * 4 :].sum(0)},
        {"race": _ATOMIC, "uninitialized": "Rows past m are added too. Load them as other=0.0."},
        adds_to_output=True,
    ),
    Exercise(
        "11_softmax",
        _softmax,
        {"m": 3, "n": 70},
        {
            "When the peak rises, the old total must shrink by exp(peak - new_peak).": lambda x: (
                _weights(x) / _sums(_unfaded_weights(x))
            ),
            'Lanes past the end count as exp(0 - peak). Use other=float("-inf").': lambda x: _softmax(
                _padded(x.T).T
            )[:, : x.shape[1]],
        },
        {
            "nan": "exp overflows on the last row, and inf / inf is NaN. Subtract the peak first.",
            "uninitialized": 'In the first loop, load the lanes past the end as other=float("-inf").',
        },
        tolerance=1e-4,
    ),
    Exercise(
        "12_attention",
        _attention_with(_weights, _weights),
        {"n": 50, "d": 32},
        {
            "Keys past the end get a score of 0, and so some weight. Make those scores -inf with tl.where.": (
                lambda q, k, v: _softmax(_scores(q, _padded(k))) @ _padded(v)
            ),
            "When the peak rises, the sum of weighted values must shrink by exp(peak - new_peak) too.": (
                _attention_with(_unfaded_weights, _weights)
            ),
            "When the peak rises, the total must shrink by exp(peak - new_peak).": (
                _attention_with(_weights, _unfaded_weights)
            ),
            "When the peak rises, both sums must shrink by exp(peak - new_peak).": (
                _attention_with(_unfaded_weights, _unfaded_weights)
            ),
            "The scores must be multiplied by `scale`.": lambda q, k, v: _softmax(q @ k.T) @ v,
            "The last step is missing: divide each row by its total.": (
                lambda q, k, v: _weights(_scores(q, k)) @ v
            ),
        },
        {"uninitialized": "Rows past the end take part in the dots. Load them as other=0.0."},
        tolerance=1e-2,  # a float32 dot keeps 10 bits of each factor
    ),
]
