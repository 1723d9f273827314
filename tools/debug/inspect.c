/* The prompt's commands that look at a stopped launch. */
#include "tools/debug/array.h"

enum { LISTED_LINES = 11, LONGEST_LINE = 400, MOST_STATEMENT_LINES = 8, MOST_HISTORY = 64 };

const char *debug_short_name(const char *file) {
    const char *slash = strrchr(file, '/');
    return slash ? slash + 1 : file;
}

static bool say_line(const Debugger *debugger, const char *file, uint32_t line, const char *marker) {
    size_t length;
    const char *text = kernel_source_line(debugger->subject.launch->kernel, &(Location){file, line}, &length);
    if (text)
        debug_say(debugger, "%2s %4u  %.*s\n", marker, line, (int)MIN(length, (size_t)LONGEST_LINE), text);
    return text != NULL;
}

static void say_statement(const Debugger *debugger, const Place *place) {
    const Location *start = &place->location;
    for (uint32_t i = 0; i < MOST_STATEMENT_LINES && start->line + i <= place->last_line; i++)
        if (!say_line(debugger, start->file, start->line + i, i ? "" : "->"))
            debug_say(debugger, "-> %s:%u\n", debug_short_name(start->file), start->line);
}

static void append_spellings(char *text, size_t size, IrValueList values) {
    EACH (value, values)
        text_append(text, size, "%s%%%s", value == values.items ? " " : ", ",
                    (*value)->spelling ? (*value)->spelling : "");
}

static void say_op(const Debugger *debugger, const IrOp *op) {
    char text[LONGEST_LINE] = "";
    append_spellings(text, sizeof text, op->results);
    text_append(text, sizeof text, "%s %s", op->results.count ? " =" : "", ir_name(op));
    append_spellings(text, sizeof text, op->operands);
    if (op->results.count == 1)
        text_append(text, sizeof text, " : %s", ir_result(op)->type->name);
    debug_say(debugger, "   next op:%s\n", text);
}

void prompt_say_place(Debugger *debugger) {
    Subject *subject = &debugger->subject;
    const Event *event = &debugger->pass.event;
    const Place *place = subject->frame;
    const uint32_t *grid = subject->launch->grid;
    if (!place) {
        debug_say(debugger, "The launch of %s is over\n", subject->launch->kernel->original->name);
        subject->announced = ANY_PROGRAM;
        return;
    }
    if (event->kind == EVENT_FINISH) {
        debug_say(debugger, "Program (%u, %u, %u) has finished\n", event->program[0], event->program[1],
                  event->program[2]);
        return;
    }
    if (subject->announced != event->number || subject->announced_call != place->call)
        debug_say(debugger, "%s at %s:%u, program (%u, %u, %u) of (%u, %u, %u)\n", place->call->function,
                  debug_short_name(place->location.file), place->location.line, event->program[0],
                  event->program[1], event->program[2], grid[0], grid[1], grid[2]);
    subject->announced = event->number;
    subject->announced_call = place->call;
    say_statement(debugger, place);
    if (debugger->motion.mode == GO_STEP_OP && event->kind == EVENT_BEFORE_OP)
        say_op(debugger, event->op);
}

void prompt_say_stop(Debugger *debugger) {
    Subject *subject = &debugger->subject;
    if (subject->reason == STOP_CALL)
        debug_say(debugger, "The kernel calls breakpoint()\n");
    else if (subject->reason == STOP_INTERRUPT)
        debug_say(debugger, "\nInterrupted\n");
    EACH (trap, debugger->traps) {
        if (!(*trap)->is_hit)
            continue;
        subject->announced = ANY_PROGRAM;
        if (!(*trap)->wanted.is_watch) {
            debug_say(debugger, "Breakpoint %u, ", (*trap)->number);
            break;
        }
        char text[LONGEST_LINE] = "";
        trap_append_write(text, sizeof text, debugger, *trap);
        debug_say(debugger, "Watchpoint %u: %s\n", (*trap)->number, text);
    }
    prompt_say_place(debugger);
}

void prompt_locals(Debugger *debugger, const char *words) {
    (void)words;
    const VariableNames names = debug_variable_names(debugger);
    EACH (name, names) {
        const Array array = array_named(debugger, whole_text(*name), false);
        array_show_briefly(debugger, *name, &array);
    }
}

void prompt_history(Debugger *debugger, const char *words) {
    const PastValues values = debug_past_values(debugger, words);
    for (uint32_t i = 0; i < values.count; i++) {
        if (i == MOST_HISTORY / 2 && values.count > MOST_HISTORY) {
            debug_say(debugger, "  ... %u more\n", values.count - MOST_HISTORY);
            i = values.count - MOST_HISTORY / 2;
        }
        if (values.items[i].line)
            debug_say(debugger, "  line %u: %s\n", values.items[i].line, values.items[i].text);
        else
            debug_say(debugger, "  argument: %s\n", values.items[i].text);
    }
    const Array array = debug_evaluate(debugger, words);
    array_show_briefly(debugger, words, &array);
}

static const Place *present_frame(Debugger *debugger) {
    if (!debugger->subject.frame)
        COMPLAIN(debugger, "the launch is over; `back` or `program X` goes into it again");
    return debugger->subject.frame;
}

void prompt_list(Debugger *debugger, const char *words) {
    Subject *subject = &debugger->subject;
    const Place *frame = subject->frame ? subject->frame : &subject->places.start;
    const Location *here = &frame->location;
    const uint32_t middle = *words ? debug_read_count(debugger, words) : here->line;
    const uint32_t first = subject->next_listed && !*words
                               ? subject->next_listed
                               : MAX(middle, LISTED_LINES / 2 + 1U) - LISTED_LINES / 2;
    if (!kernel_source(subject->launch->kernel, here->file))
        COMPLAIN(debugger, "the text of %s is neither in the case nor on this machine", here->file);
    uint32_t line = first;
    while (line - first < LISTED_LINES &&
           say_line(debugger, here->file, line, subject->frame && line == here->line ? "->" : ""))
        line++;
    if (line == first)
        COMPLAIN(debugger, "%s has no line %u", debug_short_name(here->file), first);
    subject->next_listed = line;
}

void prompt_backtrace(Debugger *debugger, const char *words) {
    (void)words;
    const Place *frame = present_frame(debugger);
    unsigned number = 0;
    for (const Place *place = debugger->subject.place; place; place = place->call->site) {
        const Location *location = &place->location;
        for (; location->caller; location = location->caller)
            debug_say(debugger, "   #%u inlined at %s:%u\n", number++, location->file, location->line);
        debug_say(debugger, "%s #%u %s at %s:%u\n", place == frame ? "->" : "  ", number++,
                  place->call->function, location->file, location->line);
    }
}

static void choose_frame(Debugger *debugger, const Place *frame, const char *otherwise) {
    if (!frame)
        COMPLAIN(debugger, "this is the %s frame", otherwise);
    debugger->subject.frame = frame;
    debugger->subject.next_listed = 0;
    prompt_say_place(debugger);
}

void prompt_up(Debugger *debugger, const char *words) {
    (void)words;
    choose_frame(debugger, present_frame(debugger)->call->site, "outermost");
}

void prompt_down(Debugger *debugger, const char *words) {
    (void)words;
    const uint32_t depth = present_frame(debugger)->call->depth + 1;
    choose_frame(debugger, place_at_depth(debugger->subject.place, depth), "innermost");
}
