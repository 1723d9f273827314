"""`tilesim learn`: every solution passes, and a typical mistake earns the hint that fits it."""

import re
import subprocess
from pathlib import Path

import pytest
from tilesim import _learn
from tilesim._learn.course import EXERCISES

from support import COMMAND, ROOT, clean_environment

# The exercise, what the mistake changes in the solution, and what the checker must say.
MISTAKES = [
    (1, "out + i,", "out,", "add the program id to `out`"),
    (1, "x + i)", "x)", "Every program reads x[0]"),
    (1, "i) + i)", "i))", "That is a copy of x"),
    (1, "i) + i)", "i) + i + 1)", "off by +1"),
    (2, "(0) * BLOCK", "(0)", "multiply the program id by BLOCK"),
    (2, "(x + index) + tl.load(y + index)", "(x + index % 8) + tl.load(y + index % 8)", "the first block"),
    (3, "index < n", "index <= n", "The last element is n - 1"),
    (3, "index < n", "index < n - 1", "out[20] was never written; it should be 21"),
    (3, "index < n", "index < 21", "not on arguments(n=35)"),
    (3, "tl.maximum(values, 0.0)", "values", "Negative elements must become 0"),
    (4, "None] * N", "None] * M", "A row is N elements long"),
    (4, "i[:, None] * N + j[None, :]", "i[:, None] + j[None, :] * M", "the transposed table"),
    (5, " & (j[None, :] < n)", "", "The mask needs both edges"),
    (5, "factors[:, None]", "factors[None, :]", "use factors[:, None]"),
    (6, "x + i * row_stride + j * column_stride", "x + i * n + j", "as if it were contiguous"),
    (7, 'float("-inf")', "0.0", "A padding of 0 beats a row of negative numbers"),
    (7, ', other=float("-inf")', "", "take part in the maximum"),
    (8, "total +=", "total =", "Only the last block counts"),
    (8, "0) / n", "0)", "That is the sum"),
    (8, "0) / n", "0) / BLOCK", "divided by BLOCK"),
    (8, "0) / n", "0) / (n - 1)", "1.02041 times"),
    (9, "total +=", "total =", "Only the last tiles"),
    (9, "range(0, k,", "range(0, TILE,", "Only the first tiles"),
    (9, "depth = start + ", "depth = ", "the same tiles"),
    (9, ", other=0.0", "", "other=0.0"),
    (
        10,
        "tl.atomic_add(out + j, ",
        "tl.store(out + j, tl.load(out + j, mask=j < n) + ",
        "values are right here",
    ),
    (10, "tl.atomic_add(out", "tl.store(out", "Use tl.atomic_add"),
    (11, "total * tl.exp(peak - new_peak) + tl", "total + tl", "the old total must shrink"),
    (11, 'other=float("-inf")', "other=0.0", "count as exp(0 - peak)"),
    (11, "tl.maximum(peak, tl.max(block, 0))", "0.0", "Subtract the peak first"),
    (12, 'scores, float("-inf"))', "scores, 0.0)", "Keys past the end"),
    (12, "mixed * fade[:, None]", "mixed", "the sum of weighted values must shrink"),
    (12, "total * fade", "total", "the total must shrink"),
    (12, "tl.exp(peak - new_peak)", "tl.zeros_like(peak) + 1", "both sums must shrink"),
    (12, "keys)) * scale", "keys))", "multiplied by `scale`"),
    (12, "mixed / total[:, None]", "mixed", "divide each row by its total"),
]


@pytest.fixture
def learn(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = _learn.main([str(word) for word in words])
        return status, "".join(capfd.readouterr())

    return run


@pytest.mark.parametrize("exercise", EXERCISES, ids=lambda exercise: exercise.stem)
def test_the_starter_fails_and_the_solution_passes(learn, exercise):
    status, said = learn(exercise.number)
    assert status == 0 and "Task:" in said
    status, said = learn("check")
    assert status == 1 and "stores nothing yet" in said
    Path(exercise.file_name).write_text(learn("solution", exercise.name)[1])
    status, said = learn("check", exercise.number)
    assert status == 0 and "Right!" in said and "error" not in said
    assert "<html" in Path(f"{exercise.stem}.html").read_text()


def test_every_exercise_has_a_tested_mistake():
    assert {number for number, *_ in MISTAKES} == set(range(1, 13)) and len(EXERCISES) == 12


@pytest.mark.parametrize(("number", "right", "wrong", "message"), MISTAKES)
def test_a_mistake_gets_its_hint(learn, number, right, wrong, message):
    exercise = EXERCISES[number - 1]
    head, marker, code = exercise.solution.partition("# Your code")
    assert right in code
    Path(exercise.file_name).write_text(head + marker + code.replace(right, wrong))
    status, said = learn("check", number)
    assert status == 1 and message in said
    assert sum(hint in said for hint in exercise.mistakes) <= 1


def test_the_picture_marks_each_element(learn):
    exercise = EXERCISES[2]
    text = exercise.solution.replace("index < n\n", "index < n - 2\n").replace(
        "tl.maximum(values, 0.0)", "values"
    )
    Path(exercise.file_name).write_text(text)
    assert " X . . X . . X . . X . . X . . X . . X _ _\n" in learn("check")[1]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("tl.store(out, missing)", "missing"),
        ("tl.store(out", "SyntaxError"),
        ("while tl.load(x) > 0:\n        pass", "deadlock"),
    ],
)
def test_a_broken_attempt_is_reported_without_our_frames(learn, code, message):
    Path("01_programs.py").write_text(EXERCISES[0].starter.replace("pass\n", code + "\n"))
    status, said = learn("check")
    assert status == 1 and message in said and "checker.py" not in said


def test_starting_again_keeps_the_work(learn):
    Path("03_masks.py").write_text("mine")
    assert learn("masks")[0] == 0 and Path("03_masks.py").read_text() == "mine"
    assert re.search(r"3  Masks +03_masks.py", learn()[1])


@pytest.mark.parametrize("words", [["13"], ["check"], ["check", "2"], ["solution"], ["1", "2"]])
def test_bad_usage(learn, words):
    status, said = learn(*words)
    assert status == 2 and said.startswith("error[")


def test_the_manual_is_true_without_pytorch(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('there is no PyTorch here')")
    manual = (ROOT / "docs" / "learning.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (shown,) = re.findall(r"```console\n\$ tilesim learn check 7\n(.*?)```", manual, re.DOTALL)
    exercise = EXERCISES[6]
    kernel = re.compile(r"@triton.jit.*?pass\n", re.DOTALL)
    (tmp_path / exercise.file_name).write_text(kernel.sub(code, exercise.starter))
    done = subprocess.run(
        [*COMMAND, "learn", "check", "7"],
        cwd=tmp_path,
        env=clean_environment(),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.strip()) == (1, shown.strip())
    assert all(f"| {exercise.number} | {exercise.title} |" in manual for exercise in EXERCISES)
