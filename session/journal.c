#include "session/journal.h"

#include "session/coverage.h"
#include "support/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

bool journal_is_subordinate(const Session *session) {
    return session->options.journal && (session->options.is_subordinate || getpid() != session->process);
}

static int open_journal(Session *session) {
    pthread_mutex_lock(&session->lock);
    if (session->journal_file < 0)
        session->journal_file = open(session->options.journal, O_RDWR | O_APPEND | O_CLOEXEC);
    const int file = session->journal_file;
    pthread_mutex_unlock(&session->lock);
    return file;
}

/* In one piece, so that processes do not mix their lines. */
static bool append_line(Session *session, char *line) {
    const int file = open_journal(session);
    const size_t length = strlen(line) + 1;
    line[length - 1] = '\n';
    return file >= 0 && write(file, line, length) == (ssize_t)length;
}

void journal_add(Session *session, json_t *entry) {
    if (!journal_is_subordinate(session)) {
        json_decref(entry);
        return;
    }
    char *line = json_dumps(entry, JSON_COMPACT);
    json_decref(entry);
    /* Removing it needs no room on the disk, and tells the first process that something is lost. */
    if ((!line || !append_line(session, line)) && unlink(session->options.journal) == 0)
        session_say(session, "tilesim: this process cannot pass on what it found");
    free(line);
}

void journal_close(Session *session) {
    if (session->journal_file >= 0)
        close(session->journal_file);
}

static void collect_entry(Session *session, json_t *entry) {
    const char *place = json_string_value(json_object_get(entry, "place")),
               *gap = json_string_value(json_object_get(entry, "gap"));
    if (place && json_object_get(entry, "finding"))
        finding_collect(session, place, json_object_get(entry, "finding"),
                        (uint64_t)json_integer_value(json_object_get(entry, "count")));
    if (json_object_get(entry, "coverage"))
        coverage_collect(session, json_object_get(entry, "coverage"));
    if (gap)
        session_note_gap(session, gap);
    session->launch_count += json_is_true(json_object_get(entry, "launch"));
    session->case_count += json_is_true(json_object_get(entry, "case"));
    if (session->tool->collect)
        session->tool->collect(session, entry);
}

bool journal_collect(Session *session, Diagnostic *error) {
    static const char lost[] =
        "another process could not pass on what it found; is the folder for temporary files full?";
    const char *path = session->options.journal;
    if (!path || journal_is_subordinate(session))
        return true;
    Contents contents;
    if (access(path, F_OK) != 0) {
        session_note_gap(session, lost);
        return true;
    }
    if (!file_read(path, SIZE_MAX / 4, &contents, error))
        return false;
    for (const char *line = contents.bytes; *line; line += strspn(line, "\n")) {
        json_t *entry = json_loadb(line, strcspn(line, "\n"), 0, NULL);
        if (entry)
            collect_entry(session, entry);
        else
            session_note_gap(session, lost);
        json_decref(entry);
        line += strcspn(line, "\n");
    }
    free(contents.bytes);
    return true;
}
