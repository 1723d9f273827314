"""Programs that share memory, and wait for each other."""

import torch
import triton
import triton.language as tl

from .registry import counters, fault, given, ones, ramp, right, zeros


@triton.jit
def fill_rows(out, width, limit, VALUE: tl.constexpr):
    lane = tl.arange(0, 16)
    value = tl.program_id(0) if VALUE is None else VALUE
    tl.store(out + tl.program_id(0) * width + lane, value, mask=lane < limit)  # row_spills_into_the_next


@fault("race")
def row_spills_into_the_next(bug):
    fill_rows[(3,)](zeros(64), 12, 16 if bug else 12, VALUE=None)


@right
def overlapping_fills():
    fill_rows[(3,)](zeros(64, dtype=torch.bfloat16), 5, 16, VALUE=float("nan"))


@triton.jit
def smooth(x, out, count):
    index = tl.program_id(0) * 8 + tl.arange(0, 8)
    following = tl.load(x + index + 1, mask=index + 1 < count, other=0.0)  # aliased_stencil
    tl.store(out + index, tl.sum(following) + index)


@fault("race")
def aliased_stencil(bug):
    both = ramp(64)
    smooth[(4,)](both[:32], both[:32] if bug else both[32:], 32)


@triton.jit
def split_product(x, out, ATOMIC: tl.constexpr):
    tile = tl.arange(0, 4)[:, None] * 8 + tl.program_id(0) * 4 + tl.arange(0, 4)[None, :]
    part = tl.load(x + tl.program_id(1) * 32 + tile)
    if ATOMIC:
        tl.atomic_add(out + tile, part)
    else:
        tl.store(out + tile, part)  # axis_left_out


@fault("race")
def axis_left_out(bug):
    split_product[(2, 3)](ramp(96), zeros(32), ATOMIC=not bug)


@triton.jit
def clear_then_add(total, CLEARS: tl.constexpr):
    if CLEARS and tl.program_id(0) == 0:
        tl.store(total, 0.0)  # first_program_clears
    tl.atomic_add(total, 1.0)


@fault("race")
def first_program_clears(bug):
    clear_then_add[(4,)](zeros(1), CLEARS=bug)


@triton.jit
def raise_flag(flag, out):
    tl.store(flag, 1)
    tl.store(out + tl.program_id(0), tl.load(flag))


@right
def same_value_read_back():
    raise_flag[(4,)](counters(1), counters(4))


@triton.jit
def set_status(status, BUG: tl.constexpr):
    tl.store(status, 1)
    if BUG and tl.program_id(0) == tl.num_programs(0) - 1:
        tl.store(status, 2)  # last_program_writes_again


@fault("race")
def last_program_writes_again(bug):
    set_status[(4,)](counters(1), BUG=bug)


@triton.jit
def last_one_adds(x, parts, done, out, FLAW: tl.constexpr):
    program = tl.program_id(0)
    part = tl.sum(tl.load(x + program * 8 + tl.arange(0, 8)))
    if FLAW == "resets" and program == 0:
        tl.store(done, 0)  # first_program_resets_the_count
    if FLAW != "late":
        tl.store(parts + program, part)
    ticket = tl.atomic_add(done, 1, sem="relaxed" if FLAW == "relaxed" else "acq_rel")
    if FLAW == "late":
        tl.store(parts + program, part)
    if (program if FLAW == "number" else ticket) == 3:
        tl.store(out, tl.sum(tl.load(parts + tl.arange(0, 4))))  # relaxed_ticket ticket_too_early last_by_number
        tl.store(done, 0)


def launch_last(flaw):
    last_one_adds[(4,)](ramp(32), zeros(4), counters(1), zeros(1), FLAW=flaw or "")


@fault("race")
def relaxed_ticket(bug):
    launch_last(bug and "relaxed")


@fault("race")
def ticket_too_early(bug):
    launch_last(bug and "late")


@fault("race")
def first_program_resets_the_count(bug):
    launch_last(bug and "resets")


@fault("race")
def last_by_number(bug):
    launch_last(bug and "number")


@triton.jit
def chain(flags, sums, seen, STEP: tl.constexpr, FLAW: tl.constexpr):
    program = tl.program_id(0)
    before, total = program - STEP, 1
    if before >= 0 and before < tl.num_programs(0):
        if FLAW == "peeks":
            tl.store(seen + program, tl.atomic_add(flags + before, 0))
        elif FLAW == "volatile" or FLAW == "acquires after" or FLAW == "fences":
            while tl.load(flags + before, volatile=True) == 0:
                pass
            if FLAW == "acquires after":
                tl.atomic_add(flags + before, 0, sem="acquire")
            if FLAW == "fences":
                tl.inline_asm_elementwise("fence.acq_rel.gpu; mov.u32 $0, 0;", "=r", [], tl.int32, is_pure=False, pack=1)
        else:
            while tl.atomic_add(flags + (program if FLAW == "own" else before), 0, sem="acquire") == 0:  # waits_for_itself
                pass
        total += tl.load(sums + before)  # flag_is_not_awaited volatile_is_no_acquire
    tl.store(sums + program, total)
    tl.atomic_xchg(flags + program, 1, sem="release")


def launch_chain(flaw, step=1, count=5):
    chain[(count,)](counters(count), counters(count), counters(count), STEP=step, FLAW=flaw or "")


@fault("race")
def flag_is_not_awaited(bug):
    launch_chain(bug and "peeks")


@fault("race")
def volatile_is_no_acquire(bug):
    launch_chain(bug and "volatile")


@fault("deadlock")
def waits_for_itself(bug):
    launch_chain(bug and "own")


@right
def cheap_wait_then_acquire():
    launch_chain("acquires after")
    launch_chain("fences")


@right
def long_chains_both_ways():
    launch_chain("", 1, 300)
    launch_chain("", -1, 40)


@triton.jit
def look_back(x, states, parts, prefixes, tickets, SEM: tl.constexpr):
    tile = tl.atomic_add(tickets, 1, sem="relaxed")
    own = tl.sum(tl.load(x + tile * 8 + tl.arange(0, 8)))
    tl.store(parts + tile, own)
    tl.atomic_xchg(states + tile, 1, sem="release")
    before, total = tile - 1, 0.0
    while before >= 0:
        state = tl.atomic_add(states + before, 0, sem=SEM)
        if state == 2:
            total += tl.load(prefixes + before)  # relaxed_look_back
            before = -1
        elif state == 1:
            total += tl.load(parts + before)
            before -= 1
    tl.store(prefixes + tile, total + own)
    tl.atomic_xchg(states + tile, 2, sem="release")


@fault("race")
def relaxed_look_back(bug):
    look_back[(6,)](ones(48), counters(6), zeros(6), zeros(6), counters(1), SEM="relaxed" if bug else "acquire")


@triton.jit
def await_flags(flags, data, out, awaited):
    program, lane = tl.program_id(0), tl.arange(0, 4)
    if program < 4:
        tl.store(data + program, program + 1)
        tl.atomic_xchg(flags + program, 1)
    else:
        while tl.sum(tl.where(lane < awaited, tl.atomic_add(flags + lane, 0, mask=lane < awaited), 0)) < awaited:
            pass
        tl.store(out, tl.sum(tl.load(data + lane)))  # one_flag_left_out


@fault("race")
def one_flag_left_out(bug):
    await_flags[(5,)](counters(4), counters(4), counters(1), 3 if bug else 4)


@triton.jit
def meet(arrivals, expected):
    tl.debug_barrier()
    tl.atomic_add(arrivals, 1, sem="release")
    while tl.atomic_add(arrivals, 0, sem="acquire") < expected:  # one_program_leaves
        pass


@triton.jit
def rotate(x, arrivals, FLAW: tl.constexpr):
    program, count, lane = tl.program_id(0), tl.num_programs(0), tl.arange(0, 8)
    if FLAW == "leaves" and program == 2:
        return
    for step in range(3):
        theirs = tl.load(x + (program + 1) % count * 8 + lane)  # barrier_is_not_reusable
        meet(arrivals, count if FLAW == "reused" else (2 * step + 1) * count)
        tl.store(x + program * 8 + lane, theirs + 1)
        meet(arrivals, count if FLAW == "reused" else (2 * step + 2) * count)


@fault("race")
def barrier_is_not_reusable(bug):
    rotate[(4,)](ramp(32), counters(1), FLAW="reused" if bug else "")


@fault("deadlock")
def one_program_leaves(bug):
    rotate[(4,)](ramp(32), counters(1), FLAW="leaves" if bug else "")


@triton.jit
def ring(slots, filled, drained, out, producer, room):
    lane = tl.arange(0, 8)
    for item in range(6):
        if tl.program_id(0) == producer:
            while tl.atomic_add(drained, 0) <= item - room:
                pass
            tl.store(slots + item % 2 * 8 + lane, item)  # producer_laps_the_consumer
            tl.debug_barrier()
            tl.atomic_add(filled, 1)
        else:
            while tl.atomic_add(filled, 0) <= item:
                pass
            tl.store(out + item * 8 + lane, tl.load(slots + item % 2 * 8 + lane))
            tl.debug_barrier()
            tl.atomic_add(drained, 1)


@fault("race")
def producer_laps_the_consumer(bug):
    ring[(2,)](counters(16), counters(1), counters(1), counters(48), 0, 3 if bug else 2)


@triton.jit
def hand_over(data, ready, out, lag):
    for item in range(4):
        if tl.program_id(0) == 0:
            tl.store(data + item, item + 1)
            tl.atomic_xchg(ready, item + 1)
        else:
            seen = 0
            while seen < item + lag:
                seen = tl.atomic_cas(ready, 0, 0)
            tl.store(out + item, tl.load(data + item))  # consumer_is_one_ahead


@fault("race")
def consumer_is_one_ahead(bug):
    hand_over[(2,)](counters(4), counters(1), counters(4), 0 if bug else 1)


@triton.jit
def rotate_by_generations(x, arrivals, generation):
    program, count = tl.program_id(0), tl.num_programs(0)
    value = 0.0
    for step in range(6):
        if step % 2 == 0:
            value = tl.load(x + (program + 1) % count)
        else:
            tl.store(x + program, value + 1)
        present = tl.atomic_add(generation, 0)
        if tl.atomic_add(arrivals, 1) == count - 1:
            tl.atomic_xchg(arrivals, 0)
            tl.atomic_add(generation, 1)
        else:
            while tl.atomic_add(generation, 0) == present:
                pass


@right
def barrier_with_generations():
    rotate_by_generations[(5,)](ramp(5), counters(1), counters(1))


@triton.jit
def take_turns(total, tickets, serving):
    ticket = tl.atomic_add(tickets, 1, sem="relaxed")
    while ticket != tl.atomic_add(serving, 0, sem="acquire"):
        pass
    tl.store(total, tl.load(total) + 1)
    tl.atomic_add(serving, 1, sem="release")


@right
def ticket_lock():
    take_turns[(300,)](zeros(1), counters(1), counters(1))


@triton.jit
def wait_and_count(flag, out, wanted):
    turns = 0
    while tl.atomic_add(flag, 0) != wanted:  # counts_while_it_waits
        turns += 1
    tl.store(out, turns)


@fault("deadlock")
def counts_while_it_waits(bug):
    wait_and_count[(1,)](counters(1), counters(1), 2 if bug else 0)


@triton.jit
def compact(x, out, used, peak):
    values = tl.load(x + tl.program_id(0) * 8 + tl.arange(0, 8))
    kept = values % 3 == 0
    start = tl.atomic_add(used, tl.sum(kept.to(tl.int32)), sem="relaxed")
    tl.store(out + start + tl.cumsum(kept.to(tl.int32)) - 1, values, mask=kept)
    tl.atomic_max(peak, tl.max(values))


@right
def compaction():
    compact[(5,)](ramp(40), zeros(40), counters(1), zeros(1))


@triton.jit
def put(targets, out, BYTES: tl.constexpr):
    target = tl.load(targets + tl.program_id(0))
    if BYTES and tl.program_id(0) == 0:
        tl.store(out.to(tl.pointer_type(tl.int8)) + target, 9)  # byte_within_a_word
    else:
        tl.store(out + target, tl.program_id(0))  # repeated_target


@fault("race")
def repeated_target(bug):
    put[(3,)](given(2, 0, 2 if bug else 1), counters(3), BYTES=False)


@fault("race")
def byte_within_a_word(bug):
    put[(2,)](given(7 if bug else 8, 1), counters(3), BYTES=True)
