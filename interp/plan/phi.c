#include "interp/plan/phi.h"

#include "interp/structure/structure.h"
#include "interp/memory/window.h"

static void give_slot(Planner *p, Merge *merge) {
    const IrType *type = merge->type;
    Dims dims = {0};
    if (merge->is_structured && !find_dims(type, merge->layout, &dims))
        dims.rank = 0;
    merge->term =
        new_structured_term(p, merge->layout, type->kind == IR_BLOCK ? lane_bytes(type->element) : 8, &dims);
}

static Layout widest_layout(const IrType *type) {
    return type->kind == IR_BLOCK ? full_layout(type) : WINDOW_LAYOUT;
}

Merge *open_merges(Planner *p, IrValueList values) {
    if (!values.count)
        return NULL;
    Merge **kept = &p->merges[values.items[0]->id];
    if (!*kept) {
        *kept = NEW_ARRAY(p->module->arena, Merge, values.count);
        for (uint32_t i = 0; i < values.count; i++)
            (*kept)[i] = (Merge){.type = values.items[i]->type, .origin = ORIGIN_NONE};
    }
    for (Merge *merge = *kept; merge < *kept + values.count; merge++) {
        if (p->merges_are_widest)
            *merge =
                (Merge){.type = merge->type, .layout = widest_layout(merge->type), .origin = ORIGIN_UNKNOWN};
        merge->is_used = false;
        give_slot(p, merge);
    }
    (*kept)->values = values;
    return *kept;
}

Merge scalar_merge(Planner *p, Element element) {
    Merge merge = {.type = ir_scalar_type(p->module, element == ELEMENT_POINTER ? ELEMENT_I64 : element),
                   .origin = ORIGIN_UNKNOWN};
    give_slot(p, &merge);
    return merge;
}

void bind_merges(Planner *p, Merge *merges, IrValueList values) {
    for (uint32_t i = 0; i < values.count; i++) {
        p->bindings[values.items[i]->id] = (Binding){merges[i].term, merges[i].origin};
        merges[i].is_used = true;
    }
    if (values.count)
        observe_pass(p, merges->values, values, true);
}

static void widen(Planner *p, Merge *merge, Binding incoming) {
    Merge wider = *merge;
    wider.layout |= incoming.term.layout;
    wider.is_structured |= slot_of(p, incoming.term)->dims.rank && !p->merges_are_widest;
    wider.origin = join_origins(merge->origin, incoming.origin);
    if (wider.layout != merge->layout || wider.is_structured != merge->is_structured ||
        wider.origin != merge->origin) {
        p->needs_another_pass |= merge->is_used;
        give_slot(p, &wider);
    }
    *merge = wider;
    merge->is_used = true;
}

/* A value that is made after the last use of the merge's old one can be made in its place. */
static bool make_in_place(Planner *p, Term target, Term source) {
    Lifetime *made = lifetime_of(p, source.slot);
    if (!plan_uses(p->plan, FAST_REUSE) || made->scope != p->scope || made->home != source.slot ||
        source.layout != target.layout || slot_of(p, source)->dims.rank || slot_of(p, target)->dims.rank ||
        lifetime_of(p, target.slot)->last >= made->first)
        return false;
    made->home = target.slot;
    made->leaves_chain = lifetime_of(p, target.slot)->leaves_chain = true;
    lifetime_of(p, target.slot)->scope = NO_SCOPE;
    slot_of(p, source)->may_borrow = false;
    touch(p, target.slot, made->first);
    touch(p, target.slot, p->moment + 1);
    return true;
}

static bool is_in_place(Term target, Term source) {
    return target.slot == source.slot && target.layout == source.layout;
}

static bool is_overwritten(Term source, const Merge *merges, const Term *sources, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (merges[i].term.slot == source.slot && !is_in_place(merges[i].term, sources[i]))
            return true;
    return false;
}

void pass_values(Planner *p, Merge *merges, IrValueList values, bool ends_scope) {
    Term *sources = NEW_ARRAY(p->arena, Term, values.count);
    if (values.count)
        observe_pass(p, values, merges->values, false);
    for (uint32_t i = 0; i < values.count; i++) {
        widen(p, &merges[i], p->bindings[values.items[i]->id]);
        sources[i] = term_of(p, values.items[i]);
    }
    for (uint32_t i = 0; i < values.count; i++) {
        if (!is_overwritten(sources[i], merges, sources, values.count))
            continue;
        const Dims dims = slot_of(p, sources[i])->dims;
        Term saved = new_structured_term(p, sources[i].layout, bytes_of(p, sources[i]), &dims);
        emit_move(p, saved, sources[i], merges[i].type->element);
        sources[i] = saved;
    }
    flush_all(p);
    for (uint32_t i = 0; i < values.count; i++)
        if (!is_in_place(merges[i].term, sources[i]) &&
            !(ends_scope && make_in_place(p, merges[i].term, sources[i])))
            emit_move(p, merges[i].term, sources[i], merges[i].type->element);
    flush_all(p);
    for (uint32_t i = 0; i < values.count; i++)
        lifetime_of(p, merges[i].term.slot)->scope = NO_SCOPE;
}
