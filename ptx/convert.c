/* Float formats, and `cvt`. */
#include "ptx/numbers.h"

static int bias_of(const PtxTypeInfo *format) { return (1 << (format->exponent_bits - 1)) - 1; }
static uint64_t all_ones(const PtxTypeInfo *format) {
    return zero_extend(UINT64_MAX, format->exponent_bits + format->fraction_bits);
}

static uint64_t largest_code(const PtxTypeInfo *format) {
    if (format->specials == PTX_IEEE)
        return all_ones(format) - ((uint64_t)1 << format->fraction_bits);
    return all_ones(format) - (format->specials == PTX_ONE_NAN);
}

double ptx_decode(PtxType type, uint64_t bits) {
    const PtxTypeInfo *format = &PTX_TYPES[type];
    if (format->bits >= 32)
        return format->bits == 64 ? double_of_bits(bits) : float_of_bits((uint32_t)bits);
    const uint64_t code = bits & all_ones(format), one = (uint64_t)1 << format->fraction_bits;
    const int exponent = (int)(code >> format->fraction_bits);
    if (type == PTX_UE8M0X2)
        return code == 0xff ? NAN : ldexp(1, exponent - 127);
    double magnitude = ldexp((double)((code & (one - 1)) | (exponent ? one : 0)),
                             MAX(exponent, 1) - bias_of(format) - format->fraction_bits);
    if (code > largest_code(format))
        magnitude = format->specials == PTX_IEEE && code == largest_code(format) + 1 ? INFINITY : NAN;
    return bits & (all_ones(format) + 1) ? -magnitude : magnitude;
}

/* `excess` is the part of a unit in the last place that is cut off. */
static bool rounds_away(PtxRounding rounding, double excess, bool is_odd, bool is_negative) {
    switch (rounding) {
    case PTX_RZ: return false;
    case PTX_RM: return excess > 0 && is_negative;
    case PTX_RP: return excess > 0 && !is_negative;
    case PTX_RNA: return excess >= 0.5;
    default: return excess > 0.5 || (excess == 0.5 && is_odd);
    }
}

/* `dither`, in units of the last place, is added before the rounding. */
static uint64_t encode(PtxType type, double value, PtxRounding rounding, bool stays_finite, double dither) {
    const PtxTypeInfo *format = &PTX_TYPES[type];
    const unsigned shift = type == PTX_TF32 ? 13 : 0;
    if (isnan(value))
        return all_ones(format) << shift;
    const bool is_negative = signbit(value);
    const int least = 1 - bias_of(format);
    const int exponent = value && isfinite(value) ? MAX(ilogb(value), least) : least;
    const double units = isinf(value) ? 0 : ldexp(fabs(value), format->fraction_bits - exponent) + dither;
    uint64_t code = ((uint64_t)(exponent - least) << format->fraction_bits) + (uint64_t)units;
    code += rounds_away(rounding, units - floor(units), code & 1, is_negative);
    if (isinf(value) || code > largest_code(format)) {
        const bool overflows = isinf(value) || dither || rounds_away(rounding, 0.75, false, is_negative);
        code = largest_code(format) + (overflows && !stays_finite && format->specials == PTX_IEEE);
    }
    return (code | (is_negative ? all_ones(format) + 1 : 0)) << shift;
}

uint64_t ptx_encode(PtxType type, double value, PtxRounding rounding) {
    return type == PTX_F64 ? bits_of_double(value) : encode(type, value, rounding, false, 0);
}

static uint64_t to_scale(double value, PtxRounding rounding, bool stays_finite) {
    if (isnan(value))
        return 0xff;
    const double magnitude = fmin(fmax(fabs(value), 0x1p-127), 0x1p128);
    const int code = ilogb(magnitude) + 127 + (rounding == PTX_RP && magnitude > ldexp(1, ilogb(magnitude)));
    return (uint64_t)MIN(code, 0xff - stays_finite);
}

/* Rounded to odd if it does not fit, so that rounding it again is as if once. */
static double integer_as_double(uint64_t bits, bool is_signed, bool is_final) {
    if (is_final)
        return is_signed ? (double)(int64_t)bits : (double)bits;
    const bool is_negative = is_signed && (int64_t)bits < 0;
    uint64_t magnitude = is_negative ? -bits : bits;
    if (magnitude >> 53)
        magnitude = (magnitude & ~(uint64_t)0x7ff) | (magnitude & 0x7ff ? 0x800 : 0);
    return is_negative ? -(double)magnitude : (double)magnitude;
}

static double round_to_whole(double value, PtxRounding rounding) {
    const double cut = floor(fabs(value));
    const bool is_odd = rounding == PTX_RN && fmod(cut, 2) == 1;
    return copysign(cut + rounds_away(rounding, fabs(value) - cut, is_odd, signbit(value)), value);
}

static uint64_t saturate(uint64_t bits, bool is_signed, PtxType to) {
    const uint64_t most = zero_extend(UINT64_MAX, PTX_TYPES[to].bits - ptx_is_signed(to));
    if (is_signed && (int64_t)bits < 0)
        return ptx_is_signed(to) ? (uint64_t)MAX((int64_t)bits, (int64_t)~most) : 0;
    return MIN(bits, most);
}

static uint64_t float_to_integer(double value, PtxType from, PtxType to) {
    const unsigned bits = PTX_TYPES[to].bits;
    if (isnan(value))
        return from == PTX_F64 || bits == 64 ? (uint64_t)1 << (bits - 1) : 0;
    if (value < 0)
        return saturate((uint64_t)(int64_t)fmax(value, -0x1p63), true, to);
    return saturate(value >= 0x1p64 ? UINT64_MAX : (uint64_t)value, false, to);
}

static double flush(double value) { return fabs(value) < 0x1p-126 ? copysign(0, value) : value; }

static uint64_t to_float(const PtxInstruction *instruction, double value, double dither) {
    const PtxType to = instruction->types[0];
    const unsigned flags = instruction->flags;
    if (flags & PTX_SAT)
        value = value > 0 ? fmin(value, 1) : 0;
    if (flags & PTX_RELU && value <= 0)
        value = 0;
    if (to == PTX_F64)
        return bits_of_double(value);
    if (to == PTX_UE8M0X2)
        return to_scale(value, instruction->rounding, flags & PTX_SATFINITE);
    const PtxRounding rounding = instruction->rounding == PTX_RS ? PTX_RZ : instruction->rounding;
    const uint64_t bits = encode(to, value, rounding, flags & PTX_SATFINITE, dither);
    return to == PTX_F32 && flags & PTX_FTZ ? bits_of_float(flush_subnormal(float_of_bits((uint32_t)bits)))
                                            : bits;
}

static uint64_t convert_element(const PtxInstruction *instruction, uint64_t bits, double dither) {
    const PtxType to = instruction->types[0], from = instruction->types[1];
    const bool flushes = instruction->flags & PTX_FTZ && from == PTX_F32;
    if (!ptx_is_float(from) && !ptx_is_float(to))
        return instruction->flags & PTX_SAT ? saturate(bits, ptx_is_signed(from), to) : bits;
    if (!ptx_is_float(from))
        return to_float(instruction, integer_as_double(bits, ptx_is_signed(from), to == PTX_F64), 0);
    if (from == PTX_BF16 && to == PTX_F32 && !instruction->flags)
        return bits << 16;
    double value = flushes ? flush(ptx_decode(from, bits)) : ptx_decode(from, bits);
    if (instruction->flags & PTX_WHOLE && isfinite(value))
        value = round_to_whole(value, instruction->rounding);
    if (to == PTX_TF32 && instruction->rounding == PTX_RNA && isnan(value))
        return bits & ~(uint64_t)0x1fff;
    return ptx_is_float(to) ? to_float(instruction, value, dither) : float_to_integer(value, from, to);
}

static uint64_t pack_integers(const PtxInstruction *instruction, const uint64_t *in) {
    const PtxType to = instruction->types[0];
    const unsigned bits = PTX_TYPES[to].bits;
    uint64_t packed = in[2];
    for (size_t i = 0; i < 2; i++)
        packed = packed << bits | zero_extend(saturate(ptx_extend(in[i], PTX_S32), true, to), bits);
    return packed;
}

uint64_t ptx_convert(const PtxInstruction *instruction, const uint64_t *in) {
    const PtxTypeInfo *to = &PTX_TYPES[instruction->types[0]], *from = &PTX_TYPES[instruction->types[1]];
    if (instruction->opcode == PTX_CVT_PACK)
        return pack_integers(instruction, in);
    if (to->count == 1)
        return convert_element(instruction, in[0], 0);
    /* Of two sources, the first goes to the upper half. */
    uint64_t packed = 0;
    for (unsigned half = 0; half < 2; half++) {
        const uint64_t source =
            from->count == 1 ? in[1 - half] : zero_extend(in[0] >> half * from->bits, from->bits);
        const unsigned random_bits = MAX(23 - to->fraction_bits, 1);
        const double dither =
            instruction->rounding == PTX_RS
                ? ldexp((double)zero_extend(in[2] >> 16 * half, random_bits), -(int)random_bits)
                : 0;
        packed |= zero_extend(convert_element(instruction, source, dither), to->bits) << half * to->bits % 64;
    }
    return packed;
}
