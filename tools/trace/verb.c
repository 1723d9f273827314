/* The verb `trace`. A launch runs as under `check`, which gives its results and findings. If it is to be on
 * the page, it runs again from the same memory with every line in place, now that its faulty programs are
 * known. */
#include "session/model/profile.h"
#include "support/file.h"
#include "tools/check/check.h"
#include "tools/explain/replay.h"
#include "tools/trace/trace.h"

#include <stdlib.h>

enum {
    PAGE_BYTES = 30 << 20,
    LAUNCHES_IN_REST = 5, /* each launch may take this fraction of what is left of the page */
    LEAST_BUDGET = 256 << 10,
    MOST_LAUNCHES = 48,
    MOST_LAUNCHES_OF_KERNEL = 4
};

typedef struct {
    pthread_mutex_t lock;
    json_t *launches, *sources;
    json_t *launch_counts; /* by kernel */
    size_t json_bytes;
    Heap heap;
} Page;

/* One launch on its way to the page. */
typedef struct {
    Session *session;
    Launch *launch;
    LaunchParams params;
    json_t *findings;
    KeyPrograms keys;
    Snapshot before, after;
    Judged judged;
} TracedLaunch;

static void *create_page(Session *session) {
    (void)session;
    Page *page = calloc(1, sizeof *page);
    if (page) {
        pthread_mutex_init(&page->lock, NULL);
        page->launches = json_array();
        page->sources = json_array();
        page->launch_counts = json_object();
    }
    return page;
}

static void free_page(void *state) {
    Page *page = state;
    json_decref(page->launches);
    json_decref(page->sources);
    json_decref(page->launch_counts);
    pthread_mutex_destroy(&page->lock);
    free(page->heap.bytes);
    free(page);
}

/* The first run */

static void add_key(KeyPrograms *keys, uint64_t number) {
    for (uint32_t i = 0; i < keys->count; i++)
        if (keys->numbers[i] == number)
            return;
    if (keys->count < MAX_KEY_PROGRAMS)
        keys->numbers[keys->count++] = number;
}

static void note_finding(void *context, const Event *event, const Diagnostic *finding) {
    (void)event;
    TracedLaunch *visit = context;

    json_t *described = report_as_json(finding, visit->launch->kernel), *notes = json_array();
    for (const Note *note = finding->notes; note < finding->notes + finding->note_count; note++) {
        const Location *location = kernel_users_location(note->location);
        json_array_append_new(notes, json_pack("[Io]", (json_int_t)(location ? location->line : 0),
                                               report_json_text(note->text)));
    }
    json_object_set_new(described, "notes", notes);
    json_array_append_new(visit->findings, described);
    if (finding->in_program)
        add_key(&visit->keys, grid_number(visit->launch->grid, finding->program));
}

/* A case's recorded results */

static void note_differences(TracedLaunch *visit, json_t *entry) {
    const Launch *launch = visit->launch;
    const Results *recorded = &visit->judged.recorded;
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        if (!recorded->verdicts[i].counts[JUDGED_WRONG])
            continue;
        Diagnostic difference;
        results_describe(recorded, launch, visit->judged.reference, i, &difference);
        session_keep(visit->session, launch->kernel, &difference, 1);
        session_show(visit->session, launch->kernel, &difference);
        note_finding(visit, NULL, &difference);
    }
    char totals[400] = "";
    results_append_totals(totals, sizeof totals, recorded);
    if (!recorded->totals[JUDGED_WRONG])
        json_object_set_new(entry, "verdict",
                            json_pack("{ss so}", "word", "agrees", "text", report_json_text(totals)));
}

/* Results that cannot be judged leave the rest of the page as it is, and it says why. */
static bool judge(TracedLaunch *visit, const Plan *plan, json_t *entry, Diagnostic *error) {
    Launch *launch = visit->launch;
    Judged *judged = &visit->judged;
    Diagnostic reason = {.message = "only some programs were run"};
    json_object_set_new(entry, "observedOn", report_json_text(launch->observed_on));
    if (!visit->params.first_program && visit->params.end_program >= launch_programs(launch))
        judged->reference = reference_run(visit->session, launch, launch->observed_on, &reason);
    if (!judged->reference) {
        json_object_set_new(
            entry, "verdict",
            json_pack("{ss so}", "word", "not judged", "text", report_json_text(reason.message)));
        *error = reason;
        return reason.severity != SEVERITY_INTERRUPTED;
    }
    if (!results_create(&judged->recorded, launch, launch->observed_on, error))
        return false;
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        judged->recorded.left.copies[i] = launch->buffer_info[i].recorded;
    if (!results_settle(&judged->recorded, launch, judged->reference, error))
        return false;
    note_differences(visit, entry);
    return snapshot_take(&judged->expected, launch, plan, error);
}

/* The second run */

static bool replay(Page *page, TracedLaunch *visit, json_t *entry, Diagnostic *error) {
    Launch *launch = visit->launch;
    const Plan *plan = observer_plan(launch, true, session_settings(visit->session, launch->kernel), error);
    const size_t used = MIN(page->heap.size + page->json_bytes, (size_t)PAGE_BYTES);
    Tracer tracer = {.entry = entry,
                     .sources = page->sources,
                     .heap = &page->heap,
                     .before = visit->before,
                     .after = visit->after,
                     .judged = &visit->judged,
                     .first_program = visit->params.first_program,
                     .end_program = MIN(visit->params.end_program, launch_programs(launch)),
                     .keys = visit->keys,
                     .budget = MAX((PAGE_BYTES - used) / LAUNCHES_IN_REST, (size_t)LEAST_BUDGET)};
    if (!plan)
        return false;
    add_key(&tracer.keys, tracer.first_program);
    add_key(&tracer.keys, tracer.end_program - 1);
    snapshot_restore(&visit->before, launch);
    const bool ok = trace_replay(&tracer, launch, plan, error);
    page->json_bytes += tracer.json_bytes;
    return ok;
}

/* With --ptx it runs once more, on the model of the GPU. If that fails, the page says why. */
static bool add_profile(TracedLaunch *visit, json_t *entry, Diagnostic *error) {
    snapshot_restore(&visit->before, visit->launch);
    json_t *profile = model_profile_json(visit->session, visit->launch, true, error);
    json_object_set_new(entry, "profile",
                        profile ? profile : json_pack("{so}", "error", report_json_text(error->message)));
    return profile || error->severity != SEVERITY_INTERRUPTED;
}

/* The first few launches of each kernel are shown, and any that has a new finding. */
static bool add_launch(Page *page, TracedLaunch *visit, const Plan *plan, bool has_news, Diagnostic *error) {
    const char *name = text_plain_name(visit->launch->kernel->original->name, "kernel");
    const json_int_t earlier = json_integer_value(json_object_get(page->launch_counts, name));
    const size_t number = visit->launch->number + 1, shown = json_array_size(page->launches);
    json_object_set_new(page->launch_counts, name, json_integer(earlier + 1));
    if (has_news ? shown >= 2 * MOST_LAUNCHES : shown >= MOST_LAUNCHES || earlier >= MOST_LAUNCHES_OF_KERNEL)
        return true;
    const bool is_kept = snapshot_take(&visit->after, visit->launch, plan, error);
    json_t *entry = json_pack("{sI sO}", "number", (json_int_t)number, "findings", visit->findings);
    bool ok = is_kept && (entry || out_of_memory(error));
    ok = ok && (!*visit->launch->observed_on || judge(visit, plan, entry, error)) &&
         replay(page, visit, entry, error) &&
         (!visit->session->options.has_ptx || add_profile(visit, entry, error));
    if (is_kept)
        snapshot_restore(&visit->after, visit->launch);
    if (ok)
        json_array_append(page->launches, entry);
    json_decref(entry);
    return ok;
}

/* A launch comes a second time if its result has failed a comparison, which the host has just reported. */
static bool revisit_launch(Page *page, TracedLaunch *visit, const Plan *plan, Diagnostic *error) {
    const json_t *findings = visit->session->findings.list;
    if (!replay_plainly(visit->launch, error))
        return false;
    json_array_append(visit->findings, json_array_get(findings, json_array_size(findings) - 1));
    pthread_mutex_lock(&page->lock);
    size_t index;
    const json_t *shown;
    json_array_foreach(page->launches, index, shown) {
        if (json_integer_value(json_object_get(shown, "number")) == (json_int_t)visit->launch->number + 1) {
            json_array_extend(visit->findings, json_object_get(shown, "findings"));
            json_array_remove(page->launches, index);
            break;
        }
    }
    const bool ok = add_launch(page, visit, plan, true, error);
    pthread_mutex_unlock(&page->lock);
    return ok;
}

static bool visit_launch(Page *page, TracedLaunch *visit, const Plan *plan, Diagnostic *error) {
    const size_t known = session_finding_count(visit->session);
    const bool ok = check_run(visit->launch, note_finding, visit, error);
    if (!ok && error->severity != SEVERITY_FAULT)
        return false;
    if (!ok)
        note_finding(visit, NULL, error);
    Diagnostic own;
    pthread_mutex_lock(&page->lock);
    const bool is_added =
        add_launch(page, visit, plan, !ok || session_finding_count(visit->session) > known, &own);
    pthread_mutex_unlock(&page->lock);
    if (!is_added)
        *error = own;
    return ok && is_added;
}

static bool trace_launch(Session *session, Launch *launch, Diagnostic *error) {
    if (session->options.has_ptx && session->options.ptx != PTX_OF_TRITON)
        return diagnostic_reject(error, "usage", "`trace` can profile only Triton's code: use --ptx triton");
    const Plan *plan = observer_plan(launch, false, session_settings(session, launch->kernel), error);
    if (!plan || (*launch->observed_on && !launch_remember(launch, error)))
        return false;
    Page *page = session_tool_state(session);
    if (!page)
        return out_of_memory(error);
    TracedLaunch visit = {session, launch, session_params(session, launch), json_array()};
    const bool ok = snapshot_take(&visit.before, launch, plan, error) &&
                    (launch->mismatch.wrong ? revisit_launch : visit_launch)(page, &visit, plan, error);
    snapshot_free(&visit.before, launch);
    snapshot_free(&visit.after, launch);
    snapshot_free(&visit.judged.expected, launch);
    results_free(&visit.judged.recorded, launch);
    reference_free(visit.judged.reference);
    json_decref(visit.findings);
    return ok;
}

static void report_page(Session *session, const char *path, size_t shown) {
    const size_t launches = session->launch_count;
    char line[1200] = "";
    text_append(line, sizeof line, "tilesim: wrote %.1024s: ", path);
    if (shown < launches)
        text_append(line, sizeof line, "%zu of ", shown);
    text_append(line, sizeof line, "%zu launch%s, ", launches, launches == 1 ? "" : "es");
    finding_append_totals(line, sizeof line, session);
    text_append(line, sizeof line, "\n");
    session_report(session, line);
}

static bool finish_trace(Session *session, json_t *report, Diagnostic *error) {
    (void)report;
    const char *path = session->options.output ? session->options.output : "trace.html";
    Page *page = session_tool_state(session);
    if (!page)
        return out_of_memory(error);
    pthread_mutex_lock(&page->lock);
    json_t *document =
        json_pack("{sI sO sO sO}", "launchCount", (json_int_t)session->launch_count, "launches",
                  page->launches, "sources", page->sources, "findings", session->findings.list);
    const bool ok = document ? trace_write_page(path, document, &page->heap, error) : out_of_memory(error);
    if (ok && !session->options.quiet)
        report_page(session, path, json_array_size(page->launches));
    pthread_mutex_unlock(&page->lock);
    json_decref(document);
    return ok;
}

const Tool TRACE_TOOL = {"trace",
                         trace_launch,
                         finish_trace,
                         .create_state = create_page,
                         .free_state = free_page,
                         .output_suffix = ".html",
                         .checks = true};
