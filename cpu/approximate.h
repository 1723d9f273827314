/* The approximate instructions of sm_90, bit for bit. Subnormal operands and results count as zero, but for
 * tanh.
 *
 * Each is a quadratic in fixed point. The top bits of the reduced operand choose a segment, the next 17 are
 * k, and the result is `start + slope k + curve square(k)`, in units of 2^-40 and truncated. There are no
 * branches, so loops over these vectorize. */
#pragma once

#include "cpu/formats.h"

typedef struct {
    double start;
    float slope, curve;
} Segment;

extern const Segment CPU_RCP_SEGMENTS[], CPU_RSQRT_SEGMENTS[], CPU_SQRT_SEGMENTS[], CPU_EX2_SEGMENTS[],
    CPU_LG2_SEGMENTS[], CPU_SIN_SEGMENTS[], CPU_TANH_SEGMENTS[];

#define MANTISSA_BITS 0x7fffffU
#define APPROXIMATE_NAN float_of_bits(0x7fffffffU)

/* k^2 / 2^19, without the partial products that are less than 1. */
ALWAYS_INLINE int32_t approx_square(int32_t k) {
    return ((k >> 9) * (k >> 9) >> 1) + (k & 4 ? k >> 16 : 0) + (k & 8 ? k >> 15 : 0) +
           (k & 16 ? k >> 14 : 0) + (k & 32 ? k >> 13 : 0) + (k & 64 ? k >> 12 : 0) +
           (k & 128 ? k >> 11 : 0) + (k & 256 ? k >> 10 : 0);
}

ALWAYS_INLINE double approx_interpolate(const Segment *table, uint32_t place) {
    const int32_t k = (int32_t)(place & 0x1ffff), row = (int32_t)(place >> 17);
    return (table[row].start + (double)table[row].slope * k + (double)table[row].curve * approx_square(k)) *
           0x1p-40;
}

ALWAYS_INLINE float approx_truncate(double value) {
    return (float)double_of_bits(bits_of_double(value) >> 29 << 29);
}
ALWAYS_INLINE int32_t approx_exponent(float x) { return (int32_t)(bits_of_float(x) >> 23 & 0xff) - 127; }

/* value * 2^exponent, for a positive value. */
ALWAYS_INLINE float approx_scale(float value, int32_t exponent) {
    const int32_t total = approx_exponent(value) + exponent;
    const float scaled =
        total > 127 ? INFINITY : float_of_bits(bits_of_float(value) + ((uint32_t)exponent << 23));
    return total < -126 ? 0 : scaled;
}

/* Deals with the operands that have no mantissa to interpolate. */
ALWAYS_INLINE float approx_unless_special(float x, float result, float of_zero, float of_infinity,
                                          bool is_defined) {
    result = approx_exponent(x) == 128 ? of_infinity : result;
    result = ((x != x) | !is_defined) ? APPROXIMATE_NAN : result;
    return approx_exponent(x) == -127 ? of_zero : result;
}

ALWAYS_INLINE float approx_rcp(float x) {
    const uint32_t mantissa = bits_of_float(x) & MANTISSA_BITS;
    const float inverse = approx_truncate(approx_interpolate(CPU_RCP_SEGMENTS, mantissa << 1));
    const float result = copysignf(approx_scale(mantissa ? inverse : 1, -approx_exponent(x)), x);
    return approx_unless_special(x, result, copysignf(INFINITY, x), copysignf(0, x), true);
}

/* The tables of roots have [1, 2) and then [2, 4). */
ALWAYS_INLINE uint32_t approx_root_place(float x) { return (bits_of_float(x) ^ 1U << 23) & 0xffffff; }

ALWAYS_INLINE float approx_rsqrt(float x) {
    const float root = approx_truncate(approx_interpolate(CPU_RSQRT_SEGMENTS, approx_root_place(x)));
    const float result = approx_scale(approx_root_place(x) ? root : 1, -(approx_exponent(x) >> 1));
    return approx_unless_special(x, result, copysignf(INFINITY, x), 0, x > 0);
}

ALWAYS_INLINE float approx_sqrt(float x) {
    const float root = approx_truncate(approx_interpolate(CPU_SQRT_SEGMENTS, approx_root_place(x)));
    return approx_unless_special(x, approx_scale(root, approx_exponent(x) >> 1), copysignf(0, x), INFINITY,
                                 x > 0);
}

/* It takes 23 bits of fraction, in one's complement if the operand is negative and not whole. */
ALWAYS_INLINE float approx_ex2(float x) {
    const int32_t magnitude = (int32_t)((fabsf(x) < 255 ? fabsf(x) : 255) * 0x1p23F);
    const int32_t negated = -magnitude - (magnitude & MANTISSA_BITS ? 1 : 0),
                  fixed = x < 0 ? negated : magnitude;
    const float power =
        approx_truncate(approx_interpolate(CPU_EX2_SEGMENTS, (uint32_t)fixed & MANTISSA_BITS));
    return x != x ? APPROXIMATE_NAN : approx_scale(power, fixed >> 23);
}

/* Its sum has 36 bits of fraction, and is negated by one's complement. */
static inline float approx_lg2(float x) {
    const double fraction =
        floor(approx_interpolate(CPU_LG2_SEGMENTS, bits_of_float(x) & MANTISSA_BITS) * 0x1p36);
    const float result = approx_truncate(approx_exponent(x) + (fraction + (x < 1)) * 0x1p-36);
    return approx_unless_special(x, x == 1 ? 0 : result, -INFINITY, INFINITY, x > 0);
}

/* Without `.ftz`, ptxas scales what would be flushed. */

ALWAYS_INLINE bool approx_is_tiny(float x) { return fabsf(x) < 0x1p-126F; }
ALWAYS_INLINE float approx_normal(float x) { return approx_is_tiny(x) ? x * 0x1p24F : x; }
ALWAYS_INLINE float approx_rsqrt_with_subnormals(float x) {
    return approx_rsqrt(approx_normal(x)) * (approx_is_tiny(x) ? 0x1p12F : 1);
}
ALWAYS_INLINE float approx_sqrt_with_subnormals(float x) {
    return approx_sqrt(approx_normal(x)) * (approx_is_tiny(x) ? 0x1p-12F : 1);
}
static inline float approx_lg2_with_subnormals(float x) {
    return approx_lg2(approx_normal(x)) - (approx_is_tiny(x) ? 24 : 0);
}

ALWAYS_INLINE float approx_ex2_with_subnormals(float x) {
    const float power = approx_ex2(x < -126 ? x * 0.5F : x);
    return x < -126 ? power * power : power;
}

/* The sine of |x| and some quarter turns. The table has the first quarter, and the angle has 25 bits of a
 * turn. */
static inline float approx_turned_sine(float x, uint32_t quarters, bool is_negated) {
    const double turns = approx_truncate((double)fabsf(x) * 0.15915493667125702);
    const uint32_t angle = (turns < 0x1p30 ? (uint32_t)(uint64_t)(turns * 0x1p25) : 0) + (quarters << 23);
    const float sine = approx_truncate(
        approx_interpolate(CPU_SIN_SEGMENTS, (angle >> 23 & 1 ? ~angle : angle) & MANTISSA_BITS));
    const float result = (angle >> 24 & 1) != is_negated ? -sine : sine;
    return isfinite(x) ? result : APPROXIMATE_NAN;
}

static inline float approx_sin(float x) { return approx_turned_sine(x, 0, signbit(x)); }
static inline float approx_cos(float x) { return approx_turned_sine(x, 1, false); }

/* Each binade from 2^-8 to 8 has a few segments, and the small ones have smaller units. */
ALWAYS_INLINE float approx_tanh(float x) {
    static const int32_t bits[] = {0, 0, 0, 1, 1, 2, 2, 2, 3, 4, 3},
                         firsts[] = {0, 1, 2, 3, 5, 7, 11, 15, 19, 27, 43};
    const int32_t exponent = approx_exponent(x), binade = MIN(MAX(exponent + 8, 0), 10);
    const uint32_t place =
        ((uint32_t)firsts[binade] << 17) + ((bits_of_float(x) & MANTISSA_BITS) >> (6 - bits[binade]));
    const float inner =
        approx_truncate(approx_interpolate(CPU_TANH_SEGMENTS, place)) * power_of_two(MIN(binade - 7, 0));
    const float result = copysignf(exponent > 2 ? 1 : inner, x);
    return x != x ? APPROXIMATE_NAN : exponent < -8 ? x : result;
}

/* The float64 forms read and write only the upper word. */
static inline double approx_of_high_word(double x, bool takes_root) {
    const double high = double_of_bits(bits_of_double(x) >> 32 << 32);
    if (high != high || (takes_root && high <= -0x1p-1022))
        return double_of_bits((uint64_t)0x7fffffff << 32);
    if (!isnormal(high))
        return copysign(isinf(high) ? 0 : INFINITY, high);
    const int exponent = takes_root ? ilogb(high) & ~1 : ilogb(high);
    const float reduced = (float)ldexp(high, -exponent);
    const double result =
        takes_root ? ldexp(approx_rsqrt(reduced), -exponent / 2) : ldexp(approx_rcp(reduced), -exponent);
    return isnormal(result) ? double_of_bits(bits_of_double(result) >> 32 << 32) : copysign(0, high);
}
