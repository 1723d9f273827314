/* Branches and loops, as jumps. */
#include "interp/plan/lower.h"
#include "interp/plan/phi.h"

enum {
    /* A lock is usually freed sooner than another program could start. */
    IDLE_TURNS_BEFORE_PARKING = 32,
    /* A loop that counts while it waits never looks idle, so it takes turns with other programs. */
    TURNS_PER_SLICE_IF_WAITING = 1 << 8,
    TURNS_PER_SLICE = 1 << 20,
    MAX_HASHED_LANES = 1024
};

static bool run_jump(Frame *frame, const Instruction *instruction) {
    frame->next = instruction->target;
    return true;
}

static bool run_jump_unless(Frame *frame, const Instruction *instruction) {
    if (!scalar_in(frame, *(const SlotId *)instruction->detail))
        frame->next = instruction->target;
    return true;
}

static bool run_finish(Frame *frame, const Instruction *instruction) {
    (void)instruction;
    return (!frame->run->params->observe || frame_tell(frame, &(Event){EVENT_FINISH})) &&
           frame_halt(frame, PROGRAM_FINISHED);
}

static void jump(Planner *p, Label label) {
    chain_flush_all(p);
    emit_jump(p, run_jump, NULL, label);
}

static void jump_unless(Planner *p, Term condition, Label label) {
    condition = term_agreed(p, condition);
    chain_flush_all(p);
    emit_jump(p, run_jump_unless, DETAIL(p, SlotId, plan_input(p, condition)), label);
}

/* Counted loops */

struct CountedLoop {
    SlotId counter, start, end, step;
    unsigned bits;
    bool is_unsigned;
    Label top, done;
};

/* Maps the counter's type to unsigned numbers in the same order. */
static uint64_t rank_of(const Frame *frame, const CountedLoop *loop, SlotId slot) {
    uint64_t value = (uint64_t)scalar_in(frame, slot);
    return loop->is_unsigned ? zero_extend(value, loop->bits) : value ^ (uint64_t)1 << 63;
}

static bool run_enter_loop(Frame *frame, const Instruction *instruction) {
    const CountedLoop *loop = instruction->detail;
    const int64_t start = scalar_in(frame, loop->start), step = scalar_in(frame, loop->step);
    set_scalar(frame, loop->counter, start);
    if (rank_of(frame, loop, loop->start) >= rank_of(frame, loop, loop->end))
        return run_jump(frame, instruction);
    if (step > 0 || (step && loop->is_unsigned))
        return true;
    Diagnostic fault;
    diagnostic_set(&fault, SEVERITY_FAULT, "endless-loop", instruction->op->location,
                   "this loop goes from %lld to %lld in steps of %lld, so it never ends", (long long)start,
                   (long long)scalar_in(frame, loop->end), (long long)step);
    return frame_fault(frame, &fault);
}

static bool run_next_turn(Frame *frame, const Instruction *instruction) {
    const CountedLoop *loop = instruction->detail;
    const uint64_t step = zero_extend((uint64_t)scalar_in(frame, loop->step), loop->bits);
    if (rank_of(frame, loop, loop->end) - rank_of(frame, loop, loop->counter) <= step)
        return true;
    set_scalar(frame, loop->counter,
               sign_extend((uint64_t)scalar_in(frame, loop->counter) + step, loop->bits));
    return frame_should_stop(frame) ? frame_halt(frame, PROGRAM_STOPPED) : run_jump(frame, instruction);
}

static CountedLoop *begin_loop(Planner *p, const Term bounds[3], Element element, Term *counter) {
    chain_flush_all(p);
    *counter = term_new(p, 0, lane_bytes(element));
    CountedLoop *loop = DETAIL(p, CountedLoop, plan_output(p, *counter), plan_input(p, bounds[0]),
                               plan_input(p, bounds[1]), plan_input(p, bounds[2]), ELEMENTS[element].bits,
                               ir_attribute(p->op, "unsigned") != NULL, plan_new_label(p), plan_new_label(p));
    emit_jump(p, run_enter_loop, loop, loop->done);
    plan_place_label(p, loop->top);
    return loop;
}

CountedLoop *plan_begin_counted_loop(Planner *p, uint32_t count, Term *counter) {
    const Term bounds[] = {term_constant(p, 4, 0), term_constant(p, 4, count), term_constant(p, 4, 1)};
    return begin_loop(p, bounds, ELEMENT_I32, counter);
}

void plan_end_counted_loop(Planner *p, CountedLoop *loop) {
    chain_flush_all(p);
    plan_input(p, (Term){loop->end, 0});
    plan_input(p, (Term){loop->step, 0});
    plan_output(p, (Term){loop->counter, 0});
    emit_jump(p, run_next_turn, loop, loop->top);
    plan_place_label(p, loop->done);
}

static IrValueList values_after(IrValueList values, uint32_t first) {
    return ir_values_from(values, first, values.count - first);
}

/* Lowers a block that ends by passing its values to `phis`, and returns its terminator. */
static const IrOp *lower_passing(Planner *p, const IrBlock *block, Phi *phis) {
    const IrOp *owner = p->op;
    const uint32_t outer = p->scope;
    p->scope = ++p->scopes;
    const IrOp *end = p->op = lower_body(p, block);
    if (end->code == IR_CONDITION)
        emit_op_event(p, false);
    p->op = owner;
    phi_pass(p, phis, values_after(end->operands, end->code == IR_CONDITION), true);
    p->scope = outer;
    return end;
}

static void lower_for(Planner *p) {
    const IrOp *op = p->op;
    const IrValueList arguments = ir_body(op, 0)->arguments;
    Phi *carried = phi_open(p, op->results);
    phi_pass(p, carried, values_after(op->operands, 3), false);
    Term counter, bounds[3];
    for (uint32_t i = 0; i < COUNT_OF(bounds); i++)
        bounds[i] = term_agreed(p, operand_term(p, i));
    CountedLoop *loop = begin_loop(p, bounds, operand_element(p, 0), &counter);
    p->bindings[arguments.items[0]->id] = (Binding){counter, PROVENANCE_NONE};
    emit_pass_event(p, (IrValueList){0}, ir_values_from(arguments, 0, 1), true);
    phi_bind(p, carried, values_after(arguments, 1));
    lower_passing(p, ir_body(op, 0), carried);
    plan_end_counted_loop(p, loop);
    phi_bind(p, carried, op->results);
}

/* Loops that may wait */

typedef struct {
    SlotList carried;
    bool is_hashed, waits;
} BackEdge;

/* An iteration that wrote nothing and carries the same values as the last will repeat until memory changes.
 */
static bool run_back_edge(Frame *frame, const Instruction *instruction) {
    const BackEdge *edge = instruction->detail;
    if (frame_should_stop(frame))
        return frame_halt(frame, PROGRAM_STOPPED);
    uint64_t iteration = hash_bytes(0, &frame->next, sizeof frame->next);
    EACH (slot, edge->carried)
        iteration = hash_bytes(iteration, dense_lanes(frame, *slot),
                               (size_t)frame->slots[*slot].lanes * frame->slots[*slot].bytes);
    bool is_idle = edge->is_hashed && iteration == frame->last_iteration && !frame->has_written;
    const LaunchParams *params = frame->run->params;
    const bool yields = edge->waits && frame->has_written &&
                        frame->number - params->first_program < params->yielding_programs;
    const uint32_t slice = yields ? 1 : edge->waits ? TURNS_PER_SLICE_IF_WAITING : TURNS_PER_SLICE;
    frame->last_iteration = iteration;
    frame->has_written = false;
    frame->has_progressed |= !is_idle;
    frame->idle_iterations =
        is_idle ? MIN(frame->idle_iterations + 1, (uint32_t)IDLE_TURNS_BEFORE_PARKING) : 0;
    if (frame->idle_iterations < IDLE_TURNS_BEFORE_PARKING && ++frame->iterations < slice)
        return run_jump(frame, instruction);
    frame->parked_in = instruction->op;
    frame->next = instruction->target;
    return frame_halt(frame, PROGRAM_PARKED);
}

static bool sees_other_programs(const IrOp *op) {
    return op->code == IR_ATOMIC_RMW || op->code == IR_ATOMIC_CAS || ir_integer(op, "isVolatile", false);
}

static bool may_wait(const IrRegion *region) { return ir_has_op(region, sees_other_programs); }

static void mark_all(IrValueList values, bool *matters) {
    EACH (value, values)
        matters[(*value)->id] = true;
}

/* Marks what the loop's test and its effects are made from. Only `loop`'s own blocks pass values on. */
static void mark_what_matters(const IrOp *loop, const IrRegion *region, bool *matters) {
    EACH (block, region->blocks) {
        for (uint32_t i = (*block)->ops.count; i-- > 0;) {
            const IrOp *op = (*block)->ops.items[i];
            const bool is_test = op->code == IR_CONDITION;
            if (region->owner == loop && ir_has_trait(op, IR_TERMINATOR)) {
                for (uint32_t k = 0; k < op->operands.count; k++)
                    matters[ir_operand(op, k)->id] |=
                        k < is_test || matters[ir_body(loop, is_test)->arguments.items[k - is_test]->id];
            } else if (ir_family(op) != IR_ELEMENTWISE || matters[ir_result(op)->id]) {
                mark_all(op->operands, matters);
            }
            EACH (inner, op->regions)
                mark_what_matters(loop, *inner, matters);
        }
    }
}

/* The carried values without those, such as a count of iterations, that cannot end the wait. */
static uint32_t drop_bystanders(Planner *p, const IrOp *loop, Phi *carried) {
    bool *matters = NEW_ARRAY(p->arena, bool, p->module->value_count);
    uint32_t count = 0;
    for (uint32_t round = 0; round <= 2 * loop->operands.count; round++)
        EACH (region, loop->regions)
            mark_what_matters(loop, *region, matters);
    for (uint32_t i = 0; i < loop->operands.count; i++)
        if (matters[ir_body(loop, 0)->arguments.items[i]->id])
            carried[count++] = carried[i];
    return count;
}

static void jump_back(Planner *p, Label label, const Phi *carried, uint32_t count, bool waits) {
    chain_flush_all(p);
    p->plan->may_wait = true;
    uint64_t lanes = 0;
    for (uint32_t i = 0; i < count; i++)
        lanes += varying_lanes(carried[i].term.varying);
    BackEdge *edge = DETAIL(p, BackEdge, .is_hashed = lanes <= MAX_HASHED_LANES, .waits = waits);
    for (uint32_t i = 0; edge->is_hashed && i < count; i++)
        PUSH(p->arena, edge->carried, plan_input(p, carried[i].term));
    emit_jump(p, run_back_edge, edge, label);
}

static void lower_while(Planner *p) {
    const IrOp *op = p->op;
    const Label top = plan_new_label(p), done = plan_new_label(p);
    Phi *carried = phi_open(p, ir_body(op, 0)->arguments), *tested = phi_open(p, op->results);
    phi_pass(p, carried, op->operands, false);
    plan_place_label(p, top);
    phi_bind(p, carried, ir_body(op, 0)->arguments);
    const IrOp *test = lower_passing(p, ir_body(op, 0), tested);
    jump_unless(p, term_of(p, ir_operand(test, 0)), done);
    phi_bind(p, tested, ir_body(op, 1)->arguments);
    lower_passing(p, ir_body(op, 1), carried);
    const bool waits = may_wait(op->regions.items[0]) || may_wait(op->regions.items[1]);
    Phi *hashed = arena_copy(p->arena, carried, op->operands.count * sizeof *carried);
    jump_back(p, top, hashed, waits ? drop_bystanders(p, op, hashed) : op->operands.count, waits);
    plan_place_label(p, done);
    phi_bind(p, tested, op->results);
}

static void lower_if(Planner *p) {
    const IrOp *op = p->op;
    const Label otherwise = plan_new_label(p), done = plan_new_label(p);
    Phi *results = phi_open(p, op->results);
    jump_unless(p, operand_term(p, 0), otherwise);
    lower_passing(p, ir_body(op, 0), results);
    jump(p, done);
    plan_place_label(p, otherwise);
    lower_passing(p, ir_body(op, 1), results);
    plan_place_label(p, done);
    phi_bind(p, results, op->results);
}

/* Regions of several blocks */

typedef struct {
    Label label;
    Phi *arguments;
} Destination;

static void branch(Planner *p, const IrBlock *from, const IrSuccessor *successor,
                   const Destination *destinations) {
    const Destination *to = &destinations[successor->block->index];
    phi_pass(p, to->arguments,
             ir_values_from(p->op->operands, successor->first_operand, successor->operand_count), false);
    if (successor->block->index > from->index)
        jump(p, to->label);
    else
        jump_back(p, to->label, to->arguments, successor->operand_count, may_wait(from->region));
}

/* Whatever leaves the region passes its values to `results`. */
static void lower_blocks(Planner *p, const IrRegion *region, Phi *results) {
    const IrOp *owner = p->op;
    const uint32_t outer = p->scope;
    const Label done = plan_new_label(p);
    Destination *destinations = NEW_ARRAY(p->arena, Destination, region->blocks.count);
    for (uint32_t i = 1; i < region->blocks.count; i++)
        destinations[i] = (Destination){plan_new_label(p), phi_open(p, region->blocks.items[i]->arguments)};
    EACH (block, region->blocks) {
        if ((*block)->index) {
            plan_place_label(p, destinations[(*block)->index].label);
            phi_bind(p, destinations[(*block)->index].arguments, (*block)->arguments);
        }
        p->scope = ++p->scopes;
        const IrOp *end = p->op = lower_body(p, *block);
        if (end->code == IR_COND_BR) {
            Label otherwise = plan_new_label(p);
            emit_op_event(p, false);
            jump_unless(p, operand_term(p, 0), otherwise);
            branch(p, *block, &end->successors.items[0], destinations);
            plan_place_label(p, otherwise);
        }
        if (end->successors.count) {
            branch(p, *block, &LAST(end->successors), destinations);
            continue;
        }
        if (results)
            phi_pass(p, results, end->operands, false);
        if (*block != LAST(region->blocks))
            jump(p, done);
    }
    plan_place_label(p, done);
    p->op = owner;
    p->scope = outer;
}

void lower_scalar_region(Planner *p, const IrRegion *region, Term *results, uint32_t count) {
    const IrValueList blocks = region->owner->results;
    Phi *phis = NEW_ARRAY(p->arena, Phi, count);
    for (uint32_t i = 0; i < count; i++) {
        phis[i] = phi_of_scalar(p, blocks.items[i / (count / blocks.count)]->type->element);
        results[i] = phis[i].term;
    }
    lower_blocks(p, region, phis);
}

void lower_kernel_body(Planner *p, const IrRegion *body) {
    lower_blocks(p, body, NULL);
    emit_instruction(p, run_finish, NULL);
}

void lower_control(Planner *p) {
    const IrOp *op = p->op;
    if (op->code == IR_FOR) {
        lower_for(p);
    } else if (op->code == IR_WHILE) {
        lower_while(p);
    } else if (op->code == IR_IF) {
        lower_if(p);
    } else {
        Phi *results = phi_open(p, op->results);
        lower_blocks(p, op->regions.items[0], results);
        phi_bind(p, results, op->results);
    }
}
