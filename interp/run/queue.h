/* Which thread starts which programs. */
#pragma once

#include "interp/run/frame.h"

enum { MAX_THREADS = 256, MAX_HEADS = 2 * MAX_THREADS, LEAST_PACKS_PER_THREAD = 2 };

typedef enum {
    QUEUE_NEIGHBOURS, /* runs of programs, in their order */
    QUEUE_RANGES,     /* likewise, but thread i starts on the ith part of the grid */
    QUEUE_IN_TURN,    /* thread i has every nth run of `turn` programs, from the ith */
    QUEUE_COLUMNS     /* a few places along x, in every row of the grid */
} QueueOrder;

typedef struct {
    _Alignas(64) _Atomic uint64_t next;
    uint64_t end;
} QueueHead;

typedef struct {
    QueueOrder order;
    unsigned threads, head_count;
    uint32_t pack; /* claims are multiples of this */
    uint32_t turn;
    bool keeps_turns; /* a thread that is done takes no other's programs */
    uint32_t row;     /* its length */
    uint64_t first, end;
    QueueHead *heads;
} Queue;

/* The programs that one thread has claimed, and has yet to start. */
typedef struct {
    uint64_t next, end;
    unsigned thread, heads_tried;
    bool has_whole_team; /* OpenMP has granted every thread */
    uint64_t corner;     /* the first of its columns in the present row */
} Share;

/* `heads` is room for MAX_HEADS. */
Queue queue_create(const Plan *plan, const LaunchParams *params, QueueHead *heads);
/* Whether the share has a program before `end`, once it has claimed more if need be. */
bool queue_fill(const Queue *queue, Share *share, uint64_t end);
/* The part of the launch that has started, as one thread sees it. */
double queue_progress(const Queue *queue, const Share *share);

/* threads.c */
unsigned plan_threads_for(const Plan *plan, const LaunchParams *params, uint64_t programs);
