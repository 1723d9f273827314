/* Where control flow meets, each value needs one slot whose layout suits every way in. A way in that is seen
 * late may widen the layout; the kernel is then lowered again, until nothing widens. */
#pragma once

#include "interp/plan/planner.h"

struct Merge {
    const IrType *type;
    IrValueList values; /* in the first of a group: those that the group was opened for */
    Layout layout;
    bool is_structured;
    int origin;
    Term term;    /* in this pass */
    bool is_used; /* in this pass, so it is too late to change */
};

/* The merges for `values`, with new slots. */
Merge *open_merges(Planner *p, IrValueList values);
Merge scalar_merge(Planner *p, Element element);
/* Moves all the values at once. With `ends_scope`, those made in the current scope are dead afterwards. */
void pass_values(Planner *p, Merge *merges, IrValueList values, bool ends_scope);
void bind_merges(Planner *p, Merge *merges, IrValueList values);

static inline int join_origins(int a, int b) {
    return a == ORIGIN_NONE || a == b ? b : b == ORIGIN_NONE ? a : ORIGIN_UNKNOWN;
}
