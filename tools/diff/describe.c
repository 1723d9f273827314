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
        return tensor_lane_as_number(element, is_unsigned, lane);
    const unsigned bits = ELEMENTS[element].bits;
    const double size = (double)zero_extend(lane_to_bits(element, lane), bits - 1);
    const double value = lane_to_double(element, lane);
    return isnan(value) ? NAN : copysign(size, value);
}

static Shown show(const Results *results, const Launch *launch, const Reference *reference, uint32_t buffer,
                  size_t byte) {
    const Element element = reference_judged_element(reference, buffer);
    const bool is_unsigned = reference_judged_as_unsigned(reference, buffer);
    const int64_t observed = tensor_load(observed_in(launch, results, buffer) + byte, element),
                  expected = tensor_load(launch->buffers[buffer].start + byte, element);
    Shown shown = {
        .ulps = fabs(rank_of(element, is_unsigned, observed) - rank_of(element, is_unsigned, expected)),
        .allowance = reference_allowance_of(reference, buffer, byte)};
    tensor_append_element_name(shown.name, sizeof shown.name, launch, buffer, byte, -1);
    tensor_append_lane(shown.observed, sizeof shown.observed, element, is_unsigned, observed);
    tensor_append_lane(shown.expected, sizeof shown.expected, element, is_unsigned, expected);
    return shown;
}

static const char *buffer_name(const Launch *launch, uint32_t buffer) {
    for (uint32_t i = 0; i < launch->argument_count; i++)
        if (launch->arguments[i].buffer == buffer)
            return launch_name(launch, i);
    return *launch->buffer_info[buffer].name ? launch->buffer_info[buffer].name : "memory";
}

static uint64_t sum_of(const uint64_t *counts) {
    return counts[JUDGED_EQUAL] + counts[JUDGED_CLOSE] + counts[JUDGED_UNSTABLE] + counts[JUDGED_WRONG];
}

static void place_at_write(const Launch *launch, const Reference *reference, uint32_t buffer, size_t byte,
                           Diagnostic *report) {
    Write write;
    report->in_program = reference_find_write(reference, buffer, byte, &write);
    report->location = report->in_program ? write.op->location : launch->kernel->original->location;
    if (report->in_program)
        memcpy(report->program, write.program, sizeof write.program);
}

static void describe_wrong(const Results *results, const Launch *launch, const Reference *reference,
                           uint32_t buffer, Diagnostic *report) {
    const BufferVerdict *verdict = &results->verdicts[buffer];
    const uint64_t wrong = verdict->counts[JUDGED_WRONG];
    const Options *options = &launch->session->options;
    const char *beyond = options->has_tolerance ? " beyond the tolerance" : " beyond rounding";
    diagnostic_set(report, SEVERITY_FAULT, "differs", NULL,
                   "%" PRIu64 " of %" PRIu64 " elements of `%s` from %s %s%s", wrong, sum_of(verdict->counts),
                   buffer_name(launch, buffer), results->name, wrong == 1 ? "differs" : "differ",
                   options->is_exact ? "" : beyond);
    place_at_write(launch, reference, buffer, verdict->worst[0].byte, report);
    diagnostic_add_detail(report, "%-18s %14s %14s %10s %10s", "worst", "result", "reference", "ULPs",
                          "allowance");
    for (uint32_t i = 0; i < verdict->worst_count; i++) {
        const Shown shown = show(results, launch, reference, buffer, verdict->worst[i].byte);
        diagnostic_add_detail(report, "%-18.40s %14s %14s %10.*g %10.2g", shown.name, shown.observed,
                              shown.expected, shown.ulps < 1e10 ? 10 : 2, shown.ulps, shown.allowance);
    }
}

static void describe_unjudged(const Results *results, const Launch *launch, const Reference *reference,
                              uint32_t buffer, Diagnostic *report) {
    const BufferVerdict *verdict = &results->verdicts[buffer];
    const Shown first = show(results, launch, reference, buffer, verdict->first_unjudged);
    diagnostic_set(report, SEVERITY_WARNING, "inconclusive", NULL,
                   "%" PRIu64 " of the %" PRIu64 " changed elements of `%s` from %s cannot be judged",
                   verdict->unjudged, verdict->changed, buffer_name(launch, buffer), results->name);
    place_at_write(launch, reference, buffer, verdict->first_unjudged, report);
    reference_explain_unjudged(reference, buffer, verdict->first_unjudged, report);
    diagnostic_add_detail(report, "the first is %s = %s, and the reference has %s", first.name,
                          first.observed, first.expected);
    if (verdict->has_stray_nan)
        diagnostic_add_detail(report, "some are NaN or infinite on one side only");
}

void results_describe(const Results *results, const Launch *launch, const Reference *reference,
                      uint32_t buffer, Diagnostic *report) {
    if (results->verdicts[buffer].counts[JUDGED_WRONG])
        describe_wrong(results, launch, reference, buffer, report);
    else
        describe_unjudged(results, launch, reference, buffer, report);
    diff_add_pattern(results, launch, reference, buffer, report);
    if (results->changed_input)
        diagnostic_add_detail(report, "the input `%s` is not as it was recorded; are random inputs seeded?",
                              results->changed_input);
}

void results_append_totals(char *text, size_t size, const Results *results) {
    static const char *const words[] = {"equal", "within rounding", "unstable", "wrong"};
    text_append(text, size, "%" PRIu64 " elements", sum_of(results->totals));
    for (size_t kind = 0, shown = 0; kind <= JUDGED_WRONG; kind++)
        if (results->totals[kind])
            text_append(text, size, "%s %" PRIu64 " %s", shown++ ? "," : ":", results->totals[kind],
                        words[kind]);
    if (results->unjudged)
        text_append(text, size, "; %" PRIu64 " of the unstable could have any value", results->unjudged);
}

static json_t *number_json(double value) { return isfinite(value) ? json_real(value) : json_null(); }

static json_t *worst_json(const Results *results, const Launch *launch, const Reference *reference,
                          uint32_t buffer) {
    json_t *list = json_array();
    for (uint32_t i = 0; i < results->verdicts[buffer].worst_count; i++) {
        const size_t byte = results->verdicts[buffer].worst[i].byte;
        const Shown shown = show(results, launch, reference, buffer, byte);
        json_array_append_new(list,
                              json_pack("{so ss ss so so}", "element", report_json_text(shown.name), "result",
                                        shown.observed, "reference", shown.expected, "ulps",
                                        number_json(shown.ulps), "allowance", number_json(shown.allowance)));
    }
    return list;
}

json_t *results_as_json(const Results *results, const Launch *launch, const Reference *reference) {
    json_t *tensors = json_array();
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        const BufferVerdict *verdict = &results->verdicts[i];
        if (sum_of(verdict->counts))
            json_array_append_new(tensors, json_pack("{so sI sI sI sI sI so so}", "name",
                                                     report_json_text(buffer_name(launch, i)), "equal",
                                                     (json_int_t)verdict->counts[JUDGED_EQUAL], "close",
                                                     (json_int_t)verdict->counts[JUDGED_CLOSE], "unstable",
                                                     (json_int_t)verdict->counts[JUDGED_UNSTABLE],
                                                     "unbounded", (json_int_t)verdict->unjudged, "wrong",
                                                     (json_int_t)verdict->counts[JUDGED_WRONG],
                                                     "allowance_used", number_json(verdict->tightest),
                                                     "worst", worst_json(results, launch, reference, i)));
    }
    return json_pack("{so ss sb so}", "executor", report_json_text(results->name), "verdict",
                     DIFF_VERDICT_NAMES[results_verdict(results, launch)], "sampled", results->is_sampled,
                     "tensors", tensors);
}
