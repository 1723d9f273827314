/* Turns runs of a chain's steps into fused loops; see cpu/fused.h. */
#include "interp/plan/chain.h"

enum { PREFETCHES_PER_STEP = 2 };

typedef LIST(FusedStep) FusedCode;

static bool reads(const ChainStep *step, SlotId slot) {
    for (uint32_t i = 0; i < step->arity; i++)
        if (step->operands[i].slot == slot)
            return true;
    return false;
}

/* Broadcasts along rows */

/* Whether lane i of the result is lane `i >> shift & wrap` of the source, with long enough rows. */
static bool find_row_splat(const Remap *remap, uint32_t lanes, Port *source) {
    uint32_t shift = 0, wrap = 0;
    while (1U << shift < lanes && !remap->strides[shift])
        shift++;
    for (uint32_t bit = shift; 1U << bit < lanes; bit++) {
        if (remap->strides[bit] && remap->strides[bit] != 1U << (bit - shift))
            return false;
        wrap |= remap->strides[bit];
    }
    source->wrap = wrap;
    source->shift = shift;
    return !remap->offset && 1U << shift >= FUSED_ROW_LANES;
}

/* If only fused loops read such a broadcast, they read its source instead. */
static bool pass_on_splat(const Planner *p, const Chain *chain, ChainStep *step) {
    const Lifetime *lifetime = lifetime_of(p, step->result.slot);
    Port source = step->operands[0];
    if (!step->remap || lifetime->leaves_chain || !find_row_splat(step->remap, chain->lanes, &source))
        return false;
    ChainStep *end = step + 1;
    for (; end < chain->steps.items + chain->steps.count && end->moment <= lifetime->last; end++)
        if (!end->fused_op && reads(end, step->result.slot))
            return false;
    for (ChainStep *reader = step + 1; reader < end; reader++)
        for (uint32_t i = 0; i < reader->arity; i++)
            if (reader->operands[i].slot == step->result.slot)
                reader->operands[i] = source;
    return true;
}

/* The accumulator */

static bool is_splat(const Planner *p, Port port) {
    return port.shift || p->plan->slots.items[port.slot].lanes == 1;
}

static void add_code(Planner *p, FusedCode *code, FusedOp op, uint32_t place, const Port *ports,
                     uint32_t count) {
    FusedStep step = {0};
    unsigned splats = 0;
    for (uint32_t i = 0, other = 0; i < count; i++) {
        if (i == place && op > FUSED_STORE)
            continue;
        splats |= (unsigned)is_splat(p, ports[i]) << other;
        step.others[other++] = (FusedOperand){ports[i].slot, ports[i].wrap, ports[i].shift};
    }
    step.code = FUSED_CODE(op, place, splats);
    PUSH(p->arena, *code, step);
}

/* The operand of `step` that is the result of the one before, or its arity if none is. */
static uint32_t place_of_last_result(const ChainStep *step) {
    uint32_t place = 0;
    while (place < step->arity && step->operands[place].slot != step[-1].result.slot)
        place++;
    return place;
}

static bool is_used_up_by_next(const Planner *p, const ChainStep *step) {
    const Lifetime *lifetime = lifetime_of(p, step->result.slot);
    uint32_t uses = 0;
    for (uint32_t i = 0; i < step[1].arity; i++)
        uses += step[1].operands[i].slot == step->result.slot;
    return !lifetime->leaves_chain && lifetime->last == step[1].moment && uses == 1;
}

static const FusedLoop *fuse(Planner *p, const ChainStep *first, const ChainStep *end) {
    FusedCode code = {0};
    for (const ChainStep *step = first; step < end; step++) {
        uint32_t place = step == first ? step->arity : place_of_last_result(step);
        if (place == step->arity) {
            place = 0;
            add_code(p, &code, FUSED_LOAD, 0, step->operands, 1);
        }
        add_code(p, &code, step->fused_op, place, step->operands, step->arity);
        if (step + 1 == end || !is_used_up_by_next(p, step))
            add_code(p, &code, FUSED_STORE, 0, &step->result, 1);
    }
    add_code(p, &code, FUSED_END, 0, NULL, 0);
    const size_t prefetches = MIN((size_t)(end - first) * PREFETCHES_PER_STEP, (size_t)PREFETCH_BURST / 2);
    return DETAIL(p, FusedLoop, code.items, (unsigned)prefetches);
}

/* A step's own loop is quicker than a fused loop with nothing else in it, but for a division by a splat. */
static bool pays_to_fuse(const Planner *p, const ChainStep *first, const ChainStep *end) {
    bool has_row_splat = false;
    for (uint32_t i = 0; i < first->arity; i++)
        has_row_splat |= first->operands[i].shift != 0;
    return has_row_splat || end - first > 1 ||
           (first->fused_op == FUSED_FDIV32 && is_splat(p, first->operands[1]));
}

void chain_fuse_steps(Planner *p, Chain *chain) {
    uint32_t kept = 0;
    EACH (step, chain->steps)
        if (!pass_on_splat(p, chain, step))
            chain->steps.items[kept++] = *step;
    const ChainStep *const last = chain->steps.items + kept;
    chain->steps.count = 0;
    for (const ChainStep *first = chain->steps.items, *end; first < last; first = end) {
        for (end = first + 1; first->fused_op && end < last && end->fused_op;)
            end++;
        const ChainStep step =
            pays_to_fuse(p, first, end) ? (ChainStep){.fused = fuse(p, first, end)} : *first;
        chain->steps.items[chain->steps.count++] = step;
    }
}
