/* Diagnostics as text for people and as JSON for programs. */
#pragma once

#include "session/kernel.h"

#include <jansson.h>

/* Text from a file may hold anything, so control characters and broken UTF-8 become `?`. */
void report_print_safely(FILE *out, const char *text, size_t length);
/* `kernel` may be NULL. The caller frees the result, which is NULL if memory ran out. */
char *report_render(const Diagnostic *diagnostic, const Kernel *kernel, bool in_colour);
json_t *report_as_json(const Diagnostic *diagnostic, const Kernel *kernel);
/* A JSON string, whatever bytes `text` has. */
json_t *report_json_text(const char *text);
/* The string at `key`, or "". */
static inline const char *report_text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}
/* The text of a finding's line, by its place among the locations; or "". */
static inline const char *report_source_at(const json_t *finding, size_t index) {
    const char *text = json_string_value(json_array_get(json_object_get(finding, "sources"), index));
    return text ? text : "";
}
bool report_write_json(const char *path, const json_t *document, Diagnostic *error);
