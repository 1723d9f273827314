/* The tables that `profile` prints. */
#include "tools/profile/report.h"

#include "session/model/profile.h"

enum { SECTOR_BYTES = 32, LINE_BYTES = 600 };

static json_int_t count_of_kind(const json_t *line, const char *kind, const char *what) {
    char key[40];
    snprintf(key, sizeof key, "%s_%s", kind, what);
    return profile_count(line, key);
}

static const char *const KINDS[] = {"load", "store", "atomic"};

static int percent_used(const json_t *line, const char *kind) {
    return (int)(100 * count_of_kind(line, kind, "bytes") /
                 MAX(SECTOR_BYTES * count_of_kind(line, kind, "sectors"), 1));
}

static void print_line(const Session *session, const json_t *line) {
    char text[LINE_BYTES] = "";
    const char *file = profile_text(line, "file"), *slash = strrchr(file, '/');
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        if (count_of_kind(line, KINDS[i], "sectors"))
            text_append(text, sizeof text, "%10lld %3d%%", count_of_kind(line, KINDS[i], "sectors"),
                        percent_used(line, KINDS[i]));
        else
            text_append(text, sizeof text, "%15s", "");
    }
    if (profile_count(line, "shared_wavefronts"))
        text_append(text, sizeof text, "%11lld", profile_count(line, "bank_conflicts"));
    else
        text_append(text, sizeof text, "%11s", "");
    text_append(text, sizeof text, "  %.60s:%lld  %.80s\n", slash ? slash + 1 : file,
                profile_count(line, "line"), profile_text(line, "source"));
    session_print(session, text);
}

/* A scalar or a short row must waste most of its sector. What can be mended is a warp that scatters over
 * many. */
static void advise_on_line(const Session *session, const json_t *line) {
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        const json_int_t requests = count_of_kind(line, KINDS[i], "requests"),
                         sectors = count_of_kind(line, KINDS[i], "sectors");
        if (percent_used(line, KINDS[i]) > 50 || sectors <= 4 * requests)
            continue;
        char text[LINE_BYTES];
        snprintf(text, sizeof text,
                 "help: the %s on line %lld is uncoalesced: it uses %d%% of the bytes in its sectors. Make "
                 "one axis of its block contiguous in memory\n",
                 KINDS[i], profile_count(line, "line"), percent_used(line, KINDS[i]));
        session_print(session, text);
    }
}

static void print_kernel(const Session *session, const json_t *launch, size_t launches, const json_t *lines) {
    char text[LINE_BYTES] = "";
    text_append(text, sizeof text, "%.200s, %zu launch%s: %lld threads, %lld bytes of shared memory",
                profile_text(launch, "kernel"), launches, launches == 1 ? "" : "es",
                profile_count(launch, "threads"), profile_count(launch, "shared_bytes"));
    if (json_is_integer(json_object_get(launch, "registers")))
        text_append(text, sizeof text,
                    ", %lld registers, %lld bytes spilled; %lld resident on a multiprocessor\n",
                    profile_count(launch, "registers"), profile_count(launch, "spilled_bytes"),
                    profile_count(launch, "resident_programs"));
    else
        text_append(text, sizeof text, "; only ptxas knows its registers, and there is none\n");
    text_append(text, sizeof text, "%15s%15s%15s%11s\n%15s%15s%15s%11s\n", "load", "store", "atomic", "bank",
                "sectors used", "sectors used", "sectors used", "conflicts");
    session_print(session, text);
    for (size_t i = 0; i < json_array_size(lines); i++)
        print_line(session, json_array_get(lines, i));
    for (size_t i = 0; i < json_array_size(lines); i++)
        advise_on_line(session, json_array_get(lines, i));
    if (profile_count(launch, "spilled_bytes"))
        session_print(session,
                      "help: registers spill to memory. Use smaller blocks, or a larger num_warps\n");
}

/* Launches of one kernel that compiled alike share a table. */
static bool are_alike(const json_t *a, const json_t *b) {
    static const char *const keys[] = {"kernel", "threads", "shared_bytes", "registers", "spilled_bytes"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!json_equal(json_object_get(a, keys[i]), json_object_get(b, keys[i])))
            return false;
    return true;
}

void profile_print(const Session *session, const json_t *launches) {
    if (!json_array_size(launches))
        session_say(session, "tilesim: no launch was profiled");
    for (json_t *rest = json_copy((json_t *)launches), *others; rest; rest = others) {
        json_t *lines = json_array(), *first = json_array_get(rest, 0);
        others = first ? json_array() : NULL;
        for (size_t i = 0; i < json_array_size(rest); i++) {
            json_t *launch = json_array_get(rest, i);
            const json_t *own = are_alike(first, launch) ? json_object_get(launch, "lines") : NULL;
            if (!own)
                json_array_append(others, launch);
            for (size_t j = 0; j < json_array_size(own); j++)
                model_add_profile_line(lines, json_array_get(own, j));
        }
        if (first)
            print_kernel(session, first, json_array_size(rest) - json_array_size(others), lines);
        if (json_array_size(others))
            session_print(session, "\n");
        json_decref(lines);
        json_decref(rest);
    }
}
