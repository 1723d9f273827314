/* Atomics. A lock guards each stripe of memory, so a run of neighbouring elements is updated as a vector.
 * A kernel whose atomics are all on single words, as for its own locks and counters, needs none. */
#include "interp/memory/access.h"
#include "interp/plan/lower.h"

enum { STRIPE_BYTES = 4096 };

typedef struct {
    Access access;
    View values, expected; /* the second for a compare-and-swap */
    SlotId out;
    LoopId combine;                    /* LOOP_COUNT to exchange */
    LoopId normalize;                  /* LOOP_COUNT if there is no need */
    ScatteredUpdate *update_scattered; /* NULL if there is no such loop */
    bool compares;
} Atomic;

typedef struct {
    Frame *frame;
    const Atomic *atomic;
    const char *values, *expected;
    char *results;
} Update;

/* `old` and `updated` are scratch, since loops write whole groups. */
static void compute_update(const Update *u, size_t offset, const char *old, char *updated, size_t count) {
    const Atomic *atomic = u->atomic;
    const unsigned bytes = atomic->access.lane_bytes;
    memcpy(updated, u->values + offset, count * bytes);
    for (size_t i = 0; atomic->compares && i < count; i++)
        if (read_lane(old, i, bytes) != read_lane(u->expected + offset, i, bytes))
            write_lane(updated, i, bytes, read_lane(old, i, bytes));
    if (atomic->combine != LOOP_COUNT)
        u->frame->cpu->loops[atomic->combine](updated, (Lanes[]){all_lanes(old), all_lanes(updated)}, count);
    if (atomic->normalize != LOOP_COUNT)
        u->frame->cpu->loops[atomic->normalize](updated, (Lanes[]){all_lanes(updated)}, count);
}

static void update_through_lanes(const Update *u, uint64_t address, size_t lane, size_t count) {
    const Access *access = &u->atomic->access;
    const size_t offset = lane * access->lane_bytes, size = count * access->lane_bytes;
    char *old = u->results + offset, *staged = access_scratch(u->frame, access, SCRATCH_STAGING);
    char *updated = access_scratch(u->frame, access, SCRATCH_MORE_STAGING);
    Rows rows = {.memory = memory_at(address), .lanes = staged, .rows = 1, .length = count};
    u->frame->cpu->load[access->element](&rows);
    compute_update(u, offset, staged, updated, count);
    /* A program that changes nothing may be waiting, which the scheduler needs to know. */
    if (memcmp(staged, updated, size) != 0) {
        rows.lanes = updated;
        u->frame->cpu->store[access->element](&rows);
        u->frame->has_written = true;
    }
    memcpy(old, staged, size);
}

static void update_in_place(const Update *u, uint64_t address, size_t lane, size_t count) {
    const size_t bytes = u->atomic->access.lane_bytes;
    char *memory = memory_at(address);
    if (u->frame->slots[u->atomic->out].is_read)
        memcpy(u->results + lane * bytes, memory, count * bytes);
    u->frame->cpu->loops[u->atomic->combine](
        memory, (Lanes[]){all_lanes(memory), all_lanes(u->values + lane * bytes)}, count);
}

/* Both return what was there. */
static int64_t exchange_word(uint64_t address, unsigned bytes, int64_t value) {
    return bytes == 4 ? atomic_exchange((_Atomic int32_t *)memory_at(address), (int32_t)value)
                      : atomic_exchange((_Atomic int64_t *)memory_at(address), value);
}

static int64_t swap_word_if(uint64_t address, unsigned bytes, int64_t expected, int64_t value) {
    int32_t narrow = (int32_t)expected;
    if (bytes == 4)
        atomic_compare_exchange_strong((_Atomic int32_t *)memory_at(address), &narrow, (int32_t)value);
    else
        atomic_compare_exchange_strong((_Atomic int64_t *)memory_at(address), &expected, value);
    return bytes == 4 ? narrow : expected;
}

/* Returns what was there, and sets `value` to what it became. Like a GPU's atomic, it orders what came before
 * even if it only reads. */
static int64_t combine_word(const Update *u, uint64_t address, int64_t *value) {
    const unsigned bytes = u->atomic->access.lane_bytes;
    int64_t lanes[LANE_GROUP], old;
    atomic_thread_fence(memory_order_seq_cst);
    do {
        old = bytes == 4 ? *(_Atomic int32_t *)memory_at(address) : *(_Atomic int64_t *)memory_at(address);
        u->frame->cpu->splat(lanes, bytes, old);
        u->frame->cpu->loops[u->atomic->combine](lanes, (Lanes[]){all_lanes(lanes), all_lanes(u->values)}, 1);
        *value = read_lane(lanes, 0, bytes);
    } while (*value != old && swap_word_if(address, bytes, old, *value) != old);
    return old;
}

/* By the processor's own atomics. */
static void update_without_lock(const Update *u, uint64_t address) {
    const unsigned bytes = u->atomic->access.lane_bytes;
    int64_t value = read_lane(u->values, 0, bytes), old;
    if (u->atomic->compares) {
        const int64_t expected = read_lane(u->expected, 0, bytes);
        old = swap_word_if(address, bytes, expected, value);
        value = old == expected ? value : old;
    } else {
        old = u->atomic->combine == LOOP_COUNT ? exchange_word(address, bytes, value)
                                               : combine_word(u, address, &value);
    }
    u->frame->cpu->splat(u->results, bytes, old);
    if (value == old)
        return;
    u->frame->has_written = true;
    frame_cue(u->frame, address);
}

static void update_in_stripe(const Update *u, uint64_t address, size_t lane, size_t count) {
    const Access *access = &u->atomic->access;
    const Plan *plan = u->frame->run->plan;
    SpinLock *locks = u->frame->run->memory_locks;
    SpinLock *lock = locks ? &locks[address / STRIPE_BYTES % MEMORY_LOCKS] : NULL;
    if (lock)
        spin_lock(lock);
    if (count % LANE_GROUP == 0 && address % access->lane_bytes == 0 &&
        access->element_bytes == access->lane_bytes && u->atomic->combine != LOOP_COUNT && !plan->may_wait &&
        plan_uses(plan, FAST_BORROWING))
        update_in_place(u, address, lane, count);
    else
        update_through_lanes(u, address, lane, count);
    if (lock)
        spin_unlock(lock);
}

static void update_run(void *context, MemoryRun run) {
    const Update *u = context;
    const unsigned bytes = u->atomic->access.element_bytes;
    while (run.count) {
        const uint32_t part =
            (uint32_t)MIN(run.count, (STRIPE_BYTES - run.address % STRIPE_BYTES + bytes - 1) / bytes);
        update_in_stripe(u, run.address, run.index, part);
        run = (MemoryRun){run.address + (uint64_t)part * bytes, run.index + part, run.count - part};
    }
}

static void update_under_locks(const Update *u, const Reach *reach, size_t lane, size_t count,
                               AddressRange range) {
    SpinLock *locks = u->frame->run->memory_locks;
    const size_t offset = lane * u->atomic->access.lane_bytes,
                 first = range.low / STRIPE_BYTES % MEMORY_LOCKS;
    const size_t stripes =
        locks ? MIN(range.high / STRIPE_BYTES - range.low / STRIPE_BYTES + 1, MEMORY_LOCKS) : 0;
    /* Every thread takes them in rising order, so the ones that wrap around go first. */
    const size_t wrapped = MAX(first + stripes, MEMORY_LOCKS) - MEMORY_LOCKS;
    for (size_t i = 0; i < stripes; i++)
        spin_lock(&locks[i < wrapped ? i : first + i - wrapped]);
    u->atomic->update_scattered(u->results + offset, reach->addresses + lane, reach->safe + lane,
                                u->values + offset, count);
    for (size_t i = 0; i < stripes; i++)
        spin_unlock(&locks[(first + i) % MEMORY_LOCKS]);
}

/* All at once, unless that takes more locks than one lane at a time does. */
static void update_scattered(const Update *u, const Reach *reach) {
    const size_t lanes = u->atomic->access.lanes;
    if (!u->frame->run->memory_locks ||
        MIN((reach->range.high - reach->range.low) / STRIPE_BYTES, MEMORY_LOCKS) <= lanes) {
        update_under_locks(u, reach, 0, lanes, reach->range);
        return;
    }
    for (size_t lane = 0; lane < lanes; lane++)
        if (reach->safe[lane])
            update_under_locks(u, reach, lane, 1,
                               (AddressRange){reach->addresses[lane], reach->addresses[lane]});
}

static void settle_written_buffers(Frame *frame, const Instruction *instruction) {
    const LaunchParams *params = frame->run->params;
    const AccessSites sites = frame->run->plan->sites;
    for (uint32_t i = 0; instruction->borrowers.count && i < sites.count; i++) {
        const AccessSite *site = sites.items[i];
        if (!ir_has_trait(site->op, IR_WRITES))
            continue;
        const Buffer *buffer =
            site->provenance < 0 ? NULL : &params->buffers[params->arguments[site->provenance].buffer];
        const uint64_t start = buffer ? (uintptr_t)buffer->start : 0;
        access_settle_borrowers(frame, instruction,
                                (AddressRange){start, buffer ? start + buffer->bytes : UINT64_MAX});
    }
}

static bool are_neighbours(const Access *access, const Reach *reach) {
    if (reach->form == REACH_PIECES)
        return reach->stride == access->element_bytes;
    return !access->dims.rank || reach->affine.parts[access->dims.rank - 1].stride == access->element_bytes;
}

static void update_lanes(const Update *u, Reach *reach) {
    Frame *frame = u->frame;
    const Access *access = &u->atomic->access;
    const bool had_written = frame->has_written,
               has_loop = u->atomic->update_scattered && !frame->run->plan->may_wait;
    frame->has_written = false;
    if (has_loop && reach->form != REACH_SCATTERED && !are_neighbours(access, reach))
        access_list_lanes(frame, access, reach);
    if (has_loop && reach->form == REACH_SCATTERED)
        update_scattered(u, reach);
    else
        access_each_run(access, reach, plan_uses(frame->run->plan, FAST_RUNS), update_run, (void *)u);
    if (frame->has_written)
        frame_cue(frame, reach->range.low);
    frame->has_written |= had_written;
}

static bool needs_no_lock(const Frame *frame, const Access *access, uint64_t address) {
    return !frame->run->atomics_need_locks && !(address & (access->lane_bytes - 1));
}

static bool update_in_general(Frame *frame, const Atomic *atomic) {
    const Access *access = &atomic->access;
    Reach reach;
    if (!access_find_reach(frame, access, &reach))
        return false;
    Update update = {frame, atomic, .results = frame->lanes[atomic->out]};
    update.values =
        view_lanes(frame, &atomic->values, access->lanes, access_scratch(frame, access, SCRATCH_VALUES));
    if (atomic->compares)
        update.expected = view_lanes(frame, &atomic->expected, access->lanes,
                                     access_scratch(frame, access, SCRATCH_MORE_VALUES));
    if (reach.form != REACH_BOX || !box_is_full(&reach.box, &access->dims))
        memset(update.results, 0, (size_t)access->lanes * access->lane_bytes);
    if (reach.form != REACH_NOTHING) {
        frame->polled = reach.range.low;
        if (needs_no_lock(frame, access, reach.range.low) && (reach.form == REACH_BOX || reach.safe[0]))
            update_without_lock(&update, reach.range.low);
        else
            update_lanes(&update, &reach);
    }
    pad_slot(frame, atomic->out);
    return true;
}

static bool run_atomic(Frame *frame, const Instruction *instruction) {
    const Atomic *atomic = instruction->detail;
    /* After this, other programs may rightly change whatever was loaded before. */
    settle_written_buffers(frame, instruction);
    Rows rows;
    AddressRange range;
    if (frame->run->atomics_need_locks || !find_rows(frame, &atomic->access, &rows, &range) ||
        !needs_no_lock(frame, &atomic->access, range.low))
        return update_in_general(frame, atomic);
    frame->polled = range.low;
    update_without_lock(&(Update){frame, atomic, frame->lanes[atomic->values.slot],
                                  frame->lanes[atomic->expected.slot], frame->lanes[atomic->out]},
                        range.low);
    return true;
}

static LoopId combining_loop(const IrOp *op, Element element) {
    static const LoopId loops[] = {LOOP_AND32,  LOOP_OR32,   LOOP_XOR32,  LOOP_ADD32, LOOP_FADD32,
                                   LOOP_MAXS32, LOOP_MINS32, LOOP_MAXU32, LOOP_MINU32};
    const int kind = op->code == IR_ATOMIC_CAS ? IR_ATOMIC_EXCHANGE : ir_choice(op, "kind", IR_ATOMIC_KINDS);
    if (kind == IR_ATOMIC_EXCHANGE)
        return LOOP_COUNT;
    /* A descriptor's reduction takes its meaning from the type. */
    const bool is_maximum = kind == IR_ATOMIC_MAX, is_extreme = is_maximum || kind == IR_ATOMIC_MIN;
    LoopId loop = loops[kind];
    if (element_is_float(element) && is_extreme)
        loop = is_maximum ? LOOP_MAXNUM32 : LOOP_MINNUM32;
    else if (element_is_float(element) && kind > IR_ATOMIC_XOR)
        loop = element == ELEMENT_F32 ? LOOP_ATOMIC_FADD32 : LOOP_FADD32;
    else if (is_extreme && ir_operand(op, 0)->type->is_unsigned)
        loop = is_maximum ? LOOP_MAXU32 : LOOP_MINU32;
    return loop_for_width(loop, lane_bytes(element));
}

void lower_atomic(Planner *p) {
    const IrOp *op = p->op;
    const bool is_rmw = op->code == IR_ATOMIC_RMW;
    const IrValue *values = is_rmw ? ir_operand(op, 1) : LAST(op->operands);
    const IrValue *mask = is_rmw && op->operands.count > 2 ? ir_operand(op, 2) : NULL;
    const Element element = values->type->element;
    const IrType *block =
        (op->results.count ? ir_result(op) : values)->type; /* a pack's values may be a scalar */
    Atomic *atomic = DETAIL(p, Atomic, .access = plan_access(p, mask, values, varying_all(block)),
                            .combine = combining_loop(op, element), .compares = op->code == IR_ATOMIC_CAS);
    const Access *access = &atomic->access;
    atomic->normalize = atomic->combine == LOOP_COUNT ? LOOP_COUNT : cpu_loop_to_normalize(element);
    if (atomic->combine != LOOP_COUNT && access->element_bytes == access->lane_bytes &&
        plan_uses(p->plan, FAST_RUNS))
        atomic->update_scattered = p->plan->cpu.updates[atomic->combine];
    atomic->values = access_view(p, access, term_of(p, values));
    if (atomic->compares)
        atomic->expected = access_view(p, access, operand_term(p, 1));
    const Term result = term_new(p, access->varying, access->lane_bytes);
    atomic->out = plan_output(p, result);
    emit_write(p, run_atomic, atomic);
    p->plan->has_atomics = true;
    p->plan->atomics_need_locks |= access->lanes > 1 || access->element_bytes != access->lane_bytes ||
                                   !plan_uses(p->plan, FAST_BORROWING);
    if (op->results.count)
        bind_term(p, ir_result(op), result);
}
