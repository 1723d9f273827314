#include "session/executor.h"

#include "session/gpu/on_gpu.h"
#include "session/model/model.h"

static bool run_on_cpu(Session *session, Launch *launch, Diagnostic *error) {
    /* Asking takes time, so it is done only once planning has failed. The kernel then has Triton's code. */
    if (launch->kernel->triton_code && model_is_needed(launch->kernel))
        return model_run_triton(session, launch, NULL, error);
    LaunchParams params = session_params(session, launch);
    PlanSettings settings = session_settings(session, launch->kernel);
    settings.most_packed = plan_pack_for(&params);
    const Plan *plan = kernel_plan(launch->kernel, false, settings, error);
    if (!plan && model_is_needed(launch->kernel))
        return model_run_triton(session, launch, NULL, error);
    params.marks = launch->kernel->marks; /* the first plan has made them */
    return plan && session_execute(session, launch, plan, &params, error);
}

static void name_cpu(const Session *session, char name[EXECUTOR_NAME_BYTES]) {
    (void)session;
    snprintf(name, EXECUTOR_NAME_BYTES, CPU_NAME);
}

static bool run_on_host(Session *session, Launch *launch, Diagnostic *error) {
    const Buffer probes = launch->is_probed ? launch->buffers[launch->buffer_count - 1] : (Buffer){0};
    if (session->host.execute(session->host.execute_context, launch->is_probed ? launch->kernel->text : NULL,
                              probes.start, probes.bytes))
        return true;
    diagnostic_set(error, SEVERITY_FAULT, "gpu", launch->kernel->original->location,
                   "the launch failed on %s", session->host.executor);
    return false;
}

static void name_host(const Session *session, char name[EXECUTOR_NAME_BYTES]) {
    snprintf(name, EXECUTOR_NAME_BYTES, "%s", session->host.executor);
}

static void name_device(const Session *session, char name[EXECUTOR_NAME_BYTES]) {
    (void)session;
    char gpu[100];
    snprintf(name, EXECUTOR_NAME_BYTES, "tilesim on %s", device_find_name(gpu, sizeof gpu) ? gpu : "the GPU");
}

static bool run_triton_ptx(Session *session, Launch *launch, Diagnostic *error) {
    return model_run_triton(session, launch, NULL, error);
}

static void name_triton_ptx(const Session *session, char name[EXECUTOR_NAME_BYTES]) {
    (void)session;
    snprintf(name, EXECUTOR_NAME_BYTES, "Triton's" MODEL_NAME);
}

static void name_tilesim_ptx(const Session *session, char name[EXECUTOR_NAME_BYTES]) {
    (void)session;
    snprintf(name, EXECUTOR_NAME_BYTES, "tilesim's" MODEL_NAME);
}

const Executor EXECUTOR_TRITON_PTX = {run_triton_ptx, name_triton_ptx};
const Executor EXECUTOR_TILESIM_PTX = {model_run_own, name_tilesim_ptx};
const Executor EXECUTOR_CPU = {run_on_cpu, name_cpu};
const Executor EXECUTOR_HOST = {run_on_host, name_host};
const Executor EXECUTOR_DEVICE = {device_run, name_device};
