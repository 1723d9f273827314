/* Whether masked-off lanes change anything. Triton's code for NVIDIA's GPUs sets them to zero, and many right
 * kernels count on that. Such a lane is judged where it meets real data: a zero in a sum does no harm. */
#include "tools/check/checker.h"

#include <math.h>

/* One operand of the present op. */
typedef struct {
    Checker *checker;
    const IrOp *op;
    uint32_t operand;
    const IrValue *value;
    const void *lanes;
    const Taint *taints;
    Taint *settled;
} Meeting;

static bool is_zero(const IrValue *value, const void *lanes, uint32_t index) {
    const Element element = value->type->element;
    const uint64_t lane = (uint64_t)read_lane(lanes, index, lane_bytes(element));
    return element_is_float(element) ? !zero_extend(lane, 8 * lane_bytes(element) - 1) : !lane;
}

bool padding_is_pending(const Checker *checker, Taint taint) {
    return taint & taint_of_kind(TAINT_UNDEFINED) &&
           source_of(checker, TAINT_UNDEFINED, taint)->harm == HARM_PENDING;
}

static bool is_pending_at(const Checker *checker, const Taint *taints, uint32_t index) {
    return taints && padding_is_pending(checker, taints[index]);
}

static void settle(const Meeting *m, uint32_t index, Harm harm) {
    m->settled[index] = taint_with_harm(m->checker, m->taints[index], harm);
}

/* The same in a whole row or column, like a mean or a bias. Padding that meets it is still padding. */
static bool is_spread(const IrValue *value) {
    const IrOp *op = value->definition;
    if (op && ir_has_trait(op, IR_CONVERTS))
        return is_spread(ir_operand(op, 0));
    return op && value->type->rank &&
           (op->code == IR_CONSTANT || op->code == IR_SPLAT || op->code == IR_BROADCAST);
}

static void settle_elementwise(const Meeting *m) {
    const IrOp *op = m->op;
    const bool multiplies = op->code == IR_MULF || op->code == IR_MULI, picks = ir_has_trait(op, IR_PICKS);
    const bool adds = op->code == IR_ADDF || op->code == IR_ADDI || op->code == IR_ORI ||
                      op->code == IR_XORI ||
                      ((op->code == IR_SUBF || op->code == IR_SUBI) && m->operand == 1);
    const IrValue *other = ir_operand(op, !m->operand), *result = ir_result(op);
    if (!multiplies && (!(adds || picks) || is_spread(other)))
        return;
    const void *others = observer_lanes(&m->checker->base, other),
               *results = observer_lanes(&m->checker->base, result);
    const Taint *other_taints = taints_of(m->checker, other);
    const unsigned bytes = lane_bytes(result->type->element);
    for (uint32_t i = 0; i < result->type->count; i++) {
        if (!(m->taints[i] & taint_of_kind(TAINT_UNDEFINED)))
            continue;
        const bool meets_data = !is_pending_at(m->checker, other_taints, i),
                   is_own_zero = is_zero(m->value, m->lanes, i);
        bool is_absorbed = meets_data && read_lane(results, i, bytes) == read_lane(others, i, bytes);
        if (multiplies)
            is_absorbed =
                is_zero(other, others, i) && is_zero(result, results, i) && (meets_data || !is_own_zero);
        else if (adds) /* a zero that is no accumulator may be padding too */
            is_absorbed &= is_own_zero && (!other->definition || !is_zero(other, others, i));
        if (is_absorbed && (multiplies || padding_is_pending(m->checker, m->taints[i])))
            settle(m, i, HARM_NONE);
    }
}

/* A line that is all padding makes more padding. */
static bool is_mixed(const Meeting *m, IrElements line) {
    uint32_t pending = 0;
    for (uint32_t k = 0; k < line.count; k++)
        pending += is_pending_at(m->checker, m->taints, line.first.index + k * line.step);
    return pending && pending < line.count;
}

/* The sum may be that of a row which is padding itself, so it is a finding only once it is used. */
static void settle_term(const Meeting *m, uint32_t index, bool adds_nothing) {
    Checker *checker = m->checker;
    settle(m, index, adds_nothing ? HARM_NONE : HARM_DONE);
    if (adds_nothing || m->settled[index] & taint_of_kind(TAINT_SUSPECT))
        return;
    const Source *load = taint_first_member(checker, TAINT_UNDEFINED, m->taints[index]);
    if (load->cause != CAUSE_PADDING)
        return;
    Source *sum;
    m->settled[index] |= taint_new(checker, CAUSE_SUMMED_PADDING, &sum);
    source_quote(sum, 0, load - checker->sources[TAINT_UNDEFINED].items, 0, 0);
}

/* Padding does harm to a maximum only if it wins alone. */
static bool is_won_by_data(const Meeting *m, IrElements line, int64_t winner) {
    const IrValue *keys = ir_operand(m->op, 0);
    const void *lanes = keys == m->value ? m->lanes : event_value(m->checker->base.event, keys).lanes;
    const VaryingBits varying =
        keys == m->value ? varying_all(keys->type) : event_value(m->checker->base.event, keys).varying;
    const Taint *taints = taints_of(m->checker, keys);
    for (uint32_t k = 0, at = line.first.index; k < line.count; k++, at += line.step)
        if (!is_pending_at(m->checker, taints, at) &&
            read_lane(lanes, varying_lane_of_index(varying, at), lane_bytes(keys->type->element)) == winner)
            return true;
    return false;
}

static void settle_along_axis(const Meeting *m) {
    const IrType *type = m->value->type;
    const VaryingBits axis = varying_of_axis(type, (uint32_t)ir_integer(m->op, "axis", 0)),
                      others = varying_all(type) & ~axis;
    const IrCombinerKind kind = ir_combiner(m->op).kind;
    for (uint32_t number = 0; number < varying_lanes(others); number++) {
        const IrElements line = {
            {m->value, varying_index_of_lane(others, number)}, varying_lanes(axis), lowest_bit(axis)};
        if (!is_mixed(m, line))
            continue;
        const bool is_outdone =
            kind == IR_COMBINER_CHOICE && m->op->code == IR_REDUCE &&
            is_won_by_data(m, line, event_lane(m->checker->base.event, ir_result(m->op), number));
        for (uint32_t k = 0, at = line.first.index; k < line.count; k++, at += line.step) {
            if (!is_pending_at(m->checker, m->taints, at))
                continue;
            if (kind == IR_COMBINER_SUM && m->op->code == IR_REDUCE)
                settle_term(m, at, is_zero(m->value, m->lanes, at));
            else if (kind == IR_COMBINER_SUM || kind == IR_COMBINER_OTHER)
                settle(m, at, is_zero(m->value, m->lanes, at) ? HARM_NONE : HARM_DONE);
            else
                settle(m, at, is_outdone ? HARM_NONE : HARM_DONE);
        }
    }
}

/* For each depth of a dot, whether the other factor has only zeros there. Its own padding is judged apart. */
static const bool *zero_depths(const Meeting *m) {
    const IrValue *other = ir_operand(m->op, !m->operand);
    const VaryingBits axis = varying_of_axis(other->type, other->type->rank - 1 - !m->operand);
    const void *lanes = observer_lanes(&m->checker->base, other);
    bool *is_all_zero =
        memset(observer_scratch(&m->checker->base, varying_lanes(axis)), true, varying_lanes(axis));
    const unsigned shift = axis ? log2_of(lowest_bit(axis)) : 0;
    for (uint32_t i = 0; i < other->type->count; i++)
        is_all_zero[(i & axis) >> shift] &= is_zero(other, lanes, i);
    return is_all_zero;
}

static void settle_factor(const Meeting *m) {
    const IrType *type = m->value->type;
    const VaryingBits axis = varying_of_axis(type, type->rank - 1 - m->operand),
                      others = varying_all(type) & ~axis;
    const bool *is_met_by_zeros = zero_depths(m);
    const bool accumulates = !is_spread(ir_operand(m->op, 2)); /* then even a line of padding meets data */
    for (uint32_t number = 0; number < varying_lanes(others); number++) {
        const IrElements line = {
            {m->value, varying_index_of_lane(others, number)}, varying_lanes(axis), lowest_bit(axis)};
        const bool is_mixed_line = is_mixed(m, line);
        for (uint32_t k = 0, at = line.first.index; k < line.count; k++, at += line.step) {
            const bool is_pending = is_pending_at(m->checker, m->taints, at);
            const bool vanishes =
                m->taints[at] && is_met_by_zeros[k] &&
                isfinite(tensor_lane_as_number(type->element, false,
                                               read_lane(m->lanes, at, lane_bytes(type->element))));
            const bool is_neutral = vanishes || is_zero(m->value, m->lanes, at);
            if (is_pending && (is_mixed_line || (accumulates && is_neutral)))
                settle_term(m, at, is_neutral);
            else if (!is_pending && vanishes)
                settle(m, at, HARM_NONE);
        }
    }
}

/* For an op whose lines are not told apart. */
static void settle_all(const Meeting *m, bool are_zeros_harmless) {
    for (uint32_t i = 0; i < m->value->type->count; i++)
        if (is_pending_at(m->checker, m->taints, i))
            settle(m, i, are_zeros_harmless && is_zero(m->value, m->lanes, i) ? HARM_NONE : HARM_DONE);
}

const Taint *padding_settle(Checker *checker, const IrOp *op, uint32_t operand) {
    const IrValue *value = ir_operand(op, operand);
    const Taint *taints = taints_of(checker, value);
    const IrFamily family = ir_family(op);
    const bool meets_data = family == IR_ELEMENTWISE
                                ? op->operands.count == 2 && op->code != IR_ADDPTR && op->code != IR_EXTERN
                                : family == IR_ALONG_AXIS || family == IR_PRODUCT || family == IR_COUNTING;
    if (!checker->has_padding || !meets_data || checker->screen) /* to a screen, a warning is as bad */
        return taints;
    const uint32_t count = value->type->count;
    const Meeting m = {checker,
                       op,
                       operand,
                       value,
                       observer_lanes(&checker->base, value),
                       taints,
                       memcpy(observer_scratch(&checker->base, count), taints, count * sizeof *taints)};
    if (family == IR_ELEMENTWISE)
        settle_elementwise(&m);
    else if (family == IR_ALONG_AXIS)
        settle_along_axis(&m);
    else if (op->code == IR_DOT && operand < 2)
        settle_factor(&m);
    else if (op->code != IR_DOT)
        settle_all(&m, family == IR_PRODUCT);
    return m.settled;
}
