/* What a kernel's launches have not reached: lines that never ran, and masks that were never false. */
#pragma once

#include "session/session.h"

/* The checker adds these to the mark of a masked access. */
enum { COVERAGE_MASK_RAN = 1 << 0, COVERAGE_MASK_WAS_FALSE = 1 << 1 };

/* What is known of one line. */
enum {
    LINE_HAS_OPS = 1 << 0,
    LINE_RAN = 1 << 1,
    LINE_WAS_FALSE = 1 << 2 /* the condition of its `if` */
};

/* It grows whenever a launch reaches something new. */
uint32_t coverage_progress(const Kernel *kernel);
/* {file: {line: flags}} for the user's files. NULL if it fills in `error`. */
json_t *coverage_of_lines(Kernel *kernel, Diagnostic *error);

/* After a checked launch: adds what its kernel has reached to the session's record. */
bool coverage_note(Session *session, Kernel *kernel, Diagnostic *error);
/* Adds the places that another process has noted. */
void coverage_collect(Session *session, json_t *places);
/* Says how much was not reached. With --coverage it lists the places, in `document` too. */
void coverage_report(Session *session, json_t *document);
