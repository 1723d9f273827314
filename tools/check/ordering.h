/* Which accesses of different programs are ordered by a release and an acquire.
 *
 * Every release has a time. The releases at one address form a chain, and whoever acquires there learns of
 * all of them so far, and of all that their programs knew. Knowledge is thus a time for each chain. */
#pragma once

#include "support/table.h"

typedef struct {
    uint32_t chain, time;
} Heard;

typedef struct {
    LIST(Heard) chains;
    uint32_t floor; /* every release up to this time counts as known, which keeps the list short */
} Knowledge;

/* The value that an atomic read, as a place in its chain's history. The chain is NULL if there is none. */
typedef struct {
    const struct Chain *chain;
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
} Page;

/* A program, as far as ordering goes. */
typedef struct {
    uint64_t number;
    Knowledge knowledge;
    uint32_t last_release;
    /* The phase moves on at each barrier, and whenever all lanes have exchanged what they read. */
    uint32_t phase, phase_of_barrier;
    uint32_t *latest; /* by site: the record that is still open, or 0 */
    LIST(uint32_t) unreleased;
    struct {
        uint64_t address;
        uint32_t chain; /* 0 if it holds none */
    } lock;
} Actor;

typedef struct {
    uint32_t chain, next; /* the time of the same program's next release, or 0 */
} Release;

typedef struct {
    Arena *arena;
    uint32_t site_count;
    bool has_releases;
    LIST(Page) pages;
    uint32_t record_count;
    LIST(Release) releases; /* by time, less 1 */
    Table chains;
} Ordering;

void actor_start(Ordering *ordering, Actor *actor, uint64_t number);
static inline void actor_finish_reads(Actor *actor) { actor->phase++; }
static inline void actor_pass_barrier(Actor *actor) { actor->phase_of_barrier = ++actor->phase; }
void actor_acquire(Ordering *ordering, Actor *actor, uint64_t address);
void actor_release(Ordering *ordering, Actor *actor, uint64_t address);

/* Programs that cannot tell who held a lock before them could have taken it in any order. Such a lock orders
 * nothing; it only keeps apart the accesses that are made under it. A second lock orders as usual. */
void actor_lock(Ordering *ordering, Actor *actor, uint64_t address);
void actor_unlock(Ordering *ordering, Actor *actor);
bool is_under_same_lock(const Ordering *ordering, Record record, const Actor *actor);

/* A program that only compares what it polls would have done the same with any value that compares alike, and
 * another schedule would have given it the first of those. So it learns only what was released by then. */
Poll note_value(Ordering *ordering, uint64_t address, int64_t value);
typedef bool ValueTest(const void *context, int64_t value);
void actor_acquire_earliest(Ordering *ordering, Actor *actor, Poll poll, ValueTest *test,
                            const void *context);

/* Never 0. */
uint32_t record_access(Ordering *ordering, Actor *actor, uint32_t site);
Record find_record(const Ordering *ordering, uint32_t number);
/* Whether another program's accesses happen before whatever the actor does next. */
bool is_ordered_before(const Ordering *ordering, Record record, const Actor *actor);
