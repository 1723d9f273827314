/* What the debugger tells and asks its host. */
#include "tools/debug/host.h"

#include "tools/debug/debugger.h"

#include <stdlib.h>

static DebugHost *host;

void debug_set_host(DebugHost *hear) { host = hear; }

json_t *debug_ask_host(Debugger *debugger, json_t *event) {
    char *question = host ? json_dumps(event, JSON_COMPACT) : NULL;
    json_decref(event);
    if (!question)
        return NULL;
    fflush(stdout);
    debugger->listening++;
    char *text = host(debugger->session, debugger->session->host.debug_client, question);
    debugger->listening--;
    json_t *answer = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    free(question);
    return answer;
}

const char *debug_evaluate_in_host(Debugger *debugger, const char *expression, const char *wants,
                                   const char *path, const Diagnostic *own_error) {
    const bool was_evaluating = atomic_exchange(&debugger->is_evaluating, true);
    json_t *answer = debug_ask_host(debugger, json_pack("{ss so ss so}", "event", "evaluate", "expression",
                                                        report_json_text(expression), "wants", wants, "path",
                                                        report_json_text(path)));
    debugger->is_evaluating = was_evaluating;
    Diagnostic *error = debugger->scratch.diagnostic;
    *error = *own_error;
    if (json_object_get(answer, "error") && !strstr(report_text_at(answer, "error"), error->message))
        text_append(error->message, sizeof error->message, "\n   as Python: %s",
                    report_text_at(answer, "error"));
    const char *value = json_string_value(json_object_get(answer, wants));
    json_decref(debugger->hosts_value); /* it outlasts the command, which may give up at any time */
    debugger->hosts_value = answer;
    if (!value)
        arena_escape(&debugger->scratch);
    return value;
}

static json_t *describe_files(const Subject *subject) {
    json_t *files = json_array();
    const Call *latest = NULL;
    EACH (place, subject->places.all) {
        if ((*place)->call != latest)
            json_array_append_new(files, report_json_text((*place)->location.file));
        latest = (*place)->call;
    }
    return files;
}

void debug_meet_host(Debugger *debugger) {
    json_t *answer = debug_ask_host(
        debugger, json_pack("{ss so}", "event", "launch", "files", describe_files(&debugger->subject)));
    const char *role = report_text_at(answer, "role");
    debugger->role = same_text(role, "drives") ? HOST_DRIVES : HOST_EVALUATES;
    if (same_text(role, "reads"))
        debugger->role = HOST_READS;
    json_decref(answer);
}

/* Stops */

static json_t *describe_triple(const uint32_t *sides) {
    return json_pack("[III]", (json_int_t)sides[0], (json_int_t)sides[1], (json_int_t)sides[2]);
}

static json_t *describe_frame(const Place *place) {
    return json_pack("{so so sI sI sI}", "function", report_json_text(place->call->function), "file",
                     report_json_text(place->location.file), "line", (json_int_t)place->location.line,
                     "first_line", (json_int_t)place->call->first_line, "call",
                     (json_int_t)(uintptr_t)place->call);
}

static const char *name_reason(const Debugger *debugger) {
    static const char *const names[] = {
        [STOP_STEP] = "step",       [STOP_BREAKPOINT] = "breakpoint", [STOP_WATCHPOINT] = "watchpoint",
        [STOP_FINDING] = "finding", [STOP_CALL] = "breakpoint()",     [STOP_INTERRUPT] = "interrupt",
        [STOP_ENTRY] = "entry",     [STOP_PROGRAM_END] = "finished",  [STOP_LAUNCH_END] = "over"};
    return names[debugger->subject.reason];
}

void debug_hand_stop_to_host(Debugger *debugger) {
    const Subject *subject = &debugger->subject;
    json_t *frames = json_array(), *traps = json_array();
    for (const Place *place = subject->place ? subject->place : &subject->places.start; place;
         place = place->call->site)
        json_array_append_new(frames, describe_frame(place));
    char text[1024] = "";
    EACH (trap, debugger->traps) {
        if ((*trap)->is_hit)
            json_array_append_new(traps, json_integer((*trap)->number));
        if ((*trap)->is_hit && (*trap)->wanted.is_watch && !*text)
            trap_append_write(text, sizeof text, debugger, *trap);
    }
    const char *news = subject->reason == STOP_FINDING && subject->finding ? subject->finding : text;
    json_decref(debug_ask_host(
        debugger, json_pack("{ss ss so so so so? so sI}", "event", "stop", "reason", name_reason(debugger),
                            "text", report_json_text(news), "frames", frames, "traps", traps, "program",
                            subject->place ? describe_triple(debugger->pass.event.program) : NULL, "grid",
                            describe_triple(subject->launch->grid), "launch",
                            (json_int_t)subject->launch->number + 1)));
    if (debugger->is_stopped)
        debug_detach(debugger);
}
