/* Divergence and barriers. The path that is earliest in the code runs first, so paths meet where they can. */
#include "ptx/block.h"

#include <stdio.h>

enum { ITERATIONS_AT_ONCE = 256, TURNS_AT_ONCE = 1 << 16, POLL_WEIGHT = 4, MAX_NOTED_PATHS = 4 };

void ptx_trim(PtxMask *mask) {
    while (mask->first < mask->end && !mask->warps[mask->first])
        mask->first++;
    while (mask->first < mask->end && !mask->warps[mask->end - 1])
        mask->end--;
    uint32_t common = UINT32_MAX;
    for (uint32_t warp = mask->first; warp < mask->end; warp++)
        common &= mask->warps[warp];
    mask->is_dense = common == UINT32_MAX;
}

static bool is_empty(const PtxMask *mask) { return mask->first == mask->end; }

static void subtract(PtxMask *mask, const PtxMask *other) {
    for (uint32_t warp = other->first; warp < other->end; warp++)
        mask->warps[warp] &= ~other->warps[warp];
    ptx_trim(mask);
}

static void unite(PtxMask *mask, const PtxMask *other) {
    PtxMask both = {MIN(mask->first, other->first), MAX(mask->end, other->end)};
    for (uint32_t warp = both.first; warp < both.end; warp++)
        both.warps[warp] = ptx_lanes_in(mask, warp) | ptx_lanes_in(other, warp);
    ptx_trim(&both);
    *mask = both;
}

/* Gives some of a path's threads their own, which is the same one if they are all of them. */
static PtxPath *split(PtxBlock *block, PtxPath *path, const PtxMask *part) {
    PtxMask rest = path->mask;
    subtract(&rest, part);
    if (is_empty(&rest))
        return path;
    PtxPath *own = &block->paths[block->path_count++];
    *own = (PtxPath){path->at, .mask = *part};
    path->mask = rest;
    return own;
}

static const PtxInstruction *instruction_of(const PtxBlock *block, const PtxPath *path) {
    return &block->program->code.items[path->at];
}

const PtxInstruction *ptx_position(const PtxBlock *cluster) {
    EACH_BLOCK (block, cluster)
        if (block->path_count)
            return instruction_of(block, block->paths);
    return instruction_of(cluster, cluster->paths);
}

/* Barriers */

static void release_if_full(PtxBlock *block, uint32_t id) {
    PtxBarrier *barrier = &block->barriers[id];
    uint32_t live_warps = 0;
    for (uint32_t warp = block->live.first; warp < block->live.end; warp++)
        live_warps += block->live.warps[warp] != 0;
    if (!barrier->warps || barrier->warps * PTX_WARP < (barrier->expected_threads ? barrier->expected_threads
                                                                                  : live_warps * PTX_WARP))
        return;
    for (PtxPath *path = block->paths; path < block->paths + block->path_count; path++) {
        if (path->state != PTX_AT_BARRIER || path->barrier != id)
            continue;
        const PtxInstruction *instruction = instruction_of(block, path);
        uint32_t result = instruction->mode == PTX_MODE_AND ? !barrier->votes[false] : barrier->votes[true];
        result = instruction->mode == PTX_MODE_OR ? result != 0 : result;
        if (instruction->opcode == PTX_BAR_REDUCE) {
            EACH_THREAD(thread, &path->mask) {
                ptx_write(block, instruction->operands[0].parts, thread, result);
            }
        }
        path->state = PTX_READY;
        path->at++;
    }
    *barrier = (PtxBarrier){0};
}

static bool arrive(PtxBlock *block, PtxPath *path, const PtxInstruction *instruction, const PtxMask *active) {
    const bool reduces = instruction->opcode == PTX_BAR_REDUCE;
    const uint32_t first = ptx_first_thread(active, active->first);
    const uint64_t id = ptx_operand(block, instruction, reduces, first);
    if (id >= PTX_BARRIERS)
        return ptx_fail(block, instruction, "barrier", "there are only %d barriers", PTX_BARRIERS);
    PtxBarrier *barrier = &block->barriers[id];
    PtxMask arriving = *active;
    for (uint32_t warp = active->first; warp < active->end; warp++) {
        if (active->warps[warp] &&
            ptx_operand(block, instruction, reduces, ptx_first_thread(active, warp)) != id)
            arriving.warps[warp] = 0;
        barrier->warps += arriving.warps[warp] != 0;
    }
    ptx_trim(&arriving);
    if (instruction->operand_count > 1 + 2 * reduces)
        barrier->expected_threads = (uint32_t)ptx_operand(block, instruction, 1U + reduces, first);
    if (reduces) {
        EACH_THREAD(thread, &arriving) {
            barrier->votes[ptx_operand(block, instruction, instruction->operand_count - 1U, thread) & 1]++;
        }
    }
    path = split(block, path, &arriving);
    path->barrier = (uint32_t)id;
    if (instruction->opcode == PTX_BAR_ARRIVE)
        path->at++;
    else
        path->state = PTX_AT_BARRIER;
    release_if_full(block, (uint32_t)id);
    return true;
}

/* Ends the phase of the cluster's barrier if every thread has arrived or left. */
static void release_cluster(PtxBlock *block) {
    EACH_BLOCK (peer, block)
        for (uint32_t warp = peer->live.first; warp < peer->live.end; warp++)
            if (peer->live.warps[warp] & ~ptx_lanes_in(&peer->arrived, warp))
                return;
    EACH_BLOCK (peer, block)
        peer->arrived = (PtxMask){0};
}

bool ptx_arrive_in_cluster(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    (void)instruction;
    unite(&block->arrived, active);
    release_cluster(block);
    return true;
}

/* Parks the warps that lack threads which the instruction needs. Returns whether it did. */
static bool parks_partial_warps(PtxBlock *block, PtxPath *path, const PtxInstruction *instruction,
                                const PtxMask *active) {
    PtxMask partial = {active->first, active->end};
    for (uint32_t warp = active->first; warp < active->end; warp++) {
        uint32_t members = active->warps[warp] ? block->live.warps[warp] : 0;
        if (members && instruction->traits & PTX_HAS_MEMBER_MASK)
            members &= ptx_operand(block, instruction, instruction->operand_count - 1U,
                                   ptx_first_thread(active, warp));
        partial.warps[warp] = members & ~path->mask.warps[warp] ? path->mask.warps[warp] : 0;
    }
    ptx_trim(&partial);
    if (!is_empty(&partial))
        split(block, path, &partial)->state = PTX_PARKED;
    return !is_empty(&partial);
}

/* Branches */

typedef struct {
    PtxBlock *block;
    uint32_t iterations, polls;
    bool has_moved; /* in this turn */
    bool is_idle;   /* in all of them */
} Slice;

static void jump(Slice *slice, PtxPath *path, uint32_t target) {
    PtxBlock *block = slice->block;
    if (target <= path->at) {
        slice->iterations += block->has_polled ? POLL_WEIGHT : 1;
        slice->polls += block->has_polled;
        path->state = block->has_polled ? PTX_YIELDED : PTX_READY;
        block->has_polled = false;
    }
    path->at = target;
}

/* Sends on the threads that go where the first one does. */
static bool jump_by_register(Slice *slice, PtxPath *path, const PtxInstruction *instruction,
                             const PtxMask *active) {
    PtxBlock *block = slice->block;
    const uint64_t choice = ptx_operand(block, instruction, 0, ptx_first_thread(active, active->first));
    const PtxOperand *targets = instruction->opcode == PTX_BRX ? &instruction->operands[1] : NULL;
    if (choice >= (targets ? targets->count : block->program->code.count))
        return ptx_fail(block, instruction, "branch", "`%s` has no such target", instruction->text);
    PtxMask alike = {active->first, active->end};
    EACH_THREAD(thread, active) {
        alike.warps[thread / PTX_WARP] |= (uint32_t)(ptx_operand(block, instruction, 0, thread) == choice)
                                          << thread % PTX_WARP;
    }
    ptx_trim(&alike);
    jump(slice, split(block, path, &alike), targets ? targets->parts[choice].place : (uint32_t)choice);
    return true;
}

static void leave(PtxBlock *block, PtxPath *path) {
    subtract(&block->live, &path->mask);
    *path = block->paths[--block->path_count];
    for (uint32_t id = 0; block->path_count && id < PTX_BARRIERS; id++)
        release_if_full(block, id);
    release_cluster(block);
}

/* Parks the threads that are `waiting`. If there are none, the path goes on. */
static bool passes(Slice *slice, PtxPath *path, PtxMask *waiting) {
    ptx_trim(waiting);
    if (!is_empty(waiting)) {
        split(slice->block, path, waiting)->state = PTX_PARKED;
        return false;
    }
    path->at++;
    slice->has_moved = true;
    return true;
}

static void wait_for_cluster(Slice *slice, PtxPath *path) {
    PtxMask waiting = path->mask;
    for (uint32_t warp = waiting.first; warp < waiting.end; warp++)
        waiting.warps[warp] &= ptx_lanes_in(&slice->block->arrived, warp);
    passes(slice, path, &waiting);
}

static bool wait_for_phase(Slice *slice, PtxPath *path, const PtxInstruction *instruction,
                           const PtxMask *active) {
    PtxMask waiting = {active->first, active->end};
    bool failed = false;
    EACH_THREAD(thread, active) {
        if (!ptx_phase_is_over(slice->block, instruction, thread, &failed))
            waiting.warps[thread / PTX_WARP] |= 1U << thread % PTX_WARP;
        if (failed)
            return false;
    }
    if (passes(slice, path, &waiting)) {
        EACH_THREAD(thread, active) { ptx_write(slice->block, instruction->operands[0].parts, thread, true); }
    }
    return true;
}

/* The threads of the path that are not active go on to the next instruction. */
static bool steer(Slice *slice, PtxPath *path, const PtxInstruction *instruction, const PtxMask *active) {
    PtxBlock *block = slice->block;
    PtxPath *taken = active == &path->mask ? path : split(block, path, active);
    path->at += taken != path;
    slice->has_moved |= taken != path ||
                        (instruction->opcode != PTX_MBARRIER_WAIT && instruction->opcode != PTX_CLUSTER_WAIT);
    switch (instruction->opcode) {
    case PTX_CALL:
        EACH_THREAD(thread, active) {
            ptx_write(block, instruction->operands[0].parts, thread, taken->at + 1);
        }
        jump(slice, taken, instruction->operands[1].parts->place);
        return true;
    case PTX_BRA: jump(slice, taken, instruction->operands[0].parts->place); return true;
    case PTX_BRX:
    case PTX_RET: return jump_by_register(slice, taken, instruction, &taken->mask);
    case PTX_EXIT: leave(block, taken); return true;
    case PTX_MBARRIER_WAIT: return wait_for_phase(slice, taken, instruction, &taken->mask);
    case PTX_CLUSTER_WAIT: wait_for_cluster(slice, taken); return true;
    default: return arrive(block, taken, instruction, &taken->mask);
    }
}

/* Runs a path up to `stop`, or through the next instruction that steers it. */
static bool follow(Slice *slice, PtxPath *path, uint32_t stop) {
    PtxBlock *block = slice->block;
    const PtxProgram *program = block->program;
    PtxMask guarded;
    for (; path->at != stop; path->at++, slice->has_moved = true) {
        const PtxInstruction *instruction = &program->code.items[path->at];
        const PtxMask *active = &path->mask;
        if (instruction->guard.kind) {
            guarded.first = active->first;
            guarded.end = active->end;
            program->tier->narrow(guarded.warps, active, ptx_lanes(block, &instruction->guard),
                                  !instruction->guard.is_negated);
            ptx_trim(&guarded);
            active = &guarded;
            if (is_empty(active))
                continue;
        }
        if (instruction->traits & PTX_IS_COLLECTIVE && block->path_count > 1 &&
            parks_partial_warps(block, path, instruction, active))
            return true;
        if (instruction->traits & PTX_IS_CONTROL)
            return steer(slice, path, instruction, active);
        if (instruction->traits & PTX_TOUCHES_SUMS)
            ptx_follow_sums(block, instruction, active);
        if (!instruction->run(block, instruction, active))
            return false;
    }
    return true;
}

/* Scheduling */

static void wake(PtxBlock *block, unsigned state) {
    for (PtxPath *path = block->paths; path < block->paths + block->path_count; path++)
        path->state = path->state == state ? PTX_READY : path->state;
}

static PtxPath *earliest_ready(PtxBlock *block) {
    PtxPath *found = NULL;
    for (PtxPath *path = block->paths; path < block->paths + block->path_count; path++)
        if (path->state == PTX_READY && (!found || path->at < found->at))
            found = path;
    return found;
}

/* Takes in the paths that are where this one is, and finds where the next one waits. */
static PtxPath *gather(PtxBlock *block, PtxPath *path, uint32_t *stop) {
    *stop = UINT32_MAX;
    for (PtxPath *other = block->paths + block->path_count; other-- > block->paths;) {
        if (other == path || other->state == PTX_AT_BARRIER || other->at < path->at)
            continue;
        if (other->at > path->at) {
            *stop = MIN(*stop, other->at);
            continue;
        }
        if (other->state == PTX_PARKED) /* it is woken when this one moves, or they would only part again */
            continue;
        unite(&path->mask, &other->mask);
        *other = block->paths[--block->path_count];
        path = path == block->paths + block->path_count ? other : path;
    }
    return path;
}

static void describe_wait(PtxBlock *block, const PtxPath *path, char *text, size_t size) {
    const PtxInstruction *instruction = instruction_of(block, path);
    const uint32_t thread = ptx_first_thread(&path->mask, path->mask.first);
    snprintf(text, size, "thread %u", thread);
    if (block->program->cluster_size > 1)
        text_append(text, size, " of block %u", block->rank);
    text_append(text, size, " waits at `%.40s`", instruction->text);
    if (path->state == PTX_AT_BARRIER)
        text_append(text, size, " for barrier %u, which %u warps have reached", path->barrier,
                    block->barriers[path->barrier].warps);
    else if (instruction->opcode == PTX_MBARRIER_WAIT)
        ptx_describe_mbarrier(block, instruction, thread, text, size);
    else
        text_append(text, size, " for the rest of its %s",
                    instruction->opcode == PTX_CLUSTER_WAIT ? "cluster" : "warp");
}

static void report_deadlock(PtxBlock *cluster) {
    char waits[MAX_NOTED_PATHS][200];
    const Location *locations[MAX_NOTED_PATHS];
    uint32_t count = 0;
    EACH_BLOCK (block, cluster) {
        for (uint32_t i = 0; i < block->path_count && count < MAX_NOTED_PATHS; i++, count++) {
            describe_wait(block, &block->paths[i], waits[count], sizeof waits[count]);
            locations[count] = instruction_of(block, &block->paths[i])->location;
        }
    }
    ptx_fail(cluster, ptx_position(cluster), "deadlock",
             "every thread of this program waits, so it never ends");
    for (uint32_t i = 0; i < count; i++) {
        if (i && locations[i])
            diagnostic_add_note(cluster->fault, locations[i], "%s", waits[i]);
        else
            diagnostic_add_detail(cluster->fault, "%s", waits[i]);
    }
}

/* Runs a block until it ends, all its threads wait, or its time is up. Returns false after a fault. */
static bool run_slice(Slice *slice) {
    PtxBlock *block = slice->block;
    block->has_changed_memory = false;
    wake(block, PTX_PARKED); /* as another block may have moved */
    for (uint32_t turns = 0; slice->iterations < ITERATIONS_AT_ONCE && turns < TURNS_AT_ONCE; turns++) {
        if (!earliest_ready(block))
            wake(block, PTX_YIELDED);
        PtxPath *path = earliest_ready(block);
        if (!path)
            break;
        uint32_t stop;
        path = gather(block, path, &stop);
        slice->has_moved = false;
        if (!follow(slice, path, stop))
            return false;
        if (slice->has_moved)
            wake(block, PTX_PARKED);
        slice->is_idle &= !slice->has_moved;
    }
    return block->path_count || ptx_deliver_bulk(block, NULL);
}

PtxProgress ptx_advance(PtxBlock *cluster) {
    bool is_live = false, is_idle = true, polls = false;
    EACH_BLOCK (block, cluster) {
        Slice slice = {block, .is_idle = true};
        if (!run_slice(&slice))
            return PTX_FAULTED;
        is_live |= block->path_count > 0;
        is_idle &= slice.is_idle;
        polls |= slice.polls > 0;
    }
    if (!is_live)
        return PTX_FINISHED;
    if (!is_idle)
        return polls ? PTX_POLLING : PTX_BUSY;
    report_deadlock(cluster);
    return PTX_FAULTED;
}
