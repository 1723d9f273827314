/* A plan: flat instructions with jumps, over slots at fixed places in a program's frame. */
#pragma once

#include "interp/interp.h"
#include "interp/varying.h"

typedef struct Frame Frame;
typedef uint32_t SlotId;
typedef LIST(SlotId) SlotList;

/* A slot holds dense lanes. One with dims starts with a Structure, which may stand in for them. */
typedef struct {
    uint32_t lanes, bytes;
    Dims dims;
    const void *constant; /* its padded lanes, if they never change */
    bool may_borrow;      /* a load may point its lanes at the user's memory */
    bool may_be_pieces;   /* its Structure has room for them */
    bool is_read;
    uint32_t first_moment, last_moment; /* of its Lifetime */
    size_t structure_offset, lanes_offset;
} Slot;

/* A block value: the slot that holds it, and the index bits that the slot's lanes run over. */
typedef struct {
    SlotId slot;
    VaryingBits varying;
} Term;

typedef struct {
    Term term;
    int provenance;
} Binding;

typedef struct Instruction Instruction;
/* Returns false if the program cannot go on now; the frame's status says why. */
typedef bool Execute(Frame *frame, const Instruction *instruction);

struct Instruction {
    Execute *execute;
    const void *detail;
    const IrOp *op;
    uint32_t target;    /* of a jump */
    SlotList borrowers; /* of a write: the live slots whose lanes may be the user's memory */
};

enum { MOST_PACKED_PROGRAMS = 64 };

struct Plan {
    const IrFunction *kernel;
    PlanSettings settings;
    Cpu cpu;
    LIST(Instruction) code;
    uint32_t program_start; /* what comes before is the same in every program, so a frame runs it once */
    LIST(Slot) slots;       /* the first are the kernel's arguments */
    AccessSites sites;
    const Binding *bindings; /* by value id */
    uint32_t value_count, tile_sites;
    _Atomic uint64_t *sites_that_paid; /* see run/tile_cache.c. It is all that a launch changes here */
    size_t frame_bytes, scratch_bytes;
    uint64_t lane_work; /* a rough cost of one program; huge if it has loops */
    bool has_atomics, atomics_need_locks, prints;
    bool may_wait;               /* it has a loop with no counter */
    uint32_t programs_per_frame; /* more than 1 in a packed plan, where they are the outermost axis of every
                                    value */
    IrOpList updates;   /* of a packed plan: its last stores, which may overwrite what it has loaded */
    const Plan *packed; /* or NULL */
};

static inline bool plan_uses(const Plan *plan, FastPath path) { return !(plan->settings.disabled & path); }
