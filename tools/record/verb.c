/* The verb `record`. */
#include "session/executor.h"

static bool is_within_limits(Session *session, const Launch *launch) {
    const Options *options = &session->options;
    double bytes = 0;
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        bytes += (double)launch->buffers[i].bytes;
    json_t *counts = session_tool_state(session);
    pthread_mutex_lock(&session->lock);
    const char *name = launch->kernel->original->name;
    const json_int_t count = json_integer_value(json_object_get(counts, name));
    const bool is_wanted =
        (!options->max_cases || count < options->max_cases) && bytes <= options->max_mib * (1 << 20);
    json_object_set_new_nocheck(counts, name, json_integer(count + is_wanted));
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
    const Executor *executor =
        session->options.has_ptx ? executor_of_ptx(session) : executor_of_host(session);
    char name[EXECUTOR_NAME_BYTES];
    executor->name(session, name);
    if (executor->run(session, launch, error))
        return !is_wanted || session_save_case(session, launch, name, error);
    /* The launch that faults is the one that is most worth having, unless a GPU has kept its results. */
    if (is_wanted && error->severity == SEVERITY_FAULT && executor != &EXECUTOR_HOST)
        session_save_case(session, launch, name, &(Diagnostic){0});
    return false;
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

/* By kernel. */
static void *create_counts(Session *session) {
    (void)session;
    return json_object();
}

static void free_counts(void *counts) { json_decref(counts); }

const Tool RECORD_TOOL = {"record", record_launch, finish_record, .create_state = create_counts,
                          .free_state = free_counts};
