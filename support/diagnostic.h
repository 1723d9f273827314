/* What went wrong and where. Filling one in allocates nothing, so it cannot fail. */
#pragma once

#include "support/util.h"

#include <stdarg.h>

/* A place in the user's source. Inlining links it to the call that led there. */
typedef struct Location {
    const char *file;
    uint32_t line;
    uint32_t column;  /* counted from 0, as Triton does */
    const char *name; /* the variable that the value is assigned to, or NULL */
    const struct Location *caller;
    const char *first_name; /* the one that it had before any assignment renamed it, or NULL */
    const char *line_text;  /* of the host's line, which no kernel has the source of; or NULL */
} Location;

typedef enum {
    SEVERITY_NONE,
    SEVERITY_WARNING, /* undefined or suspect, but not shown to do harm; or a bug that a plain run survives */
    SEVERITY_FAULT,   /* a bug in the kernel */
    SEVERITY_BAD_INPUT,  /* a file, option or argument that cannot be used */
    SEVERITY_INTERRUPTED /* the caller asked to stop */
} Severity;

/* Another place that is part of the story. */
typedef struct {
    const Location *location;
    char text[200];
} Note;

enum { MAX_NOTES = 5 };

typedef struct {
    Severity severity;
    const char *kind; /* a stable word for programs, such as "out-of-bounds" */
    const Location *location;
    bool in_program;
    uint32_t program[3];
    char message[512];
    char detail[1024]; /* further lines */
    uint32_t note_count;
    Note notes[MAX_NOTES];
} Diagnostic;

void diagnostic_set(Diagnostic *diagnostic, Severity severity, const char *kind, const Location *location,
                    const char *format, ...) PRINTF_LIKE(5);
void diagnostic_set_with_list(Diagnostic *diagnostic, Severity severity, const char *kind,
                              const Location *location, const char *format, va_list arguments);
/* The first line of `text` is the message, and the others are the detail. */
void diagnostic_set_from_text(Diagnostic *diagnostic, Severity severity, const char *kind, const char *text);
void diagnostic_add_detail(Diagnostic *diagnostic, const char *format, ...) PRINTF_LIKE(2);
void diagnostic_add_note(Diagnostic *diagnostic, const Location *location, const char *format, ...)
    PRINTF_LIKE(3);
/* Says that an input cannot be used, and returns false. */
bool diagnostic_reject(Diagnostic *diagnostic, const char *kind, const char *format, ...) PRINTF_LIKE(3);
static inline bool out_of_memory(Diagnostic *diagnostic) {
    return diagnostic_reject(diagnostic, "out-of-memory", "out of memory");
}

/* Appends to the string in `buffer`, cutting off what does not fit. */
void text_append(char *buffer, size_t size, const char *format, ...) PRINTF_LIKE(3);
