/* Gives each slot a place in the frame. Slots of one size whose lifetimes do not overlap share theirs, and
 * the most recently freed goes first, as it is the likeliest to be in cache. */
#include "interp/plan/planner.h"
#include "interp/structure/structure.h"

#include <stdlib.h>

#define MAX_FRAME_BYTES ((size_t)2 << 30)

enum {
    SKEW_BYTES = 3 * 64, /* keeps equal lanes of large slots out of one cache set */
    MAX_WRITES_WHILE_BORROWED = 16
};

/* A value that is live where a loop starts is live all through it. */
static void stretch_over_loops(Planner *p, Lifetime *lifetime) {
    /* Loops are listed as they end, so stretching over one can only bring in a later one. */
    EACH (loop, p->loops)
        if (lifetime->first < loop->first && lifetime->last >= loop->first)
            lifetime->last = MAX(lifetime->last, loop->last);
}

static void list_borrower(Planner *p, SlotId id) {
    Lifetime *lifetime = lifetime_of(p, id);
    uint32_t count = 0;
    /* Programs may write junk to a common place, so a value that is used again is not kept there. */
    if (lifetime->stored_at && lifetime->last > lifetime->stored_at) {
        p->plan->slots.items[id].may_borrow = false;
        return;
    }
    EACH (write, p->writes)
        count += write->moment > lifetime->first && write->moment <= lifetime->last;
    p->plan->slots.items[id].may_borrow = count <= MAX_WRITES_WHILE_BORROWED;
    EACH (write, p->writes)
        if (count <= MAX_WRITES_WHILE_BORROWED && write->moment > lifetime->first &&
            write->moment <= lifetime->last)
            PUSH(p->arena, p->plan->code.items[write->instruction].borrowers, id);
}

static SlotId home_of(const Planner *p, SlotId id) {
    while (lifetime_of(p, id)->home != id)
        id = lifetime_of(p, id)->home;
    return id;
}

typedef struct {
    uint64_t order; /* twice the moment, plus 1 for an end: a slot is free only after its last moment */
    SlotId slot;
} Change;

static int by_order(const void *a, const void *b) {
    const Change *left = a, *right = b;
    if (left->order != right->order)
        return left->order < right->order ? -1 : 1;
    return left->slot < right->slot ? -1 : 1;
}

typedef LIST(size_t) Pool;

/* Equal lanes, not only equal bytes: within a chain, that makes reuse go strip by strip. */
static Pool *pool_for(Planner *p, Table *pools, const Slot *slot) {
    const size_t key[] = {padded_lanes(slot->lanes), slot->bytes, structure_bytes(slot)};
    void **place = table_place(p->arena, pools, key, sizeof key);
    if (!*place)
        *place = NEW(p->arena, Pool);
    return *place;
}

static void place_slot(Planner *p, Slot *slot, Pool *pool) {
    size_t head = structure_bytes(slot);
    if (pool->count && plan_uses(p->plan, FAST_REUSE)) {
        slot->structure_offset = pool->items[--pool->count];
    } else {
        slot->structure_offset = p->plan->frame_bytes;
        p->plan->frame_bytes +=
            head + padded_lanes(slot->lanes) * slot->bytes + (slot->lanes > LANE_GROUP ? SKEW_BYTES : 0);
    }
    slot->lanes_offset = slot->structure_offset + head;
    if (p->plan->frame_bytes > MAX_FRAME_BYTES)
        arena_throw(p->arena, "limit", p->plan->kernel->location,
                    "one program's blocks need more than %zu MiB", MAX_FRAME_BYTES >> 20);
}

void plan_assign_storage(Planner *p) {
    Slot *slots = p->plan->slots.items;
    const uint32_t count = p->plan->slots.count;
    for (SlotId id = 0; id < count; id++) {
        if (lifetime_of(p, id)->first == UINT32_MAX)
            continue;
        slots[id].is_read = lifetime_of(p, id)->last > lifetime_of(p, id)->first || home_of(p, id) != id;
        plan_touch(p, home_of(p, id), lifetime_of(p, id)->first);
        plan_touch(p, home_of(p, id), lifetime_of(p, id)->last);
    }
    LIST(Change) changes = {0};
    for (SlotId id = 0; id < count; id++) {
        Lifetime *lifetime = lifetime_of(p, id);
        if (lifetime->home != id || lifetime->first == UINT32_MAX)
            continue;
        stretch_over_loops(p, lifetime);
        slots[id].first_moment = lifetime->first;
        slots[id].last_moment = lifetime->last;
        if (slots[id].may_borrow)
            list_borrower(p, id);
        PUSH(p->arena, changes, (Change){2 * (uint64_t)lifetime->first, id});
        PUSH(p->arena, changes, (Change){2 * (uint64_t)lifetime->last + 1, id});
    }
    if (changes.count)
        qsort(changes.items, changes.count, sizeof(Change), by_order);

    Table pools = {0};
    EACH (change, changes) {
        Slot *slot = &slots[change->slot];
        Pool *pool = pool_for(p, &pools, slot);
        if (change->order % 2)
            PUSH(p->arena, *pool, slot->structure_offset);
        else
            place_slot(p, slot, pool);
    }
    for (SlotId id = 0; id < count; id++)
        slots[id].lanes_offset = slots[home_of(p, id)].lanes_offset;
}
