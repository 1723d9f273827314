/* Where taints arise. */
#include "tools/check/checker.h"

#include <math.h>

/* Taints the result where `is_bad`, and keeps the operands of those elements. */
static void taint_where(Checker *checker, const IrValue *result, const int32_t *is_bad, Cause cause) {
    const IrOp *op = result->definition;
    const uint32_t count = result->type->count;
    int32_t any = 0;
    for (uint32_t i = 0; i < count; i++)
        any |= is_bad[i];
    if (!any)
        return;
    Source *source;
    const Taint taint = taint_new(checker, cause, &source), own = taint_of_kind(TAINT_CAUSES[cause].kind);
    const uint32_t quoted =
        ir_family(op) == IR_ELEMENTWISE ? MIN(op->operands.count, (uint32_t)MAX_QUOTED_OPERANDS) : 0;
    for (uint32_t k = 0; k < quoted; k++) {
        const void *lanes = observer_lanes(&checker->base, ir_operand(op, k));
        const unsigned bytes = lane_bytes(ir_operand(op, k)->type->element);
        for (uint32_t i = count; i-- > 0;)
            if (is_bad[i])
                source->evidence[source->usual_lane = i][k] = read_lane(lanes, i, bytes);
    }
    Taint *out = taint_open(checker, result);
    for (uint32_t i = 0; i < count; i++)
        out[i] |= is_bad[i] && !(out[i] & own) ? taint : 0;
}

/* Integers */

__extension__ typedef __int128 Wide;

ALWAYS_INLINE bool wraps(IrOpcode code, int64_t a, int64_t b, int64_t result, unsigned bits,
                         unsigned result_bits, bool is_unsigned) {
    const Wide x = is_unsigned ? (Wide)zero_extend((uint64_t)a, bits) : a,
               y = is_unsigned ? (Wide)zero_extend((uint64_t)b, bits) : b;
    const Wide kept = is_unsigned ? (Wide)zero_extend((uint64_t)result, result_bits) : result;
    Wide exact = x;
    if (code == IR_MULI)
        return __builtin_mul_overflow(x, y, &exact) || exact != kept;
    if (code == IR_SHLI)
        return (uint64_t)b < bits && kept >> b != x;
    /* An unsigned decrement is often written as the sum with a negative constant. */
    return code == IR_ADDI   ? x + y != kept && !(is_unsigned && (x + b == kept || a + y == kept))
           : code == IR_SUBI ? x - y != kept
                             : x != kept;
}

/* Whether all elements are less than `limit`, a power of two, from 0; or with `is_signed` on either side of
 * it. */
static bool all_small(const Checker *checker, const IrValue *value, int32_t limit, bool is_signed) {
    const Stored stored = event_value(checker->base.event, value);
    const int32_t *lanes = stored.lanes, sign = is_signed ? -1 : 0;
    uint32_t bits = 0;
    for (uint32_t i = 0, count = varying_lanes(stored.varying); i < count; i++)
        bits |= (uint32_t)(lanes[i] ^ (lanes[i] >> 31 & sign));
    return bits < (uint32_t)limit;
}

static bool plainly_fits(const Checker *checker, const IrOp *op, bool is_signed) {
    if (is_signed && event_is_exact(checker->base.event, ir_result(op)))
        return true;
    if (op->code == IR_SHLI || op->code == IR_TRUNCI || ir_result(op)->type->element != ELEMENT_I32)
        return false;
    const int32_t limit = op->code == IR_MULI ? 1 << 15 : 1 << 30;
    return all_small(checker, ir_operand(op, 0), limit, is_signed) &&
           all_small(checker, ir_operand(op, 1), limit, is_signed) &&
           (is_signed || all_small(checker, ir_result(op), INT32_MAX, false));
}

/* Taints the lanes whose wrapping has this cause. `use_flags` say how the result is read. */
static void taint_wrapped_by(Checker *checker, const IrOp *op, unsigned use_flags, Cause cause) {
    const IrValue *result = ir_result(op), *left = ir_operand(op, 0), *right = LAST(op->operands);
    const void *lefts = observer_lanes(&checker->base, left), *rights = observer_lanes(&checker->base, right),
               *results = observer_lanes(&checker->base, result);
    const ElementInfo *from = &ELEMENTS[left->type->element], *to = &ELEMENTS[result->type->element];
    const unsigned from_bytes = lane_bytes(left->type->element), to_bytes = lane_bytes(result->type->element);
    int32_t *is_bad = observer_scratch(&checker->base, result->type->count);
    for (uint32_t i = 0; i < result->type->count; i++) {
        const int64_t a = read_lane(lefts, i, from_bytes), b = read_lane(rights, i, from_bytes),
                      kept = read_lane(results, i, to_bytes);
        const bool as_signed = wraps(op->code, a, b, kept, from->bits, to->bits, false);
        const bool as_unsigned =
            !(use_flags & INDEXES_AS_SIGNED) && wraps(op->code, a, b, kept, from->bits, to->bits, true);
        const bool is_below_zero = !as_signed && kept < 0;
        is_bad[i] = cause == CAUSE_SIGNED_WRAP ? as_signed && (use_flags & INDEXES_AS_SIGNED || as_unsigned)
                                               : as_unsigned && is_below_zero == (cause == CAUSE_BELOW_ZERO);
    }
    taint_where(checker, result, is_bad, cause);
}

static void taint_wrapped(Checker *checker, const IrOp *op) {
    const unsigned use_flags = checker->use_flags[ir_result(op)->id];
    const bool is_signed = use_flags & INDEXES_AS_SIGNED || !(use_flags & INDEXES_AS_UNSIGNED);
    if (!(use_flags & INDEXES) || ir_result(op)->type->element == ELEMENT_I1 ||
        checker_hides_wrapping(checker, op) || plainly_fits(checker, op, is_signed))
        return;
    taint_wrapped_by(checker, op, use_flags, is_signed ? CAUSE_SIGNED_WRAP : CAUSE_UNSIGNED_WRAP);
    if (!is_signed)
        taint_wrapped_by(checker, op, use_flags, CAUSE_BELOW_ZERO);
}

static void taint_wrapped_sums(Checker *checker, const IrOp *op) {
    const IrValue *result = ir_result(op), *terms = ir_operand(op, 0);
    if (!(checker->use_flags[result->id] & INDEXES_AS_SIGNED) || !element_is_integer(result->type->element) ||
        ir_combiner(op).kind != IR_COMBINER_SUM || result->type->element == ELEMENT_I64)
        return;
    const int32_t *lanes = observer_lanes(&checker->base, terms),
                  *kept = observer_lanes(&checker->base, result);
    int64_t *exact = observer_scratch(&checker->base, terms->type->count);
    int32_t *is_bad = observer_scratch(&checker->base, result->type->count);
    const VaryingBits axis = varying_of_axis(terms->type, (uint32_t)ir_integer(op, "axis", 0));
    const uint32_t flip = ir_integer(op, "reverse", false) ? axis : 0;
    for (uint32_t i = 0; i < terms->type->count; i++)
        exact[i ^ flip] = lanes[i ^ flip] + (i & axis ? exact[(i - lowest_bit(axis)) ^ flip] : 0);
    for (uint32_t i = 0; i < result->type->count; i++)
        is_bad[i] =
            kept[i] !=
            exact[op->code == IR_SCAN ? i
                                      : varying_index_of_lane(varying_all(terms->type) & ~axis, i) | axis];
    taint_where(checker, result, is_bad, CAUSE_SIGNED_WRAP);
}

static bool is_bad_divisor(const IrOp *op, int64_t lane) {
    return ir_has_trait(op, IR_SHIFTS) ? (uint64_t)lane >= ELEMENTS[ir_result(op)->type->element].bits
                                       : lane == 0;
}

static bool divides_signed(const IrOp *op) { return op->code == IR_DIVSI || op->code == IR_REMSI; }

/* The least number divided by -1 is as undefined as any divided by 0. */
static void taint_bad_division(Checker *checker, const IrOp *op) {
    const IrValue *divisor = ir_operand(op, 1);
    const Stored stored = event_value(checker->base.event, divisor);
    const int64_t risky = divides_signed(op) ? -1 : 0,
                  least = sign_extend((uint64_t)1 << (ELEMENTS[divisor->type->element].bits - 1),
                                      ELEMENTS[divisor->type->element].bits);
    bool has_bad = false;
    for (uint32_t i = 0; i < varying_lanes(stored.varying); i++)
        has_bad |= is_bad_divisor(op, read_lane(stored.lanes, i, stored.bytes)) ||
                   (risky && read_lane(stored.lanes, i, stored.bytes) == risky);
    if (!has_bad)
        return;
    const void *dividends = observer_lanes(&checker->base, ir_operand(op, 0)),
               *lanes = observer_lanes(&checker->base, divisor);
    const Taint *inherited = taints_of(checker, divisor);
    int32_t *is_bad = observer_scratch(&checker->base, divisor->type->count),
            *is_long = observer_scratch(&checker->base, divisor->type->count);
    for (uint32_t i = 0; i < divisor->type->count; i++) {
        const int64_t lane = read_lane(lanes, i, stored.bytes);
        const bool overflows = risky && lane == risky && read_lane(dividends, i, stored.bytes) == least;
        is_bad[i] = (overflows || is_bad_divisor(op, lane)) &&
                    !(inherited && taint_explains_all(checker, inherited[i] & ~taint_of_kind(TAINT_WRAPPED)));
        is_long[i] = is_bad[i] && lane > 0 && op->code != IR_SHLI;
        is_bad[i] &= !is_long[i];
    }
    taint_where(checker, ir_result(op), is_bad, CAUSE_BAD_DIVISION);
    taint_where(checker, ir_result(op), is_long, CAUSE_LONG_SHIFT);
}

static void taint_negative_quotients(Checker *checker, const IrOp *op) {
    const IrValue *result = ir_result(op);
    const unsigned bytes = lane_bytes(result->type->element);
    const void *dividends = observer_lanes(&checker->base, ir_operand(op, 0)),
               *divisors = observer_lanes(&checker->base, ir_operand(op, 1));
    int32_t *is_bad = observer_scratch(&checker->base, result->type->count);
    for (uint32_t i = 0; i < result->type->count; i++) {
        const int64_t a = read_lane(dividends, i, bytes), b = read_lane(divisors, i, bytes);
        is_bad[i] = b != 0 && b != -1 && (a < 0) != (b < 0) && a % b != 0;
    }
    taint_where(checker, result, is_bad, CAUSE_NEGATIVE_QUOTIENT);
}

bool checker_cuts_address(const IrOp *op) {
    const IrOp *maker = op->code == IR_TRUNCI ? ir_operand(op, 0)->definition : NULL;
    return maker && maker->code == IR_PTR_TO_INT;
}

/* A whole address may be meant for a table of pointers, but a part of one is no use as data. */
static void taint_cut_address(Checker *checker, const IrOp *op) {
    if (checker->use_flags[ir_result(op)->id] & STEERS)
        return;
    const uint32_t count = ir_result(op)->type->count;
    taint_where(checker, ir_result(op),
                memset(observer_scratch(&checker->base, count), 1, count * sizeof(int32_t)), CAUSE_ADDRESS);
}

/* Floats */

static bool has_nan(const Checker *checker, const IrValue *value) {
    if (!element_is_float(value->type->element))
        return false;
    const Stored stored = event_value(checker->base.event, value);
    return checker->base.cpu->has_nan(stored.lanes, varying_lanes(stored.varying), stored.bytes);
}

static double float_in(const void *lanes, uint32_t index, Element element) {
    return element == ELEMENT_F64 ? ((const double *)lanes)[index] : ((const float *)lanes)[index];
}

/* Whether it is a NaN, or for CAUSE_INFINITY, anything but finite. */
static bool is_special(double number, Cause cause) {
    return cause == CAUSE_NAN ? isnan(number) : !isfinite(number);
}

static void excuse_inherited(Checker *checker, const IrValue *result, uint32_t operand, Cause cause,
                             int32_t *is_made) {
    const IrValue *value = ir_operand(result->definition, operand);
    const void *lanes = observer_lanes(&checker->base, value);
    const bool is_elementwise = ir_family(result->definition) == IR_ELEMENTWISE;
    for (uint32_t i = 0; i < result->type->count; i++) {
        if (!is_made[i])
            continue;
        const IrElements line =
            is_elementwise ? (IrElements){{value, i}, 1, 1} : ir_sources((IrElement){result, i}, operand);
        for (uint32_t k = 0; is_made[i] && k < line.count; k++)
            is_made[i] =
                !is_special(float_in(lanes, line.first.index + k * line.step, value->type->element), cause);
    }
}

static void taint_new_specials(Checker *checker, const IrValue *result, Cause cause) {
    const IrOp *op = result->definition;
    int32_t *is_made = observer_scratch(&checker->base, result->type->count), any = 0;
    const void *lanes = observer_lanes(&checker->base, result);
    for (uint32_t i = 0; i < result->type->count; i++) {
        const double number = float_in(lanes, i, result->type->element);
        any |= is_made[i] = cause == CAUSE_NAN ? isnan(number) : isinf(number);
    }
    for (uint32_t i = 0; any && i < op->operands.count; i++)
        if (cause == CAUSE_NAN ? has_nan(checker, ir_operand(op, i))
                               : element_is_float(ir_operand(op, i)->type->element))
            excuse_inherited(checker, result, i, cause, is_made);
    taint_where(checker, result, is_made, cause);
}

/* A quotient's infinity comes of a zero, not of the type. */
static bool may_overflow_narrow(const IrOp *op, const IrValue *result) {
    const Element element = result->type->element;
    const bool computes = ir_has_trait(op, IR_ROUNDS | IR_CONVERTS) || ir_family(op) == IR_ALONG_AXIS ||
                          ir_family(op) == IR_PRODUCT;
    return computes && element_is_float(element) &&
           ELEMENTS[element].largest_finite < ELEMENTS[ELEMENT_BF16].largest_finite && op->code != IR_DIVF &&
           op->code != IR_BITCAST && op->code != IR_ARITH_BITCAST;
}

void taint_arithmetic(Checker *checker) {
    const IrOp *op = checker->base.event->op;
    if (ir_family(op) == IR_ALONG_AXIS)
        taint_wrapped_sums(checker, op);
    if (checker->screen) /* it has quicker ways to rule out the rest */
        return;
    if (ir_has_trait(op, IR_WRAPS))
        taint_wrapped(checker, op);
    if (ir_has_trait(op, IR_DIVIDES | IR_SHIFTS))
        taint_bad_division(checker, op);
    if (checker->is_on[CAUSE_NEGATIVE_QUOTIENT] && op->code == IR_DIVSI)
        taint_negative_quotients(checker, op);
    if (checker->is_on[CAUSE_ADDRESS] && checker_cuts_address(op))
        taint_cut_address(checker, op);
    EACH (result, op->results) {
        if (ir_has_trait(op, IR_MAKES_NAN) && has_nan(checker, *result))
            taint_new_specials(checker, *result, CAUSE_NAN);
        if (checker->is_on[CAUSE_INFINITY] && may_overflow_narrow(op, *result))
            taint_new_specials(checker, *result, CAUSE_INFINITY);
    }
}

static bool has_other(const IrOp *op) { return op->code == IR_LOAD && op->operands.count > 2; }

bool checker_leaves_lanes_undefined(const IrOp *op) {
    const bool may_mask = op->operands.count > 1 || ir_operand(op, 0)->type->kind != IR_BLOCK;
    return may_mask && !has_other(op) && !ir_has_trait(op, IR_VIA_DESCRIPTOR) && !ir_attribute(op, "padding");
}

void taint_masked_off(Checker *checker, const int32_t *mask) {
    const IrOp *op = checker->base.event->op;
    const IrValue *result = ir_result(op);
    const bool is_defined = !checker_leaves_lanes_undefined(op);
    const Taint *others = has_other(op) ? taints_of(checker, ir_operand(op, 2)) : NULL;
    if (is_defined && !others && !checker->is_on[CAUSE_PADDING])
        return;
    Source *source;
    const Taint taint =
        others ? 0 : taint_new(checker, is_defined ? CAUSE_PADDING : CAUSE_MASKED_OFF, &source);
    Taint *out = taint_open(checker, result);
    for (uint32_t i = 0, count = result->type->count; i < count; i++)
        out[i] |= ~(Taint)mask[i] & (others ? others[i] : taint);
}
