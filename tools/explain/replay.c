#include "tools/explain/replay.h"

#include <stdlib.h>

ReplayPlace replay_place(const Replayer *replay, MemoryRun run) {
    const Launch *launch = replay->base.launch;
    const AccessSite *site = replay->base.event->site;
    const uint32_t buffer = launch_buffer_of_address(launch, site->provenance, run.address);
    const ReplayArrays *arrays = &replay->arrays[buffer];
    const size_t byte = run.address - (uintptr_t)launch->buffers[buffer].start;
    const unsigned size = ELEMENTS[arrays->element].bytes;
    const bool fits = size == ELEMENTS[site->block->element].bytes && byte % size == 0 &&
                      byte + (size_t)run.count * size <= launch->buffers[buffer].bytes;
    return (ReplayPlace){fits ? arrays : NULL, byte / size, buffer};
}

json_t *replay_describe(Replayer *replay, const char *key, const char *name, const Location *location) {
    const Location *place = location ? kernel_users_location(location) : &(Location){""};
    json_t *entry = json_pack("{sssssisi}", "name", name, "file", place->file ? place->file : "", "line",
                              (int)place->line, "column", (int)place->column);
    if (json_array_append_new(json_object_get(replay->answer, key), entry))
        arena_throw(&replay->base.arena, "out-of-memory", NULL, "the answer cannot be put together");
    return entry;
}

static void print_nothing(void *context, const char *text) { (void)context, (void)text; }

/* What it warns of was reported when it first ran. */
static bool run_quietly(Launch *launch, const Plan *plan, const json_t *request, Observer *observer,
                        Diagnostic *error) {
    LaunchParams params = observer_params(launch);
    params.print = print_nothing;
    params.progress = NULL;
    params.timeout = json_number_value(json_object_get(request, "seconds"));
    params.observe = observer_hear;
    params.observer = observer;
    Outcome outcome;
    plan_launch(plan, &params, &outcome);
    *error = observer->has_failed ? observer->error : outcome.fault;
    return error->severity == SEVERITY_NONE;
}

/* Each op of the source is there, and its result has lanes of its own to overwrite. */
static const Plan *plan_literally(const Launch *launch, Diagnostic *error) {
    PlanSettings settings = session_settings(launch->session, launch->kernel);
    settings.disabled |= FAST_BORROWING | FAST_REUSE | FAST_FUSION;
    return observer_plan(launch, true, settings, error);
}

bool replay_observe(Replayer *replay, const ObserverKind *kind, void (*conclude)(void *self),
                    Diagnostic *error) {
    Launch *launch = replay->base.launch;
    const Plan *plan = plan_literally(launch, error);
    bool ok = plan && observer_start(&replay->base, kind, launch, plan, error) &&
              run_quietly(launch, plan, replay->request, &replay->base, error);
    if (ok && !observer_try(&replay->base, conclude)) {
        *error = replay->base.error;
        ok = false;
    }
    observer_release(&replay->base);
    return ok;
}

static void hear_nothing(void *self) { (void)self; }

/* With an observer, as at first, so that its programs come in that order and survive the same faults. */
bool replay_plainly(Launch *launch, Diagnostic *error) {
    static const ObserverKind kind = {.hear = hear_nothing};
    const Plan *plan = observer_plan(launch, false, session_settings(launch->session, launch->kernel), error);
    Observer observer = {0};
    const bool ok = plan && observer_start(&observer, &kind, launch, plan, error) &&
                    run_quietly(launch, plan, NULL, &observer, error);
    observer_release(&observer);
    return ok;
}

static void *address_in(const json_t *object, const char *key) {
    return memory_at((uint64_t)json_integer_value(json_object_get(object, key)));
}

static Element element_named(const char *name) {
    for (Element element = 0; element < ELEMENT_COUNT; element++)
        if (same_text(ELEMENTS[element].user_name, name))
            return element;
    return ELEMENT_I8;
}

static void find_arrays(const Launch *launch, const json_t *request, ReplayArrays *arrays) {
    size_t index;
    const json_t *entry;
    json_array_foreach(json_object_get(request, "arrays"), index, entry) {
        for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++)
            if (launch->buffers[buffer].start == address_in(entry, "start"))
                arrays[buffer] =
                    (ReplayArrays){element_named(json_string_value(json_object_get(entry, "type"))),
                                   address_in(entry, "wide"), address_in(entry, "wanted"),
                                   address_in(entry, "used"), address_in(entry, "writers")};
    }
}

static bool trace_mismatch(const Replayer *replay, Diagnostic *error) {
    Launch *launch = replay->base.launch;
    for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++) {
        const ReplayArrays *arrays = &replay->arrays[buffer];
        if (arrays->wanted)
            launch->mismatch = (Mismatch){arrays->wanted, arrays->wide, buffer, arrays->element};
    }
    launch->number = (size_t)json_integer_value(json_object_get(replay->request, "number"));
    return launch->session->tool->apply(launch->session, launch, error);
}

json_t *replay_launch(Launch *launch, const json_t *request, Diagnostic *error) {
    const char *mode = json_string_value(json_object_get(request, "mode"));
    const Replayer replay = {{.launch = launch},
                             request,
                             calloc(launch->buffer_count + 1, sizeof(ReplayArrays)),
                             json_pack("{s[]s[]s[]}", "values", "unfollowed", "sites")};
    bool ok = replay.arrays && replay.answer;
    if (ok)
        find_arrays(launch, request, replay.arrays);
    else
        out_of_memory(error);
    if (same_text(mode, "plain"))
        ok = ok && replay_plainly(launch, error);
    else if (same_text(mode, "trace"))
        ok = ok && trace_mismatch(&replay, error);
    else
        ok = ok && (same_text(mode, "wide") ? replay_wide : replay_sources)(&replay, error);
    free(replay.arrays);
    if (!ok)
        json_decref(replay.answer);
    return ok ? replay.answer : NULL;
}

json_t *replay_argument_uses(Session *session, Kernel *kernel, Diagnostic *error) {
    PlanSettings settings = session_settings(session, kernel);
    settings.has_events = true;
    const Plan *plan = kernel_plan(kernel, false, settings, error);
    json_t *answer = plan ? json_array() : NULL;
    for (uint32_t i = 0; answer && i < kernel_parameters(kernel).count; i++) {
        unsigned traits = 0;
        EACH (site, plan_sites(plan))
            if ((*site)->provenance < 0 || (*site)->provenance == (int)i)
                traits |= IR_OPS[(*site)->op->code].traits;
        json_array_append_new(answer, json_pack("[bb]", traits & IR_READS, traits & IR_WRITES));
    }
    if (plan && !answer)
        out_of_memory(error);
    return answer;
}
