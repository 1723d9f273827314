/* The interpreter of fused loops. The portable tier has none, and runs each op's own loop. */
#include "cpu/vector_ops.h"

#ifdef HAS_VECTOR_OPS
#define F AS_FLOATS
#define S AS_SIGNED

#define FUSED(name, arity, expression)                                                                       \
    ALWAYS_INLINE Bits fused_##name(Bits a, Bits b, Bits c) {                                                \
        (void)b, (void)c;                                                                                    \
        return (Bits)(expression);                                                                           \
    }
#include "cpu/fused.def"

enum {
    ROW_VECTORS = FUSED_ROW_LANES / VECTOR_LANES,
    ROWS = VECTOR_LANES == 16 ? 2 : 1, /* at a time, so that 8 vectors hide the latency of an op */
    HELD_VECTORS = ROWS * ROW_VECTORS,
    HELD_LANES = ROWS * FUSED_ROW_LANES
};

typedef struct {
    const char *rows[ROWS];
} OperandRows;

ALWAYS_INLINE OperandRows find_operand(const FusedOperand *operand, void *const *slots, size_t first,
                                       bool is_splat) {
    const char *lanes = slots[operand->slot];
    OperandRows found;
    UNROLLED
    for (size_t row = 0; row < ROWS; row++) {
        found.rows[row] =
            lanes + 4 * ((first + row * FUSED_ROW_LANES) >> (is_splat ? operand->shift : 0) & operand->wrap);
        if (!is_splat)
            CONCEAL(found.rows[row]);
    }
    return found;
}

ALWAYS_INLINE Bits read_operand(OperandRows operand, size_t vector, bool is_splat) {
    const char *row = operand.rows[vector / ROW_VECTORS];
    return is_splat ? (Bits)vector_splat(*(const float *)row)
                    : (Bits)((const Vector *)row)[vector % ROW_VECTORS];
}

#define FOR_HELD(i) UNROLLED for (size_t i = 0; i < HELD_VECTORS; i++)

/* Whether all lanes are from 2^-63 to 2^65 in size, which is so where the top two bits of the exponent
 * differ. */
ALWAYS_INLINE bool are_moderate(const Bits *held) {
    Bits differing = held[0] ^ held[0] << 1;
    FOR_HELD (i)
        differing &= held[i] ^ held[i] << 1;
    return all_lanes_negative(differing << 1);
}

/* A multiply by the reciprocal and one correction round as a division does, if nothing leaves the normal
 * range (Brisebarre, Muller and Raina, 2004). They take a third of its time. */
ALWAYS_INLINE bool divide_by_reciprocals(Bits *held, OperandRows divisors) {
    bool is_safe = are_moderate(held);
    float reciprocals[ROWS];
    UNROLLED
    for (size_t row = 0; row < ROWS; row++) {
        const float divisor = *(const float *)divisors.rows[row];
        is_safe &= fabsf(divisor) > 0x1p-32F && fabsf(divisor) < 0x1p32F;
        reciprocals[row] = 1 / divisor;
    }
    if (!is_safe)
        return false;
    FOR_HELD (i) {
        const Vector reciprocal = vector_splat(reciprocals[i / ROW_VECTORS]),
                     estimate = F(held[i]) * reciprocal;
        const Vector rest = vector_fma(-F(read_operand(divisors, i, true)), estimate, F(held[i]));
        held[i] = (Bits)vector_fma(rest, reciprocal, estimate);
    }
    return true;
}

/* Each op has a CASE for each place of the accumulator, and each way in which the others may be splats. */
#define X(splats) read_operand(one, i, (splats)&1)
#define Y(splats) read_operand(two, i, (splats)&2)
#define BINARY_CASES(name, s)                                                                                \
    CASE(name, 0, s, (held[i], X(s), held[i])) CASE(name, 1, s, (X(s), held[i], held[i]))
#define TERNARY_CASES(name, s)                                                                               \
    CASE(name, 0, s, (held[i], X(s), Y(s)))                                                                  \
    CASE(name, 1, s, (X(s), held[i], Y(s))) CASE(name, 2, s, (X(s), Y(s), held[i]))
#define CASES_1(name) CASE(name, 0, 0, (held[i], held[i], held[i]))
#define CASES_2(name) BINARY_CASES(name, 0) BINARY_CASES(name, 1)
#define CASES_3(name)                                                                                        \
    TERNARY_CASES(name, 0) TERNARY_CASES(name, 1) TERNARY_CASES(name, 2) TERNARY_CASES(name, 3)
#define LOAD_CASES CASE(LOAD, 0, 0, (X(0))) CASE(LOAD, 0, 1, (X(1)))
#define fused_LOAD(value) (value)

/* The accumulator stays in registers only within one function. A `switch` would take three jumps for each
 * step. */
static void run_fused(const FusedLoop *loop, void *const *slots, size_t first, size_t count,
                      Prefetcher *prefetcher) {
    static const void *const cases[] = {[FUSED_CODE(FUSED_END, 0, 0)] = &&next_rows,
                                        [FUSED_CODE(FUSED_STORE, 0, 0)] = &&store,
#define CASE(name, place, splats, operands)                                                                  \
    [FUSED_CODE(FUSED_##name, place, splats)] = &&name##_##place##_##splats,
#define FUSED(name, arity, expression) CASES_##arity(name)
#include "cpu/fused.def"
                                        LOAD_CASES
#undef CASE
    };
    const size_t end = first + count;
    const FusedStep *step;
    Bits held[HELD_VECTORS];
    FOR_HELD (i)
        held[i] = (Bits){0};
    first -= HELD_LANES;

next_rows:
    first += HELD_LANES;
    if (first == end)
        return;
    prefetch_some(prefetcher, ROWS * loop->prefetches);
    step = loop->steps;
    goto *cases[step->code];

store : {
    Vector *out = (Vector *)find_operand(&step->others[0], slots, first, false).rows[0];
    FOR_HELD (i)
        out[i] = F(held[i]);
    goto *cases[(++step)->code];
}

#define CASE(name, place, splats, operands)                                                                  \
    name##_##place##_##splats : {                                                                            \
        const OperandRows one = find_operand(&step->others[0], slots, first, (splats)&1),                    \
                          two = find_operand(&step->others[1], slots, first, (splats)&2);                    \
        if (FUSED_CODE(FUSED_##name, place, splats) == FUSED_CODE(FUSED_FDIV32, 0, 1) &&                     \
            divide_by_reciprocals(held, one))                                                                \
            goto *cases[(++step)->code];                                                                     \
        FOR_HELD (i)                                                                                         \
            held[i] = fused_##name operands;                                                                 \
        (void)one, (void)two;                                                                                \
        goto *cases[(++step)->code];                                                                         \
    }
#define FUSED(name, arity, expression) CASES_##arity(name)
#include "cpu/fused.def"
    LOAD_CASES
}
#endif

void TIERED(cpu_fill_fused)(Cpu *cpu) {
#ifdef HAS_VECTOR_OPS
    cpu->run_fused = run_fused;
#define FUSED(name, ...) cpu->fused_ops[LOOP_##name] = FUSED_##name;
#include "cpu/fused.def"
#else
    (void)cpu;
#endif
}
