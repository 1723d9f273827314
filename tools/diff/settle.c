/* Judges results by the bounds, and then by as many other runs of the launch as the verdict needs. */
#include "tools/diff/bounds.h"
#include "tools/diff/verdict.h"

#include <float.h>

enum {
    SAMPLES = 8,
    /* A rare tie takes a few elements beyond their own samples. A bug takes a crowd: at least LEAST_CROWD,
     * and one in CROWD_SHARE of those that are inexact. */
    LEAST_CROWD = 16,
    CROWD_SHARE = 16,
    TIE_SHARE = 8 /* ties leave a narrow tensor with so many equal elements for each unequal one, or more */
};

static size_t element_bytes(const Reference *r, uint32_t buffer) {
    return ELEMENTS[r->memories[buffer].element].bytes;
}

/* The power of two above the median of the inexact elements. A mean would be swayed by the huge numbers that
 * stand for a mask, or that lie in memory which nothing has written. */
static double find_typical_size(const Reference *r, uint32_t buffer) {
    enum { MOST_LOOKED_AT = 4096, LEAST_EXPONENT = DBL_MIN_EXP - DBL_MANT_DIG };
    const Buffer *own = &r->base.launch->buffers[buffer];
    const size_t size = element_bytes(r, buffer), step = (own->bytes / size / MOST_LOOKED_AT | 1) * size;
    uint32_t counts[DBL_MAX_EXP - LEAST_EXPONENT] = {0}, total = 0;
    for (size_t byte = 0; byte < own->bytes; byte += step) {
        const double magnitude = size_of(number_at(&r->memories[buffer], own->start + byte));
        if (magnitude != 0 && reference_worst_case(r, buffer, byte) != 0) {
            counts[ilogb(magnitude) - LEAST_EXPONENT]++;
            total++;
        }
    }
    int place = 0;
    for (uint32_t below = 0; 2 * below < total; place++)
        below += counts[place];
    return total ? size_of(ldexp(1, place + LEAST_EXPONENT)) : 0;
}

/* Samples are costly, so they are for results that bounds cannot judge, or that are farther off than rounding
 * usually takes them. */
static bool is_suspect(const Reference *r, const Results *results, uint32_t buffer) {
    const Memory *memory = &r->memories[buffer];
    const BufferVerdict *verdict = &results->verdicts[buffer];
    const uint64_t unequal = verdict->counts[JUDGED_CLOSE] + verdict->counts[JUDGED_UNSTABLE];
    return verdict->unusual || verdict->limitless ||
           (memory->element < ELEMENT_F32 && unequal > verdict->counts[JUDGED_EQUAL] / TIE_SHARE);
}

static bool has_crowd(const Reference *r, uint32_t buffer, const char *observed) {
    const Memory *memory = &r->memories[buffer];
    const Buffer *own = &r->base.launch->buffers[buffer];
    const size_t size = element_bytes(r, buffer);
    size_t inexact = 0, beyond = 0;
#pragma omp parallel for num_threads(r->threads) reduction(+ : inexact, beyond)
    for (size_t i = 0; i < own->bytes / size; i++) {
        const char *expected = own->start + i * size;
        inexact += reference_worst_case(r, buffer, i * size) != 0;
        beyond += diff_distance_at(r, buffer, expected, observed + i * size) >
                  reference_own_allowance(r, memory, i, number_at(memory, expected));
    }
    return beyond >= MAX((size_t)LEAST_CROWD, inexact / CROWD_SHARE);
}

static void judge_by(Results *results, const Launch *launch, Reference *r, bool uses_samples) {
    for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++) {
        Memory *memory = &r->memories[buffer];
        memory->narrowing = NOT_NARROWED;
        if (uses_samples && memory->sampled && !memory->depends_on_order)
            memory->narrowing = has_crowd(r, buffer, observed_in(launch, results, buffer))
                                    ? NARROWED_BY_ELEMENT
                                    : NARROWED_BY_TENSOR;
    }
    results_judge(results, launch, r);
    results->is_sampled = uses_samples;
}

/* Each sample can only widen the allowances, so results that pass need no more. Nothing is wrong by fewer
 * than half of them. */
static bool judge_by_samples(Results *results, Launch *launch, Reference *r, Diagnostic *error) {
    for (;;) {
        if (r->samples_taken) {
            judge_by(results, launch, r, true);
            if (!results->totals[JUDGED_WRONG])
                return true;
        }
        if (r->samples_tried == SAMPLES)
            break;
        if (!reference_take_sample(r, launch, error))
            return false;
    }
    if (2 * r->samples_taken < SAMPLES)
        judge_by(results, launch, r, false);
    return true;
}

static bool needs_schedules(const Results *results, const Launch *launch, const Reference *r) {
    bool is_needed = results->totals[JUDGED_WRONG];
    for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++)
        is_needed |= results->verdicts[buffer].limitless != 0;
    return is_needed && r->has_atomics && !r->has_tried_schedules;
}

bool results_settle(Results *results, Launch *launch, Reference *r, Diagnostic *error) {
    for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++)
        if (r->memories[buffer].is_written)
            r->memories[buffer].typical_size = find_typical_size(r, buffer);
    judge_by(results, launch, r, false);
    if (r->options->is_exact || r->options->has_tolerance)
        return true;
    if (needs_schedules(results, launch, r)) {
        if (!reference_try_schedules(r, launch, error))
            return false;
        judge_by(results, launch, r, false);
    }
    bool is_needed = false;
    for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++)
        is_needed |= is_suspect(r, results, buffer) && !r->memories[buffer].depends_on_order;
    return results->totals[JUDGED_WRONG] || !is_needed || judge_by_samples(results, launch, r, error);
}
