/* Between pieces and the other forms of a value. */
#include "interp/structure/pieces.h"

static void put_affine_rows(PieceWriter *writer, const Affine *affine, const Dims *dims, uint32_t dim,
                            int64_t base, uint32_t first, uint32_t count) {
    const uint32_t last = dims->rank - 1, pitch = count / dims->sides[dim];
    const int64_t stride = affine->parts[last].stride;
    if (dim == last || (dim + 1 == last && !affine->parts[dim].table &&
                        affine->parts[dim].stride == stride * dims->sides[last])) {
        pieces_put(writer, base - stride * first, first + count);
        return;
    }
    for (uint32_t i = 0; i < dims->sides[dim] && writer->count <= writer->limit; i++)
        put_affine_rows(writer, affine, dims, dim + 1, base + affine_part(affine, dim, i), first + i * pitch,
                        pitch);
}

static bool put_affine(PieceWriter *writer, Frame *frame, const View *view, const Dims *dims,
                       Pieces *pieces) {
    Affine affine;
    if (!view_affine(frame, view, dims, &affine,
                     (int64_t *)((char *)writer->items + pieces_bytes(writer->limit))))
        return false;
    const int64_t stride = affine.parts[dims->rank - 1].stride;
    if (affine.parts[dims->rank - 1].table || !is_small_stride(stride))
        return false;
    *pieces = (Pieces){.stride = stride, .low = affine.low, .high = affine.high};
    put_affine_rows(writer, &affine, dims, 0, affine.base, 0, dims_lanes(dims));
    return true;
}

static void put_box_rows(PieceWriter *writer, const BoxMask *box, const Dims *dims, uint32_t dim,
                         uint32_t first, uint32_t count) {
    const uint32_t pitch = count / dims->sides[dim];
    if (box->from[dim])
        pieces_put(writer, 0, first + box->from[dim] * pitch);
    if (pitch == 1)
        pieces_put(writer, -1, first + box->to[dim]);
    for (uint32_t i = box->from[dim]; pitch > 1 && i < box->to[dim]; i++)
        put_box_rows(writer, box, dims, dim + 1, first + i * pitch, pitch);
    if (box->to[dim] < dims->sides[dim])
        pieces_put(writer, 0, first + count);
}

static bool put_box(PieceWriter *writer, Frame *frame, const View *view, const Dims *dims, Pieces *pieces) {
    const Structure *own = structure_in(frame, view->slot);
    BoxMask box;
    *pieces = (Pieces){.low = -1};
    if (own->is_full || own->box.is_empty)
        pieces_put(writer, own->is_full ? -1 : 0, dims_lanes(dims));
    else if (view_box(frame, view, dims, &box))
        put_box_rows(writer, &box, dims, 0, 0, dims_lanes(dims));
    return writer->count > 0;
}

/* Each lane of `own` stands for `view->stretch` lanes, and the whole of it is then repeated. */
static bool put_broadcast(PieceWriter *writer, const Pieces *own, const View *view, const Dims *dims,
                          Pieces *pieces) {
    const uint32_t stretch = view->stretch, period = own->items[own->count - 1].end * stretch;
    if (!stretch || (stretch > 1 && own->stride))
        return false;
    *pieces = *own;
    for (uint32_t first = 0; first < dims_lanes(dims) && writer->count <= writer->limit; first += period)
        for (const Piece *piece = own->items; piece < own->items + own->count; piece++)
            pieces_put(writer, piece->base - own->stride * first, first + piece->end * stretch);
    return true;
}

static bool put_operand(PieceWriter *writer, Frame *frame, const View *view, const Dims *dims,
                        Pieces *pieces) {
    if (view->is_scalar) {
        const int64_t value = scalar_in(frame, view->slot);
        *pieces = (Pieces){.low = value, .high = value};
        if (is_small(value))
            pieces_put(writer, value, dims_lanes(dims));
        return is_small(value);
    }
    if (!frame->slots[view->slot].dims.rank)
        return put_affine(writer, frame, view, dims, pieces);
    const Structure *own = structure_in(frame, view->slot);
    if (own->form == FORM_BOX)
        return put_box(writer, frame, view, dims, pieces);
    return (own->form == FORM_PIECES && put_broadcast(writer, &own->pieces, view, dims, pieces)) ||
           put_affine(writer, frame, view, dims, pieces);
}

bool pieces_of(Frame *frame, const View *view, const Dims *dims, Pieces *pieces, void *scratch) {
    if (!view->expansion && is_in_pieces(frame, view->slot)) {
        *pieces = structure_in(frame, view->slot)->pieces;
        return true;
    }
    PieceWriter writer = pieces_begin(scratch, dims);
    if (!put_operand(&writer, frame, view, dims, pieces))
        return false;
    pieces->items = writer.items;
    pieces->count = writer.count;
    return writer.count <= writer.limit;
}

void pieces_give_one(Structure *result, const Dims *dims, int64_t base, int64_t stride, bool is_mask) {
    if (is_mask) {
        result->form = FORM_BOX;
        box_make_full(&result->box, dims);
        result->is_full = base != 0;
        result->box.is_empty = !base;
        return;
    }
    const int64_t last = base + stride * (dims_lanes(dims) - 1);
    result->form = FORM_AFFINE;
    result->affine.base = base;
    result->affine.low = MIN(base, last);
    result->affine.high = MAX(base, last);
    for (uint32_t dim = dims->rank; dim-- > 0; stride *= dims->sides[dim]) {
        result->affine.parts[dim].stride = stride;
        result->affine.parts[dim].table = NULL;
    }
}

void pieces_to_lanes(const Cpu *cpu, const Pieces *pieces, void *lanes, unsigned bytes) {
    uint32_t first = 0;
    for (const Piece *piece = pieces->items; piece < pieces->items + pieces->count; first = piece++->end)
        cpu->ramp((char *)lanes + (size_t)first * bytes, piece->base + pieces->stride * first, pieces->stride,
                  piece->end - first, bytes);
    pad_lanes(lanes, first, bytes);
}
