/* Copies a kernel with the body of each callee in place of its call. */
#include "ir/ir.h"

enum { MAX_INLINED_OPS = 1 << 20 };

typedef struct InlinedCall {
    const IrFunction *function;
    const Location *site;
    const struct InlinedCall *outer;
} InlinedCall;

typedef struct {
    IrModule *module;
    const InlinedCall *call;
    unsigned depth, ops;
    uint32_t marks;
} Inliner;

static const Location *relocated(const Inliner *inliner, const Location *location) {
    const Location *site = inliner->call->site;
    return site ? ir_called_from(inliner->module->arena, location, site) : location;
}

static IrValue *copy_value(Inliner *inliner, IrValue *value, IrBlock *block, IrOp *definition) {
    IrValue *copy = ir_new_value(inliner->module, value->type, block, definition);
    copy->spelling = value->spelling;
    copy->variable = value->variable;
    if (!definition)
        copy->location = relocated(inliner, value->location);
    return value->replacement = copy;
}

static void copy_op(Inliner *inliner, const IrOp *op, IrBlock *into);

static void descend(Inliner *inliner, const Location *location) {
    if (++inliner->depth > IR_MAX_NESTING)
        arena_throw(inliner->module->arena, "limit", location, "calls and regions nest more than %d deep",
                    IR_MAX_NESTING);
}

/* With `keep_arguments` false, the entry block's arguments already stand for the operands of a call. */
static void copy_region(Inliner *inliner, const IrRegion *region, IrRegion *into, bool keep_arguments) {
    EACH (source, region->blocks) {
        if (!(*source)->dominator)
            continue;
        IrBlock *copy = (*source)->replacement = ir_add_block(inliner->module, into);
        copy->mark = (*source)->mark ? (*source)->mark : ++inliner->marks;
        copy->dominator = (*source)->dominator->replacement;
        if (keep_arguments || copy->index > 0)
            EACH (argument, (*source)->arguments)
                PUSH(inliner->module->arena, copy->arguments, copy_value(inliner, *argument, copy, NULL));
    }
    EACH (source, region->blocks)
        if ((*source)->dominator)
            EACH (op, (*source)->ops)
                copy_op(inliner, *op, (*source)->replacement);
}

/* An op like `op` with new results, and as yet no operands, regions or successors. */
static IrOp *append_shell(Inliner *inliner, const IrOp *op, IrBlock *into) {
    Arena *arena = inliner->module->arena;
    IrOp *copy = NEW(arena, IrOp);
    *copy = (IrOp){.code = op->code,
                   .attributes = op->attributes,
                   .attribute_text = op->attribute_text,
                   .literals = op->literals,
                   .mark = op->mark ? op->mark : ++inliner->marks,
                   .scaled = {op->scaled[0], op->scaled[1]},
                   .location = relocated(inliner, op->location)};
    EACH (result, op->results)
        PUSH(arena, copy->results, copy_value(inliner, *result, into, copy));
    PUSH(arena, into->ops, copy);
    return copy;
}

/* A reshape that changes nothing stands for the assignment of a call's result, until it is folded. */
static void assign_result(Inliner *inliner, const IrOp *call, IrBlock *into) {
    IrValue *returned = ir_result(call)->replacement;
    IrOp *assignment = append_shell(
        inliner, &(IrOp){.code = IR_RESHAPE, .results = call->results, .location = call->location}, into);
    PUSH(inliner->module->arena, assignment->operands, returned);
}

static void inline_call(Inliner *inliner, const IrOp *op, IrBlock *into) {
    const char *name = ir_text(op, "callee");
    const IrFunction *callee = table_find(&inliner->module->functions_by_name, name, strlen(name));
    const InlinedCall call = {callee, relocated(inliner, op->location), inliner->call};
    for (const InlinedCall *active = call.outer; active; active = active->outer)
        if (active->function == callee)
            arena_throw(inliner->module->arena, "unsupported", call.site,
                        "`%s` calls itself: recursion is not supported", name);
    const IrBlock *entry = ir_entry(&callee->body);
    for (uint32_t i = 0; i < op->operands.count; i++)
        entry->arguments.items[i]->replacement = ir_operand(op, i)->replacement;

    const IrOp *end = ir_terminator(entry);
    IrOp *wrapper = end->code == IR_RETURN ? NULL : append_shell(inliner, op, into);
    inliner->call = &call;
    descend(inliner, call.site);
    if (wrapper) { /* early returns need a region to leave */
        wrapper->code = IR_EXECUTE_REGION;
        copy_region(inliner, &callee->body, ir_add_region(inliner->module, wrapper), false);
    } else {
        for (uint32_t i = 0; i + 1 < entry->ops.count; i++)
            copy_op(inliner, entry->ops.items[i], into);
        for (uint32_t i = 0; i < op->results.count; i++)
            op->results.items[i]->replacement = ir_operand(end, i)->replacement;
    }
    inliner->depth--;
    inliner->call = call.outer;
    if (!wrapper && op->results.count == 1 && ir_result(op)->variable &&
        ir_result(op)->type->kind == IR_BLOCK)
        assign_result(inliner, op, into);
}

/* Copies share their literals and attributes, but later passes read those again for each. */
static unsigned weight_of(const IrOp *op) {
    enum { ITEMS_PER_OP = 256 };
    const size_t text_bytes =
        (op->attribute_text ? strlen(op->attribute_text) : 0) + strlen(ir_text(op, "asm"));
    return 1 + (unsigned)((op->literals.count + op->operands.count + text_bytes) / ITEMS_PER_OP);
}

static void copy_op(Inliner *inliner, const IrOp *op, IrBlock *into) {
    Arena *arena = inliner->module->arena;
    inliner->ops += weight_of(op);
    if (inliner->ops > MAX_INLINED_OPS)
        arena_throw(arena, "limit", op->location, "with its calls inlined, the kernel has more than %d ops",
                    MAX_INLINED_OPS);
    if (op->code == IR_CALL) {
        inline_call(inliner, op, into);
        return;
    }
    IrOp *copy = append_shell(inliner, op, into);
    if (op->code == IR_RETURN && inliner->call->outer)
        copy->code = IR_YIELD;
    EACH (operand, op->operands)
        PUSH(arena, copy->operands, (*operand)->replacement);
    EACH (successor, op->successors) {
        PUSH(arena, copy->successors, *successor);
        LAST(copy->successors).block = successor->block->replacement;
    }
    descend(inliner, copy->location);
    EACH (region, op->regions)
        copy_region(inliner, *region, ir_add_region(inliner->module, copy), true);
    inliner->depth--;
}

IrFunction *ir_inline(IrModule *module, const IrFunction *kernel) {
    IrFunction *copy = arena_copy(module->arena, kernel, sizeof *kernel);
    copy->body = (IrRegion){0};
    const InlinedCall launch = {.function = kernel};
    Inliner inliner = {.module = module, .call = &launch};
    copy_region(&inliner, &kernel->body, &copy->body, true);
    copy->mark_count = MAX(kernel->mark_count, inliner.marks + 1);
    return copy;
}
