#include "session/session.h"

#include "session/case/case.h"
#include "session/journal.h"
#include "session/progress.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_WARPS = 4 };

void *session_tool_state(Session *session) {
    pthread_mutex_lock(&session->lock);
    if (!session->tool_state)
        session->tool_state = session->tool->create_state(session);
    void *state = session->tool_state;
    pthread_mutex_unlock(&session->lock);
    return state;
}

void session_report(const Session *session, const char *text) {
    progress_clear();
    if (session->host.report)
        session->host.report(session->host.context, text);
    else
        fputs(text, stderr);
}

bool session_uses_colour(const Session *session) {
    const char *refusal = getenv("NO_COLOR");
    return !session->host.report && isatty(STDERR_FILENO) && !(refusal && *refusal);
}

/* Without control characters, and with `ending` after it. NULL if memory ran out. */
static char *safe_copy(const char *text, const char *ending) {
    char *copy = NULL;
    size_t size;
    FILE *out = open_memstream(&copy, &size);
    if (!out)
        return NULL;
    report_print_safely(out, text, strlen(text));
    fputs(ending, out);
    if (fclose(out) == 0)
        return copy;
    free(copy);
    return NULL;
}

void session_say(const Session *session, const char *line) {
    char *text = safe_copy(line, "\n");
    if (text)
        session_report(session, text);
    free(text);
}

void session_show(const Session *session, const Kernel *kernel, const Diagnostic *diagnostic) {
    char *text = report_render(diagnostic, kernel, session_uses_colour(session));
    session_report(session, text ? text : "error[out-of-memory]: there is no memory for a report\n");
    free(text);
}

void session_note_gap(Session *session, const char *reason) {
    pthread_mutex_lock(&session->lock);
    if (!*session->gap)
        snprintf(session->gap, sizeof session->gap, "%s", reason);
    pthread_mutex_unlock(&session->lock);
    journal_add(session, json_pack("{so}", "gap", report_json_text(reason)));
}

void session_case_path(char *path, size_t size, const char *folder, size_t number, const Kernel *kernel) {
    snprintf(path, size, "%s/%04zu-%s.safetensors", folder, number,
             text_plain_name(kernel->original->name, "kernel"));
}

bool session_save_case(Session *session, const Launch *launch, const char *observed_on, Diagnostic *error) {
    const char *output = session->options.output;
    const PlanSettings settings = session_settings(session, launch->kernel);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", output);
    const bool is_one_file = ends_with(output, ".safetensors");
    if (is_one_file && session->next_case_number++)
        return true;
    while (!is_one_file &&
           (same_text(path, output) || access(path, F_OK) == 0)) { /* an earlier run's cases stay */
        session_case_path(path, sizeof path, output, session->next_case_number++, launch->kernel);
        if (journal_is_subordinate(session))
            snprintf(strrchr(path, '.'), sizeof path - strlen(path), "-%ld.safetensors", (long)getpid());
    }
    if ((!is_one_file && !file_make_folder(output, error)) ||
        !case_write(launch, &settings, observed_on, path, error))
        return false;
    session->case_count++;
    journal_add(session, json_pack("{sb}", "case", true));
    return true;
}

bool session_selects(const Session *session, const Kernel *kernel) {
    return !session->options.kernel || same_text(session->options.kernel, kernel->original->name);
}

PlanSettings session_settings(const Session *session, const Kernel *kernel) {
    const Options *options = &session->options;
    const Target *target = options->target ? options->target : kernel->target;
    return (PlanSettings){.tier = options->tier,
                          .disabled = options->disabled,
                          .numerics = options->numerics,
                          .target = target ? target : target_default(),
                          .marks_blocks = session->tool->checks || kernel->is_measured,
                          .warps = kernel->warps ? kernel->warps : DEFAULT_WARPS};
}

static uint64_t place_in_grid(int64_t place, uint64_t programs) {
    return place >= 0 ? (uint64_t)place : programs - MIN(0 - (uint64_t)place, programs);
}

void session_print(const Session *session, const char *text) {
    progress_clear();
    if (!session->host.print) {
        report_print_safely(stdout, text, strlen(text));
        return;
    }
    char *safe = safe_copy(text, "");
    if (safe)
        session->host.print(session->host.context, safe);
    free(safe);
}

static void print_to_host(void *context, const char *text) { session_print(context, text); }

static bool host_wants_stop(void *context) {
    const Session *session = context;
    return session->host.should_stop && session->host.should_stop(session->host.context);
}

static void show_progress(void *context, const char *kernel, double share, double seconds) {
    const Session *session = context;

    if (!session->host.report && !journal_is_subordinate(session) && !session->tool->is_interactive)
        progress_show(text_plain_name(kernel, "kernel"), share, seconds);
}

bool session_has_programs(Session *session, const Launch *launch, Diagnostic *error) {
    const LaunchParams params = session_params(session, launch);
    const uint64_t programs = launch_programs(launch);
    return !programs || params.first_program < MIN(params.end_program, programs) ||
           diagnostic_reject(error, "usage", "--programs selects none of this launch's, which are 0 to %llu",
                             (unsigned long long)programs - 1);
}

LaunchParams session_params(Session *session, const Launch *launch) {
    const Options *options = &session->options;
    const ProgramRange range =
        session_selects(session, launch->kernel) ? options->programs : (ProgramRange){0};
    return (LaunchParams){.grid = {launch->grid[0], launch->grid[1], launch->grid[2]},
                          .first_program = place_in_grid(range.first, launch_programs(launch)),
                          .end_program =
                              range.has_end ? place_in_grid(range.end, launch_programs(launch)) : UINT64_MAX,
                          .arguments = launch->arguments,
                          .buffers = launch->buffers,
                          .buffer_count = launch->buffer_count,
                          .threads = options->threads,
                          .marks = launch->kernel->marks,
                          .resident_programs = launch->kernel->resident_programs,
                          .timeout = options->timeout,
                          .should_stop = host_wants_stop,
                          .print = print_to_host,
                          .progress = show_progress,
                          .context = session};
}

bool session_execute(Session *session, const Launch *launch, const Plan *plan, const LaunchParams *params,
                     Diagnostic *error) {
    Outcome outcome;
    plan_launch(plan, params, &outcome);
    progress_clear();
    for (Diagnostic *warning = outcome.warnings; warning < outcome.warnings + outcome.warning_count;
         warning++) {
        warning->severity = session->tool->checks && session_selects(session, launch->kernel)
                                ? SEVERITY_FAULT
                                : SEVERITY_WARNING; /* a GPU would not survive it */
        if (!finding_is_ignored(session, launch->kernel, warning))
            session_announce(session, launch->kernel, warning, 1);
    }
    if (outcome.fault.severity == SEVERITY_NONE)
        return true;
    *error = outcome.fault;
    return false;
}
