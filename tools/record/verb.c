/* The verb `record`. */
#include "session/session.h"

static bool is_within_limits(Session *session, const Launch *launch) {
    const Options *options = &session->options;
    double bytes = 0;
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        bytes += (double)launch->buffers[i].bytes;
    pthread_mutex_lock(&session->lock);
    session->tool_state = session->tool_state ? session->tool_state : json_object();
    const char *name = launch->kernel->original->name;
    const json_int_t count = json_integer_value(json_object_get(session->tool_state, name));
    const bool is_wanted =
        (!options->max_cases || count < options->max_cases) && bytes <= options->max_mib * (1 << 20);
    json_object_set_new_nocheck(session->tool_state, name, json_integer(count + is_wanted));
    pthread_mutex_unlock(&session->lock);
    return is_wanted;
}

static bool record_launch(Session *session, Launch *launch, Diagnostic *error) {
    if (!session->options.output)
        return diagnostic_reject(error, "usage", "`record` needs -o FOLDER");
    const bool is_wanted = is_within_limits(session, launch);
    /* A case's number is its launch's, by which `diff --against` finds it. */
    session->next_case_number += !is_wanted && !ends_with(session->options.output, ".safetensors");
    if (is_wanted && !launch_remember(launch, error))
        return false;
    if (!session->host.execute) {
        if (session_run(session, launch, error))
            return !is_wanted || session_save_case(session, launch, CPU_NAME, error);
        /* The launch that faults is the one that is most worth having. */
        if (is_wanted && error->severity == SEVERITY_FAULT)
            session_save_case(session, launch, CPU_NAME, &(Diagnostic){0});
        return false;
    }
    return session_execute_on_host(session, launch, false, error) &&
           (!is_wanted || session_save_case(session, launch, session->host.executor, error));
}

static bool finish_record(Session *session, json_t *document, Diagnostic *error) {
    (void)document;
    if (!session->options.output)
        return diagnostic_reject(error, "usage", "`record` needs -o FOLDER");
    const size_t saved = session->case_count;
    char line[600];
    snprintf(line, sizeof line, "tilesim: recorded %zu of %zu launch%s in %.400s%s", saved,
             (size_t)session->launch_count, session->launch_count == 1 ? "" : "es", session->options.output,
             saved < session->launch_count ? "; the others are over --max-cases or --max-mib" : "");
    if (!session->options.quiet)
        session_say(session, line);
    return true;
}

static void free_counts(void *counts) { json_decref(counts); }

const Tool RECORD_TOOL = {record_launch, finish_record, free_counts};
