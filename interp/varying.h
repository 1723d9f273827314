/* Varying bits. Every side is a power of two, so each bit of an element's flat index belongs to one axis.
 * A value's varying bits are the index bits that it depends on, and it is stored over those bits alone:
 * a splat has none, and broadcasts and reshapes move no data. */
#pragma once

#include "cpu/cpu.h"
#include "ir/ir.h"

typedef uint32_t VaryingBits;

static inline VaryingBits varying_all(const IrType *type) { return type->count - 1; }
static inline unsigned varying_count(VaryingBits varying) { return (unsigned)__builtin_popcount(varying); }
static inline uint32_t varying_lanes(VaryingBits varying) { return 1U << varying_count(varying); }
static inline VaryingBits lowest_bit(VaryingBits varying) { return varying & (0 - varying); }

/* The index bits of one axis. */
VaryingBits varying_of_axis(const IrType *type, uint32_t axis);
/* The lane that holds element `index`, and the first element that `lane` holds. */
uint32_t varying_lane_of_index(VaryingBits varying, uint32_t index);
uint32_t varying_index_of_lane(VaryingBits varying, uint32_t lane);

int64_t plan_lane_of_literal(Element element, const IrLiteral *literal);

/* Moves whole blocks of lanes as the op that makes `result` does. That op only moves, and has one operand. */
Remap plan_remap_of_move(const IrValue *result, unsigned bytes);
/* Appends "3 of 64" or "[1, 2] of [8, 8]"; nothing for a scalar. */
void varying_append_index(char *text, size_t size, const IrType *type, uint32_t index);

enum { MAX_DIMS = IR_MAX_WINDOW_RANK };

/* The axes along which a value varies, outermost first. */
typedef struct {
    uint32_t rank;
    uint32_t sides[MAX_DIMS];
    uint32_t lanes; /* their product */
} Dims;

/* Returns false if there are too many, or if `varying` is not one of `type`'s. */
bool dims_find(const IrType *type, VaryingBits varying, Dims *dims);
/* The part of `varying` that is dimension `dim` of `dims`. */
VaryingBits varying_of_dim(const Dims *dims, VaryingBits varying, uint32_t dim);
static inline uint32_t dims_lanes(const Dims *dims) { return dims->lanes; }
