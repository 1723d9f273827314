/* The sanitizer: an observer that finds a kernel's bugs while it runs. */
#pragma once

#include "tools/observe/observer.h"

typedef struct Checker Checker;

/* Hears of the first finding of each kind at each op. */
typedef void FindingHandler(void *context, const Event *event, const Diagnostic *finding);

/* For one launch of `plan`, which has events. NULL if it fills in `error`. */
Checker *checker_create(Launch *launch, const Plan *plan, FindingHandler *handler, void *context,
                        Diagnostic *error);
Observer *checker_observer(Checker *checker);
/* Runs the launch under a checker, and reports its findings. `handler` may be NULL. */
bool check_run(Launch *launch, FindingHandler *handler, void *context, Diagnostic *error);
/* Hands the findings to the session, which reports the new ones unless they `were_shown`. */
void checker_conclude(Checker *checker, bool were_shown);
void checker_free(Checker *checker);
/* Whether an element of a value that the program has made is undefined. */
bool checker_is_undefined(const Checker *checker, const Event *event, const IrValue *value, uint32_t index);

/* A finding that only the host can make, at the op that writes `argument`. */
bool check_add_finding(Session *session, Kernel *kernel, const char *kind, const char *text,
                       const char *argument, Diagnostic *error);
bool check_write_sarif(const char *path, const json_t *findings, Diagnostic *error);
