/* Error bounds through elementwise ops: what the op's rule carries over, and then the op's own error. */
#include "cpu/formats.h"
#include "tools/diff/bounds.h"

#include <float.h>

/* Operands that differ at all may round to different neighbours: each side is off by half an ULP. */
static void add_rounding(const RuleLanes *lanes, double *out) {
    const double relative = 2 * unit_roundoff(lanes->to), least = least_gap(lanes->to),
                 *results = lanes->results;
    const uint32_t count = lanes->count;
#pragma omp simd
    for (uint32_t i = 0; i < count; i++)
        out[i] = out[i] != 0 ? infinite_if_nan(out[i]) + relative * size_of(results[i]) + least : 0;
}

/* An approximation may also flush a subnormal result. */
static void add_approximation(const RuleLanes *lanes, Accuracy accuracy, double *out) {
    const ElementInfo *computed = &ELEMENTS[computed_as(lanes->to)];
    const double unit = computed->unit_roundoff, *first = lanes->values[0], *results = lanes->results,
                 least = computed->least_normal + (lanes->to == ELEMENT_F64 ? 0 : accuracy.absolute);
    const uint32_t count = lanes->count;
#pragma omp simd
    for (uint32_t i = 0; i < count; i++) {
        const double units = accuracy.units + accuracy.units_per_size * size_of(first[i]);
        out[i] = infinite_if_nan(out[i]) + units * unit * size_of(results[i]) + least;
    }
    if (lanes->to < ELEMENT_F32)
        add_rounding(lanes, out);
}

/* The difference is infinite after an overflow, and NaN if a factor was not finite. */
static inline double skipped_rounding(double difference, double largest) {
    return difference == difference ? MIN(fabs(difference), largest) : 0;
}

/* A fused multiply-add skips the rounding that was done here, and any overflow; see the rule for sums.
 * Products of narrower floats are exact in a double. */
static void add_skipped_rounding(const RuleLanes *lanes, double *out) {
    const double *a = lanes->values[0], *b = lanes->values[1], *results = lanes->results,
                 largest = largest_finite(lanes->to);
    const uint32_t count = lanes->count;
    if (lanes->to == ELEMENT_F64) {
        for (uint32_t i = 0; i < count; i++)
            out[i] += skipped_rounding(fma(a[i], b[i], -results[i]), largest);
        return;
    }
#pragma omp simd
    for (uint32_t i = 0; i < count; i++)
        out[i] += skipped_rounding(a[i] * b[i] - results[i], largest);
}

/* Where the GPU has fp8, Triton 3.9 rounds to it at once, and those before it go through float16. */
static bool may_skip_cut(const Reference *r, const IrOp *op) {
    const Target *target = plan_settings(r->base.plan)->target;
    return op->code == IR_FP_TO_FP && target->has_fp8 && target->converts_fp8_through_f16 &&
           ELEMENTS[ir_result(op)->type->element].bits == 8 &&
           ELEMENTS[ir_operand(op, 0)->type->element].bits >= 32;
}

/* Rounding never decreases, so a GPU's result lies between those of the ends of the operand's range. A small
 * error thus vanishes, unless a tie lies within it. */
static void narrow_ends(Reference *r, const RuleLanes *lanes, double *out) {
    const double *values = lanes->values[0], *results = lanes->results;
    const uint32_t count = lanes->count;
    float *low = observer_scratch(&r->base, count), *high = observer_scratch(&r->base, count);
    /* On the way through float16, a value is cut toward zero by up to one of its ULPs. */
    const bool is_cut =
        plan_settings(r->base.plan)->target->converts_fp8_through_f16 && ELEMENTS[lanes->to].bits == 8;
    const bool is_free = may_skip_cut(r, r->base.event->op);
    const double cut = is_cut ? 2 * unit_roundoff(ELEMENT_F16) : 0;
#pragma omp simd
    for (uint32_t i = 0; i < count; i++) {
        const double shrunk = values[i] * (1 - cut);
        low[i] = (float)(MIN(values[i], shrunk) - out[i]);
        high[i] = (float)(MAX(values[i], shrunk) + out[i]);
    }
    r->base.cpu->loops[cpu_loop_to_normalize(lanes->to)](low, (Lanes[]){all_lanes(low)}, count);
    r->base.cpu->loops[cpu_loop_to_normalize(lanes->to)](high, (Lanes[]){all_lanes(high)}, count);
#pragma omp simd
    for (uint32_t i = 0; i < count; i++) {
        /* The least of bounds stands for a zero of either sign. */
        const double sign = results[i] == 0 && out[i] >= fabs(values[i]) ? DBL_MIN : 0,
                     reach = MAX(fabs(high[i] - results[i]), fabs(results[i] - low[i])),
                     bound = low[i] == high[i] ? sign : infinite_if_nan(reach);
        const double if_exact = is_free && reach > 0 ? reach : 0;
        out[i] = out[i] == 0 ? if_exact : bound;
    }
}

static void replace_nans(uint32_t count, double *out) {
#pragma omp simd
    for (uint32_t i = 0; i < count; i++)
        out[i] = infinite_if_nan(out[i]);
}

static OwnError own_error_of(const IrOp *op) {
    const OwnError own_error = BOUND_RULES[op->code].own_error;
    const Element element = ir_result(op)->type->element;
    if (own_error == OWN_ERROR_NARROWING &&
        (element >= ELEMENT_F32 || same_text(ir_text(op, "rounding"), "rtz")))
        return OWN_ERROR_ROUNDING;
    /* A GPU has no approximate division of float64. */
    return op->code == IR_DIVF && element == ELEMENT_F64 ? OWN_ERROR_ROUNDING : own_error;
}

static bool may_fuse(const Reference *r, const IrOp *op) {
    return op->code == IR_MULF && r->feeds_sum[ir_result(op)->id];
}

/* Whether a GPU may differ even on the same operands. */
static bool has_freedom(const Reference *r, const IrOp *op) {
    const bool may_not_fit =
        (op->code == IR_FPTOSI || op->code == IR_FPTOUI) && ir_result(op)->type->element < ELEMENT_I32;
    return may_not_fit || ir_has_trait(op, IR_APPROXIMATE) || may_fuse(r, op) ||
           (may_skip_cut(r, op) && own_error_of(op) == OWN_ERROR_NARROWING);
}

/* A select's condition may be one scalar for all lanes. */
static const double *repeated(Reference *r, double number, uint32_t count) {
    double *lanes = observer_scratch(&r->base, count);
    for (uint32_t i = 0; i < count; i++)
        lanes[i] = number;
    return lanes;
}

static RuleLanes lanes_of(Reference *r, const IrOp *op) {
    const IrValue *result = ir_result(op);
    RuleLanes lanes = {result->type->count,
                       ir_operand(op, 0)->type->element,
                       result->type->element,
                       {r->zeros, r->zeros, r->zeros},
                       {r->zeros, r->zeros, r->zeros},
                       observer_numbers(&r->base, result)};
    for (uint32_t i = 0; i < op->operands.count; i++) {
        lanes.values[i] = observer_numbers(&r->base, ir_operand(op, i));
        lanes.bounds[i] = bounds_of(r, ir_operand(op, i));
        if (ir_operand(op, i)->type->count < lanes.count) {
            lanes.values[i] = repeated(r, lanes.values[i][0], lanes.count);
            lanes.bounds[i] = repeated(r, lanes.bounds[i][0], lanes.count);
        }
    }
    return lanes;
}

VECTORIZED void bound_elementwise(Reference *r) {
    const IrOp *op = r->base.event->op;
    if (!has_freedom(r, op) && !shadows_in_operands(&r->program->bounds, op))
        return;
    const RuleLanes lanes = lanes_of(r, op);
    double *out = bound_open(r, ir_result(op));
    BOUND_RULES[op->code].carry(&lanes, out);
    switch (own_error_of(op)) {
    case OWN_ERROR_NONE: replace_nans(lanes.count, out); break;
    case OWN_ERROR_ROUNDING: add_rounding(&lanes, out); break;
    case OWN_ERROR_NARROWING: narrow_ends(r, &lanes, out); break;
    case OWN_ERROR_APPROXIMATION: add_approximation(&lanes, BOUND_RULES[op->code].accuracy, out); break;
    }
    if (may_fuse(r, op))
        add_skipped_rounding(&lanes, out);
}
