/* `total + dot(a, b)` becomes `dot(a, b, total)` wherever Triton makes it so. That changes how the sum
 * rounds, so a GPU's bits cannot be matched without it. */
#include "ir/ir.h"

static void count_uses(const IrRegion *region, uint32_t *uses) {
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            EACH (operand, (*op)->operands)
                uses[(*operand)->id]++;
            EACH (inner, (*op)->regions)
                count_uses(*inner, uses);
        }
    }
}

static bool is_zero(const IrValue *value) {
    const IrOp *op = value->definition;
    while (op && (op->code == IR_SPLAT || op->code == IR_BROADCAST))
        op = ir_operand(op, 0)->definition;
    return op && op->code == IR_CONSTANT && op->literals.count == 1 && op->literals.items[0].bits == 0;
}

static bool is_dot(const IrValue *value) { return value->definition && value->definition->code == IR_DOT; }

/* The dot that it copies is left for dead. */
static void fold_sum(IrModule *module, IrOp *add, const uint32_t *uses) {
    const uint32_t side = is_dot(ir_operand(add, 1));
    const IrValue *product = ir_operand(add, side);
    const IrOp *dot = product->definition;
    if (!is_dot(product) || uses[product->id] != 1 || !is_zero(ir_operand(dot, 2)) ||
        ir_integer(dot, "maxNumImpreciseAcc", 0) != 0)
        return;
    IrOp folded = *dot;
    folded.results = add->results;
    folded.operands = (IrValueList){0};
    for (uint32_t i = 0; i < 3; i++)
        PUSH(module->arena, folded.operands, i < 2 ? ir_operand(dot, i) : ir_operand(add, 1 - side));
    *add = folded;
}

static void fold_sums(IrModule *module, const IrRegion *region, const uint32_t *uses) {
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            if ((*op)->code == IR_ADDF || (*op)->code == IR_ADDI)
                fold_sum(module, *op, uses);
            EACH (inner, (*op)->regions)
                fold_sums(module, *inner, uses);
        }
    }
}

void ir_fold_dot_sums(IrModule *module, IrFunction *function) {
    uint32_t *uses = NEW_ARRAY(module->arena, uint32_t, module->value_count);
    count_uses(&function->body, uses);
    fold_sums(module, &function->body, uses);
}
