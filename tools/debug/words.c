/* The prompt's commands that move the launch or set traps: from their words to the engine's requests. */
#include "tools/debug/array.h"

#include "support/number.h"

#include <stdlib.h>

#define PROGRAM_FORM "a program is one to three whole numbers, such as 3 or 3,1"

uint32_t debug_read_count(Debugger *debugger, const char *words) {
    int64_t count = 1;
    if (*words && (!number_read_integer(words, 32, &count) || count < 1))
        COMPLAIN(debugger, "`%s` is not a positive whole number", words);
    return (uint32_t)count;
}

/* Reads "X[,Y[,Z]]", and returns what follows. */
static const char *read_program(Debugger *debugger, const char *words, uint32_t program[3]) {
    const char *at = words + (*words == '(');
    memset(program, 0, 3 * sizeof *program);
    for (size_t axis = 0; axis < 3; axis++) {
        char *end;
        const long long number = strtoll(at, &end, 10);
        if (end == at || number < 0 || number > INT32_MAX)
            COMPLAIN(debugger, PROGRAM_FORM);
        program[axis] = (uint32_t)number;
        at = skip_blanks(end);
        if (*at != ',')
            break;
        at++;
    }
    return skip_blanks(at + (*words == '(' && *at == ')'));
}

/* Moving */

void prompt_step(Debugger *debugger, const char *words) {
    debug_go(debugger, GO_STEP, debug_read_count(debugger, words));
}
void prompt_next(Debugger *debugger, const char *words) {
    debug_go(debugger, GO_NEXT, debug_read_count(debugger, words));
}
void prompt_step_op(Debugger *debugger, const char *words) {
    debug_go(debugger, GO_STEP_OP, debug_read_count(debugger, words));
}
void prompt_back(Debugger *debugger, const char *words) {
    debug_go_back(debugger, debug_read_count(debugger, words));
}

void prompt_finish(Debugger *debugger, const char *words) {
    (void)words;
    debug_go(debugger, GO_OUT, 1);
}

void prompt_continue(Debugger *debugger, const char *words) {
    (void)words;
    debug_go(debugger, GO_ON, 1);
}

void prompt_reverse_continue(Debugger *debugger, const char *words) {
    (void)words;
    debug_go_back_to_trap(debugger);
    debugger->subject.announced = ANY_PROGRAM;
}

void prompt_goto(Debugger *debugger, const char *words) {
    debug_go_to_write(debugger, words);
    debugger->subject.announced = ANY_PROGRAM;
}

void prompt_program(Debugger *debugger, const char *words) {
    uint32_t program[3];
    if (*words && *read_program(debugger, words, program))
        COMPLAIN(debugger, PROGRAM_FORM);
    if (*words)
        debug_go_to_program(debugger, program);
    debugger->subject.announced = ANY_PROGRAM;
    if (!*words)
        prompt_say_place(debugger);
}

/* Traps */

static char *trimmed(Debugger *debugger, const char *start, const char *end) {
    while (end > start && end[-1] == ' ')
        end--;
    return arena_text(&debugger->scratch, start, (size_t)(end - start));
}

/* TARGET [program X,Y,Z] [if CONDITION] */
static TrapRequest read_trap(Debugger *debugger, const char *words) {
    const char *condition = strstr(words, " if "), *end = condition ? condition : words + strlen(words);
    const char *program = strstr(words, " program ");
    TrapRequest wanted = {.has_program = program && program < end};
    wanted.target = trimmed(debugger, words, wanted.has_program ? program : end);
    wanted.condition = condition ? skip_blanks(condition + strlen(" if ")) : NULL;
    if (wanted.has_program &&
        read_program(debugger, skip_blanks(program + strlen(" program ")), wanted.program) < end)
        COMPLAIN(debugger, "only `if CONDITION` may follow the program");
    return wanted;
}

static void say_trap(const Debugger *debugger, const Trap *trap) {
    const TrapRequest *wanted = &trap->wanted;
    const Location *found = trap->places.count ? &trap->places.items[0]->location : NULL;
    debug_say(debugger, "%s %u %s %s", trap_kind(trap), trap->number, wanted->is_watch ? "on" : "at",
              found ? debug_short_name(found->file) : wanted->target);
    if (found || wanted->line)
        debug_say(debugger, ":%u", found ? found->line : wanted->line);
    uint32_t axes = wanted->has_program ? 3 : 0;
    while (axes > 1 && !wanted->program[axes - 1])
        axes--;
    for (uint32_t axis = 0; axis < axes; axis++)
        debug_say(debugger, "%s%u", axis ? "," : " program ", wanted->program[axis]);
    debug_say(debugger, "%s%s%s\n", wanted->condition ? " if " : "",
              wanted->condition ? wanted->condition : "",
              found || trap->watched ? "" : ", waiting for a launch that has it");
}

static void list_traps(const Debugger *debugger) {
    EACH (trap, debugger->traps)
        say_trap(debugger, *trap);
    if (!debugger->traps.count)
        debug_say(debugger, "No breakpoints or watchpoints\n");
}

void prompt_break(Debugger *debugger, const char *words) {
    if (!*words) {
        list_traps(debugger);
        return;
    }
    TrapRequest wanted = read_trap(debugger, words);
    const char *colon = strrchr(wanted.target, ':'), *line = colon ? colon + 1 : wanted.target;
    if (colon || number_read_integer(line, 32, &(int64_t){0})) {
        wanted.line = debug_read_count(debugger, line);
        wanted.target = colon ? trimmed(debugger, wanted.target, colon) : "";
    }
    say_trap(debugger, trap_add(debugger, wanted));
}

void prompt_watch(Debugger *debugger, const char *words) {
    TrapRequest wanted = read_trap(debugger, words);
    wanted.is_watch = true;
    say_trap(debugger, trap_add(debugger, wanted));
}

void prompt_delete(Debugger *debugger, const char *words) {
    if (*words)
        trap_delete(debugger, debug_read_count(debugger, words));
    while (!*words && debugger->traps.count)
        trap_delete(debugger, LAST(debugger->traps)->number);
}
