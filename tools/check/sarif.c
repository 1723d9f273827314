/* Findings as SARIF 2.1.0, which code review tools show beside the source. */
#include "tools/check/check.h"

#include <ctype.h>
#include <limits.h>
#include <unistd.h>

/* Relative to the working folder where it can be, as reviewers' tools expect. */
static json_t *uri_of(const char *file) {
    char folder[PATH_MAX], uri[3 * PATH_MAX] = "";
    if (getcwd(folder, sizeof folder) && starts_with(file, folder) && file[strlen(folder)] == '/')
        file += strlen(folder) + 1;
    text_append(uri, sizeof uri, "%s", *file == '/' ? "file://" : "");
    for (const unsigned char *c = (const unsigned char *)file; *c; c++)
        text_append(uri, sizeof uri, (*c < 0x80 && isalnum(*c)) || strchr("/-._~", *c) ? "%c" : "%%%02X", *c);
    return json_string(uri);
}

static json_t *location_of(const json_t *place, size_t id) {
    return json_pack("{sI s{s{so} s{sI sO}}}", "id", (json_int_t)id, "physicalLocation", "artifactLocation",
                     "uri", uri_of(json_string_value(json_object_get(place, "file"))), "region", "startLine",
                     MAX(json_integer_value(json_object_get(place, "line")), 1), "startColumn",
                     json_object_get(place, "column"));
}

static json_t *result_of(const json_t *finding) {
    const json_t *places = json_object_get(finding, "locations");
    json_t *first = json_array(), *related = json_array();
    for (size_t i = 0; i < json_array_size(places); i++)
        json_array_append_new(i ? related : first, location_of(json_array_get(places, i), i));
    json_t *text = json_sprintf("%s\n%s", json_string_value(json_object_get(finding, "message")),
                                json_string_value(json_object_get(finding, "detail")));
    return json_pack("{sO sO s{so} so so sO}", "ruleId", json_object_get(finding, "kind"), "level",
                     json_object_get(finding, "severity"), "message", "text", text, "locations", first,
                     "relatedLocations", related, "occurrenceCount", json_object_get(finding, "count"));
}

bool check_write_sarif(const char *path, const json_t *findings, Diagnostic *error) {
    json_t *results = json_array(), *rules = json_array();
    for (size_t i = 0; OPTIONS_FINDING_KINDS[i]; i++)
        json_array_append_new(rules, json_pack("{ss}", "id", OPTIONS_FINDING_KINDS[i]));
    for (size_t i = 0; i < json_array_size(findings); i++)
        json_array_append_new(results, result_of(json_array_get(findings, i)));
    json_t *log =
        json_pack("{ss s[{s{s{ss ss so}} so}]}", "version", "2.1.0", "runs", "tool", "driver", "name",
                  "tilesim", "version", TILESIM_VERSION, "rules", rules, "results", results);
    const bool ok = log ? report_write_json(path, log, error) : out_of_memory(error);
    json_decref(log);
    return ok;
}
