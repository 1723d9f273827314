#include "cpu/libdevice.h"

#include "cpu/lanewise.h"
#include "cpu/special.h"

#include <fenv.h>
#include <float.h>

static U64 reverse_bits(U64 value) {
    U64 reversed = 0;
    for (unsigned bit = 0; bit < 64; bit++)
        reversed = reversed << 1 | (value >> bit & 1);
    return reversed;
}

static U32 permute_bytes(U32 low, U32 high, U32 selectors) {
    U32 result = 0;
    for (unsigned place = 0; place < 4; place++, selectors >>= 4) {
        U32 byte = ((U64)high << 32 | low) >> 8 * (selectors & 7) & 0xff;
        result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * place;
    }
    return result;
}

static F64 upper_word(F64 value) { return double_of_bits(bits_of_double(value) >> 32 << 32); }

static F64 bessel_of_order(F64 (*function)(int, F64), I32 order, F64 x) {
    enum { HIGHEST_ORDER = 1 << 16 }; /* the time that it takes grows with the order */
    return order < 0 || order > HIGHEST_ORDER ? NAN : function(order, x);
}

#define FUNCTION(name, arity, R, A, B, C, expression)                                                        \
    SCALAR(name, FE_TONEAREST, arity, R, A, B, C, A, B, C, expression)
#define REAL(name, arity, expression)                                                                        \
    SCALAR(name##f, FE_TONEAREST, arity, F32, F32, F32, F32, F64, F64, F64, expression)                      \
    FUNCTION(name, arity, F64, F64, F64, F64, expression)
#define ROUNDED(name, arity, R, A, B, C, expression)                                                         \
    SCALAR(name##_rn, FE_TONEAREST, arity, R, A, B, C, A, B, C, expression)                                  \
    SCALAR(name##_rz, FE_TOWARDZERO, arity, R, A, B, C, A, B, C, expression)                                 \
    SCALAR(name##_rd, FE_DOWNWARD, arity, R, A, B, C, A, B, C, expression)                                   \
    SCALAR(name##_ru, FE_UPWARD, arity, R, A, B, C, A, B, C, expression)

static inline void set_rounding(int mode, bool is_needed) {
    if (is_needed)
        fesetround(mode);
}

/* Lanes of types A, B and C are read into variables of types X, Y and Z. The volatile accesses keep the
 * arithmetic between the changes of rounding mode. */
#define OPERAND(Type, index, arity)                                                                          \
    ((arity) > (index) ? ((const volatile Type *)in[index].data)[i & in[index].wrap] : 0)
#define VECTOR(name, loop)
#define SCALAR(name, mode, arity, R, A, B, C, X, Y, Z, expression)                                           \
    static void loop_##name(void *out, const Lanes *in, size_t count) {                                      \
        set_rounding(mode, (mode) != FE_TONEAREST);                                                          \
        for (size_t i = 0; i < count; i++) {                                                                 \
            const X a = OPERAND(A, 0, arity);                                                                \
            MAYBE_UNUSED const Y b = OPERAND(B, 1, arity), d = OPERAND(B, 3, arity);                         \
            MAYBE_UNUSED const Z c = OPERAND(C, 2, arity);                                                   \
            ((volatile R *)out)[i] = (R)(expression);                                                        \
        }                                                                                                    \
        set_rounding(FE_TONEAREST, (mode) != FE_TONEAREST);                                                  \
        pad_lanes(out, count, sizeof(R));                                                                    \
    }
#include "cpu/libdevice.def"

static const struct {
    LoopInfo info;
    Loop *loop;
    LoopId vector_loop; /* if `loop` is NULL */
} FUNCTIONS[] = {
#define VECTOR(function, id) {.info = {.name = #function}, .vector_loop = LOOP_##id},
#define SCALAR(name, mode, arity, R, A, B, C, ...)                                                           \
    {.info = {#name, arity, sizeof(R), {sizeof(A), sizeof(B), sizeof(C), sizeof(B)}}, .loop = loop_##name},
#include "cpu/libdevice.def"
};

Loop *cpu_find_libdevice_loop(const Cpu *cpu, const char *name, const LoopInfo **info) {
    for (size_t i = 0; i < COUNT_OF(FUNCTIONS); i++) {
        if (!same_text(FUNCTIONS[i].info.name, name))
            continue;
        *info = FUNCTIONS[i].loop ? &FUNCTIONS[i].info : &CPU_LOOPS[FUNCTIONS[i].vector_loop];
        return FUNCTIONS[i].loop ? FUNCTIONS[i].loop : cpu->loops[FUNCTIONS[i].vector_loop];
    }
    return NULL;
}
