/* Reductions, scans and maps. Their regions are written for single elements, and are lowered again for each
 * round with whole blocks in place of the elements. */
#include "interp/plan/lower.h"

/* Running a region on blocks */

static bool is_lanewise_region(const IrRegion *region, bool is_conditional);

static bool is_lanewise_op(const IrOp *op, bool is_conditional) {
    EACH (operand, op->operands)
        if ((*operand)->type->rank)
            return false;
    if (op->code == IR_IF)
        return is_lanewise_region(op->regions.items[0], true) &&
               is_lanewise_region(op->regions.items[1], true);
    if (op->code == IR_INLINE_ASM)
        return ir_integer(op, "packed_element", 1) == 1;
    return op->code == IR_CONSTANT || ir_family(op) == IR_ELEMENTWISE || ir_has_trait(op, IR_TERMINATOR) ||
           (op->code == IR_ASSERT && !is_conditional);
}

static bool is_lanewise_region(const IrRegion *region, bool is_conditional) {
    if (region->blocks.count > 1)
        return false;
    EACH (op, ir_entry(region)->ops)
        if (!is_lanewise_op(*op, is_conditional))
            return false;
    return true;
}

/* Both sides of an `if` run, and each lane takes its own. */
static const IrOp *lower_lanewise(Planner *p, const IrBlock *block) {
    for (IrOp *const *op = block->ops.items; *op != ir_terminator(block); op++) {
        if ((*op)->code != IR_IF) {
            lower_op(p, *op);
            continue;
        }
        const IrOp *yes = lower_lanewise(p, ir_body(*op, 0)), *no = lower_lanewise(p, ir_body(*op, 1));
        for (uint32_t i = 0; i < (*op)->results.count; i++) {
            Term chosen = term_select_lanes(p, term_of(p, ir_operand(*op, 0)), term_of(p, ir_operand(yes, i)),
                                            term_of(p, ir_operand(no, i)));
            p->bindings[(*op)->results.items[i]->id] = (Binding){chosen, PROVENANCE_UNKNOWN};
        }
    }
    return ir_terminator(block);
}

typedef struct {
    SlotId block, element, counter;
} LaneMove;

static bool run_extract(Frame *frame, const Instruction *instruction) {
    const LaneMove *move = instruction->detail;
    size_t lane = (size_t)scalar_in(frame, move->counter);
    set_scalar(frame, move->element,
               read_lane(dense_lanes(frame, move->block), lane, frame->slots[move->block].bytes));
    return true;
}

static bool run_insert(Frame *frame, const Instruction *instruction) {
    const LaneMove *move = instruction->detail;
    size_t lane = (size_t)scalar_in(frame, move->counter);
    write_lane(frame->lanes[move->block], lane, frame->slots[move->block].bytes,
               scalar_in(frame, move->element));
    pad_slot(frame, move->block);
    return true;
}

/* For a region with loops, branches or effects. */
static void apply_lane_by_lane(Planner *p, const IrRegion *region, Term *arguments, Term *results,
                               uint32_t count) {
    const IrValueList parameters = ir_entry(region)->arguments;
    VaryingBits varying = 0;
    for (uint32_t i = 0; i < parameters.count; i++)
        varying |= arguments[i].varying;
    for (uint32_t i = 0; i < parameters.count; i++)
        arguments[i] = term_expand(p, arguments[i], varying);
    Term counter, *elements = NEW_ARRAY(p->arena, Term, count);
    CountedLoop *loop = plan_begin_counted_loop(p, varying_lanes(varying), &counter);
    uint32_t before_loop = p->moment - 1;
    for (uint32_t i = 0; i < parameters.count; i++) {
        Term element = term_new(p, 0, bytes_of(p, arguments[i]));
        emit_instruction(p, run_extract,
                         DETAIL(p, LaneMove, plan_input(p, arguments[i]), plan_output(p, element),
                                plan_input(p, counter)));
        p->bindings[parameters.items[i]->id] = (Binding){element, PROVENANCE_UNKNOWN};
    }
    lower_scalar_region(p, region, elements, count);
    for (uint32_t i = 0; i < count; i++) {
        results[i] = term_new(p, varying, bytes_of(p, elements[i]));
        plan_touch(p, results[i].slot, before_loop);
        emit_instruction(p, run_insert,
                         DETAIL(p, LaneMove, plan_output(p, results[i]), plan_input(p, elements[i]),
                                plan_input(p, counter)));
    }
    plan_end_counted_loop(p, loop);
}

/* `results` may overlap `arguments`. */
static void apply_region(Planner *p, Term *arguments, Term *results, uint32_t count) {
    const IrOp *owner = p->op;
    const IrRegion *region = owner->regions.items[0];
    if (is_lanewise_region(region, false)) {
        for (uint32_t i = 0; i < ir_entry(region)->arguments.count; i++)
            p->bindings[ir_entry(region)->arguments.items[i]->id] =
                (Binding){arguments[i], PROVENANCE_UNKNOWN};
        const IrOp *end = lower_lanewise(p, ir_entry(region));
        for (uint32_t i = 0; i < count; i++)
            results[i] = term_of(p, ir_operand(end, i));
    } else {
        apply_lane_by_lane(p, region, arguments, results, count);
    }
    p->op = owner;
}

/* Combiners that are one op */

static LoopId combiner_loop(const Planner *p) {
    const IrOp *only = ir_combiner(p->op).only;
    LoopId loop = only ? plan_single_loop(only->code, operand_element(p, 0)) : LOOP_COUNT;
    return loop != LOOP_COUNT && p->plan->cpu.reductions[loop] ? loop : LOOP_COUNT;
}

typedef struct {
    SlotId out, in;
    LoopId loop;
    AxisSplit split;
    bool reverse;
} AlongAxis;

static bool run_reduction(Frame *frame, const Instruction *instruction) {
    const AlongAxis *along = instruction->detail;
    prefetch_some(&frame->prefetcher, PREFETCH_BURST);
    frame->cpu->reductions[along->loop](frame->lanes[along->out], dense_lanes(frame, along->in), along->split,
                                        frame->scratch);
    pad_slot(frame, along->out);
    return true;
}

static bool run_scan(Frame *frame, const Instruction *instruction) {
    const AlongAxis *along = instruction->detail;
    frame->cpu->scans[along->loop](frame->lanes[along->out], dense_lanes(frame, along->in), along->split,
                                   along->reverse);
    pad_slot(frame, along->out);
    return true;
}

static Term emit_along_axis(Planner *p, Execute *execute, LoopId loop, VaryingBits axis) {
    Term in = operand_term(p, 0);
    in = term_expand(p, in, in.varying | axis);
    AxisSplit split = {.length = varying_lanes(axis),
                       .inner = varying_lanes(in.varying & (lowest_bit(axis) - 1))};
    split.outer = varying_lanes(in.varying) / split.length / split.inner;
    Term out = term_new(p, execute == run_scan ? in.varying : in.varying & ~axis, bytes_of(p, in));
    plan_need_scratch(p, (size_t)(varying_lanes(in.varying) + 2 * LANE_GROUP) * bytes_of(p, in));
    SlotId source = plan_input(p, in);
    emit_instruction(
        p, execute,
        DETAIL(p, AlongAxis, plan_output(p, out), source, loop, split, ir_integer(p->op, "reverse", false)));
    return out;
}

static VaryingBits axis_of(const IrOp *op) {
    return varying_of_axis(ir_operand(op, 0)->type, (uint32_t)ir_integer(op, "axis", 0));
}

static Term *operand_terms(Planner *p) {
    Term *terms = NEW_ARRAY(p->arena, Term, p->op->operands.count);
    for (uint32_t i = 0; i < p->op->operands.count; i++)
        terms[i] = operand_term(p, i);
    return terms;
}

/* A symmetric combiner pairs the halves of the axis, which suits vectors. Any other pairs neighbours, in
 * order. */
void lower_reduce(Planner *p) {
    const IrOp *op = p->op;
    const uint32_t count = op->operands.count;
    const VaryingBits axis = axis_of(op);
    const LoopId loop = combiner_loop(p);
    Term *terms = operand_terms(p), *pairs = NEW_ARRAY(p->arena, Term, 2 * (size_t)count);
    VaryingBits remaining = axis;
    if (axis && loop != LOOP_COUNT && plan_uses(p->plan, FAST_COMBINERS)) {
        terms[0] = emit_along_axis(p, run_reduction, loop, axis);
        remaining = 0;
    }
    while (remaining) {
        VaryingBits bit = ir_combiner(op).only ? remaining & ~(remaining >> 1) : lowest_bit(remaining);
        for (uint32_t half = 0; half < 2; half++)
            for (uint32_t i = 0; i < count; i++)
                pairs[half * count + i] = term_slice_bits(p, terms[i], bit, half ? bit : 0);
        apply_region(p, pairs, terms, count);
        remaining &= ~bit;
    }
    for (uint32_t i = 0; i < count; i++)
        bind_term(p, op->results.items[i], term_without_bits(terms[i], axis));
}

/* Each round doubles the runs that are scanned: the later half of a run takes in the total of the earlier. */
static void scan_by_doubling(Planner *p, Term *terms, VaryingBits axis) {
    const uint32_t count = p->op->operands.count,
                   later = ir_integer(p->op, "reverse", false) ? 0 : UINT32_MAX;
    Term *pairs = NEW_ARRAY(p->arena, Term, 2 * (size_t)count);
    for (VaryingBits bit = lowest_bit(axis); bit & axis; bit <<= 1) {
        for (uint32_t i = 0; i < count; i++) {
            pairs[i] = term_slice_bits(p, terms[i], axis & (2 * bit - 1), later ^ bit);
            pairs[count + i] = term_slice_bits(p, terms[i], bit, later);
        }
        apply_region(p, pairs, pairs, count);
        for (uint32_t i = 0; i < count; i++)
            terms[i] = later ? term_join_on_bit(p, terms[i], pairs[i], bit)
                             : term_join_on_bit(p, pairs[i], terms[i], bit);
    }
}

void lower_scan(Planner *p) {
    const IrOp *op = p->op;
    const VaryingBits axis = axis_of(op);
    const LoopId loop = combiner_loop(p);
    Term *terms = operand_terms(p);
    /* The two add floats in different orders, so only exact combiners may switch between them. */
    bool rounds = loop == LOOP_FADD32 || loop == LOOP_FMUL32;
    if (axis && loop != LOOP_COUNT && (rounds || plan_uses(p->plan, FAST_COMBINERS)))
        terms[0] = emit_along_axis(p, run_scan, loop, axis);
    else
        scan_by_doubling(p, terms, axis);
    for (uint32_t i = 0; i < op->results.count; i++)
        bind_term(p, op->results.items[i], terms[i]);
}

Term *plan_unpack_terms(Planner *p, uint32_t pack) {
    Term *parts = NEW_ARRAY(p->arena, Term, (size_t)p->op->operands.count * pack);
    for (uint32_t i = 0; i < p->op->operands.count * pack; i++)
        parts[i] = term_slice_bits(p, operand_term(p, i / pack), pack - 1, i % pack);
    return parts;
}

void plan_bind_packed_results(Planner *p, Term *parts, uint32_t pack) {
    EACH (result, p->op->results) {
        for (VaryingBits bit = 1; bit < MIN(pack, (*result)->type->count); bit *= 2)
            for (uint32_t i = 0; i < pack; i += 2 * bit)
                parts[i] = term_join_on_bit(p, parts[i], parts[i + bit], bit);
        bind_term(p, *result, parts[0]);
        parts += pack;
    }
}

void lower_map(Planner *p) {
    const uint32_t pack = (uint32_t)ir_integer(p->op, "pack", 1), count = p->op->results.count * pack;
    Term *results = NEW_ARRAY(p->arena, Term, count);
    apply_region(p, plan_unpack_terms(p, pack), results, count);
    plan_bind_packed_results(p, results, pack);
}
