/* Some loads are lowered later than they stand, at the one op that they serve, which may then do without
 * them. They never pass a write. A store may likewise wait for the next, past no other access. */
#pragma once

#include "interp/plan/planner.h"

enum { LEAST_TILE_LANES = 1024 /* a smaller factor is made as quickly as it is found */ };

/* The loads and other ops that serve one factor of a dot alone. */
typedef struct {
    IrOpList ops;       /* the last comes first */
    IrValueList inputs; /* but for those that are the same in every program */
} FactorSlice;

void plan_find_deferred(Planner *p);
/* It is in such a slice, on the way from a load to a store that alone uses it, or first in a pair. */
bool plan_is_deferred(const Planner *p, const IrOp *op);
/* The store that may write the elements between those of `second`; or NULL. */
const IrOp *plan_first_of_pair(const Planner *p, const IrOp *second);
/* For the current dot; 0 is the left side. It may be empty. */
FactorSlice plan_factor_slice(const Planner *p, unsigned side);
