"""`tilesim learn` for an instructor: grading a class, and adding exercises."""

import csv
import json
import re
from pathlib import Path

import pytest
from tilesim import _learn
from tilesim._learn import checker
from tilesim._learn.course import EXERCISES

from support import ROOT

(SQUARE,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs" / "teaching.md").read_text(), re.DOTALL)
RIGHT = EXERCISES[0].solution


@pytest.fixture
def learn(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return lambda words: (_learn.main(words.split()), "".join(capfd.readouterr()))


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, "utf-8")


def test_only_a_right_attempt_passes(learn):
    attempts = {
        "right": ("\ufeff" + RIGHT.replace("\n", "\r\n"), "pass", ""),
        "wrong": (RIGHT.replace("i) + i)", "i))"), "fail", "wrong in 7 of 8"),
        "exits": (RIGHT + "import sys; sys.exit(0)", "fail", "exits with 0"),
        "vanishes": ("import os; os._exit(0)", "crash", "exited with 0"),
        "killed": ("import os; os.kill(os.getpid(), 9)", "crash", "signal 9"),
    }
    for student, (text, _, _) in attempts.items():
        write(f"class/{student}/01_programs.py", text)
    write("class/misnamed/one.py", RIGHT)
    status, said = learn("grade class -o grades.json")
    grades = {row["student"]: row for row in json.loads(Path("grades.json").read_text())["grades"]}
    assert status == 0 and "one.py is not graded" in said and grades["misnamed"]["result"] == "missing"
    for student, (_, result, reason) in attempts.items():
        assert grades[student]["result"] == result and reason in grades[student]["reason"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (EXERCISES[0].starter, "leaves `out` as it was"),
        (RIGHT.replace("tl.load(x + i)", "x[i]"), "; help: a pointer"),
    ],
    ids=["unstarted", "does not compile"],
)
def test_a_reason_stands_by_itself(learn, text, reason):
    write("01_programs.py", text)
    assert reason in checker.fault_of(EXERCISES[0], Path("01_programs.py"))


def test_an_endless_loop_is_stopped(learn):
    write("class/ada/01_programs.py", "while True: print('Right!')")
    assert '"ada","01_programs","timeout"' in learn("grade class --timeout 1")[1]


def test_a_students_text_stays_text(learn):
    write("class/=1+1/01_programs.py", "raise type('@SUM', (Exception,), {})('a\\t\",=2')")
    for student in ("007", "Zoë"):
        Path("class", student).mkdir()
    assert learn("grade class -o grades.csv")[0] == 0
    rows = list(csv.DictReader(Path("grades.csv").read_text("utf-8-sig").splitlines()))
    assert [row["student"] for row in rows] == ["'007", "'=1+1", "Zoë"]
    assert rows[1]["reason"] == "'@SUM: a \",=2"


def test_an_added_exercise_is_started_checked_and_graded(learn):
    write("extra/50_square.py", SQUARE)
    assert "50  Squares" in learn("--exercises extra")[1]
    assert "tilesim learn --exercises extra check 50" in learn("50 --exercises extra")[1]
    starter = Path("50_square.py").read_text()
    assert "tl.store" not in starter
    write("public/50_square.py", starter)
    assert learn("--exercises public check")[0] == 1
    write("50_square.py", SQUARE)
    assert learn("--exercises public check")[0] == 0
    write("class/ada/50_square.py", SQUARE)
    assert '"ada","50_square","pass"' in learn("grade class --exercises extra")[1]


@pytest.mark.parametrize(
    ("name", "right", "wrong", "cause"),
    [
        ("03_square", "", "", "the number of 03_masks.py"),
        ("2square", "", "", "two digits"),
        ("50_square", "def answer", "def other", "does not define `answer`"),
        ("50_square", "return x * x", "return x.sum()", "`answer` has the shape ()"),
        ("50_square", "zeros(n, np.float32)", "zeros(n)", "a float32 array"),
        ("50_square", '{"n"', '{"m"', "unexpected keyword argument 'm'"),
        ("50_square", "# Your code", "# Code", "no function has the line"),
        ("50_square", "import numpy", "import", "SyntaxError"),
    ],
)
def test_a_faulty_exercise_is_refused(learn, name, right, wrong, cause):
    write(f"extra/{name}.py", SQUARE.replace(right, wrong))
    status, said = learn("--exercises extra")
    assert status == 2 and f"{name}.py" in said and cause in said


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("grade", "grade CLASS"),
        ("grade nowhere", "cannot read the folder nowhere"),
        ("grade .", "has no submission"),
        ("grade . -o grades.xlsx", ".csv or .json"),
        ("grade . -o nowhere/grades.csv", "cannot write"),
        ("grade . --timeout 0", "above 0"),
        ("check -o grades.csv", "options of `learn grade`"),
        ("--exercises nowhere", "no folder nowhere"),
        ("--exercises .", "another folder"),
    ],
)
def test_bad_usage(learn, words, cause):
    status, said = learn(words)
    assert status == 2 and cause in said
