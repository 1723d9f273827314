/* What is known of loops and lanes on every tier. */
#include "cpu/cpu.h"
#include "cpu/formats.h"
#include "cpu/lane_types.h"

const LoopInfo CPU_LOOPS[LOOP_COUNT] = {
#define LOOP(name, width, arity, Result, A, B, C, expression)                                                \
    {#name,                                                                                                  \
     arity,                                                                                                  \
     sizeof(TYPE(Result, width)),                                                                            \
     {sizeof(TYPE(A, width)), sizeof(TYPE(B, width)), sizeof(TYPE(C, width))}},
#include "cpu/loops.def"
#define MATH(name, function, accuracy, arity) {#name "32", arity, 4, {4, 4}}, {#name "64", arity, 8, {8, 8}},
#include "cpu/math.def"
};

static bool is_narrow_float(Element element) { return element_is_float(element) && element < ELEMENT_F32; }

LoopId cpu_loop_to_normalize(Element element) {
    if (is_narrow_float(element))
        return loop_for_format(LOOP_ROUND_E4M3, element);
    return element < ELEMENT_I32 ? LOOP_WRAP_I1 + (LoopId)element : LOOP_COUNT;
}

static Format format_of(Element element) {
    const Format formats[] = {FORMAT_E4M3,      FORMAT_E5M2, FORMAT_E4M3_FNUZ,
                              FORMAT_E5M2_FNUZ, FORMAT_F16,  FORMAT_BF16};
    return formats[element - ELEMENT_E4M3];
}

int64_t lane_from_bits(Element element, uint64_t bits) {
    if (is_narrow_float(element))
        return (int32_t)format_decode(format_of(element), (uint32_t)bits);
    return sign_extend(bits, ELEMENTS[element].bits);
}

uint64_t lane_to_bits(Element element, int64_t lane) {
    if (is_narrow_float(element))
        return format_encode(format_of(element), (uint32_t)lane);
    return zero_extend((uint64_t)lane, ELEMENTS[element].bits);
}

int64_t lane_from_double(Element element, double value) {
    if (element == ELEMENT_F64)
        return (int64_t)bits_of_double(value);
    if (element == ELEMENT_F32)
        return (int32_t)bits_of_float((float)value);
    Format format = format_of(element);
    bool is_exact = isinf(value) && format.specials == SPECIALS_IEEE;
    return (int32_t)bits_of_float(is_exact ? (float)value : format_round(format, narrow_to_odd(value)));
}

double lane_to_double(Element element, int64_t lane) {
    return element == ELEMENT_F64 ? double_of_bits((uint64_t)lane) : float_of_bits((uint32_t)lane);
}

static bool has_step(const Remap *remap, uint32_t step) {
    for (uint32_t lane = 0; lane < LANE_GROUP; lane++)
        if (remap->within_group[lane] != lane * step)
            return false;
    return true;
}

static RemapKind kind_of_remap(const Remap *remap) {
    const uint32_t reach = remap->within_group[LANE_GROUP - 1];
    if (has_step(remap, 0))
        return REMAP_SPLAT;
    if (has_step(remap, 1))
        return REMAP_COPY;
    if (has_step(remap, 2))
        return REMAP_EVERY_OTHER;
    if (reach < LANE_GROUP)
        return REMAP_SHUFFLE;
    return reach < 2 * LANE_GROUP ? REMAP_SHUFFLE_TWO : REMAP_GATHER;
}

void cpu_prepare_remap(Remap *remap) {
    const unsigned group_bits = log2_of(LANE_GROUP);
    for (uint32_t lane = 0; lane < LANE_GROUP; lane++) {
        remap->within_group[lane] = 0;
        for (unsigned bit = 0; bit < group_bits; bit++)
            remap->within_group[lane] += (lane >> bit & 1) * remap->strides[bit];
    }
    remap->kind = kind_of_remap(remap);

    /* Counting up sets one bit and clears those below it. */
    int32_t cleared = 0;
    for (unsigned bit = group_bits; bit < MAX_INDEX_BITS; bit++) {
        remap->next_group[bit - group_bits] = (int32_t)remap->strides[bit] - cleared;
        cleared += (int32_t)remap->strides[bit];
    }
}
