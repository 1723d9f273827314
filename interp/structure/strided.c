/* Shortcuts of the commonest rules in structure_rules.c. */
#include "interp/structure/strided.h"

#include "interp/structure/guard.h"

/* Fails if the result would wrap. */
ALWAYS_INLINE bool give_strided(const Attempt *attempt, Structure *result, int64_t base, int64_t outer,
                                int64_t inner) {
    const uint32_t last = attempt->dims.rank - 1;
    const int64_t down = outer * (attempt->dims.sides[0] - 1),
                  across = inner * (attempt->dims.sides[last] - 1);
    const int64_t low = base + MIN(down, 0) + MIN(across, 0), high = base + MAX(down, 0) + MAX(across, 0);
    Sum *sum = &result->sum;
    result->form = FORM_SUM;
    sum->base = base;
    sum->low = low;
    sum->high = high;
    sum->parts[0].stride = outer;
    sum->parts[last].stride = inner;
    sum->parts[0].table = sum->parts[last].table = NULL;
    return low >= attempt->least && high <= attempt->most;
}

ALWAYS_INLINE bool give_full(const Attempt *attempt, Structure *result) {
    result->form = FORM_BOX;
    result->is_full = true;
    result->box = attempt->full;
    return true;
}

ALWAYS_INLINE bool read_both(const Frame *frame, const Attempt *attempt, Strided *a, Strided *b) {
    return view_strided(frame, &attempt->operands[0], a) && view_strided(frame, &attempt->operands[1], b);
}

ALWAYS_INLINE bool short_copy(const Frame *frame, const Attempt *attempt, Structure *result) {
    Strided a;
    return view_strided(frame, &attempt->operands[0], &a) &&
           give_strided(attempt, result, a.base, a.outer, a.inner);
}

/* The factor is at most the size of an element, so nothing overflows. */
ALWAYS_INLINE bool short_add(const Frame *frame, const Attempt *attempt, Structure *result) {
    const int64_t factor = attempt->factor;
    Strided a, b;
    return read_both(frame, attempt, &a, &b) &&
           give_strided(attempt, result, a.base + b.base * factor, a.outer + b.outer * factor,
                        a.inner + b.inner * factor);
}

ALWAYS_INLINE bool short_multiply(const Frame *frame, const Attempt *attempt, Structure *result) {
    const bool is_second = attempt->operands[1].is_scalar;
    const int64_t factor = scalar_in(frame, attempt->operands[is_second].slot);
    Strided a;
    return view_strided(frame, &attempt->operands[!is_second], &a) && stays_small(a.low, a.high, factor) &&
           give_strided(attempt, result, a.base * factor, a.outer * factor, a.inner * factor);
}

ALWAYS_INLINE bool short_compare(const Frame *frame, const Attempt *attempt, Structure *result) {
    Strided a, b;
    if (!read_both(frame, attempt, &a, &b))
        return false;
    switch (attempt->factor) {
    case IR_SLT: return a.high < b.low && give_full(attempt, result);
    case IR_SLE: return a.high <= b.low && give_full(attempt, result);
    case IR_SGT: return a.low > b.high && give_full(attempt, result);
    case IR_SGE: return a.low >= b.high && give_full(attempt, result);
    default: return false;
    }
}

ALWAYS_INLINE bool short_and(const Frame *frame, const Attempt *attempt, Structure *result) {
    return view_is_full(frame, &attempt->operands[0]) && view_is_full(frame, &attempt->operands[1]) &&
           give_full(attempt, result);
}

#define DEFINE(shortcut)                                                                                     \
    bool run_##shortcut(Frame *frame, const Instruction *instruction) {                                      \
        const Attempt *attempt = instruction->detail;                                                        \
        Structure *result = structure_in(frame, attempt->result);                                            \
        if (!shortcut(frame, attempt, result))                                                               \
            return run_attempt(frame, instruction);                                                          \
        result->has_lanes = false;                                                                           \
        frame->next = instruction->target;                                                                   \
        return true;                                                                                         \
    }
DEFINE(short_copy)
DEFINE(short_add)
DEFINE(short_multiply)
DEFINE(short_compare)
DEFINE(short_and)
