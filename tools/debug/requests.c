/* The engine's requests as JSON, for a host. */
#include "tools/debug/array.h"
#include "tools/debug/host.h"

#include <stdlib.h>

typedef struct {
    Debugger *debugger;
    json_t *given, *answer;
} HostRequest;

static const char *text_at(const HostRequest *request, const char *key) {
    return report_text_at(request->given, key);
}

static uint32_t read_number(const HostRequest *request, const json_t *number, const char *name,
                            uint32_t least) {
    if (!json_is_integer(number) || json_integer_value(number) < least ||
        json_integer_value(number) > INT32_MAX)
        COMPLAIN(request->debugger, "`%s` wants a whole number from %u up", name, least);
    return (uint32_t)json_integer_value(number);
}

/* It is `least` if it is left out. */
static uint32_t number_at(const HostRequest *request, const char *key, uint32_t least) {
    const json_t *number = json_object_get(request->given, key);
    return number ? read_number(request, number, key, least) : least;
}

static bool program_at(const HostRequest *request, uint32_t program[3]) {
    const json_t *axes = json_object_get(request->given, "program");
    if (json_array_size(axes) > 3)
        COMPLAIN(request->debugger, "a program has at most three axes");
    for (size_t axis = 0; axis < json_array_size(axes); axis++)
        program[axis] = read_number(request, json_array_get(axes, axis), "program", 0);
    return json_array_size(axes) > 0;
}

static void answer_with(const HostRequest *request, const char *key, json_t *value) {
    json_object_set_new(request->answer, key, value);
}

/* Moving */

static void step(HostRequest *request) {
    debug_go(request->debugger, GO_STEP, number_at(request, "count", 1));
}
static void next(HostRequest *request) {
    debug_go(request->debugger, GO_NEXT, number_at(request, "count", 1));
}
static void finish(HostRequest *request) { debug_go(request->debugger, GO_OUT, 1); }
static void go_on(HostRequest *request) { debug_go(request->debugger, GO_ON, 1); }
static void back(HostRequest *request) { debug_go_back(request->debugger, number_at(request, "count", 1)); }
static void back_to_trap(HostRequest *request) { debug_go_back_to_trap(request->debugger); }
static void go_to_write(HostRequest *request) {
    debug_go_to_write(request->debugger, text_at(request, "expression"));
}
static void quit(HostRequest *request) { debug_quit(request->debugger); }
/* After an interrupt, goes on to wherever it was going. */
static void proceed(HostRequest *request) { request->debugger->is_stopped = false; }

static void go_to_program(HostRequest *request) {
    uint32_t program[3] = {0};
    program_at(request, program);
    debug_go_to_program(request->debugger, program);
}

static void rehearse(HostRequest *request) { request->debugger->subject.is_rehearsal = true; }

/* Traps */

static void add_trap(HostRequest *request) {
    const char *condition = text_at(request, "condition");
    TrapRequest wanted = {.is_watch = json_is_true(json_object_get(request->given, "is_watch")),
                          .is_for_launch = json_is_true(json_object_get(request->given, "is_for_launch")),
                          .target = text_at(request, "target"),
                          .line = number_at(request, "line", 0),
                          .condition = *condition ? condition : NULL};
    wanted.has_program = program_at(request, wanted.program);
    const Trap *trap = trap_add(request->debugger, wanted);
    answer_with(request, "number", json_integer(trap->number));
    answer_with(request, "is_placed", json_boolean(trap->places.count || trap->watched));
    if (trap->places.count) {
        answer_with(request, "line", json_integer(trap->places.items[0]->location.line));
        answer_with(request, "first_line", json_integer(trap->places.items[0]->call->first_line));
    }
}

static void delete_trap(HostRequest *request) {
    trap_delete(request->debugger, number_at(request, "number", 1));
}

/* Looking */

static bool is_kernels_argument(const Subject *subject, const char *name) {
    bool is_found = false;
    for (uint32_t i = 0; i < subject->launch->argument_count; i++)
        is_found |= same_text(name, launch_name(subject->launch, i));
    EACH (constant, subject->launch->kernel->constants)
        is_found |= same_text(name, constant->name);
    return is_found && !(subject->frame && subject->frame->call->site);
}

static void list_names(HostRequest *request) {
    const VariableNames names = debug_variable_names(request->debugger);
    json_t *all = json_array(), *arguments = json_array();
    answer_with(request, "names", all);
    answer_with(request, "arguments", arguments);
    EACH (name, names) {
        json_array_append_new(all, report_json_text(*name));
        if (is_kernels_argument(&request->debugger->subject, *name))
            json_array_append_new(arguments, report_json_text(*name));
    }
}

static void describe(HostRequest *request) {
    const Array array = debug_evaluate(request->debugger, text_at(request, "expression"));
    const ArrayGlance glance = array_glance(request->debugger, &array);
    answer_with(request, "type", report_json_text(glance.type));
    answer_with(request, "values", report_json_text(glance.values));
    answer_with(request, "length", json_integer(array.rank && !is_window(&array) ? array.shape[0] : 0));
    answer_with(request, "is_tensor", json_boolean(array.kind == ARRAY_TENSOR));
}

/* What is no number comes as `text`. */
static void save_variable(HostRequest *request) {
    const Array array = array_named(request->debugger, whole_text(text_at(request, "name")), true);
    answer_with(request, "is_constant", json_boolean(array.text));
    if (array.kind == ARRAY_TEXT || is_window(&array))
        answer_with(request, "text", report_json_text(array_glance(request->debugger, &array).values));
    else
        array_save(request->debugger, &array, text_at(request, "path"));
}

static void print(HostRequest *request) {
    debug_print_expression(request->debugger, text_at(request, "expression"));
}
static void why(HostRequest *request) {
    debug_explain_element(request->debugger, text_at(request, "expression"));
}

static void list_history(HostRequest *request) {
    const PastValues values = debug_past_values(request->debugger, text_at(request, "expression"));
    json_t *list = json_array();
    answer_with(request, "values", list);
    EACH (value, values)
        json_array_append_new(list,
                              json_pack("[Io]", (json_int_t)value->line, report_json_text(value->text)));
}

static void give_source(HostRequest *request) {
    const char *text = kernel_source(request->debugger->subject.launch->kernel, text_at(request, "file"));
    answer_with(request, "text", report_json_text(text ? text : ""));
}

static void run_command(HostRequest *request) {
    answer_with(request, "is_command",
                json_boolean(debug_run_named_command(request->debugger, text_at(request, "line"))));
}

typedef struct {
    const char *name;
    void (*serve)(HostRequest *request);
    bool needs_stop; /* the others also serve at the start of a launch */
} RequestInfo;

/* Any of them may choose a `frame` first, counting from the innermost. */
static const RequestInfo REQUESTS[] = {
    {"step", step, true},
    {"next", next, true},
    {"finish", finish, true},
    {"continue", go_on, true},
    {"back", back, true},
    {"reverse-continue", back_to_trap, true},
    {"program", go_to_program, true},
    {"goto", go_to_write, true},
    {"proceed", proceed, true},
    {"quit", quit},
    {"rehearse", rehearse},
    {"add", add_trap},
    {"delete", delete_trap},
    {"names", list_names},
    {"describe", describe},
    {"save", save_variable},
    {"print", print},
    {"why", why, true},
    {"history", list_history, true},
    {"source", give_source},
    {"command", run_command, true},
};

static void serve(void *context) {
    HostRequest *request = context;
    Debugger *debugger = request->debugger;
    const RequestInfo *info = REQUESTS;
    while (info < REQUESTS + COUNT_OF(REQUESTS) && !same_text(info->name, text_at(request, "request")))
        info++;
    if (info == REQUESTS + COUNT_OF(REQUESTS))
        COMPLAIN(debugger, "there is no request `%s`", text_at(request, "request"));
    if (info->needs_stop && !debugger->is_stopped)
        COMPLAIN(debugger, "the launch is not stopped");
    if (debugger->is_stopped) /* an interrupt that came too late for the launch is not for this request */
        debugger->is_interrupted = false;
    if (json_object_get(request->given, "frame") && debugger->subject.place)
        debug_choose_frame(debugger, number_at(request, "frame", 0));
    info->serve(request);
}

static void serve_and_transcribe(HostRequest *request) {
    Debugger *debugger = request->debugger;
    FILE *const outer = debugger->transcript;
    char *output = NULL;
    size_t size;
    Diagnostic error;
    debugger->transcript = open_memstream(&output, &size);
    if (debugger->transcript ? !debug_try(debugger, &error, serve, request) : !out_of_memory(&error))
        answer_with(request, "error", report_json_text(error.message));
    if (debugger->transcript)
        fclose(debugger->transcript);
    debugger->transcript = outer;
    answer_with(request, "output", report_json_text(output ? output : ""));
    answer_with(request, "has_moved", json_boolean(!debugger->is_stopped));
    free(output);
}

char *debug_answer(Session *session, const char *text) {
    HostRequest request = {session_tool_state(session), json_loads(text, 0, NULL), json_object()};
    if (request.debugger &&
        same_text(text_at(&request, "request"), "interrupt")) /* it may come at any time */
        request.debugger->is_interrupted = true;
    else if (request.debugger && request.debugger->listening)
        serve_and_transcribe(&request);
    else
        answer_with(&request, "error", json_string("the launch is not stopped"));
    char *answer = json_dumps(request.answer, JSON_COMPACT);
    json_decref(request.answer);
    json_decref(request.given);
    return answer;
}
