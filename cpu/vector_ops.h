/* Ops on a whole vector of 32-bit lanes that C has no operator for. The portable tier lacks them. */
#pragma once

#include "cpu/formats.h"
#include "cpu/tier.h"

#if defined(__AVX2__) || defined(HAS_NEON)
#define HAS_VECTOR_OPS

typedef uint32_t Bits __attribute__((vector_size(sizeof(Vector))));
typedef int32_t SignedBits __attribute__((vector_size(sizeof(Vector))));
#define AS_FLOATS(bits) ((Vector)(bits))
#define AS_SIGNED(bits) ((SignedBits)(bits))

#if defined(__AVX512F__)
#define ON_INTEGERS(name, a, b) ((Bits)_mm512_##name((__m512i)(a), (__m512i)(b)))
ALWAYS_INLINE bool all_lanes_negative(Bits a) { return _mm512_movepi32_mask((__m512i)a) == 0xffff; }
#elif defined(__AVX2__)
#define ON_INTEGERS(name, a, b) ((Bits)_mm256_##name((__m256i)(a), (__m256i)(b)))
ALWAYS_INLINE bool all_lanes_negative(Bits a) { return _mm256_movemask_ps(AS_FLOATS(a)) == 0xff; }
#else
ALWAYS_INLINE bool all_lanes_negative(Bits a) { return vmaxvq_s32(AS_SIGNED(a)) < 0; }
#endif

ALWAYS_INLINE Bits select_lanes(Bits mask, Bits yes, Bits no) { return (mask & yes) | (~mask & no); }

#ifdef ON_INTEGERS
ALWAYS_INLINE Bits shift_left(Bits a, Bits b) { return ON_INTEGERS(sllv_epi32, a, b); }
ALWAYS_INLINE Bits shift_right(Bits a, Bits b) { return ON_INTEGERS(srlv_epi32, a, b); }
ALWAYS_INLINE Bits shift_right_signed(Bits a, Bits b) { return ON_INTEGERS(srav_epi32, a, b); }

/* The even and the odd lanes each take one multiply. */
ALWAYS_INLINE Bits vector_multiply_high(Bits a, Bits b) {
    typedef uint64_t Pairs __attribute__((vector_size(sizeof(Vector))));
    const Pairs even = (Pairs)ON_INTEGERS(mul_epu32, a, b),
                odd = (Pairs)ON_INTEGERS(mul_epu32, (Pairs)a >> 32, (Pairs)b >> 32);
#ifdef __AVX512F__
    return (Bits)_mm512_mask_shuffle_epi32((__m512i)odd, 0x5555, (__m512i)even, _MM_PERM_DDBB);
#else
    return (Bits)_mm256_blend_epi32((__m256i)(even >> 32), (__m256i)odd, 0xaa);
#endif
}
#else
ALWAYS_INLINE Bits shift_left(Bits a, Bits b) { return a << (b & 31) & (Bits)(b < 32); }
ALWAYS_INLINE Bits shift_right(Bits a, Bits b) { return a >> (b & 31) & (Bits)(b < 32); }
ALWAYS_INLINE Bits shift_right_signed(Bits a, Bits b) {
    return (Bits)(AS_SIGNED(a) >> AS_SIGNED((b | (Bits)(b > 31)) & 31));
}

ALWAYS_INLINE Bits vector_multiply_high(Bits a, Bits b) {
    return vuzp2q_u32((Bits)vmull_u32(vget_low_u32(a), vget_low_u32(b)), (Bits)vmull_high_u32(a, b));
}
#endif

/* It takes -0 for less than 0. The instructions give their second operand if either is NaN. */
ALWAYS_INLINE Bits extreme(Vector a, Vector b, bool is_maximum, bool keeps_nan) {
    const Vector tested = keeps_nan ? a : b; /* if it is NaN, the result is `a` */
    const Bits tie = is_maximum ? (Bits)a & (Bits)b : (Bits)a | (Bits)b;
#if defined(__AVX512F__)
    const __mmask16 is_number = _mm512_cmp_ps_mask(tested, tested, _CMP_ORD_Q);
    const Vector best =
        is_maximum ? _mm512_mask_max_ps(a, is_number, a, b) : _mm512_mask_min_ps(a, is_number, a, b);
    return (Bits)_mm512_mask_mov_epi32((__m512i)best, _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ), (__m512i)tie);
#elif defined(__AVX2__)
    const Vector best = is_maximum ? _mm256_max_ps(a, b) : _mm256_min_ps(a, b);
    return (Bits)_mm256_blendv_ps(_mm256_blendv_ps(a, best, AS_FLOATS(tested == tested)), AS_FLOATS(tie),
                                  AS_FLOATS(a == b));
#else
    const Bits best =
        select_lanes((Bits)((tested != tested) | (is_maximum ? a > b : a < b)), (Bits)a, (Bits)b);
    return select_lanes((Bits)(a == b), tie, best);
#endif
}

ALWAYS_INLINE Bits round_to_bf16(Bits a) {
    return select_lanes((Bits)(AS_FLOATS(a) == AS_FLOATS(a)), a + 0x7fff + (a >> 16 & 1), a | FLOAT_QUIET) &
           0xffff0000U;
}

#endif
