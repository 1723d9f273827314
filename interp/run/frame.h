/* A program's state is a frame: plain data, so the program can be parked and resumed anywhere. */
#pragma once

#include "interp/events.h"
#include "interp/plan/plan.h"

#include <stdatomic.h>

typedef enum {
    PROGRAM_FINISHED,
    PROGRAM_PARKED,
    PROGRAM_FAULTED,
    PROGRAM_STOPPED /* the launch is over */
} ProgramStatus;

typedef struct {
    _Alignas(64) atomic_bool is_held;
} SpinLock;

enum { CUES = 32 };

/* The last few addresses that were written and that a program may be waiting on. See waiters.h. */
typedef struct {
    _Alignas(64) atomic_bool are_wanted;
    _Atomic uint64_t count, addresses[CUES];
} Cues;

typedef struct TileCache TileCache;
typedef struct TileClient TileClient;

/* See tile_cache.h. */
typedef struct {
    SpinLock lock;
    TileCache *cache;
    _Atomic uint64_t shared_sites, paying_sites; /* a bit for each */
} SharedTiles;

/* What the threads of one launch share. */
typedef struct {
    const Plan *plan;
    const LaunchParams *params;
    SpinLock *memory_locks;  /* NULL if no two threads can meet in an atomic */
    bool atomics_need_locks; /* in the plan or in its packs, which must not go two ways about one word */
    SpinLock outcome_lock;
    Outcome *outcome;
    _Atomic uint64_t end_program; /* a fault lowers this to its own program */
    Cues cues;
    SharedTiles tiles;
} Run;

enum { MEMORY_LOCKS = 256 };

/* Where an access went last, and how far that was from the time before. */
typedef struct {
    int64_t address, step;
} Track;

struct Frame {
    Run *run;
    const Cpu *cpu;
    const Slot *slots;
    struct Worker *worker;
    char *scratch; /* the worker's: it keeps nothing from one instruction to the next */
    char *memory;
    uint64_t number;
    uint32_t program[3];
    uint32_t next; /* instruction */
    ProgramStatus status;
    uint32_t iterations;      /* of loops since the program was last resumed */
    uint32_t idle_iterations; /* in a row that changed nothing */
    uint64_t last_iteration;  /* a hash of where that was, and of the values that it carried */
    bool has_written;         /* since then */
    bool has_progressed;      /* since it was last resumed */
    bool has_strayed;         /* out of bounds, since it last looked for a tile */
    const IrOp *parked_in;
    uint64_t polled; /* the address of its last atomic or volatile load */
    struct Frame *next_waiter, **waiter_link;
    void *observer, *observer_state;
    Prefetcher prefetcher;
    TileClient *tiles;
    Track *tracks;        /* by access site */
    struct Frame *queued; /* the next in a worker's list */
    void *lanes[];        /* by slot */
};

/* NULL if memory ran out. */
Frame *frame_create(Run *run);
void frame_destroy(Frame *frame);
void frame_start(Frame *frame, uint64_t number);
void frame_resume(Frame *frame);

/* Whether the launch wants this program to stop. Loops ask on every iteration. */
bool frame_should_stop(Frame *frame);
/* Likewise after long work, so it always reads the clock. */
bool frame_should_stop_now(Frame *frame);
/* Both take a diagnostic that lacks only its program. A fault ends the program, so it returns false. */
bool frame_fault(Frame *frame, Diagnostic *fault);
void frame_warn(Frame *frame, Diagnostic *warning);
/* For a fault or warning that the program could go on after. An observer decides; without one, it is as
 * above. */
bool frame_survive(Frame *frame, const IrOp *op, Diagnostic *fault, uint32_t index);
/* Returns false if the observer ends the launch. */
bool frame_tell(Frame *frame, Event *event);
void frame_name_program(const Frame *frame, Diagnostic *diagnostic);
/* Whether a warning here would be kept, which spares writing one for every program. */
bool frame_would_warn(Frame *frame, const Location *location);

static inline bool frame_halt(Frame *frame, ProgramStatus status) {
    frame->status = status;
    return false;
}

/* After a write. A cue that is lost only costs time. */
static inline void frame_cue(Frame *frame, uint64_t address) {
    Cues *cues = &frame->run->cues;
    if (!atomic_load_explicit(&cues->are_wanted, memory_order_relaxed))
        return;
    const uint64_t count = cues->count;
    cues->addresses[count % CUES] = address;
    cues->count = count + 1;
}

static inline void *own_lanes(const Frame *frame, SlotId slot) {
    return frame->memory + frame->slots[slot].lanes_offset;
}

void structure_spell_out(Frame *frame, SlotId slot);

/* The lanes of a slot that is read. */
static inline const void *dense_lanes(Frame *frame, SlotId slot) {
    if (frame->slots[slot].dims.rank)
        structure_spell_out(frame, slot);
    return frame->lanes[slot];
}

static inline int64_t scalar_in(const Frame *frame, SlotId slot) {
    return read_lane(frame->lanes[slot], 0, frame->slots[slot].bytes);
}

static inline void set_scalar(Frame *frame, SlotId slot, int64_t value) {
    frame->cpu->splat(frame->lanes[slot], frame->slots[slot].bytes, value);
}

/* Repeats the lanes of a short slot that was just written. */
static inline void pad_slot(Frame *frame, SlotId slot) {
    const Slot *info = &frame->slots[slot];
    if (info->lanes == 1)
        set_scalar(frame, slot, scalar_in(frame, slot));
    else
        pad_lanes(frame->lanes[slot], info->lanes, info->bytes);
}

/* Element `index` of a block. */
static inline int64_t term_lane(Frame *frame, Term term, uint32_t index) {
    return read_lane(dense_lanes(frame, term.slot), varying_lane_of_index(term.varying, index),
                     frame->slots[term.slot].bytes);
}

void spin_lock_wait(SpinLock *lock);
static inline void spin_lock(SpinLock *lock) {
    while (atomic_exchange_explicit(&lock->is_held, true, memory_order_acquire))
        spin_lock_wait(lock);
}
static inline void spin_unlock(SpinLock *lock) {
    atomic_store_explicit(&lock->is_held, false, memory_order_release);
}
