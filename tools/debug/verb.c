/* The verb `debug`. */
#include "tools/debug/debugger.h"

#include "session/executor.h"

#include <stdlib.h>

void debug_say(const Debugger *debugger, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    if (debugger->transcript)
        report_print_safely(debugger->transcript, text, (size_t)length);
    else
        session_print(debugger->session, text);
    free(text);
}

static void report_diagnostic(Debugger *debugger, const Diagnostic *diagnostic) {
    Subject *subject = &debugger->subject;
    free(subject->finding);
    subject->finding = report_render(diagnostic, subject->launch->kernel, false);
    char *text = report_render(diagnostic, subject->launch->kernel, session_uses_colour(debugger->session));
    fflush(stdout);
    session_report(debugger->session, text ? text : "error[out-of-memory]: out of memory\n");
    free(text);
}

bool debug_try(Debugger *debugger, Diagnostic *error, void (*work)(void *context), void *context) {
    debugger->attempts++;
    const bool ok = arena_try(&debugger->scratch, error, work, context);
    if (!--debugger->attempts)
        arena_free(&debugger->scratch);
    if (!ok && same_text(error->kind, "limit"))
        snprintf(error->message, sizeof error->message, "that would take more than 1 GiB of memory");
    return ok;
}

bool debug_attempt(Debugger *debugger, void (*work)(void *context), void *context) {
    Diagnostic error;
    const bool ok = debug_try(debugger, &error, work, context);
    if (!ok)
        debug_say(debugger, "error: %s\n", error.message);
    return ok;
}

bool debug_take_interrupt(Debugger *debugger) {
    return prompt_take_interrupt() ||
           (debugger->is_interrupted && atomic_exchange(&debugger->is_interrupted, false));
}

static void free_debugger(void *state) {
    Debugger *debugger = state;
    prompt_free(debugger->prompt);
    json_decref(debugger->hosts_value);
    arena_free(&debugger->arena);
    pthread_mutex_destroy(&debugger->lock);
    free(debugger);
}

static void *create_debugger(Session *session) {
    Debugger *debugger = calloc(1, sizeof *debugger);
    if (!debugger)
        return NULL;
    debugger->session = session;
    debugger->arena.outer = &debugger->scratch; /* running out of it ends the command too */
    debugger->prompt = prompt_create(session->options.commands, debug_complete_word, debugger);
    pthread_mutex_init(&debugger->lock, NULL);
    if (debugger->prompt)
        return debugger;
    free_debugger(debugger);
    return NULL;
}

/* One launch */

typedef struct {
    Debugger *debugger;
    const Diagnostic *finding;
} Sighting;

/* A script that repeats a launch need not hear the same thing each time. */
static void show_finding(void *context) {
    const Sighting *sighting = context;
    Debugger *debugger = sighting->debugger;
    const Location *location = kernel_users_location(sighting->finding->location);
    char key[1024];
    snprintf(key, sizeof key, "%s %u %s", sighting->finding->kind, location ? location->line : 0,
             location ? location->file : "");
    size_t **first =
        (size_t **)table_place(&debugger->arena, &debugger->first_launch_of_finding, key, strlen(key));
    const size_t params = debugger->subject.launch->number;
    if (!*first)
        *first = arena_copy(&debugger->arena, &params, sizeof params);
    const bool is_new = debugger->pass.now.event > debugger->subject.furthest;
    if (**first != params || !(is_new || debug_heeds_traps(debugger)))
        return;
    report_diagnostic(debugger, sighting->finding);
    debugger->pass.has_finding = true;
}

static void hear_finding(void *context, const Event *event, const Diagnostic *finding) {
    (void)event;
    Debugger *debugger = context;
    Diagnostic ignored; /* the session still gets the finding */
    debugger->session->has_failed |= finding->severity != SEVERITY_WARNING; /* even if the user goes back */
    arena_try(&debugger->arena, &ignored, show_finding, &(Sighting){debugger, finding});
}

static void print_once(void *context, const char *text) {
    const Debugger *debugger = context;
    if (debugger->pass.now.event >= debugger->subject.furthest && !debugger->subject.is_rehearsal)
        session_print(debugger->session, text);
}

static bool host_wants_stop(void *context) {
    const Host *host = &((const Debugger *)context)->session->host;
    return host->should_stop && host->should_stop(host->context);
}

static void prepare_subject(void *context) {
    Debugger *debugger = context;
    Subject *subject = &debugger->subject;
    subject->places = places_find(&subject->arena, subject->launch->kernel, subject->plan);
    subject->params = observer_params(subject->launch);
    subject->params.progress = NULL;
    subject->params.print = print_once;
    subject->params.should_stop = host_wants_stop;
    subject->params.context = debugger;
}

static void end_pass(Pass *pass) {
    checker_free(pass->checker);
    observer_release(&pass->base);
    memset(pass, 0, sizeof *pass);
}

/* A fault that ends the launch has no event, so the launch runs again as far as its last op. */
static void return_to_fault(Debugger *debugger, const Diagnostic *fault) {
    report_diagnostic(debugger, fault);
    debugger->motion = (Motion){GO_TO_MOMENT, .moment = {debugger->pass.last_op, AT_OP}, .is_to_fault = true};
    debugger->subject.wants_replay = true;
}

static bool run_passes(Debugger *debugger, Diagnostic *error) {
    Subject *subject = &debugger->subject;
    Pass *pass = &debugger->pass;
    for (bool has_shown_fault = false;; launch_restore(subject->launch)) {
        end_pass(pass);
        pass->debugger = debugger;
        pass->checker = checker_create(subject->launch, subject->plan, hear_finding, debugger, error);
        if (!pass->checker ||
            !observer_start(&pass->base, &DEBUG_OBSERVER, subject->launch, subject->plan, error))
            return false;
        subject->wants_replay = false;
        const bool ok = observer_run(&pass->base, &subject->params, error);
        pass->program = NULL;
        const bool is_present =
            !subject->wants_replay && !pass->base.has_failed && !debugger->has_quit && !debugger->is_detached;
        if (is_present && ok && (debugger->motion.mode != GO_ON || subject->launch->is_from_file)) {
            debug_stop_at(debugger, NULL, STOP_LAUNCH_END);
        } else if (is_present && !ok && error->severity == SEVERITY_FAULT && pass->last_op &&
                   !has_shown_fault && !subject->is_rehearsal && !same_text(error->kind, "timeout")) {
            return_to_fault(debugger, error);
            has_shown_fault = true;
        }
        if (!subject->wants_replay)
            return ok;
    }
}

static bool debug_subject(Debugger *debugger, Diagnostic *error) {
    Subject *subject = &debugger->subject;
    if (!arena_try(&subject->arena, error, prepare_subject, debugger))
        return false;
    trap_aim_all(debugger);
    debugger->motion = (Motion){debugger->motion.mode == GO_ON ? GO_ON : GO_STEP, 1, ANY_PROGRAM};
    debug_meet_host(debugger);
    const bool owns_terminal = debugger->role == HOST_EVALUATES;
    if (owns_terminal)
        prompt_catch_interrupts(debugger->prompt);
    const bool ok = run_passes(debugger, error);
    if (owns_terminal)
        prompt_release_interrupts(debugger->prompt);
    json_decref(debug_ask_host(debugger, json_pack("{ss}", "event", "end")));
    trap_end_launch(debugger);
    if (subject->is_rehearsal)
        launch_restore(subject->launch);
    if (debugger->pass.checker)
        checker_conclude(debugger->pass.checker, true);
    return ok;
}

static bool debug_launch(Session *session, Launch *launch, Diagnostic *error) {
    Debugger *debugger = session_tool_state(session);
    if (!debugger)
        return out_of_memory(error);
    /* An expression of the host's may launch a kernel, which must not wait for the stopped one. */
    if (launch->number + 1 < session->options.first_launch || debugger->is_evaluating)
        return executor_of_host(session)->run(session, launch, error);
    PlanSettings settings = session_settings(session, launch->kernel);
    settings.disabled |= FAST_REUSE | FAST_FUSION | FAST_BORROWING;
    const Plan *plan = observer_plan(launch, true, settings, error);
    if (!plan || !launch_remember(launch, error))
        return false;
    pthread_mutex_lock(&debugger->lock);
    debugger->subject = (Subject){
        .arena.outer = &debugger->scratch, .launch = launch, .plan = plan, .announced = ANY_PROGRAM};
    const bool ok = !debugger->has_quit && debug_subject(debugger, error), has_quit = debugger->has_quit;
    end_pass(&debugger->pass);
    arena_free(&debugger->subject.arena);
    free(debugger->subject.finding);
    pthread_mutex_unlock(&debugger->lock);
    if (has_quit)
        diagnostic_set(error, SEVERITY_INTERRUPTED, "quit", NULL, "the debugger was told to quit");

    return ok && !has_quit;
}

static bool finish(Session *session, json_t *document, Diagnostic *error) {
    (void)document;
    const size_t count = session->launch_count, first = session->options.first_launch;
    return count >= first || session->options.quiet ||
           diagnostic_reject(error, "usage", "--launch %zu was not reached: there %s %zu", first,
                             count == 1 ? "was" : "were", count);
}

const Tool DEBUG_TOOL = {.name = "debug",
                         .apply = debug_launch,
                         .finish = finish,
                         .create_state = create_debugger,
                         .free_state = free_debugger,
                         .checks = true,
                         .is_interactive = true};
