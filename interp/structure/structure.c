/* Reading structured values, and turning them into lanes. */
#include "interp/structure/pieces.h"

static bool align_dim(View *view, const Dims *dims, VaryingBits varying, VaryingBits wanted,
                      uint32_t operand_dim) {
    for (uint32_t dim = 0; dim < dims->rank; dim++) {
        if (varying_of_dim(dims, varying, dim) == wanted) {
            view->dims[dim] = (int8_t)operand_dim;
            return true;
        }
    }
    return false;
}

View view_make(Planner *p, Term term, VaryingBits varying, const Dims *dims) {
    View view = {.slot = term.slot, .is_scalar = !term.varying, .is_aligned = true};
    memset(view.dims, -1, sizeof view.dims);
    const Dims *own = &slot_of(p, term)->dims;
    for (uint32_t dim = 0; dim < own->rank; dim++)
        view.is_aligned &= align_dim(&view, dims, varying, varying_of_dim(own, term.varying, dim), dim);
    if (!own->rank && term.varying)
        view.is_aligned = dims->rank > 1 && align_dim(&view, dims, varying, term.varying, 0);
    view.is_short = view.is_aligned && dims->rank <= 2 && (view.is_scalar || own->rank);
    view.outer = (int8_t)(dims->rank == 2 ? view.dims[0] : -1);
    view.inner = view.dims[dims->rank == 2];
    const VaryingBits own_lanes = varying_lane_of_index(varying, term.varying);
    view.stretch = own_lanes & (own_lanes + lowest_bit(own_lanes)) ? 0 : lowest_bit(own_lanes);
    if (term.varying != varying) {
        Remap *expansion = NEW(p->arena, Remap);
        plan_prepare_expansion(expansion, term.varying, varying, bytes_of(p, term));
        view.expansion = expansion;
    }
    return view;
}

static const Structure *structure_viewed(const Frame *frame, const View *view) {
    if (!frame->slots[view->slot].dims.rank)
        return NULL;
    const Structure *structure = structure_in(frame, view->slot);
    return structure->form == FORM_DENSE || structure->form == FORM_PIECES ? NULL : structure;
}

/* The dim along which a dense operand runs, or -1 if it is not worth describing. Pieces count as dense,
 * except along the rows, where they say more than a table would. */
static int vector_dim(const Frame *frame, const View *view, const Dims *dims) {
    if (view->stretch == 1 && is_in_pieces(frame, view->slot))
        return -1;
    for (uint32_t dim = 0; dims->rank > 1 && frame->slots[view->slot].dims.rank <= 1 && dim < dims->rank;
         dim++)
        if (view->dims[dim] == 0)
            return (int)dim;
    return -1;
}

static bool describe_vector(const Slot *slot, const void *lanes, Affine *affine, int dim, int64_t *table) {
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (uint32_t i = 0; i < slot->lanes; i++) {
        table[i] = read_lane(lanes, i, slot->bytes);
        low = MIN(low, table[i]);
        high = MAX(high, table[i]);
    }
    if (!is_small(low) || !is_small(high))
        return false;
    const int64_t base = table[0], stride = table[1] - base;
    uint64_t outside = 0;
    for (uint32_t i = 0; i < slot->lanes; i++) {
        table[i] -= base;
        outside |= (uint64_t)table[i] ^ (uint64_t)stride * i;
    }
    affine->base = base;
    affine->low = low;
    affine->high = high;
    affine->parts[dim].stride = outside ? 0 : stride;
    affine->parts[dim].table = outside ? table : NULL;
    return true;
}

bool view_affine(Frame *frame, const View *view, const Dims *dims, Affine *affine, int64_t *tables) {
    if (!view->is_aligned)
        return false;
    const Structure *structure = structure_viewed(frame, view);
    if (structure && structure->form != FORM_AFFINE) /* a mask that was sign-extended shares its slot */
        return false;
    for (uint32_t dim = 0; dim < dims->rank; dim++) {
        bool varies = structure && view->dims[dim] >= 0;
        affine->parts[dim].stride = varies ? structure->affine.parts[view->dims[dim]].stride : 0;
        affine->parts[dim].table = varies ? structure->affine.parts[view->dims[dim]].table : NULL;
    }
    if (structure) {
        affine->base = structure->affine.base;
        affine->low = structure->affine.low;
        affine->high = structure->affine.high;
        return true;
    }
    if (view->is_scalar) {
        affine->base = affine->low = affine->high = scalar_in(frame, view->slot);
        return is_small(affine->base);
    }
    int dim = vector_dim(frame, view, dims);
    return dim >= 0 &&
           describe_vector(&frame->slots[view->slot], dense_lanes(frame, view->slot), affine, dim, tables);
}

void box_make_full(BoxMask *box, const Dims *dims) {
    *box = (BoxMask){0};
    memcpy(box->to, dims->sides, sizeof box->to);
}

bool box_is_full(const BoxMask *box, const Dims *dims) {
    bool is_full = !box->is_empty;
    for (uint32_t dim = 0; dim < dims->rank; dim++)
        is_full &= box->from[dim] == 0 && box->to[dim] == dims->sides[dim];
    return is_full;
}

static bool describe_interval(const int32_t *mask, uint32_t side, BoxMask *box, int dim) {
    uint32_t from = 0, active = 0, run = 0;
    for (uint32_t i = 0; i < side; i++)
        active -= (uint32_t)mask[i];
    while (from < side && !mask[from])
        from++;
    for (uint32_t i = from; i < from + active; i++)
        run -= (uint32_t)mask[i];
    box->is_empty = !active;
    box->from[dim] = from;
    box->to[dim] = from + active;
    return run == active;
}

bool view_box(Frame *frame, const View *view, const Dims *dims, BoxMask *box) {
    if (!view->is_aligned)
        return false;
    box_make_full(box, dims);
    const Structure *structure = structure_viewed(frame, view);
    if (structure) {
        box->is_empty = structure->box.is_empty;
        for (uint32_t dim = 0; dim < dims->rank; dim++) {
            if (view->dims[dim] >= 0) {
                box->from[dim] = structure->box.from[view->dims[dim]];
                box->to[dim] = structure->box.to[view->dims[dim]];
            }
        }
        return true;
    }
    if (view->is_scalar) {
        box->is_empty = !scalar_in(frame, view->slot);
        return true;
    }
    int dim = vector_dim(frame, view, dims);
    return dim >= 0 && describe_interval(dense_lanes(frame, view->slot), dims->sides[dim], box, dim);
}

const void *view_lanes(Frame *frame, const View *view, uint32_t lanes, void *scratch) {
    const void *own = dense_lanes(frame, view->slot);
    if (!view->expansion)
        return own;
    frame->cpu->remap(scratch, own, view->expansion, 0, lanes);
    return scratch;
}

static char *spell_sum(const Cpu *cpu, const Affine *affine, const Dims *dims, uint32_t dim, uint64_t base,
                       char *lanes, unsigned bytes) {
    const uint32_t side = dims->sides[dim];
    if (dim + 1 < dims->rank) {
        for (uint32_t i = 0; i < side; i++)
            lanes = spell_sum(cpu, affine, dims, dim + 1, base + (uint64_t)affine_part(affine, dim, i), lanes,
                              bytes);
        return lanes;
    }
    const int64_t *table = affine->parts[dim].table;
    if (!table)
        cpu->ramp(lanes, (int64_t)base, affine->parts[dim].stride, side, bytes);
    for (uint32_t i = 0; table && i < side; i++)
        write_lane(lanes, i, bytes, (int64_t)(base + (uint64_t)table[i]));
    return lanes + (size_t)side * bytes;
}

void affine_to_lanes(const Cpu *cpu, const Affine *affine, const Dims *dims, void *lanes, unsigned bytes) {
    if (dims->rank)
        spell_sum(cpu, affine, dims, 0, (uint64_t)affine->base, lanes, bytes);
    else
        write_lane(lanes, 0, bytes, affine->base);
    pad_lanes(lanes, dims_lanes(dims), bytes);
}

static void spell_box(const BoxMask *box, const Dims *dims, uint32_t dim, size_t count, int32_t *lanes) {
    size_t pitch = count / dims->sides[dim];
    if (pitch == 1)
        memset(lanes + box->from[dim], -1, (box->to[dim] - box->from[dim]) * sizeof *lanes);
    for (uint32_t i = box->from[dim]; pitch > 1 && i < box->to[dim]; i++)
        spell_box(box, dims, dim + 1, pitch, lanes + i * pitch);
}

void box_to_lanes(const BoxMask *box, const Dims *dims, int32_t *lanes) {
    const size_t count = dims_lanes(dims);
    bool is_full = box_is_full(box, dims);
    memset(lanes, is_full ? -1 : 0, padded_lanes(count) * sizeof *lanes);
    if (is_full || box->is_empty)
        return;
    spell_box(box, dims, 0, count, lanes);
    pad_lanes(lanes, count, sizeof *lanes);
}

static void spell_out_box(Structure *structure, const Slot *slot, int32_t *lanes) {
    const BoxMask *box = &structure->box, *last = &structure->spelled;
    bool is_same = structure->spelled_for == slot && box->is_empty == last->is_empty;
    for (uint32_t dim = 0; is_same && dim < slot->dims.rank; dim++)
        is_same = box->from[dim] == last->from[dim] && box->to[dim] == last->to[dim];
    if (!is_same)
        box_to_lanes(box, &slot->dims, lanes);
    structure->spelled = *box;
}

void structure_spell_out(Frame *frame, SlotId slot) {
    Structure *structure = structure_in(frame, slot);
    const Slot *info = &frame->slots[slot];
    if (structure->has_lanes)
        return;
    if (structure->form == FORM_AFFINE)
        affine_to_lanes(frame->cpu, &structure->affine, &info->dims, frame->lanes[slot], info->bytes);
    else if (structure->form == FORM_PIECES)
        pieces_to_lanes(frame->cpu, &structure->pieces, frame->lanes[slot], info->bytes);
    else
        spell_out_box(structure, info, frame->lanes[slot]);
    structure->spelled_for = structure->form == FORM_BOX ? info : NULL;
    structure->has_lanes = true;
}
