/* `print`, `save` and conditions. What the debugger's own expressions lack, the host may evaluate. */
#include "session/case/case.h"
#include "tools/debug/array.h"

typedef struct {
    Debugger *debugger;
    const char *expression;
    Array array;
    Diagnostic error;
} Evaluation;

static int64_t saved_lane(const void *context, uint64_t position) {
    const Evaluation *saved = context;
    return array_lane(saved->debugger, &saved->array, position);
}

void array_save(Debugger *debugger, const Array *array, const char *path) {
    if (array->kind == ARRAY_TEXT || is_window(array))
        COMPLAIN(debugger, "only numbers can be saved");
    const Element element = array->element == ELEMENT_POINTER ? ELEMENT_I64 : array->element;
    const NpyArray file = {element,      array->is_unsigned, array->rank,
                           array->shape, saved_lane,         &(Evaluation){debugger, .array = *array}};
    if (!npy_write(&file, path, debugger->scratch.diagnostic))
        arena_escape(&debugger->scratch);
}

static void evaluate(void *context) {
    Evaluation *evaluation = context;
    evaluation->array = debug_evaluate(evaluation->debugger, evaluation->expression);
}

/* Our own evaluator comes first, as it knows which lanes are masked off or undefined. If it fails, this
 * returns what the host has made of the expression. */
static const char *evaluate_somewhere(Evaluation *evaluation, const char *wants, const char *path) {
    Debugger *debugger = evaluation->debugger;
    if (arena_try(&debugger->scratch, &evaluation->error, evaluate, evaluation))
        return NULL;
    return debug_evaluate_in_host(debugger, evaluation->expression, wants, path, &evaluation->error);
}

void debug_print_expression(Debugger *debugger, const char *words) {
    Evaluation evaluation = {debugger, words};
    const char *text = evaluate_somewhere(&evaluation, "text", "");
    if (text)
        debug_say(debugger, "%s\n", text);
    else
        array_show(debugger, words, &evaluation.array);
}

void debug_save_expression(Debugger *debugger, const char *words) {
    const char *blank = strrchr(words, ' ');
    if (!blank || !ends_with(blank, ".npy"))
        COMPLAIN(debugger, "`save` wants a value and a file, as in `save row row.npy`");
    Evaluation evaluation = {debugger, arena_text(&debugger->scratch, words, (size_t)(blank - words))};
    if (!evaluate_somewhere(&evaluation, "file", blank + 1))
        array_save(debugger, &evaluation.array, blank + 1);
    debug_say(debugger, "Saved %s\n", blank + 1);
}

bool debug_condition_holds(Debugger *debugger, const char *text) {
    Evaluation evaluation = {debugger, text};
    const char *truth = evaluate_somewhere(&evaluation, "truth", "");
    return truth ? same_text(truth, "True") : array_has_true_element(debugger, &evaluation.array);
}
