/* Ops in float64, and a combiner's region as straight-line steps of them. */
#pragma once

#include "ir/ir.h"

enum { FORMULA_MOST_STEPS = 64, FORMULA_MOST_RESULTS = 8 };

/* `detail` is the step's own. As in the interpreter, true is -1. */
typedef double FormulaFunction(double a, double b, double c, double detail);

typedef struct {
    const IrValue *value;
    FormulaFunction *compute;
    double detail;        /* a constant's value, or the outcomes that make a comparison true */
    uint32_t operands[3]; /* earlier steps */
    bool is_result;
} FormulaStep;

/* The first 2 * `width` steps are the combiner's parameters. */
typedef struct {
    FormulaStep steps[FORMULA_MOST_STEPS];
    uint32_t count, width, results[FORMULA_MOST_RESULTS];
    bool subtracts;
} Formula;

/* An op with one result, without its operands. `compute` is NULL if float64 cannot follow it. */
FormulaStep formula_step(const IrOp *op);
/* For a reduction or a scan. Returns false if its region is too long, or has a type or an op that float64
 * cannot follow. */
bool formula_read(Formula *formula, const IrOp *op);
