/* The structure of functions: terminators, branches and dominance. Back ends rely on all of it. */
#include "ir/verify.h"

void verify_throw(const Verifier *verifier, const char *format, ...) {
    char message[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    arena_throw(verifier->module->arena, "invalid-ir", verifier->op->location, "`%s` %s",
                ir_name(verifier->op), message);
}

static IrBlock *common_dominator(IrBlock *a, IrBlock *b) {
    while (a != b) {
        if (a->index > b->index)
            a = a->dominator;
        else
            b = b->dominator;
    }
    return a;
}

/* Blocks follow their dominators in the text, as values precede their uses, so one sweep finds them all. */
static void find_dominators(Verifier verifier, IrRegion *region) {
    ir_entry(region)->dominator = ir_entry(region);
    EACH (block, region->blocks) {
        verifier.op = ir_terminator(*block);
        EACH (successor, verifier.op->successors) {
            IrBlock *target = successor->block;
            if (target->region != region || target->index == 0)
                verify_throw(&verifier, "jumps to a block that is not defined here");
            if (!(*block)->dominator)
                continue;
            if (target->index > (*block)->index)
                target->dominator = target->dominator ? common_dominator(target->dominator, *block) : *block;
            else if (!target->dominator || common_dominator(target, *block) != target)
                verify_throw(&verifier, "jumps back to a block that is not the start of its loop");
        }
    }
}

/* The blocks that enclose an op, innermost first. */
typedef struct Enclosure {
    IrBlock *block;
    const struct Enclosure *outer;
} Enclosure;

static bool is_available(const IrValue *value, const Enclosure *at) {
    while (at && at->block->region != value->block->region)
        at = at->outer;
    if (!at)
        return false;
    return !at->block->dominator ||
           (value->block->dominator && common_dominator(value->block, at->block) == value->block);
}

static void verify_counts(const Verifier *verifier) {
    const IrOp *op = verifier->op;
    const IrOpInfo *info = &IR_OPS[op->code];
    if (op->operands.count < info->least_operands || op->operands.count > info->most_operands)
        verify_throw(verifier, "cannot take %u operands", op->operands.count);
    if (op->results.count < info->least_results || op->results.count > info->most_results)
        verify_throw(verifier, "cannot have %u results", op->results.count);
    if (ir_has_trait(op, IR_TERMINATOR) && op != ir_terminator(verifier->block))
        verify_throw(verifier, "must be the last op of its block");
}

static void verify_region(Verifier verifier, IrRegion *region, const Enclosure *outer) {
    const IrOp *owner = region->owner;
    EACH (block, region->blocks)
        if (!(*block)->ops.count || !ir_has_trait(ir_terminator(*block), IR_TERMINATOR))
            arena_throw(verifier.module->arena, "invalid-ir",
                        owner ? owner->location : verifier.function->location,
                        "a block does not end in a return, a yield or a branch");
    if (owner && owner->code != IR_EXECUTE_REGION && owner->code != IR_MAP && region->blocks.count > 1)
        verify_throw(&verifier, "must have one block in each region");
    find_dominators(verifier, region);
    EACH (block, region->blocks) {
        const Enclosure enclosure = {*block, outer};
        verifier.block = *block;
        EACH (op, (*block)->ops) {
            verifier.op = *op;
            verify_counts(&verifier);
            EACH (operand, (*op)->operands)
                if (!is_available(*operand, &enclosure))
                    verify_throw(&verifier, "uses `%%%s`, which is not set on every path to it",
                                 (*operand)->spelling);
            verify_types(&verifier);
            EACH (inner, (*op)->regions)
                verify_region(verifier, *inner, &enclosure);
        }
    }
}

void ir_verify(IrModule *module) {
    EACH (function, module->functions)
        verify_region((Verifier){.module = module, .function = *function}, &(*function)->body, NULL);
}
