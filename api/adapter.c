/* The private face that the Python package uses. */
#include "include/adapter.h"

#include "api/error.h"
#include "session/coverage.h"
#include "session/model/triton_compiler.h"
#include "session/outputs.h"
#include "support/os.h"
#include "tools/debug/host.h"
#include "tools/explain/replay.h"

int adapter_open_memory_file(const char *name) { return os_open_memory_file(name); }

void adapter_set_triton_compiler(char *(*compile)(const char *request)) {
    model_set_triton_compiler(compile);
}

char *adapter_describe_target(const char *name) {
    const Target *target = name ? target_named(name) : target_default();
    if (!target)
        return NULL;
    json_t *row = json_pack("{ss}", "name", target->card.name);
    int failures = 0;
#define NUMBER(owner, field) failures += json_object_set_new(row, #field, json_integer((owner).field))
#define FLAG(field) failures += json_object_set_new(row, #field, json_boolean(target->field))
    NUMBER(*target, capability);
    NUMBER(*target, shared_kib);
    NUMBER(*target, reserved_shared_kib);
    NUMBER(*target, threads_per_multiprocessor);
    NUMBER(*target, programs_per_multiprocessor);
    NUMBER(*target, tensor_memory_columns);
    NUMBER(target->card, multiprocessors);
    NUMBER(target->card, memory_mib);
    NUMBER(target->card, l2_kib);
    NUMBER(target->card, clock_mhz);
    NUMBER(target->card, memory_clock_mhz);
    NUMBER(target->card, memory_bus_bits);
    FLAG(has_tf32);
    FLAG(has_bf16_mma);
    FLAG(has_fp8);
    FLAG(has_tma);
    FLAG(has_clusters);
    char *text = failures ? NULL : json_dumps(row, JSON_COMPACT);
    json_decref(row);
    return text;
}

void adapter_report(TilesimSession *session, const char *kind, const char *text, bool is_error,
                    const char *kernel, const AdapterPlace *places, size_t count) {
    Diagnostic finding;
    diagnostic_set_from_text(&finding, is_error && session->tool->checks ? SEVERITY_FAULT : SEVERITY_WARNING,
                             kind, text);
    Location locations[1 + MAX_NOTES];
    for (size_t i = 0; i < MIN(count, COUNT_OF(locations)); i++) {
        locations[i] = (Location){places[i].file, places[i].line, places[i].column,
                                  .line_text = *places[i].text ? places[i].text : NULL};
        if (i)
            diagnostic_add_note(&finding, &locations[i], "%s", places[i].note);
    }
    finding.location = count ? locations : NULL;
    const Kernel named = {.original = &(IrFunction){kernel}};
    if (!finding_is_ignored(session, &named, &finding))
        session_announce(session, &named, &finding, 1);
}

bool adapter_kind_is_on(const TilesimSession *session, const char *kind) {
    return finding_kind_is_on(session, kind);
}

void adapter_set_launch_locator(TilesimSession *session, AdapterLaunchLocator *locate) {
    session->host.locate_launch = locate;
}

uint32_t adapter_coverage_progress(const TilesimKernel *kernel) { return coverage_progress(kernel); }

char *adapter_coverage_of_lines(TilesimKernel *kernel) {
    json_t *lines = coverage_of_lines(kernel, &(Diagnostic){0});
    char *text = json_dumps(lines, JSON_COMPACT);
    json_decref(lines);
    return text;
}

void adapter_note_failure(TilesimSession *session) { session->has_host_failed = true; }

TilesimError *adapter_spare_script(TilesimSession *session, const char *path) {
    Diagnostic error;
    return api_error_unless(outputs_spare_input(session, path, &error), &error, NULL, session);
}

void adapter_set_oracle(TilesimKernel *kernel, AdapterOracle *ask, void *context) {
    kernel->ask = ask;
    kernel->ask_context = context;
}

void adapter_show_findings_again(TilesimSession *session) {
    pthread_mutex_lock(&session->lock);
    json_object_clear(session->findings.by_place);
    pthread_mutex_unlock(&session->lock);
}

void adapter_set_debug_host(AdapterDebugHost *hear) { debug_set_host(hear); }

void adapter_set_debug_client(TilesimSession *session, void *client) { session->host.debug_client = client; }

char *adapter_ask_debugger(TilesimSession *session, const char *request) {
    return debug_answer(session, request);
}

static bool dump_answer(json_t *document, char **answer, Diagnostic *error) {
    *answer = document ? json_dumps(document, JSON_COMPACT) : NULL;
    if (document && !*answer)
        out_of_memory(error);
    json_decref(document);
    return *answer;
}

TilesimError *adapter_replay(TilesimLaunch *launch, const char *request, char **answer) {
    Diagnostic error;
    json_t *parsed = json_loads(request, 0, NULL);
    const bool ok = (parsed || out_of_memory(&error)) &&
                    dump_answer(replay_launch(launch, parsed, &error), answer, &error);
    json_decref(parsed);
    return api_error_unless(ok, &error, launch->kernel, launch->session);
}

TilesimError *adapter_argument_uses(TilesimSession *session, TilesimKernel *kernel, char **answer) {
    Diagnostic error;
    const bool ok = dump_answer(replay_argument_uses(session, kernel, &error), answer, &error);
    return api_error_unless(ok, &error, kernel, session);
}
