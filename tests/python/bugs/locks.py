"""Spin locks, and ways to misuse them."""

import triton
import triton.language as tl

from .registry import counters, fault, right, zeros


@triton.jit
def add_under_lock(totals, locks, counts, FLAW: tl.constexpr):
    group = tl.program_id(0) % 2
    lock = locks + (tl.program_id(0) // 2 % 2 if FLAW == "lock" else group)
    slots = totals + group * 128 + tl.arange(0, 128)
    tl.atomic_add(counts + tl.arange(0, 128), 1)
    if FLAW == "clears" and tl.program_id(0) < 2:
        tl.store(slots, 0.0)  # cleared_before_locking
    if FLAW == "early":
        old = tl.load(slots)  # read_before_locking
    while tl.atomic_cas(lock, 0, 1, sem="acquire", scope="cta" if FLAW == "scope" else "gpu") != 0:  # lock_is_kept
        pass
    if FLAW != "early":
        old = tl.load(slots)
    tl.store(slots, old + 1)  # wrong_lock lock_in_narrow_scope relaxed_unlock
    tl.debug_barrier()
    if FLAW == "store":
        tl.store(lock, 0)  # unlock_by_store
    elif FLAW != "kept" or tl.program_id(0) > 0:
        tl.atomic_xchg(lock, 0, sem="relaxed" if FLAW == "relaxed" else "release")
    if FLAW == "last" and tl.program_id(0) == tl.num_programs(0) - 1:
        tl.store(counts + 128, tl.sum(tl.load(slots)))  # total_read_after_unlocking


def launch_locked(flaw):
    add_under_lock[(6,)](zeros(256), counters(2), counters(129), FLAW=flaw or "")


@fault("race")
def wrong_lock(bug):
    launch_locked(bug and "lock")


@fault("race")
def read_before_locking(bug):
    launch_locked(bug and "early")


@fault("race")
def cleared_before_locking(bug):
    launch_locked(bug and "clears")


@fault("race")
def total_read_after_unlocking(bug):
    launch_locked(bug and "last")


@fault("race")
def lock_in_narrow_scope(bug):
    launch_locked(bug and "scope")


@fault("race")
def relaxed_unlock(bug):
    launch_locked(bug and "relaxed")


@fault("race")
def unlock_by_store(bug):
    launch_locked(bug and "store")


@fault("deadlock")
def lock_is_kept(bug):
    launch_locked(bug and "kept")


@triton.jit
def lock(flag):
    while tl.atomic_xchg(flag, 1) == 1:
        pass


@triton.jit
def unlock(flag):
    tl.debug_barrier()
    tl.atomic_xchg(flag, 0)


@triton.jit
def use_locks(locks, data, USE: tl.constexpr):
    program = tl.program_id(0)
    if USE == "counted":
        tl.store(data + 1 + program, program)
        lock(locks)
        count = tl.load(data)
        tl.store(data, count + 1)
        unlock(locks)
        if count == 3:
            tl.store(data, tl.sum(tl.load(data + 1 + tl.arange(0, 4))))
    elif USE == "handed over":
        if program > 0:
            lock(locks + program)
        tl.store(data, tl.load(data) + 1)
        unlock(locks + program + 1)
    else:
        for step in range(3):
            first = (program + step) % 3
            lock(locks + first)
            tl.store(data + first, tl.load(data + first) + 1)
            if USE == "nested" and first < 2:
                lock(locks + 2)
                tl.store(data + 2, tl.load(data + 2) + tl.load(data + first))
                unlock(locks + 2)
            unlock(locks + first)


@right
def locks_in_other_uses():
    for use in ("counted", "in turn", "nested"):
        use_locks[(4,)](counters(3), counters(5), USE=use)
    use_locks[(4,)](counters(5) + 1, counters(1), USE="handed over")
