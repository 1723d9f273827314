/* Structured values: indices, pointers and masks that are described, not listed. Work on them costs a few
 * operations for each axis, and a load through them is a copy of rows. Dense lanes are the fallback. */
#pragma once

#include "interp/plan/planner.h"

/* An affine value's elements are exact, never wrapped, and smaller than this. */
#define AFFINE_LIMIT ((int64_t)1 << 56)
static inline bool is_small(int64_t value) { return value > -AFFINE_LIMIT && value < AFFINE_LIMIT; }

/* Element (i, j, ...) is base + part(0, i) + part(1, j) + ..., where each part starts at 0. */
typedef struct {
    int64_t base, low, high;
    struct {
        int64_t stride;
        const int64_t *table; /* in place of the stride, unless NULL */
    } parts[MAX_DIMS];
} Affine;

/* True within [from, to) on every axis. */
typedef struct {
    bool is_empty;
    uint32_t from[MAX_DIMS], to[MAX_DIMS];
} BoxMask;

/* Lane i is base + stride * i, in the first piece that ends after it. */
typedef struct {
    int64_t base;
    uint32_t end;
} Piece;

typedef struct {
    int64_t stride, low, high; /* the bounds need not be tight */
    const Piece *items;
    uint32_t count;
} Pieces;

/* Lanes are quicker than pieces that are shorter than this on average. */
enum { LEAST_PIECE_LANES = 8 };

/* With such a stride, a base is not much larger than the elements. */
static inline bool is_small_stride(int64_t stride) {
    return stride > -(AFFINE_LIMIT >> MAX_INDEX_BITS) && stride < AFFINE_LIMIT >> MAX_INDEX_BITS;
}
static inline uint32_t pieces_limit(const Dims *dims) { return dims_lanes(dims) / LEAST_PIECE_LANES + 2; }
static inline size_t pieces_bytes(uint32_t count) { return round_up(count * sizeof(Piece), 64); }

/* The head of a slot with dims. Room for its tables or its pieces follows. */
typedef struct {
    enum { FORM_DENSE, FORM_AFFINE, FORM_BOX, FORM_PIECES } form;
    bool has_lanes;
    bool is_full; /* of a box */
    /* A mask is often the same as last time. If the lanes still hold a box, it is `spelled`, of this slot. */
    const Slot *spelled_for;
    union {
        Affine affine;
        BoxMask box;
        Pieces pieces;
    };
    BoxMask spelled;
} Structure;

static inline size_t table_bytes(const Dims *dims) {
    size_t entries = 0;
    for (uint32_t dim = 0; dims->rank > 1 && dim < dims->rank; dim++)
        entries += dims->sides[dim];
    return round_up(entries * sizeof(int64_t), 64);
}

static inline size_t structure_bytes(const Slot *slot) {
    const size_t pieces = slot->may_be_pieces ? pieces_bytes(pieces_limit(&slot->dims)) : 0;
    return slot->dims.rank ? round_up(sizeof(Structure), 64) + MAX(table_bytes(&slot->dims), pieces) : 0;
}

static inline Structure *structure_in(const Frame *frame, SlotId slot) {
    return (Structure *)(frame->memory + frame->slots[slot].structure_offset);
}

/* Before its lanes are written. */
static inline void structure_make_dense(Structure *structure) {
    structure->form = FORM_DENSE;
    structure->spelled_for = NULL;
}

static inline bool is_full_box(const Frame *frame, SlotId slot) {
    return frame->slots[slot].dims.rank && structure_in(frame, slot)->form == FORM_BOX &&
           structure_in(frame, slot)->is_full;
}

static inline int64_t *tables_of(Structure *structure) {
    return (int64_t *)((char *)structure + round_up(sizeof(Structure), 64));
}

static inline int64_t affine_part(const Affine *affine, uint32_t dim, uint32_t index) {
    const int64_t *table = affine->parts[dim].table;
    return table ? table[index] : (int64_t)((uint64_t)affine->parts[dim].stride * index);
}

/* An operand as the op that reads it sees it: along that op's dims. */
typedef struct {
    SlotId slot;
    bool is_scalar, is_aligned;
    int8_t dims[MAX_DIMS];  /* the operand's dim for each of the op's, or -1 */
    bool is_short;          /* the op has two dims or fewer, and the operand is a scalar or has dims */
    int8_t outer, inner;    /* then, the last two of `dims` */
    uint32_t stretch;       /* the op's lanes from one of the operand's to the next; 0 if that is uneven */
    const Remap *expansion; /* to the op's varying bits; NULL if it has that already */
} View;

View view_make(Planner *p, Term term, VaryingBits varying, const Dims *dims);
/* Both fail if the operand has no such form now. `tables` is room for table_bytes(dims). */
bool view_affine(Frame *frame, const View *view, const Dims *dims, Affine *affine, int64_t *tables);
bool view_box(Frame *frame, const View *view, const Dims *dims, BoxMask *box);
/* All `lanes` lanes, padded; they are put in `scratch` if they are not stored that way. */
const void *view_lanes(Frame *frame, const View *view, uint32_t lanes, void *scratch);

void box_make_full(BoxMask *box, const Dims *dims);
bool box_is_full(const BoxMask *box, const Dims *dims);
/* Both write padded lanes. */
void affine_to_lanes(const Cpu *cpu, const Affine *affine, const Dims *dims, void *lanes, unsigned bytes);
void box_to_lanes(const BoxMask *box, const Dims *dims, int32_t *lanes);

/* guard.c. Each of the first three returns false, having emitted nothing, if it does not apply. */

bool lower_structured(Planner *p, Term (*lower_dense)(Planner *));
bool lower_structured_range(Planner *p);
/* Axis i of the result, whose varying bits are given, was axis `order[i]`. */
bool lower_structured_trans(Planner *p, const int64_t *order, VaryingBits varying,
                            Term (*lower_dense)(Planner *));
void lower_packed_program_id(Planner *p);
/* Copies to a slot that may have dims, keeping the structure if so. */
void emit_move(Planner *p, Term target, Term source, Element element);
