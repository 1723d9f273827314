/* Where the elements of a block live. Every side is a power of two, so an element's row-major index is a
 * string of bits, and a layout gives each of them a place: a bit of the thread's number, or a bit of the
 * index into that thread's array. Threads that differ only in unused bits hold copies. */
#pragma once

#include "ir/ir.h"

enum { INDEX_BITS = 22, LANE_BITS = 5 };
/* A bit that is NOWHERE does not affect the value. */
enum { NOWHERE = 0, THREAD = 32, WARP = THREAD + LANE_BITS, REGISTER = 64 };

/* Where two layouts meet, the one of higher priority stays. */
typedef enum { GUESSED, CHOSEN, FIXED_BY_TENSOR_CORES } LayoutPriority;

typedef struct {
    uint8_t place[INDEX_BITS];
    uint8_t priority;
} GpuLayout;

/* For each bit of a new index, the bit of the old one that it stands for, or -1. */
typedef struct {
    int8_t source[INDEX_BITS];
} BitMap;

static inline bool is_register(uint8_t place) { return place >= REGISTER; }
static inline bool is_thread(uint8_t place) { return place >= THREAD && place < REGISTER; }
static inline uint32_t bit_range(unsigned first, unsigned count) { return ((1U << count) - 1) << first; }
static inline unsigned count_bits(uint32_t bits) { return (unsigned)__builtin_popcount(bits); }
static inline uint32_t all_bits(const IrType *type) { return type->kind == IR_BLOCK ? type->count - 1 : 0; }
#define EACH_BIT(bit, bits)                                                                                  \
    for (unsigned bit = 0; bit < INDEX_BITS; bit++)                                                          \
        if ((bits) >> bit & 1)

unsigned layout_first_bit_of_axis(const IrType *type, uint32_t axis);
uint32_t layout_bits_of_axis(const IrType *type, uint32_t axis);
/* For an op that only moves elements. */
BitMap layout_bits_moved_by(const IrOp *op);
/* Makes room for `count` new bits at `first`. */
BitMap layout_bits_inserted(unsigned first, unsigned count);
BitMap layout_bits_removed(unsigned first, unsigned count);
/* Transposes the matrices whose rows have `low` bits and whose columns have `high` bits. */
BitMap layout_bits_transposed(unsigned low, unsigned high);

/* The index bits that have a place, and those whose place is in [first, end). */
uint32_t layout_placed_bits(GpuLayout layout);
uint32_t layout_bits_placed_in(GpuLayout layout, unsigned first, unsigned end);
uint32_t layout_used_thread_bits(GpuLayout layout);
uint32_t layout_register_count(GpuLayout layout);
GpuLayout layout_moved(GpuLayout layout, BitMap map);
/* Only `bits`, with the register bits numbered from 0 in their present order. */
GpuLayout layout_of(GpuLayout layout, uint32_t bits);
/* `bits`, all in registers and in order. */
GpuLayout layout_in_registers(uint32_t bits);
/* Makes `bits` the lowest register bits, in order. */
GpuLayout layout_with_low_registers(GpuLayout layout, uint32_t bits);
/* Counting from bit `first`: `vector_bits` in registers, then the threads, then registers again. */
GpuLayout layout_coalesced(uint32_t bits, unsigned first, unsigned vector_bits, unsigned thread_bits);
/* Whether each thread that holds `from` has every element that it would hold under `to`. */
bool layout_covers(GpuLayout from, GpuLayout to);
