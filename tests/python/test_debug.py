"""The debugger's commands, given as options to launches in this process."""

import re

import numpy as np
import pytest
import tilesim
import triton
import triton.language as tl

from support import case_path, write_script
from support import tilesim as command


@triton.jit
def double_and_shift(a, k):
    doubled = a * 2
    return doubled + k, doubled


@triton.jit
def at_least(a, k):
    if k > 100:
        return a
    raised = a + k
    return raised


@triton.jit
def tour(x, out, n, BLOCK: tl.constexpr):
    pid = tl.program_id(0)
    i = pid * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(
        x + i,  # a comment with ( and '
        mask=i < n,
        other=-1.0,
    )
    same = v.to(tl.float32)
    total = tl.zeros([BLOCK], tl.float32)
    last = v
    for k in range(3):
        step = same * k
        total += step
        last = step
    for down in range(4, 0, -2):
        total += down
    shifted, doubled = double_and_shift(total, n)
    low, high = pid - 1, pid + 1
    low, high = high, low
    if pid == 1:
        shifted = shifted + 1000
    else:
        low = pid
    final = at_least(shifted, n)
    pointers = out + i
    tl.store(pointers, final + doubled + last + low + high, mask=i < n)


@triton.jit
def unmasked(x, out, n):
    i = tl.arange(0, 8)
    v = tl.load(x + i, mask=i < n)
    print("once")
    breakpoint()
    tl.store(out + i, tl.where(i < n, v, 0.0))


@triton.jit
def pick(x, y, order, out):
    i = tl.arange(0, 4)
    chosen = tl.where(i < 2, tl.load(x + tl.load(order + i)), tl.load(y + i))
    tl.atomic_add(out + i, chosen)
    tl.store(out + 4 + tl.program_id(0), tl.max(chosen, 0))


@triton.jit
def wait_for_next(flags):
    pid = tl.program_id(0)
    while tl.atomic_add(flags + pid + 1, 0) == 0:
        pass
    tl.atomic_xchg(flags + pid, 1)


def line_of(kernel, text):
    (offset,) = [i for i, line in enumerate(kernel.raw_src) if text in line]
    first = kernel.fn.__code__.co_firstlineno
    return first + offset


def launch_tour():
    out = np.zeros(10, np.float32)
    tour[(3,)](np.arange(10, dtype=np.float32), out, 10, BLOCK=4)
    return out


@pytest.fixture
def debug(capfd):
    """Returns the answer to each command. What the sanitizer reports is in `debug.reports`."""

    def run(launch, *commands):
        tilesim.enable("debug", execute="\n".join(commands))
        run.result = launch()
        printed, run.reports = capfd.readouterr()
        answers = [part.partition("\n")[2] for part in printed.split("(tilesim) ")[1:]]
        assert len(answers) == len(commands)
        return answers

    return run


def values(answer):
    body = answer.partition(" = ")[2] or answer.partition("\n")[2]
    return [float(word) for word in re.findall(r"-?(?:\d[\d.e-]*|inf|nan)", body)]


def statement(answer):
    return re.search(r"-> +\d+ +(.*)", answer)[1]


AT_STORE = f"break {line_of(tour, 'tl.store')}"


@pytest.mark.parametrize("pid", [0, 1])
def test_every_kind_of_assignment_has_its_value(debug, pid):
    v = np.arange(4.0) + 4 * pid
    total = 3 * v + 6
    shifted = 2 * total + 10 + 1000 * pid
    expected = {"same": v, "total": total, "last": 2 * v, "doubled": 2 * total, "shifted": shifted}
    expected |= {"final": shifted + 10, "low": [2 * pid], "high": [pid - 1], "BLOCK": [4]}
    answers = debug(launch_tour, f"{AT_STORE} program {pid}", "c", *(f"p {name}" for name in expected))
    assert dict(zip(expected, map(values, answers[2:]), strict=True)) == {
        k: list(v) for k, v in expected.items()
    }


@triton.jit
def flagged(out, FLAG: tl.constexpr, SIZE: tl.constexpr):
    a, b, c, d = tl.load(out), tl.load(out + 1), tl.load(out + 2), tl.load(out + 3)
    if FLAG:
        a = d
    else:
        b = d
    if SIZE > 2:
        c = d
    tl.store(out, a + b + c)


@pytest.mark.parametrize(("flag", "expected"), [(True, [[3], [1]]), (False, [[0], [3]])])
def test_copies_under_constant_conditions_are_right_or_unknown(debug, flag, expected):
    answers = debug(lambda: flagged[(1,)](np.arange(4), flag, 4), "next", "p a", "p b", "p c")
    assert list(map(values, answers[1:3])) == expected and "does not say" in answers[3]


@triton.jit
def staged(value, STAGE: tl.constexpr, shape, kind):
    HALF: tl.constexpr = STAGE / 2
    for turn in tl.static_range(2):
        value += turn
    return value + HALF


@triton.jit
def stages(out, STAGE: tl.constexpr, OTHER: tl.constexpr):
    NEXT: tl.constexpr = STAGE + 1
    tl.store(out, staged(staged(tl.load(out), 4 - STAGE, (2, 4), tl.float16), NEXT, None, 'a "b"'))


def test_each_call_has_its_own_constants(debug):
    commands = ["p NEXT", "break staged", "c", "locals", "p turn", "p OTHER", "c", "locals"]
    answers = debug(lambda: stages[(1,)](np.ones(1, np.float32), 3, 7), *commands)
    assert (
        answers[0] == "NEXT: constexpr = 4\n"
        and answers[4].startswith("error")
        and answers[5].startswith("error")
    )
    first, second = (dict(re.findall(r"(\w+): constexpr = (.*)", answers[i])) for i in (3, 7))
    assert first == {"STAGE": "1", "shape": "(2, 4)", "kind": "fp16", "HALF": "0.5"}
    assert second == {"STAGE": "4", "shape": "None", "kind": 'a "b"', "HALF": "2.0"}


def test_loop_variables(debug):
    inside, downwards = line_of(tour, "total += step"), line_of(tour, "total += down")
    answers = debug(
        launch_tour,
        f"b {inside} if k == 2",
        f"b {downwards}",
        "c",
        "p last",
        "p total",
        "c",
        "p down",
        "c",
        "p down",
    )
    assert [values(answers[i]) for i in (3, 4, 6, 8)] == [[0, 1, 2, 3], [0, 1, 2, 3], [4], [2]]


def test_next_visits_each_statement_and_back_retraces_steps(debug):
    answers = debug(launch_tour, *["next"] * 15)
    assert [statement(answer).split()[0] for answer in answers] == (
        ["i", "v", "total", "for", *["step", "total"] * 3, "for", "total", "total", "shifted,", "low,"]
    )
    answers = debug(launch_tour, *["step"] * 30, *["back"] * 29)
    assert list(map(statement, answers[30:])) == list(map(statement, answers[28::-1]))


def test_calls(debug):
    commands = ["break double_and_shift", "c", "bt", "p k", "p pid", "up", "p pid", "down", "finish"]
    answers = debug(launch_tour, *commands, "b at_least", "c", "n", "finish")
    assert re.findall(r"#\d (\w+)", answers[2]) == ["double_and_shift", "tour"]
    assert values(answers[3]) == [10] and "no variable `pid`" in answers[4] and values(answers[6]) == [0]
    assert [statement(answers[i]) for i in (7, 8, 11, 12)] == [
        "doubled = a * 2",
        "low, high = pid - 1, pid + 1",
        "raised = a + k",
        "pointers = out + i",
    ]


def test_going_back_restores_memory_and_the_result_is_unchanged(debug):
    expected = launch_tour()
    answers = debug(
        launch_tour, "program 2", "p out", "why out[9]", "p out", "program 1", "p out", "back", "p out"
    )
    assert values(answers[1]) == values(answers[3]) == [*expected[:8], 0, 0]
    assert values(answers[5]) == [*expected[:4], *[0] * 6] and values(answers[7]) == [0] * 10
    assert np.array_equal(debug.result, expected)


def test_finish_goes_to_the_end_of_the_program_and_of_the_launch(debug):
    answers = debug(launch_tour, "finish", "p final", "finish", "p out[-1]", "p final", "back")
    assert "has finished" in answers[0] and values(answers[1]) == [32, 38, 44, 50]
    assert "is over" in answers[2] and values(answers[3]) == [debug.result[-1]] and "is over" in answers[4]
    assert "program (2, 0, 0)" in answers[5] and statement(answers[5]).startswith("tl.store")


def test_masks_and_pointers_are_shown(debug):
    answers = debug(launch_tour, f"{AT_STORE} program 2", "c", "v", "pointers[:2]", "locals")
    assert "2 masked off" in answers[2] and "[   8.0,    9.0, (-1.0), (-1.0)]" in answers[2]
    assert answers[3] == "pointers[:2]: *float32[2]\n[out[8], out[9]]\n"
    assert "i: int32[4] = 8, 9, 10, 11\n" in answers[4] and "step" not in answers[4]


def test_stepi_shows_ops_and_their_values(debug):
    answers = debug(launch_tour, f"{AT_STORE} program 2", "c", "back", "stepi", "p %pointers[1]")
    assert "tt.addptr %pointers" in answers[3] and answers[4].endswith(" = out[0]\n")


EXPRESSIONS = [
    "x[1]",
    "x[-1, ::-2]",
    "x[..., 2]",
    "x[1:, 5:1:-1]",
    "x[:99, -99:2]",
    "x[2][3]",
    "x[0] * 2 - x[1] / 4",
]
EXPRESSIONS += [
    "x // 4 % 3",
    "(x > 3) & (x <= 9)",
    "abs(-x[1, 1 + 1])",
    "sum(x[:, ::3])",
    "max(x) - min(x)",
    "x[2:1]",
]


def test_expressions_agree_with_numpy(debug, tmp_path):
    x = (np.arange(48, dtype=np.float32) - 5).reshape(8, 6).T[::2]
    commands = [f"save {expression} {tmp_path}/{i}.npy" for i, expression in enumerate(EXPRESSIONS)]
    debug(lambda: unmasked[(1,)](x, np.zeros(8, np.float32), 0), *commands)
    for i, expression in enumerate(EXPRESSIONS):
        expected = eval(expression, {"x": x, "sum": np.sum, "max": np.max, "min": np.min})
        assert np.array_equal(np.load(tmp_path / f"{i}.npy"), expected), expression


BAD_COMMANDS = {
    "frobnicate": "no command `frobnicate`",
    "print": "expected a name",
    "print x[10]": "outside axis 0",
    "print x[1, 2]": "too many indices",
    "print x[::0]": "cannot be 0",
    "print x[1": "expected `]`",
    "print x[0.5]": "whole number",
    "print x + x[:2]": "differ in shape",
    "print 1 // 0": "no 64-bit integer",
    "print " + "(" * 1000: "nests",
    "print final": "has no value here",
    "print exp(x)": "no function `exp`",
    "why x": "one element",
    "watch": "wants elements",
    "watch n": "tensor arguments",
    "break a b": "is not LINE",
    "break 3 program x": "a program is",
    "program 3": "no program (3, 0, 0)",
    "step -1": "not a positive",
    "back": "start of the launch",
    "delete 9": "no breakpoint or watchpoint 9",
    "up": "outermost",
    "list 99999": "has no line",
    "save x": "wants a value and a file",
    "save x /dev/null/x.npy": "/dev/null/x.npy",
    "p \033[2J": "?[2J",
}


def test_bad_commands_are_explained(debug):
    for answer, message in zip(debug(launch_tour, *BAD_COMMANDS), BAD_COMMANDS.values(), strict=True):
        assert answer.startswith("error: ") and message in answer


def test_breakpoint_call_and_finding(debug):
    def launch():
        unmasked[(1,)](np.ones(5, np.float32), np.zeros(6, np.float32), 5)

    answers = debug(launch, "c", "p v", "c", "p i[6:]", "p out[0]", "back 3", "c", "next", "finish")
    assert "calls breakpoint()" in answers[0] and "[1.0, 1.0, 1.0, 1.0, 1.0,   ?,   ?,   ?]" in answers[1]
    assert statement(answers[2]).startswith("tl.store") and "error[out-of-bounds]" in debug.reports
    assert values(answers[3]) == [6, 7] and values(answers[4]) == [0]
    assert statement(answers[6]) == "breakpoint()" and "".join(answers).count(") once") == 1


def test_breakpoint_call_does_nothing_elsewhere_but_survives_in_a_case(tmp_path):
    out = np.zeros(8, np.float32)
    tilesim.enable("record", output=tmp_path)
    unmasked[(1,)](np.ones(8, np.float32), out, 8)
    (case,) = tmp_path.iterdir()
    done = command("debug", case, input="continue\nprint sum(v)\n")
    assert out.all() and "calls breakpoint()" in done.stdout and "sum(v): float64 = 8.0" in done.stdout


def test_traps_wait_for_later_launches(debug):
    def launch():
        launch_tour()
        wait_for_next[(1,)](np.array([0, 1], np.int32))
        launch_tour()

    answers = debug(
        launch, "watch flags", "watch out[4:] if pid == 2", "c", "c", "c", "delete 1", "break", "c"
    )
    assert (
        "waiting for a launch" in answers[0]
        and "out[8] was 0.0" in answers[2]
        and "of 2 watched" in answers[2]
    )
    assert "flags[1] was 1 and is now 1" in answers[3] and "flags[0] was 0 and is now 1" in answers[4]
    assert "flags" not in answers[6] and "out[8]" in answers[7]


def test_why_follows_only_what_was_chosen(debug):
    def launch():
        x, y = np.arange(10, 14, dtype=np.float32), np.array([0, 0, 50, 7], np.float32)
        pick[(3,)](x, y, np.array([3, 2, 1, 0], np.int32), np.zeros(8, np.float32))

    answers = debug(launch, "why out[1]", "why out[3]", "why out[5]", "why out[7]", "n 2", "why chosen[0]")
    assert "will be 36.0, updated by program (2, 0, 0)" in answers[0] and "last of 3 writes" in answers[0]
    assert re.findall(r"reads (.*)", answers[0]) == ["x[2] = 12.0", "order[1] = 2"]
    assert re.findall(r"reads (.*)", answers[1]) == ["y[3] = 7.0"]
    assert "chosen[2] = 50.0" in answers[2] and "no program writes it" in answers[3]
    assert "reads x[3] = 13.0" in answers[5]


def test_goto_finds_the_last_write_from_either_side(debug):
    def launch():
        x, y = np.arange(10, 14, dtype=np.float32), np.zeros(4, np.float32)
        pick[(3,)](x, y, np.array([3, 2, 1, 0], np.int32), np.zeros(8, np.float32))

    answers = debug(launch, "goto out[1]", "p out[1]", "goto out[4]", "p out[1]", "goto out[7]", "goto out")
    assert "program (2, 0, 0)" in answers[0] and "last of 3 writes" in answers[0]
    assert statement(answers[0]).startswith("tl.atomic_add") and values(answers[1]) == [36]
    assert statement(answers[2]).startswith("tl.store") and values(answers[3]) == [12]
    assert "no program of this launch writes" in answers[4] and "one element" in answers[5]


def test_reverse_continue_retraces_the_hits(debug):
    inside = line_of(tour, "total += step")
    commands = [
        f"b {inside} program 1 if k > 0",
        "watch out[1]",
        "program 2",
        "rc",
        "p k",
        "rc",
        "p k",
        "rc",
        "rc",
    ]
    answers = debug(launch_tour, *commands, "delete", "finish", "finish", "watch out[5]", "rc", "p out[9]")
    assert answers[3].startswith("Breakpoint 1, ") and [values(answers[i]) for i in (4, 6)] == [[2], [1]]
    assert answers[7].startswith("Watchpoint 2: out[1] was 0.0") and statement(answers[8]).startswith("pid =")
    assert "program (1, 0, 0)" in answers[13] and values(answers[14]) == [0]


def test_earlier_launches_just_run(capfd):
    tilesim.enable("debug", kernel="wait_for_next", launch=3, execute="print flags")
    for number in range(1, 4):
        launch_tour()
        wait_for_next[(1,)](np.array([0, number], np.int32))
    printed = capfd.readouterr().out
    assert printed.count("program (0, 0, 0)") == 1 and printed.endswith("[0, 3]\n")
    done = command("debug", "--launch", 2, case_path("add"))
    assert done.returncode == 2 and "--launch 2 was not reached: there was 1" in done.stderr


def test_why_crosses_loops_and_dots():
    story = command("debug", case_path("matmul_descriptor"), input="why out[3, 17]\n").stdout
    assert "reads a[3, 0:200]" in story and "reads b[17, 0:200]" in story


def test_stepping_stays_with_a_program_that_waits(debug):
    flags = np.array([0, 0, 1], np.int32)
    answers = debug(lambda: wait_for_next[(2,)](flags), "n", "n", "p pid", "p flags")
    assert "atomic_xchg" in answers[1] and values(answers[2]) == [0] and values(answers[3]) == [0, 1, 1]


def test_a_deadlock_can_be_inspected(capfd):
    tilesim.enable("debug", execute="continue\nprint pid")
    with pytest.raises(tilesim.KernelError, match="deadlock"):
        wait_for_next[(1,)](np.zeros(2, np.int32))
    assert "pid: int32 = 0" in capfd.readouterr().out


def test_quit_ends_a_script_quietly(tmp_path):
    script = """
        @triton.jit
        def fill(out):
            tl.store(out, 1)

        fill[(1,)](np.zeros(1))
        print("unreachable")
    """
    done = command("debug", write_script(tmp_path, script), input="quit\n")
    assert (done.returncode, done.stderr.count("error")) == (0, 0) and done.stdout.endswith("quit\n")


def test_bare_ir(tmp_path):
    path = tmp_path / "fill.ttir"
    path.write_text(
        "tt.func public @fill(%out: !tt.ptr<i32>) {\n"
        "  %id = tt.get_program_id x : i32\n"
        "  %at = tt.addptr %out, %id : !tt.ptr<i32>, i32\n"
        "  tt.store %at, %id : !tt.ptr<i32>\n"
        "  tt.return\n}\n"
    )
    words = ["debug", path, "--grid", 3, "--arg", "out=zeros:3"]
    done = command(*words, input="break 4 if %id == 2\nbreak 99\nc\np %at\nc\np out\n")
    assert (
        "has no code at" in done.stdout
        and "%at: *int32 = out[2]" in done.stdout
        and "[0, 1, 2]" in done.stdout
    )


@triton.jit
def group_sum(x, out, group, turns):
    total = 0.0
    for g in range(turns):
        head = g * 2 + group
        total += tl.sum(tl.load(x + head * 4 + tl.arange(0, 4)))
    tl.store(out, total)


def sum_heads(turns):
    x = np.arange(1024, dtype=np.float32).reshape(256, 4)
    return lambda: group_sum[(1,)](x, np.zeros(1, np.float32), 3, turns)


def test_why_follows_every_turn_of_a_loop(debug):
    (few,) = debug(sum_heads(2), "why out[0]")
    assert "reads x[{3, 5}, 0:4]" in few and "head = 3, 5 over 2 turns" in few
    (many,) = debug(sum_heads(20), "why out[0]")
    assert "reads 80 elements within x[3:42, 0:4]" in many
    assert "head = 3, 5, 7, 9, 11, 13, 15, ..., 41 over 20 turns" in many


def test_history_lists_an_elements_values_in_order(debug):
    at_end = f"break {line_of(group_sum, 'tl.store')}"
    line = line_of(group_sum, "total +=")
    answers = debug(sum_heads(3), at_end, "c", "history total", "history x[0, 0]")
    assert re.findall(rf"line {line}: (.*)", answers[2]) == ["54.0", "140.0", "258.0"]
    assert "wants one element of a variable" in answers[3]
    long = debug(sum_heads(100), at_end, "c", "history total")[2]
    assert long.count(f"line {line}:") <= 64 and re.search(r"\.\.\. 3[67] more", long)


def test_history_follows_copies(debug):
    answers = debug(launch_tour, AT_STORE, "c", "history last[1]", "history same[1]")
    assert [re.findall(r"line \d+: (.*)", answer) for answer in answers[2:]] == [
        ["1.0", "0.0", "1.0", "2.0"],
        ["1.0"],
    ]


@triton.jit
def gram(x, out, SIDE: tl.constexpr):
    index = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)
    block = tl.load(x + index)
    tl.store(out + index, block)


def test_other_expressions_are_python(debug):
    def launch():
        x = np.arange(4, dtype=np.float32).reshape(2, 2)
        expected, block = torch.tensor(x.T @ x, dtype=torch.bfloat16, device="cuda"), "hidden"
        gram[(1,)](x, np.zeros_like(x), 2)
        return expected, block

    torch = pytest.importorskip("torch")
    expressions = ["block.T @ block", "np.abs(block.T @ x - expected).max()", "[SIDE * n for n in range(2)]"]
    wrong = ["block.nothing", "__import__('sys').exit()", "block @"]
    commands = (f"print {expression}" for expression in expressions + wrong)
    answers = debug(launch, f"break {line_of(gram, 'tl.store')}", "c", *commands)[2:]
    assert answers[0] == "block.T @ block: float32[2, 2]\n[[ 4.,  6.],\n [ 6., 10.]]\n"
    assert answers[1].endswith(" = 0.0\n") and answers[2].endswith(" = [0, 2]\n")
    for answer, error in zip(answers[3:], ["AttributeError", "SystemExit", "SyntaxError"], strict=True):
        assert answer.startswith("error: ") and f"as Python: {error}" in answer


def test_conditions_and_save_take_python_too(debug, tmp_path):
    commands = [
        f"{AT_STORE} if np.median(v) == 5.5",
        "c",
        f"save v[:, None] {tmp_path}/v.npy",
        "p launch_tour().size",
    ]
    answers = debug(launch_tour, *commands)
    assert "program (1, 0, 0)" in answers[1] and np.load(tmp_path / "v.npy").tolist() == [[4], [5], [6], [7]]
    assert answers[3] == "launch_tour().size = 10\n"
    assert "= (9, 781)" in command("debug", case_path("softmax"), input="print scores.shape\n").stdout
