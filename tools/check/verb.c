/* The verb `check`. */
#include "session/case/case.h"
#include "session/coverage.h"
#include "session/executor.h"
#include "tools/check/checker.h"

#include <stdlib.h>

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
    diagnostic_set_from_text(&finding, SEVERITY_FAULT, kind, text);
    locate_at_writes(&finding, kernel, plan, argument);
    if (!finding.location) /* it is written under another name */
        locate_at_writes(&finding, kernel, plan, NULL);
    finding.location = finding.location ? finding.location : kernel->original->location;
    if (!finding_is_ignored(session, kernel, &finding)) {
        session_announce(session, kernel, &finding, 1);
        session->has_failed |= !session->tool->checks; /* the host has asked for it, whatever the verb */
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
    /* A case is one launch, which is not expected to reach everything. */
    const bool is_covered = !launch->is_from_file || session->options.lists_coverage;
    return ok && (!is_covered || coverage_note(session, launch->kernel, error));
}

static bool finish_check(Session *session, json_t *document, Diagnostic *error) {
    coverage_report(session, document);
    const size_t launches = session->launch_count;
    char line[300] = "tilesim: ";
    if (session_finding_count(session))
        finding_append_totals(line, sizeof line, session);
    else
        text_append(line, sizeof line,
                    session->has_failed || session->has_host_failed || *session->gap ? "nothing was found"
                                                                                     : "no findings");
    text_append(line, sizeof line, " in %zu launch%s%s", launches, launches == 1 ? "" : "es",
                session->has_host_failed ? ", but the script failed" : "");
    if (!session->options.quiet)
        session_say(session, line);
    return !session->options.sarif ||
           check_write_sarif(session->options.sarif, session->findings.list, error);
}

const Tool CHECK_TOOL = {"check", check_launch, finish_check, .checks = true};
