/* What launches of Triton's PTX and of our own have in common. */
#include "session/model/model.h"

#include <stdlib.h>

static PtxSettings settings_of(const Session *session, const Kernel *kernel) {
    const PlanSettings settings = session_settings(session, kernel);
    return (PtxSettings){settings.tier, settings.disabled & FAST_FUSION, settings.disabled & FAST_REUSE,
                         .fallback = kernel->original->location};
}

typedef struct {
    ModelCode code;
    PtxSettings settings;
} KeptCode;

const ModelCode *model_find_code(const Session *session, Kernel *kernel, const char *key) {
    const PtxSettings wanted = settings_of(session, kernel);
    const ModelCode *found = NULL;
    pthread_mutex_lock(&kernel->lock);
    EACH (code, kernel->model_codes) {
        const PtxSettings *own = &((const KeptCode *)*code)->settings;
        if (own->tier == wanted.tier && own->has_plain_loops == wanted.has_plain_loops &&
            own->has_plain_storage == wanted.has_plain_storage && same_text((*code)->key, key))
            found = *code;
    }
    pthread_mutex_unlock(&kernel->lock);
    return found;
}

typedef struct {
    Kernel *kernel;
    const char *key, *ptx;
    PtxSettings settings;
    ModelLocator *locate;
    const void *context;
    const ModelCode *code;
} NewCode;

static void add_code(void *context) {
    NewCode *request = context;
    Arena *arena = &request->kernel->arena;
    const KeptCode kept = {{arena_text(arena, request->key, strlen(request->key)),
                            ptx_parse(arena, request->ptx, request->settings)},
                           request->settings};
    if (request->locate)
        request->locate(request->context, ptx_locations(kept.code.program));
    request->code = arena_copy(arena, &kept, sizeof kept);
    PUSH(arena, request->kernel->model_codes, request->code);
}

const ModelCode *model_add_code(const Session *session, Kernel *kernel, const char *key, const char *ptx,
                                bool fuses, ModelLocator *locate, const void *context, Diagnostic *error) {
    NewCode request = {kernel, key, ptx, settings_of(session, kernel), locate, context};
    request.settings.fuses = fuses;
    pthread_mutex_lock(&kernel->lock);
    const bool ok = arena_try(&kernel->arena, error, add_code, &request);
    pthread_mutex_unlock(&kernel->lock);
    return ok ? request.code : NULL;
}

static PtxBuffer *describe_buffers(const Launch *launch, const PtxBuffer *extra, uint32_t extra_count) {
    PtxBuffer *buffers = calloc(launch->buffer_count + extra_count + 1, sizeof *buffers);
    for (uint32_t i = 0; buffers && i < launch->buffer_count; i++)
        buffers[i] = (PtxBuffer){NULL, launch->buffers[i].start, launch->buffers[i].bytes,
                                 launch->buffers[i].is_read_only};
    for (uint32_t i = launch->argument_count; buffers && i--;)
        if (is_tensor_type(launch_type(launch, i)))
            buffers[launch->arguments[i].buffer].name = launch_name(launch, i);
    for (uint32_t i = 0; buffers && i < extra_count; i++)
        buffers[launch->buffer_count + i] = extra[i];
    return buffers;
}

bool model_launch(Session *session, const Launch *launch, const ModelCode *code, PtxLaunch run,
                  const PtxBuffer *extra, uint32_t extra_count, ModelProfile *profile, Diagnostic *error) {
    const LaunchParams params = session_params(session, launch);
    PtxBuffer *buffers = describe_buffers(launch, extra, extra_count);
    if (profile) {
        profile->count = ptx_instruction_count(code->program);
        profile->traffic = run.traffic = calloc(profile->count, sizeof *run.traffic);
        profile->threads = run.threads;
        profile->shared_bytes = run.shared_bytes;
    }
    if (!buffers || (profile && !run.traffic)) {
        free(buffers);
        return out_of_memory(error);
    }
    run.target = session_settings(session, launch->kernel).target;
    run.buffers = buffers;
    run.buffer_count = launch->buffer_count + extra_count;
    run.workers = params.threads;
    run.timeout = params.timeout;
    run.should_stop = params.should_stop;
    const bool is_replay = profile && profile->is_replay;
    run.print = is_replay ? NULL : params.print;
    run.context = params.context;
    PtxOutcome outcome;
    ptx_launch(code->program, &run, &outcome);
    free(buffers);
    if (outcome.warning.severity && !is_replay)
        session_announce(session, launch->kernel, &outcome.warning, 1);
    if (outcome.race.severity && !is_replay) {
        session_announce(session, launch->kernel, &outcome.race, 1);
        session->has_failed = true;
    }
    if (outcome.fault.severity)
        *error = outcome.fault;
    return !outcome.fault.severity;
}
