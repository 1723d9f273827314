#include "ir/dependence.h"

bool ir_only_moves(const IrOp *op) { return op->code >= IR_SPLAT && op->code <= IR_SPLIT; }

static uint32_t stride_of(const IrType *type, uint32_t axis) {
    uint32_t stride = 1;
    while (++axis < type->rank)
        stride *= type->shape[axis];
    return stride;
}

static uint32_t coordinate(const IrType *type, uint32_t index, uint32_t axis) {
    return index / stride_of(type, axis) % type->shape[axis];
}

IrElement ir_moved_from(IrElement element) {
    const IrOp *op = element.value->definition;
    const IrType *to = element.value->type, *from = ir_operand(op, 0)->type;
    const uint32_t index = element.index;
    IrElement source = {ir_operand(op, 0), 0};
    switch (op->code) {
    case IR_CAT: return (IrElement){ir_operand(op, index / from->count), index % from->count};
    case IR_JOIN: return (IrElement){ir_operand(op, index % 2), index / 2};
    case IR_SPLIT: return (IrElement){source.value, 2 * index + (element.value != ir_result(op))};
    case IR_BROADCAST:
    case IR_TRANS:
        for (uint32_t axis = 0; axis < to->rank; axis++) {
            uint32_t own =
                op->code == IR_TRANS ? (uint32_t)ir_attribute(op, "order")->integers.items[axis] : axis;
            source.index += coordinate(to, index, axis) % from->shape[own] * stride_of(from, own);
        }
        return source;
    default: return (IrElement){source.value, index % from->count};
    }
}

static IrElements along_axis(const IrOp *op, IrElement element, const IrValue *operand) {
    const uint32_t axis = (uint32_t)ir_integer(op, "axis", 0);
    const uint32_t step = stride_of(operand->type, axis), length = operand->type->shape[axis];
    const uint32_t own_length = op->code == IR_REDUCE ? 1 : element.value->type->shape[axis];
    const uint32_t place = element.index / step % own_length;
    IrElements line = {
        {operand, element.index / step / own_length * length * step + element.index % step}, length, step};
    if (op->code == IR_SCAN && ir_integer(op, "reverse", false)) {
        line.first.index += place * step;
        line.count -= place;
    } else if (op->code == IR_SCAN) {
        line.count = place + 1;
    }
    return line;
}

/* A row of the left factor or a column of the right. Both factors' scales have a row for it. */
static IrElements into_product(const IrOp *op, IrElement element, uint32_t operand) {
    const IrValue *factor = ir_operand(op, operand);
    const IrType *sum = element.value->type, *type = factor->type;
    const uint32_t rows = sum->shape[sum->rank - 2], columns = sum->shape[sum->rank - 1];
    const uint32_t height = type->shape[type->rank - 2], width = type->shape[type->rank - 1];
    const uint32_t start = element.index / columns / rows * height * width;
    const uint32_t row = element.index / columns % rows, column = element.index % columns,
                   right = 1U + op->scaled[0];
    if (operand == right)
        return (IrElements){{factor, start + (uint32_t)((uint64_t)column * width / columns)}, height, width};
    const uint32_t line = operand < right ? (uint32_t)((uint64_t)row * height / rows) : column;
    return (IrElements){{factor, start + line * width}, width, 1};
}

IrElements ir_sources(IrElement element, uint32_t operand) {
    const IrOp *op = element.value->definition;
    const IrValue *value = ir_operand(op, operand);
    if (ir_only_moves(op)) {
        const IrElement source = ir_moved_from(element);
        return (IrElements){source, source.value == value, 1};
    }
    if (op->code == IR_REDUCE || op->code == IR_SCAN || (op->code == IR_GATHER && operand == 0))
        return along_axis(op, element, value);
    if ((op->code == IR_DOT || op->code == IR_DOT_SCALED) && operand + 1 < op->operands.count)
        return into_product(op, element, operand);
    if (op->code != IR_HISTOGRAM && value->type->kind == IR_BLOCK &&
        value->type->count == element.value->type->count)
        return (IrElements){{value, element.index}, 1, 1};
    return (IrElements){{value, 0}, value->type->kind == IR_BLOCK ? value->type->count : 1, 1};
}

static bool is_new_variable(const IrValue *value, const IrElement *named, uint32_t count) {
    const Element element = value->type->element;
    if (!value->variable || value->type->kind != IR_BLOCK || !element_is_integer(element) ||
        element == ELEMENT_I1 || (value->definition && value->definition->code == IR_CONSTANT))
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (same_text(named[i].value->variable, value->variable))
            return false;
    return true;
}

uint32_t ir_named_inputs(const IrOp *op, uint32_t index, IrElement named[IR_MAX_NAMED_INPUTS]) {
    enum { MOST_VISITED = 64 };
    IrElement queue[MOST_VISITED];
    uint32_t queued = 0, count = 0;
    EACH (operand, op->operands) {
        const bool is_stored =
            ir_has_trait(op, IR_WRITES) && operand - op->operands.items == 1 && op->code == IR_STORE;
        if (queued < MOST_VISITED && !is_stored)
            queue[queued++] = (IrElement){*operand, index % (*operand)->type->count};
    }
    for (uint32_t next = 0; next < queued && count < IR_MAX_NAMED_INPUTS; next++) {
        const IrElement element = queue[next];
        const IrOp *maker = element.value->definition;
        if (is_new_variable(element.value, named, count))
            named[count++] = element;
        const bool is_window = maker && maker->code >= IR_MAKE_BLOCK_PTR && maker->code <= IR_MAKE_DESCRIPTOR;
        if (!maker || maker->code == IR_CAT || maker->code == IR_JOIN ||
            !(is_window || ir_only_moves(maker) || ir_has_trait(maker, IR_ELEMENTWISE)))
            continue;
        for (uint32_t i = 0; i < maker->operands.count && queued < MOST_VISITED; i++)
            queue[queued++] = ir_sources(element, i).first;
    }
    return count;
}
