/* A thread's parked programs, by the address that each polls. In a chain of waits, the next program is then
 * found without trying them all. */
#pragma once

#include "interp/run/frame.h"

typedef struct {
    Frame **buckets; /* NULL until many programs wait */
    size_t size;
    uint64_t cues_heard;
} Waiters;

/* Before a round of all `count` parked programs, the first of which is `parked`. */
void waiters_make_room(Waiters *waiters, Frame *parked, uint64_t count);
void waiters_add(Waiters *waiters, Frame *frame);
/* Also for a frame that is not among them. */
void waiters_remove(Frame *frame);
/* A program that polls an address that has just been written, or NULL. */
Frame *waiters_next_cued(Waiters *waiters, const Cues *cues);
void waiters_free(Waiters *waiters);
