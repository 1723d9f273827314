"""Queues, tickets and flags, and the lines that a report about them must show."""

import triton
import triton.language as tl

from .registry import counters, fault, ramp, right, zeros


@triton.jit
def work_off(queue, x, total, tasks, ATOMIC: tl.constexpr):
    task = tl.atomic_add(queue, 1)
    while task < tasks:
        part = tl.sum(tl.load(x + task * 8 + tl.arange(0, 8)))
        if ATOMIC:
            tl.atomic_add(total, part)
        else:
            tl.store(total, tl.load(total) + part)  # tasks_of_a_queue_collide
        task = tl.atomic_add(queue, 1)


@fault("race")
def tasks_of_a_queue_collide(bug):
    work_off[(3,)](counters(1), ramp(80), zeros(1), 10, ATOMIC=not bug)


@triton.jit
def append_previous(count, x, doubled, out, BUG: tl.constexpr):
    own = tl.program_id(0)
    tl.store(doubled + own, tl.load(x + own) * 2)  # ticket_is_no_barrier
    place = tl.atomic_add(count, 1)
    tl.store(out + place, tl.load((doubled if BUG else x) + tl.maximum(own - 1, 0)))


@fault("race")
def ticket_is_no_barrier(bug):
    append_previous[(4,)](counters(1), ramp(4), zeros(4), zeros(4), BUG=bug)


@triton.jit
def count_up(count, SCOPE: tl.constexpr):
    for _ in range(2):
        tl.atomic_add(count, 1, scope=SCOPE)  # count_in_narrow_scope


@fault("race")
def count_in_narrow_scope(bug):
    count_up[(3 if bug else 1,)](counters(1), SCOPE="cta")


@triton.jit
def hand_over(x, flag, out, ACQUIRE: tl.constexpr, RELEASE: tl.constexpr):
    lane = tl.arange(0, 8)
    if tl.program_id(0) == 1:
        tl.store(x + lane, 3.0)
        tl.debug_barrier()
        tl.atomic_xchg(flag, 1, sem=RELEASE)  # weak_signal
    else:
        while tl.atomic_add(flag, 0, sem=ACQUIRE) == 0:  # weak_wait
            pass
        tl.store(out + lane, tl.load(x + lane))


@fault("race")
def weak_signal(bug):
    hand_over[(2,)](zeros(8), counters(1), zeros(8), "acquire", "relaxed" if bug else "release")


@fault("race")
def weak_wait(bug):
    hand_over[(2,)](zeros(8), counters(1), zeros(8), "relaxed" if bug else "acquire", "release")


@triton.jit
def hand_over_by_flag(x, flag, out, WAITS: tl.constexpr, CACHE: tl.constexpr):
    lane = tl.arange(0, 1024)
    if tl.program_id(0) == 1:
        tl.store(x + lane, 3.0, cache_modifier=".wt")
        if WAITS:
            tl.debug_barrier()
        tl.store(flag, 1, cache_modifier=".wt")  # flag_before_barrier
    else:
        while tl.load(flag, volatile=True) == 0:
            pass
        tl.store(out + lane, tl.load(x + lane, cache_modifier=CACHE))  # flag_and_stale_cache


@fault("missing-barrier")
def flag_before_barrier(bug):
    hand_over_by_flag[(2,)](zeros(1024), counters(1), zeros(1024), not bug, ".cv")


@fault("race")
def flag_and_stale_cache(bug):
    hand_over_by_flag[(2,)](zeros(1024), counters(1), zeros(1024), True, "" if bug else ".cg")


@triton.jit
def after_you(flags, BUG: tl.constexpr):
    if tl.program_id(0) == 0:
        ready = 0 if BUG else 1
        while ready == 0:
            ready = tl.atomic_add(flags, 0)  # poll_in_the_body
        tl.atomic_xchg(flags + 1, 1)
    else:
        while tl.load(flags + 1, volatile=True) == 0:  # second_waiter
            pass
        tl.atomic_xchg(flags, 1)


@fault("deadlock")
def poll_in_the_body(bug):
    after_you[(2,)](counters(2), BUG=bug)


@fault("deadlock")
def second_waiter(bug):
    poll_in_the_body(bug)


@triton.jit
def sum_up_a_tree(sums, visits, LEAVES: tl.constexpr):
    node = LEAVES + tl.program_id(0)
    tl.store(sums + node, node)
    is_second = True
    while is_second & (node > 1):
        node //= 2
        is_second = tl.atomic_add(visits + node, 1) == 1
        if is_second:
            tl.store(sums + node, tl.load(sums + 2 * node) + tl.load(sums + 2 * node + 1))


@right
def second_to_arrive_goes_on():
    sum_up_a_tree[(8,)](counters(16), counters(8), LEAVES=8)
