"""Answers the checker's questions about a kernel's compiled code, from Triton's PTX and TTGIR."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tilesim._triton import places
from tilesim._triton.back_end import Compilation

Line = tuple[str, int]
_BARRIER = re.compile(r"(?:bar|barrier)\.sync(?:\.aligned)?\s+0\s*;|barrier\.cluster\.wait")
_BRANCH = re.compile(r"(@\S+\s+)?bra(?:\.uni)?\s+([$\w]+)")
_ACCESSES = {
    "any": re.compile(r"\.global"),
    "read": re.compile(r"\b(ld|atom|cp)\.\S*global"),
    "write": re.compile(r"\b(st|atom|red|cp)\.\S*global"),
}
_VALUE = r"%[\w.$-]+"


class _Instruction(NamedTuple):
    text: str
    line: Line | None


def _instructions(ptx: str) -> Iterator[_Instruction]:
    for row, line in places.of_ptx(ptx):
        if row.lstrip().startswith(".section"):
            return
        if (text := row.partition("//")[0].strip()) and not text.startswith("."):
            yield _Instruction(text, line)


def _reached(code: list[_Instruction], starts: set[int], stops_at_barriers: bool) -> set[int]:
    labels: dict[str, list[int]] = {}
    for at, (text, _) in enumerate(code):
        if text.endswith(":"):
            labels.setdefault(text[:-1], []).append(at)
    reached, pending = set(), [at + 1 for at in starts]
    while pending:
        at = pending.pop()
        if at in reached or at == len(code) or (stops_at_barriers and _BARRIER.match(code[at].text)):
            continue
        reached.add(at)
        branch = _BRANCH.match(code[at].text)
        pending += labels.get(branch[2], []) if branch else []
        if code[at].text not in ("ret;", "exit;") and (not branch or branch[1]):
            pending.append(at + 1)
    return reached


def has_barrier_between(ptx: str, first: Line, second: Line, kinds: list[str]) -> bool | None:
    """Whether one lies on every path from an access of the first line to one of the second."""
    code = list(_instructions(ptx))
    before, after = (
        {at for at, (text, own) in enumerate(code) if own == line and _ACCESSES[kind].search(text)}
        for line, kind in zip((first, second), kinds, strict=True)
    )
    is_asynchronous = any("cp." in code[at].text for at in before)  # a barrier alone does not wait for it
    if is_asynchronous or after.isdisjoint(_reached(code, before, stops_at_barriers=False)):
        return None
    return after.isdisjoint(_reached(code, before, stops_at_barriers=True))


def _numbers(layout: str, field: str) -> list[int]:
    found = re.search(rf"{field} = \[(.*?)\]", layout)
    return [int(number) for number in re.findall(r"\d+", found[1])] if found else []


def _warp_steps(layouts: dict[str, str], layout: str, shape: list[int]) -> list[Any] | None:
    """For each bit of a warp's number, the axis and the distance that it moves by; or None if it repeats."""
    layout = layouts.get(layout, layout)
    if sliced := re.match(r"#ttg\.slice<\{dim = (\d+), parent = (.*)\}>", layout):
        gone = int(sliced[1])
        steps = _warp_steps(layouts, sliced[2], [*shape[:gone], 1, *shape[gone:]])
        return steps and [step and (step[0] - (step[0] > gone), step[1]) for step in steps]
    if not layout.startswith("#ttg.blocked"):
        return None
    fields = ("sizePerThread", "threadsPerWarp", "warpsPerCTA", "order")
    sizes, threads, warps, order = (_numbers(layout, field) for field in fields)
    moves = [
        (axis, sizes[axis] * threads[axis] << bit)
        for axis in order
        for bit in range(warps[axis].bit_length() - 1)
    ]
    return [(axis, distance) if distance < shape[axis] else None for axis, distance in moves]


def _escapes(text: str, start: int, value: str, stores: set[int]) -> bool:
    """Whether the value goes anywhere but into the ops that end at those places in the text."""
    derived = {value}
    for row in re.compile(".*\n").finditer(text, start):
        results, _, rest = row[0].partition(" = ") if row[0].lstrip().startswith("%") else ("", "", row[0])
        if derived.isdisjoint(re.findall(_VALUE, rest)) or row.end() - 1 in stores:
            continue
        if not results or "scf." in rest or "atomic" in rest:
            return True
        derived.update(re.findall(_VALUE, results))
    return False


def is_replicated(ttgir: str, warps: int, load: Line, store: Line) -> bool | None:
    """Whether a warp loads an element that another warp stores, and does more with it than that store.

    The first warp alone stores a small block. If it has loaded all of its own, the others' copies go nowhere.
    """
    layouts = dict(re.findall(r"^(#\w+) = (#ttg\..*)$", ttgir, re.MULTILINE))

    def accesses(name: str, line: Line | None) -> Iterator[tuple[re.Match[str], list[Any] | None]]:
        pattern = rf"(?:({_VALUE}) = )?tt\.{name} .* : (?:tensor<([\dx]+)x!tt\.ptr<\w+>, (.*)>|!tt\.ptr<\w+>)"
        for op, place in places.of_ops(ttgir, pattern, ""):
            if line in (None, place[:2]) and op[2]:
                yield op, _warp_steps(layouts, op[3], [int(side) for side in op[2].split("x")])
            elif line in (None, place[:2]):
                yield op, [None] * (warps.bit_length() - 1)

    stores = {op.end(): steps for op, steps in accesses("store", store)}
    by_first_warp = {
        op.end() for op, steps in accesses("store", None) if steps is not None and not any(steps)
    }
    answers: dict[str, bool | None] = {}  # for each load in the source, of which Triton may make several
    for op, steps in accesses("load", load):
        if steps is None or None in stores.values():
            return None
        is_elsewhere = None in steps or any(steps != other for other in stores.values())
        is_one_warps = not any(step for each in (steps, *stores.values()) for step in each or ())
        harmless = set(stores) | (by_first_warp if is_one_warps else set())
        is_raced = is_elsewhere and _escapes(ttgir, op.end() + 1, op[1], harmless)
        answers[op["location"]] = answers.get(op["location"]) or is_raced
    return next(iter(answers.values())) if len(set(answers.values())) == 1 else None


def answer(job: Compilation, question: str, first: Line, second: Line) -> bool | None:
    if question.startswith("barrier"):  # one line may both read and write, so it says which is meant
        return has_barrier_between(job.texts().ptx, first, second, question.split()[1:] or ["any"] * 2)
    return is_replicated(job.texts().ttgir, job.options.num_warps, first, second)
