/* Elementwise work waits as steps until something else needs a result. The steps with equally many lanes then
 * become one instruction, a chain, which runs them all over one cache-sized strip before the next. */
#include "interp/plan/chain.h"

#include <assert.h>

enum { STRIP_LANES = 512 };

static inline void *strip_of(const Frame *frame, const Port *port, uint32_t first) {
    return (char *)frame->lanes[port->slot] + (size_t)(first & port->wrap) * port->bytes;
}

ALWAYS_INLINE Lanes operand_of(const Frame *frame, const Port *port, uint32_t first) {
    return (Lanes){strip_of(frame, port, first), port->wrap};
}

ALWAYS_INLINE void run_strip(Frame *frame, const Chain *chain, uint32_t first, unsigned prefetches) {
    EACH (step, chain->steps) {
        if (step->fused) {
            frame->cpu->run_fused(step->fused, frame->lanes, first, chain->strip, &frame->prefetcher);
            continue;
        }
        void *out = strip_of(frame, &step->result, first);
        prefetch_some(&frame->prefetcher, prefetches);
        if (step->remap) {
            frame->cpu->remap(out, frame->lanes[step->operands[0].slot], step->remap, first, chain->strip);
            continue;
        }
        /* An unused port names slot 0, which exists. */
        Lanes in[MAX_LOOP_OPERANDS];
        for (uint32_t i = 0; i < 2; i++)
            in[i] = operand_of(frame, &step->operands[i], first);
        for (uint32_t i = 2; i < step->arity; i++)
            in[i] = operand_of(frame, &step->operands[i], first);
        step->loop(out, in, chain->strip);
    }
}

ALWAYS_INLINE const Chain *prepare_chain(Frame *frame, const Instruction *instruction) {
    const Chain *chain = instruction->detail;
    EACH (slot, chain->structured)
        structure_spell_out(frame, *slot);
    return chain;
}

static bool run_chain(Frame *frame, const Instruction *instruction) {
    const Chain *chain = prepare_chain(frame, instruction);
    for (uint32_t first = 0; first < chain->lanes; first += chain->strip)
        run_strip(frame, chain, first, chain->prefetches);
    return true;
}

/* Mostly scalars: one strip, which is too short to prefetch in. */
static bool run_short_chain(Frame *frame, const Instruction *instruction) {
    run_strip(frame, prepare_chain(frame, instruction), 0, 0);
    return true;
}

static void note_read(Planner *p, Chain *chain, const ChainStep *step, SlotId id, uint32_t chain_end) {
    const Slot *slot = &p->plan->slots.items[id];
    Lifetime *lifetime = lifetime_of(p, id);
    /* A later step may overwrite an operand only if the two go strip by strip together. */
    bool is_in_step = !step->remap && slot->lanes == chain->lanes;
    plan_touch(p, id, is_in_step ? p->moment : chain_end);
    lifetime->leaves_chain |= !is_in_step || lifetime->chain != p->chains.count;
    bool is_listed = !slot->dims.rank || lifetime->chain == p->chains.count;
    EACH (listed, chain->structured)
        is_listed |= *listed == id;
    if (!is_listed)
        PUSH(p->arena, chain->structured, id);
}

static void flush(Planner *p, Chain **pending) {
    Chain *chain = *pending;
    if (!chain)
        return;
    *pending = NULL;
    PUSH(p->arena, p->chains, chain);
    chain->strip = MIN(chain->lanes, STRIP_LANES);
    chain->prefetches = MIN(chain->strip / LANE_GROUP, PREFETCH_BURST);
    uint32_t chain_end = p->moment + 2 * chain->steps.count + 1;
    EACH (step, chain->steps) {
        step->moment = p->moment += 2;
        for (uint32_t i = 0; i < step->arity; i++)
            note_read(p, chain, step, step->operands[i].slot, chain_end);
        Lifetime *result = lifetime_of(p, step->result.slot);
        bool is_first_write = result->first == UINT32_MAX;
        result->scope = is_first_write ? p->scope : NO_SCOPE;
        result->chain = p->chains.count;
        result->is_pending = false;
        plan_touch(p, step->result.slot, p->moment + 1);
    }
    p->plan->lane_work += (uint64_t)chain->lanes * chain->steps.count;
    PUSH(p->arena, p->plan->code,
         (Instruction){.execute = chain->lanes <= LANE_GROUP ? run_short_chain : run_chain,
                       .detail = chain,
                       .op = p->op});
}

static Chain **pending_for(Planner *p, VaryingBits varying) {
    return &p->pending.chains[varying_count(varying)];
}

bool chain_is_last_pending(Planner *p, Term term) {
    return lifetime_of(p, term.slot)->is_pending &&
           LAST((*pending_for(p, term.varying))->steps).result.slot == term.slot;
}

void chain_flush_producer(Planner *p, Term term) {
    if (lifetime_of(p, term.slot)->is_pending)
        flush(p, pending_for(p, term.varying));
}

void chain_flush_all(Planner *p) {
    for (size_t i = 0; i < COUNT_OF(p->pending.chains); i++)
        flush(p, &p->pending.chains[i]);
}

static Term add_step(Planner *p, ChainStep step, Term result) {
    Chain **chain = pending_for(p, result.varying);
    uint32_t lanes = varying_lanes(result.varying);
    if (!*chain)
        *chain = DETAIL(p, Chain, .lanes = lanes);
    step.result.slot = result.slot;
    PUSH(p->arena, (*chain)->steps, step);
    lifetime_of(p, result.slot)->is_pending = true;
    if (!plan_uses(p->plan, FAST_FUSION))
        flush(p, chain);
    return result;
}

Term term_apply_remap(Planner *p, Term source, VaryingBits varying, Remap remap) {
    remap.bytes = bytes_of(p, source);
    cpu_prepare_remap(&remap);
    chain_flush_producer(p, source);
    ChainStep step = {
        .remap = arena_copy(p->arena, &remap, sizeof remap), .arity = 1, .operands = {{source.slot}}};
    return add_step(p, step, term_new(p, varying, remap.bytes));
}

void plan_prepare_expansion(Remap *remap, VaryingBits from, VaryingBits to, unsigned bytes) {
    *remap = (Remap){.bytes = bytes};
    for (unsigned bit = 0; bit < varying_count(to); bit++)
        remap->strides[bit] = varying_lane_of_index(from, varying_index_of_lane(to, 1U << bit));
    cpu_prepare_remap(remap);
}

Term term_expand(Planner *p, Term term, VaryingBits varying) {
    if (term.varying == varying)
        return term;
    Remap remap;
    plan_prepare_expansion(&remap, term.varying, varying, bytes_of(p, term));
    return term_apply_remap(p, term, varying, remap);
}

/* Loops repeat a short operand by themselves, which broadcasts it if it has the innermost bits. */
static Port port_for(Planner *p, Term operand, VaryingBits varying, bool is_fused) {
    if (varying_lane_of_index(varying, operand.varying) + 1 != varying_lanes(operand.varying))
        return (Port){.slot = term_expand(p, operand, varying).slot};
    if (is_fused && operand.varying)
        operand =
            term_expand(p, operand, operand.varying | varying_index_of_lane(varying, FUSED_ROW_LANES - 1));
    if (operand.varying != varying)
        chain_flush_producer(p, operand);
    return (Port){.slot = operand.slot};
}

static FusedOp fused_op_for(const Planner *p, LoopId loop, VaryingBits varying) {
    const bool fuses =
        plan_uses(p->plan, FAST_FUSION) && loop != LOOP_COUNT && varying_lanes(varying) >= LEAST_FUSED_LANES;
    return fuses ? p->plan->cpu.fused_ops[loop] : 0;
}

static Term apply(Planner *p, Loop *loop, LoopId id, const LoopInfo *info, const Term *operands) {
    VaryingBits varying = 0;
    for (unsigned i = 0; i < info->arity; i++)
        varying |= operands[i].varying;
    ChainStep step = {.loop = loop, .arity = info->arity, .fused_op = fused_op_for(p, id, varying)};
    for (unsigned i = 0; i < info->arity; i++) {
        assert(bytes_of(p, operands[i]) == info->operand_bytes[i]);
        step.operands[i] = port_for(p, operands[i], varying, step.fused_op);
    }
    return add_step(p, step, term_new(p, varying, info->result_bytes));
}

Term term_apply_loop(Planner *p, Loop *loop, const LoopInfo *info, const Term *operands) {
    return apply(p, loop, LOOP_COUNT, info, operands);
}

Term term_apply(Planner *p, LoopId loop, const Term *operands) {
    return apply(p, p->plan->cpu.loops[loop], loop, &CPU_LOOPS[loop], operands);
}

void term_assign(Planner *p, Term target, Term source) {
    Loop *copy = p->plan->cpu.loops[loop_for_width(LOOP_COPY32, bytes_of(p, target))];
    add_step(p,
             (ChainStep){.loop = copy, .arity = 1, .operands = {port_for(p, source, target.varying, false)}},
             target);
    lifetime_of(p, target.slot)->leaves_chain = true;
}

void term_compute_into(Planner *p, Term target, Term (*lower)(Planner *)) {
    const SlotId first_new = p->plan->slots.count;
    const Term source = lower(p);
    if (source.slot < first_new || source.varying != target.varying || !chain_is_last_pending(p, source)) {
        term_assign(p, target, source);
        return;
    }
    LAST((*pending_for(p, target.varying))->steps).result.slot = target.slot;
    lifetime_of(p, target.slot)->is_pending = lifetime_of(p, target.slot)->leaves_chain = true;
}

static void finish_port(const Planner *p, Port *port) {
    const Slot *slot = &p->plan->slots.items[port->slot];
    port->wrap = (uint32_t)padded_lanes(slot->lanes) - 1;
    port->bytes = slot->bytes;
}

void chain_finish_all(Planner *p) {
    EACH (chain, p->chains) {
        EACH (step, (*chain)->steps) {
            if (!lifetime_of(p, step->result.slot)->leaves_chain)
                p->plan->slots.items[step->result.slot].lanes = (*chain)->strip;
            finish_port(p, &step->result);
            for (uint32_t i = 0; i < step->arity; i++)
                finish_port(p, &step->operands[i]);
        }
        chain_fuse_steps(p, *chain);
    }
}
