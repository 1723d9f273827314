/* What the user can choose. Every option has one name, in the C API, on the command line and in Python. */
#pragma once

#include "interp/interp.h"

typedef enum {
    VERB_RUN,
    VERB_CHECK,
    VERB_DEBUG,
    VERB_TRACE,
    VERB_RECORD,
    VERB_DIFF,
    VERB_EMIT,
    VERB_COUNT
} Verb;
extern const char *const OPTIONS_VERB_NAMES[], *const OPTIONS_FINDING_KINDS[];

/* Like a Python slice of the programs, numbered with x fastest. */
typedef struct {
    int64_t first, end;
    bool has_end;
} ProgramRange;

typedef struct {
    Verb verb;
    unsigned capability; /* 0 unless the user chose a target */
    Numerics numerics;
    bool has_numerics;
    Tier tier;
    unsigned disabled; /* FastPath bits */
    unsigned threads;
    double timeout;
    ProgramRange programs;
    unsigned ignored; /* a bit for each of OPTIONS_FINDING_KINDS */
    bool optimized, emits_ir, emits_cuda, uses_gpu, quiet;
    bool is_exact, has_tolerance, locates;
    double atol, rtol;
    unsigned max_cases; /* of one kernel; 0 for any number */
    double max_mib;     /* of one launch's buffers */
    char *against, *journal;
    bool is_subordinate;
    char *commands; /* for the debugger, a line each */
    char *kernel, *json, *sarif, *output;
} Options;

void options_init(Options *options);
void options_free(Options *options);
bool options_set(Options *options, const char *name, const char *value, Diagnostic *error);
/* The compute capability of a target such as "h100" or "sm_86", or 0. */
unsigned capability_of_target(const char *target);
