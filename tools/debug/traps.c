/* Breakpoints and watchpoints. */
#include "tools/debug/array.h"

#include "support/number.h"

static const char *kind_of(const Trap *trap) { return trap->is_watch ? "Watchpoint" : "Breakpoint"; }

/* Finding the targets */

static bool names_file(const char *file, const char *given) {
    given += starts_with(given, "./") ? 2 : 0;
    const size_t length = strlen(file), tail = strlen(given);
    return ends_with(file, given) && (length == tail || file[length - tail - 1] == '/');
}

static void aim_at_function(Subject *subject, Trap *trap) {
    const Call *latest = NULL;
    for (uint32_t i = 0; i < subject->places.all.count; i++) {
        const Place *place = subject->places.all.items[i];
        if (place->call != latest && same_text(place->call->function, trap->target)) {
            latest = place->call;
            PUSH(&subject->arena, trap->places, place);
        }
    }
}

/* A line without ops stands for the next one of its function that has some. */
static void aim_at_line(Subject *subject, Trap *trap, const char *file, uint32_t line) {
    uint32_t nearest = UINT32_MAX;
    EACH (item, subject->places.all) {
        const Place *place = *item;
        if (!names_file(place->location.file, file) || place->last_line < line ||
            MIN(place->call->first_line, place->location.line) > line || place->location.line > nearest)
            continue;
        trap->places.count = place->location.line < nearest ? 0 : trap->places.count;
        nearest = place->location.line;
        if (!trap->places.count || !same_statement(LAST(trap->places), place))
            PUSH(&subject->arena, trap->places, place);
    }
}

static void aim_at_elements(Debugger *debugger, Trap *trap) {
    const Launch *launch = debugger->subject.launch;
    const Array array = debug_evaluate_tensor(debugger, trap->target);
    const Buffer *buffer = &launch->buffers[launch->arguments[array.argument].buffer];
    const int64_t size = ELEMENTS[array.element].bytes;
    bool *watched = NEW_ARRAY(&debugger->subject.arena, bool, buffer->bytes / (size_t)size + 1);
    if (array_count(&array) > buffer->bytes + IR_MAX_ELEMENTS)
        COMPLAIN(debugger, "`%s` repeats too many elements; watch a slice of it", trap->target);
    for (uint64_t i = 0, count = array_count(&array); i < count; i++)
        watched[(array.memory - buffer->start) / size + array_place(&array, i)] = true;
    trap->argument = array.argument;
    trap->watched = watched;
}

static void aim(Debugger *debugger, Trap *trap) {
    const char *colon = strrchr(trap->target, ':');
    if (trap->is_watch &&
        debug_tensor_named(debugger->subject.launch, statement_leading_name(trap->target)) >= 0)
        aim_at_elements(debugger, trap);
    else if (!trap->is_watch && colon)
        aim_at_line(&debugger->subject, trap,
                    arena_text(&debugger->scratch, trap->target, (size_t)(colon - trap->target)),
                    debug_read_count(debugger, colon + 1));
    else if (!trap->is_watch)
        aim_at_function(&debugger->subject, trap);
}

static Trap **find_trap(Debugger *debugger, const char *words) {
    const uint32_t number = debug_read_count(debugger, words);
    EACH (trap, debugger->traps)
        if ((*trap)->number == number)
            return trap;
    COMPLAIN(debugger, "there is no breakpoint or watchpoint %u", number);
}

static void aim_numbered(Debugger *debugger, const char *words) {
    aim(debugger, *find_trap(debugger, words));
}

void trap_aim_all(Debugger *debugger) {
    EACH (item, debugger->traps) {
        Trap *trap = *item;
        char number[16];
        memset(&trap->places, 0, sizeof trap->places);
        trap->watched = NULL;
        trap->written = 0;
        snprintf(number, sizeof number, "%u", trap->number);
        if (!debugger->is_detached && !debug_attempt_command(debugger, aim_numbered, number))
            debug_say(debugger, "%s %u does not apply to this launch\n", kind_of(trap), trap->number);
    }
}

/* Commands */

static const char *keep_trimmed(Debugger *debugger, const char *start, const char *end) {
    while (end > start && end[-1] == ' ')
        end--;
    return arena_text(&debugger->arena, start, (size_t)(end - start));
}

/* TARGET [program X,Y,Z] [if CONDITION] */
static Trap *read_trap(Debugger *debugger, const char *words) {
    Trap *trap = NEW(&debugger->arena, Trap);
    const char *condition = strstr(words, " if "), *end = condition ? condition : words + strlen(words);
    const char *program = strstr(words, " program ");
    trap->has_program = program && program < end;
    trap->target = keep_trimmed(debugger, words, trap->has_program ? program : end);
    trap->clauses = keep_trimmed(debugger, words + strlen(trap->target), words + strlen(words));
    trap->condition =
        condition ? keep_trimmed(debugger, skip_blanks(condition + 4), words + strlen(words)) : NULL;
    if (trap->has_program &&
        debug_read_program(debugger, skip_blanks(program + strlen(" program ")), trap->program) < end)
        COMPLAIN(debugger, "only `if CONDITION` may follow the program");
    return trap;
}

static void say_trap(const Debugger *debugger, const Trap *trap) {
    const Location *found = trap->places.count ? &trap->places.items[0]->location : NULL;
    if (found)
        debug_say(debugger, "Breakpoint %u at %s:%u%s\n", trap->number, debug_short_name(found->file),
                  found->line, trap->clauses);
    else
        debug_say(debugger, "%s %u %s %s%s%s\n", kind_of(trap), trap->number, trap->is_watch ? "on" : "at",
                  trap->target, trap->clauses, trap->watched ? "" : ", waiting for a launch that has it");
}

static void list_traps(const Debugger *debugger) {
    EACH (trap, debugger->traps)
        say_trap(debugger, *trap);
    if (!debugger->traps.count)
        debug_say(debugger, "No breakpoints or watchpoints\n");
}

static void add_trap(Debugger *debugger, Trap *trap) {
    const Launch *launch = debugger->subject.launch;
    aim(debugger, trap);
    if (launch->is_from_file && !trap->places.count && !trap->watched)
        COMPLAIN(debugger, "`%s` has no %s `%s`", launch->kernel->original->name,
                 trap->is_watch ? "tensor" : "code at", trap->target);
    trap->number = ++debugger->traps_made;
    PUSH(&debugger->arena, debugger->traps, trap);
    say_trap(debugger, trap);
}

void trap_add_breakpoint(Debugger *debugger, const char *words) {
    const Subject *subject = &debugger->subject;
    if (!*words) {
        list_traps(debugger);
        return;
    }
    Trap *trap = read_trap(debugger, words);
    const Place *here = subject->frame ? subject->frame : &subject->places.start;
    int64_t line;
    if (number_read_integer(trap->target, 32, &line))
        trap->target = arena_format(&debugger->arena, "%s:%s", here->location.file, trap->target);
    else if (!strchr(trap->target, ':') && *statement_leading_name(trap->target).end)
        COMPLAIN(debugger, "`%s` is not LINE, FILE:LINE or FUNCTION", trap->target);
    add_trap(debugger, trap);
}

void trap_add_watchpoint(Debugger *debugger, const char *words) {
    const Place *frame = debugger->subject.frame;
    const Text name = statement_leading_name(words);
    if (!text_length(name))
        COMPLAIN(debugger, "`watch` wants elements of a tensor, as in `watch out[3, 17]`");
    if (frame && places_find_variable(frame->variables, name) &&
        debug_tensor_named(debugger->subject.launch, name) < 0)
        COMPLAIN(
            debugger,
            "`watch` is for the kernel's tensor arguments; for a variable, use `break LINE if CONDITION`");
    Trap *trap = read_trap(debugger, words);
    trap->is_watch = true;
    add_trap(debugger, trap);
}

void trap_delete(Debugger *debugger, const char *words) {
    if (!*words) {
        debugger->traps.count = 0;
        return;
    }
    for (Trap **trap = find_trap(debugger, words); trap < &LAST(debugger->traps); trap++)
        trap[0] = trap[1];
    debugger->traps.count--;
}

/* Hits */

static void test_condition(Debugger *debugger, const char *words) {
    debugger->is_condition_true = debug_condition_holds(debugger, words);
}

/* A condition that cannot be evaluated stops the launch, as in gdb. */
static bool applies(Debugger *debugger, const Trap *trap, const Place *place) {
    if (trap->has_program && memcmp(trap->program, debugger->pass.event.program, sizeof trap->program) != 0)
        return false;
    debugger->subject.frame = place;
    return !trap->condition || !debug_attempt_command(debugger, test_condition, trap->condition) ||
           debugger->is_condition_true;
}

bool trap_hits_breakpoint(Debugger *debugger, const Place *place) {
    EACH (trap, debugger->traps) {
        bool is_here = false;
        EACH (own, (*trap)->places)
            is_here |= same_statement(*own, place);
        if (is_here && applies(debugger, *trap, place)) {
            debug_say(debugger, "Breakpoint %u, ", (*trap)->number);
            debugger->subject.announced = ANY_PROGRAM;
            return true;
        }
    }
    return false;
}

static void note_run(void *context, MemoryRun run) {
    const Debugger *debugger = context;
    const Launch *launch = debugger->subject.launch;
    const size_t run_bytes = (size_t)run.count * ELEMENTS[debugger->pass.event.site->block->element].bytes;
    EACH (item, debugger->traps) {
        Trap *trap = *item;
        if (!trap->watched)
            continue;
        const Buffer *buffer = &launch->buffers[launch->arguments[trap->argument].buffer];
        const Element element = tensor_element(launch_type(launch, trap->argument));
        const size_t size = ELEMENTS[element].bytes, start = run.address - (uintptr_t)buffer->start;
        for (size_t i = start / size;
             start < buffer->bytes && i < buffer->bytes / size && i * size < start + run_bytes; i++) {
            if (trap->watched[i] && !trap->written++) {
                trap->byte = i * size;
                trap->old_lane = tensor_load(buffer->start + trap->byte, element);
            }
        }
    }
}

void trap_note_writes(Debugger *debugger) {
    bool is_watching = false;
    EACH (trap, debugger->traps) {
        (*trap)->written = 0;
        is_watching |= (*trap)->watched != NULL;
    }
    if (is_watching)
        event_each_run(&debugger->pass.event, note_run, debugger);
}

static void say_write(const Debugger *debugger, const Trap *trap) {
    const Launch *launch = debugger->subject.launch;
    const Tensor tensor = launch_tensor(launch, trap->argument);
    char text[512] = "";
    tensor_append_element_name(text, sizeof text, launch, tensor.buffer, trap->byte, (int)trap->argument);
    text_append(text, sizeof text, " was ");
    tensor_append_lane(text, sizeof text, tensor.element, tensor.is_unsigned, trap->old_lane);
    text_append(text, sizeof text, " and is now ");
    tensor_append_lane(text, sizeof text, tensor.element, tensor.is_unsigned,
                       tensor_load(launch->buffers[tensor.buffer].start + trap->byte, tensor.element));
    if (trap->written > 1)
        text_append(text, sizeof text, ", the first of %llu watched writes",
                    (unsigned long long)trap->written);
    debug_say(debugger, "Watchpoint %u: %s\n", trap->number, text);
}

bool trap_hits_watchpoint(Debugger *debugger, const Place *place) {
    bool is_hit = false;
    EACH (trap, debugger->traps) {
        if (ir_has_trait(debugger->pass.event.op, IR_WRITES) && (*trap)->written &&
            applies(debugger, *trap, place)) {
            say_write(debugger, *trap);
            debugger->subject.announced = ANY_PROGRAM;
            is_hit = true;
        }
    }
    return is_hit;
}
