/* How taints follow values through ops. A clean value costs nothing. */
#include "tools/check/checker.h"

static inline Taint merged(Checker *checker, Taint a, Taint b) {
    if (!a || !b || a == b)
        return a | b;
    const bool is_known = a == checker->last_meeting.a && b == checker->last_meeting.b;
    return is_known ? checker->last_meeting.result : taint_meet(checker, a, b);
}

static void merge_all(Checker *checker, Taint *into, const Taint *from, size_t count) {
    Taint differences = 0;
    for (size_t i = 0; i < count; i++) {
        const Taint a = into[i], b = from[i];
        into[i] = a ? a : b;
        differences |= b ? into[i] ^ b : 0;
    }
    for (size_t i = 0; differences && i < count; i++)
        into[i] = merged(checker, into[i], from[i]);
}

static Taint merge_line(Checker *checker, const Taint *taints, IrElements line) {
    Taint total = 0, previous = 0;
    for (uint32_t i = 0; i < line.count; i++) {
        const Taint own = taints[line.first.index + i * line.step];
        if (own != previous)
            total = merged(checker, total, previous = own);
    }
    return total;
}

static void merge_into_all(Checker *checker, Taint *into, Taint taint, uint32_t first, uint32_t count,
                           uint32_t step) {
    for (uint32_t i = 0; taint && i < count; i++)
        into[first + i * step] = merged(checker, into[first + i * step], taint);
}

static void spread_through_select(Checker *checker, const IrOp *op, Taint *out) {
    static const Taint clean[LANE_GROUP];
    const uint32_t count = ir_result(op)->type->count;
    const IrValue *condition = ir_operand(op, 0);
    Lanes in[] = {{observer_lanes(&checker->base, condition), condition->type->rank ? SIZE_MAX : 0},
                  {clean, 0},
                  {clean, 0}};
    for (uint32_t i = 1; i < 3; i++)
        if (taints_of(checker, ir_operand(op, i)))
            in[i] = all_lanes(taints_of(checker, ir_operand(op, i)));
    checker->base.cpu->loops[LOOP_SELECT32](out, in, ir_element_count(ir_result(op)));
    if (taints_of(checker, condition) && condition->type->rank)
        merge_all(checker, out, taints_of(checker, condition), count);
    else if (taints_of(checker, condition))
        merge_into_all(checker, out, *taints_of(checker, condition), 0, ir_element_count(ir_result(op)), 1);
}

/* Whether it is a number whatever its taints: an integer, or a float that was made of one. */
static bool is_finite(const IrValue *value) {
    const IrOp *op = value->definition;
    if (element_is_integer(value->type->element))
        return true;
    if (op && (op->code == IR_SITOFP || op->code == IR_UITOFP))
        return value->type->element != ELEMENT_F16 || ELEMENTS[ir_operand(op, 0)->type->element].bits <= 8;
    return op && op->operands.count == 1 && (ir_family(op) == IR_MOVE || op->code == IR_EXTF) &&
           is_finite(ir_operand(op, 0));
}

/* A clean 0 decides an `and` or a product with a number by itself, as all ones decide an `or`. */
static void clear_where_decided(Checker *checker, const IrOp *op, Taint *out) {
    const int64_t decisive = op->code == IR_ORI ? -1 : 0;
    EACH (operand, op->operands) {
        if (!is_finite(ir_operand(op, *operand == ir_operand(op, 0))))
            continue;
        const void *lanes = observer_lanes(&checker->base, *operand);
        const Taint *own = taints_of(checker, *operand);
        const unsigned bytes = lane_bytes((*operand)->type->element);
        for (uint32_t i = 0, count = (*operand)->type->count; i < count; i++)
            out[i] = read_lane(lanes, i, bytes) == decisive && !(own && own[i]) ? 0 : out[i];
    }
}

/* A factor's taints, less those at each depth where the other factor has only clean zeros. */
static const Taint *without_zeroed_depths(Checker *checker, const IrOp *dot, uint32_t operand,
                                          const Taint *in) {
    const IrValue *own = ir_operand(dot, operand), *other = ir_operand(dot, !operand);
    const uint32_t last = own->type->rank - 1;
    const VaryingBits own_axis = varying_of_axis(own->type, last - operand),
                      other_axis = varying_of_axis(other->type, last - !operand);
    const unsigned own_shift = log2_of(lowest_bit(own_axis) | !own_axis),
                   other_shift = log2_of(lowest_bit(other_axis) | !other_axis);
    const void *lanes = observer_lanes(&checker->base, other);
    const Taint *others = taints_of(checker, other);
    Taint *kept = observer_scratch(&checker->base, own->type->count),
          *matters = observer_scratch(&checker->base, own->type->shape[last - operand]);
    memset(matters, 0, own->type->shape[last - operand] * sizeof *matters);
    for (uint32_t i = 0; i < other->type->count; i++)
        if (read_lane(lanes, i, lane_bytes(other->type->element)) || (others && others[i]))
            matters[(i & other_axis) >> other_shift] = ~(Taint)0;
    for (uint32_t i = 0; i < own->type->count; i++)
        kept[i] = in[i] & matters[(i & own_axis) >> own_shift];
    return kept;
}

static void spread_through_product(Checker *checker, const IrValue *result, uint32_t operand, const Taint *in,
                                   Taint *out) {
    const IrType *type = result->type;
    const uint32_t rows = type->shape[type->rank - 2], columns = type->shape[type->rank - 1];
    const bool is_left = operand <= result->definition->scaled[0];
    if (result->definition->code == IR_DOT && is_finite(ir_operand(result->definition, operand)))
        in = without_zeroed_depths(checker, result->definition, operand, in);
    for (uint32_t start = 0; start < type->count; start += rows * columns) {
        for (uint32_t line = 0; line < (is_left ? rows : columns); line++) {
            const uint32_t first = start + line * (is_left ? columns : 1);
            merge_into_all(checker, out,
                           merge_line(checker, in, ir_sources((IrElement){result, first}, operand)), first,
                           is_left ? columns : rows, is_left ? 1 : columns);
        }
    }
}

static void spread_through_scan(Checker *checker, const IrValue *result, const Taint *in, Taint *out) {
    const IrOp *op = result->definition;
    const VaryingBits axis = varying_of_axis(result->type, (uint32_t)ir_integer(op, "axis", 0));
    const uint32_t count = result->type->count, flip = ir_integer(op, "reverse", false) ? axis : 0;
    merge_all(checker, out, in, count);
    for (uint32_t i = 0; i < count; i++)
        if (i & axis)
            out[i ^ flip] = merged(checker, out[i ^ flip], out[(i - lowest_bit(axis)) ^ flip]);
}

static void spread_through_gather(Checker *checker, const IrValue *result, const Taint *in, Taint *out) {
    const IrValue *indices = ir_operand(result->definition, 1);
    const void *lanes = observer_lanes(&checker->base, indices);
    for (uint32_t i = 0; i < result->type->count; i++) {
        const IrElements source =
            ir_gathered_from((IrElement){result, i}, read_lane(lanes, i, lane_bytes(indices->type->element)));
        out[i] = source.count ? in[source.first.index] : 0;
    }
}

static void spread_through_histogram(Checker *checker, const IrValue *result, uint32_t operand,
                                     const Taint *in, Taint *out) {
    const IrOp *op = result->definition;
    const int32_t *mask =
        operand == 0 && op->operands.count > 1 ? observer_lanes(&checker->base, ir_operand(op, 1)) : NULL;
    Taint total = 0;
    for (uint32_t i = 0; i < ir_operand(op, 0)->type->count; i++)
        total = in[i] && (!mask || mask[i]) ? merged(checker, total, in[i]) : total;
    merge_into_all(checker, out, total, 0, result->type->count, 1);
}

static void spread_from_operand(Checker *checker, const IrValue *result, uint32_t operand, const Taint *in,
                                Taint *out) {
    const IrOp *op = result->definition;
    switch (ir_family(op)) {
    case IR_PRODUCT:
        if (operand + 1 == op->operands.count)
            break;
        spread_through_product(checker, result, operand, in, out);
        return;
    case IR_ALONG_AXIS:
        if (op->code != IR_SCAN)
            break;
        spread_through_scan(checker, result, in, out);
        return;
    case IR_LOOKUP:
        if (operand > 0)
            break;
        spread_through_gather(checker, result, in, out);
        return;
    case IR_COUNTING: spread_through_histogram(checker, result, operand, in, out); return;
    case IR_SOURCE: /* for the others, ir_sources says all */
    case IR_ELEMENTWISE:
    case IR_PACKED:
    case IR_MOVE:
    case IR_ACCESS:
    case IR_WINDOW:
    case IR_EFFECT:
    case IR_CONTROL: break;
    }
    if (ir_element_count(ir_operand(op, operand)) == ir_element_count(result))
        merge_all(checker, out, in, ir_element_count(result));
    else
        for (uint32_t i = 0; i < ir_element_count(result); i++)
            out[i] =
                merged(checker, out[i], merge_line(checker, in, ir_sources((IrElement){result, i}, operand)));
}

/* An unsigned value below zero is put right by a sum that brings it back, and is meant by `x - low < count`.
 */
static void clear_where_recovered(Checker *checker, const IrOp *op, const IrValue *operand, Taint *out) {
    const Taint *own = taints_of(checker, operand), wrapped = taint_of_kind(TAINT_WRAPPED);
    const void *before = observer_lanes(&checker->base, operand),
               *after = op->code == IR_CMPI ? NULL : observer_lanes(&checker->base, ir_result(op));
    const unsigned bytes = lane_bytes(operand->type->element);
    for (uint32_t i = 0; i < operand->type->count; i++)
        if (own[i] & wrapped && (own[i] & wrapped) == (out[i] & wrapped) &&
            source_of(checker, TAINT_WRAPPED, own[i])->cause == CAUSE_BELOW_ZERO &&
            read_lane(before, i, bytes) < 0 && (!after || read_lane(after, i, bytes) >= 0))
            out[i] &= ~wrapped;
}

static bool may_recover(const IrOp *op, uint32_t operand) {
    if (op->code != IR_CMPI)
        return op->code == IR_ADDI || op->code == IR_SUBI;
    const int predicate = ir_choice(op, "predicate", IR_INTEGER_PREDICATES);
    return operand == 0 ? predicate == IR_ULT || predicate == IR_ULE : predicate >= IR_UGT;
}

/* `x ^ (x ^ y)` is `y`, which is how tl.flip and tl.sort swap the two halves of an axis. Returns the axis, or
 * 0. */
static VaryingBits swapped_axis(const IrOp *op) {
    const IrOp *total = op->code == IR_XORI ? ir_operand(op, 1)->definition : NULL;
    const IrOp *expansion = total && total->code == IR_BROADCAST ? ir_operand(total, 0)->definition : NULL;
    total = expansion && expansion->code == IR_EXPAND_DIMS ? ir_operand(expansion, 0)->definition : NULL;
    if (!total || total->code != IR_REDUCE || ir_operand(total, 0) != ir_operand(op, 0) ||
        !ir_combiner(total).only || ir_combiner(total).only->code != IR_XORI ||
        ir_integer(total, "axis", 0) != ir_integer(expansion, "axis", 0))
        return 0;
    const VaryingBits axis = varying_of_axis(ir_result(op)->type, (uint32_t)ir_integer(total, "axis", 0));
    return is_power_of_two(axis) ? axis : 0;
}

static void spread_to_result(Checker *checker, const IrValue *result, Taint *out) {
    const IrOp *op = result->definition;
    const VaryingBits swapped = swapped_axis(op);
    if (ir_family(op) == IR_MOVE)
        shadows_move(&checker->base, &checker->program->taints, result);
    else if (op->code == IR_SELECT)
        spread_through_select(checker, op, out);
    else if (swapped && taints_of(checker, ir_operand(op, 0)))
        for (uint32_t i = 0; i < result->type->count; i++)
            out[i] = taints_of(checker, ir_operand(op, 0))[i ^ swapped];
    else
        for (uint32_t i = 0; i < op->operands.count; i++)
            if (taints_of(checker, ir_operand(op, i)))
                spread_from_operand(checker, result, i, padding_settle(checker, op, i), out);
    if (op->code == IR_ANDI || op->code == IR_ORI || op->code == IR_MULI || op->code == IR_MULF)
        clear_where_decided(checker, op, out);
    for (uint32_t i = 0; checker->sources[TAINT_WRAPPED].count && i < op->operands.count; i++)
        if (taints_of(checker, ir_operand(op, i)) && may_recover(op, i))
            clear_where_recovered(checker, op, ir_operand(op, i), out);
}

/* Drops what no longer applies, and notices if nothing is left. */
static void tidy(Checker *checker, const IrValue *result, Taint *out) {
    const uint32_t count = ir_element_count(result);
    const bool is_float = result->type->kind == IR_BLOCK && element_is_float(result->type->element);
    const IrOp *op = result->definition;
    const bool keeps_bits = op->code == IR_BITCAST || op->code == IR_ARITH_BITCAST || op->code == IR_SELECT ||
                            ir_family(op) == IR_MOVE || swapped_axis(op);
    const Taint dropped = (is_float || keeps_bits ? 0 : taint_of_kind(TAINT_NAN)) |
                          (checker_hides_wrapping(checker, op) ? taint_of_kind(TAINT_WRAPPED) : 0);
    Taint any = 0;
    for (uint32_t i = 0; i < count; i++)
        any |= out[i] &= ~dropped;
    if (is_float && any & taint_of_kind(TAINT_NAN)) {
        const void *lanes = observer_lanes(&checker->base, result);
        int32_t *is_number = observer_scratch(&checker->base, count);
        const LoopId equal = loop_for_width(LOOP_FEQ32, lane_bytes(result->type->element));
        checker->base.cpu->loops[equal](is_number, (Lanes[]){all_lanes(lanes), all_lanes(lanes)}, count);
        any = 0;
        for (uint32_t i = 0; i < count; i++)
            any |= out[i] &= ~(taint_of_kind(TAINT_NAN) & (Taint)is_number[i]);
    }
    if (!any)
        shadows_clear(&checker->program->taints, result);
}

void taint_spread(Checker *checker) {
    const IrOp *op = checker->base.event->op;
    const bool has_taint = shadows_in_operands(&checker->program->taints, op);
    EACH (result, op->results) {
        shadows_clear(&checker->program->taints, *result);
        if (!has_taint)
            continue;
        Taint *out = taint_open(checker, *result);
        spread_to_result(checker, *result, out);
        tidy(checker, *result, out);
    }
}
