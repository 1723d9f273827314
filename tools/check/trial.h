/* A trial tries to clear a launch on all cores. If it cannot, memory is put back and a slower way starts
 * again, the last of which is one thread with every event. So every report is that one's. */
#pragma once

#include "tools/check/conflicts.h"

enum { CHUNK_BYTES = 4096 };

/* The memory of one history that is written. A chunk is saved before the first write to it. */
typedef struct {
    char *start, *saved;
    size_t bytes, chunks;
    _Atomic uint64_t *visitors; /* by chunk: a bit for each worker */
    atomic_uchar *states;
    uint64_t *patterns; /* of the chunks that hold one word over and over, and so need no copy */
} TrialMemory;

struct Trial {
    Launch *launch;
    unsigned count;        /* of workers */
    TrialMemory *memories; /* by the buffer that heads a history */
    char *room;            /* for all that they save */
    size_t room_bytes;
    int64_t free_bytes; /* that each worker may save without earning them */
};

static inline size_t trial_chunk_bytes(const TrialMemory *memory, size_t chunk) {
    return MIN(memory->bytes - chunk * CHUNK_BYTES, (size_t)CHUNK_BYTES);
}

/* trial_memory.c */

/* For the histories that `checker` has. Even one that fails, for want of memory, must be closed. */
bool trial_open(Trial *trial, const Checker *checker, unsigned count);
/* Whether `is_safe` holds for each chunk that is written and that several workers have touched. */
typedef bool ChunkTest(const void *context, uint32_t history, size_t chunk, uint64_t visitors);
bool trial_are_workers_apart(const Trial *trial, ChunkTest *is_safe, const void *context);
/* If it is undecided, this puts memory back. */
void trial_close(Trial *trial, TrialOutcome outcome);

/* What becomes of a trial whose launch has failed. */
static inline TrialOutcome trial_outcome_of(const Diagnostic *error) {
    return error->severity == SEVERITY_INTERRUPTED || same_text(error->kind, "timeout") ? TRIAL_STOPPED
                                                                                        : TRIAL_UNDECIDED;
}

/* trial.c: runs the launch with an observer for each worker. It is clean so far if nothing was said. */
TrialOutcome trial_launch(const Trial *trial, const Plan *plan, LaunchParams params,
                          bool (*hear)(void *, const Event *), void *const *observers, Diagnostic *error);

/* screen.c */
TrialOutcome screen_run(Launch *launch, const Plan *full, const LaunchParams *params, Diagnostic *error);
