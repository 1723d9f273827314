#pragma once

#include "session/session.h"

/* Runs Triton's code on the model, and gives an entry of `launches` as in docs/profile.md. NULL if it fills
 * in `error`. A replay is silent. */
json_t *model_profile_json(Session *session, Launch *launch, bool is_replay, Diagnostic *error);
/* Adds the counts of a line to those in `lines`, an array in the order of the source. */
void model_add_profile_line(json_t *lines, const json_t *line);

static inline json_int_t profile_count(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static inline const char *profile_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}
