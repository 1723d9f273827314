#pragma once

#include "session/session.h"

/* Prints a table for each kernel, of all its launches. `launches` is as in the verb's JSON. */
void profile_print(const Session *session, const json_t *launches);
/* Adds the counts of a line to those in `lines`, an array in the order of the source. */
void profile_add_line(json_t *lines, const json_t *line);

static inline json_int_t profile_count(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}
