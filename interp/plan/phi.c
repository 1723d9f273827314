#include "interp/plan/phi.h"

#include "interp/memory/window.h"
#include "interp/structure/structure.h"

static void give_slot(Planner *p, Phi *phi) {
    const IrType *type = phi->type;
    Dims dims = {0};
    if (phi->is_structured && !dims_find(type, phi->varying, &dims))
        dims.rank = 0;
    phi->term =
        term_new_structured(p, phi->varying, type->kind == IR_BLOCK ? lane_bytes(type->element) : 8, &dims);
}

static VaryingBits widest_layout(const IrType *type) {
    return type->kind == IR_BLOCK ? varying_all(type) : WINDOW_BITS;
}

Phi *phi_open(Planner *p, IrValueList values) {
    if (!values.count)
        return NULL;
    Phi **kept = &p->phis[values.items[0]->id];
    if (!*kept) {
        *kept = NEW_ARRAY(p->module->arena, Phi, values.count);
        for (uint32_t i = 0; i < values.count; i++)
            (*kept)[i] = (Phi){.type = values.items[i]->type, .provenance = PROVENANCE_NONE};
    }
    for (Phi *phi = *kept; phi < *kept + values.count; phi++) {
        if (p->phis_are_widest)
            *phi = (Phi){
                .type = phi->type, .varying = widest_layout(phi->type), .provenance = PROVENANCE_UNKNOWN};
        phi->is_used = false;
        give_slot(p, phi);
    }
    (*kept)->values = values;
    return *kept;
}

Phi phi_of_scalar(Planner *p, Element element) {
    Phi phi = {.type = ir_scalar_type(p->module, element == ELEMENT_POINTER ? ELEMENT_I64 : element),
               .provenance = PROVENANCE_UNKNOWN};
    give_slot(p, &phi);
    return phi;
}

void phi_bind(Planner *p, Phi *phis, IrValueList values) {
    for (uint32_t i = 0; i < values.count; i++) {
        p->bindings[values.items[i]->id] = (Binding){phis[i].term, phis[i].provenance};
        phis[i].is_used = true;
    }
    if (values.count)
        emit_pass_event(p, phis->values, values, true);
}

static void widen(Planner *p, Phi *phi, Binding incoming) {
    Phi wider = *phi;
    wider.varying |= incoming.term.varying;
    wider.is_structured |= slot_of(p, incoming.term)->dims.rank && !p->phis_are_widest;
    wider.provenance = join_provenances(phi->provenance, incoming.provenance);
    if (wider.varying != phi->varying || wider.is_structured != phi->is_structured ||
        wider.provenance != phi->provenance) {
        p->needs_another_pass |= phi->is_used;
        give_slot(p, &wider);
    }
    *phi = wider;
    phi->is_used = true;
}

/* A value that is made after the last use of the phi's old one can be made in its place. */
static bool make_in_place(Planner *p, Term target, Term source) {
    Lifetime *made = lifetime_of(p, source.slot);
    if (!plan_uses(p->plan, FAST_REUSE) || made->scope != p->scope || made->home != source.slot ||
        source.varying != target.varying || slot_of(p, source)->dims.rank || slot_of(p, target)->dims.rank ||
        lifetime_of(p, target.slot)->last >= made->first)
        return false;
    made->home = target.slot;
    made->leaves_chain = lifetime_of(p, target.slot)->leaves_chain = true;
    lifetime_of(p, target.slot)->scope = NO_SCOPE;
    slot_of(p, source)->may_borrow = false;
    plan_touch(p, target.slot, made->first);
    plan_touch(p, target.slot, p->moment + 1);
    return true;
}

static bool is_in_place(Term target, Term source) {
    return target.slot == source.slot && target.varying == source.varying;
}

static bool is_overwritten(Term source, const Phi *phis, const Term *sources, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (phis[i].term.slot == source.slot && !is_in_place(phis[i].term, sources[i]))
            return true;
    return false;
}

void phi_pass(Planner *p, Phi *phis, IrValueList values, bool ends_scope) {
    Term *sources = NEW_ARRAY(p->arena, Term, values.count);
    if (values.count)
        emit_pass_event(p, values, phis->values, false);
    for (uint32_t i = 0; i < values.count; i++) {
        widen(p, &phis[i], p->bindings[values.items[i]->id]);
        sources[i] = term_of(p, values.items[i]);
    }
    for (uint32_t i = 0; i < values.count; i++) {
        if (!is_overwritten(sources[i], phis, sources, values.count))
            continue;
        const Dims dims = slot_of(p, sources[i])->dims;
        Term saved = term_new_structured(p, sources[i].varying, bytes_of(p, sources[i]), &dims);
        emit_move(p, saved, sources[i], phis[i].type->element);
        sources[i] = saved;
    }
    chain_flush_all(p);
    for (uint32_t i = 0; i < values.count; i++)
        if (!is_in_place(phis[i].term, sources[i]) &&
            !(ends_scope && make_in_place(p, phis[i].term, sources[i])))
            emit_move(p, phis[i].term, sources[i], phis[i].type->element);
    chain_flush_all(p);
    for (uint32_t i = 0; i < values.count; i++)
        lifetime_of(p, phis[i].term.slot)->scope = NO_SCOPE;
}
