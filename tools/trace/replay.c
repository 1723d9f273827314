/* Runs one launch under the tracer, and describes it. */
#include "tools/trace/trace.h"

enum { PADDING_LANES = 64 };

typedef struct {
    Tracer *tracer;
    json_t *launch, *sources;
} Description;

static void prepare(void *context) {
    Tracer *tracer = context;
    outline_kernel(tracer);
    const size_t lanes = (size_t)tracer->most_lanes + PADDING_LANES;
    tracer->numbers = NEW_ARRAY(&tracer->arena, int64_t, lanes);
    tracer->lanes = NEW_ARRAY(&tracer->arena, int64_t, lanes);
    tracer->mask = NEW_ARRAY(&tracer->arena, int32_t, lanes);
    prepare_traffic(tracer);
    list_tensors(tracer);
}

static json_t *describe_parameters(const Job *job) {
    json_t *parameters = json_array();
    for (uint32_t i = 0; i < job->argument_count; i++) {
        char value[64] = "";
        if (is_tensor_type(job_type(job, i)))
            continue;
        append_lane(value, sizeof value, job_type(job, i)->element, job->argument_facts[i].is_unsigned,
                    job->arguments[i].lane);
        json_array_append_new(parameters, json_pack("[os]", json_text(job_name(job, i)), value));
    }
    EACH (constant, job->kernel->constants)
        json_array_append_new(parameters,
                              json_pack("[oo]", json_text(constant->name), json_text(constant->text)));
    return parameters;
}

static void describe(void *context) {
    const Description *description = context;
    Tracer *tracer = description->tracer;
    const Job *job = tracer->job;
    json_t *facts = json_pack("{so s[III] sI sI so sO s[]}", "kernel", json_text(job->kernel->original->name),
                              "grid", (json_int_t)job->grid[0], (json_int_t)job->grid[1],
                              (json_int_t)job->grid[2], "firstProgram", (json_int_t)tracer->first_program,
                              "endProgram", (json_int_t)tracer->end_program, "parameters",
                              describe_parameters(job), "programs", tracer->programs, "tensors");
    if (json_object_update_new(description->launch, facts) != 0)
        refuse(&tracer->arena, "out-of-memory", NULL, "out of memory");
    describe_outline(tracer, description->launch, description->sources);
    if (tracer->judged->reference)
        put_back(job, tracer->judged->expected);
    describe_tensors(tracer, json_object_get(description->launch, "tensors"));
}

/* A kernel's fault ends the replay where it ended the first run, which has reported it. */
static bool run(Tracer *tracer, Launch replay) {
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

bool trace_replay(Tracer *tracer, Launch replay, json_t *launch, json_t *sources) {
    tracer->arena.limit = SIZE_MAX / 2;
    tracer->programs = json_array();
    const bool ok =
        arena_try(&tracer->arena, tracer->error, prepare, tracer) && run(tracer, replay) &&
        arena_try(&tracer->arena, tracer->error, describe, &(Description){tracer, launch, sources});
    json_decref(tracer->programs);
    arena_free(&tracer->arena);
    return ok && (!tracer->heap->has_failed || out_of_memory(tracer->error));
}
