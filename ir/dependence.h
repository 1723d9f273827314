/* Which elements of an op's operands an element of its result is made from. */
#pragma once

#include "ir/ir.h"

/* Element `index` of a value, in row-major order. */
typedef struct {
    const IrValue *value;
    uint32_t index;
} IrElement;

/* Whether ir_sources can answer for this row of the op table. */
bool ir_knows_sources(IrOpcode code);
/* For the result of an IR_MOVE. */
IrElement ir_moved_from(IrElement element);

/* `count` elements, `step` apart. */
typedef struct {
    IrElement first;
    uint32_t count, step;
} IrElements;

/* What a result's element takes from one operand. Where that depends on the data, it is all that it might
 * take. */
IrElements ir_sources(IrElement element, uint32_t operand);

/* What the element of a gather's result really takes from its first operand, where the second has `chosen`.
 * That is nothing if it is out of range. */
IrElements ir_gathered_from(IrElement element, int64_t chosen);

enum { IR_MAX_NAMED_INPUTS = 5 };

/* The integer variables of the source that element `index` of the op's operands is computed from, nearest
 * first. Which variables these are does not depend on the index. Returns their number. */
uint32_t ir_named_inputs(const IrOp *op, uint32_t index, IrElement named[IR_MAX_NAMED_INPUTS]);
