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
    Rule *rule, *in_pieces; /* the second may be NULL */
    Dims dims;
    size_t operand_bytes; /* of scratch */
    SlotId result;
    View operands[3];
    int64_t factor;      /* of the second operand of a sum; where a range starts; a predicate; and so on */
    int64_t least, most; /* of the result's type */
    BoxMask full;
};

/* Whether values from `low` to `high` are still small once multiplied. */
static inline bool stays_small(int64_t low, int64_t high, int64_t factor) {
    int64_t product;
    return !__builtin_mul_overflow(MAX(MAX(-low, high), 1), factor, &product) && is_small(product);
}

static inline int64_t guard_scalar(const RuleInput *work, unsigned index) {
    return scalar_in(work->frame, work->guard->operands[index].slot);
}

/* The factor of a division says how its second operand gives the divisor. */
enum { DIVISOR_ITSELF, DIVISOR_AS_SHIFT, DIVISOR_AS_LOW_BITS };

/* Not positive if the op is no plain division. */
static inline int64_t guard_divisor(const RuleInput *work) {
    const int64_t operand = guard_scalar(work, 1);
    if (operand < 0 || !is_small(operand))
        return 0;
    if (work->guard->factor == DIVISOR_AS_SHIFT)
        return operand < 32 ? (int64_t)1 << operand : 0;
    if (work->guard->factor == DIVISOR_AS_LOW_BITS)
        return is_power_of_two((uint64_t)operand + 1) ? operand + 1 : 0;
    return operand;
}

/* rules.c */
Rule guard_range, guard_program_ids, guard_copy, guard_copy_unsigned, guard_add, guard_multiply, guard_shift,
    guard_divide, guard_remainder, guard_extreme, guard_select, guard_compare, guard_copy_box, guard_and,
    guard_or, guard_xor;
/* piece_rules.c */
Rule pieces_copy, pieces_copy_unsigned, pieces_add, pieces_multiply, pieces_shift, pieces_divide,
    pieces_remainder, pieces_extreme, pieces_select, pieces_compare, pieces_logic;

Execute guard_run;
/* strided.c. Each tries a shortcut before the rule of that name, for operands whose views are short. */
Execute guard_run_short_copy, guard_run_short_add, guard_run_short_multiply, guard_run_short_compare,
    guard_run_short_and;
