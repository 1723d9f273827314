#include "session/findings.h"

#include "session/journal.h"

#include <errno.h>

const FindingKind FINDING_KINDS[] = {
#define KIND(...) {__VA_ARGS__},
#include "session/kinds.def"
    {0}};

bool finding_kind_is_on(const Session *session, const char *kind) {
    for (unsigned i = 0; FINDING_KINDS[i].name; i++)
        if (same_text(FINDING_KINDS[i].name, kind))
            return (FINDING_KINDS[i].is_on_by_default || session->options.included >> i & 1) &&
                   !(session->options.ignored >> i & 1);
    return true;
}

static bool comment_ignores(const Kernel *kernel, const Location *location, const char *kind) {
    static const char marker[] = "tilesim: ignore";
    for (; location; location = location->caller) {
        size_t length;
        const char *line = kernel_source_line(kernel, location, &length);
        const char *found = line ? memmem(line, length, marker, strlen(marker)) : NULL;
        if (!found || !memchr(line, '#', (size_t)(found - line)))
            continue;
        const char *list = found + strlen(marker);
        if (*list != '[' || memmem(list, strcspn(list, "]\n"), kind, strlen(kind)))
            return true;
    }
    return false;
}

bool finding_is_ignored_at(const Session *session, const Kernel *kernel, const char *kind,
                           const Location *location) {
    return !finding_kind_is_on(session, kind) || comment_ignores(kernel, location, kind);
}

bool finding_is_ignored(const Session *session, const Kernel *kernel, const Diagnostic *finding) {
    bool is_ignored = finding_is_ignored_at(session, kernel, finding->kind, finding->location);
    for (uint32_t i = 0; i < finding->note_count; i++)
        is_ignored |= comment_ignores(kernel, finding->notes[i].location, finding->kind);
    return is_ignored;
}

static bool is_warning(const json_t *finding) {
    return same_text(report_text_at(finding, "severity"), "warning");
}

static bool is_known(const json_t *finding) { return json_is_true(json_object_get(finding, "in_baseline")); }

/* The caller holds the lock. Returns whether it is news. */
static bool add_finding(Session *session, const char *place, json_t *finding) {
    Findings *findings = &session->findings;
    json_object_del(finding, "in_baseline");
    if (finding_claim_baseline(findings, finding))
        json_object_set_new(finding, "in_baseline", json_true());
    else
        session->has_failed |= is_warning(finding) ? session->options.is_strict : session->tool->checks;
    json_object_set_nocheck(findings->by_place, place, finding);
    json_array_append(findings->list, finding);
    return !is_known(finding);
}

static bool keep_described(Session *session, const char *place, json_t *finding, uint64_t count) {
    pthread_mutex_lock(&session->lock);
    errno = 0; /* Jansson leaves out what it cannot allocate, and this tells of it */
    json_t *kept = json_object_get(session->findings.by_place, place);
    const bool is_news = !kept && add_finding(session, place, finding);
    const json_int_t before = json_integer_value(json_object_get(kept, "count"));
    json_object_set_new(kept ? kept : finding, "count", json_integer(before + (json_int_t)count));
    session->has_lost_findings |= errno == ENOMEM;
    pthread_mutex_unlock(&session->lock);
    return is_news;
}

void finding_collect(Session *session, const char *place, json_t *finding, uint64_t count) {
    keep_described(session, place, finding, count);
}

bool session_keep(Session *session, const Kernel *kernel, const Diagnostic *finding, uint64_t count) {
    const Location *location = kernel_users_location(finding->location);
    char place[1024];
    snprintf(place, sizeof place, "%s %d %u:%u %s %s", finding->kind, finding->severity == SEVERITY_WARNING,
             location ? location->line : 0, location ? location->column : 0, kernel->original->name,
             location ? location->file : "");
    errno = 0;
    json_t *described = report_as_json(finding, kernel);
    session->has_lost_findings |= errno == ENOMEM;
    if (journal_is_subordinate(session))
        journal_add(session, json_pack("{so sO sI}", "place", report_json_text(place), "finding", described,
                                       "count", (json_int_t)count));
    const bool is_news = keep_described(session, place, described, count);
    json_decref(described);
    return is_news;
}

void session_announce(Session *session, const Kernel *kernel, const Diagnostic *finding, uint64_t count) {
    if (session_keep(session, kernel, finding, count))
        session_show(session, kernel, finding);
}

size_t session_finding_count(Session *session) {
    pthread_mutex_lock(&session->lock);
    const size_t count = json_array_size(session->findings.list);
    pthread_mutex_unlock(&session->lock);
    return count;
}

void finding_append_totals(char *text, size_t size, Session *session) {
    pthread_mutex_lock(&session->lock);
    const json_t *list = session->findings.list;
    const size_t count = json_array_size(list);
    size_t warnings = 0, known = 0;
    for (size_t i = 0; i < count; i++) {
        known += is_known(json_array_get(list, i));
        warnings += !is_known(json_array_get(list, i)) && is_warning(json_array_get(list, i));
    }
    pthread_mutex_unlock(&session->lock);
    text_append(text, size, "%zu finding%s", count, count == 1 ? "" : "s");
    if (warnings)
        text_append(text, size, " (%zu warning%s%s", warnings, warnings == 1 ? "" : "s", known ? ", " : ")");
    if (known)
        text_append(text, size, "%s%zu in the baseline)", warnings ? "" : " (", known);
}
