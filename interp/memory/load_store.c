/* Loads and stores, through pointers, block pointers and descriptors. */
#include "interp/memory/load_store.h"

#include "interp/plan/deferral.h"
#include "interp/plan/lower.h"

#include <math.h>

static Lanes other_lanes(Frame *frame, const Load *load) {
    const Access *access = &load->access;
    if (access->window && window_pads_with_nan(frame, access->window))
        return (Lanes){frame->lanes[load->nan], 0};
    if (load->other.is_scalar)
        return (Lanes){frame->lanes[load->other.slot], 0};
    return all_lanes(
        view_lanes(frame, &load->other, access->lanes, access_scratch(frame, access, SCRATCH_VALUES)));
}

static void fill(const Frame *frame, char *lanes, Lanes other, size_t first, size_t end, unsigned bytes) {
    if (first == end)
        return;
    if (other.wrap)
        memcpy(lanes + first * bytes, (const char *)other.data + first * bytes, (end - first) * bytes);
    else
        frame->cpu->ramp(lanes + first * bytes, read_lane(other.data, 0, bytes), 0, end - first, bytes);
}

static void fill_outside(const Frame *frame, const Access *access, const BoxMask *box, char *lanes,
                         Lanes other, uint32_t dim, size_t first, size_t count) {
    const size_t pitch = count / access->dims.sides[dim];
    fill(frame, lanes, other, first, first + box->from[dim] * pitch, access->lane_bytes);
    for (uint32_t i = box->from[dim]; pitch > 1 && i < box->to[dim]; i++)
        fill_outside(frame, access, box, lanes, other, dim + 1, first + i * pitch, pitch);
    fill(frame, lanes, other, first + box->to[dim] * pitch, first + count, access->lane_bytes);
}

bool access_is_like_lanes(const Access *access, const Affine *affine) {
    int64_t stride = access->element_bytes;
    bool is_alike = !(affine->base & (stride - 1));
    for (uint32_t dim = access->dims.rank; dim-- > 0; stride *= access->dims.sides[dim])
        is_alike &= affine->parts[dim].stride == stride;
    return is_alike;
}

static Scattered scattered_lanes(const Frame *frame, const Access *access, const Reach *reach, void *lanes) {
    char *packed =
        access->element_bytes == access->lane_bytes ? lanes : access_scratch(frame, access, SCRATCH_STAGING);
    return (Scattered){packed,        reach->addresses,      reach->safe,
                       access->lanes, access->element_bytes, plan_uses(frame->run->plan, FAST_RUNS)};
}

static void load_scattered(Frame *frame, const Access *access, const Reach *reach, void *lanes) {
    const Scattered scattered = scattered_lanes(frame, access, reach, lanes);
    frame->cpu->gather(&scattered);
    if (scattered.packed != lanes)
        frame->cpu->load[access->element](
            &(Rows){.memory = scattered.packed, .lanes = lanes, .rows = 1, .length = access->lanes});
}

static void load_part_of_box(Frame *frame, const Load *load, const Reach *reach, void *lanes) {
    enum { SHORT_ROW = 128 };
    const Access *access = &load->access;
    const uint32_t last = access->dims.rank - 1;
    /* One pass over all the lanes is quicker than one for the end of each short row. */
    const bool fills_first = access->dims.sides[last] <= SHORT_ROW &&
                             reach->box.to[last] < access->dims.sides[last] &&
                             reach->affine.parts[last].stride == access->element_bytes;
    if (fills_first)
        fill(frame, lanes, other_lanes(frame, load), 0, access->lanes, access->lane_bytes);
    access_move_box(frame, access, reach, lanes);
    if (!fills_first)
        fill_outside(frame, access, &reach->box, lanes, other_lanes(frame, load), 0, 0, access->lanes);
}

static void load_pieces(Frame *frame, const Load *load, const Reach *reach, void *lanes) {
    const Access *access = &load->access;
    access_move_pieces(frame, access, reach, lanes);
    if (!access->has_mask)
        return;
    const Lanes other = other_lanes(frame, load);
    uint32_t first = 0;
    for (const MemoryRun *piece = reach->pieces; piece < reach->pieces + reach->piece_count; piece++) {
        fill(frame, lanes, other, first, piece->index, access->lane_bytes);
        first = piece->index + piece->count;
    }
    fill(frame, lanes, other, first, access->lanes, access->lane_bytes);
}

static bool are_like_lanes(const Access *access, const Rows *rows) {
    return !((uintptr_t)rows->memory & (access->lane_bytes - 1)) &&
           (rows->rows == 1 || rows->memory_pitch == (ptrdiff_t)rows->lane_pitch);
}

void access_load_reach(Frame *frame, const Load *load, const Reach *reach, void *lanes) {
    const Access *access = &load->access;
    if (reach->form == REACH_NOTHING)
        fill(frame, lanes, other_lanes(frame, load), 0, access->lanes, access->lane_bytes);
    else if (reach->form == REACH_SCATTERED)
        load_scattered(frame, access, reach, lanes);
    else if (reach->form == REACH_PIECES)
        load_pieces(frame, load, reach, lanes);
    else if (reach->form == REACH_BOX && !box_is_full(&reach->box, &access->dims))
        load_part_of_box(frame, load, reach, lanes);
    else
        access_move_box(frame, access, reach, lanes);

    if (reach->form >= REACH_MASKED && (access->has_mask || access->window)) {
        const Lanes choices[] = {all_lanes(reach->mask), all_lanes(lanes), other_lanes(frame, load)};
        frame->cpu->loops[loop_for_width(LOOP_SELECT32, access->lane_bytes)](lanes, choices, access->lanes);
    }
}

static bool load_in_general(Frame *frame, const Load *load) {
    const Access *access = &load->access;
    Reach reach;
    if (!access_find_reach(frame, access, &reach))
        return false;
    if (reach.form == REACH_BOX && frame->slots[load->out].may_borrow &&
        box_is_full(&reach.box, &access->dims) && access_is_like_lanes(access, &reach.affine)) {
        frame->lanes[load->out] = memory_at((uint64_t)reach.affine.base);
        return true;
    }
    access_load_reach(frame, load, &reach, frame->lanes[load->out] = own_lanes(frame, load->out));
    if (access->lanes < LANE_GROUP)
        pad_slot(frame, load->out);
    return true;
}

static bool run_load(Frame *frame, const Instruction *instruction) {
    const Load *load = instruction->detail;
    const Access *access = &load->access;
    Rows rows;
    AddressRange range;
    if (!find_rows(frame, access, &rows, &range))
        return load_in_general(frame, load);
    if (frame->slots[load->out].may_borrow && are_like_lanes(access, &rows)) {
        frame->lanes[load->out] = rows.memory;
        return true;
    }
    frame->lanes[load->out] = rows.lanes = own_lanes(frame, load->out);
    frame->cpu->load[access->element](&rows);
    if (access->lanes < LANE_GROUP)
        pad_slot(frame, load->out);
    return true;
}

static bool run_volatile_load(Frame *frame, const Instruction *instruction) {
    const Load *load = instruction->detail;
    frame->polled = (uint64_t)scalar_in(frame, load->access.pointer.slot);
    return run_load(frame, instruction);
}

/* If each piece of the addresses is one address, the integers there are pieces too. */
static bool load_as_pieces(Frame *frame, const Load *load, Structure *result) {
    const Access *access = &load->access;
    const int64_t other = scalar_in(frame, load->other.slot);
    Reach reach;
    if (!is_small(other) || !access_find_pieces(frame, access, &reach) || reach.stride)
        return false;
    PieceWriter writer = pieces_begin(tables_of(result), &access->dims);
    Pieces pieces = {.low = other, .high = other};
    uint32_t end = 0;
    for (const MemoryRun *piece = reach.pieces; piece < reach.pieces + reach.piece_count; piece++) {
        int64_t lane;
        frame->cpu->load[access->element](
            &(Rows){.memory = memory_at(piece->address), .lanes = (char *)&lane, .rows = 1, .length = 1});
        const int64_t value = read_lane(&lane, 0, access->lane_bytes);
        if (!is_small(value))
            return false;
        if (piece->index > end)
            pieces_put(&writer, other, piece->index);
        end = piece->index + piece->count;
        pieces_put(&writer, value, end);
        pieces.low = MIN(pieces.low, value);
        pieces.high = MAX(pieces.high, value);
    }
    if (end < access->lanes)
        pieces_put(&writer, other, access->lanes);
    return pieces_give(result, &access->dims, &writer, pieces, false);
}

static bool run_load_of_indices(Frame *frame, const Instruction *instruction) {
    const Load *load = instruction->detail;
    Structure *result = structure_in(frame, load->out);
    result->has_lanes = !load_as_pieces(frame, load, result);
    if (!result->has_lanes)
        return true;
    structure_make_dense(result);
    return run_load(frame, instruction);
}

static bool may_load_pieces(const Planner *p, const Load *load) {
    const Access *access = &load->access;
    return (access->element == ELEMENT_I32 || access->element == ELEMENT_I64) && access->may_be_regular &&
           !access->window && !access->is_observed && load->other.is_scalar &&
           p->plan->slots.items[access->pointer.slot].may_be_pieces;
}

static const IrValue *optional_operand(const IrOp *op, uint32_t index) {
    return ir_operand(op, 0)->type->kind == IR_BLOCK && index < op->operands.count ? ir_operand(op, index)
                                                                                   : NULL;
}

const Load *plan_load(Planner *p) {
    const IrOp *op = p->op;
    const IrType *type = ir_result(op)->type;
    const Term zero = term_constant(p, lane_bytes(type->element), 0);
    const Term nan = element_is_float(type->element) ? term_float(p, type->element, NAN) : zero;
    const Term padding = ir_integer(op, "padding", 0) == PAD_WITH_NAN ? nan : zero;
    const Term other = optional_operand(op, 2) ? operand_term(p, 2) : padding;
    Load *load = DETAIL(p, Load, .access = plan_access(p, optional_operand(op, 1), NULL, other.varying),
                        .nan = nan.slot);
    const Access *access = &load->access;
    load->other = access_view(p, access, other);
    const Term result = term_new(p, access->varying, access->lane_bytes);
    Slot *slot = slot_of(p, result);
    slot->may_be_pieces = may_load_pieces(p, load);
    if (slot->may_be_pieces)
        slot->dims = access->dims;
    else
        slot->may_borrow = plan_uses(p->plan, FAST_BORROWING) && access->lanes >= LANE_GROUP &&
                           access->element_bytes == access->lane_bytes &&
                           !ir_integer(op, "isVolatile", false);
    load->out = plan_output(p, result);
    const bool polls = ir_integer(op, "isVolatile", false) && !access->window && access->lanes == 1;
    emit_instruction(p,
                     slot->may_be_pieces ? run_load_of_indices
                     : polls             ? run_volatile_load
                                         : run_load,
                     load);
    bind_term(p, ir_result(op), result);
    return load;
}

void lower_load(Planner *p) { plan_load(p); }

bool access_stores_like_lanes(Frame *frame, const Access *access, AddressRange *range) {
    Rows rows;
    if (find_rows(frame, access, &rows, range))
        return are_like_lanes(access, &rows);
    Reach reach;
    if (!access_find_regular_reach(frame, access, &reach) || reach.form != REACH_BOX)
        return false;
    *range = reach.range;
    return box_is_full(&reach.box, &access->dims) && access_is_like_lanes(access, &reach.affine);
}

/* Whether a load lies just where `values` will be made, and each of its lanes is done with by then. */
static bool is_used_up_in_step(const Frame *frame, SlotId load, SlotId values, uint64_t address) {
    const Slot *old = &frame->slots[load], *new = &frame->slots[values];
    return frame->lanes[load] == memory_at(address) && old->lanes == new->lanes && old->bytes == new->bytes &&
           old->last_moment < new->first_moment;
}

/* Before the values are computed: if they will lie in memory as they do in lanes, has them made there. */
static bool run_aim(Frame *frame, const Instruction *instruction) {
    const Store *store = instruction->detail;
    const SlotId slot = store->values.slot;
    AddressRange range;
    frame->lanes[slot] = own_lanes(frame, slot);
    if (frame->slots[slot].may_borrow && access_stores_like_lanes(frame, &store->access, &range)) {
        EACH (borrower, instruction->borrowers)
            if (!is_used_up_in_step(frame, *borrower, slot, range.low))
                access_settle_borrower(frame, *borrower, range);
        frame->lanes[slot] = memory_at(range.low);
    }
    return true;
}

static bool may_aim(Planner *p, const Access *access, Term values) {
    return plan_uses(p->plan, FAST_BORROWING) && access->may_be_regular && chain_is_last_pending(p, values) &&
           values.varying == access->varying && access->lanes >= LANE_GROUP &&
           access->element_bytes == access->lane_bytes;
}

static void store_scattered(Frame *frame, const Access *access, const Reach *reach, const void *lanes) {
    const Scattered scattered = scattered_lanes(frame, access, reach, (void *)lanes);
    if (scattered.packed != lanes)
        frame->cpu->store[access->element](
            &(Rows){.memory = scattered.packed, .lanes = (char *)lanes, .rows = 1, .length = access->lanes});
    frame->cpu->scatter(&scattered);
}

static bool run_store(Frame *frame, const Instruction *instruction) {
    const Store *store = instruction->detail;
    const Access *access = &store->access;
    Reach reach;
    if (store->is_aimed && frame->lanes[store->values.slot] != own_lanes(frame, store->values.slot)) {
        frame->has_written = true;
        return true;
    }
    Rows rows;
    const bool has_rows = find_rows(frame, access, &rows, &reach.range);
    if (!has_rows && !access_find_reach(frame, access, &reach))
        return false;
    if (!has_rows && reach.form == REACH_NOTHING)
        return true;
    access_settle_borrowers(frame, instruction, reach.range);
    const void *values =
        view_lanes(frame, &store->values, access->lanes, access_scratch(frame, access, SCRATCH_VALUES));
    rows.lanes = (char *)values;
    if (has_rows)
        frame->cpu->store[access->element](&rows);
    else if (reach.form == REACH_BOX)
        access_move_box(frame, access, &reach, (void *)values);
    else if (reach.form == REACH_PIECES)
        access_move_pieces(frame, access, &reach, (void *)values);
    else
        store_scattered(frame, access, &reach, values);
    if (access->lanes == 1)
        frame_cue(frame, reach.range.low);
    frame->has_written = true;
    return true;
}

const Store *plan_store(Planner *p, const IrValue *values) {
    const Term term = term_of(p, values);
    Store *store = DETAIL(p, Store, .access = plan_access(p, optional_operand(p->op, 2), values, 0));
    store->is_aimed = may_aim(p, &store->access, term);
    if (store->is_aimed) {
        slot_of(p, term)->may_borrow = true;
        emit_before_write(p, run_aim, store);
    }
    store->values = access_view(p, &store->access, term);
    emit_write(p, run_store, store);
    if (store->is_aimed)
        lifetime_of(p, term.slot)->stored_at = p->moment + 1;
    return store;
}

void lower_store(Planner *p) {
    const IrOp *first = plan_first_of_pair(p, p->op);
    if (first) {
        lower_store_pair(p, first);
        return;
    }
    const IrValue *values = p->op->code == IR_STORE ? ir_operand(p->op, 1) : LAST(p->op->operands);
    plan_allow_updates(p);
    if (values->definition && plan_is_deferred(p, values->definition))
        lower_copy(p, values);
    else
        plan_store(p, values);
}
