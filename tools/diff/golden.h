#pragma once

#include "tools/diff/verdict.h"

/* Fills in the results that --against has for this launch, and returns its case. NULL if it fills in `error`.
 */
Job *read_golden(const Session *session, const Job *job, Results *results, Diagnostic *error);
/* What neither launch wrote, such as the rest of a `torch.empty`, is no part of the results. */
void drop_unwritten(const Job *golden, const Job *job, const Reference *reference, Results *results);
