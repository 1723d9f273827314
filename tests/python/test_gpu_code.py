"""What `emit --cuda` prints and refuses. None of this needs a GPU."""

import pytest
from ttir import FILL, FILL_ARGUMENTS, command, kernel

from support import case_path


def emit(folder, text, status=0):
    (path := folder / "kernel.ttir").write_text(text)
    return command("emit", "--cuda", path, *FILL_ARGUMENTS, status=status)


def with_ptx(text, constraints="=r,r"):
    return kernel(
        f'%x = tt.elementwise_inline_asm "{text}" '
        f'{{constraints = "{constraints}", packed_element = 1 : i32, pure = true}} %count : i32 -> i32\n'
        "tt.store %out, %x : !tt.ptr<i32>"
    )


def test_the_code_has_the_names_and_lines_of_the_source():
    code = command("emit", "--cuda", case_path("softmax"))
    assert "tilesim_softmax_kernel(address scores_0, address out_1, u32 width_2" in code
    assert "// line 60" in code
    assert "f32 weights_" in code


def test_arithmetic_ptx_passes_through_without_its_comments(tmp_path):
    code = emit(tmp_path, with_ptx("/* \\22); evil( */ shl.b32 $0, ${1}, 2; // \\22 evil"))
    assert "shl.b32 operand0, operand1, 2;" in code
    assert "evil" not in code


@pytest.mark.parametrize(
    ("text", "constraints", "cause"),
    [
        ("ld.global.b32 $0, [$1];", "=r,r", "cannot reach memory"),
        ("mov.b32 $0, $1;\\22); evil(); asm(\\22", "=r,r", "a character"),
        ("mov.b32 $0, $1; trap;", "=r,r", "`trap` is not supported"),
        ("{ .reg .pred p; @p bra again; }", "=r,r", "`bra` is not supported"),
        ("add.u32 $0, $1, 1; } { bar.sync 0;", "=r,r", "braces"),
        ("mov.b32 $0, $2;", "=r,r", "an operand that it does not have"),
        ("mov.b32 $0, $1;", "=r,m", "constraints"),
        ("mov.b32 $0, $1;", "=r", "constraints"),
    ],
)
def test_other_ptx_is_refused(tmp_path, text, constraints, cause):
    assert cause in emit(tmp_path, with_ptx(text, constraints), status=2)


@pytest.mark.parametrize("symbol", ["system", "__nv_abs(0); evil", "__nv"])
def test_only_libdevice_can_be_called(tmp_path, symbol):
    call = (
        "%x = tt.extern_elementwise %count "
        f'{{libname = "", libpath = "", pure = true, symbol = "{symbol}"}} : (i32) -> i32\n'
        "tt.store %out, %x : !tt.ptr<i32>"
    )
    assert "libdevice" in emit(tmp_path, kernel(call), status=2)


def test_no_text_of_a_kernel_becomes_code(tmp_path):
    body = (
        '%fits = arith.cmpi sgt, %count, %count : i32 loc("evil()"("evil\\0A.py":1:1))\n'
        'tt.assert %fits, "evil" : i1\n'
        'tt.print "evil %s" {hex = false, isSigned = array<i32: 1>} : %count : i32'
    )
    assert "evil" not in emit(tmp_path, kernel(body).replace("@fill", '@"evil()"'))


def test_without_a_gpu_the_error_says_why(tmp_path):
    if "GPU: none" not in command("--version"):
        pytest.skip("this machine has a GPU")
    (path := tmp_path / "kernel.ttir").write_text(FILL)
    shown = command("run", "--gpu", path, *FILL_ARGUMENTS, status=2)
    assert "error[no-gpu]" in shown
    assert "libcuda" in shown or "CUDA" in shown
