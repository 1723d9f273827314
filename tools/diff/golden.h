#pragma once

#include "tools/diff/verdict.h"

/* Fills in the results that --against has for this launch, and returns its case. NULL if it fills in `error`.
 */
Launch *diff_read_golden(const Session *session, const Launch *launch, Results *results, Diagnostic *error);
/* What neither launch wrote, such as the rest of a `torch.empty`, is no part of the results. */
void diff_drop_unwritten(const Launch *golden, const Launch *launch, const Reference *reference,
                         Results *results);
