/* Which accesses of different programs are ordered by a release and an acquire.
 *
 * Every release has a time. The releases at one address form a chain, and whoever acquires there learns of
 * all of them so far, and of all that their programs knew. A vector clock is thus a time for each chain. */
#pragma once

#include "support/table.h"

typedef struct {
    uint32_t chain, time;
} ClockEntry;

typedef struct {
    LIST(ClockEntry) chains;
    uint32_t floor; /* every release up to this time counts as known, which keeps the list short */
} VectorClock;

/* The value that an atomic read, as a place in its chain's history. The chain is NULL if there is none. */
typedef struct {
    const struct ReleaseChain *chain;
    uint32_t state;
} Poll;

/* The accesses of one op by one program, between two barriers or releases. */
typedef struct {
    uint64_t program : 47, is_locked : 1, site : 16;
    uint32_t phase;   /* the program's, at the time */
    uint32_t release; /* the time of the program's next one, or 0 */
} Record;

/* If `period` is not 0, only that many records are kept, and each repeat of them adds the steps. */
typedef struct {
    Record *records;
    uint32_t period, program_step, phase_step;
} RecordPage;

/* A program, as far as ordering goes. */
typedef struct {
    uint64_t number;
    VectorClock clock;
    uint32_t last_release;
    /* The phase moves on at each barrier, and whenever all lanes have exchanged what they read. */
    uint32_t phase, phase_of_barrier;
    uint32_t *latest; /* by site: the record that is still open, or 0 */
    LIST(uint32_t) unreleased;
    struct {
        uint64_t address;
        uint32_t chain; /* 0 if it holds none */
    } lock;
} ProgramClock;

typedef struct {
    uint32_t chain, next; /* the time of the same program's next release, or 0 */
} Release;

typedef struct {
    Arena *arena;
    uint32_t site_count;
    bool has_releases;
    LIST(RecordPage) pages;
    uint32_t record_count;
    LIST(Release) releases; /* by time, less 1 */
    Table chains;
} Ordering;

void ordering_start(Ordering *ordering, ProgramClock *actor, uint64_t number);
static inline void ordering_finish_reads(ProgramClock *actor) { actor->phase++; }
static inline void ordering_pass_barrier(ProgramClock *actor) { actor->phase_of_barrier = ++actor->phase; }
void ordering_acquire(Ordering *ordering, ProgramClock *actor, uint64_t address);
void ordering_release(Ordering *ordering, ProgramClock *actor, uint64_t address);

/* Programs that cannot tell who held a lock before them could have taken it in any order. Such a lock orders
 * nothing; it only keeps apart the accesses that are made under it. A second lock orders as usual. */
void ordering_lock(Ordering *ordering, ProgramClock *actor, uint64_t address);
void ordering_unlock(Ordering *ordering, ProgramClock *actor);
bool ordering_is_under_same_lock(const Ordering *ordering, Record record, const ProgramClock *actor);

/* A program that only compares what it polls would have done the same with any value that compares alike, and
 * another schedule would have given it the first of those. So it learns only what was released by then. */
Poll ordering_note_value(Ordering *ordering, uint64_t address, int64_t value);
typedef bool ValueTest(const void *context, int64_t value);
void ordering_acquire_earliest(Ordering *ordering, ProgramClock *actor, Poll poll, ValueTest *test,
                               const void *context);

/* Never 0. */
uint32_t ordering_record_access(Ordering *ordering, ProgramClock *actor, uint32_t site);
Record ordering_find_record(const Ordering *ordering, uint32_t number);
/* Whether another program's accesses happen before whatever the program does next. */
bool ordering_is_ordered_before(const Ordering *ordering, Record record, const ProgramClock *actor);
