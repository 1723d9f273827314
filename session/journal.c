#include "session/journal.h"

#include "support/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

bool journal_is_subordinate(const Session *session) {
    return session->options.journal && (session->options.is_subordinate || getpid() != session->process);
}

void journal_add(const Session *session, json_t *entry) {
    char *line = journal_is_subordinate(session) ? json_dumps(entry, JSON_COMPACT) : NULL;
    json_decref(entry);
    const int file = line ? open(session->options.journal, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (file >= 0) {
        const size_t length = strlen(line);
        line[length] = '\n';
        if (write(file, line, length + 1) < 0) /* in one piece, so that processes do not mix their lines */
            session_say(session, "tilesim: this process cannot pass on what it found");
        close(file);
    }
    free(line);
}

static void collect_finding(Session *session, json_t *entry) {
    const char *place = json_string_value(json_object_get(entry, "place"));
    json_t *finding = json_object_get(entry, "finding"),
           *kept = place ? json_object_get(session->findings_by_place, place) : NULL;
    if (!place || !finding)
        return;
    if (!kept) {
        json_object_set(session->findings_by_place, place, kept = finding);
        json_array_append(session->findings, finding);
    }
    json_object_set_new(kept, "count",
                        json_integer(json_integer_value(json_object_get(kept, "count")) +
                                     json_integer_value(json_object_get(entry, "count"))));
    session->has_failed |= session->tool->checks;
}

bool journal_collect(Session *session, Diagnostic *error) {
    Contents contents;
    if (!session->options.journal || journal_is_subordinate(session))
        return true;
    if (!file_read(session->options.journal, SIZE_MAX / 4, &contents, error))
        return false;
    for (const char *line = contents.bytes; *line; line += strspn(line, "\n")) {
        json_t *entry = json_loadb(line, strcspn(line, "\n"), 0, NULL);
        collect_finding(session, entry);
        session->launch_count += json_is_true(json_object_get(entry, "launch"));
        session->case_count += json_is_true(json_object_get(entry, "case"));
        if (session->tool->collect)
            session->tool->collect(session, entry);
        json_decref(entry);
        line += strcspn(line, "\n");
    }
    free(contents.bytes);
    return true;
}
