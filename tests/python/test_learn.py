"""`tilesim learn`: every solution passes, and a typical mistake earns the hint that fits it."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from tilesim import _learn
from tilesim._learn import hints, repair, trial
from tilesim._learn.course import EXERCISES, MARKER, REPAIRS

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
    monkeypatch.setattr(repair, "_MOST_TRIES", 20)  # a search that fails takes seconds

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
    assert status == 1 and message in " ".join(said.split())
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


# The exercise, what the mistake changes in the solution, and words of the one cause that is true of it.
WRONG = [
    (1, "program_id(0)", "program_id(1)", None),
    (1, "x + i) + i", "x + i + i)", None),
    (1, "tl.load(x + i) + i", "tl.load(out + i) + i", None),
    (2, "* BLOCK + tl", "+ BLOCK * tl", None),
    (2, "tl.load(y + index)", "tl.load(x + index)", None),
    (2, "store(out + index", "store(out + tl.arange(0, BLOCK)", None),
    (3, "index < n", "index > n", None),
    (3, "index < n", "tl.arange(0, BLOCK) < n", "mask=index < n"),
    (3, "tl.maximum(values, 0.0)", "tl.max(values, 0)", None),
    (3, "0.0), mask=inside", "0.0), mask=inside & (values > 0)", None),
    (4, "[:, None] + tl.load(b", "[:, None] * tl.load(b", None),
    (4, "tl.load(b + j)", "tl.load(a + j)", None),
    (4, "* N + j[None, :]", "+ j[None, :] * N", None),
    (5, "None] * n", "None] * m", None),
    (5, "< m) & (j", "< m) | (j", "both edges"),
    (5, "scale + i, mask=i < m", "scale + j, mask=j < m", None),
    (5, "program_id(1)", "program_id(0)", None),
    (6, "i * row_stride + j * column_stride", "i * column_stride + j * row_stride", None),
    (6, "out + i * n + j", "out + i * row_stride + j * column_stride", None),
    (6, "j * column_stride", "j", None),
    (7, "i * n", "i * BLOCK", None),
    (7, 'float("-inf")', 'float("inf")', None),
    (7, "tl.max(row, 0)", "tl.max(tl.abs(row), 0)", None),
    (7, "j < n", "j <= n", None),
    (8, "j = start + ", "j = ", None),
    (8, "range(0, n, BLOCK)", "range(0, n // BLOCK)", None),
    (8, "mask=j < n", "mask=tl.arange(0, BLOCK) < n", "start + lane < n"),
    (8, "other=0.0", "other=1.0", None),
    (9, "tl.dot(left, right)", "left * right", None),
    (9, "tl.dot(left, right)", "tl.dot(right, left)", None),
    (9, "a + i * k", "a + i * m", None),
    (9, "+= tl.dot(left, right)", "+= tl.dot(left, right, total)", None),
    (10, "atomic_add", "atomic_max", None),
    (10, "(0) * ROWS", "(0)", None),
    (10, "(i < m) & ", "", None),
    (11, "        peak = new_peak\n", "", None),
    (11, "tl.exp(peak - new_peak)", "tl.exp(new_peak - peak)", None),
    (11, "tl.exp(block - peak) / total", "tl.exp(block) / total", "Subtract the peak"),
    (12, "tl.trans(keys)", "keys", None),
    (12, "tl.sum(weights, 1)", "tl.sum(weights, 0)", None),
]
FACTS = (
    r"Every wrong element is|\d+ of the wrong elements are|The output has exactly|The kernel ran, and left"
)


def attempt(number, *edits):
    exercise = EXERCISES[number - 1]
    head, marker, code = exercise.solution.partition(MARKER)
    for right, wrong in edits:
        assert right in code
        code = code.replace(right, wrong)
    Path(exercise.file_name).write_text(head + marker + code)


@pytest.mark.parametrize(("number", "right", "wrong", "cause"), WRONG)
def test_a_wrong_attempt_fails_with_no_false_cause(learn, number, right, wrong, cause, monkeypatch):
    monkeypatch.setattr(hints, "hint_from_repair", lambda *_: None)
    attempt(number, (right, wrong))
    status, said = learn("check", number)
    hint = " ".join(said.partition("Hint:")[2].split())
    assert status == 1 and ("Wrong:" in said or "values are right here" in said)
    assert not hint or re.match(FACTS, hint) or (cause and cause in hint)


@pytest.mark.parametrize(
    ("exercise", "slip"), [(exercise, slip) for exercise in EXERCISES for slip in exercise.slips]
)
def test_each_known_slip_earns_its_hint(learn, exercise, slip):
    attempt(exercise.number, (slip.right, slip.wrong))
    status, said = learn("check", exercise.number)
    assert status == 1 and slip.hint in " ".join(said.split())


@pytest.mark.parametrize(
    ("number", "right", "wrong", "old", "new"),
    [
        (1, "program_id(0)", "program_id(1)", "tl.program_id(1)", "tl.program_id(0)"),
        (2, "(y + index)", "(x + index)", "x + index", "y + index"),
        (3, "index < n", "index > n", "index > n", "index < n"),
        (6, "j * column_stride", "j", "row_stride + j", "row_stride + j * column_stride"),
        (7, "tl.max(row, 0)", "tl.max(tl.abs(row), 0)", "tl.abs(row)", "row"),
        (8, "other=0.0", "other=1.0", "other=1.0", "other=0.0"),
        (8, "range(0, n, BLOCK)", "range(0, n)", "range(0, n)", "range(0, n, BLOCK)"),
        (10, "(i < m) & ", "", "j[None, :] < n", "(j[None, :] < n) & (i < m)"),
    ],
)
def test_the_edit_that_a_hint_shows_mends_the_attempt(learn, number, right, wrong, old, new):
    attempt(number, (right, wrong))
    said = " ".join(learn("check", number)[1].split())
    line, shown_old, shown_new = re.search(r"Line (\d+) has `(.*)`. With `(.*)` in its place", said).groups()
    assert old in shown_old and new in shown_new
    file = Path(EXERCISES[number - 1].file_name)
    lines = file.read_text().split("\n")
    lines[int(line) - 1] = new.join(lines[int(line) - 1].rsplit(old, 1))
    file.write_text("\n".join(lines))
    assert learn("check", number)[0] == 0


def test_a_missing_update_is_named(learn):
    attempt(11, ("        peak = new_peak\n", ""))
    assert "With `peak = new_peak` at the end of the loop" in " ".join(learn("check")[1].split())


def test_no_edit_is_shown_for_two_mistakes(learn):
    attempt(3, ("index < n", "index > n"), ("maximum", "minimum"))
    status, said = learn("check")
    assert status == 1 and "attempt passes" not in said


def test_edits_that_triton_cannot_verify_make_no_noise(capfd):
    with trial.silenced():
        os.write(2, b"error: 'tt.load' op")
    os.write(2, b"after")
    assert capfd.readouterr().err == "after"


def test_a_closed_pipe_is_no_traceback():
    with subprocess.Popen(
        [*COMMAND, "learn", "-h"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


EMPTY = ("tl.store(out + index, tl.load(x + index) + tl.load(y + index))", "pass")
COPY = (" + tl.load(y + index)", "")


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ([("    kernel[", "    out[:] = x + y  # ")], "only a kernel's stores count"),
        ([("    kernel[", "    pass  # ")], "starts no kernel"),
        ([EMPTY, ("    kernel[", "    out[:] = x + y\n    kernel[")], "only a kernel's stores count"),
        ([COPY, ("BLOCK=8)", "BLOCK=8)\n    out += y")], "only a kernel's stores count"),
        ([COPY, ("    kernel[", "    x += y\n    kernel[")], "only a kernel's stores count"),
        ([COPY, ("](x, y,", "](x + y, y,")], "reads on the host"),
        ([("    kernel[", "    raise SystemExit(0)\n    kernel[")], "exits with 0"),
        ([("y + index))", "y + index))  # tilesim: ignore")], "take out the `tilesim: ignore`"),
        ([("tl.load(x + index)", "x[index]")], "help: a pointer is not indexed"),
        ([("    tl.store(", "    if index < 4:\n        tl.store(")], "help: a condition is one value"),
    ],
)
def test_only_a_checked_kernel_passes(learn, edits, message):
    attempt(2, *edits)
    status, said = learn("check", 2)
    assert status == 1 and message in said and "Did you forget" not in said


def test_a_launch_of_ones_own_passes(learn):
    own = """
    scratch = np.empty_like(x)
    kernel[(len(x) // 4,)](x, y, scratch, BLOCK=4)
    kernel[(len(x) // 8,)](scratch, np.zeros_like(x), out, BLOCK=8)
    assert np.array_equal(out, x + y)
    # """
    attempt(2, ("\n    kernel[", own))
    assert learn("check", 2)[0] == 0


def test_adding_to_an_unwritten_element_is_a_write(learn):
    attempt(1, ("tl.store(", "tl.atomic_add("))
    assert "out[0] is nan" in learn("check", 1)[1]


def test_comparisons_without_brackets_are_explained(learn):
    attempt(6, ("(i < m) & (j < n)", "i < m & j < n"))
    status, said = learn("check", 6)
    assert status == 1 and re.search(r"Hint: .*`m & j` is computed before|help: `&` binds tighter", said)


@pytest.mark.parametrize(
    ("number", "message"), [(21, "[uninitialized]"), (22, "Wrong: 8 of 8"), (23, "error[uncoalesced]")]
)
def test_a_kernel_to_mend_fails_until_it_is_mended(learn, number, message):
    learn(number)
    status, said = learn("check")
    assert status == 1 and message in said
    Path(REPAIRS[number - 21].file_name).write_text(learn("solution", number)[1])
    assert learn("check")[0] == 0


@pytest.mark.parametrize(
    ("number", "right", "wrong", "message"),
    [
        (21, "0) / n", "0) / BLOCK", "Wrong: 55 of 55"),
        (22, "tl.where(j < n, row - mean, 0.0)", "row - mean", "Make them 0 again"),
    ],
)
def test_half_a_repair_fails(learn, number, right, wrong, message):
    exercise = REPAIRS[number - 21]
    Path(exercise.file_name).write_text(exercise.solution.replace(right, wrong))
    status, said = learn("check")
    assert status == 1 and message in said and "attempt passes" not in said
