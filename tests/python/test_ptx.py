"""The machine that runs PTX, on modules written by hand; and inline PTX."""

import json
import re
import signal
import subprocess

import numpy as np
import pytest
import tilesim
import triton
import triton.language as tl
from safetensors.numpy import load_file, save_file
from ttir import command, kernel

from support import COMMAND, ROOT, clean_environment

FORMS = ROOT / "tests" / "approximations" / "forms.safetensors"
# `%t` is the thread, `%b` its program, `%base` the tensor and `%own` the thread's element of it.
MODULE = """
.extern .shared .align 16 .b8 smem[];
{functions}
.visible .entry fill(.param .u64 out, .param .u32 count, .param .u64 scratch, .param .u64 unused)
.reqntid {threads} .reqnctapercluster {blocks} {{
.reg .b32 %t, %b, %r<9>; .reg .b64 %base, %own, %d<3>; .reg .pred %p, %q;
mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; ld.param.u64 %base, [out]; mad.wide.u32 %own, %t, 4, %base;
.loc 1 7 4
{body}
ret; }}
.file 1 "fill.py"
"""
THREADS = np.arange(64)


def write_case(folder, body, functions="", programs=1, threads=64, blocks=1):
    facts = json.dumps({"capability": 90, "shared": 1024, "scratch": 0, "fuses": True})
    arguments = [{"buffer": "out", "offset": 0}, {"value": "0"}]
    metadata = {
        "format": "tilesim-case/1",
        "ir": kernel(""),
        "launch": json.dumps({"grid": [programs, 1, 1], "args": arguments}),
        "only_triton_code": facts
        + "\n"
        + MODULE.format(functions=functions, body=body, threads=threads, blocks=blocks),
    }
    save_file({"before/out": THREADS.astype(np.int32)}, path := folder / "hand.safetensors", metadata)
    return path


def results(folder, *module, options=(), **more):
    command("run", write_case(folder, *module, **more), "-o", folder / "results", "--timeout", "20", *options)
    return np.load(folder / "results" / "out.npy")


def report(folder, *module, status=1, **more):
    return command("run", write_case(folder, *module, **more), "--timeout", "20", status=status)


def test_threads_that_part_meet_again_for_a_shuffle(tmp_path):
    """The odd ones take a detour that lies after the shuffle."""
    body = """
        mov.b32 %r1, %t; and.b32 %r0, %t, 1; setp.eq.u32 %p, %r0, 1; @%p bra odd;
        joined: shfl.sync.bfly.b32 %r2, %r1, 1, 31, -1; st.global.b32 [%own], %r2; ret;
        odd: add.s32 %r1, %r1, 100; sub.s32 %r0, %r0, 1; bra joined;"""
    assert results(tmp_path, body).tolist() == ((THREADS ^ 1) + 100 * (1 - THREADS % 2)).tolist()


def test_each_thread_has_its_own_count_of_a_loop_and_of_calls(tmp_path):
    twice = """.func (.param .b32 result) twice(.param .b32 x) {
        .reg .b32 y, z; .reg .b64 at; ld.param.b32 y, [x]; mov.b64 at, x; ld.param.b32 z, [at];
        add.s32 y, y, z; st.param.b32 [result], y; ret; }"""
    body = """
        mov.b32 %r0, 1; rem.u32 %r1, %t, 5;
        top: setp.eq.u32 %p, %r1, 0; @%p bra done;
        { .param .b32 x; .param .b32 y; st.param.b32 [x], %r0; call (y), twice, (x); ld.param.b32 %r0, [y]; }
        sub.u32 %r1, %r1, 1; bra top;
        done: st.global.b32 [%own], %r0;"""
    assert results(tmp_path, body, twice).tolist() == (2 ** (THREADS % 5)).tolist()


@pytest.mark.parametrize(
    ("wait", "has_come"), [("cp.async.wait_group 0;", True), ("cp.async.wait_group 1;", False)]
)
def test_a_copy_happens_at_its_wait(tmp_path, wait, has_come):
    body = f"""
        mad.lo.u32 %r0, %t, 4, smem; cp.async.ca.shared.global [%r0], [%own], 4; cp.async.commit_group;
        {wait} ld.shared.b32 %r1, [%r0]; st.global.b32 [%own], %r1;"""
    assert (results(tmp_path, body) == (THREADS if has_come else -1)).all()


MBARRIER = """
    setp.eq.u32 %p, %t, 0; @%p mbarrier.init.shared.b64 [smem], {arrivals}; bar.sync 0;
    shr.u32 %r0, %t, 5;
    wait: mbarrier.try_wait.parity.shared.b64 %q, [smem], %r0; @!%q bra wait;
    atom.shared.inc.u32 %r1, [smem+8], 1000; mbarrier.arrive.shared.b64 _, [smem];
    st.global.b32 [%own], %r1;"""


def test_one_warp_passes_an_mbarrier_at_which_another_waits(tmp_path):
    order = results(tmp_path, MBARRIER.format(arrivals=32))
    assert order[:32].tolist() == list(range(31, 63))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (MBARRIER.format(arrivals=33), "lacks 1 of 33 arrivals"),
        ("shr.u32 %r0, %t, 5; bar.sync %r0, 64;", "for barrier 1, which 1 warps have reached"),
        (
            "spin: ld.volatile.global.b32 %r0, [%base]; setp.eq.u32 %p, %r0, 0; @%p bra spin;",
            "waits for another",
        ),
    ],
)
def test_a_deadlock_is_a_report(tmp_path, body, words):
    shown = report(tmp_path, body, programs=3)
    assert "error[deadlock]" in shown and words in shown and "fill.py:7:5" in shown


@pytest.mark.parametrize("threads", ["1", "3"])
def test_programs_may_wait_for_later_ones(tmp_path, threads):
    body = """
        setp.eq.u32 %p, %t, 0; @%p red.global.add.u32 [%base], 1;
        spin: ld.acquire.gpu.global.b32 %r0, [%base]; setp.lt.u32 %q, %r0, 100; @%q bra spin;"""
    assert results(tmp_path, body, programs=100, options=["--threads", threads])[0] == 100


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "st.global.b32 [%own+4], 0;",
            "in thread 63.*\n.*byte 256 of the nearest tensor, `out`, which has 256",
        ),
        ("atom.global.add.u32 %r0, [%base+-4], 1;", "atomic update of memory that belongs to no tensor"),
        ("ld.global.v2.b32 {%r0, %r1}, [%own];", "not a multiple of 8"),
        ("ld.shared.b32 %r0, [smem+1024];", "shared memory outside the 1024 bytes"),
        (".local .b32 one; st.local.b32 [one+4], 0;", "local memory outside the 4 bytes"),
        ("mbarrier.arrive.shared.b64 _, [smem];", "not initialized"),
        ("trap;", "reached `trap`"),
    ],
)
def test_a_fault_is_reported_at_its_source_line(tmp_path, body, words):
    shown = report(tmp_path, body)
    assert re.search(words, shown) and "fill.py:7:5 in fill, program (0, 0, 0)" in shown


# Each block has its number in shared memory. `%r2` is that word's address in the next block of the cluster.
CLUSTER = """
    mov.u32 %r0, %cluster_ctarank; st.shared.b32 [smem+16], %b; mbarrier.init.shared.b64 [smem], 64;
    add.u32 %r1, %r0, 1; rem.u32 %r1, %r1, %cluster_nctarank; mapa.shared::cluster.u32 %r2, smem+16, %r1;
    mad.wide.u32 %d0, %b, 4, %base;"""
MEET = "barrier.cluster.arrive; barrier.cluster.wait;"
FETCH = "ld.shared::cluster.b32 %r3, [%r2]; st.global.b32 [%d0], %r3;"


def test_blocks_of_a_cluster_read_each_others_shared_memory(tmp_path):
    out = results(tmp_path, CLUSTER + MEET + FETCH + MEET, blocks=4, programs=2)
    assert out[:9].tolist() == [1, 2, 3, 0, 5, 6, 7, 4, 8]


@pytest.mark.parametrize(
    ("wait", "expected"),
    [("wait: mbarrier.try_wait.parity.shared.b64 %q, [smem], 0; @!%q bra wait;", [1, 0]), ("", [0, 1])],
)
def test_an_asynchronous_store_lands_at_its_wait(tmp_path, wait, expected):
    body = f"""{CLUSTER} {MEET} mbarrier.arrive.expect_tx.shared.b64 _, [smem], 4;
        st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r2], %b, [%r2+-16]; {MEET}
        {wait} ld.shared.b32 %r3, [smem+16]; st.global.b32 [%d0], %r3; {MEET}"""
    assert results(tmp_path, body, blocks=2)[:2].tolist() == expected


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (MEET + FETCH, "load from the shared memory of a thread block that has ended"),
        ("mapa.shared::cluster.u32 %r2, smem, 2;" + FETCH, "shared memory outside the 1024 bytes"),
        (
            f"setp.eq.u32 %p, %r0, 1; wait: @%p mbarrier.try_wait.parity.shared.b64 %q, [smem], 0; {MEET}",
            "thread 0 of block 0 waits at `barrier.cluster.wait` for the rest of its cluster",
        ),
    ],
)
def test_a_fault_in_a_cluster_is_a_report(tmp_path, body, words):
    assert words in report(tmp_path, CLUSTER + body, blocks=2)


def test_a_cluster_has_at_most_16_blocks_in_a_row(tmp_path):
    for blocks in ("17", "2, 2"):
        assert "1 to 16 thread blocks" in report(tmp_path, "", blocks=blocks, status=2)


# Both factors lie in the first 128 bytes of shared memory.
PRODUCT = """wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, 64, 64, 0, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned;"""


@pytest.mark.parametrize(
    ("early", "shown"),
    [
        ("st.shared.b32 [smem+124], 0;", "this overwrites shared memory that a `wgmma`"),
        ("cp.async.ca.shared.global [smem], [%base], 4;", "this overwrites"),
        ("mov.b32 %r4, %r3; st.global.b32 [%base], %r4;", "this uses the result of a `wgmma`"),
    ],
)
def test_a_missing_wait_for_a_wgmma_is_a_report(tmp_path, early, shown):
    def after(middle, status=0):
        return report(
            tmp_path, f"{PRODUCT} {middle} wgmma.wait_group.sync.aligned 0;", threads=128, status=status
        )

    assert f"error[race]: {shown}" in after("wgmma.wait_group.sync.aligned 1;" + early, status=1)
    assert "race" not in after("wgmma.wait_group.sync.aligned 0;" + early)
    assert "race" not in after("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" + early)
    assert "race" not in after("st.shared.b32 [smem+128], 0; mov.b32 %r4, %r3;")


def test_a_parameter_can_be_read_through_a_short_address(tmp_path):
    body = "mov.b32 %r0, out; ld.param.b64 %d0, [%r0]; st.global.b32 [%d0], 77;"
    assert results(tmp_path, body)[0] == 77


def test_a_load_out_of_bounds_warns_and_reads_zero(tmp_path):
    body = "ld.global.b32 %r0, [%own+4]; st.global.b32 [%own], %r0;"
    assert "warning[out-of-bounds]" in report(tmp_path, body, status=0)
    assert results(tmp_path, body).tolist() == [*range(1, 64), 0]


@pytest.mark.parametrize(
    ("body", "functions", "words"),
    [
        ("tcgen05.fence::before_thread_sync;", "", "no tensor memory"),
        ("multimem.st.b32 [%own], 1;", "", "`multimem.st.b32` is not supported"),
        ("add.s32.sideways %r0, %t, %t;", "", "`.sideways` is not understood"),
        ("add.s32 %r0, %t, %r9;", "", "`%r9` has no value"),
        ("call again;", ".func again() { call again; }", "calls itself"),
        (".local .b8 large[600000];", "", "more than 512 KiB"),
        ("{" * 100 + "}" * 100, "", "more than 64 scopes"),
    ],
)
def test_what_the_model_lacks_is_refused_by_name(tmp_path, body, functions, words):
    assert words in report(tmp_path, body, functions, status=2)


def test_an_endless_loop_times_out_or_is_interrupted(tmp_path):
    printing = (
        ".extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a); .global .b8 text[3] = {33, 10};"
    )
    body = """{ .param .b64 f; .param .b32 r; st.param.b64 [f], text; call (r), vprintf, (f, f); }
        again: bra again;"""
    case = write_case(tmp_path, body, printing, programs=4)
    assert "error[timeout]" in command("run", case, "--timeout", "0.1", status=1)
    child = subprocess.Popen(
        ["stdbuf", "-oL", *COMMAND, "run", case],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=clean_environment(),
    )
    assert child.stdout.readline() == "!\n"
    child.send_signal(signal.SIGINT)
    assert "fill.py:7:5" in child.communicate(timeout=20)[1] and child.returncode == 130


@pytest.mark.parametrize("disabled", ["prefetch", "avx512", "avx2", "all"])
def test_each_form_gives_the_bits_of_an_h100(tmp_path, disabled):
    command("run", FORMS, "--disable", disabled, "-o", tmp_path)
    recorded = load_file(FORMS)
    wrong = np.load(tmp_path / "out.npy") != recorded["after/out"].reshape(-1, 128)
    wrong[:, recorded["before/source"][:128] == -1] = False  # a NaN whose payload some conversions keep
    forms = FORMS.with_suffix(".txt").read_text().splitlines()
    # The model fuses only a product whose register is written once, as a compiler's are.
    assert [form for form, row in zip(forms, wrong, strict=True) if row.any()] == [
        "mul.f64 d1, d1, d2; add.f64 d, d3, d1;"
    ]


# Inline PTX


@triton.jit
def with_ptx(source, out, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr):
    index = tl.arange(0, 4)
    operand = tl.load(source + index)
    tl.store(out + index, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [operand], tl.int32, False, 1))


def inline(text, operands, dtype=np.int32, constraints="=r,r"):
    with_ptx[(1,)](np.array(operands, dtype), out := np.zeros(4, np.int32), text, constraints)
    return out.view(np.uint32).tolist()


PAIR = "{{ .reg .b{} pair; {}; cvt.u32.u{} $0, pair; }}"


@pytest.mark.parametrize(
    ("text", "operands", "expected"),
    [
        (
            PAIR.format(8, "cvt.rn.satfinite.e2m1x2.f32 pair, 1.0, $1", 8),
            [6, -100, 0.75, 2.5],
            [0x27, 0x2F, 0x22, 0x24],
        ),
        (
            PAIR.format(16, "cvt.rp.satfinite.ue8m0x2.f32 pair, 0.0, $1", 16),
            [1, 1.5, 0.25, np.inf],
            [127, 128, 125, 254],
        ),
        (
            PAIR.format(16, "cvt.rn.satfinite.e3m2x2.f32 pair, 0.0, $1", 16),
            [1, -28, 99, 0.0625],
            [12, 63, 31, 1],
        ),
        (
            "cvt.rs.bf16x2.f32 $0, 0.0, $1, 0xc000;",
            [1, 1 + 2**-9, 1 + 2**-10, -1 - 2**-8],
            [0x3F80, 0x3F81, 0x3F80, 0xBF81],
        ),
        ("cvt.rna.satfinite.tf32.f32 $0, $1;", [3.4028e38, 1, 0, 2], [0x7F7FE000, 0x3F800000, 0, 0x40000000]),
        ("div.approx.f32 $0, $1, $1;", [2e38, 1, 2, 4], [0, *[0x3F800000] * 3]),
    ],
)
def test_conversions_follow_the_manual(text, operands, expected):
    assert inline(text, operands, np.float32) == expected


def test_an_inner_scope_hides_a_register():
    text = "{ .reg .b32 t; mov.b32 t, $1; { .reg .b32 t; mov.b32 t, 9; } mov.b32 $0, t; }"
    assert inline(text, [1, 2, 3, 4]) == [1, 2, 3, 4]


def test_each_lane_takes_its_own_branches():
    text = """{ .reg .pred p; mov.b32 $0, 0; top${:uid}: add.s32 $0, $0, $1; setp.lt.s32 p, $0, 10;
        @p bra top${:uid}; }"""
    assert inline(text, [1, 3, 7, 20]) == [10, 12, 14, 20]


def test_a_tied_operand_starts_in_its_result():
    assert inline("add.s32 $0, $0, 5;", [1, 2, 3, 4], constraints="=r,0") == [6, 7, 8, 9]


def test_ptx_that_sees_threads_runs_on_the_model_and_is_not_checked():
    text = "shfl.sync.bfly.b32 $0, $1, 1, 31, -1;"
    assert inline(text, [1, 2, 3, 4]) == [2, 1, 4, 3]
    tilesim.enable("check")
    with pytest.raises(tilesim.Error, match=r"`shfl\.sync\.bfly\.b32` depends on threads"):
        inline(text, [1, 2, 3, 4])
    with pytest.raises(tilesim.Error, match="cannot reach memory"):
        inline("ld.global.b32 $0, [$1];", [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("add.s32 $0, $1;", "too few operands"),
        ("mov.b32 $0, %nothing;", "`%nothing` has no value"),
        ("vadd.u32.u32.u32 $0, $1, $1;", "`vadd.u32.u32.u32` is not supported"),
        ("{ .reg .pred p; setp.eq.s32 p, $1, 3; @p trap; }", "reached `trap`"),
        ("again: bra again;", "timeout"),
    ],
)
def test_inline_ptx_fails_at_its_line(text, cause):
    tilesim.enable(timeout=0.5)
    with pytest.raises(tilesim.Error, match=cause) as failure:
        inline(text, [1, 2, 3, 4])
    assert "tl.inline_asm_elementwise(TEXT" in str(failure.value)
