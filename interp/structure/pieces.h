/* Values that are strided piece by piece, which is what `//` and `%` make of a range. So is a mask made from
 * such a value, as 0 and -1. Work on them costs a few operations for each piece. */
#pragma once

#include "interp/structure/structure.h"

/* What pieces_of may need as scratch. */
static inline size_t pieces_scratch_bytes(const Dims *dims) {
    return pieces_bytes(pieces_limit(dims)) + table_bytes(dims);
}

/* Describes an operand of any structured form over all the lanes of `dims`. Fails if it is dense, or would
 * take too many pieces. */
bool pieces_of(Frame *frame, const View *view, const Dims *dims, Pieces *pieces, void *scratch);
/* Writes padded lanes. */
void pieces_to_lanes(const Cpu *cpu, const Pieces *pieces, void *lanes, unsigned bytes);

static inline bool is_in_pieces(const Frame *frame, SlotId slot) {
    return frame->slots[slot].may_be_pieces && structure_in(frame, slot)->form == FORM_PIECES;
}

/* Lists pieces from the first lane on, and joins those that continue one another. */
typedef struct {
    Piece *items;
    uint32_t count, limit; /* the list is lost once the count is beyond the limit */
    int64_t last_base;
} PieceWriter;

static inline PieceWriter pieces_begin(void *room, const Dims *dims) {
    return (PieceWriter){room, 0, pieces_limit(dims), INT64_MIN};
}

/* The piece's elements must be small, which also keeps its base from looking like the one before the first.
 */
ALWAYS_INLINE void pieces_put(PieceWriter *writer, int64_t base, uint32_t end) {
    writer->count += base != writer->last_base;
    writer->last_base = base;
    writer->items[MIN(writer->count, writer->limit) - 1] = (Piece){base, end};
}

void pieces_give_one(Structure *result, const Dims *dims, int64_t base, int64_t stride, bool is_mask);

/* Makes `pieces`, whose stride and bounds are set, the value of a slot that may be pieces. The writer began
 * at its tables. A single piece becomes an affine value or a box. Fails if the list was lost. */
ALWAYS_INLINE bool pieces_give(Structure *result, const Dims *dims, const PieceWriter *writer, Pieces pieces,
                               bool is_mask) {
    if (writer->count == 1) {
        pieces_give_one(result, dims, writer->last_base, pieces.stride, is_mask);
        return true;
    }
    result->form = FORM_PIECES;
    result->pieces = (Pieces){pieces.stride, pieces.low, pieces.high, writer->items, writer->count};
    return writer->count <= writer->limit;
}
