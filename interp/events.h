/* What an observer hears of a launch. A plan has events only if its settings ask for them. */
#pragma once

#include "interp/interp.h"
#include "interp/varying.h"

typedef enum {
    EVENT_START, /* of a program; the first of each frame is followed by the ops that all programs share */
    EVENT_BEFORE_OP, /* also of a branch, a loop, or a terminator with a condition */
    EVENT_ACCESS,    /* between the two, once the addresses are known and before memory is touched */
    EVENT_AFTER_OP,  /* not of control flow. A reduction is one op: those in its region have no events */
    EVENT_PASS,      /* control flow gives the values `to` those of `from`, all at once */
    EVENT_FAULT,     /* a bug that the program can survive, if the observer lets it */
    EVENT_FINISH
} EventKind;

/* Neighbouring elements of a block that are neighbours in memory too. */
typedef struct {
    uint64_t address;
    uint32_t index, count;
} MemoryRun;

/* Elements that are `step` bytes apart in memory, upwards. */
typedef struct {
    uint64_t address, step;
    uint32_t count;
} MemoryStretch;

/* Whether the op's EVENT_BEFORE_OP is where a value decides something: in control flow, or an assertion. */
static inline bool event_op_decides(const IrOp *op) {
    return ir_family(op) == IR_CONTROL || op->code == IR_ASSERT;
}

struct Event {
    EventKind kind;
    const IrOp *op; /* NULL at the start and the finish */
    uint64_t number;
    const uint32_t *program;
    void **state; /* the observer's own, for the frame that runs this program. It starts as NULL */

    /* A pass. For a loop's counter, `from` is empty. Only `to` can be read, and only if `has_arrived`. */
    IrValueList from, to;
    bool has_arrived;
    /* A fault, or an access with lanes that are out of bounds; those are left out of it. */
    const Diagnostic *fault;
    uint32_t fault_index; /* the first element at fault */
    const AccessSite *site;

    /* The interpreter's own */
    struct Frame *frame;
    const struct Access *access;
    const struct Reach *reach;
};

/* A value as it is stored: varying_lane_of_index(varying, i) holds element i. */
typedef struct {
    const void *lanes;
    VaryingBits varying;
    unsigned bytes;
} Stored;

/* The plan that was launched, or that of its packs. A pack that does not finish runs again one by one. */
const Plan *event_plan(const Event *event);

/* These read the op's operands, its results once it has run, and its ir_named_inputs. If the plan does
 * without FAST_REUSE and FAST_FUSION, they read any value that the program has made. */
Stored event_value(const Event *event, const IrValue *value);
int64_t event_lane(const Event *event, const IrValue *value, uint32_t index);
/* All the value's elements. They are put in `scratch`, a padded block, unless they are stored that way. */
const void *event_lanes(const Event *event, const IrValue *value, void *scratch);
/* Replaces the elements of a result of the op that has just run with a padded block of them. Where the plan
 * stores several as one, the first counts. */
void event_overwrite(const Event *event, const IrValue *result, const void *lanes);
/* Whether an integer value is structured, which it is only while no arithmetic on it wraps. */
bool event_is_exact(const Event *event, const IrValue *value);
/* Of an integer value, as signed numbers. They need not be tight. */
Bounds event_bounds(const Event *event, const IrValue *value);
/* What a block pointer or a descriptor holds. */
const Window *event_window(const Event *event, const IrValue *value);

/* These are for an access. */
typedef void RunVisitor(void *context, MemoryRun run);
void event_each_run(const Event *event, RunVisitor *visit, void *context);
/* The same addresses in as few stretches as it can, in any order. Fails if they are scattered. */
typedef void StretchVisitor(void *context, MemoryStretch stretch);
bool event_each_stretch(const Event *event, StretchVisitor *visit, void *context);
/* False may also mean that it does not know. */
bool event_is_unmasked(const Event *event);
/* -1 for each element that is not masked off, or NULL if none is. */
const int32_t *event_mask(const Event *event, int32_t *scratch);
/* The address of every element, masked or not. */
const uint64_t *event_addresses(const Event *event, uint64_t *scratch);
