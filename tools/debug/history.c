#include "tools/debug/history.h"

typedef struct Replay {
    Debugger *debugger;
    void (*hear)(void *replay);
    uint64_t end, events;
    const Event *event;
    bool has_failed;

    const char *memory; /* these are for finding a write */
    Element element;
    LastWrite write;

    uint64_t program; /* and these for recording */
    History history;
    uint64_t *addresses;
} Replay;

/* Running out of memory must not jump out of the interpreter. */
static bool observe_replay(void *context, const Event *event) {
    Replay *replay = context;
    Arena *arena = &replay->debugger->scratch;
    if (++replay->events >= replay->end)
        return false;
    replay->event = event;
    jmp_buf *const escape = arena->escape;
    replay->has_failed = !arena_try(arena, arena->diagnostic, replay->hear, replay);
    arena->escape = escape;
    if (!replay->has_failed && prompt_take_interrupt())
        replay->has_failed = !diagnostic_reject(arena->diagnostic, "command", "interrupted");
    return !replay->has_failed;
}

static void run_again(Replay *replay) {
    Debugger *debugger = replay->debugger;
    Launch *launch = debugger->subject.launch;
    Arena *arena = &debugger->scratch;
    char **present = NEW_ARRAY(arena, char *, launch->buffer_count);
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        const Buffer *buffer = &launch->buffers[i];
        if (buffer->bytes && memcmp(buffer->start, launch->buffer_info[i].before, buffer->bytes) != 0)
            present[i] = arena_copy(arena, buffer->start, buffer->bytes);
    }
    LaunchParams params = debugger->subject.params;
    params.print = NULL;
    params.observe = observe_replay;
    params.observer = replay;
    Outcome outcome;
    launch_restore(launch);
    plan_launch(debugger->subject.plan, &params, &outcome);
    if (replay->memory)
        replay->write.lane = tensor_load(replay->memory, replay->element);
    launch_restore(launch);
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        if (present[i])
            memcpy(launch->buffers[i].start, present[i], launch->buffers[i].bytes);
    if (replay->has_failed)
        arena_escape(arena);
}

/* Writes */

static void look_for_element(void *context, MemoryRun run) {
    Replay *replay = context;
    const Event *event = replay->event;
    LastWrite *write = &replay->write;
    const uint64_t index =
        ((uintptr_t)replay->memory - run.address) / ELEMENTS[event->site->block->element].bytes;
    if (index >= run.count)
        return;
    if (write->count < MAX_EARLIER_WRITERS)
        memcpy(write->earlier[write->count], event->program, sizeof write->program);
    memcpy(write->program, event->program, sizeof write->program);
    write->count++;
    write->event = replay->events;
    write->number = event->number;
    write->index = run.index + (uint32_t)index;
    write->site = event->site;
}

static void hear_write(void *context) {
    const Event *event = ((Replay *)context)->event;
    if (event->kind == EVENT_ACCESS && ir_has_trait(event->op, IR_WRITES))
        event_each_run(event, look_for_element, context);
}

LastWrite history_find_last_write(Debugger *debugger, const char *memory, Element element, uint64_t end) {
    Replay replay = {debugger, hear_write, end, .memory = memory, .element = element};
    run_again(&replay);
    return replay.write;
}

/* Values */

static ValueInstance *record_value(Replay *replay, const IrValue *value) {
    Arena *arena = &replay->debugger->scratch;
    ValueInstance *made = NEW(arena, ValueInstance);
    *made = (ValueInstance){value, .previous = replay->history.latest};
    if (value->type->kind == IR_BLOCK) {
        made->stored = event_value(replay->event, value);
        made->stored.lanes = arena_copy(arena, made->stored.lanes,
                                        (size_t)varying_lanes(made->stored.varying) * made->stored.bytes);
    }
    return replay->history.latest = replay->history.current[value->id] = made;
}

/* Only the arguments of the kernel are used without having been made. */
static ValueInstance **record_operands(Replay *replay, IrValueList values) {
    ValueInstance **operands = NEW_ARRAY(&replay->debugger->scratch, ValueInstance *, values.count);
    for (uint32_t i = 0; i < values.count; i++) {
        operands[i] = replay->history.current[values.items[i]->id];
        operands[i] = operands[i] ? operands[i] : record_value(replay, values.items[i]);
    }
    return operands;
}

static void record_run(void *context, MemoryRun run) {
    const Replay *replay = context;
    for (uint32_t i = 0; i < run.count; i++)
        replay->addresses[run.index + i] =
            run.address + (uint64_t)i * ELEMENTS[replay->event->site->block->element].bytes;
}

static void record_results(Replay *replay, const IrOp *op) {
    ValueInstance **operands = record_operands(replay, op->operands);
    EACH (result, op->results) {
        ValueInstance *made = record_value(replay, *result);
        made->operands = operands;
        made->addresses = ir_has_trait(op, IR_READS) ? replay->addresses : NULL;
    }
}

static void record_pass(Replay *replay, const Event *event) {
    ValueInstance **passed = record_operands(replay, event->from);
    for (uint32_t i = 0; i < event->to.count; i++) {
        if (event->from.count)
            replay->history.current[event->to.items[i]->id] = passed[i];
        else
            record_value(replay, event->to.items[i]);
    }
}

static void hear_values(void *context) {
    Replay *replay = context;
    const Event *event = replay->event;
    if (event->number != replay->program)
        return;
    if (event->kind == EVENT_BEFORE_OP && !replay->history.latest) {
        record_operands(replay, ir_entry(&plan_function(replay->debugger->subject.plan)->body)->arguments);
    } else if (event->kind == EVENT_ACCESS && event->op->results.count) {
        replay->addresses = NEW_ARRAY(&replay->debugger->scratch, uint64_t, event->site->block->count);
        event_each_run(event, record_run, replay);
    } else if (event->kind == EVENT_AFTER_OP) {
        record_results(replay, event->op);
    } else if (event->kind == EVENT_PASS) {
        record_pass(replay, event);
    }
}

History history_record(Debugger *debugger, uint64_t program, uint64_t end) {
    Replay replay = {debugger, hear_values, end, .program = program};
    replay.history.current =
        NEW_ARRAY(&debugger->scratch, ValueInstance *, plan_value_count(debugger->subject.plan));
    run_again(&replay);
    return replay.history;
}
