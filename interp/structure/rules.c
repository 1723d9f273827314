/* Arithmetic on structured values: a rule for each op, and the planning of its guard. */
#include "interp/structure/guard.h"

static bool read_sum(const RuleInput *work, unsigned index, Affine *affine) {
    int64_t *tables = (int64_t *)(work->frame->scratch + index * work->guard->table_bytes);
    return view_affine(work->frame, &work->guard->operands[index], work->dims, affine, tables);
}

static bool read_box(const RuleInput *work, unsigned index, BoxMask *box) {
    return view_box(work->frame, &work->guard->operands[index], work->dims, box);
}

/* out = a + b * factor, with its tables in `tables`. */
static bool add_scaled(Affine *out, const Affine *a, const Affine *b, int64_t factor, const Dims *dims,
                       int64_t *tables) {
    if (!stays_small(b->low, b->high, factor))
        return false;
    int64_t low = a->base + b->base * factor, high = low;
    out->base = low;
    for (uint32_t dim = 0; dim < dims->rank; dim++) {
        const uint32_t side = dims->sides[dim];
        int64_t least = 0, most = 0;
        if (a->parts[dim].table || b->parts[dim].table) {
            for (uint32_t i = 0; i < side; i++) {
                tables[i] = affine_part(a, dim, i) + affine_part(b, dim, i) * factor;
                least = MIN(least, tables[i]);
                most = MAX(most, tables[i]);
            }
            out->parts[dim].stride = 0;
            out->parts[dim].table = tables;
            tables += side;
        } else {
            int64_t stride = a->parts[dim].stride + b->parts[dim].stride * factor;
            *(stride < 0 ? &least : &most) = stride * (side - 1);
            out->parts[dim].stride = stride;
            out->parts[dim].table = NULL;
        }
        low += least;
        high += most;
    }
    out->low = low;
    out->high = high;
    return true;
}

static const Affine ZERO;

static Affine uniform(int64_t value) { return (Affine){.base = value, .low = value, .high = value}; }

/* Fails if the result would wrap. */
static bool give_sum(const RuleInput *work, const Affine *a, const Affine *b, int64_t factor) {
    Affine *out = &work->result->affine;
    work->result->form = FORM_AFFINE;
    return add_scaled(out, a, b, factor, work->dims, tables_of(work->result)) &&
           out->low >= work->guard->least && out->high <= work->guard->most;
}

static bool give_copy(const RuleInput *work, const Affine *affine) {
    return give_sum(work, affine, &ZERO, 1);
}

static bool give_box(const RuleInput *work, const BoxMask *box) {
    work->result->form = FORM_BOX;
    work->result->box = *box;
    work->result->is_full = box_is_full(box, work->dims);
    return true;
}

static bool give_truth(const RuleInput *work, bool truth) {
    BoxMask box = work->guard->full;
    box.is_empty = !truth;
    return give_box(work, &box);
}

/* Integers */

static bool rule_range(const RuleInput *work) {
    Affine range = uniform(work->guard->factor);
    range.parts[0].stride = 1;
    return give_copy(work, &range);
}

static bool rule_copy(const RuleInput *work) {
    Affine a;
    return read_sum(work, 0, &a) && give_copy(work, &a);
}

static bool rule_copy_unsigned(const RuleInput *work) {
    Affine a;
    return read_sum(work, 0, &a) && a.low >= 0 && give_copy(work, &a);
}

static bool rule_add(const RuleInput *work) {
    Affine a, b;
    return read_sum(work, 0, &a) && read_sum(work, 1, &b) && give_sum(work, &a, &b, work->guard->factor);
}

static bool rule_multiply(const RuleInput *work) {
    Affine a, b;
    if (!read_sum(work, 0, &a) || !read_sum(work, 1, &b))
        return false;
    return b.low == b.high ? give_sum(work, &ZERO, &a, b.base)
                           : a.low == a.high && give_sum(work, &ZERO, &b, a.base);
}

static bool rule_shift(const RuleInput *work) {
    Affine a, b;
    return read_sum(work, 0, &a) && read_sum(work, 1, &b) && b.low == b.high && b.base >= 0 && b.base < 32 &&
           give_sum(work, &ZERO, &a, (int64_t)1 << b.base);
}

/* A division is structured while all the elements have one quotient. */
static bool read_division(const RuleInput *work, Affine *a, int64_t *divisor) {
    Affine b;
    if (!read_sum(work, 0, a) || !read_sum(work, 1, &b) || b.low != b.high || b.base <= 0 || a->low < 0)
        return false;
    *divisor = b.base;
    return a->high < b.base || a->low / b.base == a->high / b.base;
}

static bool rule_divide(const RuleInput *work) {
    Affine a;
    int64_t divisor;
    if (!read_division(work, &a, &divisor))
        return false;
    Affine quotient = uniform(a.low / divisor);
    return give_copy(work, &quotient);
}

static bool rule_remainder(const RuleInput *work) {
    Affine a;
    int64_t divisor;
    if (!read_division(work, &a, &divisor))
        return false;
    Affine whole = uniform(a.low - a.low % divisor);
    return give_sum(work, &a, &whole, -1);
}

/* The factor is 1 for a maximum and 0 for a minimum. */
static bool rule_extreme(const RuleInput *work) {
    Affine a, b;
    if (!read_sum(work, 0, &a) || !read_sum(work, 1, &b) || (a.high > b.low && b.high > a.low))
        return false;
    return give_copy(work, (a.high <= b.low) == work->guard->factor ? &b : &a);
}

static bool rule_select(const RuleInput *work) {
    BoxMask condition;
    Affine chosen;
    return read_box(work, 0, &condition) && (condition.is_empty || box_is_full(&condition, work->dims)) &&
           read_sum(work, condition.is_empty ? 2 : 1, &chosen) && give_copy(work, &chosen);
}

/* Masks */

static int64_t floor_divide(int64_t a, int64_t b) { return b == 1 ? a : a / b - (a % b < 0); }

/* Where `affine` lies in [least, most]. */
static bool give_where_between(const RuleInput *work, const Affine *affine, int64_t least, int64_t most) {
    if (affine->high < least || affine->low > most || (affine->low >= least && affine->high <= most))
        return give_truth(work, affine->low >= least && affine->high <= most);
    BoxMask box = work->guard->full;
    for (uint32_t dim = 0, varying = 0; dim < work->dims->rank; dim++) {
        int64_t stride = affine->parts[dim].stride, step = stride < 0 ? -stride : stride;
        if (affine->parts[dim].table || (stride && varying++))
            return false;
        if (!stride)
            continue;
        int64_t to_least = MAX(least, affine->low) - affine->base,
                to_most = MIN(most, affine->high) - affine->base;
        box.from[dim] = (uint32_t)-floor_divide(stride > 0 ? -to_least : to_most, step);
        box.to[dim] = (uint32_t)floor_divide(stride > 0 ? to_most : -to_least, step) + 1;
        box.is_empty = box.from[dim] >= box.to[dim];
    }
    return give_box(work, &box);
}

static bool rule_compare(const RuleInput *work) {
    Affine a, b, difference;
    if (!read_sum(work, 0, &a) || !read_sum(work, 1, &b) ||
        !add_scaled(&difference, &a, &b, -1, work->dims, tables_of(work->result)))
        return false;
    IrIntegerPredicate predicate = (IrIntegerPredicate)work->guard->factor;
    if (predicate >= IR_ULT && (a.low < 0 || b.low < 0))
        return false;
    switch (predicate >= IR_ULT ? predicate - (IR_ULT - IR_SLT) : predicate) {
    case IR_EQ: return give_where_between(work, &difference, 0, 0);
    case IR_SLT: return give_where_between(work, &difference, INT64_MIN, -1);
    case IR_SLE: return give_where_between(work, &difference, INT64_MIN, 0);
    case IR_SGT: return give_where_between(work, &difference, 1, INT64_MAX);
    case IR_SGE: return give_where_between(work, &difference, 0, INT64_MAX);
    default:
        if (difference.low == 0 || difference.high == 0)
            return give_where_between(work, &difference, difference.low ? INT64_MIN : 1,
                                      difference.low ? -1 : INT64_MAX);
        return (difference.low > 0 || difference.high < 0) && give_truth(work, true);
    }
}

static bool rule_copy_box(const RuleInput *work) {
    BoxMask a;
    return read_box(work, 0, &a) && give_box(work, &a);
}

static bool rule_and(const RuleInput *work) {
    BoxMask a, b;
    if (!read_box(work, 0, &a) || !read_box(work, 1, &b))
        return false;
    a.is_empty |= b.is_empty;
    for (uint32_t dim = 0; dim < work->dims->rank; dim++) {
        a.from[dim] = MAX(a.from[dim], b.from[dim]);
        a.to[dim] = MIN(a.to[dim], b.to[dim]);
        a.is_empty |= a.from[dim] >= a.to[dim];
    }
    return give_box(work, &a);
}

static bool rule_or(const RuleInput *work) {
    BoxMask a, b;
    if (!read_box(work, 0, &a) || !read_box(work, 1, &b))
        return false;
    if (a.is_empty || box_is_full(&b, work->dims))
        return give_box(work, &b);
    return (b.is_empty || box_is_full(&a, work->dims)) && give_box(work, &a);
}

bool guard_run(Frame *frame, const Instruction *instruction) {
    const Guard *guard = instruction->detail;
    Structure *result = structure_in(frame, guard->result);
    bool worked = guard->rule(&(RuleInput){frame, guard, &guard->dims, result});
    result->has_lanes = !worked;
    if (worked)
        frame->next = instruction->target;
    else
        result->form = FORM_DENSE;
    return true;
}

/* Planning */

static Guard *new_attempt(Planner *p, Rule *rule, const Dims *dims, Element element) {
    bool is_wide = lane_bytes(element) == 8;
    plan_need_scratch(p, 3 * table_bytes(dims));
    BoxMask full;
    box_make_full(&full, dims);
    return DETAIL(p, Guard, .rule = rule, .full = full, .dims = *dims, .table_bytes = table_bytes(dims),
                  .least = is_wide ? 1 - AFFINE_LIMIT : INT32_MIN,
                  .most = is_wide ? AFFINE_LIMIT - 1 : INT32_MAX);
}

static Execute *choose_executor(const Guard *guard) {
    Rule *const rule = guard->rule;
    if (!guard->operands[0].is_short || (rule != rule_copy && !guard->operands[1].is_short))
        return guard_run;
    return rule == rule_copy       ? guard_run_short_copy
           : rule == rule_add      ? guard_run_short_add
           : rule == rule_multiply ? guard_run_short_multiply
           : rule == rule_compare  ? guard_run_short_compare
           : rule == rule_and      ? guard_run_short_and
                                   : guard_run;
}

/* Emits the guard, whose inputs are declared, then the dense code that it skips. Other pending steps wait.
 */
static void emit_attempt(Planner *p, Guard *guard, Term result, Term (*lower_dense)(Planner *), Term source) {
    Label done = plan_new_label(p);
    guard->result = plan_output(p, result);
    emit_jump(p, choose_executor(guard), guard, done);
    Pending waiting = p->pending;
    uint64_t work = p->plan->lane_work;
    p->pending = (Pending){0};
    if (guard->rule != rule_range)
        term_assign(p, result, lower_dense ? lower_dense(p) : source);
    plan_place_label(p, done);
    p->pending = waiting;
    p->plan->lane_work = work;
}

static void emit_result(Planner *p, Guard *guard, VaryingBits varying, Term (*lower_dense)(Planner *)) {
    for (uint32_t i = 0; i < p->op->operands.count; i++)
        plan_input(p, operand_term(p, i));
    Term result = term_new_structured(p, varying, lane_bytes(ir_result(p->op)->type->element), &guard->dims);
    emit_attempt(p, guard, result, lower_dense, (Term){0});
    bind_term(p, ir_result(p->op), result);
}

static bool holds_indices(Element element) {
    return element == ELEMENT_I32 || element == ELEMENT_I64 || element == ELEMENT_POINTER;
}

static Rule *choose_rule(const Planner *p, int64_t *factor) {
    const IrOp *op = p->op;
    const IrType *type = ir_result(op)->type;
    if (op->code == IR_CMPI) {
        *factor = ir_choice(op, "predicate", IR_INTEGER_PREDICATES);
        return holds_indices(operand_element(p, 0)) ? rule_compare : NULL;
    }
    if (type->element == ELEMENT_I1)
        return op->code == IR_ANDI ? rule_and : op->code == IR_ORI ? rule_or : NULL;
    if (!holds_indices(type->element) || !holds_indices(LAST(op->operands)->type->element))
        return NULL;
    bool by_scalar = !term_of(p, LAST(op->operands)).varying;
    switch (op->code) {
    case IR_ADDI: *factor = 1; return rule_add;
    case IR_SUBI: *factor = -1; return rule_add;
    case IR_ADDPTR: *factor = ELEMENTS[type->pointee->element].bytes; return rule_add;
    case IR_MULI: return by_scalar || !operand_term(p, 0).varying ? rule_multiply : NULL;
    case IR_SHLI: return by_scalar ? rule_shift : NULL;
    case IR_DIVSI:
    case IR_DIVUI: return by_scalar ? rule_divide : NULL;
    case IR_REMSI:
    case IR_REMUI: return by_scalar ? rule_remainder : NULL;
    case IR_MINSI:
    case IR_MAXSI: *factor = op->code == IR_MAXSI; return rule_extreme;
    case IR_EXTSI:
    case IR_TRUNCI: return rule_copy;
    case IR_EXTUI: return rule_copy_unsigned;
    case IR_SELECT: return rule_select;
    default: return NULL;
    }
}

static bool may_be_structured(const Planner *p, VaryingBits varying, Dims *dims) {
    const IrType *type = ir_result(p->op)->type;
    return plan_uses(p->plan, FAST_STRUCTURE) && varying && type->kind == IR_BLOCK &&
           dims_find(type, varying, dims);
}

bool lower_structured(Planner *p, Term (*lower_dense)(Planner *)) {
    const uint32_t count = p->op->operands.count;
    VaryingBits varying = 0;
    bool has_structure = false;
    for (uint32_t i = 0; i < count; i++) {
        varying |= operand_term(p, i).varying;
        has_structure |= slot_of(p, operand_term(p, i))->dims.rank > 0;
    }
    Dims dims;
    int64_t factor = 0;
    Rule *rule = may_be_structured(p, varying, &dims) ? choose_rule(p, &factor) : NULL;
    /* Plain vectors along different axes also add up to an affine value, or meet in a box. */
    if (!rule || !(has_structure || (dims.rank > 1 && (rule == rule_add || rule == rule_and))))
        return false;
    Guard *guard = new_attempt(p, rule, &dims, ir_result(p->op)->type->element);
    guard->factor = factor;
    for (uint32_t i = 0; i < count; i++) {
        guard->operands[i] = view_make(p, operand_term(p, i), varying, &dims);
        if (!guard->operands[i].is_aligned)
            return false;
    }
    emit_result(p, guard, varying, lower_dense);
    return true;
}

bool lower_structured_range(Planner *p) {
    Dims dims;
    VaryingBits varying = varying_all(ir_result(p->op)->type);
    if (!may_be_structured(p, varying, &dims))
        return false;
    Guard *guard = new_attempt(p, rule_range, &dims, ELEMENT_I32);
    guard->factor = ir_integer(p->op, "start", 0);
    emit_result(p, guard, varying, NULL);
    return true;
}

static Rule *rule_to_copy(Element element) { return element == ELEMENT_I1 ? rule_copy_box : rule_copy; }

bool lower_structured_trans(Planner *p, const int64_t *order, VaryingBits varying,
                            Term (*lower_dense)(Planner *)) {
    const IrType *from = ir_operand(p->op, 0)->type, *to = ir_result(p->op)->type;
    const Term source = operand_term(p, 0);
    Dims dims, source_dims;
    if (slot_of(p, source)->dims.rank < 2 || !may_be_structured(p, varying, &dims))
        return false;
    dims_find(from, source.varying, &source_dims);
    const View before = view_make(p, source, source.varying, &source_dims);
    if (!before.is_aligned)
        return false;
    Guard *guard = new_attempt(p, rule_to_copy(to->element), &dims, to->element);
    guard->operands[0] = before;
    guard->operands[0].is_short = false;
    for (uint32_t axis = 0, dim = 0; axis < to->rank; axis++) {
        VaryingBits moved = source.varying & varying_of_axis(from, (uint32_t)order[axis]);
        for (uint32_t source_dim = 0; source_dim < source_dims.rank; source_dim++)
            if (varying_of_dim(&source_dims, source.varying, source_dim) == moved)
                guard->operands[0].dims[dim++] = before.dims[source_dim];
    }
    emit_result(p, guard, varying, lower_dense);
    return true;
}

void emit_move(Planner *p, Term target, Term source, Element element) {
    const Dims dims = slot_of(p, target)->dims;
    if (!dims.rank) {
        term_assign(p, target, source);
        return;
    }
    Guard *guard = new_attempt(p, rule_to_copy(element), &dims, element);
    guard->operands[0] = view_make(p, source, target.varying, &dims);
    plan_input(p, source);
    emit_attempt(p, guard, target, NULL, source);
}
