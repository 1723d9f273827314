/* Atomics. A lock guards each stripe of memory, so a run of neighbouring elements is updated as a vector. */
#include "interp/access.h"
#include "interp/lower.h"

enum { STRIPE_BYTES = 1024 };

typedef struct {
    Access access;
    View values, expected; /* the second for a compare-and-swap */
    SlotId out;
    LoopId combine;   /* LOOP_COUNT to exchange */
    LoopId normalize; /* LOOP_COUNT if there is no need */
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

static void update_in_stripe(const Update *u, uint64_t address, size_t lane, size_t count) {
    const Access *access = &u->atomic->access;
    const size_t offset = lane * access->lane_bytes, size = count * access->lane_bytes;
    char *old = room_for(u->frame, access, ROOM_STAGING),
         *updated = room_for(u->frame, access, ROOM_MORE_STAGING);
    SpinLock *locks = u->frame->run->memory_locks,
             *lock = locks ? &locks[address / STRIPE_BYTES % MEMORY_LOCKS] : NULL;
    Rows rows = {.memory = memory_at(address), .lanes = old, .rows = 1, .length = count};
    if (lock)
        spin_lock(lock);
    u->frame->cpu->load[access->element](&rows);
    compute_update(u, offset, old, updated, count);
    /* A program that changes nothing may be waiting, which the scheduler needs to know. */
    if (memcmp(old, updated, size) != 0) {
        rows.lanes = updated;
        u->frame->cpu->store[access->element](&rows);
        u->frame->has_written = true;
    }
    if (lock)
        spin_unlock(lock);
    memcpy(u->results + offset, old, size);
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

static bool run_atomic(Frame *frame, const Instruction *instruction) {
    const Atomic *atomic = instruction->detail;
    const Access *access = &atomic->access;
    /* After this, other programs may rightly change whatever was loaded before. */
    settle_borrowers(frame, instruction, (AddressRange){0, UINT64_MAX});
    Reach reach;
    if (!find_reach(frame, access, &reach))
        return false;
    Update update = {frame, atomic, .results = frame->lanes[atomic->out]};
    update.values = view_lanes(frame, &atomic->values, access->lanes, room_for(frame, access, ROOM_VALUES));
    if (atomic->compares)
        update.expected =
            view_lanes(frame, &atomic->expected, access->lanes, room_for(frame, access, ROOM_MORE_VALUES));
    if (reach.form != REACH_BOX || !box_is_full(&reach.box, &access->dims))
        memset(update.results, 0, (size_t)access->lanes * access->lane_bytes);
    each_run(access, &reach, plan_uses(frame->run->plan, FAST_RUNS), update_run, &update);
    pad_slot(frame, atomic->out);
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
    else if (element_is_float(element))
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
    Atomic *atomic = DETAIL(p, Atomic, .access = plan_access(p, mask, values, full_layout(values->type)),
                            .combine = combining_loop(op, element), .compares = op->code == IR_ATOMIC_CAS);
    const Access *access = &atomic->access;
    atomic->normalize = atomic->combine == LOOP_COUNT ? LOOP_COUNT : loop_to_normalize(element);
    atomic->values = view_for_access(p, access, term_of(p, values));
    if (atomic->compares)
        atomic->expected = view_for_access(p, access, operand_term(p, 1));
    const Term result = new_term(p, access->layout, access->lane_bytes);
    atomic->out = output(p, result);
    emit_write(p, run_atomic, atomic);
    p->plan->has_atomics = true;
    if (op->results.count)
        bind(p, ir_result(op), result);
}
