/* The verb `check`. */
#include "session/case/case.h"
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

bool is_ignored_at(const Session *session, const Kernel *kernel, const char *kind, const Location *location) {
    for (unsigned i = 0; FINDING_KINDS[i]; i++)
        if (session->options.ignored >> i & 1 && same_text(FINDING_KINDS[i], kind))
            return true;
    return comment_ignores(kernel, location, kind);
}

bool finding_is_ignored(const Session *session, const Kernel *kernel, const Diagnostic *finding) {
    bool is_ignored = is_ignored_at(session, kernel, finding->kind, finding->location);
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
        const int origin = (*site)->origin;
        if (!ir_has_trait(op, IR_WRITES) ||
            (argument &&
             (origin < 0 || !same_text(argument_name(kernel->original, (uint32_t)origin), argument))))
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
    diagnose(&finding, SEVERITY_FAULT, kind, NULL, "%.*s", (int)strcspn(text, "\n"), text);
    diagnostic_add_detail(&finding, "%s", text + strcspn(text, "\n") + (strchr(text, '\n') != NULL));
    locate_at_writes(&finding, kernel, plan, argument);
    if (!finding.location) /* it is written under another name */
        locate_at_writes(&finding, kernel, plan, NULL);
    finding.location = finding.location ? finding.location : kernel->original->location;
    if (!finding_is_ignored(session, kernel, &finding)) {
        session_announce(session, kernel, &finding, 1);
        session->has_failed = true;
    }
    return true;
}

static bool check_launch(Session *session, Job *job, Diagnostic *error) {
    enum { YIELDING_PROGRAMS = 4 };
    PlanSettings settings = session_settings(session, job->kernel);
    settings.has_events = true;
    const Plan *plan = kernel_plan(job->kernel, false, settings, error);
    if (!plan || (session->options.output && !job_remember(job, error)))
        return false;
    Launch launch = session_launch(session, job);
    launch.observe = checker_observe;
    launch.yielding_programs = YIELDING_PROGRAMS;
    launch.observer = checker_create(session, job, plan, NULL, NULL);
    if (!launch.observer)
        return out_of_memory(error);
    const size_t known = session_finding_count(session);
    bool ok = session_execute(session, job, plan, &launch, error);
    const bool has_faulted = !ok && error->severity == SEVERITY_FAULT;
    if (has_faulted && same_text(error->kind, "deadlock"))
        explain_deadlock(launch.observer, error);
    ok &= checker_conclude(launch.observer, session, false, error) >= 0;
    checker_free(launch.observer);
    session->has_failed |= has_faulted;
    Diagnostic saving;
    if (session->options.output && (has_faulted || session_finding_count(session) > known) &&
        !session_save_case(session, job, CPU_NAME, &saving)) {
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
    return !session->options.sarif || write_sarif(session->options.sarif, session->findings, error);
}

const Tool CHECK_TOOL = {.launch = check_launch, .finish = finish_check};
