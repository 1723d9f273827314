/* --baseline: the findings of an earlier --json report, which are known again after their lines have moved.
 */
#include "session/findings.h"
#include "support/file.h"

#include <stdlib.h>

bool finding_read_baseline(Findings *findings, const char *path, Diagnostic *error) {
    enum { MOST_BYTES = 256 << 20 };
    Contents contents;
    if (!file_read(path, MOST_BYTES, &contents, error))
        return false;
    const size_t mark = starts_with(contents.bytes, "\xef\xbb\xbf") ? 3 : 0; /* Windows' editors add it */
    json_error_t problem;
    json_t *report = json_loadb(contents.bytes + mark, contents.size - mark, 0, &problem);
    free(contents.bytes);
    if (!report)
        return diagnostic_reject(error, "file", "the baseline %s is not JSON in UTF-8: line %d: %s", path,
                                 problem.line, problem.text);
    json_decref(findings->baseline);
    findings->baseline = json_incref(json_object_get(report, "findings"));
    json_decref(report);
    return json_is_array(findings->baseline) ||
           diagnostic_reject(error, "file", "the baseline %s has no list `findings`; write one with --json",
                             path);
}

static bool agree_on(const json_t *a, const json_t *b, const char *key) {
    return same_text(report_text_at(a, key), report_text_at(b, key));
}

static const char *file_name_of(const json_t *place) {
    const char *file = report_text_at(place, "file"), *slash = strrchr(file, '/');
    return slash ? slash + 1 : file;
}

/* A checkout may be anywhere, so only the file's name counts. Without the line's text, which older reports
 * lack, the column must do. */
static bool is_same_finding(const json_t *earlier, const json_t *now) {
    const json_t *then = json_array_get(json_object_get(earlier, "locations"), 0),
                 *here = json_array_get(json_object_get(now, "locations"), 0);
    const bool is_no_worse =
        agree_on(earlier, now, "severity") || same_text(report_text_at(now, "severity"), "warning");
    if (!is_no_worse || !agree_on(earlier, now, "kind") || !agree_on(earlier, now, "kernel") ||
        !same_text(file_name_of(then), file_name_of(here)))
        return false;
    const char *old = report_source_at(earlier, 0), *line = report_source_at(now, 0);
    if (*old && *line)
        return same_text(old + strspn(old, " \t"), line + strspn(line, " \t"));
    return json_equal(json_object_get(then, "column"), json_object_get(here, "column"));
}

bool finding_claim_baseline(Findings *findings, const json_t *finding) {
    for (size_t i = 0; i < json_array_size(findings->baseline); i++)
        if (is_same_finding(json_array_get(findings->baseline, i), finding))
            return json_array_remove(findings->baseline, i) == 0;
    return false;
}
