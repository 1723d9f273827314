/* A kernel as the tools know it: its IR, the source text that the IR points to, and its plans. */
#pragma once

#include "interp/interp.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MAX_IR_BYTES = 64 << 20 };

typedef struct {
    const char *name, *text;
} NamedText;

typedef LIST(NamedText) NamedTexts;

typedef struct TilesimKernel {
    Arena arena;
    pthread_mutex_t lock; /* over the arena, which grows when a plan is first needed */
    const char *file, *text;
    IrModule *module;
    const IrFunction *original;
    const IrFunction *simplified, *literal; /* both inlined; NULL until they are needed */
    LIST(const Plan *) plans;

    /* What the compiler knew, for reports and case files */
    NamedTexts sources, constants;
    const char *optimized_text, *triton_version;
    unsigned warps;             /* 0 if unknown */
    const Target *target;       /* likewise NULL */
    uint32_t resident_programs; /* how many the target can run at once; 0 if unknown */
    atomic_bool was_emitted;
    atomic_bool has_failed_a_screening, has_failed_a_trial; /* `check`'s two shortcuts */
    /* Asks the host about Triton's compiled code; see adapter_set_oracle. It may be NULL. */
    int (*ask)(void *context, const char *question, const char *file, unsigned line, const char *other_file,
               unsigned other_line);
    void *ask_context;

    /* For coverage.c */
    _Atomic uint8_t *marks; /* by the `mark` of a block or an op; NULL until the kernel is inlined */
    uint32_t mark_count;
    _Atomic uint32_t noted_progress;
    struct TilesimSession *_Atomic noted_by;
    const char *statements; /* JSON: see python/tilesim/_triton/statements.py. May be NULL */
    bool is_measured;       /* it is marked under every verb, not only where it is checked */

    /* For the model of the GPU. The texts are JSON, or NULL */
    const char *compiler_options, *triton_code;
    bool has_only_ptx; /* its IR gives just the parameters, as for Gluon */
    LIST(const struct ModelCode *) model_codes;
} Kernel;

/* `name` may be NULL. Even a kernel that fails must be freed, after `error` is reported, unless it is NULL.
 */
bool kernel_parse(Kernel **kernel, const char *text, size_t size, const char *file, const char *name,
                  Diagnostic *error);
void kernel_free(Kernel *kernel);
/* `key` is "source:FILE", "constant:NAME", "num_warps", "target", "triton", "optimized_ir",
 * "resident_programs", "compiler_options", "triton_code", "only_triton_code", "statements" or "is_measured".
 */
bool kernel_describe(Kernel *kernel, const char *key, const char *value, Diagnostic *error);
/* Takes the text of the Python files that the IR names from this machine, where they exist. */
void kernel_find_sources(Kernel *kernel);

/* A literal kernel keeps every op that the source has, in place. Both return NULL if they fill in `error`. */
const IrFunction *kernel_function(Kernel *kernel, bool is_literal, Diagnostic *error);
const Plan *kernel_plan(Kernel *kernel, bool is_literal, PlanSettings settings, Diagnostic *error);

/* The simplified function as text, which the caller frees; NULL if it fills in `error`. */
char *kernel_as_ir(Kernel *kernel, Diagnostic *error);

static inline IrValueList kernel_parameters(const Kernel *kernel) {
    return ir_entry(&kernel->original->body)->arguments;
}
/* Whether it may reach memory through addresses that are not its pointer arguments. */
bool kernel_makes_pointers(const Kernel *kernel);
/* NULL if it is not known. */
const char *kernel_source(const Kernel *kernel, const char *file);
/* Where the line starts, and its length without the line break; or NULL. */
const char *kernel_source_line(const Kernel *kernel, const Location *location, size_t *length);
/* The innermost call that is not within Triton's own library. */
const Location *kernel_users_location(const Location *location);
