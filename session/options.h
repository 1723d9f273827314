/* What the user can choose. Every option has one name, in the C API, on the command line and in Python. */
#pragma once

#include "interp/interp.h"

/* Like a Python slice of the programs, numbered with x fastest. */
typedef struct {
    int64_t first, end;
    bool has_end;
} ProgramRange;

/* Whose compiled code runs on the model of the GPU. */
typedef enum { PTX_OF_TRITON, PTX_OF_TILESIM } PtxOrigin;

typedef struct {

    const Target *target; /* NULL unless the user chose one */
    Numerics numerics;
    bool has_numerics;
    PtxOrigin ptx;
    bool has_ptx;
    Tier tier;
    unsigned disabled; /* FastPath bits */
    unsigned threads;
    double timeout;
    ProgramRange programs;
    uint64_t ignored, included; /* a bit for each of FINDING_KINDS */
    bool is_strict, lists_coverage;
    bool optimized, emits_ir, emits_cuda, uses_gpu, quiet;
    bool is_exact, has_tolerance, locates;
    double atol, rtol;
    unsigned max_cases; /* of one kernel; 0 for any number */
    double max_mib;     /* of one launch's buffers */
    char *against, *baseline, *journal;
    bool is_subordinate;
    char *commands;        /* for the debugger, a line each */
    unsigned first_launch; /* that it takes, counted from 1; or 0 */
    char *kernel, *json, *sarif, *output;
} Options;

void options_init(Options *options);
void options_free(Options *options);
/* Sets `*choice` to the position of `value` in `choices`, which ends in NULL. */
bool options_choose(const char *name, const char *value, const char *const *choices, unsigned *choice,
                    Diagnostic *error);
bool options_set(Options *options, const char *name, const char *value, Diagnostic *error);
