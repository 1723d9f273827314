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
} Location;

typedef enum {
    SEVERITY_NONE,
    SEVERITY_WARNING,    /* a bug in the kernel that the launch survives */
    SEVERITY_FAULT,      /* a bug in the kernel that stops the launch */
    SEVERITY_BAD_INPUT,  /* a file, option or argument that cannot be used */
    SEVERITY_INTERRUPTED /* the caller asked to stop */
} Severity;

typedef struct {
    Severity severity;
    const char *kind; /* a stable word for programs, such as "out-of-bounds" */
    const Location *location;
    bool in_program;
    uint32_t program[3];
    char message[512];
    char detail[1024]; /* further lines */
} Diagnostic;

void diagnose(Diagnostic *diagnostic, Severity severity, const char *kind, const Location *location,
              const char *format, ...) PRINTF_LIKE(5);
void diagnose_with_list(Diagnostic *diagnostic, Severity severity, const char *kind, const Location *location,
                        const char *format, va_list arguments);
void diagnostic_add_detail(Diagnostic *diagnostic, const char *format, ...) PRINTF_LIKE(2);

/* Appends to the string in `buffer`, cutting off what does not fit. */
void append_text(char *buffer, size_t size, const char *format, ...) PRINTF_LIKE(3);
