/* The CPU reference for a launch, with how far a right GPU may be from each of its elements. */
#pragma once

#include "session/session.h"

typedef struct Reference Reference;

/* Whether `diff` can follow errors through the op. A kernel with any other is refused. */
bool bound_knows_op(IrOpcode code);

/* Runs the launch from the contents that launch_remember kept, and leaves the reference results in its
 * buffers. `executor` names whoever is to be judged, as in a case's `observed_on`. NULL if it fills in
 * `error`. */
Reference *reference_run(Session *session, Launch *launch, const char *executor, Diagnostic *error);
/* Whether it would be the same for another executor. */
bool reference_suits(const Reference *reference, const char *executor);
void reference_free(Reference *reference);

typedef enum {
    JUDGED_EQUAL,
    JUDGED_CLOSE,    /* within its allowance */
    JUDGED_UNSTABLE, /* likewise, but only as a tie or the order of atomics can go either way */
    JUDGED_WRONG
} Judgement;

/* Judges the element at `byte` of `observed`, which is what some executor left in the buffer.
 * The launch's buffers must still hold the reference. */
Judgement reference_judge_element(const Reference *reference, uint32_t buffer, size_t byte,
                                  const char *observed);
/* The type by which a buffer is judged. */
Element reference_judged_element(const Reference *reference, uint32_t buffer);
bool reference_judged_as_unsigned(const Reference *reference, uint32_t buffer);
/* It takes --exact, --atol and --rtol into account, and may be infinite. */
double reference_allowance_of(const Reference *reference, uint32_t buffer, size_t byte);

typedef struct {
    const IrOp *op;
    uint32_t program[3];
    uint32_t index; /* in the op's block */
    uint64_t time;  /* counts the launch's writes from 1 */
} Write;

/* The last write to an element in the reference run. Returns false if there was none. */
bool reference_find_write(const Reference *reference, uint32_t buffer, size_t byte, Write *write);
