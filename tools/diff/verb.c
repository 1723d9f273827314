/* The verb `diff`. */
#include "tools/diff/golden.h"
#include "session/gpu/on_gpu.h"

#include <stdlib.h>

/* An executor that is judged: whoever recorded the case or runs the script, and our GPU path. */
typedef struct {
    Results results;
    Executor *execute; /* NULL if it cannot be run again */
    Diagnostic first_difference;
    bool is_wrong_where_written;
    uint32_t wrong_program[3];
} Side;

typedef struct {
    Session *session;
    Job *job;
    Side sides[2];
    size_t count;
    Job *golden; /* the first side's launch, under --against */
    json_t *json;
    bool differs;
} Comparison;

static bool execute_ours(Session *session, Job *job, bool is_probed, Diagnostic *error) {
    (void)is_probed;
    return run_on_gpu(session, job, error);
}

static bool add_run(Comparison *c, Executor *execute, const char *name, Diagnostic *error) {
    Side *side = &c->sides[c->count++];
    side->execute = execute;
    job_restore(c->job);
    return results_create(&side->results, c->job, name, error) && execute(c->session, c->job, false, error) &&
           results_take(&side->results, c->job, error);
}

static bool add_recorded(Comparison *c, Diagnostic *error) {
    Results *results = &c->sides[c->count++].results;
    const bool ok = results_create(results, c->job, c->job->observed_on, error);
    for (uint32_t i = 0; ok && i < c->job->buffer_count; i++)
        results->buffers[i] = c->job->buffer_facts[i].recorded;
    return ok;
}

static bool gather_results(Comparison *c, Diagnostic *error) {
    Session *session = c->session;
    bool ok = job_remember(c->job, error);
    if (ok && session->options.against)
        ok = (c->golden = read_golden(session, c->job, &c->sides[c->count++].results, error)) != NULL;
    else if (ok && *c->job->observed_on)
        ok = add_recorded(c, error);
    else if (ok && session->host.execute)
        ok = add_run(c, session_execute_on_host, session->host.executor, error);
    char gpu[100], name[128];
    const bool is_live = c->count && c->sides[0].execute;
    if (ok && (session->options.uses_gpu || (is_live && find_gpu_name(gpu, sizeof gpu)))) {
        snprintf(name, sizeof name, "tilesim on %s", find_gpu_name(gpu, sizeof gpu) ? gpu : "the GPU");
        ok = add_run(c, execute_ours, name, error);
        /* Triton's results can be judged even if our own GPU path lacks something. */
        if (!ok && !session->options.uses_gpu && error->severity == SEVERITY_BAD_INPUT) {
            error->severity = SEVERITY_WARNING;
            session_announce(session, c->job->kernel, error, 1);
            results_free(&c->sides[--c->count].results, c->job);
            ok = true;
        }
    }
    if (ok && !c->count) {
        ok = reject(error, "usage", "there are no results of `%s` to judge", c->job->kernel->original->name);
        diagnostic_add_detail(
            error,
            c->job->is_from_file
                ? "pass a case as it was recorded, or --gpu to run this on the GPU"
                : "this machine has no GPU: run `tilesim record` on one that has, and `diff` its cases here");
    }
    return ok;
}

static void report_side(Comparison *c, Side *side, const Reference *reference) {
    const Results *results = &side->results;
    char line[800] = "";
    for (uint32_t i = 0; i < c->job->buffer_count; i++) {
        if (!results->verdicts[i].counts[JUDGED_WRONG])
            continue;
        Diagnostic report;
        describe_difference(results, c->job, reference, i, &report);
        session_keep(c->session, c->job->kernel, &report, 1);
        session_show(c->session, c->job->kernel, &report);
        if (report.in_program && !side->is_wrong_where_written)
            memcpy(side->wrong_program, report.program, sizeof report.program);
        side->is_wrong_where_written |= report.in_program;
    }
    append_text(line, sizeof line, "%.200s%s%s: %s %s; ", c->job->kernel->original->name,
                *c->job->file ? " in " : "", c->job->file, results->name,
                results->totals[JUDGED_WRONG] ? "differs" : "agrees");
    append_totals(line, sizeof line, results);
    session_say(c->session, line);
}

static void say_who_stands_apart(Comparison *c, const Reference *reference) {
    const Results *a = &c->sides[0].results, *b = &c->sides[1].results;
    const char *apart = !b->totals[JUDGED_WRONG]                 ? a->name
                        : !a->totals[JUDGED_WRONG]               ? b->name
                        : results_agree(a, b, c->job, reference) ? "the CPU reference"
                                                                 : NULL;
    char line[300];
    snprintf(line, sizeof line,
             apart ? "%s stands apart from the other two"
                   : "all three differ from each other%.0s; `tilesim check` may find a race",
             apart ? apart : "");
    session_say(c->session, line);
    json_object_set_new(c->json, "apart", apart ? json_text(apart) : json_null());
}

/* Each side has a reference of its own only if they differ in how they add fp8. */
static bool judge_sides(Comparison *c, Diagnostic *error) {
    Reference *reference = NULL;
    json_t *list = json_array();
    json_object_set_new(c->json, "results", list);
    for (size_t i = 0; i < c->count; i++) {
        Side *side = &c->sides[i];
        if (!reference || !reference_suits(reference, side->results.name)) {
            reference_free(reference);
            reference = reference_run(c->session, c->job, side->results.name, error);
        }
        if (reference && c->golden && i == 0)
            drop_unwritten(c->golden, c->job, reference, &side->results);
        if (!reference || !results_settle(&side->results, c->job, reference, error)) {
            reference_free(reference);
            return false;
        }
        c->differs |= side->results.totals[JUDGED_WRONG] != 0;
        report_side(c, side, reference);
        json_array_append_new(list, results_as_json(&side->results, c->job, reference));
    }
    if (c->count == 2 && c->differs)
        say_who_stands_apart(c, reference);
    reference_free(reference);
    return true;
}

static bool locate_sides(Comparison *c, Diagnostic *error) {
    for (size_t i = 0; i < c->count; i++) {
        Side *side = &c->sides[i];
        if (side->is_wrong_where_written && !side->execute)
            session_say(c->session, "--locate must run the kernel again, which a recording cannot; use it on "
                                    "the script, on the GPU's machine");
        else if (side->is_wrong_where_written && side->results.is_sampled)
            session_say(c->session, "--locate has no line to name: each value is within its worst case, and "
                                    "only samples show the difference");
        if (!side->is_wrong_where_written || !side->execute || side->results.is_sampled)
            continue;
        if (!locate(c->session, c->job, side->execute, side->results.name, side->wrong_program,
                    &side->first_difference, error))
            return false;
        session_show(c->session, c->job->kernel, &side->first_difference);
        json_object_set_new(json_array_get(json_object_get(c->json, "results"), i), "first_difference",
                            diagnostic_as_json(&side->first_difference, c->job->kernel));
    }
    return true;
}

static bool diff_launch(Session *session, Job *job, Diagnostic *error) {
    if (session->options.programs.first || session->options.programs.has_end)
        return reject(error, "usage", "`diff` judges whole launches, so it does not take --programs");
    Comparison c = {session, job,
                    .json =
                        json_pack("{so sn}", "kernel", json_text(job->kernel->original->name), "verdict")};
    const bool ok = gather_results(&c, error) && judge_sides(&c, error) &&
                    (!session->options.locates || locate_sides(&c, error));
    if (ok) {
        json_object_set_new(c.json, "verdict", json_string(c.differs ? "differs" : "agrees"));
        if (*job->file)
            json_object_set_new(c.json, "case", json_text(job->file));
        session_keep_verdict(session, c.json);
    }
    json_decref(c.json);
    job_free(c.golden);
    for (size_t i = 0; i < c.count; i++)
        results_free(&c.sides[i].results, job);
    return ok;
}

static bool finish_diff(Session *session, json_t *document, Diagnostic *error) {
    const json_t *launches = session->verdicts;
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

const Tool DIFF_TOOL = {.launch = diff_launch, .finish = finish_diff};
