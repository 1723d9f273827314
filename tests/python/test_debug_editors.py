"""The debugger from an editor: through its own server, and through pdb and debugpy."""

import json
import re
import sys
import zipfile

import pytest
from editor import Editor, Refusal

from support import case_path, hide_torch, tilesim, write_script

SCRIPT = """
@triton.jit
def scaled(block, factor):
    product = block * factor
    return product + 1

@triton.jit
def rows(x, out, n, SIDE: tl.constexpr):
    pid = tl.program_id(0)
    i = pid * 4 + tl.arange(0, SIDE)[:, None] * 2 + tl.arange(0, SIDE)
    same = i
    v = tl.load(x + same,
                mask=i < n, other=-1.0)
    w = scaled(v, n)
    print("program", pid)
    tl.store(out + i, w + tl.load(out + i))

x, out, expected = np.arange(12, dtype="f"), np.zeros((3, 4), "f"), 2.5
rows[(3,)](x, out, 10, 2)
print("total", out.sum())
rows[(4,)](x, out, 10, 2)
"""


def line(text):
    (found,) = (number for number, own in enumerate(SCRIPT.splitlines(), 4) if text in own)
    return found


CALL, STORE, PRODUCT, LAUNCH = map(line, ["w = scaled", "tl.store", "product =", "rows[(3,)]"])


@pytest.fixture
def script(tmp_path):
    hide_torch(tmp_path)
    return write_script(tmp_path, SCRIPT)


def test_a_session_on_a_script(script):
    link = script.with_name("link.py")
    link.symlink_to(script)
    with Editor() as editor:
        wanted = [{"line": CALL, "condition": "np.any(v[:, None] > 7)"}, LAUNCH]
        placed = editor.start(link, wanted, program="script.py", cwd=str(script.parent))
        assert editor.stopped() == ("breakpoint", CALL) and editor.stop["hitBreakpointIds"] == [
            placed[0]["id"]
        ]
        assert not placed[0]["verified"] and editor.changes == [
            {"id": placed[0]["id"], "verified": True, "line": CALL}
        ]
        assert [(frame["name"], frame["line"]) for frame in editor.frames] == [
            ("rows, program (2, 0, 0)", CALL),
            ("<module>", LAUNCH),
        ]
        assert editor.frames[0]["source"] == {"name": "script.py", "path": str(script)}

        block = editor.scope("Locals")["v"]
        assert block["value"] == "float32[2, 2]: 8.0, 9.0, (-1.0), (-1.0)"
        assert (
            editor.children(editor.children(block)["[0]"], start=1, count=1)["[1]"]["evaluateName"]
            == "v[0, 1]"
        )
        assert list(editor.scope("Arguments")) == ["SIDE", "x", "out", "n"]
        assert editor.scope("Launch")["grid"]["value"] == "(3, 1, 1)"
        assert editor.scope("Locals", frame=1)["expected"]["value"] == "2.5"
        assert (
            editor.value("(v.T @ v)[0, 0] + expected") == "67.5"
            and editor.value("n", "repl") == "n: int32 = 10"
        )
        with pytest.raises(Refusal, match="`w` has no value here"):
            editor.value("w")

        assert editor.move("stepIn") == ("step", PRODUCT)
        assert editor.value("factor") == "10" and editor.value("pid", frame=1) == "2"
        assert [editor.move(way)[1] for way in ("stepOut", "next", "next")] == [CALL, CALL + 1, STORE]
        assert "reads x[9] = 9.0" in editor.value("why w[0, 1]", "repl")
        assert editor.move("stepBack") == ("step", CALL + 1)

        assert (
            editor.set_breakpoints(link, {"line": line("same = i"), "condition": "program 1"})[0]["line"]
            == CALL - 2
        )
        assert (
            editor.move("reverseContinue") == ("breakpoint", CALL - 2) and editor.value("out[1, 0]") == "0.0"
        )
        editor.set_breakpoints(link)
        row = editor.children(editor.scope("Arguments")["out"])["[2]"]
        target = editor.dataBreakpointInfo(variablesReference=row["variablesReference"], name="[1]")["dataId"]
        assert editor.dataBreakpointInfo(name="pid")["dataId"] is None
        editor.setDataBreakpoints(breakpoints=[{"dataId": target}])
        assert editor.move("continue") == ("data breakpoint", STORE)
        assert editor.stop["text"] == "out[2, 1] was 0.0 and is now 91.0"
        editor.setDataBreakpoints(breakpoints=[])

        assert editor.move("continue") == ("exception", STORE) and editor.value("pid") == "3"
        assert editor.exceptionInfo(threadId=1)["exceptionId"].startswith("error[out-of-bounds]: load")
        editor.move("continue")
        assert editor.run_to_end() == 1 and "total 442.0\n" in editor.printed
        editor.wait_for("terminated")
        editor.disconnect()
    assert editor.process.returncode == 0


def test_a_case_brings_its_source():
    with Editor() as editor:
        editor.start(program=str(case_path("softmax")))
        assert editor.stopped() == ("entry", 57)
        source = editor.frames[0]["source"]
        text = editor.source(sourceReference=source["sourceReference"])["content"]
        assert "tl.arange" in text.splitlines()[56]
        found, missed = editor.setBreakpoints(source=source, breakpoints=[{"line": 60}, {"line": 1}])[
            "breakpoints"
        ]
        assert found["verified"] and "has no code at" in missed["message"]
        assert editor.move("continue") == ("breakpoint", 60)
        assert list(
            editor.children(editor.scope("Locals")["row"], filter="indexed", start=1022, count=9)
        ) == [
            "[1022]",
            "[1023]",
        ]
        editor.value("program 7", "repl")
        assert editor.stopped() == ("step", 57) and "program (7, 0, 0)" in editor.frames[0]["name"]
        editor.setBreakpoints(source=source, breakpoints=[])
        editor.setFunctionBreakpoints(breakpoints=[{"name": "softmax_kernel"}])
        assert (
            editor.move("continue") == ("breakpoint", 57) and "program (8, 0, 0)" in editor.frames[0]["name"]
        )
        editor.move("stepOut")
        assert editor.frames[0]["name"].endswith("has finished")
        editor.move("stepOut")
        assert editor.frames[0]["name"].endswith("is over") and float(
            editor.value("sum(out[8])")
        ) == pytest.approx(1)
        assert editor.run_to_end() == 0


FOREVER = """tt.func public @forever(%out: !tt.ptr<i32>) {
  %one = arith.constant 1 : i32
  %most = arith.constant 2000000000 : i32
  scf.for %i = %one to %most step %one : i32 {
    tt.store %out, %i : !tt.ptr<i32>
  }
  tt.return
}
"""


def test_a_running_kernel_takes_breakpoints_and_pauses(tmp_path):
    path = tmp_path / "forever.ttir"
    path.write_text(FOREVER)
    with Editor() as editor:
        editor.start(program=str(path), options=["--grid", "1", "--arg", "out=zeros:1"])
        editor.stopped()
        getattr(editor, "continue")(threadId=1)
        with pytest.raises(Refusal, match="no kernel is stopped"):
            editor.stackTrace(threadId=1)
        editor.set_breakpoints(path, 5)
        assert editor.stopped() == ("breakpoint", 5)
        editor.set_breakpoints(path)
        getattr(editor, "continue")(threadId=1)
        assert editor.move("pause")[0] == "pause"
        getattr(editor, "continue")(threadId=1)
    assert editor.process.returncode is not None  # it ends when the editor goes


def test_bad_requests_are_explained():
    with Editor() as editor:
        editor.initialize(adapterID="test")
        for configuration, cause in [
            ({}, "needs either `program`"),
            ({"program": "absent.py"}, "there is no file absent.py"),
            ({"module": "pytest", "args": "-q"}, "`args` must be a list"),
        ]:
            with pytest.raises(Refusal, match=cause):
                editor.launch(**configuration)
        with pytest.raises(Refusal, match="does not take the request `attach`"):
            editor.attach()
        editor.launch(program=str(case_path("add")), options=["--tagret"])
        editor.configurationDone()
        assert editor.wait_for("exited")["exitCode"] == 2 and "no option --tagret" in editor.output
    for typed, cause in [
        ("help\n", "is for an editor"),
        ("Content-Length: 2\r\n\r\n[]", "no message of the protocol"),
    ]:
        done = tilesim("debug", "--dap", input=typed)
        assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


def test_the_extension_is_whole(tmp_path):
    assert tilesim("debug", "--vsix", tmp_path / "tilesim.vsix").returncode == 0
    with zipfile.ZipFile(tmp_path / "tilesim.vsix") as archive:
        package = json.loads(archive.read("extension/package.json"))
        code = archive.read(f"extension/{package['main'].removeprefix('./')}").decode()
    parts = package["contributes"]
    assert parts["configuration"]["properties"]["tilesim.python"]["default"] == sys.executable
    assert all(re.search(rf'[."]{own["command"].partition(".")[2]}"', code) for own in parts["commands"])


def test_pdb_stops_in_a_kernel_and_changes_nothing(script):
    copy, mask = line("same = i"), line("mask=i < n")
    commands = [
        f"b {CALL}, pid == 1",
        f"b {copy}",
        "c",
        "p v.T.tolist(), SIDE",
        "s",
        "s",
        "p block[0, 0] * factor",
    ]
    commands += [
        "up",
        "p 100 + pid",
        "n",
        "!pid = 5",
        "cl 1",
        f"tbreak {mask}",
        "c",
        "p 200 + pid",
        "c",
        "q",
        "q",
    ]
    done = tilesim("run", "-m", "pdb", script, input="\n".join(commands), cwd=script.parent)
    assert re.findall(r"> \S*script.py\((\d+)\)(rows|scaled)", done.stdout)[:6] == [
        (str(number), name)
        for number, name in [
            (CALL, "rows"),
            (PRODUCT - 1, "scaled"),
            (PRODUCT, "scaled"),
            (CALL, "rows"),
            (CALL + 1, "rows"),
            (mask, "rows"),
        ]
    ]
    assert "([[4.0, 6.0], [5.0, 7.0]], 2)" in done.stdout and re.search(
        r"\b40\.0.*\b101\b.*\b202\b", done.stdout, re.DOTALL
    )
    assert "`pid` is the kernel's, and cannot be changed" in done.stdout
    assert f"script.py:{copy} does nothing when the kernel runs" in done.stderr
    before, _, after = done.stdout.partition("total 442.0\n")
    assert len(re.findall(r"pid \(\d, 0, 0\)", before)) == 3 and after
    assert "[out-of-bounds]" in done.stderr


def test_debugpy_stops_in_a_kernel(script):
    with Editor([sys.executable, "-m", "debugpy.adapter"], is_checked=False) as editor:
        editor.start(
            script, [LAUNCH], module="tilesim", args=["check", str(script)], console="internalConsole"
        )
        assert editor.stopped() == ("breakpoint", LAUNCH)
        editor.set_breakpoints(script, {"line": CALL, "condition": "pid == 2"})
        assert editor.move("continue") == ("breakpoint", CALL)
        assert {"pid", "i", "v", "x"} <= editor.scope("Locals").keys() and editor.value(
            "float(v.sum())"
        ) == "15.0"
        assert editor.move("stepIn")[1] == PRODUCT and editor.frames[1]["line"] == CALL
        assert [editor.move(way)[1] for way in ("stepOut", "next", "next")] == [CALL, CALL + 1, STORE]
        editor.set_breakpoints(script)
        assert editor.run_to_end() == 1 and "total 442.0\n" in editor.printed
