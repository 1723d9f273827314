#include "ir/dependence.h"

#include <assert.h>

static uint32_t stride_of(const IrType *type, uint32_t axis) {
    uint32_t stride = 1;
    while (++axis < type->rank)
        stride *= type->shape[axis];
    return stride;
}

static uint32_t coordinate(const IrType *type, uint32_t index, uint32_t axis) {
    return index / stride_of(type, axis) % type->shape[axis];
}

static IrElement moved_in_order(const IrOp *op, IrElement element) {
    return (IrElement){ir_operand(op, 0), element.index % ir_operand(op, 0)->type->count};
}

/* Where programs are packed, each has its own scalar. */
static IrElement moved_by_splat(const IrOp *op, IrElement element) {
    return (IrElement){ir_operand(op, 0),
                       element.index / (element.value->type->count / ir_operand(op, 0)->type->count)};
}

static IrElement moved_by_axes(const IrOp *op, IrElement element) {
    const IrType *to = element.value->type, *from = ir_operand(op, 0)->type;
    const IrAttribute *order = op->code == IR_TRANS ? ir_attribute(op, "order") : NULL;
    IrElement source = {ir_operand(op, 0), 0};
    for (uint32_t axis = 0; axis < to->rank; axis++) {
        const uint32_t own = order ? (uint32_t)order->integers.items[axis] : axis;
        source.index += coordinate(to, element.index, axis) % from->shape[own] * stride_of(from, own);
    }
    return source;
}

static IrElement moved_by_cat(const IrOp *op, IrElement element) {
    const uint32_t half = ir_operand(op, 0)->type->count;
    return (IrElement){ir_operand(op, element.index / half), element.index % half};
}

static IrElement moved_by_join(const IrOp *op, IrElement element) {
    return (IrElement){ir_operand(op, element.index % 2), element.index / 2};
}

static IrElement moved_by_split(const IrOp *op, IrElement element) {
    return (IrElement){ir_operand(op, 0), 2 * element.index + (element.value != ir_result(op))};
}

static IrElement (*const MOVES[IR_OPCODE_COUNT])(const IrOp *, IrElement) = {
    [IR_SPLAT] = moved_by_splat,   [IR_UNSPLAT] = moved_in_order,  [IR_EXPAND_DIMS] = moved_in_order,
    [IR_RESHAPE] = moved_in_order, [IR_BROADCAST] = moved_by_axes, [IR_TRANS] = moved_by_axes,
    [IR_CAT] = moved_by_cat,       [IR_JOIN] = moved_by_join,      [IR_SPLIT] = moved_by_split};

bool ir_knows_sources(IrOpcode code) { return IR_OPS[code].family != IR_MOVE || MOVES[code]; }

IrElement ir_moved_from(IrElement element) {
    const IrOp *op = element.value->definition;
    assert(MOVES[op->code]);
    return MOVES[op->code](op, element); // NOLINT(*.CallAndMessage): a test finds every move in the table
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
    const uint32_t count = ir_element_count(value);
    const IrElements all = {{value, 0}, count, 1}, same = {{value, element.index}, 1, 1};
    switch (ir_family(op)) {
    case IR_MOVE: {
        const IrElement source = ir_moved_from(element);
        return (IrElements){source, source.value == value, 1};
    }
    case IR_LOOKUP: return operand == 0 ? along_axis(op, element, value) : same;
    case IR_ALONG_AXIS: return along_axis(op, element, value);
    case IR_PRODUCT: return operand + 1 < op->operands.count ? into_product(op, element, operand) : same;
    case IR_ELEMENTWISE: /* a select may have one condition for all */
    case IR_PACKED:
    case IR_ACCESS: return count == element.value->type->count ? same : all;
    case IR_SOURCE:
    case IR_COUNTING:
    case IR_WINDOW:
    case IR_EFFECT:
    case IR_CONTROL: break;
    }
    return all;
}

IrElements ir_gathered_from(IrElement element, int64_t chosen) {
    const IrElements line = ir_sources(element, 0);
    const bool is_inside = (uint64_t)chosen < line.count;
    return (IrElements){
        {line.first.value, line.first.index + (is_inside ? (uint32_t)chosen * line.step : 0)}, is_inside, 1};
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

        if (!maker || maker->code == IR_CAT || maker->code == IR_JOIN ||
            !(ir_family(maker) == IR_WINDOW || ir_family(maker) == IR_MOVE ||
              ir_family(maker) == IR_ELEMENTWISE))
            continue;
        for (uint32_t i = 0; i < maker->operands.count && queued < MOST_VISITED; i++)
            queue[queued++] = ir_sources(element, i).first;
    }
    return count;
}
