/* A verdict in words, and as JSON. */
#include "tools/diff/verdict.h"

#include <inttypes.h>
#include <math.h>

/* One wrong element. */
typedef struct {
    char name[200], observed[48], expected[48];
    double ulps, allowance;
} Shown;

/* Floats of one sign are in the order of their bits. */
static double rank_of(Element element, bool is_unsigned, int64_t lane) {
    if (!element_is_float(element))
        return lane_as_number(element, is_unsigned, lane);
    const unsigned bits = ELEMENTS[element].bits;
    const double size = (double)zero_extend(lane_to_bits(element, lane), bits - 1);
    return isnan(lane_to_double(element, lane)) ? NAN : signbit(lane_to_double(element, lane)) ? -size : size;
}

static Shown show(const Results *results, const Job *job, const Reference *reference, uint32_t buffer,
                  size_t byte) {
    const Element element = judged_element(reference, buffer);
    const bool is_unsigned = judged_as_unsigned(reference, buffer);
    const int64_t observed = load_element(observed_in(job, results, buffer) + byte, element),
                  expected = load_element(job->buffers[buffer].start + byte, element);
    Shown shown = {
        .ulps = fabs(rank_of(element, is_unsigned, observed) - rank_of(element, is_unsigned, expected)),
        .allowance = allowance_of(reference, buffer, byte)};
    append_element_name(shown.name, sizeof shown.name, job, buffer, byte, -1);
    append_lane(shown.observed, sizeof shown.observed, element, is_unsigned, observed);
    append_lane(shown.expected, sizeof shown.expected, element, is_unsigned, expected);
    return shown;
}

static const char *buffer_name(const Job *job, uint32_t buffer) {
    for (uint32_t i = 0; i < job->argument_count; i++)
        if (job->arguments[i].buffer == buffer)
            return job_name(job, i);
    return *job->buffer_facts[buffer].name ? job->buffer_facts[buffer].name : "memory";
}

static uint64_t sum_of(const uint64_t *counts) {
    return counts[JUDGED_EQUAL] + counts[JUDGED_CLOSE] + counts[JUDGED_UNSTABLE] + counts[JUDGED_WRONG];
}

void describe_difference(const Results *results, const Job *job, const Reference *reference, uint32_t buffer,
                         Diagnostic *report) {
    const BufferVerdict *verdict = &results->verdicts[buffer];
    const uint64_t wrong = verdict->counts[JUDGED_WRONG];
    const Options *options = &job->session->options;
    Write write;
    const bool is_written = find_write(reference, buffer, verdict->worst[0].byte, &write);
    diagnose(report, SEVERITY_FAULT, "differs",
             is_written ? write.op->location : job->kernel->original->location,
             "%" PRIu64 " of %" PRIu64 " elements of `%s` from %s %s%s", wrong, sum_of(verdict->counts),
             buffer_name(job, buffer), results->name, wrong == 1 ? "differs" : "differ",
             options->is_exact        ? ""
             : options->has_tolerance ? " beyond the tolerance"
                                      : " beyond rounding");
    report->in_program = is_written;
    if (is_written)
        memcpy(report->program, write.program, sizeof write.program);
    diagnostic_add_detail(report, "%-18s %14s %14s %10s %10s", "worst", "result", "reference", "ULPs",
                          "allowance");
    for (uint32_t i = 0; i < verdict->worst_count; i++) {
        const Shown shown = show(results, job, reference, buffer, verdict->worst[i].byte);
        diagnostic_add_detail(report, "%-18.40s %14s %14s %10.*g %10.2g", shown.name, shown.observed,
                              shown.expected, shown.ulps < 1e10 ? 10 : 2, shown.ulps, shown.allowance);
    }
    add_pattern(results, job, reference, buffer, report);
    if (results->changed_input)
        diagnostic_add_detail(report, "the input `%s` is not as it was recorded; are random inputs seeded?",
                              results->changed_input);
}

void append_totals(char *text, size_t size, const Results *results) {
    static const char *const words[] = {"equal", "within rounding", "unstable", "wrong"};
    append_text(text, size, "%" PRIu64 " elements", sum_of(results->totals));
    for (size_t kind = 0, shown = 0; kind <= JUDGED_WRONG; kind++)
        if (results->totals[kind])
            append_text(text, size, "%s %" PRIu64 " %s", shown++ ? "," : ":", results->totals[kind],
                        words[kind]);
    if (results->unbounded)
        append_text(text, size, "; %" PRIu64 " of the unstable could have any value", results->unbounded);
}

static json_t *number_json(double value) { return isfinite(value) ? json_real(value) : json_null(); }

static json_t *worst_json(const Results *results, const Job *job, const Reference *reference,
                          uint32_t buffer) {
    json_t *list = json_array();
    for (uint32_t i = 0; i < results->verdicts[buffer].worst_count; i++) {
        const size_t byte = results->verdicts[buffer].worst[i].byte;
        const Shown shown = show(results, job, reference, buffer, byte);
        json_array_append_new(list,
                              json_pack("{so ss ss so so}", "element", json_text(shown.name), "result",
                                        shown.observed, "reference", shown.expected, "ulps",
                                        number_json(shown.ulps), "allowance", number_json(shown.allowance)));
    }
    return list;
}

json_t *results_as_json(const Results *results, const Job *job, const Reference *reference) {
    json_t *tensors = json_array();
    for (uint32_t i = 0; i < job->buffer_count; i++) {
        const BufferVerdict *verdict = &results->verdicts[i];
        if (sum_of(verdict->counts))
            json_array_append_new(tensors, json_pack("{so sI sI sI sI sI so so}", "name",
                                                     json_text(buffer_name(job, i)), "equal",
                                                     (json_int_t)verdict->counts[JUDGED_EQUAL], "close",
                                                     (json_int_t)verdict->counts[JUDGED_CLOSE], "unstable",
                                                     (json_int_t)verdict->counts[JUDGED_UNSTABLE],
                                                     "unbounded", (json_int_t)verdict->unbounded, "wrong",
                                                     (json_int_t)verdict->counts[JUDGED_WRONG],
                                                     "allowance_used", number_json(verdict->tightest),
                                                     "worst", worst_json(results, job, reference, i)));
    }
    return json_pack("{so ss sb so}", "executor", json_text(results->name), "verdict",
                     results->totals[JUDGED_WRONG] ? "differs" : "agrees", "sampled", results->is_sampled,
                     "tensors", tensors);
}
