#pragma once

#include "tools/diff/verdict.h"

/* How many elements differ in their bits. All NaNs count as equal. */
uint64_t diff_count_unequal(const Results *a, const Results *b, const Launch *launch);
/* Says which launch options, and which pass left out, make Triton's code agree, and adds them to `json`.
 * `name` is what the reference knows that code as. */
bool diff_find_remedies(Session *session, Launch *launch, Reference *reference, const char *name,
                        json_t *json, Diagnostic *error);
