/* Breakpoints and watchpoints. */
#include "tools/debug/array.h"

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
        if (place->call != latest && same_text(place->call->function, trap->wanted.target)) {
            latest = place->call;
            PUSH(&subject->arena, trap->places, place);
        }
    }
}

/* A line without ops stands for the next one of its function that has some. */
static void aim_at_line(Subject *subject, Trap *trap) {
    const char *file = trap->wanted.target;
    const uint32_t line = trap->wanted.line;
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
    const Array array = debug_evaluate_tensor(debugger, trap->wanted.target);
    const Buffer *buffer = &launch->buffers[launch->arguments[array.argument].buffer];
    const int64_t size = ELEMENTS[array.element].bytes;
    bool *watched = NEW_ARRAY(&debugger->subject.arena, bool, buffer->bytes / (size_t)size + 1);
    if (array_count(&array) > buffer->bytes + IR_MAX_ELEMENTS)
        COMPLAIN(debugger, "`%s` repeats too many elements; watch a slice of it", trap->wanted.target);
    for (uint64_t i = 0, count = array_count(&array); i < count; i++)
        watched[(array.memory - buffer->start) / size + array_place(&array, i)] = true;
    trap->argument = array.argument;
    trap->watched = watched;
}

typedef struct {
    Debugger *debugger;
    Trap *trap;
} TrapWork;

static void aim(void *context) {
    Debugger *debugger = ((TrapWork *)context)->debugger;
    Trap *trap = ((TrapWork *)context)->trap;
    if (trap->wanted.line)
        aim_at_line(&debugger->subject, trap);
    else if (!trap->wanted.is_watch)
        aim_at_function(&debugger->subject, trap);
    else if (debug_tensor_named(debugger->subject.launch, statement_leading_name(trap->wanted.target)) >= 0)
        aim_at_elements(debugger, trap);
}

void trap_aim_all(Debugger *debugger) {
    EACH (trap, debugger->traps)
        if (!debugger->is_detached && !debug_attempt(debugger, aim, &(TrapWork){debugger, *trap}))
            debug_say(debugger, "%s %u does not apply to this launch\n", trap_kind(*trap), (*trap)->number);
}

void trap_end_launch(Debugger *debugger) {
    uint32_t kept = 0;
    EACH (trap, debugger->traps) {
        if ((*trap)->wanted.is_for_launch)
            continue;
        **trap = (Trap){(*trap)->number, (*trap)->wanted};
        debugger->traps.items[kept++] = *trap;
    }
    debugger->traps.count = kept;
}

/* Requests */

static void check_target(Debugger *debugger, const TrapRequest *wanted) {
    const Place *frame = debugger->subject.frame;
    const Text name = statement_leading_name(wanted->target);
    if (!wanted->is_watch && !wanted->line && (!text_length(name) || *name.end))
        COMPLAIN(debugger, "`%s` is not LINE, FILE:LINE or FUNCTION", wanted->target);
    if (wanted->is_watch && !text_length(name))
        COMPLAIN(debugger, "`watch` wants elements of a tensor, as in `watch out[3, 17]`");
    if (wanted->is_watch && frame && places_find_variable(frame->variables, name) &&
        debug_tensor_named(debugger->subject.launch, name) < 0)
        COMPLAIN(
            debugger,
            "`watch` is for the kernel's tensor arguments; for a variable, use `break LINE if CONDITION`");
}

const Trap *trap_add(Debugger *debugger, TrapRequest wanted) {
    Subject *subject = &debugger->subject;
    Arena *arena = wanted.is_for_launch ? &subject->arena : &debugger->arena;
    check_target(debugger, &wanted);
    if (!*wanted.target)
        wanted.target = (subject->frame ? subject->frame : &subject->places.start)->location.file;
    wanted.target = arena_format(arena, "%s", wanted.target);
    wanted.condition = wanted.condition ? arena_format(arena, "%s", wanted.condition) : NULL;
    Trap *trap = arena_copy(arena, &(Trap){.wanted = wanted}, sizeof(Trap));
    aim(&(TrapWork){debugger, trap});
    if (subject->launch->is_from_file && !trap->places.count && !trap->watched)
        COMPLAIN(debugger, "`%s` has no %s `%s%s`", subject->launch->kernel->original->name,
                 wanted.is_watch ? "tensor" : "code at", wanted.target,
                 wanted.line ? arena_format(&debugger->scratch, ":%u", wanted.line) : "");
    trap->number = ++debugger->traps_made;
    PUSH(&debugger->arena, debugger->traps, trap);
    return trap;
}

void trap_delete(Debugger *debugger, uint32_t number) {
    uint32_t kept = 0;
    EACH (trap, debugger->traps)
        if ((*trap)->number != number)
            debugger->traps.items[kept++] = *trap;
    if (kept == debugger->traps.count)
        COMPLAIN(debugger, "there is no breakpoint or watchpoint %u", number);
    debugger->traps.count = kept;
}

/* Hits */

static void test_condition(void *context) {
    const TrapWork *work = context;
    work->trap->is_hit = debug_condition_holds(work->debugger, work->trap->wanted.condition);
}

/* A condition that cannot be evaluated stops the launch, as in gdb. */
static bool mark_if_hit(Debugger *debugger, Trap *trap, bool is_here, const Place *place) {
    const TrapRequest *wanted = &trap->wanted;
    trap->is_hit = is_here && (!wanted->has_program || memcmp(wanted->program, debugger->pass.event.program,
                                                              sizeof wanted->program) == 0);
    if (trap->is_hit && wanted->condition) {
        debugger->subject.frame = place;
        debug_attempt(debugger, test_condition, &(TrapWork){debugger, trap});
    }
    return trap->is_hit;
}

bool trap_hits_breakpoint(Debugger *debugger, const Place *place) {
    bool is_hit = false;
    EACH (trap, debugger->traps) {
        bool is_here = false;
        EACH (own, (*trap)->places)
            is_here |= same_statement(*own, place);
        is_hit |= mark_if_hit(debugger, *trap, is_here, place);
    }
    return is_hit;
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
                trap->was_unwritten = array_is_unwritten(launch, launch->arguments[trap->argument].buffer,
                                                         buffer->start + trap->byte, size);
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

void trap_append_write(char *text, size_t size, const Debugger *debugger, const Trap *trap) {
    const Launch *launch = debugger->subject.launch;
    const Tensor tensor = launch_tensor(launch, trap->argument);
    tensor_append_element_name(text, size, launch, tensor.buffer, trap->byte, (int)trap->argument);
    text_append(text, size, " was %s", trap->was_unwritten ? "unwritten" : "");
    if (!trap->was_unwritten)
        tensor_append_lane(text, size, tensor.element, tensor.is_unsigned, trap->old_lane);
    text_append(text, size, " and is now ");
    tensor_append_lane(text, size, tensor.element, tensor.is_unsigned,
                       tensor_load(launch->buffers[tensor.buffer].start + trap->byte, tensor.element));
    if (trap->written > 1)
        text_append(text, size, ", the first of %llu watched writes", (unsigned long long)trap->written);
}

bool trap_hits_watchpoint(Debugger *debugger, const Place *place) {
    const bool writes = ir_has_trait(debugger->pass.event.op, IR_WRITES);
    bool is_hit = false;
    EACH (trap, debugger->traps)
        is_hit |= mark_if_hit(debugger, *trap, writes && (*trap)->written, place);
    return is_hit;
}
