/* Runs one launch under the tracer, and describes it. */
#include "tools/trace/trace.h"

static void prepare(void *context) {
    Tracer *tracer = context;
    tracer_outline_kernel(tracer);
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
    Tracer *tracer = context;
    const Launch *launch = tracer->base.launch;
    json_t *info = json_pack(
        "{so s[III] sI sI so sO s[]}", "kernel", report_json_text(launch->kernel->original->name), "grid",
        (json_int_t)launch->grid[0], (json_int_t)launch->grid[1], (json_int_t)launch->grid[2], "firstProgram",
        (json_int_t)tracer->first_program, "endProgram", (json_int_t)tracer->end_program, "parameters",
        describe_parameters(launch), "programs", tracer->programs, "tensors");
    if (json_object_update_new(tracer->entry, info) != 0)
        arena_throw(&tracer->base.arena, "out-of-memory", NULL, "out of memory");
    tracer_describe_outline(tracer, tracer->entry, tracer->sources);
    if (tracer->judged->reference)
        snapshot_restore(&tracer->judged->expected, launch);
    tracer_describe_tensors(tracer, json_object_get(tracer->entry, "tensors"));
}

/* A kernel's fault ends the replay where it ended the first run, which has reported it. */
static bool run(Tracer *tracer, Diagnostic *error) {
    LaunchParams params = observer_params(tracer->base.launch);
    params.print = NULL;
    const bool has_ended = observer_run(&tracer->base, &params, error) || error->severity == SEVERITY_FAULT;
    if (has_ended && !observer_try(&tracer->base, describe))
        *error = tracer->base.error;
    return has_ended && !tracer->base.has_failed;
}

bool trace_replay(Tracer *tracer, Launch *launch, const Plan *plan, Diagnostic *error) {
    static const ObserverKind kind = {prepare, tracer_create_program, tracer_hear,
                                      .hears_before_each_op = true};
    tracer->programs = json_array();
    const bool ok = observer_start(&tracer->base, &kind, launch, plan, error) && run(tracer, error);
    json_decref(tracer->programs);
    observer_release(&tracer->base);
    return ok && (!tracer->heap->has_failed || out_of_memory(error));
}
