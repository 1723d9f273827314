/* The verb `diff`. */
#include "session/gpu/on_gpu.h"
#include "session/journal.h"
#include "tools/diff/golden.h"

#include <stdlib.h>

/* An executor that is judged: whoever recorded the case or runs the script, and our GPU path. */
typedef struct {
    Results results;
    const Executor *executor; /* NULL if it cannot be run again */
    Diagnostic first_difference;
    bool is_wrong_where_written;
    uint32_t wrong_program[3];
} Side;

typedef struct {
    Session *session;
    Launch *launch;
    Side sides[2];
    size_t count;
    Launch *golden; /* the first side's launch, under --against */
    json_t *json;
    bool differs;
} DiffComparison;

static bool add_run(DiffComparison *c, const Executor *executor, Diagnostic *error) {
    Side *side = &c->sides[c->count++];
    side->executor = executor;
    char name[EXECUTOR_NAME_BYTES];
    executor->name(c->session, name);
    launch_restore(c->launch);
    return results_create(&side->results, c->launch, name, error) &&
           executor->run(c->session, c->launch, error) &&
           snapshot_take_changes(&side->results.left, c->launch, error);
}

static bool add_recorded(DiffComparison *c, Diagnostic *error) {
    Results *results = &c->sides[c->count++].results;
    const bool ok = results_create(results, c->launch, c->launch->observed_on, error);
    for (uint32_t i = 0; ok && i < c->launch->buffer_count; i++)
        results->left.copies[i] = c->launch->buffer_info[i].recorded;
    return ok;
}

static bool gather_results(DiffComparison *c, Diagnostic *error) {
    Session *session = c->session;
    bool ok = launch_remember(c->launch, error);
    if (ok && session->options.against)
        ok = (c->golden = diff_read_golden(session, c->launch, &c->sides[c->count++].results, error)) != NULL;
    else if (ok && *c->launch->observed_on)
        ok = add_recorded(c, error);
    else if (ok && session->host.execute)
        ok = add_run(c, &EXECUTOR_HOST, error);
    char gpu[100];
    const bool is_live = c->count && c->sides[0].executor;
    if (ok && (session->options.uses_gpu || (is_live && device_find_name(gpu, sizeof gpu)))) {
        ok = add_run(c, &EXECUTOR_DEVICE, error);
        /* Triton's results can be judged even if our own GPU path lacks something. */
        if (!ok && !session->options.uses_gpu && error->severity == SEVERITY_BAD_INPUT) {
            error->severity = SEVERITY_WARNING;
            session_announce(session, c->launch->kernel, error, 1);
            results_free(&c->sides[--c->count].results, c->launch);
            ok = true;
        }
    }
    if (ok && !c->count) {
        ok = diagnostic_reject(error, "usage", "there are no results of `%s` to judge",
                               c->launch->kernel->original->name);
        diagnostic_add_detail(
            error,
            c->launch->is_from_file
                ? "pass a case as it was recorded, or --gpu to run this on the GPU"
                : "this machine has no GPU: run `tilesim record` on one that has, and `diff` its cases here");
    }
    return ok;
}

static void report_side(DiffComparison *c, Side *side, const Reference *reference) {
    const Results *results = &side->results;
    char line[800] = "";
    for (uint32_t i = 0; i < c->launch->buffer_count; i++) {
        if (!results->verdicts[i].counts[JUDGED_WRONG])
            continue;
        Diagnostic report;
        results_describe(results, c->launch, reference, i, &report);
        session_keep(c->session, c->launch->kernel, &report, 1);
        session_show(c->session, c->launch->kernel, &report);
        if (report.in_program && !side->is_wrong_where_written)
            memcpy(side->wrong_program, report.program, sizeof report.program);
        side->is_wrong_where_written |= report.in_program;
    }
    text_append(line, sizeof line, "%.200s%s%s: %s %s; ", c->launch->kernel->original->name,
                *c->launch->file ? " in " : "", c->launch->file, results->name,
                results->totals[JUDGED_WRONG] ? "differs" : "agrees");
    results_append_totals(line, sizeof line, results);
    session_say(c->session, line);
}

static const char *who_stands_apart(const DiffComparison *c, const Reference *reference) {
    const Results *a = &c->sides[0].results, *b = &c->sides[1].results;
    if (!a->totals[JUDGED_WRONG] || !b->totals[JUDGED_WRONG])
        return a->totals[JUDGED_WRONG] ? a->name : b->name;
    return results_agree(a, b, c->launch, reference) ? "the CPU reference" : NULL;
}

static void say_who_stands_apart(DiffComparison *c, const Reference *reference) {
    const char *apart = who_stands_apart(c, reference);
    char line[300];
    snprintf(line, sizeof line,
             apart ? "%s stands apart from the other two"
                   : "all three differ from each other%.0s; `tilesim check` may find a race",
             apart ? apart : "");
    session_say(c->session, line);
    json_object_set_new(c->json, "apart", apart ? report_json_text(apart) : json_null());
}

/* Each side has a reference of its own only if they differ in how they add fp8. */
static bool judge_sides(DiffComparison *c, Diagnostic *error) {
    Reference *reference = NULL;
    json_t *list = json_array();
    json_object_set_new(c->json, "results", list);
    for (size_t i = 0; i < c->count; i++) {
        Side *side = &c->sides[i];
        if (!reference || !reference_suits(reference, side->results.name)) {
            reference_free(reference);
            reference = reference_run(c->session, c->launch, side->results.name, error);
        }
        if (reference && c->golden && i == 0)
            diff_drop_unwritten(c->golden, c->launch, reference, &side->results);
        if (!reference || !results_settle(&side->results, c->launch, reference, error)) {
            reference_free(reference);
            return false;
        }
        c->differs |= side->results.totals[JUDGED_WRONG] != 0;
        report_side(c, side, reference);
        json_array_append_new(list, results_as_json(&side->results, c->launch, reference));
    }
    if (c->count == 2 && c->differs)
        say_who_stands_apart(c, reference);
    reference_free(reference);
    return true;
}

static bool locate_sides(DiffComparison *c, Diagnostic *error) {
    for (size_t i = 0; i < c->count; i++) {
        Side *side = &c->sides[i];
        if (side->is_wrong_where_written && !side->executor)
            session_say(c->session, "--locate must run the kernel again, which a recording cannot; use it on "
                                    "the script, on the GPU's machine");
        else if (side->is_wrong_where_written && side->results.is_sampled)
            session_say(c->session, "--locate has no line to name: each value is within its worst case, and "
                                    "only samples show the difference");
        if (!side->is_wrong_where_written || !side->executor || side->results.is_sampled)
            continue;
        if (!diff_locate(c->session, c->launch, side->executor, side->results.name, side->wrong_program,
                         &side->first_difference, error))
            return false;
        session_show(c->session, c->launch->kernel, &side->first_difference);
        json_object_set_new(json_array_get(json_object_get(c->json, "results"), i), "first_difference",
                            report_as_json(&side->first_difference, c->launch->kernel));
    }
    return true;
}

static void keep_verdict(Session *session, json_t *verdict) {
    json_t *verdicts = session_tool_state(session);
    pthread_mutex_lock(&session->lock);
    session->has_lost_findings |= json_array_append(verdicts, verdict) != 0;
    pthread_mutex_unlock(&session->lock);
    const char *word = json_string_value(json_object_get(verdict, "verdict"));
    session->has_failed |= !word || !same_text(word, "agrees");
    journal_add(session, json_pack("{sO}", "verdict", verdict));
}

static void collect_verdict(Session *session, json_t *entry) {
    if (json_object_get(entry, "verdict"))
        keep_verdict(session, json_object_get(entry, "verdict"));
}

static bool diff_launch(Session *session, Launch *launch, Diagnostic *error) {
    if (session->options.programs.first || session->options.programs.has_end)
        return diagnostic_reject(error, "usage",
                                 "`diff` judges whole launches, so it does not take --programs");
    DiffComparison c = {
        session, launch,
        .json = json_pack("{so sn}", "kernel", report_json_text(launch->kernel->original->name), "verdict")};
    const bool ok = gather_results(&c, error) && judge_sides(&c, error) &&
                    (!session->options.locates || locate_sides(&c, error));
    if (ok) {
        json_object_set_new(c.json, "verdict", json_string(c.differs ? "differs" : "agrees"));
        if (*launch->file)
            json_object_set_new(c.json, "case", report_json_text(launch->file));
        keep_verdict(session, c.json);
    }
    json_decref(c.json);
    launch_free(c.golden);
    for (size_t i = 0; i < c.count; i++)
        results_free(&c.sides[i].results, launch);
    return ok;
}

static bool finish_diff(Session *session, json_t *document, Diagnostic *error) {
    const json_t *launches = session_tool_state(session);
    size_t differing = 0;
    for (size_t i = 0; i < json_array_size(launches); i++)
        differing +=
            same_text(json_string_value(json_object_get(json_array_get(launches, i), "verdict")), "differs");
    char line[100];
    snprintf(line, sizeof line, "tilesim: %zu of %zu launches differ", differing, json_array_size(launches));
    if (json_array_size(launches) != 1 && !session->options.quiet)
        session_say(session, json_array_size(launches) ? line : "tilesim: no launch was judged");
    return json_object_set_new(document, "launches", json_deep_copy(launches)) == 0 || out_of_memory(error);
}

static void *create_verdicts(Session *session) {
    (void)session;
    return json_array();
}

static void free_verdicts(void *verdicts) { json_decref(verdicts); }

const Tool DIFF_TOOL = {"diff", diff_launch, finish_diff, collect_verdict, create_verdicts, free_verdicts};
