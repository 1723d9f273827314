"""No finding is lost, however the script ends; and no input is, whatever the options."""

import json
import shutil

import pytest
from ttir import FILL, FILL_ARGUMENTS, command

from support import case_path, clean_environment, hide_torch, tilesim, write_script

KERNELS = """
import atexit, multiprocessing, os, resource, signal, subprocess, sys, threading, time

@triton.jit
def fill(out, count):
    index = tl.arange(0, 64)
    tl.store(out + index, 1.0, mask=index < count)

@triton.jit
def total(x, out, count):
    index = tl.arange(0, 64)
    tl.store(out, tl.sum(tl.load(x + index, mask=index < count)))

def fine():
    fill[(1,)](np.zeros(40, np.float32), 40)

def bug():
    fill[(1,)](np.zeros(40, np.float32), 41)

def harmless():
    total[(1,)](np.ones(40, np.float32), np.zeros(1, np.float32), 40)

def late():
    time.sleep(0.2)
    bug()
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hide_torch(tmp_path)
    (tmp_path / "temporary").mkdir()


def checked(body, *options, above=""):
    write_script(".", above + KERNELS + body)
    environment = clean_environment(TMPDIR="temporary")
    process = tilesim("check", "--json", "found.json", *options, "script.py", env=environment, timeout=60)
    with open("found.json") as report:
        return process, json.load(report)["findings"]


def kinds_of(findings):
    return [finding["kind"] for finding in findings]


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("threading.Thread(target=late).start()", 1),
        ("multiprocessing.get_context('fork').Process(target=late).start()", 1),
        ("atexit.register(late)", 1),
        ("if not os.fork(): late(); os._exit(0)", 1),
        ("bug(); os._exit(0)", 1),
        ("bug(); os.kill(os.getpid(), signal.SIGTERM); time.sleep(30)", 143),
        ("import tilesim; tilesim.enable(); bug()", 1),
        ("import tilesim; tilesim.enable(threads=1); bug()", 1),
    ],
)
def test_a_finding_counts(ending, status, tmp_path):
    process, findings = checked(f"fine()\n{ending}")
    assert (process.returncode, kinds_of(findings)) == (status, ["out-of-bounds"]), process.stderr
    assert not list(tmp_path.glob("temporary/*.journal"))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            "fine()\nif not os.fork():\n    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
            "    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n    bug()\n    os._exit(0)\nos.wait()",
            "could not pass on what it found",
        ),
        (
            "fine()\nwait = f'import os, time\\nwhile os.getppid() == {os.getpid()}: time.sleep(0.1)'\n"
            "subprocess.Popen([sys.executable, '-c', wait])",
            "was still running at the end",
        ),
    ],
)
def test_what_cannot_be_known_fails(body, cause):
    process, findings = checked(body)
    assert (process.returncode, kinds_of(findings)) == (1, ["incomplete"]), process.stderr
    assert cause in process.stderr and "no findings" not in process.stderr


def test_a_helper_that_ends_with_the_script_is_no_gap():
    process, _ = checked(
        "from multiprocessing import resource_tracker\nresource_tracker.ensure_running()\nfine()"
    )
    assert process.returncode == 0, process.stderr


def test_a_failed_script_has_no_clean_bill():
    process, _ = checked("fine()\nraise ValueError")
    assert process.stderr.endswith("tilesim: nothing was found in 1 launch, but the script failed\n")


def test_a_warning_fails_only_if_strict():
    process, findings = checked("harmless()")
    assert process.returncode == 0 and [finding["severity"] for finding in findings] == ["warning"]
    assert process.stderr.endswith("tilesim: 1 finding (1 warning) in 1 launch\n")
    assert checked("harmless()", "--strict")[0].returncode == 1


def test_a_baseline_passes_what_has_moved_and_fails_what_is_new():
    checked("bug()")
    shutil.move("found.json", "known.json")
    process, findings = checked("bug()", "--baseline", "known.json", above="\n\n\n")
    assert process.returncode == 0 and findings[0]["in_baseline"] and "error[" not in process.stderr
    more = "bug()\ntotal[(1,)](np.ones(40, np.float32), np.zeros(1, np.float32), 41)"
    process, findings = checked(more, "--baseline", "known.json")
    assert process.returncode == 1 and process.stderr.count("error[") == 1


@pytest.mark.parametrize(("text", "cause"), [("{", "is not JSON"), ("[]", "has no list `findings`")])
def test_a_bad_baseline_is_refused(text, cause, tmp_path):
    (tmp_path / "known.json").write_text(text)
    assert cause in command("check", "--baseline", "known.json", case_path("add"), status=2)


@pytest.mark.parametrize(
    "words",
    [
        "diff --json a.safetensors b.safetensors",
        "trace -o a.safetensors b.safetensors",
        "check --sarif a.py b.safetensors",
        "emit -o a.ttir a.ttir",
        "check --json a.json --baseline a.json b.safetensors",
    ],
)
def test_a_report_replaces_no_input(words, tmp_path):
    contents = {"a.py": b"print(1)", "a.ttir": FILL.encode(), "a.json": b'{"findings": []}'}
    contents |= dict.fromkeys(["a.safetensors", "b.safetensors"], case_path("add").read_bytes())
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    assert "would replace a." in command(*words.split(), status=2)
    assert {name: (tmp_path / name).read_bytes() for name in contents} == contents


def test_results_replace_no_recording_and_no_input(tmp_path):
    shutil.copy(case_path("add"), "a.safetensors")
    (tmp_path / "fill.ttir").write_text(FILL)
    command("run", "fill.ttir", *FILL_ARGUMENTS, "-o", "own.safetensors")
    command("run", "own.safetensors", "-o", tmp_path)
    contents = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    for words in (
        ["fill.ttir", *FILL_ARGUMENTS, "-o", "a.safetensors"],
        ["a.safetensors", "-o", "a.safetensors"],
        ["own.safetensors", "--arg", "count=9", "-o", "own.safetensors"],
        ["own.safetensors", "--arg", "out=out.npy", "-o", tmp_path],
    ):
        assert "-o would replace" in command("run", *words, status=2)
    command("run", "own.safetensors", "-o", "own.safetensors")  # only its results are made anew
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == contents


def test_a_number_that_changes_its_sign_is_warned_of(tmp_path):
    (tmp_path / "fill.ttir").write_text(FILL)
    words = ["run", "fill.ttir", "--grid", "1", "--arg", "out=zeros:1", "--arg"]
    assert "it is -1294967296" in command(*words, "count=3000000000")
    assert "warning" not in command(*words, "count=0xffffffff")
