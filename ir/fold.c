/* Folding: integer arithmetic on constants, identities such as x + 0, and branches on constants.
 * Floats are left alone, since rounding them is a back end's business. */
#include "ir/ir.h"

/* Whether every element of `value` is one known integer. */
static bool is_constant(const IrValue *value, int64_t *number) {
    const IrOp *op = value->definition;
    if (!op || op->code != IR_CONSTANT || op->literals.count != 1 ||
        !element_is_integer(value->type->element))
        return false;
    *number = op->literals.items[0].bits;
    return true;
}

static bool is_constant_equal_to(const IrValue *value, int64_t wanted) {
    int64_t number;
    return is_constant(value, &number) && number == wanted;
}

static bool evaluate(const IrOp *op, uint64_t *result) {
    int64_t a, b = 0;
    if (!op->operands.count || !is_constant(ir_operand(op, 0), &a) ||
        (op->operands.count > 1 && !is_constant(ir_operand(op, 1), &b)))
        return false;
    switch (op->code) {
    case IR_SPLAT:
    case IR_BROADCAST:
    case IR_EXPAND_DIMS:
    case IR_EXTSI:
    case IR_TRUNCI: *result = (uint64_t)a; return true;
    case IR_ADDI: *result = (uint64_t)a + (uint64_t)b; return true;
    case IR_SUBI: *result = (uint64_t)a - (uint64_t)b; return true;
    case IR_MULI: *result = (uint64_t)a * (uint64_t)b; return true;
    case IR_ANDI: *result = (uint64_t)(a & b); return true;
    case IR_ORI: *result = (uint64_t)(a | b); return true;
    case IR_XORI: *result = (uint64_t)(a ^ b); return true;
    default: return false;
    }
}

static IrValue *unless_neutral(const IrOp *op, int64_t neutral) {
    if (is_constant_equal_to(ir_operand(op, 1), neutral))
        return ir_operand(op, 0);
    bool commutes = ir_has_trait(op, IR_COMMUTATIVE);
    return commutes && is_constant_equal_to(ir_operand(op, 0), neutral) ? ir_operand(op, 1) : NULL;
}

/* An operand that is the result already, or NULL. */
static IrValue *equal_operand(const IrOp *op) {
    int64_t condition;
    switch (op->code) {
    case IR_ADDI:
    case IR_SUBI:
    case IR_ORI:
    case IR_XORI:
    case IR_ADDPTR: return unless_neutral(op, 0);
    case IR_MULI:
    case IR_DIVSI: return unless_neutral(op, 1);
    case IR_ANDI: return unless_neutral(op, -1);
    case IR_SELECT:
        return is_constant(ir_operand(op, 0), &condition) ? ir_operand(op, condition ? 1 : 2) : NULL;
    case IR_BITCAST:
    case IR_ARITH_BITCAST:
    case IR_BROADCAST:
    case IR_RESHAPE: return ir_operand(op, 0)->type == ir_result(op)->type ? ir_operand(op, 0) : NULL;
    default: return NULL;
    }
}

static void fold_into(IrModule *module, IrOpList ops, IrBlock *into);

static void take_branch(IrModule *module, IrOp *op, const IrBlock *taken, IrBlock *into) {
    fold_into(module, taken->ops, into);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a branch has at least its yield
    const IrOp *yield = into->ops.items[--into->ops.count];
    for (uint32_t i = 0; i < op->results.count; i++)
        op->results.items[i]->replacement = ir_operand(yield, i);
}

static void fold_region(IrModule *module, IrRegion *region) {
    EACH (block, region->blocks) {
        IrOpList ops = (*block)->ops;
        (*block)->ops = (IrOpList){0};
        fold_into(module, ops, *block);
    }
}

static void fold_op(IrModule *module, IrOp *op, IrBlock *into) {
    int64_t condition;
    uint64_t number;
    ir_update_operands(op);
    if (op->code == IR_IF && is_constant(ir_operand(op, 0), &condition)) {
        PUSH(module->arena, module->untaken_blocks, ir_body(op, condition ? 1 : 0)->mark);
        take_branch(module, op, ir_body(op, condition ? 0 : 1), into);
        return;
    }
    IrValue *same = op->attribute_text ? NULL : equal_operand(op); /* attributes carry hints */
    if (same) {
        ir_result(op)->replacement = same;
        if (same->definition && ir_result(op)->variable && (!same->variable || op->code == IR_RESHAPE))
            same->variable = ir_result(op)->variable;
        return;
    }
    if (evaluate(op, &number)) {
        *op = (IrOp){.code = IR_CONSTANT, .results = op->results, .location = op->location};
        unsigned bits = ELEMENTS[ir_result(op)->type->element].bits;
        PUSH(module->arena, op->literals, (IrLiteral){.bits = sign_extend(number, bits)});
    }
    EACH (region, op->regions)
        fold_region(module, *region);
    EACH (result, op->results)
        (*result)->block = into;
    PUSH(module->arena, into->ops, op);
}

static void fold_into(IrModule *module, IrOpList ops, IrBlock *into) {
    EACH (op, ops)
        fold_op(module, *op, into);
}

void ir_fold(IrModule *module, IrFunction *function) { fold_region(module, &function->body); }
