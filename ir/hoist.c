/* Invariants: a pure op moves out of every loop that does not change its operands.
 * The grid counts as the outermost loop, so level 0 is once per launch and level 1 once per program. */
#include "ir/ir.h"

typedef struct {
    Arena *arena;
    uint8_t *levels; /* by value id: the innermost loop that may change it */
    IrBlock prologue;
    IrBlock *landing[IR_MAX_NESTING + 2]; /* by level: the block that holds the next loop inwards */
} Hoister;

static void set_levels(Hoister *hoister, IrValueList values, unsigned level) {
    EACH (value, values)
        hoister->levels[(*value)->id] = (uint8_t)level;
}

/* A hint is true only where the source gives it. */
static unsigned lowest_level(const Hoister *hoister, const IrOp *op, unsigned current) {
    if (op->regions.count || ir_has_trait(op, IR_TERMINATOR) || ir_has_effects(op) || ir_has_hint(op))
        return current;
    unsigned level = ir_has_trait(op, IR_PER_PROGRAM);
    EACH (operand, op->operands)
        level = MAX(level, hoister->levels[(*operand)->id]);
    return level;
}

static void hoist_from_region(Hoister *hoister, IrRegion *region, unsigned level);

static void hoist_from_block(Hoister *hoister, IrBlock *block, unsigned level) {
    IrOpList ops = block->ops;
    block->ops = (IrOpList){0};
    EACH (op, ops) {
        hoister->landing[level] = block;
        EACH (inner, (*op)->regions)
            hoist_from_region(hoister, *inner, level + ir_has_trait(*op, IR_LOOP));
        unsigned lowest = lowest_level(hoister, *op, level);
        IrBlock *home = lowest == level ? block : hoister->landing[lowest];
        (*op)->is_launch_invariant = lowest == 0;
        set_levels(hoister, (*op)->results, lowest);
        EACH (result, (*op)->results)
            (*result)->block = home;
        PUSH(hoister->arena, home->ops, *op);
    }
}

static void hoist_from_region(Hoister *hoister, IrRegion *region, unsigned level) {
    EACH (block, region->blocks) {
        bool holds_kernel_arguments = !region->owner && *block == ir_entry(region);
        set_levels(hoister, (*block)->arguments, holds_kernel_arguments ? 0 : level);
        hoist_from_block(hoister, *block, level);
    }
}

void ir_hoist_invariants(IrModule *module, IrFunction *function) {
    Hoister hoister = {.arena = module->arena,
                       .levels = NEW_ARRAY(module->arena, uint8_t, module->value_count)};
    hoister.landing[0] = &hoister.prologue;
    hoist_from_region(&hoister, &function->body, 1);

    IrBlock *entry = ir_entry(&function->body);
    EACH (op, entry->ops)
        PUSH(module->arena, hoister.prologue.ops, *op);
    entry->ops = hoister.prologue.ops;
    EACH (op, entry->ops)
        EACH (result, (*op)->results)
            (*result)->block = entry;
}
