/* The planning of a guard for each op that has a rule. */
#include "interp/structure/guard.h"

#include "interp/structure/pieces.h"

static Guard *new_attempt(Planner *p, Rule *rule, const Dims *dims, Element element) {
    bool is_wide = lane_bytes(element) == 8;
    plan_need_scratch(p, 3 * pieces_scratch_bytes(dims));
    BoxMask full;
    box_make_full(&full, dims);
    return DETAIL(
        p, Guard, .rule = rule, .full = full, .dims = *dims, .operand_bytes = pieces_scratch_bytes(dims),
        .least = is_wide ? 1 - AFFINE_LIMIT : INT32_MIN, .most = is_wide ? AFFINE_LIMIT - 1 : INT32_MAX);
}

static Execute *choose_executor(const Guard *guard) {
    static const struct {
        Rule *rule;
        Execute *shortcut;
    } shortcuts[] = {{guard_copy, guard_run_short_copy},
                     {guard_add, guard_run_short_add},
                     {guard_multiply, guard_run_short_multiply},
                     {guard_compare, guard_run_short_compare},
                     {guard_and, guard_run_short_and}};
    const bool is_short =
        guard->operands[0].is_short && (guard->rule == guard_copy || guard->operands[1].is_short);
    for (size_t i = 0; is_short && i < COUNT_OF(shortcuts); i++)
        if (shortcuts[i].rule == guard->rule)
            return shortcuts[i].shortcut;
    return guard_run;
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
    if (lower_dense)
        term_compute_into(p, result, lower_dense);
    else if (guard->rule != guard_range && guard->rule != guard_program_ids)
        term_assign(p, result, source);
    plan_place_label(p, done);
    p->pending = waiting;
    p->plan->lane_work = work;
}

static void emit_result(Planner *p, Guard *guard, VaryingBits varying, Term (*lower_dense)(Planner *)) {
    for (uint32_t i = 0; i < p->op->operands.count; i++)
        plan_input(p, operand_term(p, i));
    Term result = term_new_structured(p, varying, lane_bytes(ir_result(p->op)->type->element), &guard->dims);
    slot_of(p, result)->may_be_pieces = guard->in_pieces != NULL;
    emit_attempt(p, guard, result, lower_dense, (Term){0});
    bind_term(p, ir_result(p->op), result);
}

static bool holds_indices(Element element) {
    return element == ELEMENT_I32 || element == ELEMENT_I64 || element == ELEMENT_POINTER;
}

typedef struct {
    Rule *rule, *in_pieces;
    int64_t factor;
} RuleRow;

static const RuleRow MASK_RULES[IR_OPCODE_COUNT] = {
    [IR_ANDI] = {guard_and, pieces_logic, 0x8},
    [IR_ORI] = {guard_or, pieces_logic, 0xe},
    [IR_XORI] = {guard_xor, pieces_logic, 0x6},
};

static const RuleRow INDEX_RULES[IR_OPCODE_COUNT] = {
    [IR_ADDI] = {guard_add, pieces_add, 1},
    [IR_SUBI] = {guard_add, pieces_add, -1},
    [IR_ADDPTR] = {guard_add, pieces_add},
    [IR_MULI] = {guard_multiply, pieces_multiply},
    [IR_MINSI] = {guard_extreme, pieces_extreme, false},
    [IR_MAXSI] = {guard_extreme, pieces_extreme, true},
    [IR_EXTSI] = {guard_copy, pieces_copy},
    [IR_TRUNCI] = {guard_copy, pieces_copy},
    [IR_EXTUI] = {guard_copy_unsigned, pieces_copy_unsigned},
    [IR_SELECT] = {guard_select, pieces_select},
    [IR_CMPI] = {guard_compare, pieces_compare},
};

/* Only for a second operand that is a scalar. */
static const RuleRow SCALING_RULES[IR_OPCODE_COUNT] = {
    [IR_SHLI] = {guard_shift, pieces_shift},
    [IR_DIVSI] = {guard_divide, pieces_divide, DIVISOR_ITSELF},
    [IR_DIVUI] = {guard_divide, pieces_divide, DIVISOR_ITSELF},
    [IR_SHRSI] = {guard_divide, pieces_divide, DIVISOR_AS_SHIFT},
    [IR_SHRUI] = {guard_divide, pieces_divide, DIVISOR_AS_SHIFT},
    [IR_REMSI] = {guard_remainder, pieces_remainder, DIVISOR_ITSELF},
    [IR_REMUI] = {guard_remainder, pieces_remainder, DIVISOR_ITSELF},
    [IR_ANDI] = {guard_remainder, pieces_remainder, DIVISOR_AS_LOW_BITS},
};

static RuleRow choose_rule(const Planner *p) {
    const IrOp *op = p->op;
    const IrType *type = ir_result(op)->type;
    if (type->element == ELEMENT_I1 && op->code != IR_CMPI)
        return MASK_RULES[op->code];
    if (!holds_indices(LAST(op->operands)->type->element) ||
        (op->code != IR_CMPI && !holds_indices(type->element)))
        return (RuleRow){0};
    const bool by_scalar = !term_of(p, LAST(op->operands)).varying;
    if (op->code == IR_MULI && !by_scalar && operand_term(p, 0).varying)
        return (RuleRow){0};
    RuleRow row = by_scalar && SCALING_RULES[op->code].rule ? SCALING_RULES[op->code] : INDEX_RULES[op->code];
    if (op->code == IR_CMPI)
        row.factor = ir_choice(op, "predicate", IR_INTEGER_PREDICATES);
    if (op->code == IR_ADDPTR)
        row.factor = ELEMENTS[type->pointee->element].bytes;
    return row;
}

static bool may_be_structured(const Planner *p, VaryingBits varying, Dims *dims) {
    const IrType *type = ir_result(p->op)->type;
    return plan_uses(p->plan, FAST_STRUCTURE) && varying && type->kind == IR_BLOCK &&
           dims_find(type, varying, dims);
}

bool lower_structured(Planner *p, Term (*lower_dense)(Planner *)) {
    const uint32_t count = p->op->operands.count;
    VaryingBits varying = 0;
    bool has_structure = false, has_pieces = false;
    for (uint32_t i = 0; i < count; i++) {
        varying |= operand_term(p, i).varying;
        has_structure |= slot_of(p, operand_term(p, i))->dims.rank > 0;
        has_pieces |= slot_of(p, operand_term(p, i))->may_be_pieces;
    }
    Dims dims;
    const RuleRow row = may_be_structured(p, varying, &dims) ? choose_rule(p) : (RuleRow){0};
    /* Plain vectors along different axes also add up to an affine value, or meet in a box. */
    if (!row.rule || !(has_structure || (dims.rank > 1 && (row.rule == guard_add || row.rule == guard_and))))
        return false;
    Guard *guard = new_attempt(p, row.rule, &dims, ir_result(p->op)->type->element);
    guard->factor = row.factor;
    if (plan_uses(p->plan, FAST_PIECES) &&
        (has_pieces || row.rule == guard_divide || row.rule == guard_remainder))
        guard->in_pieces = row.in_pieces;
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
    const IrType *type = ir_result(p->op)->type;
    const VaryingBits varying = varying_all(type) & ~plan_program_bits(p, type);
    if (!may_be_structured(p, varying, &dims))
        return false;
    Guard *guard = new_attempt(p, guard_range, &dims, ELEMENT_I32);
    guard->factor = ir_integer(p->op, "start", 0);
    emit_result(p, guard, varying, NULL);
    return true;
}

void lower_packed_program_id(Planner *p) {
    const IrType *type = ir_result(p->op)->type;
    Dims dims;
    dims_find(type, varying_all(type), &dims);
    emit_result(p, new_attempt(p, guard_program_ids, &dims, ELEMENT_I32), varying_all(type), NULL);
}

static Rule *rule_to_copy(Element element) { return element == ELEMENT_I1 ? guard_copy_box : guard_copy; }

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
