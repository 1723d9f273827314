/* The ops that index a block with a block: gather and histogram. */
#include "interp/plan/lower.h"

typedef struct {
    SlotId out, values, indices;
    AxisSplit source;
    size_t length; /* of the result's axis */
} Gather;

static bool report_bad_index(Frame *frame, const Instruction *instruction, size_t lane, int64_t index) {
    const Gather *gather = instruction->detail;
    Diagnostic warning;
    diagnostic_set(&warning, SEVERITY_WARNING, "out-of-bounds", instruction->op->location,
                   "gather reads index %lld of an axis of %zu; it yields 0", (long long)index,
                   gather->source.length);
    diagnostic_add_detail(&warning, "lane %zu of %u", lane, ir_result(instruction->op)->type->count);
    return frame_survive(frame, instruction->op, &warning, (uint32_t)lane);
}

static bool run_gather(Frame *frame, const Instruction *instruction) {
    const Gather *gather = instruction->detail;
    const AxisSplit source = gather->source;
    const unsigned bytes = frame->slots[gather->out].bytes, index_bytes = frame->slots[gather->indices].bytes;
    const void *values = dense_lanes(frame, gather->values), *indices = dense_lanes(frame, gather->indices);
    size_t outside = 0;
    for (size_t outer = 0, lane = 0; outer < source.outer; outer++) {
        for (size_t i = 0; i < gather->length * source.inner; i++, lane++) {
            int64_t index = read_lane(indices, lane, index_bytes), value = 0;
            if ((uint64_t)index < source.length)
                value = read_lane(
                    values, (outer * source.length + (size_t)index) * source.inner + (i & (source.inner - 1)),
                    bytes);
            else if (outside++ == 0 && !report_bad_index(frame, instruction, lane, index))
                return false;
            write_lane(frame->lanes[gather->out], lane, bytes, value);
        }
    }
    pad_slot(frame, gather->out);
    return true;
}

static SlotId whole_operand(Planner *p, uint32_t index) {
    return plan_input(p, term_expand(p, operand_term(p, index), varying_all(ir_operand(p->op, index)->type)));
}

static SlotId whole_result(Planner *p) {
    const IrType *type = ir_result(p->op)->type;
    Term result = term_new(p, varying_all(type), lane_bytes(type->element));
    bind_term(p, ir_result(p->op), result);
    return plan_output(p, result);
}

void lower_gather(Planner *p) {
    const IrType *source = ir_operand(p->op, 0)->type;
    const uint32_t axis = (uint32_t)ir_integer(p->op, "axis", 0);
    Gather *gather = DETAIL(p, Gather, .source = {1, source->shape[axis], 1},
                            .length = ir_result(p->op)->type->shape[axis]);
    for (uint32_t i = 0; i < source->rank; i++)
        *(i < axis ? &gather->source.outer : &gather->source.inner) *= i == axis ? 1 : source->shape[i];
    gather->values = whole_operand(p, 0);
    gather->indices = whole_operand(p, 1);
    plan_keep_for_observer(p);
    gather->out = whole_result(p);
    emit_instruction(p, run_gather, gather);
}

typedef struct {
    SlotId out, values;
} Histogram;

static bool run_histogram(Frame *frame, const Instruction *instruction) {
    const Histogram *histogram = instruction->detail;
    const Slot *bins = &frame->slots[histogram->out], *slot = &frame->slots[histogram->values];
    const void *values = dense_lanes(frame, histogram->values);
    void *counts = memset(frame->lanes[histogram->out], 0, (size_t)bins->lanes * bins->bytes);
    for (size_t lane = 0; lane < slot->lanes; lane++) {
        uint64_t bin = (uint64_t)read_lane(values, lane, slot->bytes);
        if (bin < bins->lanes)
            write_lane(counts, bin, bins->bytes, read_lane(counts, bin, bins->bytes) + 1);
    }
    pad_slot(frame, histogram->out);
    return true;
}

void lower_histogram(Planner *p) {
    Term values = term_as_unsigned(p, operand_term(p, 0), operand_element(p, 0));
    if (p->op->operands.count > 1)
        values = term_select_lanes(p, operand_term(p, 1), values, term_constant(p, bytes_of(p, values), -1));
    SlotId in = plan_input(p, term_expand(p, values, varying_all(ir_operand(p->op, 0)->type)));
    emit_instruction(p, run_histogram, DETAIL(p, Histogram, whole_result(p), in));
    const IrValue *result = ir_result(p->op);
    bind_term(p, result, term_normalize(p, term_of(p, result), result->type->element));
}
