/* A load whose result is only stored goes straight from memory to memory. */
#include "interp/memory/load_store.h"

typedef struct {
    const Load *load;
    const Store *store;
    bool is_possible;
} Copy;

static bool may_copy(const Frame *frame, const Copy *copy) {
    return copy->is_possible &&
           !access_sites_may_meet(frame->run->params, copy->load->access.site, copy->store->access.site);
}

/* Loads straight into the store's memory and skips the two, if it can. */
static bool run_copy(Frame *frame, const Instruction *instruction) {
    const Copy *copy = instruction->detail;
    const Access *from = &copy->load->access, *to = &copy->store->access;
    AddressRange range;
    Reach reach;
    if (!may_copy(frame, copy) || !access_stores_like_lanes(frame, to, &range))
        return true;
    access_settle_borrowers(frame, instruction, range);
    if (!access_find_reach(frame, from, &reach))
        return false;
    access_load_reach(frame, copy->load, &reach, memory_at(range.low));
    frame->has_written = true;
    frame->next = instruction->target;
    return true;
}

static bool is_whole_in_rows(const Access *access, const Reach *reach) {
    if (reach->form == REACH_BOX)
        return box_is_full(&reach->box, &access->dims) &&
               reach->affine.parts[access->dims.rank - 1].stride == access->element_bytes;
    uint32_t lanes = 0;
    for (uint32_t i = 0; reach->form == REACH_PIECES && i < reach->piece_count; i++)
        lanes += reach->pieces[i].count;
    return lanes == access->lanes && reach->stride == access->element_bytes;
}

typedef struct {
    const Access *access;
    Reach reach;
} CopyTarget;

static void copy_run(void *context, MemoryRun run) {
    const CopyTarget *to = context;
    const Dims *dims = &to->access->dims;
    int64_t address = to->reach.affine.base;
    for (uint32_t dim = dims->rank; dim-- > 0; run.index >>= log2_of(dims->sides[dim]))
        address += affine_part(&to->reach.affine, dim, run.index & (dims->sides[dim] - 1));
    memcpy(memory_at((uint64_t)address), memory_at(run.address),
           (size_t)run.count * to->access->element_bytes);
}

/* Elements that are narrower than lanes go as they are stored, if both ends are whole rows. */
static bool run_narrow_copy(Frame *frame, const Instruction *instruction) {
    const Copy *copy = instruction->detail;
    const Access *from = &copy->load->access;
    CopyTarget to;
    Reach reach;
    to.access = &copy->store->access;
    if (!may_copy(frame, copy) || !access_find_regular_reach(frame, to.access, &to.reach) ||
        !is_whole_in_rows(to.access, &to.reach) || !access_find_structured_reach(frame, from, &reach) ||
        !is_whole_in_rows(from, &reach) ||
        (reach.form == REACH_PIECES && !access_is_like_lanes(to.access, &to.reach.affine)))
        return true;
    access_settle_borrowers(frame, instruction, to.reach.range);
    access_each_run(from, &reach, true, copy_run, &to);
    frame->has_written = true;
    frame->next = instruction->target;
    return true;
}

void lower_copy(Planner *p, const IrValue *values) {
    const IrOp *store = p->op, *load = values->definition;
    while (!ir_has_trait(load, IR_READS))
        load = ir_operand(load, 0)->definition;
    const Label done = plan_new_label(p);
    Copy *copy = NEW(p->arena, Copy);
    chain_flush_all(p);
    emit_jump(p, ELEMENTS[values->type->element].bytes < 4 ? run_narrow_copy : run_copy, copy, done);
    plan_note_write(p);
    const uint32_t first = p->plan->code.count;
    p->op = load;
    copy->load = plan_load(p);
    p->op = store;
    copy->store = plan_store(p, ir_result(load));
    plan_place_label(p, done);
    const Access *from = &copy->load->access, *to = &copy->store->access;
    /* Any further instruction makes an input of theirs. */
    copy->is_possible = p->plan->code.count == first + 2 && from->varying == to->varying &&
                        from->lanes >= LANE_GROUP && from->may_be_regular && to->may_be_regular;
}
