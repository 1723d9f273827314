/* What a screening looks at. See screen.c. */
#pragma once

#include "tools/check/checker.h"

/* Of the op that makes a value */
enum {
    LOOK_FOR_WRAP = 1 << 0,
    LOOK_AT_DIVISOR = 1 << 1,
    LOOK_FOR_NAN_BITS = 1 << 2, /* an integer that is made of a NaN's bits is still tainted */
    LOOK_FOR_FILLER = 1 << 3,
    LOOK_AS_USUAL = 1 << 4 /* with the checker's own code, which is quick enough */
};

unsigned screen_looks_at(const IrOp *op);
/* For PlanSettings: what is looked at, and whatever a masked-off lane may reach. */
const bool *screen_choose_heard(IrModule *module, const IrFunction *kernel);
/* After an op has run: whether those looks rule out that it has made a taint. */
bool screen_clears_op(const Checker *checker, const Event *event, unsigned looks);
