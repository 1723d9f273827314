/* The value of each instruction for one thread. */
#pragma once

#include "cpu/formats.h"
#include "ptx/program.h"

enum { PTX_MAX_SOURCES = 8, PTX_MAX_RESULTS = 4, PTX_NAN = 0x7fffffff };

static inline uint64_t ptx_extend(uint64_t bits, PtxType type) {
    const unsigned width = ptx_type_bits(type);
    return ptx_is_signed(type) ? (uint64_t)sign_extend(bits, width) : zero_extend(bits, width);
}

/* convert.c. These take and give one element of a float type. */
double ptx_decode(PtxType type, uint64_t bits);
/* A NaN comes out as the GPU's. A format that has no infinity saturates. */
uint64_t ptx_encode(PtxType type, double value, PtxRounding rounding);
uint64_t ptx_convert(const PtxInstruction *instruction, const uint64_t *in);

/* integers.c. `in` has the sources in order, each extended as its type says. A carry goes to `*carry`. */
uint64_t ptx_integer_result(const PtxInstruction *instruction, PtxType type, const uint64_t *in,
                            uint64_t *carry);
bool ptx_compare_integers(PtxMode test, bool is_signed, uint64_t a, uint64_t b);

/* floats.c. float32 and float64 round as the processor is set to. */
uint64_t ptx_float_result(const PtxInstruction *instruction, PtxType type, const uint64_t *in);
bool ptx_compare_floats(const PtxInstruction *instruction, PtxType type, uint64_t a, uint64_t b);
bool ptx_classify(PtxMode test, PtxType type, uint64_t bits);

/* compute.c. What an atomic or a reduction makes of two values of a type. */
uint64_t ptx_combine(PtxMode mode, PtxType type, uint64_t old, uint64_t value);

/* matrices.c */
bool ptx_fits_tensor_cores(const PtxInstruction *instruction);

/* ptxas scales both sides of an approximate division, so that the reciprocal is a normal number. */
ALWAYS_INLINE float ptx_scale_for_division(float value, float divisor, bool is_full, bool flushes) {
    const float quartered = is_full && fabsf(divisor) > 0x1p126F ? value * 0.25F : value;
    return !flushes && fabsf(divisor) < 0x1p-126F ? value * 0x1p24F : quartered;
}
