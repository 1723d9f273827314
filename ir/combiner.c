/* What the region of a reduction, a scan or a map does. */
#include "ir/ir.h"

static bool rounds(const IrOp *op) {
    const bool is_opaque = op->code == IR_EXTERN || op->code == IR_INLINE_ASM;
    return ir_has_trait(op, IR_ROUNDS) || is_opaque;
}

static bool does_integer_arithmetic(const IrOp *op) {
    return (ir_has_trait(op, IR_WRAPS | IR_DIVIDES | IR_SHIFTS) && !ir_has_trait(op, IR_CONVERTS)) ||
           op->code == IR_XORI || op->code == IR_MULHIUI;
}

static bool is_bitwise(const IrOp *op) { return ir_has_trait(op, IR_BITWISE); }
static bool selects(const IrOp *op) { return op->code == IR_SELECT; }

static const IrOp *only_op(const IrOp *op) {
    const IrBlock *body = ir_body(op, 0);
    const IrOp *only = body->ops.items[0], *end = ir_terminator(body);
    if (op->regions.items[0]->blocks.count != 1 || body->arguments.count != 2 || body->ops.count != 2 ||
        !ir_has_trait(only, IR_COMMUTATIVE) || end->operands.count != 1 ||
        ir_operand(end, 0) != ir_result(only))
        return NULL;
    const IrValue *a = ir_operand(only, 0), *b = ir_operand(only, 1);
    return a != b && a->block == body && b->block == body ? only : NULL;
}

IrCombiner ir_combiner(const IrOp *op) {
    const IrRegion *region = op->regions.items[0];
    IrCombiner combiner = {IR_COMBINER_OTHER, only_op(op), ir_has_op(region, rounds)};
    const IrOpcode only = combiner.only ? combiner.only->code : IR_OPCODE_COUNT;
    /* Beside a select, `and` and `or` only make its condition. */
    const bool computes = combiner.rounds || ir_has_op(region, does_integer_arithmetic) ||
                          (ir_has_op(region, is_bitwise) && !ir_has_op(region, selects));
    if (only == IR_ADDF || only == IR_ADDI)
        combiner.kind = IR_COMBINER_SUM;
    else if (only == IR_MULF)
        combiner.kind = IR_COMBINER_PRODUCT;
    else if (!computes)
        combiner.kind = IR_COMBINER_CHOICE;
    return combiner;
}
