#include "interp/run/waiters.h"

#include <stdlib.h>

enum { MANY_WAITERS = 32 };

static Frame **bucket_of(const Waiters *waiters, uint64_t address) {
    return &waiters->buckets[hash_bytes(0, &address, sizeof address) & (waiters->size - 1)];
}

void waiters_make_room(Waiters *waiters, Frame *parked, uint64_t count) {
    if (count < MAX(waiters->size, (size_t)MANY_WAITERS) || !plan_uses(parked->run->plan, FAST_ORDER))
        return;
    size_t size = MANY_WAITERS;
    while (size < 2 * count)
        size *= 2;
    Frame **buckets = (Frame **)calloc(size, sizeof *buckets);
    if (!buckets)
        return;
    waiters_free(waiters);
    waiters->buckets = buckets;
    waiters->size = size;
    parked->run->cues.are_wanted = true;
    for (Frame *frame = parked; frame; frame = frame->queued) {
        frame->waiter_link = NULL;
        waiters_add(waiters, frame);
    }
}

void waiters_add(Waiters *waiters, Frame *frame) {
    if (!waiters->buckets || frame->status != PROGRAM_PARKED)
        return;
    frame->waiter_link = bucket_of(waiters, frame->polled);
    frame->next_waiter = *frame->waiter_link;
    if (frame->next_waiter)
        frame->next_waiter->waiter_link = &frame->next_waiter;
    *frame->waiter_link = frame;
}

void waiters_remove(Frame *frame) {
    if (!frame->waiter_link)
        return;
    *frame->waiter_link = frame->next_waiter;
    if (frame->next_waiter)
        frame->next_waiter->waiter_link = frame->waiter_link;
    frame->waiter_link = NULL;
}

Frame *waiters_next_cued(Waiters *waiters, const Cues *cues) {
    const uint64_t count = waiters->buckets ? cues->count : 0;
    waiters->cues_heard = MIN(MAX(waiters->cues_heard, count - MIN(count, (uint64_t)CUES)), count);
    for (; waiters->cues_heard < count; waiters->cues_heard++) {
        const uint64_t address = cues->addresses[waiters->cues_heard % CUES];
        for (Frame *frame = *bucket_of(waiters, address); frame; frame = frame->next_waiter)
            if (frame->polled == address)
                return frame;
    }
    return NULL;
}

void waiters_free(Waiters *waiters) { free((void *)waiters->buckets); }
