/* Error bounds. Beside each element of each value runs a bound on how far a right GPU's may be from it. It is
 * 0 while both must compute the same bits, and infinite where nothing can be said. docs/diff-method.md has
 * the rules. */
#pragma once

#include "session/tensor.h"
#include "tools/diff/judge.h"
#include "tools/diff/rules.h"
#include "tools/observe/shadows.h"
#include "tools/observe/snapshot.h"
#include "tools/observe/write_log.h"

typedef struct {
    Shadows bounds;
    bool has_diverged; /* a branch could have gone the other way */
    uint64_t event_count;
} BoundedProgram;

/* An element's allowance may be cut to what the samples did to it, or to the worst that they did in its
 * tensor. */
typedef enum { NOT_NARROWED, NARROWED_BY_TENSOR, NARROWED_BY_ELEMENT } Narrowing;

typedef struct {
    Element element;
    bool is_unsigned, is_written;
    bool is_unstable;        /* some write could have gone anywhere in it */
    uint64_t unstable_in;    /* the last program with such a write */
    bool has_unknown_writes; /* a program that diverged may have written more of it */
    bool depends_on_order;   /* of programs, as other schedules have shown */
    double *bounds;          /* by element; NULL while all are 0 */
    double *shared_bounds;   /* the leader's alone: what `bounds` becomes once any thread needs it */

    double *sampled, widest_reach; /* by element, and of them all */
    Narrowing narrowing;
    double typical_size; /* of its inexact elements */
} Memory;

typedef struct {
    Diagnostic first;
    uint64_t count;
    uint64_t program, time; /* of the first */
} Warning;

typedef struct Schedule Schedule;

/* How another run of the launch departs from the reference, whose own is all zeros. */
typedef struct {
    uint32_t sample;          /* from 1, if ops make their errors */
    const Schedule *schedule; /* NULL for the usual order of programs */
    bool trusts_atomics;      /* what they return in this order counts as exact */
    uint64_t event_limit;     /* of the launch, which then counts as endless */
    uint64_t calm_after;      /* so many events, a program's ops make no more errors */
} Variation;

struct Reference {
    Observer base;
    const Options *options;
    Variation variation;
    unsigned threads; /* for loops over memory */
    bool has_atomics;
    Reference *leader, *next_helper; /* of the threads that share the grid */
    LIST(Warning) warnings;

    bool *feeds_sum;   /* by value id: a product here may be fused into an addition */
    bool *is_used;     /* likewise by id */
    bool *is_shared;   /* likewise: it has several uses */
    bool *shows_order; /* likewise: the results could tell if its elements changed places */
    uint32_t most_lanes;
    double *zeros;    /* that many */
    Memory *memories; /* by buffer */
    WriteLog writes;

    uint64_t event_count, longest_program; /* in events */
    uint64_t noise;                        /* seeds a sample's errors */

    /* What other runs have shown. A sample has the last two for itself. */
    bool has_tried_schedules, knows_orders;
    uint32_t samples_tried, samples_taken;
    bool has_calmed;          /* some loop went on until its errors stopped */
    const IrOp *unbounded_op; /* the first that has no bound even for exact operands */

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
/* The greatest of a value's bounds. */
double bound_largest(const Reference *r, const IrValue *value);

/* runs.c: runs the launch again, and leaves that in its buffers. `*other` is NULL if it faults or never ends,
 * which is no failure. */
bool reference_vary(const Reference *reference, Launch *launch, Variation variation, Reference **other,
                    Diagnostic *error);

/* schedules.c */
/* Mends the bounds of memory by what other orders of the programs do. */
bool reference_try_schedules(Reference *r, Launch *launch, Diagnostic *error);
uint32_t reference_yielding_programs(const Schedule *schedule);
/* After an IR_PROGRAM_ID. */
void reference_trade_places(Reference *r);

/* samples.c */
/* Turns the bounds of a result whose operands have none into errors in its value, if they are finite. */
void reference_disturb(Reference *r, const IrValue *result);
/* Tries one more, and adds how far it went to each memory's `sampled`. */
bool reference_take_sample(Reference *r, Launch *launch, Diagnostic *error);

/* judge.c */
/* An element's bound, before samples narrow it. */
double reference_worst_case(const Reference *reference, uint32_t buffer, size_t byte);
/* The allowance that an element's own samples give it. */
double reference_own_allowance(const Reference *reference, const Memory *memory, size_t place,
                               double expected);
/* How far rounding usually takes an element, whatever the kernel. */
double reference_usual_error(const Memory *memory, double expected);

/* memory.c: zeros, one for each element of the buffer, from calloc. */
double *reference_allocate_bounds(const Reference *r, uint32_t buffer);

/* Each sets the bounds of the current op's results. */
void bound_elementwise(Reference *r); /* elementwise.c */
void bound_function(Reference *r);    /* functions.c: libdevice and inline PTX */
void bound_dot(Reference *r);         /* products.c */
void bound_along_axis(Reference *r);  /* reductions.c */
void bound_access(Reference *r);      /* memory.c */
void reference_plan_memories(Reference *r);
/* combiners.c: for a reduction or a scan. Returns false if its region has an op that is not followed. */
bool bound_combiner(Reference *r, AxisSplit split, bool is_reversed);
