/* Shortcuts of the commonest rules in rules.c. */
#include "interp/structure/strided.h"

#include "interp/structure/guard.h"

/* Fails if the result would wrap. */
ALWAYS_INLINE bool give_strided(const Guard *guard, Structure *result, int64_t base, int64_t outer,
                                int64_t inner) {
    const uint32_t last = guard->dims.rank - 1;
    const int64_t down = outer * (guard->dims.sides[0] - 1), across = inner * (guard->dims.sides[last] - 1);
    const int64_t low = base + MIN(down, 0) + MIN(across, 0), high = base + MAX(down, 0) + MAX(across, 0);
    Affine *affine = &result->affine;
    result->form = FORM_AFFINE;
    affine->base = base;
    affine->low = low;
    affine->high = high;
    affine->parts[0].stride = outer;
    affine->parts[last].stride = inner;
    affine->parts[0].table = affine->parts[last].table = NULL;
    return low >= guard->least && high <= guard->most;
}

ALWAYS_INLINE bool give_full(const Guard *guard, Structure *result) {
    result->form = FORM_BOX;
    result->is_full = true;
    result->box = guard->full;
    return true;
}

ALWAYS_INLINE bool read_both(const Frame *frame, const Guard *guard, Strided *a, Strided *b) {
    return view_strided(frame, &guard->operands[0], a) && view_strided(frame, &guard->operands[1], b);
}

ALWAYS_INLINE bool short_copy(const Frame *frame, const Guard *guard, Structure *result) {
    Strided a;
    return view_strided(frame, &guard->operands[0], &a) &&
           give_strided(guard, result, a.base, a.outer, a.inner);
}

/* The factor is at most the size of an element, so nothing overflows. */
ALWAYS_INLINE bool short_add(const Frame *frame, const Guard *guard, Structure *result) {
    const int64_t factor = guard->factor;
    Strided a, b;
    return read_both(frame, guard, &a, &b) &&
           give_strided(guard, result, a.base + b.base * factor, a.outer + b.outer * factor,
                        a.inner + b.inner * factor);
}

ALWAYS_INLINE bool short_multiply(const Frame *frame, const Guard *guard, Structure *result) {
    const bool is_second = guard->operands[1].is_scalar;
    const int64_t factor = scalar_in(frame, guard->operands[is_second].slot);
    Strided a;
    return view_strided(frame, &guard->operands[!is_second], &a) && stays_small(a.low, a.high, factor) &&
           give_strided(guard, result, a.base * factor, a.outer * factor, a.inner * factor);
}

ALWAYS_INLINE bool short_compare(const Frame *frame, const Guard *guard, Structure *result) {
    Strided a, b;
    if (!read_both(frame, guard, &a, &b))
        return false;
    switch (guard->factor) {
    case IR_SLT: return a.high < b.low && give_full(guard, result);
    case IR_SLE: return a.high <= b.low && give_full(guard, result);
    case IR_SGT: return a.low > b.high && give_full(guard, result);
    case IR_SGE: return a.low >= b.high && give_full(guard, result);
    default: return false;
    }
}

ALWAYS_INLINE bool short_and(const Frame *frame, const Guard *guard, Structure *result) {
    return view_is_full(frame, &guard->operands[0]) && view_is_full(frame, &guard->operands[1]) &&
           give_full(guard, result);
}

#define DEFINE(shortcut)                                                                                     \
    bool guard_run_##shortcut(Frame *frame, const Instruction *instruction) {                                \
        const Guard *guard = instruction->detail;                                                            \
        Structure *result = structure_in(frame, guard->result);                                              \
        if (!shortcut(frame, guard, result))                                                                 \
            return guard_run(frame, instruction);                                                            \
        result->has_lanes = false;                                                                           \
        frame->next = instruction->target;                                                                   \
        return true;                                                                                         \
    }
DEFINE(short_copy)
DEFINE(short_add)
DEFINE(short_multiply)
DEFINE(short_compare)
DEFINE(short_and)
