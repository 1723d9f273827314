#include "interp/plan/planner.h"

Term term_new(Planner *p, VaryingBits varying, unsigned bytes) {
    SlotId id = p->plan->slots.count;
    PUSH(p->arena, p->plan->slots, (Slot){.lanes = varying_lanes(varying), .bytes = bytes});
    PUSH(p->arena, p->lifetimes, (Lifetime){.first = UINT32_MAX, .home = id});
    return (Term){id, varying};
}

Term term_new_structured(Planner *p, VaryingBits varying, unsigned bytes, const Dims *dims) {
    Term term = term_new(p, varying, bytes);
    slot_of(p, term)->dims = *dims;
    return term;
}

Term term_constant_block(Planner *p, VaryingBits varying, unsigned bytes, void **lanes) {
    Term term = term_new(p, varying, bytes);
    slot_of(p, term)->constant = *lanes =
        arena_allocate(p->arena, padded_lanes(varying_lanes(varying)), bytes);
    plan_touch(p, term.slot, 0);
    plan_touch(p, term.slot, UINT32_MAX);
    return term;
}

Term term_constant(Planner *p, unsigned bytes, int64_t lane) {
    const int64_t key[] = {bytes, bytes == 4 ? (int32_t)lane : lane};
    Term *known = table_find(&p->constants, key, sizeof key);
    if (known)
        return *known;
    void *lanes;
    Term term = term_constant_block(p, 0, bytes, &lanes);
    splat_lanes(lanes, bytes, lane);
    known = arena_copy(p->arena, &term, sizeof term);
    *table_place(p->arena, &p->constants, key, sizeof key) = known;
    return term;
}

Term term_float(Planner *p, Element element, double value) {
    return term_constant(p, lane_bytes(element), lane_from_double(element, value));
}

void plan_touch(Planner *p, SlotId slot, uint32_t moment) {
    Lifetime *lifetime = lifetime_of(p, slot);
    lifetime->first = MIN(lifetime->first, moment);
    lifetime->last = MAX(lifetime->last, moment);
}

SlotId plan_input(Planner *p, Term term) {
    chain_flush_producer(p, term);
    lifetime_of(p, term.slot)->leaves_chain = true;
    PUSH(p->arena, p->inputs, term.slot);
    return term.slot;
}

SlotId plan_output(Planner *p, Term term) {
    PUSH(p->arena, p->outputs, term.slot);
    return term.slot;
}

void emit_instruction(Planner *p, Execute *execute, const void *detail) {
    enum { INSTRUCTION_WORK = 64 };
    p->moment += 2;
    EACH (slot, p->inputs)
        plan_touch(p, *slot, p->moment + 1);
    EACH (slot, p->outputs) {
        Lifetime *lifetime = lifetime_of(p, *slot);
        lifetime->scope = lifetime->first == UINT32_MAX ? p->scope : NO_SCOPE;
        lifetime->leaves_chain = true;
        plan_touch(p, *slot, p->moment + 1);
        p->plan->lane_work += p->plan->slots.items[*slot].dims.rank ? 0 : p->plan->slots.items[*slot].lanes;
    }
    p->inputs.count = p->outputs.count = 0;
    p->plan->lane_work += INSTRUCTION_WORK;
    PUSH(p->arena, p->plan->code, (Instruction){.execute = execute, .detail = detail, .op = p->op});
}

void emit_in_place(Planner *p, Execute *execute, const void *detail, Term reused) {
    chain_flush_producer(p, reused);
    lifetime_of(p, reused.slot)->leaves_chain = true;
    emit_instruction(p, execute, detail);
    plan_touch(p, reused.slot, p->moment);
}

void plan_note_write(Planner *p) {
    PUSH(p->arena, p->writes, (CodePoint){p->plan->code.count - 1, p->moment + 1});
}

void emit_write(Planner *p, Execute *execute, const void *detail) {
    chain_flush_all(p); /* so that fewer borrowed loads are still live */
    emit_instruction(p, execute, detail);
    plan_note_write(p);
}

void emit_before_write(Planner *p, Execute *execute, const void *detail) {
    const uint32_t inputs = p->inputs.count;
    emit_instruction(p, execute, detail);
    plan_note_write(p);
    p->inputs.count = inputs;
}

Label plan_new_label(Planner *p) {
    PUSH(p->arena, p->labels, (CodePoint){UINT32_MAX, 0});
    return p->labels.count - 1;
}

void plan_place_label(Planner *p, Label label) {
    chain_flush_all(p);
    p->moment += 2;
    p->labels.items[label] = (CodePoint){p->plan->code.count, p->moment};
}

void emit_jump(Planner *p, Execute *execute, const void *detail, Label label) {
    emit_instruction(p, execute, detail);
    LAST(p->plan->code).target = label;
    PUSH(p->arena, p->jumps, p->plan->code.count - 1);
    const CodePoint *target = &p->labels.items[label];
    if (target->instruction != UINT32_MAX) {
        PUSH(p->arena, p->loops, (MomentRange){target->moment, p->moment + 1});
        p->plan->lane_work += UINT32_MAX;
    }
}

void plan_need_scratch(Planner *p, size_t bytes) {
    p->plan->scratch_bytes = MAX(p->plan->scratch_bytes, bytes);
}

void plan_throw_unsupported(Planner *p, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    diagnostic_set_with_list(p->arena->diagnostic, SEVERITY_BAD_INPUT, "unsupported", p->op->location, format,
                             arguments);
    va_end(arguments);
    arena_escape(p->arena);
}
