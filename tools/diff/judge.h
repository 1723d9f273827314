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

typedef struct {
    Judgement judgement;
    double distance, allowance; /* unless it is equal */
    /* These are for one that is within its allowance. */
    bool is_unusual;   /* it is farther off than rounding takes the results of most kernels */
    bool is_unjudged;  /* and any other value would have passed as well */
    bool is_stray_nan; /* and it is not finite on one side, which none of its own samples explains */
} ElementVerdict;

/* Judges the element at `byte` of `observed`, which is what some executor left in the buffer.
 * The launch's buffers must still hold the reference. */
ElementVerdict reference_examine_element(const Reference *reference, uint32_t buffer, size_t byte,
                                         const char *observed);
static inline Judgement reference_judge_element(const Reference *reference, uint32_t buffer, size_t byte,
                                                const char *observed) {
    return reference_examine_element(reference, buffer, byte, observed).judgement;
}
/* Adds the reason for one that is unjudged. */
void reference_explain_unjudged(const Reference *reference, uint32_t buffer, size_t byte, Diagnostic *report);
/* Between two elements of a buffer. Two NaNs are equal. */
double diff_distance_at(const Reference *reference, uint32_t buffer, const char *a, const char *b);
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
