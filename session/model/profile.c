/* What a launch of Triton's code asks of memory, by source line. */
#include "session/model/profile.h"

#include "session/model/model.h"

#include <stdlib.h>

static int compare_places(const json_t *a, const json_t *b) {
    const int by_file = strcmp(profile_text(a, "file"), profile_text(b, "file"));
    return by_file ? by_file : (int)(profile_count(a, "line") - profile_count(b, "line"));
}

void model_add_profile_line(json_t *lines, const json_t *line) {
    size_t place = 0;
    while (place < json_array_size(lines) && compare_places(json_array_get(lines, place), line) < 0)
        place++;
    json_t *known = json_array_get(lines, place), *count;
    if (!known || compare_places(known, line) != 0) {
        json_array_insert_new(lines, place, json_deep_copy(line));
        return;
    }
    const char *key;
    json_object_foreach(known, key, count) {
        if (json_is_integer(count) && !same_text(key, "line"))
            json_integer_set(count, json_integer_value(count) + profile_count(line, key));
    }
}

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
        model_add_profile_line(lines, line);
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

json_t *model_profile_json(Session *session, Launch *launch, bool is_replay, Diagnostic *error) {
    ModelProfile profile = {is_replay, .registers = -1};
    json_t *json = NULL;
    if (model_run_triton(session, launch, &profile, error) &&
        !(json = launch_json(session, launch, &profile)))
        out_of_memory(error);
    free(profile.traffic);
    return json;
}
