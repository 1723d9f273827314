/* What an op computes, without its rounding. */
#pragma once

#include "tools/observe/formula.h"
#include "tools/observe/observer.h"

enum { EXACT_MOST_VALUES = FORMULA_MOST_RESULTS };

/* Computes the op's results in float64 from these numbers for its operands, which it may spoil. Returns
 * false if it cannot follow the op. */
bool exact_compute(Observer *observer, const IrOp *op, double *const *operands, double **results);
