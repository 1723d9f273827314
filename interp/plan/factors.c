#include "interp/plan/factors.h"

#include "interp/run/tile_cache.h"
#include "interp/structure/structure.h"

enum {
    LEAST_TILE_LANES = 1024, /* a smaller one is made as quickly as it is found */
    MOST_KEY_LANES = 256     /* of an input that has no structure */
};

typedef struct {
    IrOpList ops; /* the last comes first */
    IrValueList inputs;
} FactorSlice;

typedef struct {
    TileSite site;
    SlotList inputs;
    Label done;
    SlotId first_slot;
    uint32_t first_access;
} TileLookup;

struct Factors {
    uint32_t *uses, *uses_in_slice; /* these are by value id */
    bool *is_deferred;
    FactorSlice (*slices)[2];
    TileLookup *open;
};

/* Finding the ops */

static void count_uses(const IrRegion *region, uint32_t *uses) {
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            EACH (operand, (*op)->operands)
                uses[(*operand)->id]++;
            EACH (inner, (*op)->regions)
                count_uses(*inner, uses);
        }
    }
}

static bool is_plain_load(const IrOp *op) {
    return ir_has_trait(op, IR_READS) && !ir_has_trait(op, IR_WRITES) && !ir_integer(op, "isVolatile", false);
}

static bool holds_loads_back(const IrOp *op) {
    return ir_has_effects(op) && !is_plain_load(op) && op->code != IR_ASSUME;
}

/* Scalars stay outside, so that `head // group` is the same input for all of a group. */
static bool serves_slice_alone(const Factors *factors, const IrOp *op) {
    if (op->is_launch_invariant ||
        !(is_plain_load(op) || ir_family(op) == IR_ELEMENTWISE || ir_family(op) == IR_MOVE))
        return false;
    uint32_t uses = 0;
    EACH (result, op->results) {
        if (!(*result)->type->rank || factors->uses_in_slice[(*result)->id] < factors->uses[(*result)->id])
            return false;
        uses += factors->uses[(*result)->id];
    }
    return uses > 0;
}

static void use_in_slice(Planner *p, IrValueList *used, IrValue *value) {
    if (value && !p->factors->uses_in_slice[value->id]++)
        PUSH(p->arena, *used, value);
}

static bool is_launch_invariant(const IrValue *value) {
    return value->definition ? value->definition->is_launch_invariant
                             : !value->block->region->owner && !value->block->index;
}

static FactorSlice find_slice(Planner *p, const IrBlock *block, IrOp *const *dot, unsigned side) {
    Factors *factors = p->factors;
    const IrScaledFactor roots =
        (*dot)->code == IR_DOT ? (IrScaledFactor){ir_operand(*dot, side)} : ir_scaled_factor(*dot, side);
    FactorSlice slice = {0};
    IrValueList used = {0};
    bool loads = false;
    use_in_slice(p, &used, roots.values);
    use_in_slice(p, &used, roots.scales);
    for (IrOp *const *op = dot; op > block->ops.items && !holds_loads_back(op[-1]);) {
        if (!serves_slice_alone(factors, *--op))
            continue;
        PUSH(p->arena, slice.ops, *op);
        loads |= is_plain_load(*op);
        EACH (operand, (*op)->operands)
            use_in_slice(p, &used, *operand);
    }
    const bool is_wanted = loads && roots.values->type->count >= LEAST_TILE_LANES;
    EACH (op, slice.ops)
        EACH (result, (*op)->results)
            factors->is_deferred[(*result)->id] = is_wanted;
    EACH (value, used) {
        factors->uses_in_slice[(*value)->id] = 0;
        if (!factors->is_deferred[(*value)->id] && !is_launch_invariant(*value))
            PUSH(p->arena, slice.inputs, *value);
    }
    return is_wanted ? slice : (FactorSlice){0};
}

static void find_slices(Planner *p, const IrRegion *region) {
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            for (unsigned side = 0; ir_family(*op) == IR_PRODUCT && side < 2; side++)
                p->factors->slices[ir_result(*op)->id][side] = find_slice(p, *block, op, side);
            for (uint32_t i = 0; !ir_has_trait(*op, IR_COMBINES) && i < (*op)->regions.count; i++)
                find_slices(p, (*op)->regions.items[i]);
        }
    }
}

static bool is_product(const IrOp *op) { return ir_family(op) == IR_PRODUCT; }

void plan_find_factors(Planner *p) {
    const IrRegion *body = &p->plan->kernel->body;
    const uint32_t count = p->plan->value_count;
    if (!plan_uses(p->plan, FAST_TILES) || p->plan->settings.has_events || !ir_has_op(body, is_product))
        return;
    p->factors =
        DETAIL(p, Factors, NEW_ARRAY(p->arena, uint32_t, count), NEW_ARRAY(p->arena, uint32_t, count),
               NEW_ARRAY(p->arena, bool, count), arena_allocate(p->arena, count, sizeof(FactorSlice[2])));
    count_uses(body, p->factors->uses);
    find_slices(p, body);
}

bool plan_is_deferred(const Planner *p, const IrOp *op) {
    return p->factors && op->results.count && p->factors->is_deferred[ir_result(op)->id];
}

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

void plan_begin_factor(Planner *p, unsigned side) {
    const IrOp *dot = p->op;
    const FactorSlice *slice = p->factors ? &p->factors->slices[ir_result(dot)->id][side] : NULL;
    if (!slice || !slice->ops.count)
        return;
    if (p->plan->tile_sites < MOST_TILE_SITES && may_be_described(p, slice->inputs))
        p->factors->open = emit_lookup(p, slice->inputs);
    for (uint32_t i = slice->ops.count; i-- > 0;)
        lower_op(p, slice->ops.items[i]);
    p->op = dot;
}

void plan_end_factor(Planner *p, Term tile) {
    TileLookup *lookup = p->factors ? p->factors->open : NULL;
    if (!lookup)
        return;
    p->factors->open = NULL;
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
