/* The observer that carries error bounds through a launch. */
#include "tools/diff/bounds.h"

void bound_set_all(Reference *r, const IrValue *value, double bound) {
    bound_clear(r, value);
    double *bounds = bound == 0 ? NULL : bound_open(r, value);
    for (uint32_t i = 0; bounds && i < ir_element_count(value); i++)
        bounds[i] = bound;
}

double bound_largest(const Reference *r, const IrValue *value) {
    const double *bounds = bounds_of(r, value);
    double largest = 0;
    for (uint32_t i = 0; is_inexact(r, value) && i < ir_element_count(value); i++)
        largest = isnan(bounds[i]) ? INFINITY : MAX(largest, bounds[i]);
    return largest;
}

static void bound_gathered(Reference *r, const IrOp *op) {
    const IrValue *result = ir_result(op);
    const IrValue *indices = ir_operand(op, 1);
    const void *places = observer_lanes(&r->base, indices);
    const double *doubts = bounds_of(r, indices);
    double *out = bound_open(r, result);
    for (uint32_t i = 0; i < result->type->count; i++) {
        const IrElements source = ir_gathered_from((IrElement){result, i},
                                                   read_lane(places, i, lane_bytes(indices->type->element)));
        out[i] =
            doubts[i] != 0 || !source.count ? INFINITY : bounds_of(r, source.first.value)[source.first.index];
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

/* With `can_reorder`, the compiler leaves each element in whatever thread has it. */
static bool may_reorder(const IrOp *op) {
    return (op->code == IR_CAT || (op->code == IR_RESHAPE && ir_attribute(op, "allow_reorder"))) &&
           ir_result(op)->type->count > 1;
}

bool bound_knows_op(IrOpcode code) {
    return IR_OPS[code].family != IR_ELEMENTWISE || code == IR_EXTERN || BOUND_RULES[code].carry;
}

static void bound_by_family(Reference *r, const IrOp *op, bool has_inexact_operand) {
    switch (ir_family(op)) {
    case IR_PRODUCT: bound_dot(r); break;
    case IR_ALONG_AXIS: bound_along_axis(r); break;
    case IR_PACKED: bound_function(r); break;
    case IR_ELEMENTWISE:
        if (op->code == IR_EXTERN)
            bound_function(r);
        else if (ir_result(op)->type->kind == IR_BLOCK)
            bound_elementwise(r);
        else if (has_inexact_operand)
            bound_set_all(r, ir_result(op), INFINITY);
        break;
    case IR_MOVE:
        if (may_reorder(op) && r->shows_order[ir_result(op)->id]) {
            bound_set_all(r, ir_result(op), INFINITY);
            break;
        }
        for (uint32_t i = 0; has_inexact_operand && i < op->results.count; i++)
            shadows_move(&r->base, &r->program->bounds, op->results.items[i]);
        break;
    case IR_LOOKUP:
        if (has_inexact_operand)
            bound_gathered(r, op);
        break;
    case IR_COUNTING: bound_histogram(r, op); break;
    case IR_WINDOW: bound_set_all(r, ir_result(op), has_inexact_operand ? INFINITY : 0); break;
    case IR_SOURCE:
    case IR_ACCESS: /* these have other events */
    case IR_EFFECT:
    case IR_CONTROL: break;
    }
}

static void bound_results(Reference *r) {
    const IrOp *op = r->base.event->op;
    const bool has_inexact_operand = shadows_in_operands(&r->program->bounds, op);
    EACH (result, op->results)
        bound_clear(r, *result);
    bound_by_family(r, op, has_inexact_operand);
    if (op->code == IR_PROGRAM_ID && r->variation.schedule)
        reference_trade_places(r);
    if (r->variation.sample && !has_inexact_operand)
        EACH (result, op->results)
            reference_disturb(r, *result);
}

/* A branch on what an atomic returned is mostly a lock or a count of arrivals, where who wins does not change
 * the results. If a GPU's results then differ, other schedules show whether it does. */
static void check_branch(Reference *r) {
    const IrOp *op = r->base.event->op;
    const bool is_branch = ir_has_trait(op, IR_BRANCHES);
    for (uint32_t i = 0; i < (op->code == IR_FOR ? 3U : is_branch); i++) {
        const double doubt = bound_largest(r, ir_operand(op, i));
        if (doubt == 0 || (doubt == INFINITY && r->has_atomics && !r->variation.trusts_atomics))
            continue;
        r->program->has_diverged = true;
        for (uint32_t buffer = 0; buffer < r->base.launch->buffer_count; buffer++)
            r->memories[buffer].has_unknown_writes |= r->memories[buffer].is_written;
    }
}

static void keep_warning(Reference *r, const Diagnostic *fault) {
    EACH (warning, r->warnings) {
        if (warning->first.location == fault->location && same_text(warning->first.kind, fault->kind)) {
            warning->count++;
            return;
        }
    }
    PUSH(&r->base.arena, r->warnings, (Warning){*fault, 1, r->base.event->number, r->event_count});
}

static void *create_program(void *self) {
    Reference *r = self;
    BoundedProgram *program = NEW(&r->base.arena, BoundedProgram);
    program->bounds = shadows_create(&r->base, sizeof(double));
    return program;
}

static void hear(void *self) {
    Reference *r = self;
    const Event *event = r->base.event;
    if (++r->event_count == r->variation.event_limit)
        arena_throw(&r->base.arena, "limit", NULL, "the launch does not end");
    if (event->fault && event->fault->severity == SEVERITY_FAULT) {
        r->base.error = *event->fault;
        arena_escape(&r->base.arena);
    }
    r->noise++;
    r->program = r->base.program;
    if (event->fault)
        keep_warning(r, event->fault);
    r->longest_program = MAX(r->longest_program, r->program->event_count);
    r->program->event_count++;
    if (event->kind == EVENT_START)
        *r->program = (BoundedProgram){r->program->bounds};
    else if (event->kind == EVENT_BEFORE_OP)
        check_branch(r);
    else if (event->kind == EVENT_ACCESS)
        bound_access(r);
    else if (event->kind == EVENT_PASS)
        shadows_pass(&r->base, &r->program->bounds);
    else if (event->kind == EVENT_AFTER_OP && event->op->results.count && !ir_has_trait(event->op, IR_READS))
        bound_results(r);
}

static bool any_result_is(const bool *flags, const IrOp *op) {
    bool found = false;
    EACH (result, op->results)
        found |= flags[(*result)->id];
    return found;
}

/* Control flow may pass a product on to a sum. */
static bool leads_to_sum(const Reference *r, const IrOp *op) {
    if (op->code == IR_ADDF || op->code == IR_SUBF || op->code == IR_REMF || op->regions.count ||
        ir_has_trait(op, IR_TERMINATOR))
        return true;
    return (ir_family(op) == IR_MOVE || op->code == IR_NEGF || op->code == IR_SELECT) &&
           any_result_is(r->feeds_sum, op);
}

/* What counts or reduces all of a block hides its order. */
static bool shows_order(const Reference *r, const IrOp *op) {
    const IrFamily family = ir_family(op);
    if (family == IR_COUNTING || (op->code == IR_REDUCE && ir_result(op)->type->count == 1))
        return false;
    const bool passes_on =
        family == IR_ELEMENTWISE || family == IR_PACKED || family == IR_MOVE || op->code == IR_REDUCE;
    return !passes_on || any_result_is(r->shows_order, op);
}

static void survey_op(Reference *r, const IrOp *op) {
    if (!bound_knows_op(op->code))
        arena_throw(&r->base.arena, "unsupported", op->location, "`diff` has no error rule for `%s`",
                    ir_name(op));
    EACH (result, op->results)
        r->most_lanes = MAX(r->most_lanes, (*result)->type->count);
    EACH (operand, op->operands) {
        r->is_shared[(*operand)->id] = r->is_used[(*operand)->id];
        r->is_used[(*operand)->id] = true;
        r->feeds_sum[(*operand)->id] |= leads_to_sum(r, op);
        r->shows_order[(*operand)->id] |= shows_order(r, op);
    }
}

/* Users come after definitions, so one walk from the end settles it. */
static void survey(Reference *r, const IrRegion *region) {
    for (uint32_t b = region->blocks.count; b-- > 0;) {
        const IrOpList ops = region->blocks.items[b]->ops;
        for (uint32_t i = ops.count; i-- > 0;) {
            survey_op(r, ops.items[i]);
            EACH (inner, ops.items[i]->regions)
                survey(r, *inner);
        }
    }
}

static void prepare(void *self) {
    Reference *r = self;
    r->feeds_sum = NEW_ARRAY(&r->base.arena, bool, plan_value_count(r->base.plan));
    r->is_used = NEW_ARRAY(&r->base.arena, bool, plan_value_count(r->base.plan));
    r->is_shared = NEW_ARRAY(&r->base.arena, bool, plan_value_count(r->base.plan));
    r->shows_order = NEW_ARRAY(&r->base.arena, bool, plan_value_count(r->base.plan));
    r->most_lanes = LANE_GROUP;
    survey(r, &plan_function(r->base.plan)->body);

    r->zeros = NEW_ARRAY(&r->base.arena, double, r->most_lanes);
    reference_plan_memories(r);
}

static void start_part(void *self, uint32_t part) { ((Reference *)self)->noise = (uint64_t)part << 48; }

const ObserverKind REFERENCE_OBSERVER = {prepare, create_program, hear, .start_part = start_part};
