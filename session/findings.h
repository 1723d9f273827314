/* What a session has found, which of it is shown, and which of it fails the run. */
#pragma once

#include "session/report.h"

typedef struct TilesimSession Session;

typedef struct {
    const char *name;
    bool is_on_by_default;
    const char *meaning, *help;
} FindingKind;

/* Ends with a row whose name is NULL. */
extern const FindingKind FINDING_KINDS[];

typedef struct {
    json_t *list; /* in order */
    json_t *by_place;
    json_t *baseline; /* the earlier findings that none of these has matched yet, or NULL */

} Findings;

/* Whether the options leave the kind on. Those that FINDING_KINDS lacks always are. */
bool finding_kind_is_on(const Session *session, const char *kind);
/* Whether an option, or a comment on the line or on one of its callers, turns the kind off there. */
bool finding_is_ignored_at(const Session *session, const Kernel *kernel, const char *kind,
                           const Location *location);
/* Likewise for any line that it involves. */
bool finding_is_ignored(const Session *session, const Kernel *kernel, const Diagnostic *finding);

/* Keeps a kernel's bug, `count` times over. Returns whether it is news: the first of its kind at that place,
 * and not in the baseline. */
bool session_keep(Session *session, const Kernel *kernel, const Diagnostic *finding, uint64_t count);
/* Keeps it, and reports it if it is news. */
void session_announce(Session *session, const Kernel *kernel, const Diagnostic *finding, uint64_t count);
/* Keeps one that another process has described, at its place there. */
void finding_collect(Session *session, const char *place, json_t *finding, uint64_t count);
size_t session_finding_count(Session *session);
/* Appends "2 findings", and how many of them are warnings or were known. */
void finding_append_totals(char *text, size_t size, Session *session);

/* baseline.c */
bool finding_read_baseline(Findings *findings, const char *path, Diagnostic *error);
/* Whether the baseline has it. Each earlier finding stands for one. */
bool finding_claim_baseline(Findings *findings, const json_t *finding);
