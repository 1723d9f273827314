"""What each exercise must compute, and what its usual mistakes compute instead."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]
Model = Callable[..., Any]  # from the inputs, as float64, to the output

_OWN_FOLDER = Path(__file__).with_name("exercises")
MARKER = "# Your code goes here."
_MAIN = """

if __name__ == "__main__":
    *inputs, out = arguments()
    launch(*inputs, out)
    print(out)
"""


class Slip(NamedTuple):
    """A mistake that shows in findings or unwritten elements, as an edit of the solution."""

    right: str
    wrong: str
    hint: str


@dataclass(frozen=True, eq=False)
class Exercise:
    stem: str
    answer: Model
    other_sizes: dict[str, int]  # for a second trial, after that of the file's own `arguments()`
    mistakes: dict[str, Model] = field(default_factory=dict)  # by the hint that each earns
    slips: list[Slip] = field(default_factory=list)
    tolerance: float = 1e-5
    adds_to_output: bool = False
    flaws: dict[str, str] = field(default_factory=dict)  # edits that make a starter to mend of the solution
    must_coalesce: bool = False
    folder: Path = _OWN_FOLDER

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
        return self.folder / self.file_name

    @property
    def solution(self) -> str:
        text = self.original.read_text("utf-8-sig").removeprefix("# mypy: ignore-errors\n")
        return text.rstrip() + "\n" + _MAIN

    @property
    def starter(self) -> str:
        """With its flaws, or else with `pass` from each marker to the end of its function."""
        if self.flaws:
            text = self.solution.replace(MARKER, "# Mend this.")
            for right, wrong in self.flaws.items():
                text = text.replace(right, wrong)
            return text
        lines = self.solution.split("\n")
        for node in reversed(ast.parse(self.solution).body):
            for at in range(node.lineno, node.end_lineno or 0):
                if lines[at].strip() == MARKER:
                    lines[at + 1 : node.end_lineno] = [lines[at].replace(MARKER, "pass")]
                    break
        return "\n".join(lines)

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
_BOTH_EDGES = "The mask needs both edges: (i[:, None] < m) & (j[None, :] < n)."
_CONTIGUOUS = "x was read as if it were contiguous. Element [i, j] is at i * row_stride + j * column_stride."
_NEUTRAL_MAX = 'Lanes that are masked off take part in the maximum. Load them as other=float("-inf").'
_LAST_ELEMENT = "The last element is n - 1. Give both the load and the store mask=index < n."
_ATOMIC = "Several programs write the same elements of out. Use tl.atomic_add in place of the store."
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
        [Slip("out + i,", "out,", _OWN_ELEMENT)],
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
        [Slip("(0) * BLOCK", "(0)", _OWN_BLOCK), Slip("tl.program_id(0) * BLOCK + ", "", _OWN_BLOCK)],
    ),
    Exercise(
        "03_masks",
        lambda x: np.maximum(x, 0),
        {"n": 35},
        {"Negative elements must become 0: use tl.maximum(values, 0.0).": lambda x: x},
        [
            Slip("index < n", "index <= n", _LAST_ELEMENT),
            Slip(", mask=inside", "", _LAST_ELEMENT),
            Slip("index, mask=inside", "index", _LAST_ELEMENT),
            Slip("0.0), mask=inside", "0.0)", _LAST_ELEMENT),
        ],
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
        [Slip("None] * N", "None] * M", _ROW_LENGTH), Slip("None] * N", "None]", _ROW_LENGTH)],
    ),
    Exercise(
        "05_tiles",
        lambda x, scale: x * scale[:, None],
        {"m": 15, "n": 6},
        slips=[
            Slip(
                "factors[:, None]",
                "factors[None, :]",
                "Each factor belongs to a row, not a column: use factors[:, None].",
            ),
            Slip(" & (j[None, :] < n)", "", _BOTH_EDGES),
            Slip("(i[:, None] < m) & ", "", _BOTH_EDGES),
            Slip(", mask=i < m", "", "The load of `scale` needs a mask too: i < m."),
        ],
    ),
    Exercise(
        "06_strides",
        lambda x: x,
        {"m": 7, "n": 5, "step": 3},
        slips=[Slip("i * row_stride + j * column_stride", "i * n + j", _CONTIGUOUS)],
    ),
    Exercise(
        "07_reductions",
        lambda x: x.max(1),
        {"m": 5, "n": 27},
        {f"A padding of 0 beats a row of negative numbers. {_NEUTRAL_MAX}": lambda x: x.max(1, initial=0)},
        [
            Slip(', other=float("-inf")', "", _NEUTRAL_MAX),
            Slip(
                ', mask=j < n, other=float("-inf")', "", "The block is longer than a row: mask it with j < n."
            ),
        ],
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
        [
            Slip(", other=0.0", "", "Lanes past the end of the row are added too. Load them as other=0.0."),
            Slip(
                ", mask=j < n, other=0.0",
                "",
                "The last block hangs over the end of the row: mask it with start + lane < n.",
            ),
        ],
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
        [
            Slip(", other=0.0", "", _ZERO_DEPTH),
            Slip("total, mask=(i < m) & (j < n)", "total", "The store needs a mask on both axes."),
        ],
    ),
    Exercise(
        "10_atomics",
        lambda x: x.sum(0),
        {"m": 33, "n": 7},
        slips=[
            Slip("tl.atomic_add(", "tl.store(", _ATOMIC),
            Slip("tl.atomic_add(out + j, ", "tl.store(out + j, tl.load(out + j, mask=j < n) + ", _ATOMIC),
            Slip(", other=0.0", "", "Rows past m are added too. Load them as other=0.0."),
        ],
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
        [
            Slip(
                "tl.maximum(peak, tl.max(block, 0))",
                "0.0",
                "exp overflows on the last row, and inf / inf is NaN. Subtract the peak first.",
            ),
            Slip(
                ', other=float("-inf")',
                "",
                'In the first loop, load the lanes past the end as other=float("-inf").',
            ),
        ],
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
        [Slip(", other=0.0", "", "Rows past the end take part in the dots. Load them as other=0.0.")],
        tolerance=1e-2,  # a float32 dot keeps 10 bits of each factor
    ),
]

# The second part starts from kernels that run, and are to be mended.
REPAIRS = [
    Exercise(
        "21_bugs",
        lambda x: x - x.mean(1, keepdims=True),
        {"m": 3, "n": 27},
        flaws={", other=0.0": "", "0) / n": "0) / BLOCK"},
    ),
    Exercise(
        "22_rounding",
        lambda x: x.var(1),
        {"m": 5, "n": 27},
        {
            "Lanes past the end now hold 0 - mean. Make them 0 again with tl.where.": lambda x: (
                x.var(1) + x.mean(1) ** 2 * (2 ** np.ceil(np.log2(x.shape[1])) / x.shape[1] - 1)
            )
        },
        tolerance=1e-3,
        flaws={
            "    distance = tl.where(j < n, row - mean, 0.0)\n": "",
            "tl.sum(distance * distance, 0) / n": "tl.sum(row * row, 0) / n - mean * mean",
        },
    ),
    Exercise(
        "23_coalescing",
        lambda x: x.sum(0),
        {"m": 16, "n": 96},
        flaws={
            "j = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n": (
                "for column in range(BLOCK):\n        j = tl.program_id(0) * BLOCK + column\n    "
            ),
            "i[:, None] * n + j[None, :]": "i * n + j",
        },
        must_coalesce=True,
    ),
]

COURSE = EXERCISES + REPAIRS
