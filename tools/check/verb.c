/* The verb `check`. */
#include "session/case/case.h"
#include "session/executor.h"
#include "tools/check/checker.h"

#include <stdlib.h>

static bool comment_ignores(const Kernel *kernel, const Location *location, const char *kind) {
    static const char marker[] = "tilesim: ignore";
    for (; location; location = location->caller) {
        size_t length;
        const char *line = kernel_source_line(kernel, location, &length);
        const char *found = line ? memmem(line, length, marker, strlen(marker)) : NULL;
        if (!found || !memchr(line, '#', (size_t)(found - line)))
            continue;
        const char *list = found + strlen(marker);
        if (*list != '[' || memmem(list, strcspn(list, "]\n"), kind, strlen(kind)))
            return true;
    }
    return false;
}

bool check_is_ignored_at(const Session *session, const Kernel *kernel, const char *kind,
                         const Location *location) {
    for (unsigned i = 0; OPTIONS_FINDING_KINDS[i]; i++)
        if (session->options.ignored >> i & 1 && same_text(OPTIONS_FINDING_KINDS[i], kind))
            return true;
    return comment_ignores(kernel, location, kind);
}

bool check_finding_is_ignored(const Session *session, const Kernel *kernel, const Diagnostic *finding) {
    bool is_ignored = check_is_ignored_at(session, kernel, finding->kind, finding->location);
    for (uint32_t i = 0; i < finding->note_count; i++)
        is_ignored |= comment_ignores(kernel, finding->notes[i].location, finding->kind);
    return is_ignored;
}

/* With NULL, at all the kernel's writes. */
static void locate_at_writes(Diagnostic *finding, const Kernel *kernel, const Plan *plan,
                             const char *argument) {
    const AccessSites sites = plan_sites(plan);
    EACH (site, sites) {
        const IrOp *op = (*site)->op;
        const int provenance = (*site)->provenance;
        if (!ir_has_trait(op, IR_WRITES) ||
            (argument && (provenance < 0 ||
                          !same_text(ir_argument_name(kernel->original, (uint32_t)provenance), argument))))
            continue;
        if (finding->location)
            diagnostic_add_note(finding, op->location, argument ? "writes it too" : "may write it too");
        else
            finding->location = op->location;
    }
}

bool check_add_finding(Session *session, Kernel *kernel, const char *kind, const char *text,
                       const char *argument, Diagnostic *error) {
    const Plan *plan = kernel_plan(kernel, false, session_settings(session, kernel), error);
    if (!plan)
        return false;
    Diagnostic finding;
    diagnostic_set(&finding, SEVERITY_FAULT, kind, NULL, "%.*s", (int)strcspn(text, "\n"), text);
    diagnostic_add_detail(&finding, "%s", text + strcspn(text, "\n") + (strchr(text, '\n') != NULL));
    locate_at_writes(&finding, kernel, plan, argument);
    if (!finding.location) /* it is written under another name */
        locate_at_writes(&finding, kernel, plan, NULL);
    finding.location = finding.location ? finding.location : kernel->original->location;
    if (!check_finding_is_ignored(session, kernel, &finding)) {
        session_announce(session, kernel, &finding, 1);
        session->has_failed = true;
    }
    return true;
}

static bool check_launch(Session *session, Launch *launch, Diagnostic *error) {
    if (session->options.output && !launch_remember(launch, error))
        return false;
    const size_t known = session_finding_count(session);
    const bool ok = check_run(launch, NULL, NULL, error),
               has_faulted = !ok && error->severity == SEVERITY_FAULT;
    Diagnostic saving;
    if (session->options.output && (has_faulted || session_finding_count(session) > known) &&
        !session_save_case(session, launch, CPU_NAME, &saving)) {
        *error = saving;
        return false;
    }
    return ok;
}

static bool finish_check(Session *session, json_t *document, Diagnostic *error) {
    (void)document;
    const size_t findings = session_finding_count(session), launches = session->launch_count;
    char line[160];
    if (findings)
        snprintf(line, sizeof line, "tilesim: %zu finding%s in %zu launch%s\n", findings,
                 findings == 1 ? "" : "s", launches, launches == 1 ? "" : "es");
    else
        snprintf(line, sizeof line, "tilesim: no findings in %zu launch%s\n", launches,
                 launches == 1 ? "" : "es");
    if (!session->options.quiet)
        session_report(session, line);
    return !session->options.sarif || check_write_sarif(session->options.sarif, session->findings, error);
}

const Tool CHECK_TOOL = {"check", check_launch, finish_check, .checks = true};
