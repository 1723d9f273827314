/* The verb `diff`. */
#include "session/gpu/on_gpu.h"
#include "session/journal.h"
#include "session/model/triton_compiler.h"
#include "tools/diff/golden.h"
#include "tools/diff/remedy.h"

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
    Verdict verdict; /* the worst of the sides' */
} DiffComparison;

/* What the session keeps of its launches. */
typedef struct {
    atomic_size_t counts[VERDICT_DIFFERS + 1];
    json_t *launches;     /* as text, which takes a tenth of the memory; and only for --json */
    GoldenFolder *folder; /* under --against, once it is needed */
} DiffTally;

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

static GoldenFolder *golden_folder(Session *session, Diagnostic *error) {
    DiffTally *tally = session_tool_state(session);
    if (!tally) {
        out_of_memory(error);
        return NULL;
    }
    pthread_mutex_lock(&session->lock);
    if (!tally->folder)
        tally->folder = diff_open_folder(&session->options, error);
    GoldenFolder *folder = tally->folder;
    pthread_mutex_unlock(&session->lock);
    return folder;
}

static bool add_golden(DiffComparison *c, Diagnostic *error) {
    GoldenFolder *folder = golden_folder(c->session, error);
    c->golden = folder ? diff_take_case(c->session, folder, c->launch, error) : NULL;
    if (c->golden && diff_read_golden(c->golden, c->launch, &c->sides[c->count++].results, error))
        return true;
    /* The script may catch the error, or it may end only a child. */
    session_note_gap(c->session, "a launch has no golden results that match it");
    return false;
}

/* Triton's results can be judged even if our own code lacks something. */
static bool add_own_if_possible(DiffComparison *c, const Executor *executor, Diagnostic *error) {
    if (add_run(c, executor, error))
        return true;
    if (error->severity != SEVERITY_BAD_INPUT)
        return false;
    error->severity = SEVERITY_WARNING;
    if (executor == &EXECUTOR_DEVICE || !same_text(error->kind, "no-nvrtc"))
        session_announce(c->session, c->launch->kernel, error, 1);
    results_free(&c->sides[--c->count].results, c->launch);
    return true;
}

/* Those that the options ask for; and where there is nothing else to judge, what the compilers make. */
static bool add_runs(DiffComparison *c, Diagnostic *error) {
    const Session *session = c->session;
    char gpu[100];
    if (session->options.has_ptx && session->options.uses_gpu)
        return diagnostic_reject(error, "usage",
                                 "--gpu runs on a GPU and --ptx on a model of one: choose one");
    if (session->options.has_ptx || session->options.uses_gpu)
        return add_run(c, session->options.has_ptx ? executor_of_ptx(session) : &EXECUTOR_DEVICE, error);
    if (!c->count && !c->launch->is_from_file && model_triton_compiler())
        return add_run(c, &EXECUTOR_TRITON_PTX, error) &&
               add_own_if_possible(c, &EXECUTOR_TILESIM_PTX, error);
    const bool is_live = c->count && c->sides[0].executor;
    return !is_live || !device_find_name(gpu, sizeof gpu) || add_own_if_possible(c, &EXECUTOR_DEVICE, error);
}

static bool gather_results(DiffComparison *c, Diagnostic *error) {
    Session *session = c->session;
    bool ok = launch_remember(c->launch, error);
    if (ok && session->options.against)
        ok = add_golden(c, error);
    else if (ok && *c->launch->observed_on)
        ok = add_recorded(c, error);
    else if (ok && session->host.execute)
        ok = add_run(c, &EXECUTOR_HOST, error);
    ok = ok && add_runs(c, error);
    if (ok && !c->count) {
        ok = diagnostic_reject(error, "usage", "there are no results of `%s` to judge",
                               c->launch->kernel->original->name);
        diagnostic_add_detail(
            error,
            c->launch->is_from_file
                ? "pass a case as it was recorded, or --gpu to run this on the GPU, or --ptx triton on its "
                  "model"
                : "this machine has no GPU: run `tilesim record` on one that has, and `diff` its cases here");
    }
    return ok;
}

static void report_side(DiffComparison *c, Side *side, const Reference *reference) {
    const Results *results = &side->results;
    char line[800] = "";
    for (uint32_t i = 0; i < c->launch->buffer_count; i++) {
        const Verdict verdict = results_verdict_of_buffer(results, i);
        if (verdict == VERDICT_AGREES)
            continue;
        Diagnostic report;
        results_describe(results, c->launch, reference, i, &report);
        session_keep(c->session, c->launch->kernel, &report, 1);
        session_show(c->session, c->launch->kernel, &report);
        if (verdict == VERDICT_DIFFERS && report.in_program && !side->is_wrong_where_written) {
            memcpy(side->wrong_program, report.program, sizeof report.program);
            side->is_wrong_where_written = true;
        }
    }
    const Verdict verdict = results_verdict(results, c->launch);
    text_append(line, sizeof line, "%.200s%s%s: %s %s%s; ", c->launch->kernel->original->name,
                *c->launch->file ? " in " : "", c->launch->file, results->name,
                verdict == VERDICT_INCONCLUSIVE ? "is " : "", DIFF_VERDICT_NAMES[verdict]);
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

static bool settle_side(DiffComparison *c, Side *side, Reference *reference, Diagnostic *error) {
    const Launch *golden = side == c->sides ? c->golden : NULL;
    if (golden)
        diff_drop_unwritten(golden, c->launch, reference, &side->results);
    return results_settle(&side->results, c->launch, reference, error) &&
           (!golden || results_verdict(&side->results, c->launch) == VERDICT_AGREES ||
            diff_find_changed_input(golden, c->launch, &side->results, error));
}

/* A recording that has its PTX's bits shows what the compiler made, and not a race or bad hardware. */
static void say_whether_faithful(DiffComparison *c) {
    const uint64_t count = diff_count_unequal(&c->sides[0].results, &c->sides[1].results, c->launch);
    char line[500] = "";
    text_append(line, sizeof line, "%s gave ", c->sides[0].results.name);
    if (count)
        text_append(
            line, sizeof line,
            "other bits than Triton's PTX in %llu elements: the order of atomics, a race, ptxas, another "
            "Triton or the hardware may be why",
            (unsigned long long)count);
    else
        text_append(line, sizeof line, "the very bits of Triton's PTX%s",
                    c->verdict == VERDICT_DIFFERS ? ", so the difference is in the compiled code" : "");
    session_say(c->session, line);
    json_object_set_new(c->json, "unlike_ptx", json_integer((json_int_t)count));
}

static bool compare_sides(DiffComparison *c, Reference *reference, Diagnostic *error) {
    const bool has_own_ptx = c->count == 2 && c->sides[1].executor == &EXECUTOR_TRITON_PTX;
    if (has_own_ptx)
        say_whether_faithful(c);
    else if (c->count == 2 && c->verdict == VERDICT_DIFFERS)
        say_who_stands_apart(c, reference);
    const Side *triton = &c->sides[has_own_ptx];
    const bool is_alone = has_own_ptx || c->count == 1 || !c->sides[1].results.totals[JUDGED_WRONG];
    if (triton->executor != &EXECUTOR_TRITON_PTX || !triton->results.totals[JUDGED_WRONG] || !is_alone ||
        !model_triton_compiler() || c->session->options.is_exact || c->session->options.has_tolerance)
        return true;
    return diff_find_remedies(c->session, c->launch, reference, triton->results.name, c->json, error);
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
        if (!reference || !settle_side(c, side, reference, error)) {
            reference_free(reference);
            return false;
        }
        c->verdict = MAX(c->verdict, results_verdict(&side->results, c->launch));
        report_side(c, side, reference);
        json_array_append_new(list, results_as_json(&side->results, c->launch, reference));
    }
    const bool ok = compare_sides(c, reference, error);
    reference_free(reference);
    return ok;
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

static Verdict verdict_named(const char *name) {
    Verdict verdict = VERDICT_AGREES;
    while (verdict < VERDICT_DIFFERS && !(name && same_text(name, DIFF_VERDICT_NAMES[verdict])))
        verdict++;
    return verdict;
}

static void keep_verdict(Session *session, json_t *launch) {
    DiffTally *tally = session_tool_state(session);
    const Verdict verdict = verdict_named(json_string_value(json_object_get(launch, "verdict")));
    journal_add(session, json_pack("{sO}", "verdict", launch));
    session->has_failed |= verdict == VERDICT_DIFFERS;
    char *text = session->options.json ? json_dumps(launch, JSON_COMPACT) : NULL;
    pthread_mutex_lock(&session->lock);
    session->has_lost_findings |=
        !tally || (session->options.json && json_array_append_new(tally->launches, json_string(text)) != 0);
    pthread_mutex_unlock(&session->lock);
    free(text);
    if (tally)
        tally->counts[verdict]++;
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
        json_object_set_new(c.json, "verdict", json_string(DIFF_VERDICT_NAMES[c.verdict]));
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

static void say_totals(Session *session, const DiffTally *tally) {
    const size_t differing = tally->counts[VERDICT_DIFFERS],
                 inconclusive = tally->counts[VERDICT_INCONCLUSIVE],
                 total = tally->counts[VERDICT_AGREES] + inconclusive + differing;
    char line[200] = "";
    text_append(line, sizeof line, "tilesim: %zu of %zu launches differ", differing, total);
    if (inconclusive)
        text_append(line, sizeof line, ", and %zu %s inconclusive", inconclusive,
                    inconclusive == 1 ? "is" : "are");
    if (total != 1 && !session->options.quiet)
        session_say(session, total ? line : "tilesim: no launch was judged");
}

static bool finish_diff(Session *session, json_t *document, Diagnostic *error) {
    const DiffTally *tally = session_tool_state(session);
    if (!tally)
        return out_of_memory(error);
    say_totals(session, tally);
    if (session->options.against && !journal_is_subordinate(session)) {
        const GoldenFolder *folder = golden_folder(session, error);
        if (!folder)
            return false;
        diff_report_untaken(session, folder);
    }
    json_t *launches = json_array();
    bool ok = json_object_set_new(document, "launches", launches) == 0;
    for (size_t i = 0; ok && i < json_array_size(tally->launches); i++)
        ok = json_array_append_new(
                 launches, json_loads(json_string_value(json_array_get(tally->launches, i)), 0, NULL)) == 0;
    return ok || out_of_memory(error);
}

static void *create_tally(Session *session) {
    (void)session;
    DiffTally *tally = calloc(1, sizeof *tally);
    if (tally)
        tally->launches = json_array();
    return tally;
}

static void free_tally(void *state) {
    DiffTally *tally = state;
    json_decref(tally->launches);
    diff_free_folder(tally->folder);
    free(tally);
}

const Tool DIFF_TOOL = {"diff", diff_launch, finish_diff, collect_verdict, create_tally, free_tally};
