"""The command, given files that are damaged, too large or of the wrong kind, or a machine that runs short."""

import os
import re
import resource
import signal
import subprocess
import zipfile

import numpy as np
import pytest
from safetensors.numpy import save_file
from ttir import FILL, FILL_ARGUMENTS, command, edited_case, kernel

from support import COMMAND, ROOT, case_path, clean_environment, recorded_cases, tilesim

DEEP = 100_000
NESTED = {
    "regions": kernel("%c = arith.constant true\n" + "scf.if %c {\n" * DEEP + "}\n" * DEEP),
    "types": kernel("%p = ub.poison : " + "!tt.ptr<" * DEEP + "i32" + ">" * DEEP),
    "attributes": kernel("gpu.barrier {a = " + "[" * DEEP + "]" * DEEP + "}"),
    "constants": kernel("%c = arith.constant dense<" + "[" * DEEP + "1" + "]" * DEEP + "> : tensor<1xi32>"),
    "locations": kernel("gpu.barrier loc(" + '"a"(' * DEEP + "unknown" + ")" * DEEP + ")"),
    "aliases": kernel("gpu.barrier loc(#l0)") + "".join(f"#l{i} = loc(#l{i + 1})\n" for i in range(DEEP)),
    "calls": kernel("tt.call @f0() : () -> ()")
    + "".join(
        f"tt.func private @f{i}() {{\ntt.call @f{i + 1}() : () -> ()\ntt.return\n}}\n" for i in range(DEEP)
    )
    + f"tt.func private @f{DEEP}() {{\ntt.return\n}}",
}


def limited(which, amount):
    def apply():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)  # so that a write fails, as on a full disk
        resource.setrlimit(which, (amount, amount))

    return {"preexec_fn": apply, "restore_signals": False}


@pytest.mark.parametrize("what", NESTED)
def test_deep_nesting_is_refused_within_a_gigabyte(what, tmp_path):
    (path := tmp_path / "deep.ttir").write_text(NESTED[what])
    result = tilesim("run", path, *FILL_ARGUMENTS, **limited(resource.RLIMIT_AS, 10**9))
    assert result.returncode == 2
    assert re.match(r"error\[limit\]: .*more than 200 deep", result.stderr)


def test_every_truncation_of_a_case_is_refused(tmp_path):
    (path := tmp_path / "fill.ttir").write_text(FILL)
    command("run", path, *FILL_ARGUMENTS, "-o", case := tmp_path / "case.safetensors")
    command("run", case)
    for size in reversed(range(case.stat().st_size)):
        os.truncate(case, size)
        assert re.search("is cut short|ends after", command("run", case, status=2))


def test_every_recorded_case_needs_its_last_byte(tmp_path):
    for name in recorded_cases("agrees"):
        (case := tmp_path / "case.safetensors").write_bytes(case_path(name).read_bytes()[:-1])
        assert "is cut short" in command("run", case, status=2)


def test_every_truncation_of_a_module_is_refused(tmp_path):
    text = (ROOT / "tests/fuzz/kernels/branches.ttir").read_text()
    for size in range(text.rindex("}") + 1):
        (path := tmp_path / "cut.ttir").write_text(text[:size])
        assert "cut.ttir:" in command("emit", path, status=2)


def test_a_deep_case_header_is_refused(tmp_path):
    header = b'{"a":' + b"[" * DEEP + b"]" * DEEP + b"}"
    (path := tmp_path / "deep.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    assert "maximum parsing depth" in command("run", path, status=2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--grid", "2147483648"], "a GPU takes 0 to 2147483647"),
        (["--grid", "1,65536"], "a GPU takes 0 to 65535"),
        (["--grid", "-1"], "a GPU takes 0 to"),
        (["--arg", "out=zeros:100000x1000000"], "larger than 64 GiB"),
        (["--arg", "out=zeros:4294967296x4294967296"], "larger than 64 GiB"),
        (["--arg", "count=4294967296"], "a number of type int32"),
    ],
)
def test_a_launch_past_a_limit_is_refused(words, message, tmp_path):
    (path := tmp_path / "fill.ttir").write_text(FILL)
    assert message in command("run", path, *FILL_ARGUMENTS, *words, status=2)


@pytest.mark.parametrize(
    ("name", "message"), [("a.ttir", "larger than 64 MiB"), ("a.safetensors", "weights")]
)
def test_a_huge_file_is_refused_by_its_start(name, message, tmp_path):
    path = tmp_path / name
    save_file({"weight": np.ones(4)}, path) if name.endswith("safetensors") else path.write_text(FILL)
    os.truncate(path, 20 << 30)  # a hole, which takes no room
    result = tilesim("run", path, **limited(resource.RLIMIT_AS, 10**9))
    path.unlink()
    assert result.returncode == 2 and message in result.stderr


@pytest.mark.parametrize("verb", ["run", "check"])
def test_running_out_of_memory_is_an_error(verb, tmp_path):
    (path := tmp_path / "fill.ttir").write_text(FILL)
    words = [verb, path, *FILL_ARGUMENTS, "--arg", "out=zeros:300000000"]
    result = tilesim(*words, **limited(resource.RLIMIT_AS, 10**9))
    assert result.returncode == 2 and "memory" in result.stderr


def write_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.pkl", "")


WRONG_KINDS = {
    "k.ttgir": (
        lambda path: path.write_text(
            "#blocked = #ttg.blocked<{sizePerThread = [1], order = [0]}>\n"
            'module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {\n'
            + kernel("%r = tt.make_range {end = 8 : i32, start = 0 : i32} : tensor<8xi32, #blocked>")
            + "}"
        ),
        "as in a .ttgir file: pass the .ttir",
    ),
    "k.ptx": (
        lambda path: path.write_text("//\n// Generated\n//\n\n.version 8.7\n"),
        "is PTX: pass the .ttir",
    ),
    "k.llir": (
        lambda path: path.write_text("; ModuleID = 'LLVMDialectModule'\n"),
        "is LLVM IR: pass the .ttir",
    ),
    "k.cubin": (lambda path: path.write_bytes(b"\x7fELF\2\1\1" + bytes(50)), "is machine code: pass"),
    "w.safetensors": (
        lambda path: save_file({"weight": np.ones(4)}, path),
        "file of weights does; pass a case",
    ),
    "w.pt": (write_archive, "PyTorch's weights are: pass a case"),
    "x.npy": (lambda path: np.save(path, np.ones(4)), "is a NumPy array: pass"),
    "wide.ttir": (lambda path: path.write_text(FILL, encoding="utf-16"), "which is UTF-8 text"),
    "empty.ttir": (lambda path: path.touch(), "expected Triton IR"),
    "folder": (lambda path: path.mkdir(), "has no cases"),
    "absent.ttir": (lambda path: None, "No such file"),
}


@pytest.mark.parametrize("name", WRONG_KINDS)
def test_a_file_of_the_wrong_kind_is_named(name, tmp_path):
    write, message = WRONG_KINDS[name]
    write(tmp_path / name)
    assert message in command("run", tmp_path / name, status=2)


ENDLESS = kernel(
    """%true = arith.constant true
    %last = scf.while (%step = %count) : (i32) -> i32 {
      scf.condition(%true) %step : i32 loc("spin.py":7:4)
    } do {
    ^bb0(%before: i32):
      tt.print "started" loc("spin.py":7:4)
      %after = arith.addi %before, %count : i32 loc("spin.py":7:4)
      scf.yield %after : i32 loc("spin.py":7:4)
    } loc("spin.py":7:4)"""
)


@pytest.mark.parametrize("verb", ["run", "check"])
def test_timeout_says_where_the_kernel_was(verb, tmp_path):
    (path := tmp_path / "spin.ttir").write_text(re.sub(r"tt.print.*", "", ENDLESS))
    report = command(verb, path, *FILL_ARGUMENTS, "--timeout", "0.05", "--threads", "2", status=1)
    assert "error[timeout]" in report and "spin.py:7:5" in report


def test_timeout_stops_long_work_that_has_no_loop(tmp_path):
    block = "tensor<1024x1024xf32>"
    lines = [f"%d0 = arith.constant dense<0.0> : {block}"]
    lines += [f"%d{i + 1} = tt.dot %d{i}, %d0, %d0 : {block} * {block} -> {block}" for i in range(500)]
    lines += [f"%all = arith.cmpf oeq, %d500, %d0 : {block}", 'tt.assert %all, "" : tensor<1024x1024xi1>']
    (path := tmp_path / "long.ttir").write_text(kernel("\n".join(lines)))
    assert "error[timeout]" in command(
        "run", path, *FILL_ARGUMENTS, "--grid", "1", "--timeout", "0.01", status=1
    )


def test_an_interrupt_leaves_the_old_file(tmp_path):
    (path := tmp_path / "spin.ttir").write_text(ENDLESS)
    (output := tmp_path / "out.safetensors").write_text("old")
    words = [*COMMAND, "run", path, *FILL_ARGUMENTS, "-o", output]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=clean_environment()
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        report = process.communicate()[1]
    assert process.returncode == 130 and b"spin.py:7:5" in report
    assert output.read_text() == "old" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("words", "name"),
    [(["run", "-o"], "out.safetensors"), (["emit", "-o"], "out.ttir"), (["check", "--json"], "out.json")],
)
def test_a_full_disk_leaves_the_old_file(words, name, tmp_path):
    (output := tmp_path / name).write_text("old")
    result = tilesim(*words, output, case_path("add"), **limited(resource.RLIMIT_FSIZE, 10))
    assert result.returncode == 2 and f"cannot write {output}" in result.stderr
    assert output.read_text() == "old" and list(tmp_path.iterdir()) == [output]


def test_a_full_device_is_an_error():
    assert "No space left" in command("check", case_path("add"), "--json", "/dev/full", status=2)


def set_argument(key, value):
    return lambda launch: launch["args"][2].update({key: value})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (set_argument("offset", 1 << 40), "an offset lies outside"),
        (set_argument("offset", -4), "an offset lies outside"),
        (set_argument("buffer", "../elsewhere"), "has no tensor `before/../elsewhere`"),
        (lambda launch: launch["args"].pop(), "lists 3 arguments"),
        (lambda launch: launch["args"][2].pop("buffer"), "no `value` or `buffer`"),
        (lambda launch: launch.update(grid=[1.5, 1, 1]), "three whole numbers"),
    ],
)
def test_a_damaged_launch_is_refused(edit, message, tmp_path):
    assert message in command("run", edited_case(tmp_path, launch=edit), status=2)


def test_a_kernel_reaches_no_memory_but_its_own(tmp_path):
    victim = np.zeros(1, np.int32)
    (path := tmp_path / "reach.ttir").write_text(
        kernel(f"""%address = arith.constant {victim.ctypes.data} : i64
        %place = tt.int_to_ptr %address : i64 -> !tt.ptr<i32>
        tt.store %place, %count : !tt.ptr<i32>""")
    )
    assert "out-of-bounds" in command("run", path, *FILL_ARGUMENTS, status=1)
    assert victim[0] == 0


def test_names_become_neither_paths_nor_escapes(tmp_path):
    def rename(text):
        return text.replace('"out"', r'"../up\1B[2J"').replace("@add_kernel", r'@"../\1B[2J"')

    case, folder = edited_case(tmp_path, ir=rename), tmp_path / "results"
    shown = command("run", case) + command("emit", case) + command("run", case, "-o", folder)
    assert "../up?[2J" in shown and "\x1b" not in shown
    assert sorted(path.name for path in folder.iterdir()) == ["arg2.npy", "left.npy", "right.npy"]
    assert sorted(tmp_path.iterdir()) == [case, folder]
