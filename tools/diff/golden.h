#pragma once

#include "tools/diff/verdict.h"

/* The results of the same launch in the folder that --against names: the `number`th there. */
bool read_golden(const Session *session, const Job *job, size_t number, Results *results, Diagnostic *error);
