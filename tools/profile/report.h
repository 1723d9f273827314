#pragma once

#include "session/session.h"

/* Prints a table for each kernel, of all its launches. `launches` is as in the verb's JSON. */
void profile_print(const Session *session, const json_t *launches);
