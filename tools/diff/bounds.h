/* Error bounds. Beside each element of each value runs a bound on how far a right GPU's may be from it. It is
 * 0 while both must compute the same bits, and infinite where nothing can be said. docs/diff.md has the
 * rules. */
#pragma once

#include "session/tensor.h"
#include "tools/diff/judge.h"
#include "tools/diff/rules.h"
#include "tools/observe/shadows.h"
#include "tools/observe/write_log.h"

typedef struct {
    Shadows bounds;
    bool has_diverged; /* a branch could have gone the other way */
} BoundedProgram;

/* An element's allowance may be cut to what the samples did to it, or to the worst that they did in its
 * tensor. */
typedef enum { NOT_NARROWED, NARROWED_BY_TENSOR, NARROWED_BY_ELEMENT } Narrowing;

typedef struct {
    Element element;
    bool is_unsigned, is_written;
    bool is_unstable;        /* some write could have gone anywhere in it */
    bool has_unknown_writes; /* a program that diverged may have written more of it */
    double *bounds;          /* by element; NULL while all are 0 */
    double *shared_bounds;   /* the leader's alone: what `bounds` becomes once any thread needs it */

    double *sampled, widest_reach; /* by element, and of them all */
    Narrowing narrowing;
} Memory;

typedef struct {
    Diagnostic first;
    uint64_t count;
} Warning;

struct Reference {
    Observer base;
    const Options *options;
    bool has_atomics;
    Reference *leader, *next_helper; /* of the threads that share the grid */
    LIST(Warning) warnings;

    bool *feeds_sum; /* by value id: a product here may be fused into an addition */
    uint32_t most_lanes;
    double *zeros;    /* that many */
    Memory *memories; /* by buffer */
    WriteLog writes;

    uint32_t sample; /* from 1; 0 in the reference itself */
    uint32_t samples_taken;
    bool are_samples_void; /* one has failed */
    uint64_t event_count, event_limit;
    uint64_t noise; /* seeds a sample's errors */

    BoundedProgram *program; /* of the present event */
};

static inline double float_at(const char *memory, size_t index) {
    float value;
    memcpy(&value, memory + index * sizeof value, sizeof value);
    return value;
}
static inline double number_at(const Memory *memory, const char *at) {
    if (memory->element == ELEMENT_F32)
        return float_at(at, 0);
    return tensor_lane_as_number(memory->element, memory->is_unsigned, tensor_load(at, memory->element));
}
static inline bool is_inexact(const Reference *r, const IrValue *value) {
    return shadows_read(&r->program->bounds, value);
}

static inline const double *bounds_of(const Reference *r, const IrValue *value) {
    return is_inexact(r, value) ? shadows_read(&r->program->bounds, value) : r->zeros;
}

/* Where the caller must write all the value's bounds. */
static inline double *bound_open(Reference *r, const IrValue *value) {
    return shadows_open(&r->base, &r->program->bounds, value);
}
static inline void bound_clear(Reference *r, const IrValue *value) {
    shadows_clear(&r->program->bounds, value);
}

/* reference.c */
extern const ObserverKind REFERENCE_OBSERVER;
void bound_set_all(Reference *r, const IrValue *value, double bound);
/* The value's elements, in scratch. */
double *reference_numbers_of(Reference *r, const IrValue *value);
/* The greatest of a value's bounds. */
double bound_largest(const Reference *r, const IrValue *value);

/* runs.c: runs the launch again with errors, and leaves that in its buffers. NULL if it faults or never ends.
 */
Reference *reference_sample_run(const Reference *reference, Launch *launch, uint32_t sample);

/* samples.c */
/* Turns the bounds of a result whose operands have none into errors in its value, if they are finite. */
void reference_disturb(Reference *r, const IrValue *result);
double reference_sampled_allowance(const Memory *memory, size_t place, double expected);

/* Each sets the bounds of the current op's results. */
void bound_elementwise(Reference *r); /* elementwise.c */
void bound_function(Reference *r);    /* functions.c: libdevice and inline PTX */
void bound_dot(Reference *r);         /* products.c */
void bound_along_axis(Reference *r);  /* reductions.c */
void bound_access(Reference *r);      /* memory.c */
void reference_plan_memories(Reference *r);
/* combiners.c: for a reduction or a scan. Returns false if its region has an op that is not followed. */
bool bound_combiner(Reference *r, AxisSplit split, bool is_reversed);
