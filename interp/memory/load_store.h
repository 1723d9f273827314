/* What copies and pairs need of loads and stores. */
#pragma once

#include "interp/memory/access.h"

typedef struct {
    Access access;
    SlotId out;
    View other;
    SlotId nan; /* replaces `other` for a descriptor that says so */
} Load;

typedef struct {
    Access access;
    View values;
    bool is_aimed;
} Store;

/* Both emit the planner's current op. */
const Load *plan_load(Planner *p);
const Store *plan_store(Planner *p, const IrValue *values);

void access_load_reach(Frame *frame, const Load *load, const Reach *reach, void *lanes);
bool access_is_like_lanes(const Access *access, const Affine *affine);
/* Whether the store covers `range` with its lanes in order. */
bool access_stores_like_lanes(Frame *frame, const Access *access, AddressRange *range);

/* copy.c: for a store whose values come from a deferred load */
void lower_copy(Planner *p, const IrValue *values);
/* store_pairs.c: for the second store of a pair */
void lower_store_pair(Planner *p, const IrOp *first);
