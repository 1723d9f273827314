/* The float formats narrower than 32 bits. A lane holds such a value as the float32 that equals it.
 * These functions have no branches, so loops over them vectorize. */
#pragma once

#include "support/element.h"
#include "support/util.h"

#include <math.h>

typedef enum {
    SPECIALS_IEEE,     /* the top exponent is infinity or NaN */
    SPECIALS_ONE_NAN,  /* all ones is NaN; no infinity */
    SPECIALS_UNSIGNED0 /* what would be -0 is NaN; no infinity */
} Specials;

typedef struct {
    uint32_t bits, fraction_bits, bias;
    Specials specials;
    float largest;
} Format;

#define FORMAT_F16 ((Format){16, 10, 15, SPECIALS_IEEE, 65504.0F})
#define FORMAT_BF16 ((Format){16, 7, 127, SPECIALS_IEEE, 0x1.fep127F})
#define FORMAT_E4M3 ((Format){8, 3, 7, SPECIALS_ONE_NAN, 448.0F})
#define FORMAT_E5M2 ((Format){8, 2, 15, SPECIALS_IEEE, 57344.0F})
#define FORMAT_E4M3_FNUZ ((Format){8, 3, 8, SPECIALS_UNSIGNED0, 240.0F})
#define FORMAT_E5M2_FNUZ ((Format){8, 2, 16, SPECIALS_UNSIGNED0, 57344.0F})

#define FLOAT_SIGN 0x80000000U
#define FLOAT_INFINITY 0x7f800000U
#define FLOAT_QUIET 0x00400000U

#define REINTERPRET(To, From, value)                                                                         \
    ((union {                                                                                                \
         From from;                                                                                          \
         To to;                                                                                              \
     }){value}                                                                                               \
         .to)
ALWAYS_INLINE uint32_t bits_of_float(float value) { return REINTERPRET(uint32_t, float, value); }
ALWAYS_INLINE float float_of_bits(uint32_t bits) { return REINTERPRET(float, uint32_t, bits); }
ALWAYS_INLINE uint64_t bits_of_double(double value) { return REINTERPRET(uint64_t, double, value); }
ALWAYS_INLINE double double_of_bits(uint64_t bits) { return REINTERPRET(double, uint64_t, bits); }
ALWAYS_INLINE float power_of_two(int exponent) { return float_of_bits((uint32_t)(127 + exponent) << 23); }

/* Exact, NaN payloads included, so a copy or a bitcast through lanes changes nothing. */
ALWAYS_INLINE uint32_t format_decode(Format format, uint32_t code) {
    if (format.bias == 127)
        return code << 16;
    uint32_t top = 1U << (format.bits - 1), fraction = format.fraction_bits;
    int32_t magnitude = (int32_t)(code & (top - 1));
    uint32_t aligned = (uint32_t)magnitude << (23 - fraction);
    uint32_t subnormal = bits_of_float((float)magnitude * power_of_two(1 - (int)(format.bias + fraction)));
    uint32_t bits = magnitude < 1 << fraction ? subnormal : aligned + ((127 - format.bias) << 23);
    if (format.specials == SPECIALS_UNSIGNED0)
        bits = (code & (2 * top - 1)) == top ? FLOAT_INFINITY | FLOAT_QUIET : bits;
    else if (format.specials == SPECIALS_ONE_NAN)
        bits = magnitude == (int32_t)top - 1 ? aligned | FLOAT_INFINITY : bits;
    else
        bits = magnitude >= (int32_t)(top - (1U << fraction)) ? aligned | FLOAT_INFINITY : bits;
    return bits | (code & top) << (32 - format.bits);
}

/* The inverse, for a float32 that the format can hold. */
ALWAYS_INLINE uint32_t format_encode(Format format, uint32_t bits) {
    if (format.bias == 127)
        return bits >> 16;
    uint32_t top = 1U << (format.bits - 1), fraction = format.fraction_bits;
    int32_t magnitude = (int32_t)(bits & ~FLOAT_SIGN);
    /* Adding this puts the bits of a subnormal at the bottom of the sum. */
    float aligner = power_of_two(24 - (int)(format.bias + fraction));
    uint32_t subnormal = bits_of_float(float_of_bits((uint32_t)magnitude) + aligner) - bits_of_float(aligner);
    uint32_t normal = ((uint32_t)magnitude - ((127 - format.bias) << 23)) >> (23 - fraction);
    uint32_t code = magnitude < (int32_t)((128 - format.bias) << 23) ? subnormal : normal;
    uint32_t special = format.specials == SPECIALS_UNSIGNED0 ? top
                       : format.specials == SPECIALS_ONE_NAN ? top - 1
                                                             : (bits >> (23 - fraction)) & (top - 1);
    return (magnitude >= (int32_t)FLOAT_INFINITY ? special : code) | ((bits >> (32 - format.bits)) & top);
}

ALWAYS_INLINE float keep_nan(Format format, float value, uint32_t rounded) {
    uint32_t bits = bits_of_float(value), nan = (bits | FLOAT_QUIET) & ~0U << (23 - format.fraction_bits);
    uint32_t sign = format.specials == SPECIALS_UNSIGNED0 && !rounded ? 0 : bits & FLOAT_SIGN;
    return float_of_bits(value != value ? nan : rounded | sign);
}

/* To nearest, ties to even. The 8-bit formats saturate, as the GPU's conversions do. */
ALWAYS_INLINE float format_round(Format format, float value) {
    uint32_t magnitude = bits_of_float(value) & ~FLOAT_SIGN;
    if (format.bias == 127)
        return keep_nan(format, value, (magnitude + 0x7fff + (magnitude >> 16 & 1)) & 0xffff0000U);
    float limit = format.bits == 8 ? format.largest : 65536.0F;
    float clamped = float_of_bits(magnitude) < limit ? float_of_bits(magnitude) : limit;
    int32_t exponent =
        MAX((int32_t)(bits_of_float(clamped) & FLOAT_INFINITY), (int32_t)(128 - format.bias) << 23);
    /* The last place of this is the format's last place at `value`. */
    float rounder = float_of_bits((uint32_t)exponent + ((23 - format.fraction_bits) << 23));
    float rounded = clamped + rounder - rounder;
    return keep_nan(format, value, rounded > format.largest ? FLOAT_INFINITY : bits_of_float(rounded));
}

ALWAYS_INLINE float format_truncate(Format format, float value) {
    float magnitude = fabsf(value);
    float cut = float_of_bits(bits_of_float(magnitude) & ~0U << (23 - format.fraction_bits));
    if (format.bias != 127) {
        int last_place = 1 - (int)(format.bias + format.fraction_bits);
        float subnormal = truncf(magnitude * power_of_two(-last_place)) * power_of_two(last_place);
        cut = magnitude < power_of_two(1 - (int)format.bias) ? subnormal : cut;
    }
    bool stays_infinite = format.specials == SPECIALS_IEEE && magnitude == INFINITY;
    return keep_nan(format, value,
                    bits_of_float(cut > format.largest && !stays_infinite ? format.largest : cut));
}

ALWAYS_INLINE float narrow_toward_zero(double value) {
    float nearest = (float)value;
    return float_of_bits(bits_of_float(nearest) - (fabs((double)nearest) > fabs(value)));
}

/* Rounds to odd, so that rounding the result again to a narrower format is as if rounded once. */
ALWAYS_INLINE float narrow_to_odd(double value) {
    return float_of_bits(bits_of_float(narrow_toward_zero(value)) | ((double)(float)value != value));
}

ALWAYS_INLINE float flush_subnormal(float value) {
    uint32_t bits = bits_of_float(value);
    return float_of_bits(bits & FLOAT_INFINITY ? bits : bits & FLOAT_SIGN);
}
