/* An instruction that tries an op on structured values. If that works, it jumps over the op's dense code. */
#pragma once

#include "interp/structure/structure.h"

typedef struct Guard Guard;

/* The rule's operands and result, and room for the tables of each operand. */
typedef struct {
    Frame *frame;
    const Guard *guard;
    const Dims *dims;
    Structure *result;
} RuleInput;

typedef bool Rule(const RuleInput *work);

struct Guard {
    Rule *rule;
    Dims dims;
    size_t table_bytes;
    SlotId result;
    View operands[3];
    int64_t factor;      /* of the second operand of a sum; where a range starts; a predicate */
    int64_t least, most; /* of the result's type */
    BoxMask full;
};

/* Whether values from `low` to `high` are still small once multiplied. */
static inline bool stays_small(int64_t low, int64_t high, int64_t factor) {
    int64_t product;
    return !__builtin_mul_overflow(MAX(MAX(-low, high), 1), factor, &product) && is_small(product);
}

Execute guard_run;
/* strided.c. Each tries a shortcut before the rule of that name, for operands whose views are short. */
Execute guard_run_short_copy, guard_run_short_add, guard_run_short_multiply, guard_run_short_compare,
    guard_run_short_and;
