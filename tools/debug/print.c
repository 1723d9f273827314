/* `print` and `save`. What the debugger's own expressions lack, the host may evaluate. */
#include "session/case/case.h"
#include "tools/debug/array.h"

#include <stdlib.h>

typedef struct {
    Debugger *debugger;
    const char *words, *path;
    Array array;
} ValueRequest;

static int64_t saved_lane(const void *context, uint64_t position) {
    const ValueRequest *request = context;
    return array_lane(request->debugger, &request->array, position);
}

static void save_array(ValueRequest *request) {
    Debugger *debugger = request->debugger;
    const Array *array = &request->array;
    if (array->kind == ARRAY_TEXT || is_window(array))
        COMPLAIN(debugger, "only numbers can be saved");
    const Element element = array->element == ELEMENT_POINTER ? ELEMENT_I64 : array->element;
    const NpyArray file = {element, array->is_unsigned, array->rank, array->shape, saved_lane, request};
    if (!npy_write(&file, request->path, debugger->scratch.diagnostic))
        arena_escape(&debugger->scratch);
}

void debug_save_expression(Debugger *debugger, const char *words) {
    const char *blank = strrchr(words, ' ');
    if (!blank || !ends_with(blank, ".npy"))
        COMPLAIN(debugger, "`save` wants a value and a file, as in `save row row.npy`");
    const char *expression = arena_text(&debugger->scratch, words, (size_t)(blank - words));
    save_array(&(ValueRequest){debugger, expression, blank + 1, debug_evaluate(debugger, expression)});
    debug_say(debugger, "Saved %s\n", blank + 1);
}

static void save_named(void *context) {
    ValueRequest *request = context;
    request->array = array_named(request->debugger, whole_text(request->words), true);
    save_array(request);
}

static bool save_for_host(void *context, const char *name, const char *path) {
    Debugger *debugger = context;
    Diagnostic ignored; /* the name may be one of the host's own */
    return arena_try(&debugger->scratch, &ignored, save_named, &(ValueRequest){debugger, name, path});
}

static void evaluate(void *context) {
    ValueRequest *request = context;
    request->array = debug_evaluate(request->debugger, request->words);
}

/* Our own evaluator comes first, as it knows which lanes are masked off or undefined. */
void debug_print_expression(Debugger *debugger, const char *words) {
    const Host *host = &debugger->session->host;
    ValueRequest request = {debugger, words};
    Diagnostic error;
    if (!host->evaluate) {
        evaluate(&request);
    } else if (!arena_try(&debugger->scratch, &error, evaluate, &request)) {
        char *text = NULL;
        if (host->evaluate(words, save_for_host, debugger, &text))
            debug_say(debugger, "%s\n", text);
        else
            debug_say(debugger, "error: %s\n   as Python: %s\n", error.message, text ? text : "no answer");
        free(text);
        return;
    }
    array_show(debugger, words, &request.array);
}
