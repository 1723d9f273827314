/* Shape ops. Each renames or reorders index bits, and moves lanes only if their order changes. */
#include "interp/plan/lower.h"
#include "interp/structure/structure.h"

typedef struct {
    SlotId out, in;
    uint32_t matrices, rows, columns, bytes;
} Transposition;

static bool run_transposition(Frame *frame, const Instruction *instruction) {
    const Transposition *t = instruction->detail;
    const size_t size = (size_t)t->rows * t->columns * t->bytes;
    const char *in = dense_lanes(frame, t->in);
    for (size_t i = 0; i < t->matrices; i++)
        frame->cpu->transpose((char *)frame->lanes[t->out] + i * size, in + i * size, t->rows, t->columns,
                              t->bytes);
    return true;
}

/* Whether `remap` swaps the rows and columns of large matrices, which has a faster loop. */
static bool find_transposition(const Remap *remap, Term source, VaryingBits varying, Transposition *found) {
    const unsigned bits = varying_count(varying);
    unsigned row_bits = 0;
    while (row_bits < bits && remap->strides[row_bits] != 1)
        row_bits++;
    uint32_t rows = 1U << row_bits, columns = remap->strides[0];
    if (bits != varying_count(source.varying) || rows < 8 || columns < 8)
        return false;
    for (unsigned bit = 0; bit < bits; bit++) {
        uint32_t place = 1U << bit;
        if (remap->strides[bit] != (place < rows             ? place * columns
                                    : place / rows < columns ? place / rows
                                                             : place))
            return false;
    }
    *found = (Transposition){
        .matrices = varying_lanes(varying) / rows / columns, .rows = rows, .columns = columns};
    return true;
}

static VaryingBits reordered_layout(VaryingBits varying, const BitOrder *order) {
    VaryingBits result = 0;
    for (unsigned bit = 0; bit < order->count; bit++)
        result |= order->sources[bit] >= 0 ? (varying >> order->sources[bit] & 1) << bit : 0;
    return result;
}

Term term_reorder_bits(Planner *p, Term term, const BitOrder *order) {
    const VaryingBits varying = reordered_layout(term.varying, order);
    Remap remap = {.offset = varying_lane_of_index(term.varying, order->fixed)};
    bool keeps_order = varying_count(varying) == varying_count(term.varying);
    for (unsigned bit = 0; bit < varying_count(varying); bit++) {
        unsigned source = (unsigned)order->sources[log2_of(varying_index_of_lane(varying, 1U << bit))];
        remap.strides[bit] = varying_lane_of_index(term.varying, 1U << source);
        keeps_order &= remap.strides[bit] == 1U << bit;
    }
    if (keeps_order)
        return (Term){term.slot, varying};
    Transposition transposition;
    if (!find_transposition(&remap, term, varying, &transposition))
        return term_apply_remap(p, term, varying, remap);
    Term result = term_new(p, varying, bytes_of(p, term));
    transposition.bytes = bytes_of(p, term);
    transposition.in = plan_input(p, term);
    transposition.out = plan_output(p, result);
    emit_instruction(p, run_transposition, arena_copy(p->arena, &transposition, sizeof transposition));
    return result;
}

Term term_slice_bits(Planner *p, Term term, VaryingBits where, uint32_t value) {
    BitOrder order = {.count = MAX_INDEX_BITS, .fixed = value & where};
    for (int bit = 0; bit < MAX_INDEX_BITS; bit++)
        order.sources[bit] = (int8_t)(where >> bit & 1 ? -1 : bit);
    return term_reorder_bits(p, term, &order);
}

Term term_join_on_bit(Planner *p, Term low, Term high, VaryingBits bit) {
    void *lanes;
    Term is_high = term_constant_block(p, bit, 4, &lanes);
    for (size_t i = 0; i < LANE_GROUP; i++)
        write_lane(lanes, i, 4, i % 2 ? -1 : 0);
    return term_select_lanes(p, is_high, high, low);
}

Term term_without_bits(Term term, VaryingBits where) {
    return (Term){term.slot, varying_lane_of_index(~where, term.varying)};
}
Term term_with_bits(Term term, VaryingBits where) {
    return (Term){term.slot, varying_index_of_lane(~where, term.varying)};
}

static Term broadcast(const Planner *p) {
    const IrType *from = ir_operand(p->op, 0)->type, *to = ir_result(p->op)->type;
    VaryingBits stretched = 0;
    for (uint32_t axis = 0; axis < to->rank; axis++)
        stretched |= from->shape[axis] == 1 ? varying_of_axis(to, axis) : 0;
    return term_with_bits(operand_term(p, 0), stretched);
}

static BitOrder order_of_trans(const IrOp *op) {
    const IrType *from = ir_operand(op, 0)->type;
    BitOrder order = {0};
    for (uint32_t axis = from->rank; axis-- > 0;) {
        uint32_t source = (uint32_t)ir_attribute(op, "order")->integers.items[axis];
        for (VaryingBits bits = varying_of_axis(from, source); bits; bits &= bits - 1)
            order.sources[order.count++] = (int8_t)log2_of(bits);
    }
    return order;
}

static Term transpose_lanes(Planner *p) {
    BitOrder order = order_of_trans(p->op);
    return term_reorder_bits(p, operand_term(p, 0), &order);
}

static void lower_trans(Planner *p) {
    BitOrder order = order_of_trans(p->op);
    VaryingBits varying = reordered_layout(operand_term(p, 0).varying, &order);
    if (!lower_structured_trans(p, ir_attribute(p->op, "order")->integers.items, varying, transpose_lanes))
        bind_term(p, ir_result(p->op), transpose_lanes(p));
}

void lower_shape(Planner *p) {
    const IrOp *op = p->op;
    const Term first = operand_term(p, 0);
    switch (op->code) {
    case IR_SPLAT: /* only a pack's scalar varies */
        bind_term(
            p, ir_result(op),
            (Term){first.slot, first.varying * (ir_result(op)->type->count / p->plan->programs_per_frame)});
        break;
    case IR_BROADCAST: bind_term(p, ir_result(op), broadcast(p)); break;
    case IR_TRANS: lower_trans(p); break;
    case IR_CAT:
        bind_term(p, ir_result(op),
                  term_join_on_bit(p, first, operand_term(p, 1), ir_operand(op, 0)->type->count));
        break;
    case IR_JOIN:
        bind_term(p, ir_result(op),
                  term_join_on_bit(p, term_with_bits(first, 1), term_with_bits(operand_term(p, 1), 1), 1));
        break;
    case IR_SPLIT:
        for (uint32_t half = 0; half < 2; half++)
            bind_term(p, op->results.items[half], term_without_bits(term_slice_bits(p, first, 1, half), 1));
        break;
    default: bind_term(p, ir_result(op), first);
    }
}
