#include "interp/plan/factors.h"

#include "interp/plan/deferral.h"
#include "interp/run/tile_cache.h"
#include "interp/structure/structure.h"

enum { MOST_KEY_LANES = 256 /* of an input that has no structure */ };

struct TileLookup {
    TileSite site;
    SlotList inputs;
    Label done;
    SlotId first_slot;
    uint32_t first_access;
};

/* Keys. Two that are equal stand for equal inputs; an input may have several. */

static int64_t *describe_affine(int64_t *key, const Affine *affine, const Dims *dims) {
    *key++ = affine->base;
    for (uint32_t dim = 0; dim < dims->rank; dim++) {
        const int64_t *table = affine->parts[dim].table;
        *key++ = table ? INT64_MIN : affine->parts[dim].stride;
        for (uint32_t i = 0; table && i < dims->sides[dim]; i++)
            *key++ = table[i];
    }
    return key;
}

static int64_t *describe_box(int64_t *key, const BoxMask *box, const Dims *dims) {
    for (uint32_t dim = 0; dim < dims->rank; dim++)
        *key++ = box->is_empty ? -1 : (int64_t)box->from[dim] << 32 | box->to[dim];
    return key;
}

static int64_t *describe_pieces(int64_t *key, const Pieces *pieces) {
    *key++ = pieces->stride;
    for (uint32_t i = 0; i < pieces->count; i++) {
        *key++ = pieces->items[i].base;
        *key++ = pieces->items[i].end;
    }
    return key;
}

/* Returns the end of the key, or NULL if it would be too long. */
static int64_t *describe_input(int64_t *key, const Frame *frame, SlotId id) {
    const Slot *slot = &frame->slots[id];
    const Structure *structure = slot->dims.rank ? structure_in(frame, id) : NULL;
    if (structure)
        *key++ = structure->form;
    switch (structure ? structure->form : FORM_DENSE) {
    case FORM_AFFINE: return describe_affine(key, &structure->affine, &slot->dims);
    case FORM_BOX: return describe_box(key, &structure->box, &slot->dims);
    case FORM_PIECES: return describe_pieces(key, &structure->pieces);
    case FORM_DENSE: break;
    }
    if (slot->lanes > MOST_KEY_LANES)
        return NULL;
    for (uint32_t i = 0; i < slot->lanes; i++)
        *key++ = read_lane(frame->lanes[id], i, slot->bytes);
    return key;
}

static size_t most_key_bytes(const Slot *slot) {
    return structure_bytes(slot) + MOST_KEY_LANES * sizeof(int64_t);
}

/* Running */

static const void *find_tile(Frame *frame, const TileLookup *lookup) {
    int64_t *const key = (int64_t *)frame->scratch, *end = key;
    *end++ = lookup->site.number;
    for (uint32_t i = 0; end && i < lookup->inputs.count; i++)
        end = describe_input(end, frame, lookup->inputs.items[i]);
    return end ? tile_cache_find(frame, &lookup->site, key, (uint32_t)(end - key)) : NULL;
}

static bool run_lookup(Frame *frame, const Instruction *instruction) {
    const TileLookup *lookup = instruction->detail;
    const SlotId slot = lookup->site.slot;
    if (!lookup->site.bytes)
        return true;
    const void *tile = tile_cache_serves(frame, &lookup->site) ? find_tile(frame, lookup) : NULL;
    frame->lanes[slot] = tile ? (void *)tile : own_lanes(frame, slot);
    if (tile)
        frame->next = instruction->target;
    return true;
}

static bool run_offer(Frame *frame, const Instruction *instruction) {
    tile_cache_offer(frame, instruction->detail);
    return true;
}

/* Planning */

static bool may_be_described(const Planner *p, IrValueList inputs) {
    EACH (input, inputs) {
        const Slot *slot = slot_of(p, term_of(p, *input));
        if (!slot->dims.rank && slot->lanes > MOST_KEY_LANES)
            return false;
    }
    return true;
}

static TileLookup *emit_lookup(Planner *p, IrValueList inputs) {
    TileLookup *lookup =
        DETAIL(p, TileLookup, .site.number = p->plan->tile_sites++, .done = plan_new_label(p));
    size_t key_bytes = sizeof(int64_t);
    chain_flush_all(p);
    EACH (input, inputs) {
        PUSH(p->arena, lookup->inputs, plan_input(p, term_of(p, *input)));
        key_bytes += most_key_bytes(slot_of(p, term_of(p, *input)));
    }
    plan_need_scratch(p, key_bytes);
    emit_jump(p, run_lookup, lookup, lookup->done);
    lookup->first_slot = p->plan->slots.count;
    lookup->first_access = p->plan->sites.count;
    return lookup;
}

TileLookup *plan_begin_factor(Planner *p, unsigned side) {
    const IrOp *dot = p->op;
    const FactorSlice slice = plan_factor_slice(p, side);
    const bool looks =
        slice.ops.count && p->plan->tile_sites < MOST_TILE_SITES && may_be_described(p, slice.inputs);
    TileLookup *lookup = looks ? emit_lookup(p, slice.inputs) : NULL;
    for (uint32_t i = slice.ops.count; i-- > 0;)
        lower_op(p, slice.ops.items[i]);
    p->op = dot;
    return lookup;
}

void plan_end_factor(Planner *p, TileLookup *lookup, Term tile) {
    if (!lookup)
        return;
    const Slot *slot = slot_of(p, tile);
    if (tile.slot >= lookup->first_slot && !slot->dims.rank && slot->lanes >= LEAST_TILE_LANES) {
        lookup->site.bytes = slot->lanes * slot->bytes;
        for (uint32_t i = lookup->first_access; i < p->plan->sites.count; i++)
            PUSH(p->arena, lookup->site.loads, p->plan->sites.items[i]);
        lookup->site.slot = plan_input(p, tile);
        emit_instruction(p, run_offer, &lookup->site);
    }
    plan_place_label(p, lookup->done);
}
