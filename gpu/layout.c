#include "gpu/layout.h"

#include "ir/dependence.h"

unsigned first_bit_of_axis(const IrType *type, uint32_t axis) {
    unsigned bit = 0;
    while (++axis < type->rank)
        bit += log2_of(type->shape[axis]);
    return bit;
}

uint32_t bits_of_axis(const IrType *type, uint32_t axis) {
    return (type->shape[axis] - 1) << first_bit_of_axis(type, axis);
}

BitMap bits_moved_by(const IrOp *op) {
    BitMap map;
    memset(&map, -1, sizeof map);
    EACH_BIT(bit, all_bits(ir_result(op)->type)) {
        const uint32_t index = ir_moved_from((IrElement){ir_result(op), 1U << bit}).index;
        map.source[bit] = (int8_t)(index ? (int)log2_of(index) : -1);
    }
    return map;
}

BitMap bits_inserted(unsigned first, unsigned count) {
    BitMap map;
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        map.source[bit] = (int8_t)(bit < first ? (int)bit : bit < first + count ? -1 : (int)(bit - count));
    return map;
}

BitMap bits_removed(unsigned first, unsigned count) {
    BitMap map;
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        map.source[bit] = (int8_t)(bit < first                ? (int)bit
                                   : bit + count < INDEX_BITS ? (int)(bit + count)
                                                              : -1);
    return map;
}

BitMap bits_transposed(unsigned low, unsigned high) {
    BitMap map;
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        map.source[bit] = (int8_t)(bit < high ? bit + low : bit < high + low ? bit - high : bit);
    return map;
}

uint32_t bits_placed_in(Spread spread, unsigned first, unsigned end) {
    uint32_t bits = 0;
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        bits |= (uint32_t)(spread.place[bit] >= first && spread.place[bit] < end) << bit;
    return bits;
}

uint32_t placed_bits(Spread spread) { return bits_placed_in(spread, THREAD, UINT8_MAX); }

uint32_t used_thread_bits(Spread spread) {
    uint32_t used = 0;
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        used |= is_thread(spread.place[bit]) ? 1U << (spread.place[bit] - THREAD) : 0;
    return used;
}

uint32_t register_count(Spread spread) {
    return 1U << count_bits(bits_placed_in(spread, REGISTER, UINT8_MAX));
}

Spread spread_moved(Spread spread, BitMap map) {
    Spread moved = {.firmness = spread.firmness};
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        moved.place[bit] = map.source[bit] < 0 ? NOWHERE : spread.place[map.source[bit]];
    return moved;
}

Spread spread_of(Spread spread, uint32_t bits) {
    Spread part = {.firmness = spread.firmness};
    EACH_BIT(bit, bits) {
        const uint8_t place = spread.place[bit];
        part.place[bit] =
            is_register(place)
                ? (uint8_t)(REGISTER + count_bits(bits & bits_placed_in(spread, REGISTER, place)))
                : place;
    }
    return part;
}

Spread spread_in_registers(uint32_t bits) { return with_low_registers((Spread){0}, bits); }

Spread with_low_registers(Spread spread, uint32_t bits) {
    Spread result = spread_of(spread, ~bits);
    uint8_t next = REGISTER;
    for (unsigned bit = 0; bit < INDEX_BITS; bit++) {
        if (bits >> bit & 1)
            result.place[bit] = next++;
        else if (is_register(result.place[bit]))
            result.place[bit] += count_bits(bits);
    }
    return result;
}

Spread spread_coalesced(uint32_t bits, unsigned first, unsigned vector_bits, unsigned thread_bits) {
    Spread spread = {.firmness = CHOSEN};
    const unsigned count = count_bits(bits);
    vector_bits = MIN(vector_bits, count - MIN(count, thread_bits));
    unsigned registers = 0, threads = 0;
    for (unsigned step = 0; step < INDEX_BITS; step++) {
        const unsigned bit = (first + step) % INDEX_BITS;
        if (bits >> bit & 1)
            spread.place[bit] =
                (uint8_t)(registers < vector_bits || threads == thread_bits ? REGISTER + registers++
                                                                            : THREAD + threads++);
    }
    return spread;
}

bool spread_serves(Spread from, Spread to) {
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        if (is_thread(from.place[bit]) ? from.place[bit] != to.place[bit]
                                       : is_register(from.place[bit]) && is_thread(to.place[bit]))
            return false;
    return true;
}
