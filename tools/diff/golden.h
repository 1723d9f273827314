#pragma once

#include "tools/diff/verdict.h"

/* The results of the same launch in the folder that --against names. */
bool read_golden(const Session *session, const Job *job, Results *results, Diagnostic *error);
