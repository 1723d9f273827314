/* The public face of launches. */
#include "api/error.h"
#include "include/adapter.h"
#include "session/case/case.h"
#include "session/executor.h"
#include "session/journal.h"
#include "session/outputs.h"

#include <stdlib.h>

static TilesimError *launch_error(bool ok, const Diagnostic *error, const Launch *launch) {
    return api_error_unless(ok, error, launch->kernel, launch->session);
}

TilesimError *tilesim_launch_create(TilesimSession *session, TilesimKernel *kernel, TilesimLaunch **launch) {
    Diagnostic error;
    *launch = launch_create(kernel);
    if (*launch)
        (*launch)->session = session;
    return api_error_unless(*launch || out_of_memory(&error), &error, NULL, session);
}

TilesimError *tilesim_launch_read(TilesimSession *session, const char *path, TilesimLaunch **launch) {
    Diagnostic diagnostic;
    Contents contents = {0};
    Kernel *kernel = NULL;
    *launch = NULL;
    const bool ok = outputs_spare_launch(session, path, &diagnostic) &&
                    launch_read_file(path, &contents, &diagnostic) &&
                    launch_read(contents, path, &session->options, launch, &kernel, &diagnostic);
    free(contents.bytes);
    TilesimError *error = api_error_unless(ok, &diagnostic, kernel, session);
    if (ok)
        (*launch)->session = session;
    else
        kernel_free(kernel);
    return error;
}

TilesimError *tilesim_launch_set_grid(TilesimLaunch *launch, int64_t x, int64_t y, int64_t z) {
    Diagnostic error;
    return launch_error(outputs_allow_change(launch->session, &error) &&
                            launch_set_grid(launch, (int64_t[]){x, y, z}, &error),
                        &error, launch);
}

TilesimError *tilesim_launch_set_integer(TilesimLaunch *launch, uint32_t index, int64_t value) {
    Diagnostic error;
    return launch_error(launch_set_integer(launch, index, value, &error), &error, launch);
}

TilesimError *tilesim_launch_set_float(TilesimLaunch *launch, uint32_t index, double value) {
    Diagnostic error;
    return launch_error(launch_set_float(launch, index, value, &error), &error, launch);
}

TilesimError *tilesim_launch_set_tensor(TilesimLaunch *launch, uint32_t index, void *storage, size_t size,
                                        size_t offset, unsigned flags) {
    Diagnostic error;
    if (!storage && size)
        return launch_error(
            diagnostic_reject(&error, "argument", "argument %u has %zu bytes but no memory", index, size),
            &error, launch);
    const uint32_t buffer = launch_add_buffer(launch, storage, size);
    if (buffer == NO_BUFFER ? !out_of_memory(&error)
                            : !launch_set_pointer(launch, index, buffer, offset, &error))
        return launch_error(false, &error, launch);
    launch->buffers[buffer].is_read_only = flags & TILESIM_READ_ONLY;
    launch->buffer_info[buffer].is_fresh = flags & TILESIM_UNWRITTEN;
    launch->argument_info[index] = (ArgumentInfo){
        .is_set = true, .is_unsigned = flags & TILESIM_UNSIGNED, .is_sole_view = flags & ADAPTER_SOLE_VIEW};
    launch->arguments[index].pads_with_nan = flags & TILESIM_PAD_WITH_NAN;
    return NULL;
}

TilesimError *tilesim_launch_set_view(TilesimLaunch *launch, uint32_t index, uint32_t rank,
                                      const int64_t *shape, const int64_t *strides) {
    Diagnostic error;
    if (index >= launch->argument_count || !launch->argument_info[index].is_set ||
        !is_tensor_type(launch_type(launch, index)))
        return launch_error(
            diagnostic_reject(&error, "argument", "argument %u has no tensor to give a view to", index),
            &error, launch);
    TensorView *view = &launch->argument_info[index].view;
    view->is_known = rank <= MAX_VIEW_RANK;
    view->rank = view->is_known ? rank : 0;
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        view->shape[axis] = shape[axis];
        view->strides[axis] = strides[axis];
    }
    return NULL;
}

TilesimError *tilesim_launch_add_memory(TilesimLaunch *launch, void *storage, size_t size) {
    Diagnostic error;
    return launch_error(launch_add_buffer(launch, storage, size) != NO_BUFFER || out_of_memory(&error),
                        &error, launch);
}

TilesimError *tilesim_launch_set_text(TilesimLaunch *launch, const char *name, const char *value) {
    Diagnostic error;
    return launch_error(outputs_allow_change(launch->session, &error) &&
                            outputs_spare_input(launch->session, value, &error) &&
                            launch_set_from_text(launch, name, value, &error),
                        &error, launch);
}

static bool apply_verb(Session *session, Launch *launch, Diagnostic *error) {
    launch->number = session->launch_count++;
    if (!session->tool->is_plain || launch->number == 0) /* pytest asks whether there was any */
        journal_add(session, json_pack("{sb}", "launch", true));
    return session->tool->apply(session, launch, error);
}

/* A GPU would have run it. The host may catch the error and go on. */
static bool is_beyond_us(const Diagnostic *error) {
    return error->severity == SEVERITY_BAD_INPUT &&
           (same_text(error->kind, "unsupported") || same_text(error->kind, "limit") ||
            same_text(error->kind, "out-of-memory"));
}

static void note_unjudged(Session *session, const Kernel *kernel, const Diagnostic *error) {
    char reason[sizeof session->gap];
    snprintf(reason, sizeof reason, "a launch of `%.60s` could not be run: %.100s", kernel->original->name,
             error->message);
    session_note_gap(session, reason);
}

TilesimError *tilesim_launch_run(TilesimLaunch *launch) {
    Session *session = launch->session;
    const bool needs_arguments = !session->tool->takes_bare_ir || !launch->is_from_file;
    Diagnostic error;
    bool ok = !needs_arguments || launch_is_complete(launch, &error);
    if (!atomic_flag_test_and_set(&session->has_checked_outputs))
        ok = ok && outputs_spare_recording(session, &error);
    /* One range serves all of a script's launches, and may be meant for another. */
    ok = ok && (!launch->is_from_file || session_has_programs(session, launch, &error));
    if (ok && session_selects(session, launch->kernel))
        ok = apply_verb(session, launch, &error);
    else if (ok)
        ok = executor_of_host(session)->run(session, launch, &error);
    if (!ok && error.severity == SEVERITY_FAULT) {
        session_keep(session, launch->kernel, &error, 1);
    }
    if (!ok && is_beyond_us(&error))
        note_unjudged(session, launch->kernel, &error);
    return launch_error(ok, &error, launch);
}

void tilesim_launch_free(TilesimLaunch *launch) { launch_free(launch); }
void tilesim_fill_unwritten(void *storage, size_t size) { tensor_fill_unwritten(storage, size); }
