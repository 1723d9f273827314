/* Bounds assume that all errors pull one way, so in a recurrence they soon say nothing. Samples then narrow
 * them: runs of the kernel in which each op really makes the error that it is allowed. */
#include "cpu/formats.h"
#include "support/random.h"
#include "tools/diff/bounds.h"
#include "tools/diff/verdict.h"

#include <float.h>
#include <stdlib.h>

enum {
    SAMPLES = 8,
    MARGIN = 4, /* an allowance over the farthest that a sample went */
    /* So many elements beyond their own samples, and one in so many, are no chance. */
    LEAST_CROWD = 16,
    CROWD_SHARE = 16
};

static uint64_t mix_bits(uint64_t key) { return random_bits(&key); }

/* From -1 to 1. */
static double signed_fraction(uint64_t key) { return (double)(int64_t)mix_bits(key) * 0x1p-63; }

static double disturbed(double value, double error, Element element) {
    const double size = fabs(value), step = MAX(fabs(error), 1.5 * unit_roundoff(element) * size);
    if (step < 4 * (element == ELEMENT_F64 ? DBL_MIN : FLT_MIN) && step >= size / 2)
        return value == 0 || error * value < 0 ? copysign(0, error) : value; /* flushed, or the other zero */
    return value + copysign(step, error);
}

/* A product may be fused into one of its uses and rounded for another, so its error need not cancel. */
static void bound_cancelled_products(Reference *r, const IrOp *op) {
    const IrValue *result = ir_result(op);
    const double unit = unit_roundoff(result->type->element);
    EACH (operand, op->operands) {
        if (!(*operand)->definition || (*operand)->definition->code != IR_MULF)
            continue;
        const double *products = numbers_of(r, *operand, 0), *sums = numbers_of(r, result, 1),
                     *before = bounds_of(r, result);
        double *out = new_bounds(r, result);
        for (uint32_t i = 0; i < result->type->count; i++)
            out[i] = before[i] + (4 * fabs(sums[i]) < fabs(products[i]) ? unit * size_of(products[i]) : 0);
    }
}

/* Part of each error is the op's own bias, as tensor cores and approximations have one. Each odd sample
 * mirrors the one before it, so a near tie goes both ways. */
void disturb(Reference *r, const IrValue *result) {
    const Element element = result->type->element;
    if (r->event->op->code == IR_ADDF || r->event->op->code == IR_SUBF)
        bound_cancelled_products(r, r->event->op);
    if (!is_inexact(r, result) || !element_is_float(element) || !(largest_bound(r, result) < INFINITY))
        return;
    const uint64_t pair = mix_bits((r->sample + 1) / 2), seed = mix_bits(pair + r->event_count);
    const double own = signed_fraction(pair ^ result->id), bias = (own + copysign(1, own)) / 2,
                 sign = r->sample % 2 ? 1 : -1, *bounds = bounds_of(r, result);
    const Stored stored = event_value(r->event, result);
    void *lanes = (void *)stored.lanes; /* just computed, so nothing shares them */
    uint32_t lane = 0;
    for (uint32_t i = 0; i < result->type->count; i++) {
        if (i & ~stored.layout)
            continue;
        const double value = lane_to_double(element, read_lane(lanes, lane, stored.bytes));
        const double error = sign * bounds[i] * (bias * copysign(1, value) + signed_fraction(seed + i));
        if (error != 0 && isfinite(value))
            write_lane(lanes, lane, stored.bytes,
                       lane_from_double(element, disturbed(value, error, element)));
        lane++;
    }
    pad_lanes(lanes, lane, stored.bytes);
    r->program->shadows[result->id].is_inexact = false;
}

static size_t element_bytes(const Reference *r, uint32_t buffer) {
    return ELEMENTS[r->memories[buffer].element].bytes;
}

/* The job's buffers hold the sample. What it could not turn into errors, it has kept as bounds. */
static void add_sample(Reference *r, const Reference *sample, const Results *plain) {
    for (uint32_t buffer = 0; buffer < r->job->buffer_count; buffer++) {
        Memory *memory = &r->memories[buffer];
        const Buffer *own = &r->job->buffers[buffer];
        const char *expected = observed_in(r->job, plain, buffer);
        const size_t size = element_bytes(r, buffer);
        for (size_t i = 0; memory->sampled && i < own->bytes / size; i++) {
            const double reach = MARGIN * distance_at(r, buffer, expected + i * size, own->start + i * size);
            memory->sampled[i] = MAX(memory->sampled[i], reach + allowance_of(sample, buffer, i * size));
            memory->widest_reach = MAX(memory->widest_reach, reach);
        }
    }
}

static bool take_samples(Reference *r, Job *job, Diagnostic *error) {
    Results plain;
    bool ok = results_create(&plain, job, "", error) && results_take(&plain, job, error);
    for (uint32_t buffer = 0; ok && buffer < job->buffer_count; buffer++) {
        Memory *memory = &r->memories[buffer];
        if (memory->is_written)
            memory->sampled =
                calloc(job->buffers[buffer].bytes / element_bytes(r, buffer) + 1, sizeof(double));
        ok = !memory->is_written || memory->sampled || out_of_memory(error);
    }
    while (ok && r->samples_taken < SAMPLES) {
        Reference *sample = sample_run(r, job, r->samples_taken + 1);
        if (sample)
            add_sample(r, sample, &plain);
        for (uint32_t buffer = 0; buffer < job->buffer_count; buffer++)
            if (job->buffers[buffer].bytes)
                memcpy(job->buffers[buffer].start, observed_in(job, &plain, buffer),
                       job->buffers[buffer].bytes);
        if (!sample)
            break;
        reference_free(sample);
        r->samples_taken++;
    }
    results_free(&plain, job);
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
    const Buffer *own = &r->job->buffers[buffer];
    const char *observed = observed_in(r->job, results, buffer);
    const size_t size = element_bytes(r, buffer);
    const double usual = (is_narrow ? 4 : 256) * unit_roundoff(memory->element);
    double mean = 0;
    for (size_t byte = 0; byte < own->bytes; byte += size)
        mean += size_of(number_at(memory, own->start + byte)) * (double)size / (double)own->bytes;
    for (size_t byte = 0; byte < own->bytes; byte += size)
        if (memcmp(own->start + byte, observed + byte, size) != 0 &&
            distance_at(r, buffer, own->start + byte, observed + byte) >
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

double sampled_allowance(const Memory *memory, size_t place, double expected) {
    return memory->narrowing == NARROWED_BY_ELEMENT
               ? own_allowance(memory, place, expected)
               : memory->sampled[place] + 2 * memory->widest_reach + two_steps(memory->element, expected);
}

static bool has_crowd(const Reference *r, uint32_t buffer, const char *observed) {
    const Memory *memory = &r->memories[buffer];
    const Buffer *own = &r->job->buffers[buffer];
    const size_t size = element_bytes(r, buffer);
    size_t inexact = 0, beyond = 0;
    for (size_t i = 0; i < own->bytes / size; i++) {
        const char *expected = own->start + i * size;
        inexact += allowance_of(r, buffer, i * size) != 0;
        beyond += distance_at(r, buffer, expected, observed + i * size) >
                  own_allowance(memory, i, number_at(memory, expected));
    }
    return beyond >= MAX((size_t)LEAST_CROWD, inexact / CROWD_SHARE);
}

bool results_settle(Results *results, Job *job, Reference *r, Diagnostic *error) {
    for (uint32_t buffer = 0; buffer < job->buffer_count; buffer++)
        r->memories[buffer].narrowing = NOT_NARROWED;
    results_judge(results, job, r);
    if (results->totals[JUDGED_WRONG] || r->options->has_tolerance)
        return true;
    bool is_needed = false;
    for (uint32_t buffer = 0; buffer < job->buffer_count; buffer++)
        is_needed = is_needed || is_suspect(r, results, buffer);
    if (is_needed && !r->was_sampled && !take_samples(r, job, error))
        return false;
    r->was_sampled |= is_needed;
    if (!is_needed || r->samples_taken < SAMPLES)
        return true;
    for (uint32_t buffer = 0; buffer < job->buffer_count; buffer++)
        if (r->memories[buffer].sampled)
            r->memories[buffer].narrowing = has_crowd(r, buffer, observed_in(job, results, buffer))
                                                ? NARROWED_BY_ELEMENT
                                                : NARROWED_BY_TENSOR;
    results_judge(results, job, r);
    results->is_sampled = true;
    return true;
}
