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

static void keep_if_worst(BufferVerdict *verdict, Outlier outlier) {
    uint32_t place = verdict->worst_count;
    verdict->worst_count += place < WORST_KEPT;
    for (; place > 0 && verdict->worst[place - 1].excess < outlier.excess; place--)
        if (place < WORST_KEPT)
            verdict->worst[place] = verdict->worst[place - 1];
    if (place < WORST_KEPT)
        verdict->worst[place] = outlier;
}

static void count_element(BufferVerdict *verdict, ElementVerdict element, size_t byte) {
    verdict->counts[element.judgement]++;
    verdict->unusual += element.is_unusual;
    verdict->limitless += element.allowance == INFINITY;
    verdict->has_stray_nan |= element.is_stray_nan;
    if (element.is_unjudged && !verdict->unjudged++)
        verdict->first_unjudged = byte;
    if (element.judgement == JUDGED_WRONG)
        keep_if_worst(verdict, (Outlier){byte, element.distance - element.allowance});
    else if (element.judgement == JUDGED_CLOSE && element.allowance > 0)
        verdict->tightest = MAX(verdict->tightest, element.distance / element.allowance);
}

static BufferVerdict judge_range(const Reference *reference, uint32_t buffer, const char *observed,
                                 size_t first, size_t end) {
    enum { STRETCH_BYTES = 256 };
    const char *expected = reference->base.launch->buffers[buffer].start;
    const size_t size = ELEMENTS[reference_judged_element(reference, buffer)].bytes;
    BufferVerdict verdict = {0};
    for (size_t start = first; start < end; start += STRETCH_BYTES) {
        const size_t stop = MIN(start + STRETCH_BYTES, end);
        if (memcmp(expected + start, observed + start, stop - start) == 0)
            verdict.counts[JUDGED_EQUAL] += (stop - start) / size;
        else
            for (size_t byte = start; byte < stop; byte += size)
                count_element(&verdict, reference_examine_element(reference, buffer, byte, observed), byte);
    }
    return verdict;
}

static void join_verdicts(BufferVerdict *verdict, const BufferVerdict *later) {
    for (size_t kind = 0; kind <= JUDGED_WRONG; kind++)
        verdict->counts[kind] += later->counts[kind];
    if (!verdict->unjudged)
        verdict->first_unjudged = later->first_unjudged;
    verdict->unusual += later->unusual;
    verdict->unjudged += later->unjudged;
    verdict->limitless += later->limitless;
    verdict->has_stray_nan |= later->has_stray_nan;
    verdict->tightest = MAX(verdict->tightest, later->tightest);
    for (uint32_t i = 0; i < later->worst_count; i++)
        keep_if_worst(verdict, later->worst[i]);
}

static uint64_t count_changed(const Launch *launch, uint32_t buffer, const char *observed, size_t size) {
    const char *before = launch->buffer_info[buffer].before, *expected = launch->buffers[buffer].start;
    uint64_t count = 0;
    for (size_t byte = 0; byte < launch->buffers[buffer].bytes; byte += size)
        count += memcmp(before + byte, expected + byte, size) != 0 ||
                 memcmp(before + byte, observed + byte, size) != 0;
    return count;
}

static void judge_buffer(BufferVerdict *verdict, const Launch *launch, const Reference *reference,
                         uint32_t buffer, const char *observed) {
    enum { RANGE_BYTES = 1 << 16 };
    const size_t bytes = launch->buffers[buffer].bytes;
#pragma omp parallel for ordered schedule(static, 1) num_threads(reference->threads) if (bytes > RANGE_BYTES)
    for (size_t first = 0; first < bytes; first += RANGE_BYTES) {
        const BufferVerdict part =
            judge_range(reference, buffer, observed, first, MIN(first + RANGE_BYTES, bytes));
#pragma omp ordered
        join_verdicts(verdict, &part);
    }
    if (verdict->unjudged)
        verdict->changed = count_changed(launch, buffer, observed,
                                         ELEMENTS[reference_judged_element(reference, buffer)].bytes);
}

void results_judge(Results *results, const Launch *launch, const Reference *reference) {
    memset(results->totals, 0, sizeof results->totals);
    results->unjudged = 0;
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
        results->unjudged += results->verdicts[i].unjudged;
    }
}

const char *const DIFF_VERDICT_NAMES[] = {"agrees", "inconclusive", "differs"};

/* Ties leave a few elements of many a right result unjudged. */
Verdict results_verdict_of_buffer(const Results *results, uint32_t buffer) {
    const BufferVerdict *verdict = &results->verdicts[buffer];
    if (verdict->counts[JUDGED_WRONG])
        return VERDICT_DIFFERS;
    return 2 * verdict->unjudged > verdict->changed || verdict->has_stray_nan ? VERDICT_INCONCLUSIVE
                                                                              : VERDICT_AGREES;
}

Verdict results_verdict(const Results *results, const Launch *launch) {
    Verdict worst = VERDICT_AGREES;
    for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++)
        worst = MAX(worst, results_verdict_of_buffer(results, buffer));
    return worst;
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
