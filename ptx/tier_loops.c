/* The vector loops of loops.def, built once for each tier. compute.c has their plain twin. */
#include "cpu/approximate.h"
#include "cpu/tier.h"
#include "ptx/numbers.h"

#define u32 uint32_t
#define s32 int32_t
#define u64 uint64_t
#define s64 int64_t
#define f32 float
#define f64 double
#define FTZ flush_subnormal

ALWAYS_INLINE f32 tidy(f32 value) { return value != value ? float_of_bits(PTX_NAN) : value; }
ALWAYS_INLINE bool is_below(f32 a, f32 b) { return (a < b) | ((a == b) & ((s32)bits_of_float(a) < 0)); }
ALWAYS_INLINE f32 wide(Format format, u32 code) { return float_of_bits(format_decode(format, code)); }

ALWAYS_INLINE u32 narrow(Format format, f32 value) {
    return value != value ? (1U << (format.bits - 1)) - 1
                          : format_encode(format, bits_of_float(format_round(format, value)));
}

/* float32 has more than twice the bits of a half, so rounding twice does no harm. */
ALWAYS_INLINE u32 half_sum(Format format, u32 a, u32 b, u32 c) {
    (void)c;
    return narrow(format, wide(format, a) + wide(format, b));
}

ALWAYS_INLINE u32 half_difference(Format format, u32 a, u32 b, u32 c) {
    return half_sum(format, a, b ^ 0x8000, c);
}

ALWAYS_INLINE u32 half_fused(Format format, u32 a, u32 b, u32 c) {
    const f64 product = (f64)wide(format, a) * wide(format, b), addend = wide(format, c);
    const f64 sum = product + addend, part = sum - product,
              error = (product - (sum - part)) + (addend - part);
    const u64 bits = bits_of_double(sum);
    const u64 odd = (bits - ((error < 0) != (sum < 0))) | 1;
    return narrow(format, narrow_to_odd(fabs(error) > 0 ? double_of_bits(odd) : sum));
}

ALWAYS_INLINE u32 half_product(Format format, u32 a, u32 b, u32 c) {
    (void)c;
    return narrow(format, narrow_to_odd((f64)wide(format, a) * wide(format, b)));
}

ALWAYS_INLINE u32 quotient(s32 a, s32 b) {
    return b == -1 ? -(u32)a : (u32)(s32)((f64)a / (b && b != -1 ? b : 1));
}

ALWAYS_INLINE s32 whole(f32 value) {
    const s32 cut = (s32)(fabsf(value) < 0x1p31F ? value : 0), limited = value >= 0x1p31F ? INT32_MAX : cut;
    return value <= -0x1p31F ? INT32_MIN : limited;
}

ALWAYS_INLINE u32 pick(u32 a, u32 b, u32 choice) {
    const u32 byte = (choice & 4 ? b : a) >> (choice & 3) * 8 & 0xff;
    return choice & 8 ? (byte >> 7) * 0xff : byte;
}

/* `how` is the number of upper bits to replace, plus 32 if by the sign. */
ALWAYS_INLINE u32 extend_as(u32 value, u32 how) {
    const u32 raised = value << (how & 31);
    return how & 32 ? (u32)((s32)raised >> (how & 31)) : raised >> (how & 31);
}

/* A constant source has no wrap, and only one lane. */
#define SOURCE(T, name, index)                                                                               \
    T name##_repeated[PTX_WARP];                                                                             \
    const size_t name##_wrap = in[index].wrap;                                                               \
    const T *name##_lanes = name##_wrap ? (const T *)in[index].data : name##_repeated;                       \
    for (size_t j = 0; !name##_wrap && j < PTX_WARP; j++)                                                    \
        name##_repeated[j] = *(const T *)in[index].data;

#define LOOP(name, when, Result, A, B, C, lane)                                                              \
    static void loop_##name(void *out, const Lanes *in, size_t count) {                                      \
        SOURCE(A, a, 0) SOURCE(B, b, 1) SOURCE(C, c, 2) for (size_t i = 0; i < count; i += PTX_WARP) {       \
            const A *as = a_lanes + (i & a_wrap);                                                            \
            const B *bs = b_lanes + (i & b_wrap);                                                            \
            const C *cs = c_lanes + (i & c_wrap);                                                            \
            _Pragma("omp simd") for (size_t j = 0; j < PTX_WARP; j++) {                                      \
                const A a = as[j];                                                                           \
                const B b = bs[j];                                                                           \
                const C c = cs[j];                                                                           \
                (void)b, (void)c;                                                                            \
                ((Result *)out)[i + j] = (Result)(lane);                                                     \
            }                                                                                                \
        }                                                                                                    \
    }
#include "ptx/loops.def"

static void loop_butterfly(void *out, const Lanes *in, size_t count) {
    const u32 offset = *(const u32 *)in[1].data & 31;
    for (size_t i = 0; i < count; i += PTX_WARP) {
        u32 lanes[PTX_WARP];
        memcpy(lanes, (const u32 *)in[0].data + i, sizeof lanes);
        for (u32 j = 0; j < PTX_WARP; j++)
            ((u32 *)out)[i + j] = lanes[j ^ offset];
    }
}

/* When a loop applies */

static bool is(const PtxInstruction *i, PtxOpcode opcode) { return i->opcode == opcode; }
static bool has_bits(const PtxInstruction *i, unsigned bits) { return ptx_type_bits(i->types[0]) == bits; }

/* Untyped bits count as unsigned. */
static bool has(const PtxInstruction *i, PtxType type, unsigned flags) {
    const PtxType own = i->types[0];
    return (PTX_TYPES[own].kind == PTX_BITS ? own + (PTX_U8 - PTX_B8) : own) == type && i->flags == flags;
}

static bool is_whole(PtxType type) { return !ptx_is_float(type) && PTX_TYPES[type].count == 1; }
static bool is_integer(const PtxInstruction *i, PtxOpcode opcode) {
    return is(i, opcode) && is_whole(i->types[0]) && !i->flags;
}
static bool is_product(const PtxInstruction *i, PtxMode part) {
    return (is_integer(i, PTX_MUL) || is_integer(i, PTX_MAD)) && i->mode == part;
}
static bool tests(const PtxInstruction *i, PtxMode mode, PtxType type) {
    return is(i, PTX_SETP) && i->mode == mode && !i->second_mode && has(i, type, 0);
}
static bool is_flushed_test(const PtxInstruction *i, PtxMode mode) {
    return is(i, PTX_SETP) && i->mode == mode && !i->second_mode && has(i, PTX_F32, PTX_FTZ);
}

static bool is_fused(const PtxInstruction *i, bool negates_product, bool negates_addend) {
    return is(i, PTX_FMA) && has(i, PTX_F32, 0) && i->sources[0].is_negated == negates_product &&
           !i->sources[1].is_negated && i->sources[2].is_negated == negates_addend;
}

static bool is_inner_field(const PtxInstruction *i) {
    const PtxValue *start = &i->sources[1], *length = &i->sources[2];
    return is(i, PTX_BFE) && start->kind == PTX_CONSTANT && length->kind == PTX_CONSTANT && length->bits &&
           start->bits < 32 && length->bits <= 32 - start->bits;
}

static bool converts(const PtxInstruction *i, PtxType to, PtxType from, unsigned flags,
                     PtxRounding rounding) {
    return is(i, PTX_CVT) && i->types[0] == to && i->types[1] == from && i->flags == flags &&
           i->rounding == rounding;
}

static bool resizes(const PtxInstruction *i) { return is_integer(i, PTX_CVT) && is_whole(i->types[1]); }
static bool extends(const PtxInstruction *i, PtxType from) {
    return resizes(i) && has_bits(i, 64) && i->types[1] == from;
}

/* Into 32 bits or fewer. It gives the loop its last source. */
static bool truncates(PtxInstruction *i) {
    const PtxType to = i->types[0], from = i->types[1],
                  kept = ptx_type_bits(from) < ptx_type_bits(to) ? from : to;
    if (!resizes(i) || has_bits(i, 64) ||
        (kept == from && !has_bits(i, 32) && ptx_is_signed(from) && !ptx_is_signed(to)))
        return false;
    i->sources[2] = ptx_constant(32 - ptx_type_bits(kept) + (ptx_is_signed(kept) ? 32 : 0), PTX_U32);
    return true;
}

static bool is_as_wide(const PtxValue *value, size_t bytes) {
    if (value->kind != PTX_REGISTER)
        return value->kind == PTX_ABSENT || ptx_type_bits(value->type) <= 8 * bytes;
    return value->is_wide == (bytes == 8) && (ptx_type_bits(value->type) == 64) == value->is_wide;
}

static bool gather_values(PtxInstruction *i) {
    if (!ptx_writes(i) || i->operands[0].count != 1 || i->operands[0].parts->kind != PTX_REGISTER)
        return false;
    i->result = *i->operands[0].parts;
    uint32_t count = 0;
    for (uint32_t operand = 1; operand + is(i, PTX_SHFL) < i->operand_count; operand++)
        for (uint32_t part = 0; part < i->operands[operand].count; part++, count++)
            i->sources[MIN(count, PTX_LOOP_SOURCES - 1U)] = i->operands[operand].parts[part];
    const bool is_negated = i->sources[0].is_negated || i->sources[1].is_negated || i->sources[2].is_negated;
    return count <= PTX_LOOP_SOURCES - (is(i, PTX_MIN) || is(i, PTX_MAX) ? 1U : 0U) &&
           (!is_negated || is_fused(i, true, false) || is_fused(i, false, true));
}

static bool is_butterfly(const PtxInstruction *i) {
    return is(i, PTX_SHFL) && i->mode == PTX_MODE_BFLY && i->sources[0].kind == PTX_REGISTER &&
           !i->sources[0].is_wide && !i->result.is_wide && i->sources[1].kind == PTX_CONSTANT &&
           i->sources[2].kind == PTX_CONSTANT && i->sources[2].bits == 31;
}

static void offer(PtxInstruction *i, PtxLoop *loop, size_t result, size_t a, size_t b, size_t c) {
    if (!i->loop && is_as_wide(&i->result, result) && is_as_wide(&i->sources[0], a) &&
        is_as_wide(&i->sources[1], b) && is_as_wide(&i->sources[2], c))
        i->loop = loop;
}

static void choose(PtxInstruction *i) {
    /* Only float32 and float64 arithmetic follows the processor's rounding. */
    const bool is_directed = i->rounding > PTX_RN && !(i->flags & PTX_WHOLE);
    if (!gather_values(i) || (is_directed && PTX_TYPES[i->types[0]].bits < 32))
        return;
    i->loop = is_butterfly(i) ? loop_butterfly : NULL;
#define LOOP(name, when, Result, A, B, C, lane)                                                              \
    if (when)                                                                                                \
        offer(i, loop_##name, sizeof(Result), sizeof(A), sizeof(B), sizeof(C));
#include "ptx/loops.def"
}

/* Masks and formats */

static void narrow_mask(uint32_t *kept, const PtxMask *mask, const uint32_t *predicates, bool wanted) {
    for (uint32_t warp = mask->first; warp < mask->end; warp++) {
        uint32_t bits = 0;
#pragma omp simd reduction(| : bits)
        for (uint32_t j = 0; j < PTX_WARP; j++)
            bits |= (predicates[(size_t)warp * PTX_WARP + j] & 1) << j;
        kept[warp] = mask->warps[warp] & (wanted ? bits : ~bits);
    }
}

static void blend(void *out, const void *in, const PtxMask *mask, bool is_wide) {
    for (size_t warp = mask->first; warp < mask->end; warp++) {
        const uint32_t bits = mask->warps[warp], shift = is_wide;
        u32 *to = (u32 *)out + (warp * PTX_WARP << shift);
        const u32 *from = (const u32 *)in + (warp * PTX_WARP << shift);
#pragma omp simd
        for (uint32_t j = 0; j < (uint32_t)PTX_WARP << shift; j++)
            to[j] = bits >> (j >> shift) & 1 ? from[j] : to[j];
    }
}

ALWAYS_INLINE uint32_t locate_lanes(char **places, PtxAddresses at, PtxRegion region, uint64_t misalignment,
                                    bool are_wide) {
    u64 strays = 0;
#pragma omp simd reduction(| : strays)
    for (u64 j = 0; j < PTX_WARP; j++) {
        const u64 base = are_wide ? ((const u64 *)at.bases)[j] : ((const u32 *)at.bases)[j];
        const u64 address = at.window + ((base + at.offset) & at.kept), distance = address - region.start;
        ((u64 *)places)[j] = (uintptr_t)region.memory + distance;
        strays |= (u64)((distance >= region.bytes) | ((address & misalignment) != 0)) << j;
    }
    return (uint32_t)strays;
}

static uint32_t locate(char **places, const PtxAddresses *at, const PtxRegion *region,
                       uint64_t misalignment) {
    return at->are_wide ? locate_lanes(places, *at, *region, misalignment, true)
                        : locate_lanes(places, *at, *region, misalignment, false);
}

static void widen(void *lanes, const void *packed, size_t count, PtxType type) {
#define WIDEN(T, lane)                                                                                       \
    _Pragma("omp simd") for (size_t j = 0; j < count; j++) {                                                 \
        const T code = ((const T *)packed)[j];                                                               \
        ((u32 *)lanes)[j] = (u32)(lane);                                                                     \
    }                                                                                                        \
    break
    switch (type) {
    // NOLINTNEXTLINE(bugprone-branch-clone): it cannot see into OpenMP's loops
    case PTX_F16: WIDEN(uint16_t, format_decode(FORMAT_F16, code));
    case PTX_BF16: WIDEN(uint16_t, format_decode(FORMAT_BF16, code));
    case PTX_E4M3: WIDEN(uint8_t, format_decode(FORMAT_E4M3, code));
    case PTX_E5M2: WIDEN(uint8_t, format_decode(FORMAT_E5M2, code));
    case PTX_TF32: WIDEN(u32, code & ~0x1fffU);
    case PTX_S8: WIDEN(uint8_t, sign_extend(code, 8));
    case PTX_U8: WIDEN(uint8_t, code);
    default: memcpy(lanes, packed, count * sizeof(f64));
    }
}

const PtxTier TIERED(PTX_TIER) = {choose, narrow_mask, blend, locate, widen};
