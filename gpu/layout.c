#include "gpu/layout.h"

#include "ir/dependence.h"

unsigned layout_first_bit_of_axis(const IrType *type, uint32_t axis) {
    unsigned bit = 0;
    while (++axis < type->rank)
        bit += log2_of(type->shape[axis]);
    return bit;
}

uint32_t layout_bits_of_axis(const IrType *type, uint32_t axis) {
    return (type->shape[axis] - 1) << layout_first_bit_of_axis(type, axis);
}

BitMap layout_bits_moved_by(const IrOp *op) {
    BitMap map;
    memset(&map, -1, sizeof map);
    EACH_BIT (bit, all_bits(ir_result(op)->type)) {
        const uint32_t index = ir_moved_from((IrElement){ir_result(op), 1U << bit}).index;
        map.source[bit] = (int8_t)(index ? (int)log2_of(index) : -1);
    }
    return map;
}

BitMap layout_bits_inserted(unsigned first, unsigned count) {
    BitMap map;
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        map.source[bit] = (int8_t)(bit < first ? (int)bit : bit < first + count ? -1 : (int)(bit - count));
    return map;
}

BitMap layout_bits_removed(unsigned first, unsigned count) {
    BitMap map;
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        map.source[bit] = (int8_t)(bit < first                ? (int)bit
                                   : bit + count < INDEX_BITS ? (int)(bit + count)
                                                              : -1);
    return map;
}

BitMap layout_bits_transposed(unsigned low, unsigned high) {
    BitMap map;
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        map.source[bit] = (int8_t)(bit < high ? bit + low : bit < high + low ? bit - high : bit);
    return map;
}

uint32_t layout_bits_placed_in(GpuLayout layout, unsigned first, unsigned end) {
    uint32_t bits = 0;
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        bits |= (uint32_t)(layout.place[bit] >= first && layout.place[bit] < end) << bit;
    return bits;
}

uint32_t layout_placed_bits(GpuLayout layout) { return layout_bits_placed_in(layout, THREAD, UINT8_MAX); }

uint32_t layout_used_thread_bits(GpuLayout layout) {
    uint32_t used = 0;
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        used |= is_thread(layout.place[bit]) ? 1U << (layout.place[bit] - THREAD) : 0;
    return used;
}

uint32_t layout_register_count(GpuLayout layout) {
    return 1U << count_bits(layout_bits_placed_in(layout, REGISTER, UINT8_MAX));
}

GpuLayout layout_moved(GpuLayout layout, BitMap map) {
    GpuLayout moved = {.priority = layout.priority};
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        moved.place[bit] = map.source[bit] < 0 ? NOWHERE : layout.place[map.source[bit]];
    return moved;
}

GpuLayout layout_of(GpuLayout layout, uint32_t bits) {
    GpuLayout part = {.priority = layout.priority};
    EACH_BIT (bit, bits) {
        const uint8_t place = layout.place[bit];
        part.place[bit] =
            is_register(place)
                ? (uint8_t)(REGISTER + count_bits(bits & layout_bits_placed_in(layout, REGISTER, place)))
                : place;
    }
    return part;
}

GpuLayout layout_in_registers(uint32_t bits) { return layout_with_low_registers((GpuLayout){0}, bits); }

GpuLayout layout_with_low_registers(GpuLayout layout, uint32_t bits) {
    GpuLayout result = layout_of(layout, ~bits);
    uint8_t next = REGISTER;
    for (unsigned bit = 0; bit < INDEX_BITS; bit++) {
        if (bits >> bit & 1)
            result.place[bit] = next++;
        else if (is_register(result.place[bit]))
            result.place[bit] += count_bits(bits);
    }
    return result;
}

GpuLayout layout_coalesced(uint32_t bits, unsigned first, unsigned vector_bits, unsigned thread_bits) {
    GpuLayout layout = {.priority = CHOSEN};
    const unsigned count = count_bits(bits);
    vector_bits = MIN(vector_bits, count - MIN(count, thread_bits));
    unsigned registers = 0, threads = 0;
    for (unsigned step = 0; step < INDEX_BITS; step++) {
        const unsigned bit = (first + step) % INDEX_BITS;
        if (bits >> bit & 1)
            layout.place[bit] =
                (uint8_t)(registers < vector_bits || threads == thread_bits ? REGISTER + registers++
                                                                            : THREAD + threads++);
    }
    return layout;
}

bool layout_covers(GpuLayout from, GpuLayout to) {
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)
        if (is_thread(from.place[bit]) ? from.place[bit] != to.place[bit]
                                       : is_register(from.place[bit]) && is_thread(to.place[bit]))
            return false;
    return true;
}
