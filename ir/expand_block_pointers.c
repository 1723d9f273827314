/* Loads and stores through a block pointer become those through a block of pointers, with a mask. */
#include "ir/ir.h"

typedef struct {
    IrModule *module;
    IrBlock *block;
    const Location *location;
} Expansion;

static IrOp *add_op(const Expansion *e, IrOpcode code, const IrType *type, IrValue *first, IrValue *second) {
    Arena *arena = e->module->arena;
    IrOp *op = NEW(arena, IrOp);
    *op = (IrOp){.code = code, .location = e->location};
    if (first)
        PUSH(arena, op->operands, first);
    if (second)
        PUSH(arena, op->operands, second);
    PUSH(arena, op->results, ir_new_value(e->module, type, e->block, op));
    PUSH(arena, e->block->ops, op);
    return op;
}

static const IrType *with_element(const Expansion *e, const IrType *shaped, Element element) {
    return ir_block_type(e->module, shaped, ir_scalar_type(e->module, element));
}

static IrValue *widen(const Expansion *e, IrValue *value) {
    const IrType *wide = with_element(e, value->type, ELEMENT_I64);
    return value->type == wide ? value : ir_result(add_op(e, IR_EXTSI, wide, value, NULL));
}

static IrValue *spread(const Expansion *e, IrValue *value, const IrType *shaped) {
    return ir_result(add_op(e, value->type->rank ? IR_BROADCAST : IR_SPLAT,
                            ir_block_type(e->module, shaped, value->type), value, NULL));
}

static IrValue *with_scalar(const Expansion *e, IrOpcode code, IrValue *block, IrValue *scalar) {
    return ir_result(add_op(e, code, block->type, block, spread(e, widen(e, scalar), block->type)));
}

static IrValue *compare(const Expansion *e, IrIntegerPredicate predicate, IrValue *block, IrValue *scalar) {
    IrOp *op = add_op(e, IR_CMPI, with_element(e, block->type, ELEMENT_I1), block,
                      spread(e, widen(e, scalar), block->type));
    PUSH(e->module->arena, op->attributes, (IrAttribute){"predicate", IR_INTEGER_PREDICATES[predicate]});
    return ir_result(op);
}

/* From 0 along one axis of the window; the other sides are 1. */
static IrValue *count_along(const Expansion *e, const IrType *window, uint32_t axis) {
    IrType line = {.element = ELEMENT_I32, .rank = 1, .shape = {window->shape[axis]}};
    IrValue *range = ir_result(add_op(e, IR_MAKE_RANGE, ir_type(e->module, line), NULL, NULL));
    for (line.rank = 0; line.rank < window->rank; line.rank++)
        line.shape[line.rank] = line.rank == axis ? window->shape[axis] : 1;
    return widen(e, ir_result(add_op(e, IR_RESHAPE, ir_type(e->module, line), range, NULL)));
}

static IrValue *is_within(const Expansion *e, IrValue *indices, IrValue *length) {
    IrOp *zero = add_op(e, IR_CONSTANT, ir_scalar_type(e->module, ELEMENT_I64), NULL, NULL);
    PUSH(e->module->arena, zero->literals, (IrLiteral){0});
    IrValue *from = compare(e, IR_SGE, indices, ir_result(zero)), *to = compare(e, IR_SLT, indices, length);
    return ir_result(add_op(e, IR_ANDI, from->type, from, to));
}

static bool is_checked(const IrOp *access, uint32_t axis) {
    const IrAttribute *axes = ir_attribute(access, "boundaryCheck");
    for (uint32_t i = 0; axes && i < axes->integers.count; i++)
        if (axes->integers.items[i] == axis)
            return true;
    return false;
}

static void expand(const Expansion *e, IrOp *access) {
    const IrOp *maker = ir_operand(access, 0)->definition;
    const IrType *window = ir_result(maker)->type;
    IrValue *const *shape = maker->operands.items + 1, *const *strides = shape + window->rank,
                   *const *offsets = strides + window->rank;
    IrValue *pointers = spread(e, ir_operand(maker, 0), window), *mask = NULL;
    for (uint32_t axis = 0; axis < window->rank; axis++) {
        IrValue *indices = with_scalar(e, IR_ADDI, count_along(e, window, axis), offsets[axis]);
        IrValue *steps = spread(e, with_scalar(e, IR_MULI, indices, strides[axis]), window);
        pointers = ir_result(add_op(e, IR_ADDPTR, pointers->type, pointers, steps));
        if (!is_checked(access, axis))
            continue;
        IrValue *inside = spread(e, is_within(e, indices, shape[axis]), window);
        mask = mask ? ir_result(add_op(e, IR_ANDI, mask->type, mask, inside)) : inside;
    }
    access->operands.items[0] = pointers;
    access->operands.count = access->code == IR_LOAD ? 1 : 2;
    if (mask)
        PUSH(e->module->arena, access->operands, mask);
}

bool ir_may_expand(const IrOp *op) {
    const IrOp *maker = op->code == IR_LOAD || op->code == IR_STORE ? ir_operand(op, 0)->definition : NULL;
    return maker && maker->code == IR_MAKE_BLOCK_PTR && ir_result(maker)->type->rank &&
           ir_operand(maker, 0)->type->pointee->element == ir_result(maker)->type->element;
}

static void expand_region(IrModule *module, const IrRegion *region) {
    EACH (block, region->blocks) {
        const IrOpList ops = (*block)->ops;
        (*block)->ops = (IrOpList){0};
        EACH (op, ops) {
            if (ir_may_expand(*op))
                expand(&(Expansion){module, *block, (*op)->location}, *op);
            PUSH(module->arena, (*block)->ops, *op);
            EACH (inner, (*op)->regions)
                expand_region(module, *inner);
        }
    }
}

void ir_expand_block_pointers(IrModule *module, IrFunction *function) {
    expand_region(module, &function->body);
    ir_hoist_invariants(module, function);
    ir_merge_common(module, function);
    ir_remove_dead(module, function);
}
