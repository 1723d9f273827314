/* What the search for races knows of a launch's buffers and memory ops. */
#pragma once

#include "support/range_map.h"
#include "tools/check/checker.h"

typedef enum { WRITES, EARLIER_WRITES, READS, EARLIER_READS, UPDATES, EARLIER_UPDATES, PLANES } Plane;

/* Buffers that overlap share one. */
typedef struct {
    char *start;
    size_t bytes;
    uint32_t head; /* the first of them */
    RangeMap planes[PLANES];
    unsigned unit; /* the bytes of one place */
    bool is_written, is_acquired, is_polled, has_local_atomics;
    bool has_one_chain; /* for all its addresses, as large blocks of atomics synchronize through it */
} AccessHistory;

typedef struct {
    Plane plane;
    bool is_atomic, acquires, releases;
    bool is_flag;  /* a plain store that signals; see sync.c */
    bool is_local; /* it is atomic only within its program */
    bool polls;    /* it acquires a scalar, changes nothing, and its result is only compared */
    bool locks;    /* it spins until it has turned 0 into 1, and the order of those that do cannot matter */
} SyncKind;

struct Conflicts {
    Ordering ordering;
    AccessHistory **histories; /* by buffer */
    SyncKind *syncs;           /* by site */
    bool has_weak_atomics, asks_about_replication;
    bool signals_by_flags; /* which order only the accesses that pass by a multiprocessor's own cache */
    Table answers;         /* of the compiled code, by two sites and a question */
};

/* sync.c: acquires and releases as the present atomic does */
void checker_synchronize(Checker *checker);
/* Whether signals of the kernel's sort order this site's accesses. */
bool checker_heeds_signals(const Checker *checker, const AccessSite *site);
/* Points to the atomics that look meant to order programs, but are too weak to. */
void checker_note_weak_signals(const Checker *checker, Diagnostic *finding);
