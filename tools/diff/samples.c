/* Bounds assume that all errors pull one way, so in a recurrence they soon say nothing. Samples then narrow
 * them: runs of the kernel in which each op really makes the error that it is allowed. */
#include "support/random.h"
#include "tools/diff/bounds.h"
#include "tools/diff/verdict.h"

#include <float.h>
#include <stdlib.h>

enum {
    SAMPLES = 8,
    MARGIN = 4, /* an allowance over the farthest that a sample went */
    /* A rare tie takes a few elements beyond their own samples. A bug takes a crowd: at least LEAST_CROWD,
     * and one in CROWD_SHARE of those that are inexact. */
    LEAST_CROWD = 16,
    CROWD_SHARE = 16
};

/* From -1 to 1. */
static inline double signed_fraction(uint64_t key) {
    return (double)(int32_t)(random_bits(&key) >> 32) * 0x1p-31;
}

/* It moves by a step at least, or rounding would undo the error. What is tiny is flushed or changes its sign.
 */
static inline double disturbed(double value, double error, double unit, double tiny) {
    const double size = fabs(value), step = MAX(fabs(error), 1.5 * unit * size);
    const double if_tiny = error * value <= 0 ? copysign(0, error) : value;
    const double moved = MAX(step, size / 4) < tiny ? if_tiny : value + copysign(step, error);
    return fabs(error) > 0 && size < INFINITY ? moved : value;
}

/* A product may be fused into one of its uses and rounded for another, so its error need not cancel. */
static void bound_cancelled_products(Reference *r, const IrOp *op) {
    const IrValue *result = ir_result(op);
    const double unit = unit_roundoff(result->type->element);
    EACH (operand, op->operands) {
        if (!(*operand)->definition || (*operand)->definition->code != IR_MULF)
            continue;
        const double *products = reference_numbers_of(r, *operand), *sums = reference_numbers_of(r, result),
                     *before = bounds_of(r, result);
        double *out = bound_open(r, result);
        const size_t count = result->type->count;
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            out[i] = before[i] + (4 * fabs(sums[i]) < fabs(products[i]) ? unit * size_of(products[i]) : 0);
    }
}

/* Part of each error is the op's own bias, as tensor cores and approximations have one. Each odd sample
 * mirrors the one before it, so a near tie goes both ways. Returns whether all bounds are finite. */
static bool add_errors(Reference *r, const IrValue *result, double *values) {
    const Element element = result->type->element;
    const uint64_t pair = (uint64_t)(r->sample + 1) / 2 << 60,
                   seed = random_bits(&(uint64_t){pair + r->noise});
    const double own = signed_fraction(~(pair + result->id)), bias = (own + copysign(1, own)) / 2,
                 sign = r->sample % 2 ? 1 : -1, *bounds = bounds_of(r, result), unit = unit_roundoff(element),
                 tiny = 4 * (element == ELEMENT_F64 ? DBL_MIN : FLT_MIN);
    const size_t count = result->type->count;
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (size_t i = 0; i < count; i++) {
        const double share = bias * copysign(1, values[i]) + signed_fraction(seed + i);
        values[i] = disturbed(values[i], sign * share * bounds[i], unit, tiny);
        total += bounds[i];
    }
    return total < INFINITY;
}

VECTORIZED void reference_disturb(Reference *r, const IrValue *result) {
    const Element element = result->type->element;
    if (r->base.event->op->code == IR_ADDF || r->base.event->op->code == IR_SUBF)
        bound_cancelled_products(r, r->base.event->op);
    if (!is_inexact(r, result) || !element_is_float(element))
        return;
    double *values = reference_numbers_of(r, result);
    if (!add_errors(r, result, values))
        return;
    void *lanes = observer_scratch(&r->base, result->type->count);
    if (element == ELEMENT_F32)
        r->base.cpu->loops[LOOP_F64_TO_F32](lanes, (Lanes[]){all_lanes(values)}, result->type->count);
    else
        for (uint32_t i = 0; i < result->type->count; i++)
            write_lane(lanes, i, lane_bytes(element), lane_from_double(element, values[i]));
    event_overwrite(r->base.event, result, lanes);
    bound_clear(r, result);
}

static size_t element_bytes(const Reference *r, uint32_t buffer) {
    return ELEMENTS[r->memories[buffer].element].bytes;
}

/* The launch's buffers hold the sample. What it could not turn into errors, it has kept as bounds. */
static void add_sample(Reference *r, const Reference *sample, const Snapshot *plain) {
    for (uint32_t buffer = 0; buffer < r->base.launch->buffer_count; buffer++) {
        Memory *memory = &r->memories[buffer];
        const Buffer *own = &r->base.launch->buffers[buffer];
        const char *expected = snapshot_buffer(plain, r->base.launch, buffer);
        const size_t size = element_bytes(r, buffer);
        for (size_t i = 0; memory->sampled && i < own->bytes / size; i++) {
            const double reach =
                MARGIN * diff_distance_at(r, buffer, expected + i * size, own->start + i * size);
            memory->sampled[i] =
                MAX(memory->sampled[i], reach + reference_allowance_of(sample, buffer, i * size));
            memory->widest_reach = MAX(memory->widest_reach, reach);
        }
    }
}

static bool take_sample(Reference *r, Launch *launch, Diagnostic *error) {
    Snapshot plain = {0};
    bool ok = snapshot_take_changes(&plain, launch, error);
    for (uint32_t buffer = 0; ok && buffer < launch->buffer_count; buffer++) {
        Memory *memory = &r->memories[buffer];
        if (memory->is_written && !memory->sampled)
            memory->sampled =
                calloc(launch->buffers[buffer].bytes / element_bytes(r, buffer) + 1, sizeof(double));
        ok = !memory->is_written || memory->sampled || out_of_memory(error);
    }
    Reference *sample = ok ? reference_sample_run(r, launch, ++r->samples_taken) : NULL;
    r->are_samples_void = !sample;
    if (sample)
        add_sample(r, sample, &plain);
    reference_free(sample);
    if (ok)
        snapshot_restore(&plain, launch);
    snapshot_free(&plain, launch);
    return ok;
}

/* Samples are costly, so they are for results that are farther off than rounding usually takes them. */
static bool is_suspect(const Reference *r, const Results *results, uint32_t buffer) {
    const Memory *memory = &r->memories[buffer];
    const uint64_t *counts = results->verdicts[buffer].counts,
                   unequal = counts[JUDGED_CLOSE] + counts[JUDGED_UNSTABLE];
    const bool is_narrow = memory->element < ELEMENT_F32;
    if (!unequal || (is_narrow && unequal > counts[JUDGED_EQUAL] / 8))
        return unequal;
    const Buffer *own = &r->base.launch->buffers[buffer];
    const char *observed = observed_in(r->base.launch, results, buffer);
    const size_t size = element_bytes(r, buffer);
    const double usual = (is_narrow ? 4 : 256) * unit_roundoff(memory->element);
    double mean = 0;
    for (size_t byte = 0; byte < own->bytes; byte += size)
        mean += size_of(number_at(memory, own->start + byte)) * (double)size / (double)own->bytes;
    for (size_t byte = 0; byte < own->bytes; byte += size)
        if (memcmp(own->start + byte, observed + byte, size) != 0 &&
            diff_distance_at(r, buffer, own->start + byte, observed + byte) >
                usual * MAX(mean, size_of(number_at(memory, own->start + byte))))
            return true;
    return false;
}

static double two_steps(Element element, double value) {
    return element_is_float(element)
               ? 4 * unit_roundoff(element) * size_of(value) + MAX(least_gap(element), FLT_MIN)
               : 1;
}

/* In a narrow type, too many elements that are one step off are the only sign of many a bug. */
static double own_allowance(const Memory *memory, size_t place, double expected) {
    return memory->sampled[place] +
           (memory->element < ELEMENT_F32 ? FLT_MIN : two_steps(memory->element, expected));
}

double reference_sampled_allowance(const Memory *memory, size_t place, double expected) {
    return memory->narrowing == NARROWED_BY_ELEMENT
               ? own_allowance(memory, place, expected)
               : memory->sampled[place] + 2 * memory->widest_reach + two_steps(memory->element, expected);
}

static bool has_crowd(const Reference *r, uint32_t buffer, const char *observed) {
    const Memory *memory = &r->memories[buffer];
    const Buffer *own = &r->base.launch->buffers[buffer];
    const size_t size = element_bytes(r, buffer);
    size_t inexact = 0, beyond = 0;
    for (size_t i = 0; i < own->bytes / size; i++) {
        const char *expected = own->start + i * size;
        inexact += reference_allowance_of(r, buffer, i * size) != 0;
        beyond += diff_distance_at(r, buffer, expected, observed + i * size) >
                  own_allowance(memory, i, number_at(memory, expected));
    }
    return beyond >= MAX((size_t)LEAST_CROWD, inexact / CROWD_SHARE);
}

static void judge_by(Results *results, const Launch *launch, Reference *r, bool uses_samples) {
    for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++) {
        Memory *memory = &r->memories[buffer];
        memory->narrowing = NOT_NARROWED;
        if (uses_samples && memory->sampled)
            memory->narrowing = has_crowd(r, buffer, observed_in(launch, results, buffer))
                                    ? NARROWED_BY_ELEMENT
                                    : NARROWED_BY_TENSOR;
    }
    results_judge(results, launch, r);
    results->is_sampled = uses_samples;
}

bool results_settle(Results *results, Launch *launch, Reference *r, Diagnostic *error) {
    judge_by(results, launch, r, false);
    if (results->totals[JUDGED_WRONG] || r->options->has_tolerance || r->are_samples_void)
        return true;
    bool is_needed = false;
    for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++)
        is_needed = is_needed || is_suspect(r, results, buffer);
    /* Each sample can only widen the allowances, so results that pass need no more. */
    while (is_needed) {
        if (r->samples_taken < SAMPLES && !take_sample(r, launch, error))
            return false;
        judge_by(results, launch, r, !r->are_samples_void);
        is_needed = results->totals[JUDGED_WRONG] && r->samples_taken < SAMPLES;
    }
    return true;
}
