#include "tools/diff/bounds.h"
#include "tools/diff/verdict.h"

#include <math.h>
#include <stdlib.h>

bool results_create(Results *results, const Launch *launch, const char *name, Diagnostic *error) {
    *results = (Results){.verdicts = calloc(launch->buffer_count + 1, sizeof(BufferVerdict))};
    snprintf(results->name, sizeof results->name, "%s", name);
    return snapshot_create(&results->left, launch, error) && (results->verdicts || out_of_memory(error));
}

void results_free(Results *results, const Launch *launch) {
    snapshot_free(&results->left, launch);
    free(results->verdicts);
    *results = (Results){0};
}

double diff_distance_at(const Reference *reference, uint32_t buffer, const char *a, const char *b) {
    return distance_between(number_at(&reference->memories[buffer], a),
                            number_at(&reference->memories[buffer], b));
}

static void keep_if_worst(BufferVerdict *verdict, Outlier outlier) {
    uint32_t place = verdict->worst_count;
    verdict->worst_count += place < WORST_KEPT;
    for (; place > 0 && verdict->worst[place - 1].excess < outlier.excess; place--)
        if (place < WORST_KEPT)
            verdict->worst[place] = verdict->worst[place - 1];
    if (place < WORST_KEPT)
        verdict->worst[place] = outlier;
}

static void judge_buffer(BufferVerdict *verdict, const Launch *launch, const Reference *reference,
                         uint32_t buffer, const char *observed) {
    enum { STRETCH_BYTES = 256 };
    const char *expected = launch->buffers[buffer].start;
    const size_t bytes = launch->buffers[buffer].bytes,
                 size = ELEMENTS[reference_judged_element(reference, buffer)].bytes;
    for (size_t start = 0; start < bytes; start += STRETCH_BYTES) {
        const size_t end = MIN(start + STRETCH_BYTES, bytes);
        if (memcmp(expected + start, observed + start, end - start) == 0) {
            verdict->counts[JUDGED_EQUAL] += (end - start) / size;
            continue;
        }
        for (size_t byte = start; byte < end; byte += size) {
            const Judgement judgement = reference_judge_element(reference, buffer, byte, observed);
            verdict->counts[judgement]++;
            verdict->unbounded +=
                judgement == JUDGED_UNSTABLE && !(reference_allowance_of(reference, buffer, byte) < INFINITY);
            if (judgement != JUDGED_CLOSE && judgement != JUDGED_WRONG)
                continue;
            const double distance = diff_distance_at(reference, buffer, expected + byte, observed + byte),
                         allowance = reference_allowance_of(reference, buffer, byte);
            if (judgement == JUDGED_WRONG)
                keep_if_worst(verdict, (Outlier){byte, distance - allowance});
            else if (allowance > 0)
                verdict->tightest = MAX(verdict->tightest, distance / allowance);
        }
    }
}

void results_judge(Results *results, const Launch *launch, const Reference *reference) {
    memset(results->totals, 0, sizeof results->totals);
    results->unbounded = 0;
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        const Buffer *buffer = &launch->buffers[i];
        results->verdicts[i] = (BufferVerdict){0};
        /* Inputs that both left alone are no part of the result. */
        if (!results->left.copies[i] &&
            (!buffer->bytes || memcmp(buffer->start, launch->buffer_info[i].before, buffer->bytes) == 0))
            continue;
        judge_buffer(&results->verdicts[i], launch, reference, i, observed_in(launch, results, i));
        for (size_t kind = 0; kind <= JUDGED_WRONG; kind++)
            results->totals[kind] += results->verdicts[i].counts[kind];
        results->unbounded += results->verdicts[i].unbounded;
    }
}

bool results_agree(const Results *a, const Results *b, const Launch *launch, const Reference *reference) {
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        const size_t size = ELEMENTS[reference_judged_element(reference, i)].bytes;
        for (size_t byte = 0; (a->left.copies[i] || b->left.copies[i]) && byte < launch->buffers[i].bytes;
             byte += size)
            if (diff_distance_at(reference, i, observed_in(launch, a, i) + byte,
                                 observed_in(launch, b, i) + byte) >
                2 * reference_allowance_of(reference, i, byte))
                return false;
    }
    return true;
}
