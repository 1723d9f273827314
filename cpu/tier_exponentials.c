/* Shorter ways to the bits of short_exp and short_exp2, which a compiler cannot find. */
#include "cpu/tier.h"
#include "cpu/transcendental.h"

#if defined(__AVX2__)
#define HAS_EXPONENTIALS

ALWAYS_INLINE Vector vector_polynomial(Vector x, const float *coefficients, size_t count) {
    Vector total = vector_splat(coefficients[0]);
    UNROLLED
    for (size_t i = 1; i < count; i++)
        total = vector_fma(total, x, vector_splat(coefficients[i]));
    return total;
}

/* The power is `fraction` times 2^n, where `rounded` is n + ROUNDER. */
typedef struct {
    Vector fraction, rounded;
} SplitPower;

ALWAYS_INLINE SplitPower split_power(Vector x, bool is_base_2) {
    if (is_base_2) {
        const Vector rounded = x + ROUNDER;
        return (SplitPower){vector_polynomial(x - (rounded - ROUNDER), EXP2_SERIES, COUNT_OF(EXP2_SERIES)),
                            rounded};
    }
    const Vector rounded = vector_fma(x, vector_splat((float)M_LOG2E), vector_splat(ROUNDER)),
                 n = rounded - ROUNDER;
    const Vector r = vector_fma(n, vector_splat(LN2_EXCESS), vector_fma(n, vector_splat(-(float)M_LN2), x));
    return (SplitPower){vector_polynomial(r, EXP_SERIES, COUNT_OF(EXP_SERIES)), rounded};
}

#ifdef __AVX512F__
ALWAYS_INLINE void raise_group(float *out, const float *in, bool is_base_2) {
    const Vector x = *(const Vector *)in;
    const __mmask16 is_above_zero =
        _mm512_cmp_ps_mask(x, vector_splat(is_base_2 ? EXP2_LEAST : EXP_LEAST), _CMP_NLT_UQ);
    const SplitPower power =
        split_power(_mm512_min_ps(vector_splat(is_base_2 ? EXP2_MOST : EXP_MOST), x), is_base_2);
    *(Vector *)out = _mm512_maskz_scalef_ps(is_above_zero, power.fraction, power.rounded - ROUNDER);
}
#else
/* Where every result is a normal number, n can be added to its exponent. */
ALWAYS_INLINE void raise_group(float *out, const float *in, bool is_base_2) {
    typedef int32_t Integers __attribute__((vector_size(sizeof(Vector))));
    const Vector x[] = {((const Vector *)in)[0], ((const Vector *)in)[1]};
    const Integers largest = (Integers)_mm256_max_epi32((__m256i)((Integers)x[0] & INT32_MAX),
                                                        (__m256i)((Integers)x[1] & INT32_MAX));
    if (__builtin_expect(_mm256_movemask_ps((Vector)(largest > (int32_t)bits_of_float(is_base_2 ? 125 : 86))),
                         0)) {
        FOR_GROUP (j)
            out[j] = is_base_2 ? short_exp2(in[j]) : short_exp(in[j]);
        return;
    }
    UNROLLED
    for (size_t i = 0; i < COUNT_OF(x); i++) {
        const SplitPower power = split_power(x[i], is_base_2);
        ((Vector *)out)[i] =
            (Vector)_mm256_add_epi32((__m256i)power.fraction, _mm256_slli_epi32((__m256i)power.rounded, 23));
    }
}
#endif

ALWAYS_INLINE void raise_lanes(float *out, Lanes in, size_t count, bool is_base_2) {
    for (size_t i = 0; i < count; i += LANE_GROUP)
        raise_group(out + i, (const float *)in.data + (i & in.wrap), is_base_2);
}

static void exp_of_lanes(void *out, const Lanes *in, size_t count) { raise_lanes(out, in[0], count, false); }
static void exp2_of_lanes(void *out, const Lanes *in, size_t count) { raise_lanes(out, in[0], count, true); }
#endif

void TIERED(cpu_fill_exponentials)(Cpu *cpu) {
#ifdef HAS_EXPONENTIALS
    cpu->loops[LOOP_EXP32] = exp_of_lanes;
    cpu->loops[LOOP_EXP2_32] = exp2_of_lanes;
#else
    (void)cpu;
#endif
}
