/* Integer and bit instructions. */
#include "ptx/numbers.h"

#include <stdlib.h>

__extension__ typedef unsigned __int128 Twice;

bool ptx_compare_integers(PtxMode test, bool is_signed, uint64_t a, uint64_t b) {
    const bool is_less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    switch (test) {
    case PTX_MODE_EQ: return a == b;
    case PTX_MODE_NE: return a != b;
    case PTX_MODE_LT:
    case PTX_MODE_LO: return is_less;
    case PTX_MODE_LE:
    case PTX_MODE_LS: return is_less || a == b;
    case PTX_MODE_GT:
    case PTX_MODE_HI: return !is_less && a != b;
    default: return !is_less;
    }
}

static uint64_t low_ones(uint64_t count) { return count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1; }
static uint64_t shift_left(uint64_t value, uint64_t count) { return count < 64 ? value << count : 0; }

static uint64_t shift_right(uint64_t value, uint64_t count, bool is_signed) {
    if (is_signed)
        return (uint64_t)((int64_t)value >> MIN(count, 63U));
    return count < 64 ? value >> count : 0;
}

static uint64_t multiply(PtxMode part, unsigned bits, bool is_signed, uint64_t a, uint64_t b) {
    const Twice product = is_signed ? (Twice)(int64_t)a * (Twice)(int64_t)b : (Twice)a * b;
    return (uint64_t)(part == PTX_MODE_HI ? product >> bits : product);
}

static uint64_t multiply_24(PtxMode part, bool is_signed, uint64_t a, uint64_t b) {
    const uint64_t product = is_signed ? (uint64_t)(sign_extend(a, 24) * sign_extend(b, 24))
                                       : zero_extend(a, 24) * zero_extend(b, 24);
    return part == PTX_MODE_HI ? product >> 16 : product;
}

static uint64_t add(const PtxInstruction *instruction, unsigned bits, uint64_t a, uint64_t b,
                    uint64_t *carry) {
    const uint64_t sum = a + b + *carry;
    *carry = (uint64_t)(((Twice)zero_extend(a, bits) + zero_extend(b, bits) + *carry) >> bits);
    return instruction->flags & PTX_SAT ? (uint64_t)MIN(MAX((int64_t)sum, INT32_MIN), INT32_MAX) : sum;
}

static uint64_t subtract(const PtxInstruction *instruction, unsigned bits, uint64_t a, uint64_t b,
                         uint64_t *borrow) {
    uint64_t carry = !*borrow;
    const uint64_t difference = add(instruction, bits, a, ~b, &carry);
    *borrow = !carry;
    return difference;
}

/* By zero, both give all ones. A 64-bit division is done in 32 bits if its operands fit them. */
static uint64_t divide(bool wants_remainder, bool is_signed, uint64_t a, uint64_t b) {
    if (!b)
        return UINT64_MAX;
    if (!is_signed)
        return wants_remainder ? a % b : a / b;
    if (b == UINT64_MAX)
        return wants_remainder ? 0 : -a;
    return (uint64_t)(wants_remainder ? (int64_t)a % (int64_t)b : (int64_t)a / (int64_t)b);
}

static uint64_t extreme(const PtxInstruction *instruction, bool is_signed, uint64_t a, uint64_t b) {
    const uint64_t found =
        ptx_compare_integers(PTX_MODE_LT, is_signed, a, b) == (instruction->opcode == PTX_MIN) ? a : b;
    return instruction->flags & PTX_RELU && (int64_t)found < 0 ? 0 : found;
}

static uint64_t dot_product(const PtxInstruction *instruction, const uint64_t *in) {
    const unsigned count = instruction->opcode == PTX_DP4A ? 4 : 2, bits = 32 / count;
    uint64_t total = in[2];
    for (unsigned i = 0; i < count; i++) {
        const uint64_t a = in[0] >> i * bits,
                       b = in[1] >> (i * 8 + (instruction->mode == PTX_MODE_HI ? 16 : 0));
        total +=
            (ptx_is_signed(instruction->types[0]) ? (uint64_t)sign_extend(a, bits) : zero_extend(a, bits)) *
            ptx_extend(b, ptx_is_signed(instruction->types[1]) ? PTX_S8 : PTX_U8);
    }
    return total;
}

static uint64_t look_up_bits(const uint64_t *in) {
    uint64_t result = 0;
    for (unsigned row = 0; row < 8; row++)
        if (in[3] >> row & 1)
            result |= (row & 4 ? in[0] : ~in[0]) & (row & 2 ? in[1] : ~in[1]) & (row & 1 ? in[2] : ~in[2]);
    return result;
}

static uint64_t count_of(const PtxInstruction *instruction, uint64_t count) {
    return instruction->flags & PTX_CLAMP ? MIN(count, 32U) : count & 31;
}

static uint64_t funnel_shift(const PtxInstruction *instruction, const uint64_t *in) {
    const uint64_t both = in[1] << 32 | in[0], count = count_of(instruction, in[2]);
    return instruction->mode == PTX_MODE_L ? both << count >> 32 : both >> count;
}

static uint64_t extend_field(uint64_t field, uint64_t length, bool is_signed) {
    return is_signed && length ? (uint64_t)sign_extend(field, (unsigned)MIN(length, 64U))
                               : field & low_ones(length);
}

static uint64_t insert_field(const uint64_t *in) {
    const uint64_t where = shift_left(low_ones(in[3] & 0xff), in[2] & 0xff);
    return (in[1] & ~where) | (shift_left(in[0], in[2] & 0xff) & where);
}

static unsigned byte_choice(PtxMode mode, unsigned selector, unsigned place) {
    const unsigned first = selector & 3;
    switch (mode) {
    case PTX_MODE_F4E: return first + place;
    case PTX_MODE_B4E: return (first - place) & 7;
    case PTX_MODE_RC8: return first;
    case PTX_MODE_ECL: return MAX(first, place);
    case PTX_MODE_ECR: return MIN(first, place);
    case PTX_MODE_RC16: return (first & 1) * 2 + (place & 1);
    default: return selector >> 4 * place & 15;
    }
}

static uint64_t permute(PtxMode mode, const uint64_t *in) {
    uint64_t result = 0;
    for (unsigned place = 0; place < 4; place++) {
        const unsigned choice = byte_choice(mode, (unsigned)in[2], place);
        const uint64_t byte = (in[1] << 32 | in[0]) >> 8 * (choice & 7) & 0xff;
        result |= (choice & 8 ? (byte >> 7) * 0xff : byte) << 8 * place;
    }
    return result;
}

static uint64_t reverse(uint64_t value, unsigned bits) {
    uint64_t result = 0;
    for (unsigned i = 0; i < bits; i++)
        result = result << 1 | (value >> i & 1);
    return result;
}

static unsigned length_of(uint64_t value) { return value ? 64U - (unsigned)__builtin_clzll(value) : 0; }

static uint64_t find_top_bit(const PtxInstruction *instruction, unsigned bits, bool is_signed,
                             uint64_t value) {
    const unsigned length = length_of(is_signed && (int64_t)value < 0 ? ~value : value);
    return instruction->flags & PTX_SHIFTAMT && length ? bits - length : length - (uint64_t)1;
}

uint64_t ptx_integer_result(const PtxInstruction *instruction, PtxType type, const uint64_t *in,
                            uint64_t *carry) {
    const unsigned bits = PTX_TYPES[type].bits;
    const bool is_signed = ptx_is_signed(type);
    const PtxMode mode = instruction->mode;
    const uint64_t a = in[0], b = in[1], c = in[2];
    *carry = instruction->opcode == PTX_MADC
                 ? in[3]
                 : c * (instruction->opcode == PTX_ADDC || instruction->opcode == PTX_SUBC);
    switch (instruction->opcode) {
    case PTX_ADD:
    case PTX_ADDC: return add(instruction, bits, a, b, carry);
    case PTX_SUB:
    case PTX_SUBC: return subtract(instruction, bits, a, b, carry);
    case PTX_MUL: return multiply(mode, bits, is_signed, a, b);
    case PTX_MAD:
    case PTX_MADC: return add(instruction, bits, multiply(mode, bits, is_signed, a, b), c, carry);
    case PTX_MUL24: return multiply_24(mode, is_signed, a, b);
    case PTX_MAD24: return multiply_24(mode, is_signed, a, b) + c;
    case PTX_DIV: return divide(false, is_signed, a, b);
    case PTX_REM: return divide(true, is_signed, a, b);
    case PTX_ABS: return (int64_t)a < 0 ? -a : a;
    case PTX_NEG: return -a;
    case PTX_MIN:
    case PTX_MAX: return extreme(instruction, is_signed, a, b);
    case PTX_SAD: return c + (ptx_compare_integers(PTX_MODE_LT, is_signed, a, b) ? b - a : a - b);
    case PTX_DP4A:
    case PTX_DP2A: return dot_product(instruction, in);
    case PTX_AND: return a & b;
    case PTX_OR: return a | b;
    case PTX_XOR: return a ^ b;
    case PTX_NOT: return ~a;
    case PTX_CNOT: return !a;
    case PTX_LOP3: return look_up_bits(in);
    case PTX_SHL: return shift_left(a, b);
    case PTX_SHR: return shift_right(a, b, is_signed);
    case PTX_SHF: return funnel_shift(instruction, in);
    case PTX_BFE: return extend_field(shift_right(a, b & 0xff, is_signed), c & 0xff, is_signed);
    case PTX_BFI: return insert_field(in);
    case PTX_BMSK: return low_ones(count_of(instruction, b)) << count_of(instruction, a);
    case PTX_SZEXT: return extend_field(a, count_of(instruction, b), is_signed);
    case PTX_PRMT: return permute(mode, in);
    case PTX_BREV: return reverse(a, bits);
    case PTX_POPC: return (uint64_t)__builtin_popcountll(zero_extend(a, bits));
    case PTX_CLZ: return bits - length_of(zero_extend(a, bits));
    case PTX_BFIND: return find_top_bit(instruction, bits, is_signed, a);
    default: abort(); /* the table lets no other take an integer type */
    }
}
