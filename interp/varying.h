/* Layouts. Every side is a power of two, so each bit of an element's flat index belongs to one axis.
 * A value's layout is the set of index bits that it depends on, and it is stored over those bits alone:
 * a splat has none, and broadcasts and reshapes move no data. */
#pragma once

#include "cpu/cpu.h"
#include "ir/ir.h"

typedef uint32_t Layout;

static inline Layout full_layout(const IrType *type) { return type->count - 1; }
static inline unsigned layout_bits(Layout layout) { return (unsigned)__builtin_popcount(layout); }
static inline uint32_t layout_lanes(Layout layout) { return 1U << layout_bits(layout); }
static inline Layout lowest_bit(Layout layout) { return layout & (0 - layout); }

/* The index bits of one axis. */
Layout axis_layout(const IrType *type, uint32_t axis);
/* The lane that holds element `index`, and the first element that `lane` holds. */
uint32_t lane_of_index(Layout layout, uint32_t index);
uint32_t index_of_lane(Layout layout, uint32_t lane);

int64_t lane_of_literal(Element element, const IrLiteral *literal);

/* Moves whole blocks of lanes as the op that makes `result` does. That op only moves, and has one operand. */
Remap remap_of_move(const IrValue *result, unsigned bytes);
/* Appends "3 of 64" or "[1, 2] of [8, 8]"; nothing for a scalar. */
void append_block_index(char *text, size_t size, const IrType *type, uint32_t index);

enum { MAX_DIMS = IR_MAX_WINDOW_RANK };

/* The axes along which a value varies, outermost first. */
typedef struct {
    uint32_t rank;
    uint32_t sides[MAX_DIMS];
} Dims;

/* Returns false if there are too many, or if `layout` is not one of `type`'s. */
bool find_dims(const IrType *type, Layout layout, Dims *dims);
/* The part of `layout` that is dimension `dim` of `dims`. */
Layout dim_layout(const Dims *dims, Layout layout, uint32_t dim);
uint32_t dims_lanes(const Dims *dims);
