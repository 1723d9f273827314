/* Each row of loops.def as a function of one lane, lane_NAME(a, b, c). */
#pragma once

#include "cpu/formats.h"
#include "cpu/lane_types.h"
#include "cpu/transcendental.h"

#include <tgmath.h>

ALWAYS_INLINE U32 multiply_high32(U32 a, U32 b) { return (U32)((U64)a * b >> 32); }
ALWAYS_INLINE U64 multiply_high64(U64 a, U64 b) {
    return (U64)(__extension__(unsigned __int128) a * b >> 64);
}
/* Doubles hold every 32-bit quotient exactly enough, and unlike integers they divide as vectors. */
ALWAYS_INLINE I32 divide32(I32 a, I32 b) { return (I32)((double)a / b); }
/* The half keeps the product further from a whole number than rounding can move it. */
ALWAYS_INLINE I32 divide_by_reciprocal(I32 a, F64 reciprocal) {
    return (I32)(((F64)a + copysign(0.5, (F64)a)) * reciprocal);
}
ALWAYS_INLINE I64 divide64(I64 a, I64 b) { return a / b; }
/* All ones, but the GPU divides a small 64-bit number as a 32-bit one. */
ALWAYS_INLINE U64 quotient_by_zero(U64 a) { return a >> 32 ? UINT64_MAX : UINT32_MAX; }
ALWAYS_INLINE F32 and_bits32(F32 a, F32 b) { return float_of_bits(bits_of_float(a) & bits_of_float(b)); }
ALWAYS_INLINE F64 and_bits64(F64 a, F64 b) { return double_of_bits(bits_of_double(a) & bits_of_double(b)); }
ALWAYS_INLINE F32 or_bits32(F32 a, F32 b) { return float_of_bits(bits_of_float(a) | bits_of_float(b)); }
ALWAYS_INLINE F64 or_bits64(F64 a, F64 b) { return double_of_bits(bits_of_double(a) | bits_of_double(b)); }
/* The GPU flushes only float32. */
ALWAYS_INLINE F32 flush32(F32 a) { return flush_subnormal(a); }
ALWAYS_INLINE F64 flush64(F64 a) { return a; }

#define BY_WIDTH(name, value) __builtin_choose_expr(sizeof(value) == 4, name##32, name##64)
#define multiply_high(a, b) BY_WIDTH(multiply_high, a)(a, b)
#define divide(a, b) BY_WIDTH(divide, a)(a, b)
#define and_bits(a, b) BY_WIDTH(and_bits, a)(a, b)
#define or_bits(a, b) BY_WIDTH(or_bits, a)(a, b)
#define SHORT(function, a) __builtin_choose_expr(sizeof(a) == 4, short_##function((F32)a), function(a))
#define flush(a) BY_WIDTH(flush, a)(a)

#define MAYBE_UNUSED __attribute__((unused))
#define LOOP(name, width, arity, Result, A, B, C, expression)                                                \
    ALWAYS_INLINE TYPE(Result, width)                                                                        \
        lane_##name(TYPE(A, width) a, MAYBE_UNUSED TYPE(B, width) b, MAYBE_UNUSED TYPE(C, width) c) {        \
        MAYBE_UNUSED typedef I##width S;                                                                     \
        MAYBE_UNUSED typedef U##width U;                                                                     \
        MAYBE_UNUSED typedef F##width F;                                                                     \
        MAYBE_UNUSED const U WIDTH = width;                                                                  \
        return expression;                                                                                   \
    }
#include "cpu/loops.def"
