/* Float instructions. */
#include "cpu/approximate.h"
#include "ptx/numbers.h"

#include <stdlib.h>

static uint64_t sign_bit(PtxType type) { return (uint64_t)1 << (PTX_TYPES[type].bits - 1); }

static bool is_subnormal(PtxType type, uint64_t bits) {
    const uint64_t magnitude = bits & (sign_bit(type) - 1);
    return magnitude && !(magnitude >> PTX_TYPES[type].fraction_bits);
}

static uint64_t flushed(const PtxInstruction *instruction, PtxType type, uint64_t bits) {
    return instruction->flags & PTX_FTZ && is_subnormal(type, bits) ? bits & sign_bit(type) : bits;
}

bool ptx_classify(PtxMode test, PtxType type, uint64_t bits) {
    const double value = ptx_decode(type, bits);
    switch (test) {
    case PTX_MODE_FINITE: return isfinite(value);
    case PTX_MODE_INFINITE: return isinf(value);
    case PTX_MODE_NUMBER: return !isnan(value);
    case PTX_MODE_NOTANUMBER: return isnan(value);
    case PTX_MODE_NORMAL: return isfinite(value) && !is_subnormal(type, bits);
    default: return is_subnormal(type, bits);
    }
}

bool ptx_compare_floats(const PtxInstruction *instruction, PtxType type, uint64_t left, uint64_t right) {
    const double a = ptx_decode(type, flushed(instruction, type, left)),
                 b = ptx_decode(type, flushed(instruction, type, right));
    switch (instruction->mode) {
    case PTX_MODE_EQ: return a == b;
    case PTX_MODE_NE: return a < b || a > b;
    case PTX_MODE_LT: return a < b;
    case PTX_MODE_LE: return a <= b;
    case PTX_MODE_GT: return a > b;
    case PTX_MODE_GE: return a >= b;
    case PTX_MODE_EQU: return !(a < b || a > b);
    case PTX_MODE_NEU: return a != b;
    case PTX_MODE_LTU: return !(a >= b);
    case PTX_MODE_LEU: return !(a > b);
    case PTX_MODE_GTU: return !(a <= b);
    case PTX_MODE_GEU: return !(a < b);
    case PTX_MODE_NUM: return !isunordered(a, b);
    default: return isunordered(a, b);
    }
}

static double extreme(const PtxInstruction *instruction, double a, double b) {
    const bool is_negative = !signbit(a) != !signbit(b);
    if (instruction->flags & PTX_MAGNITUDE) {
        a = fabs(a);
        b = fabs(b);
    }
    const bool is_less = a < b || (a == b && signbit(a));
    double found = is_less == (instruction->opcode == PTX_MIN) ? a : b;
    if (isunordered(a, b))
        found = !isnan(a) != !!(instruction->flags & PTX_KEEPS_NAN) ? a : b;
    return instruction->flags & PTX_XORSIGN && is_negative ? -found : found;
}

/* Rounded to odd, for a product that is exact. */
static double add_to_odd(double a, double b) {
    const double sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
    return isfinite(sum) && error && !(bits_of_double(sum) & 1) ? nextafter(sum, error * INFINITY) : sum;
}

static double multiply_add(PtxType type, double a, double b, double c) {
    if (PTX_TYPES[type].bits == 32)
        return fmaf((float)a, (float)b, (float)c);
    return type == PTX_F64 ? fma(a, b, c) : add_to_odd(a * b, c);
}

static double inverse_root_of_double(const PtxInstruction *instruction, double value) {
    if (instruction->flags & PTX_FTZ)
        return approx_of_high_word(value, true);
    if (value > 0 && !isnormal(value) && isfinite(value))
        return inverse_root_of_double(instruction, value * 0x1p54) * 0x1p27;
    const double guess = approx_of_high_word(value, true), error = fma(value, -(guess * guess), 1);
    return value > 0 && isfinite(value) ? fma(fma(error, 0.375, 0.5), guess * error, guess) : 1 / sqrt(value);
}

static double approximate(const PtxInstruction *instruction, PtxType type, double value) {
    const float x = (float)value;
    const bool flushes = instruction->flags & PTX_FTZ;
    if (type == PTX_F64 && instruction->opcode == PTX_RSQRT)
        return inverse_root_of_double(instruction, value);
    switch (instruction->opcode) {
    case PTX_RCP: return type == PTX_F64 ? approx_of_high_word(value, false) : approx_rcp(x);
    case PTX_RSQRT: return flushes ? approx_rsqrt(x) : approx_rsqrt_with_subnormals(x);
    case PTX_SQRT: return flushes ? approx_sqrt(x) : approx_sqrt_with_subnormals(x);
    case PTX_LG2: return flushes ? approx_lg2(x) : approx_lg2_with_subnormals(x);
    case PTX_EX2: return flushes ? approx_ex2(x) : approx_ex2_with_subnormals(x);
    case PTX_SIN: return approx_sin(x);
    case PTX_COS: return approx_cos(x);
    default: return approx_tanh(x);
    }
}

/* For a narrower type than double, the result is such that rounding it gives the right one. */
static double compute(const PtxInstruction *instruction, PtxType type, double a, double b, double c) {
    const bool is_full = instruction->flags & PTX_FULL, flushes = instruction->flags & PTX_FTZ;
    const bool is_approximate = instruction->flags & PTX_APPROX;
    switch (instruction->opcode) {
    case PTX_ADD: return type == PTX_F64 ? a + b : multiply_add(type, a, 1, b);
    case PTX_SUB: return type == PTX_F64 ? a - b : multiply_add(type, b, -1, a);
    case PTX_MUL: return a * b;
    case PTX_MAD:
    case PTX_FMA: return multiply_add(type, a, b, c);
    case PTX_DIV: return a / b;
    case PTX_RCP: return is_approximate ? approximate(instruction, type, a) : 1 / a;
    case PTX_SQRT: return is_approximate ? approximate(instruction, type, a) : sqrt(a);
    case PTX_ABS: return fabs(a);
    case PTX_NEG: return -a;
    case PTX_MIN:
    case PTX_MAX:
        return instruction->operand_count > 3 ? extreme(instruction, extreme(instruction, a, b), c)
                                              : extreme(instruction, a, b);
    case PTX_DIVIDEND: return ptx_scale_for_division((float)a, (float)b, is_full, flushes);
    case PTX_INVERSE: return approx_rcp(ptx_scale_for_division((float)a, (float)a, is_full, flushes));
    case PTX_RSQRT:
    case PTX_EX2:
    case PTX_LG2:
    case PTX_SIN:
    case PTX_COS:
    case PTX_TANH: return approximate(instruction, type, a);
    default: abort(); /* the table lets no other take a float type */
    }
}

uint64_t ptx_float_result(const PtxInstruction *instruction, PtxType type, const uint64_t *in) {
    if (instruction->opcode == PTX_COPYSIGN)
        return (in[0] & sign_bit(type)) | (in[1] & ~sign_bit(type));
    double values[3];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = ptx_decode(type, flushed(instruction, type, in[i]));
    double result = compute(instruction, type, values[0], values[1], values[2]);
    if (instruction->flags & PTX_SAT)
        result = result > 0 ? fmin(result, 1) : 0;
    if (instruction->flags & PTX_RELU && result <= 0)
        result = 0;
    if (PTX_TYPES[type].bits == 32)
        return isnan(result) ? PTX_NAN : flushed(instruction, type, bits_of_float((float)result));
    /* An approximate half is the float32 one, truncated. */
    const bool truncates =
        instruction->flags & PTX_APPROX && result < ldexp(1, 1 << (PTX_TYPES[type].exponent_bits - 1));
    return flushed(instruction, type, ptx_encode(type, result, truncates ? PTX_RZ : PTX_RN));
}
