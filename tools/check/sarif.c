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

static json_int_t character_of(const char *line, json_int_t column) {
    json_int_t character = MAX(column, 1);
    for (json_int_t i = 0; i + 1 < column && line[i]; i++)
        character -= (line[i] & 0xc0) == 0x80;
    return character;
}

static json_t *location_of(const json_t *finding, size_t id) {
    const json_t *place = json_array_get(json_object_get(finding, "locations"), id);
    return json_pack(
        "{sI s{s{so} s{sI sI}}}", "id", (json_int_t)id, "physicalLocation", "artifactLocation", "uri",
        uri_of(*report_text_at(place, "file") ? report_text_at(place, "file") : "."), "region", "startLine",
        MAX(json_integer_value(json_object_get(place, "line")), 1), "startColumn",
        character_of(report_source_at(finding, id), json_integer_value(json_object_get(place, "column"))));
}

/* Single braces would be placeholders. */
static json_t *message_of(const json_t *finding) {
    char plain[sizeof(Diagnostic)], escaped[2 * sizeof plain], *end = escaped;
    snprintf(plain, sizeof plain, "%s\n%s", report_text_at(finding, "message"),
             report_text_at(finding, "detail"));
    for (const char *c = plain; *c; c++) {
        *end++ = *c;
        if (*c == '{' || *c == '}')
            *end++ = *c;
    }
    *end = '\0';
    return json_pack("{so}", "text", report_json_text(escaped));
}

/* GitHub refuses a result with no location, so one that has none is put at the folder. */
static json_t *result_of(const json_t *finding) {
    const json_t *places = json_object_get(finding, "locations");
    json_t *related = json_array();
    for (size_t i = 1; i < json_array_size(places); i++)
        json_array_append_new(related, location_of(finding, i));
    json_t *result = json_pack("{sO sO so s[o] so sO}", "ruleId", json_object_get(finding, "kind"), "level",
                               json_object_get(finding, "severity"), "message", message_of(finding),
                               "locations", location_of(finding, 0), "relatedLocations", related,
                               "occurrenceCount", json_object_get(finding, "count"));
    if (json_is_true(json_object_get(finding, "in_baseline")))
        json_object_set_new(result, "suppressions", json_pack("[{ss}]", "kind", "external"));
    return result;
}

static void add_rule(json_t *rules, FindingKind kind) {
    for (size_t i = 0; i < json_array_size(rules); i++)
        if (same_text(report_text_at(json_array_get(rules, i), "id"), kind.name))
            return;
    json_array_append_new(rules, json_pack("{ss s{ss} s{ss} s{ss}}", "id", kind.name, "shortDescription",
                                           "text", kind.meaning, "fullDescription", "text", kind.meaning,
                                           "help", "text", kind.help));
}

bool check_write_sarif(const char *path, const json_t *findings, Diagnostic *error) {
    json_t *results = json_array(), *rules = json_array();
    for (const FindingKind *kind = FINDING_KINDS; kind->name; kind++)
        add_rule(rules, *kind);
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        add_rule(rules, (FindingKind){report_text_at(finding, "kind"), true,
                                      "A launch could not be run or checked to its end.",
                                      "See the message for the cause."});
        json_array_append_new(results, result_of(finding));
    }
    json_t *log = json_pack("{ss ss s[{s{s{ss ss so}} ss so}]}", "$schema",
                            "https://json.schemastore.org/sarif-2.1.0.json", "version", "2.1.0", "runs",
                            "tool", "driver", "name", "tilesim", "version", TILESIM_VERSION, "rules", rules,
                            "columnKind", "unicodeCodePoints", "results", results);
    const bool ok = log ? report_write_json(path, log, error) : out_of_memory(error);
    json_decref(log);
    return ok;
}
