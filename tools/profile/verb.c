/* The verb `profile`: what Triton's code asks of memory, counted on the model of the GPU. */
#include "session/journal.h"
#include "session/model/model.h"
#include "tools/profile/report.h"

#include <stdlib.h>

static json_t *line_json(const Kernel *kernel, const PtxTraffic *traffic) {
    const Location *location = kernel_users_location(traffic->location);
    size_t length = 0;
    const char *text = kernel_source_line(kernel, location, &length);
    char source[200];
    const size_t indent = text ? MIN(strspn(text, " \t"), length) : 0;
    snprintf(source, sizeof source, "%.*s", (int)(length - indent), text ? text + indent : "");
    json_t *line = json_pack("{so sI so}", "file", report_json_text(location ? location->file : ""), "line",
                             (json_int_t)(location ? location->line : 0), "source", report_json_text(source));
    static const char *const keys[][3] = {{"load_requests", "load_sectors", "load_bytes"},
                                          {"store_requests", "store_sectors", "store_bytes"},
                                          {"atomic_requests", "atomic_sectors", "atomic_bytes"}};
    const uint64_t counts[] = {traffic->requests, traffic->sectors, traffic->bytes};
    const size_t own = traffic->is_atomic ? 2 : traffic->is_store;
    for (size_t kind = 0; kind < COUNT_OF(keys); kind++)
        for (size_t i = 0; i < COUNT_OF(counts); i++)
            json_object_set_new(line, keys[kind][i], json_integer(kind == own ? (json_int_t)counts[i] : 0));
    json_object_set_new(line, "shared_wavefronts", json_integer((json_int_t)traffic->wavefronts));
    json_object_set_new(line, "bank_conflicts",
                        json_integer((json_int_t)(traffic->wavefronts - traffic->least_wavefronts)));
    return line;
}

/* On one multiprocessor. A warp's registers come in units of 256, from one of four files. */
static json_int_t resident_programs(const Target *target, const ModelProfile *profile) {
    enum { FILES = 4, REGISTERS_IN_FILE = 16384, REGISTER_UNIT = 256, SHARED_UNIT = 128 };
    const size_t reserved = (size_t)target->reserved_shared_kib << 10;
    const size_t warps =
        FILES * (REGISTERS_IN_FILE / round_up((size_t)MAX(profile->registers, 1) * PTX_WARP, REGISTER_UNIT));
    const size_t by_threads = MIN(warps * PTX_WARP, target->threads_per_multiprocessor) / profile->threads;
    const size_t by_shared = (target_shared_bytes(target) + reserved) /
                             MAX(round_up(profile->shared_bytes + reserved, SHARED_UNIT), 1U);
    return (json_int_t)MIN(MIN(by_threads, by_shared), target->programs_per_multiprocessor);
}

static json_t *launch_json(const Session *session, const Launch *launch, const ModelProfile *profile) {
    json_t *lines = json_array();
    json_int_t sectors[2] = {0};
    for (const PtxTraffic *traffic = profile->traffic; traffic < profile->traffic + profile->count;
         traffic++) {
        if (!traffic->requests && !traffic->wavefronts)
            continue;
        sectors[traffic->is_store] += traffic->is_atomic ? 0 : (json_int_t)traffic->sectors;
        json_t *line = line_json(launch->kernel, traffic);
        profile_add_line(lines, line);
        json_decref(line);
    }
    const bool is_known = profile->registers >= 0;
    const Target *target = session_settings(session, launch->kernel).target;
    return json_pack(
        "{so sI sI si sI so so so so}", "kernel", report_json_text(launch->kernel->original->name),
        "load_sectors", sectors[false], "store_sectors", sectors[true], "threads", profile->threads,
        "shared_bytes", (json_int_t)profile->shared_bytes, "registers",
        is_known ? json_integer(profile->registers) : json_null(), "spilled_bytes",
        is_known ? json_integer(profile->spilled_bytes) : json_null(), "resident_programs",
        is_known ? json_integer(resident_programs(target, profile)) : json_null(), "lines", lines);
}

static void keep_launch(Session *session, json_t *launch) {
    json_t *launches = session_tool_state(session);
    journal_add(session, json_pack("{sO}", "profile", launch));
    pthread_mutex_lock(&session->lock);
    session->has_lost_findings |= json_array_append(launches, launch) != 0;
    pthread_mutex_unlock(&session->lock);
}

static void collect_launch(Session *session, json_t *entry) {
    if (json_object_get(entry, "profile"))
        keep_launch(session, json_object_get(entry, "profile"));
}

static bool profile_launch(Session *session, Launch *launch, Diagnostic *error) {
    ModelProfile profile = {.registers = -1};
    const bool ok = model_run_triton(session, launch, &profile, error);
    if (ok) {
        json_t *json = launch_json(session, launch, &profile);
        if (*launch->file)
            json_object_set_new(json, "case", report_json_text(launch->file));
        keep_launch(session, json);
        json_decref(json);
    }
    free(profile.traffic);
    return ok;
}

static bool finish_profile(Session *session, json_t *document, Diagnostic *error) {
    json_t *launches = session_tool_state(session);
    if (!session->options.quiet)
        profile_print(session, launches);
    return json_object_set(document, "launches", launches) == 0 || out_of_memory(error);
}

static void *create_launches(Session *session) {
    (void)session;
    return json_array();
}

static void free_launches(void *launches) { json_decref(launches); }

const Tool PROFILE_TOOL = {"profile",      profile_launch,  finish_profile,
                           collect_launch, create_launches, free_launches};
