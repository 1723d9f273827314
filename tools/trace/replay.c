/* Runs one launch under the tracer, and describes it. */
#include "tools/trace/trace.h"

enum { PADDING_LANES = 64 };

typedef struct {
    Tracer *tracer;
    json_t *entry, *sources;
} Description;

static void prepare(void *context) {
    Tracer *tracer = context;
    tracer_outline_kernel(tracer);
    const size_t lanes = (size_t)tracer->most_lanes + PADDING_LANES;
    tracer->numbers = NEW_ARRAY(&tracer->arena, int64_t, lanes);
    tracer->lanes = NEW_ARRAY(&tracer->arena, int64_t, lanes);
    tracer->mask = NEW_ARRAY(&tracer->arena, int32_t, lanes);
    tracer_prepare_traffic(tracer);
    tracer_list_tensors(tracer);
}

static json_t *describe_parameters(const Launch *launch) {
    json_t *parameters = json_array();
    for (uint32_t i = 0; i < launch->argument_count; i++) {
        char value[64] = "";
        if (is_tensor_type(launch_type(launch, i)))
            continue;
        tensor_append_lane(value, sizeof value, launch_type(launch, i)->element,
                           launch->argument_info[i].is_unsigned, launch->arguments[i].lane);
        json_array_append_new(parameters, json_pack("[os]", report_json_text(launch_name(launch, i)), value));
    }
    EACH (constant, launch->kernel->constants)
        json_array_append_new(parameters, json_pack("[oo]", report_json_text(constant->name),
                                                    report_json_text(constant->text)));
    return parameters;
}

static void describe(void *context) {
    const Description *description = context;
    Tracer *tracer = description->tracer;
    const Launch *launch = tracer->launch;
    json_t *info = json_pack(
        "{so s[III] sI sI so sO s[]}", "kernel", report_json_text(launch->kernel->original->name), "grid",
        (json_int_t)launch->grid[0], (json_int_t)launch->grid[1], (json_int_t)launch->grid[2], "firstProgram",
        (json_int_t)tracer->first_program, "endProgram", (json_int_t)tracer->end_program, "parameters",
        describe_parameters(launch), "programs", tracer->programs, "tensors");
    if (json_object_update_new(description->entry, info) != 0)
        arena_throw(&tracer->arena, "out-of-memory", NULL, "out of memory");
    tracer_describe_outline(tracer, description->entry, description->sources);
    if (tracer->judged->reference)
        put_back(launch, tracer->judged->expected);
    tracer_describe_tensors(tracer, json_object_get(description->entry, "tensors"));
}

/* A kernel's fault ends the replay where it ended the first run, which has reported it. */
static bool run(Tracer *tracer, LaunchParams replay) {
    Outcome outcome;
    replay.print = NULL;
    replay.observe = tracer_observe;
    replay.observer = tracer;
    plan_launch(tracer->plan, &replay, &outcome);
    if (outcome.fault.severity <= SEVERITY_FAULT)
        return !tracer->has_failed;
    *tracer->error = outcome.fault;
    return false;
}

bool trace_replay(Tracer *tracer, LaunchParams replay, json_t *entry, json_t *sources) {
    tracer->arena.limit = SIZE_MAX / 2;
    tracer->programs = json_array();
    const bool ok =
        arena_try(&tracer->arena, tracer->error, prepare, tracer) && run(tracer, replay) &&
        arena_try(&tracer->arena, tracer->error, describe, &(Description){tracer, entry, sources});
    json_decref(tracer->programs);
    arena_free(&tracer->arena);
    return ok && (!tracer->heap->has_failed || out_of_memory(tracer->error));
}
