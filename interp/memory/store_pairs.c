/* Two stores that each write every other element, and together all, go as one. */
#include "interp/memory/load_store.h"

typedef struct {
    const Store *stores[2];
    bool is_possible;
} PairedStores;

static bool find_box(Frame *frame, const Access *access, Reach *reach) {
    return access_find_regular_reach(frame, access, reach) && reach->form == REACH_BOX;
}

/* Whether they are neighbours throughout, and neither writes an element of the other's. */
static bool are_interleaved(const Access *access, const Reach *a, const Reach *b) {
    const int64_t size = access->element_bytes;
    bool is_so = (b->affine.base - a->affine.base == size || a->affine.base - b->affine.base == size) &&
                 a->affine.parts[access->dims.rank - 1].stride == 2 * size;
    for (uint32_t dim = 0; dim < access->dims.rank; dim++)
        is_so &= !a->affine.parts[dim].table && !b->affine.parts[dim].table &&
                 a->affine.parts[dim].stride == b->affine.parts[dim].stride &&
                 !(a->affine.parts[dim].stride & (2 * size - 1)) && a->box.from[dim] == b->box.from[dim] &&
                 a->box.to[dim] == b->box.to[dim];
    return is_so;
}

static const char *packed_values(Frame *frame, const Store *store, unsigned which) {
    const Access *access = &store->access;
    const char *lanes = view_lanes(frame, &store->values, access->lanes,
                                   access_scratch(frame, access, SCRATCH_VALUES + which));
    if (access->element_bytes == access->lane_bytes)
        return lanes;
    char *packed = access_scratch(frame, access, SCRATCH_STAGING + which);
    frame->cpu->store[access->element](
        &(Rows){.memory = packed, .lanes = (char *)lanes, .rows = 1, .length = access->lanes});
    return packed;
}

typedef struct {
    const Cpu *cpu;
    const char *even, *odd;
    unsigned bytes;
} Interleaver;

static void interleave_run(void *context, MemoryRun run) {
    const Interleaver *self = context;
    const size_t first = (size_t)run.index * self->bytes;
    self->cpu->interleave(memory_at(run.address), self->even + first, self->odd + first, run.count,
                          self->bytes);
}

/* Skips the two stores, if it can do their work. */
static bool run_pair(Frame *frame, const Instruction *instruction) {
    const PairedStores *pair = instruction->detail;
    const Access *access = &pair->stores[0]->access;
    Reach reaches[2];
    if (!pair->is_possible || !find_box(frame, access, &reaches[0]) ||
        !find_box(frame, &pair->stores[1]->access, &reaches[1]) ||
        !are_interleaved(access, reaches, reaches + 1))
        return true;
    const bool even = reaches[1].affine.base < reaches[0].affine.base;
    access_settle_borrowers(frame, instruction,
                            (AddressRange){reaches[even].range.low, reaches[!even].range.high});
    Interleaver interleaver = {frame->cpu, packed_values(frame, pair->stores[even], 0),
                               packed_values(frame, pair->stores[!even], 1), access->element_bytes};
    const Access both = {
        .element_bytes = 2 * access->element_bytes, .lanes = access->lanes, .dims = access->dims};
    access_each_run(&both, &reaches[even], true, interleave_run, &interleaver);
    frame->has_written = true;
    frame->next = instruction->target;
    return true;
}

void lower_store_pair(Planner *p, const IrOp *first) {
    const IrOp *const ops[] = {first, p->op};
    const Label done = plan_new_label(p);
    PairedStores *pair = NEW(p->arena, PairedStores);
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        p->op = ops[i];
        plan_allow_updates(p);
    }
    chain_flush_all(p);
    emit_jump(p, run_pair, pair, done);
    plan_note_write(p);
    const uint32_t start = p->plan->code.count;
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        p->op = ops[i];
        pair->stores[i] = plan_store(p, ir_operand(p->op, 1));
    }
    plan_place_label(p, done);
    const Access *a = &pair->stores[0]->access, *b = &pair->stores[1]->access;
    /* Any further instruction makes an input of theirs. */
    pair->is_possible = p->plan->code.count == start + 2 && a->varying == b->varying &&
                        a->lanes >= LANE_GROUP && a->may_be_regular;
}
