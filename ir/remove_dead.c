/* Dead code: ops that have no effect and whose results nothing uses. */
#include "ir/ir.h"

static bool is_needed(const IrOp *op, const bool *is_used) {
    EACH (result, op->results)
        if (is_used[(*result)->id])
            return true;
    return ir_has_trait(op, IR_TERMINATOR) || ir_has_effects(op);
}

/* Uses follow definitions in the text, so one walk from the end sees every use first. */
static void sweep(IrRegion *region, bool *is_used) {
    for (uint32_t b = region->blocks.count; b-- > 0;) {
        IrOpList *ops = &region->blocks.items[b]->ops;
        uint32_t first_kept = ops->count;
        for (uint32_t i = ops->count; i-- > 0;) {
            IrOp *op = ops->items[i];
            if (!is_needed(op, is_used))
                continue;
            ops->items[--first_kept] = op;
            EACH (operand, op->operands)
                is_used[(*operand)->id] = true;
            EACH (inner, op->regions)
                sweep(*inner, is_used);
        }
        ops->count -= first_kept;
        memmove(ops->items, ops->items + first_kept, ops->count * sizeof(IrOp *));
    }
}

void ir_remove_dead(IrModule *module, IrFunction *function) {
    sweep(&function->body, NEW_ARRAY(module->arena, bool, module->value_count));
}
