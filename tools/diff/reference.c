/* The observer that carries error bounds through a launch. */
#include "tools/diff/bounds.h"

double *bound_open(Reference *r, const IrValue *value) {
    BoundShadow *shadow = &r->program->shadows[value->id];
    if (!shadow->bounds)
        shadow->bounds = NEW_ARRAY(&r->arena, double, padded_lanes(ir_element_count(value)));
    shadow->is_inexact = true;
    return shadow->bounds;
}

void bound_set_all(Reference *r, const IrValue *value, double bound) {
    r->program->shadows[value->id].is_inexact = false;
    double *bounds = bound == 0 ? NULL : bound_open(r, value);
    for (uint32_t i = 0; bounds && i < ir_element_count(value); i++)
        bounds[i] = bound;
}

const double *reference_numbers_of(Reference *r, const IrValue *value, unsigned room) {
    const Element element = value->type->element;
    const LoopId loop = element == ELEMENT_F64      ? LOOP_COPY64
                        : element_is_float(element) ? LOOP_F32_TO_F64
                                                    : loop_for_width(LOOP_F64_FROM_I32, lane_bytes(element));
    const Lanes lanes = all_lanes(event_lanes(r->event, value, r->rooms[ROOMS - 1]));
    r->cpu->loops[loop](r->rooms[room], &lanes, value->type->count);
    return r->rooms[room];
}

double bound_largest(const Reference *r, const IrValue *value) {
    const double *bounds = bounds_of(r, value);
    double largest = 0;
    for (uint32_t i = 0; is_inexact(r, value) && i < ir_element_count(value); i++)
        largest = isnan(bounds[i]) ? INFINITY : MAX(largest, bounds[i]);
    return largest;
}

static bool has_inexact_operand(const Reference *r, const IrOp *op) {
    bool found = false;
    EACH (operand, op->operands)
        found |= is_inexact(r, *operand);
    return found;
}

static void bound_moved(Reference *r, const IrValue *result) {
    const IrOp *op = result->definition;
    double *out = bound_open(r, result);
    if (op->operands.count > 1) {
        for (uint32_t i = 0; i < result->type->count; i++) {
            const IrElement source = ir_moved_from((IrElement){result, i});
            out[i] = bounds_of(r, source.value)[source.index];
        }
        return;
    }
    const Remap remap = plan_remap_of_move(result, sizeof(double));
    r->cpu->remap(out, bounds_of(r, ir_operand(op, 0)), &remap, 0, result->type->count);
}

static void bound_gathered(Reference *r, const IrOp *op) {
    const IrValue *result = ir_result(op);
    const double *places = reference_numbers_of(r, ir_operand(op, 1), 0),
                 *doubts = bounds_of(r, ir_operand(op, 1));
    double *out = bound_open(r, result);
    for (uint32_t i = 0; i < result->type->count; i++) {
        const IrElements line = ir_sources((IrElement){result, i}, 0);
        const bool is_inside = places[i] >= 0 && places[i] < line.count;
        out[i] = doubts[i] != 0 || !is_inside
                     ? INFINITY
                     : bounds_of(r, line.first.value)[line.first.index + (uint32_t)places[i] * line.step];
    }
}

/* Each doubtful element could be in any bin. */
static void bound_histogram(Reference *r, const IrOp *op) {
    double doubtful = 0;
    EACH (operand, op->operands)
        for (uint32_t i = 0; i < (*operand)->type->count; i++)
            doubtful += bounds_of(r, *operand)[i] != 0;
    bound_set_all(r, ir_result(op), doubtful);
}

static void bound_results(Reference *r) {
    const IrOp *op = r->event->op;
    EACH (result, op->results)
        r->program->shadows[(*result)->id].is_inexact = false;
    if (op->code == IR_DOT || op->code == IR_DOT_SCALED)
        bound_dot(r);
    else if (op->code == IR_REDUCE || op->code == IR_SCAN)
        bound_along_axis(r);
    else if (op->code == IR_EXTERN || op->code == IR_INLINE_ASM || op->code == IR_MAP)
        bound_function(r);
    else if (ir_family(op) == IR_ELEMENTWISE && ir_result(op)->type->kind == IR_BLOCK)
        bound_elementwise(r);
    else if (!has_inexact_operand(r, op))
        return;
    else if (op->code == IR_GATHER)
        bound_gathered(r, op);
    else if (op->code == IR_HISTOGRAM)
        bound_histogram(r, op);
    else
        EACH (result, op->results) {
            if (ir_family(op) == IR_MOVE)
                bound_moved(r, *result);
            else
                bound_set_all(r, *result, INFINITY);
        }
    if (r->sample && !has_inexact_operand(r, op))
        EACH (result, op->results)
            reference_disturb(r, *result);
}

/* A branch on what an atomic returned is a lock or a count of arrivals. Who wins does not change the results.
 */
static void check_branch(Reference *r) {
    const IrOp *op = r->event->op;
    const bool is_branch = ir_has_trait(op, IR_BRANCHES);
    for (uint32_t i = 0; i < (op->code == IR_FOR ? 3U : is_branch); i++) {
        const double doubt = bound_largest(r, ir_operand(op, i));
        if (doubt == 0 || (doubt == INFINITY && r->has_atomics))
            continue;
        r->program->has_diverged = true;
        for (uint32_t buffer = 0; buffer < r->launch->buffer_count; buffer++)
            r->memories[buffer].has_unknown_writes |= r->memories[buffer].is_written;
    }
}

static void pass_bounds(Reference *r) {
    const Event *event = r->event;
    for (uint32_t i = 0; i < event->from.count; i++) {
        const IrValue *from = event->from.items[i], *to = event->to.items[i];
        if (from != to && is_inexact(r, from))
            memcpy(bound_open(r, to), bounds_of(r, from), ir_element_count(to) * sizeof(double));
        r->program->shadows[to->id].is_inexact = is_inexact(r, from);
    }
}

static void keep_warning(Reference *r, const Diagnostic *fault) {
    EACH (warning, r->warnings) {
        if (warning->first.location == fault->location && same_text(warning->first.kind, fault->kind)) {
            warning->count++;
            return;
        }
    }
    PUSH(&r->arena, r->warnings, (Warning){*fault, 1});
}

static void dispatch(void *context) {
    Reference *r = context;
    const Event *event = r->event;
    if (event->fault)
        keep_warning(r, event->fault);
    if (!r->program) {
        *event->state = r->program = NEW(&r->arena, BoundedProgram);
        r->program->shadows = NEW_ARRAY(&r->arena, BoundShadow, plan_value_count(r->plan));
    }
    if (event->kind == EVENT_START)
        r->program->has_diverged = false;
    else if (event->kind == EVENT_BEFORE_OP)
        check_branch(r);
    else if (event->kind == EVENT_ACCESS)
        bound_access(r);
    else if (event->kind == EVENT_PASS)
        pass_bounds(r);
    else if (event->kind == EVENT_AFTER_OP && event->op->results.count && !ir_has_trait(event->op, IR_READS))
        bound_results(r);
}

bool reference_observe(void *context, const Event *event) {
    Reference *r = context;
    if (event->kind == EVENT_BEFORE_OP && ir_family(event->op) != IR_CONTROL)
        return true;
    if (++r->event_count > r->event_limit) {
        r->has_failed = true;
        return false;
    }
    if (event->fault && event->fault->severity == SEVERITY_FAULT) {
        r->error = *event->fault;
        r->has_failed = true;
        return false;
    }
    r->event = event;
    r->noise++;
    if (!r->is_in_parts) /* or else no program waits, so they all take one state in turn */
        r->program = *event->state;
    r->has_failed = !arena_try(&r->arena, &r->error, dispatch, r);
    return !r->has_failed;
}

/* Users come after definitions, so one walk from the end settles it. */
static void survey(Reference *r, const IrRegion *region) {
    for (uint32_t b = region->blocks.count; b-- > 0;) {
        const IrOpList ops = region->blocks.items[b]->ops;
        for (uint32_t i = ops.count; i-- > 0;) {
            const IrOp *op = ops.items[i];
            bool sums = op->code == IR_ADDF || op->code == IR_SUBF || op->code == IR_REMF ||
                        op->regions.count || ir_has_trait(op, IR_TERMINATOR);
            EACH (result, op->results) {
                sums |= r->feeds_sum[(*result)->id] &&
                        (ir_family(op) == IR_MOVE || op->code == IR_NEGF || op->code == IR_SELECT);
                r->most_lanes = MAX(r->most_lanes, (*result)->type->count);
            }
            EACH (operand, op->operands)
                r->feeds_sum[(*operand)->id] |= sums;
            EACH (inner, op->regions)
                survey(r, *inner);
        }
    }
}

void reference_prepare(void *context) {
    Reference *r = context;
    r->feeds_sum = NEW_ARRAY(&r->arena, bool, plan_value_count(r->plan));
    r->most_lanes = LANE_GROUP;
    survey(r, &plan_function(r->plan)->body);
    for (size_t i = 0; i < ROOMS; i++)
        r->rooms[i] = NEW_ARRAY(&r->arena, double, r->most_lanes);
    r->zeros = NEW_ARRAY(&r->arena, double, r->most_lanes);
    reference_plan_memories(r);
}
