/* Block pointers and descriptors: a tensor in memory, and the place of a block within it. */
#pragma once

#include "interp/structure/structure.h"

/* The lanes of such a value's slot hold a Window. */
#define WINDOW_BITS ((VaryingBits)31)
_Static_assert(sizeof(Window) <= (WINDOW_BITS + 1) * sizeof(int64_t), "a window must fit in its slot");

enum { PAD_WITH_NAN = 2 }; /* a value of the attribute `padding` */

/* How one op places a window's block. */
typedef struct {
    const IrType *type;
    SlotId window;
    SlotList offsets;      /* of a descriptor; the first is a vector if `has_rows` */
    bool has_rows;         /* a gather or a scatter */
    bool spills;           /* past the end of each row */
    unsigned checked_axes; /* where what lies outside the tensor is masked off */
} WindowUse;

/* The block of the planner's current op, which has `type`. */
const WindowUse *plan_window_use(Planner *p, const IrType *type);
bool window_pads_with_nan(const Frame *frame, const WindowUse *use);
/* Over the axes that are longer than 1. Fails for rows, and where the numbers are absurdly large. */
bool window_describe(Frame *frame, const WindowUse *use, Affine *addresses, BoxMask *mask);
void window_spell_out(Frame *frame, const WindowUse *use, uint64_t *addresses, int32_t *mask);
