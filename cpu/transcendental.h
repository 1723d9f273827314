/* The float32 functions that bound the speed of softmax and of activations. They are within 1.5 ULPs, where a
 * GPU's own are within 2 or worse, and are several times shorter than SLEEF's. The coefficients are weighted
 * minimax fits. */
#pragma once

#include "cpu/formats.h"

/* Adding this rounds a float to a whole number, which is then in the low bits. */
#define ROUNDER 0x1.8p23F

ALWAYS_INLINE float polynomial(float x, const float *coefficients, size_t count) {
    float total = coefficients[0];
#pragma GCC unroll 8
    for (size_t i = 1; i < count; i++)
        total = fmaf(total, x, coefficients[i]);
    return total;
}

#define POLYNOMIAL(x, ...)                                                                                   \
    polynomial(x, (const float[]){__VA_ARGS__}, COUNT_OF(((const float[]){__VA_ARGS__})))

/* Both keep NaN. */
ALWAYS_INLINE float at_most(float x, float limit) { return limit < x ? limit : x; }
/* As a mask, since compilers make several blends of nested choices. */
ALWAYS_INLINE float zero_if_below(float value, float x, float limit) {
    return float_of_bits(bits_of_float(value) & (0 - (uint32_t) !(x < limit)));
}

/* value * 2^n, where `rounded` is n + ROUNDER. It takes two steps to reach subnormals and infinity. */
ALWAYS_INLINE float scale_widely(float value, float rounded) {
    const uint32_t exponents = bits_of_float(rounded) - bits_of_float(ROUNDER) + 2 * 127,
                   half = exponents >> 1;
    return value * float_of_bits(half << 23) * float_of_bits((exponents - half) << 23);
}

static const float EXP2_SERIES[] = {
    0.000153264613F, 0.00133908063F, 0.00961850584F, 0.0555035993F, 0.240226477F, 0.693147182F, 1};
static const float EXP_SERIES[] = {
    0.00138198258F, 0.00836868677F, 0.0416682772F, 0.166665211F, 0.49999994F, 1, 1};
#define LN2_EXCESS 1.90465421e-9F /* of the float over the number */

/* Beyond these, a power is 0 or infinite. */
enum { EXP2_LEAST = -151, EXP2_MOST = 129, EXP_LEAST = -105, EXP_MOST = 89 };

ALWAYS_INLINE float exp2_of_fraction(float r) { return polynomial(r, EXP2_SERIES, COUNT_OF(EXP2_SERIES)); }

ALWAYS_INLINE float short_exp2(float x) {
    const float clamped = at_most(zero_if_below(x, x, EXP2_LEAST), EXP2_MOST), rounded = clamped + ROUNDER;
    const float power = exp2_of_fraction(clamped - (rounded - ROUNDER));
    return scale_widely(zero_if_below(power, x, EXP2_LEAST), rounded); /* some processors underflow slowly */
}

ALWAYS_INLINE float short_exp(float x) {
    const float clamped = at_most(zero_if_below(x, x, EXP_LEAST), EXP_MOST),
                rounded = fmaf(clamped, (float)M_LOG2E, ROUNDER);
    const float n = rounded - ROUNDER, r = fmaf(n, LN2_EXCESS, fmaf(n, -(float)M_LN2, clamped));
    return scale_widely(zero_if_below(polynomial(r, EXP_SERIES, COUNT_OF(EXP_SERIES)), x, EXP_LEAST),
                        rounded);
}

ALWAYS_INLINE float short_erf(float x) {
    const float near = POLYNOMIAL(x * x, 7.80690316e-05F, -0.00079978531F, 0.0051871622F, -0.0268533472F,
                                  0.112835787F, -0.37612626F, 0.128379166F);
    /* Further out, this is the log2 of erfc. */
    const float tail =
        POLYNOMIAL(at_most(fabsf(x), 4) - 1, 0.000104420957F, -0.000233531871F, -0.00173754059F,
                   0.0135176694F, -0.0595690049F, -1.21641719F, -3.80722094F, -2.66841674F);
    const float rounded = tail + ROUNDER, scale = float_of_bits((bits_of_float(rounded) + 127) << 23);
    const float far = fmaf(-exp2_of_fraction(tail - (rounded - ROUNDER)), scale, 1);
    return fabsf(x) > 1 ? copysignf(far, x) : fmaf(near, x, x);
}

ALWAYS_INLINE float short_tanh(float x) {
    const float size = fabsf(x), square = x * x;
    const float near =
        POLYNOMIAL(square, -0.00571535481F, 0.0206490103F, -0.0537429899F, 0.133314848F, -0.333332837F);
    const float far = 1 - 2 / (short_exp(2 * at_most(size, 10)) + 1);
    return copysignf(size > 0.625F ? far : fmaf(near * square, size, size), x);
}
