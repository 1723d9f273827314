/* The table of commands, and the loop that reads them. */
#include "tools/debug/debugger.h"

static DebugCommand help, quit, info;

enum { TAKES_NOTHING = 1 << 0, REPEATS = 1 << 1 };

typedef struct {
    const char *name, *short_names; /* the second between blanks */
    DebugCommand *run;
    unsigned traits;
    const char *usage, *summary, *details;
} CommandInfo;

static const CommandInfo COMMANDS[] = {
    {"break", " b ", prompt_break, 0, "[FILE:]LINE | FUNCTION",
     "stop there; alone, list all breakpoints and watchpoints",
     "`program X,Y,Z` and `if CONDITION` may follow, as in `break 12 program 3 if max(row) > 2`.\n"
     "A condition on a block holds if it does for any lane.\n"},
    {"watch", "", prompt_watch, 0, "TENSOR[INDEX]", "stop after any write to those elements",
     "The index may have slices, or be left out. `program X,Y,Z` and `if CONDITION` may follow.\n"},
    {"delete", " d clear ", prompt_delete, 0, "[NUMBER]", "remove one breakpoint or watchpoint, or all", ""},
    {"continue", " c cont r run ", prompt_continue, TAKES_NOTHING | REPEATS, "",
     "run to a breakpoint, a watchpoint or a finding", ""},
    {"step", " s ", prompt_step, REPEATS, "[COUNT]", "run to the next statement, into calls", ""},
    {"next", " n ", prompt_next, REPEATS, "[COUNT]", "run to the next statement, over calls", ""},
    {"stepi", " si ", prompt_step_op, REPEATS, "[COUNT]", "run one op of the IR",
     "`print %NAME` shows a value of the IR.\n"},
    {"finish", " fin return ", prompt_finish, TAKES_NOTHING | REPEATS, "",
     "run to the end of the call, then the program, then the launch", ""},
    {"back", " rs reverse-step ", prompt_back, REPEATS, "[COUNT]", "go back one statement",
     "The launch runs again from its start, so memory goes back too.\n"},
    {"reverse-continue", " rc ", prompt_reverse_continue, TAKES_NOTHING | REPEATS, "",
     "go back to the last breakpoint or watchpoint",
     "If there is none, it goes to the start of the launch.\n"},
    {"program", "", prompt_program, 0, "X[,Y[,Z]]", "go to the start of a program, earlier or later", ""},
    {"goto", "", prompt_goto, 0, "TENSOR[INDEX]", "go to the last write to one element, earlier or later",
     "It stops just after the store or the atomic, past all breakpoints.\n"},
    {"print", " p ", debug_print_expression, 0, "EXPRESSION",
     "show a variable or a tensor, with NumPy's slicing",
     "A lane that a load masked off is in brackets, and an undefined one is `?`.\n"
     "Operators: + - * / // % & | < <= == != >= > not and or\n"
     "Functions: abs isnan isinf any all sum min max\n"
     "Where there is Python, anything else is Python, with NumPy arrays, `np` and the script's variables.\n"},
    {"locals", "", prompt_locals, TAKES_NOTHING, "", "show every variable briefly", ""},
    {"save", "", debug_save_expression, 0, "EXPRESSION FILE.npy", "write the values for NumPy", ""},
    {"why", "", debug_explain_element, 0, "NAME[INDEX]", "show the lines and inputs that made one element",
     "It may be of a tensor or of a variable. If nothing has written it yet, `why` looks ahead.\n"},
    {"history", "", prompt_history, 0, "NAME[INDEX]", "list the values that one element has had",
     "It is of a variable, in this program, over all turns of its loops.\n"},
    {"list", " l ", prompt_list, REPEATS, "[LINE]", "show the source", ""},
    {"backtrace", " bt where w ", prompt_backtrace, TAKES_NOTHING, "", "show the calls that led here", ""},
    {"up", " u ", prompt_up, TAKES_NOTHING, "", "look at the caller's variables", ""},
    {"down", "", prompt_down, TAKES_NOTHING, "", "look at the callee's again", ""},
    {"info", " i ", info, 0, "break | locals", "the same as `break` and `locals`", ""},
    {"help", " h ? ", help, 0, "[COMMAND]", "say more about a command", ""},
    {"quit", " q exit ", quit, TAKES_NOTHING, "", "end the launch and the script", ""},
};

static const CommandInfo *find_command(Debugger *debugger, const char *name, size_t length) {
    const char *word = arena_text(&debugger->scratch, name, length);
    const char *spaced = arena_format(&debugger->scratch, " %s ", word);
    for (const CommandInfo *command = COMMANDS; command < COMMANDS + COUNT_OF(COMMANDS); command++)
        if (same_text(command->name, word) || strstr(command->short_names, spaced))
            return command;
    return NULL;
}

static void help(Debugger *debugger, const char *words) {
    enum { USAGE_COLUMNS = 29 };
    const CommandInfo *chosen = find_command(debugger, words, strlen(words));
    if (*words && !chosen)
        COMPLAIN(debugger, "there is no command `%s`", words);
    for (const CommandInfo *command = COMMANDS; command < COMMANDS + COUNT_OF(COMMANDS); command++)
        if (!chosen || command == chosen)
            debug_say(debugger, "%s %-*s %s\n", command->name, USAGE_COLUMNS - (int)strlen(command->name),
                      command->usage, command->summary);
    if (chosen)
        debug_say(debugger, "%s", chosen->details);
    if (chosen && *chosen->short_names)
        debug_say(debugger, "Also:%.*s\n", (int)strlen(chosen->short_names) - 1, chosen->short_names);
}

static void quit(Debugger *debugger, const char *words) {
    (void)words;
    debug_quit(debugger);
}

static void info(Debugger *debugger, const char *words) {
    if (*words && (starts_with("breakpoints", words) || starts_with("watchpoints", words)))
        prompt_break(debugger, "");
    else if (same_text(words, "locals") || same_text(words, "args"))
        prompt_locals(debugger, "");
    else
        COMPLAIN(debugger, "there is `info break` and `info locals`");
}

static void run_line(Debugger *debugger, const char *line) {
    size_t length = strlen(line);
    while (length && strchr(" \t", line[length - 1]))
        length--;
    line = arena_text(&debugger->scratch, line, length);
    const size_t name_length = strcspn(line, " \t");
    const char *words = skip_blanks(line + name_length);
    const CommandInfo *command = find_command(debugger, line, name_length);
    const Place *frame = debugger->subject.frame;
    const char *repeated = !command || !(command->traits & REPEATS) ? ""
                           : command->run == prompt_list            ? "list"
                                                                    : line;
    snprintf(debugger->repeated, sizeof debugger->repeated, "%s", repeated);
    if (!command && frame && places_find_variable(frame->variables, statement_leading_name(line)))
        debug_print_expression(debugger, line);
    else if (!command)
        COMPLAIN(debugger, "there is no command `%.*s`; `help` lists them", (int)name_length, line);
    else if (*words && command->traits & TAKES_NOTHING)
        COMPLAIN(debugger, "nothing may follow `%s`", command->name);
    else
        command->run(debugger, words);
}

bool debug_run_named_command(Debugger *debugger, const char *line) {
    line = skip_blanks(line);
    const Text word = {line, line + strcspn(line, " \t")};
    const CommandInfo *command = find_command(debugger, word.start, text_length(word));
    const Place *frame = debugger->subject.frame;
    if (!command || !text_is(word, command->name) || (frame && places_find_variable(frame->variables, word)))
        return false;
    run_line(debugger, line);
    return true;
}

typedef struct {
    Debugger *debugger;
    const char *text;
} CommandLine;

static void run_command_line(void *context) {
    const CommandLine *line = context;
    run_line(line->debugger, line->text);
}

/* NULL is the end of the input. */
static void take_line(Debugger *debugger, const char *line, bool was_typed) {
    if (!line) {
        debug_detach(debugger);
        return;
    }
    line = skip_blanks(line);
    if (*line && !was_typed)
        debug_say(debugger, PROMPT_TEXT "%s\n", line);
    line = !*line && was_typed ? debugger->repeated : line;
    if (*line && *line != '#')
        debug_attempt(debugger, run_command_line, &(CommandLine){debugger, line});
}

static bool has_input(const Debugger *debugger) {
    return debugger->role != HOST_DRIVES || prompt_has_given_commands(debugger->prompt);
}

void debug_take_commands(Debugger *debugger) {
    if (has_input(debugger))
        prompt_say_stop(debugger);
    while (debugger->is_stopped && has_input(debugger)) {
        if (debugger->role == HOST_READS && !prompt_has_given_commands(debugger->prompt)) {
            json_t *answer =
                debug_ask_host(debugger, json_pack("{ss ss}", "event", "read", "prompt", PROMPT_TEXT));
            take_line(debugger, json_string_value(json_object_get(answer, "line")), true);
            json_decref(answer);
        } else {
            bool was_typed;
            const char *line = prompt_read(debugger->prompt, &was_typed);
            take_line(debugger, line, was_typed);
        }
    }
}

const char *debug_complete_word(void *context, bool is_first, size_t index) {
    const Subject *subject = &((const Debugger *)context)->subject;
    if (is_first)
        return index < COUNT_OF(COMMANDS) ? COMMANDS[index].name : NULL;
    if (index < subject->launch->argument_count)
        return launch_name(subject->launch, (uint32_t)index);
    const Variable *variable = subject->frame ? subject->frame->variables : NULL;
    for (size_t i = subject->launch->argument_count; variable && i < index; i++)
        variable = variable->older;
    return variable ? variable->name : NULL;
}
