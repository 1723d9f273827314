#include "interp/plan/deferral.h"

#include "interp/plan/lower.h"

enum { DEEPEST_INDEX = 10 };

typedef struct {
    const IrOp *first, *second;
} StorePair;

/* The arrays are by value id. */
struct Deferral {
    uint32_t *uses, *uses_in_slice;
    bool *is_deferred;
    FactorSlice **slices; /* of a dot, two */
    LIST(StorePair) pairs;
};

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
static bool serves_slice_alone(const Deferral *deferral, const IrOp *op) {
    if (op->is_launch_invariant ||
        !(is_plain_load(op) || ir_family(op) == IR_ELEMENTWISE || ir_family(op) == IR_MOVE))
        return false;
    uint32_t uses = 0;
    EACH (result, op->results) {
        if (!(*result)->type->rank || deferral->uses_in_slice[(*result)->id] < deferral->uses[(*result)->id])
            return false;
        uses += deferral->uses[(*result)->id];
    }
    return uses > 0;
}

static void use_in_slice(Planner *p, IrValueList *used, IrValue *value) {
    if (value && !p->deferral->uses_in_slice[value->id]++)
        PUSH(p->arena, *used, value);
}

static bool is_launch_invariant(const IrValue *value) {
    return value->definition ? value->definition->is_launch_invariant
                             : !value->block->region->owner && !value->block->index;
}

static FactorSlice find_slice(Planner *p, const IrBlock *block, IrOp *const *dot, unsigned side) {
    Deferral *deferral = p->deferral;
    const IrScaledFactor roots =
        (*dot)->code == IR_DOT ? (IrScaledFactor){ir_operand(*dot, side)} : ir_scaled_factor(*dot, side);
    FactorSlice slice = {0};
    IrValueList used = {0};
    bool loads = false;
    use_in_slice(p, &used, roots.values);
    use_in_slice(p, &used, roots.scales);
    for (IrOp *const *op = dot; op > block->ops.items && !holds_loads_back(op[-1]);) {
        if (!serves_slice_alone(deferral, *--op))
            continue;
        PUSH(p->arena, slice.ops, *op);
        loads |= is_plain_load(*op);
        EACH (operand, (*op)->operands)
            use_in_slice(p, &used, *operand);
    }
    const bool is_wanted = loads && roots.values->type->count >= LEAST_TILE_LANES;
    EACH (op, slice.ops)
        EACH (result, (*op)->results)
            deferral->is_deferred[(*result)->id] = is_wanted;
    EACH (value, used) {
        deferral->uses_in_slice[(*value)->id] = 0;
        if (!deferral->is_deferred[(*value)->id] && !is_launch_invariant(*value))
            PUSH(p->arena, slice.inputs, *value);
    }
    return is_wanted ? slice : (FactorSlice){0};
}

static bool comes_after_last_write(const IrBlock *block, IrOp *const *store, const IrOp *load) {
    for (IrOp *const *op = store; op > block->ops.items && !holds_loads_back(op[-1]); op--)
        if (op[-1] == load)
            return true;
    return false;
}

static void find_copied_load(const Planner *p, const IrBlock *block, IrOp *const *store) {
    const IrValue *way[3] = {ir_operand(*store, 1)}; /* from the store back to the load */
    const size_t count = way[0]->definition && plan_undoes_widening(p, way[0]->definition) ? 3 : 1;
    bool is_copy = way[0]->type->count >= LANE_GROUP && way[0]->type->element != ELEMENT_I1;
    for (size_t i = 1; i < count; i++)
        way[i] = ir_operand(way[i - 1]->definition, 0);
    for (size_t i = 0; i < count; i++)
        is_copy &= p->deferral->uses[way[i]->id] == 1;
    const IrOp *load = way[count - 1]->definition;
    if (is_copy && load && is_plain_load(load) && comes_after_last_write(block, store, load))
        for (size_t i = 0; i < count; i++)
            p->deferral->is_deferred[way[i]->id] = true;
}

static bool has_doubled_index(const IrValue *value, unsigned depth) {
    const IrOp *op = value->definition;
    if (!op || !depth || !value->type->rank || (ir_family(op) != IR_ELEMENTWISE && ir_family(op) != IR_MOVE))
        return false;
    EACH (operand, op->operands) {
        const IrOp *source = (*operand)->definition;
        const bool is_two = source && source->code == IR_CONSTANT && source->literals.items->bits == 2;
        if ((op->code == IR_MULI && is_two) || has_doubled_index(*operand, depth - 1))
            return true;
    }
    return false;
}

static bool may_store_every_other(const IrOp *op) {
    return op->code == IR_STORE && ir_operand(op, 0)->type->kind == IR_BLOCK &&
           has_doubled_index(ir_operand(op, 0), DEEPEST_INDEX);
}

/* Returns whether the store is in a pair. */
static bool pair_store(const Planner *p, const IrBlock *block, IrOp *const *store) {
    if (plan_first_of_pair(p, *store))
        return true;
    IrOp *const *next = store + 1;
    while (*next != ir_terminator(block) && !ir_has_effects(*next))
        next++;
    const bool pairs = may_store_every_other(*store) && may_store_every_other(*next) &&
                       ir_operand(*store, 1)->type == ir_operand(*next, 1)->type;
    if (pairs)
        PUSH(p->arena, p->deferral->pairs, (StorePair){*store, *next});
    return pairs;
}

static void search_region(Planner *p, const IrRegion *region) {
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            if (ir_family(*op) == IR_PRODUCT && plan_uses(p->plan, FAST_TILES)) {
                const FactorSlice slices[] = {find_slice(p, *block, op, 0), find_slice(p, *block, op, 1)};
                p->deferral->slices[ir_result(*op)->id] = arena_copy(p->arena, slices, sizeof slices);
            }
            const bool is_paired =
                (*op)->code == IR_STORE && plan_uses(p->plan, FAST_RUNS) && pair_store(p, *block, op);
            if ((*op)->code == IR_STORE && plan_uses(p->plan, FAST_BORROWING) && !is_paired)
                find_copied_load(p, *block, op);
            for (uint32_t i = 0; !ir_has_trait(*op, IR_COMBINES) && i < (*op)->regions.count; i++)
                search_region(p, (*op)->regions.items[i]);
        }
    }
}

void plan_find_deferred(Planner *p) {
    const IrRegion *body = &p->plan->kernel->body;
    const uint32_t count = p->plan->value_count;
    if (p->plan->settings.has_events)
        return;
    p->deferral =
        DETAIL(p, Deferral, NEW_ARRAY(p->arena, uint32_t, count), NEW_ARRAY(p->arena, uint32_t, count),
               NEW_ARRAY(p->arena, bool, count), NEW_ARRAY(p->arena, FactorSlice *, count));
    count_uses(body, p->deferral->uses);
    search_region(p, body);
}

bool plan_is_deferred(const Planner *p, const IrOp *op) {
    if (!p->deferral)
        return false;
    if (op->results.count)
        return p->deferral->is_deferred[ir_result(op)->id];
    EACH (pair, p->deferral->pairs)
        if (pair->first == op)
            return true;
    return false;
}

const IrOp *plan_first_of_pair(const Planner *p, const IrOp *second) {
    for (uint32_t i = 0; p->deferral && i < p->deferral->pairs.count; i++)
        if (p->deferral->pairs.items[i].second == second)
            return p->deferral->pairs.items[i].first;
    return NULL;
}

FactorSlice plan_factor_slice(const Planner *p, unsigned side) {
    const FactorSlice *slices = p->deferral ? p->deferral->slices[ir_result(p->op)->id] : NULL;
    return slices ? slices[side] : (FactorSlice){0};
}
