/* The sanitizer: an observer that finds a kernel's bugs while it runs. */
#pragma once

#include "interp/events.h"
#include "session/session.h"

typedef struct Checker Checker;

/* Hears of the first finding of each kind at each op. */
typedef void FindingHandler(void *context, const Event *event, const Diagnostic *finding);

/* For one launch of `plan`, which has events. NULL if memory ran out. */
Checker *checker_create(const Session *session, const Launch *launch, const Plan *plan,
                        FindingHandler *handler, void *context);
/* A Launch's `observe`. It returns false only if memory ran out. */
bool checker_observe(void *checker, const Event *event);
/* Hands the findings to the session, which reports the new ones unless they `were_shown`. Returns how many
 * there are, or -1 after filling in `error`. */
int checker_conclude(Checker *checker, Session *session, bool were_shown, Diagnostic *error);
void checker_free(Checker *checker);
/* Whether an element of a value that the program has made is undefined. */
bool checker_is_undefined(const Event *event, const IrValue *value, uint32_t index);

/* Whether an option, or a comment on a line that it involves, turns the finding off. */
bool check_finding_is_ignored(const Session *session, const Kernel *kernel, const Diagnostic *finding);
/* A finding that only the host can make, at the op that writes `argument`. */
bool check_add_finding(Session *session, Kernel *kernel, const char *kind, const char *text,
                       const char *argument, Diagnostic *error);
bool check_write_sarif(const char *path, const json_t *findings, Diagnostic *error);
