/* The public face of sessions and kernels. */
#include "api/error.h"
#include "session/gpu/on_gpu.h"
#include "session/journal.h"
#include "session/outputs.h"
#include "tools/check/check.h"

#include <stdlib.h>
#include <unistd.h>

/* Each is defined in the verb.c of its folder in tools/. */
extern const Tool RUN_TOOL, CHECK_TOOL, DEBUG_TOOL, TRACE_TOOL, RECORD_TOOL, DIFF_TOOL, EMIT_TOOL,
    PROFILE_TOOL;
static const Tool *const TOOLS[] = {&RUN_TOOL,    &CHECK_TOOL, &DEBUG_TOOL, &TRACE_TOOL,
                                    &RECORD_TOOL, &DIFF_TOOL,  &EMIT_TOOL,  &PROFILE_TOOL};

const char *tilesim_version(void) { return TILESIM_VERSION; }

const char *tilesim_vector_tier(void) {
    Cpu cpu;
    cpu_select(&cpu, cpu_best_tier());
    return cpu.name;
}

bool tilesim_gpu_name(char *name, size_t size) { return device_find_name(name, size); }

TilesimSession *tilesim_session_create(void) {
    Session *session = malloc(sizeof *session);
    if (!session)
        return NULL;
    *session = (Session){.process = getpid(),
                         .tool = &RUN_TOOL,
                         .journal_file = -1,
                         .has_checked_outputs = ATOMIC_FLAG_INIT,
                         .findings = {json_array(), json_object()}};
    options_init(&session->options);
    pthread_mutex_init(&session->lock, NULL);
    return session;
}

static bool set_verb(Session *session, const char *name, Diagnostic *error) {
    if (session->tool_state)
        return diagnostic_reject(error, "usage", "the verb cannot change after a launch");
    const char *names[COUNT_OF(TOOLS) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(TOOLS); i++)
        names[i] = TOOLS[i]->name;
    unsigned choice;
    if (!options_choose("verb", name, names, &choice, error))
        return false;
    session->tool = TOOLS[choice];
    return true;
}

TilesimError *tilesim_session_set(TilesimSession *session, const char *name, const char *value) {
    Diagnostic error;
    bool ok = same_text(name, "verb") ? set_verb(session, value, &error)
                                      : options_set(&session->options, name, value, &error);
    if (ok && same_text(name, "baseline"))
        ok = finding_read_baseline(&session->findings, value, &error);
    return api_error_unless(ok && outputs_check_names(session, &error), &error, NULL, session);
}

void tilesim_session_set_host(TilesimSession *session, TilesimWriter *report, TilesimWriter *print,
                              TilesimPoll *should_stop, void *context) {
    session->host.report = report;
    session->host.print = print;
    session->host.should_stop = should_stop;
    session->host.context = context;
}

void tilesim_session_set_executor(TilesimSession *session, const char *name, TilesimExecutor *execute,
                                  void *context) {
    snprintf(session->host.executor, sizeof session->host.executor, "%s", name);
    session->host.execute = execute;
    session->host.execute_context = context;
}

/* Otherwise a misspelt name would look like a clean run. Other processes do not pass on plain launches. */
static void warn_if_nothing_was_selected(Session *session) {
    const Options *options = &session->options;
    if (!options->kernel || session->launch_count || options->quiet || session->tool->is_plain)
        return;
    Diagnostic warning;
    diagnostic_set(&warning, SEVERITY_WARNING, "usage", NULL, "no kernel named `%s` was launched",
                   options->kernel);
    session_show(session, NULL, &warning);
    session->has_failed |= options->is_strict;
}

static void fail_if_incomplete(Session *session) {
    if (!*session->gap || session->tool->is_plain)
        return;
    Diagnostic finding;
    diagnostic_set(&finding, SEVERITY_FAULT, "incomplete", NULL, "%s", session->gap);
    if (!journal_is_subordinate(session)) /* or else it has been passed on */
        session_announce(session, &(Kernel){.original = &(IrFunction){""}}, &finding, 1);
    session->has_failed = true;
}

TilesimError *tilesim_session_finish(TilesimSession *session) {
    const Tool *tool = session->tool;
    Diagnostic error;
    json_t *document = json_pack("{sO}", "findings", session->findings.list);
    bool ok = (document && !session->has_lost_findings) || out_of_memory(&error);
    ok = ok && journal_collect(session, &error);
    warn_if_nothing_was_selected(session);
    fail_if_incomplete(session);
    ok = ok && (!tool->finish || tool->finish(session, document, &error));
    ok = ok && (!session->options.json || report_write_json(session->options.json, document, &error));
    json_decref(document);
    return api_error_unless(ok, &error, NULL, session);
}

TilesimStatus tilesim_session_status(TilesimSession *session) {
    return session->has_failed ? TILESIM_KERNEL_FAILED : TILESIM_OK;
}

size_t tilesim_session_launch_count(TilesimSession *session) { return session->launch_count; }

void tilesim_session_free(TilesimSession *session) {
    if (!session)
        return;
    if (session->tool_state)
        session->tool->free_state(session->tool_state);
    options_free(&session->options);
    free(session->spare.start);
    json_decref(session->findings.list);
    json_decref(session->findings.by_place);
    json_decref(session->findings.baseline);
    json_decref(session->coverage);
    journal_close(session);
    pthread_mutex_destroy(&session->lock);
    free(session);
}

TilesimError *tilesim_kernel_parse(const char *text, size_t size, const char *file, TilesimKernel **kernel) {
    Diagnostic diagnostic;
    const bool ok = kernel_parse(kernel, text, size, file, NULL, &diagnostic);
    TilesimError *error = api_error_unless(ok, &diagnostic, *kernel, NULL);
    if (error) {
        kernel_free(*kernel);
        *kernel = NULL;
    }
    return error;
}

TilesimError *tilesim_kernel_describe(TilesimKernel *kernel, const char *key, const char *value) {
    Diagnostic error;
    return api_error_unless(kernel_describe(kernel, key, value, &error), &error, NULL, NULL);
}

TilesimError *tilesim_kernel_add_finding(TilesimSession *session, TilesimKernel *kernel, const char *kind,
                                         const char *text, const char *argument) {
    Diagnostic error;
    return api_error_unless(check_add_finding(session, kernel, kind, text, argument, &error), &error, kernel,
                            session);
}

void tilesim_kernel_free(TilesimKernel *kernel) { kernel_free(kernel); }
