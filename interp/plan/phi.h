/* Where control flow meets, each value needs one slot whose varying bits suit every way in. A way in that is
 * seen late may widen the varying bits; the kernel is then lowered again, until nothing widens. */
#pragma once

#include "interp/plan/planner.h"

struct Phi {
    const IrType *type;
    IrValueList values; /* in the first of a group: those that the group was opened for */
    VaryingBits varying;
    bool is_structured;
    int provenance;
    Term term;    /* in this pass */
    bool is_used; /* in this pass, so it is too late to change */
};

/* The phis for `values`, with new slots. */
Phi *phi_open(Planner *p, IrValueList values);
Phi phi_of_scalar(Planner *p, Element element);
/* Moves all the values at once. With `ends_scope`, those made in the current scope are dead afterwards. */
void phi_pass(Planner *p, Phi *phis, IrValueList values, bool ends_scope);
void phi_bind(Planner *p, Phi *phis, IrValueList values);

static inline int join_provenances(int a, int b) {
    return a == PROVENANCE_NONE || a == b ? b : b == PROVENANCE_NONE ? a : PROVENANCE_UNKNOWN;
}
