#include "tools/debug/history.h"

#include "tools/observe/snapshot.h"

typedef struct Replay {
    Observer base;
    Debugger *debugger;
    void (*hear)(struct Replay *replay);
    uint64_t end, events;

    const char *memory; /* these are for finding a write */
    Element element;
    LastWrite write;

    uint64_t program; /* and these for recording */
    History history;
    uint64_t *addresses;
} Replay;

static void hear(void *self) {
    Replay *replay = self;
    if (debug_take_interrupt(replay->debugger))
        arena_throw(&replay->base.arena, "command", NULL, "interrupted");
    replay->base.is_done = ++replay->events >= replay->end;
    if (!replay->base.is_done)
        replay->hear(replay);
}

/* What it records lasts as long as the command. */
static void run_again(Replay *replay) {
    static const ObserverKind kind = {.hear = hear, .hears_before_each_op = true};
    const Subject *subject = &replay->debugger->subject;
    Launch *launch = subject->launch;
    Arena *scratch = &replay->debugger->scratch;
    LaunchParams params = subject->params;
    params.print = NULL;
    Snapshot present = {0};
    const bool is_kept = snapshot_take_changes(&present, launch, scratch->diagnostic);
    if (is_kept && observer_start(&replay->base, &kind, launch, subject->plan, scratch->diagnostic)) {
        replay->base.arena.limit = scratch->limit;
        launch_restore(launch);
        observer_run(&replay->base, &params, scratch->diagnostic); /* a kernel's fault ends it as before */
        if (replay->memory)
            replay->write.lane = tensor_load(replay->memory, replay->element);
        snapshot_restore(&present, launch);
    }
    snapshot_free(&present, launch);
    arena_adopt(scratch, &replay->base.arena);
    if (!is_kept || replay->base.has_failed)
        arena_escape(scratch);
}

/* Writes */

static void look_for_element(void *context, MemoryRun run) {
    Replay *replay = context;
    const Event *event = replay->base.event;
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

static void hear_write(Replay *replay) {
    const Event *event = replay->base.event;
    if (event->kind == EVENT_ACCESS && ir_has_trait(event->op, IR_WRITES))
        event_each_run(event, look_for_element, replay);
}

LastWrite history_find_last_write(Debugger *debugger, const char *memory, Element element, uint64_t end) {
    Replay replay = {.debugger = debugger, hear_write, end, .memory = memory, .element = element};
    run_again(&replay);
    return replay.write;
}

/* Values */

static ValueInstance *record_value(Replay *replay, const IrValue *value) {
    Arena *arena = &replay->base.arena;
    ValueInstance *made = NEW(arena, ValueInstance);
    *made = (ValueInstance){value, .previous = replay->history.latest};
    if (value->type->kind == IR_BLOCK) {
        made->stored = event_value(replay->base.event, value);
        made->stored.lanes = arena_copy(arena, made->stored.lanes,
                                        (size_t)varying_lanes(made->stored.varying) * made->stored.bytes);
    }
    return replay->history.latest = replay->history.current[value->id] = made;
}

/* Only the arguments of the kernel are used without having been made. */
static ValueInstance **record_operands(Replay *replay, IrValueList values) {
    ValueInstance **operands = NEW_ARRAY(&replay->base.arena, ValueInstance *, values.count);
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
            run.address + (uint64_t)i * ELEMENTS[replay->base.event->site->block->element].bytes;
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

static void hear_values(Replay *replay) {
    const Event *event = replay->base.event;
    if (event->number != replay->program)
        return;
    if (event->kind == EVENT_BEFORE_OP && !replay->history.latest) {
        record_operands(replay, ir_entry(&plan_function(replay->debugger->subject.plan)->body)->arguments);
    } else if (event->kind == EVENT_ACCESS && event->op->results.count) {
        replay->addresses = NEW_ARRAY(&replay->base.arena, uint64_t, event->site->block->count);
        event_each_run(event, record_run, replay);
    } else if (event->kind == EVENT_AFTER_OP) {
        record_results(replay, event->op);
    } else if (event->kind == EVENT_PASS) {
        record_pass(replay, event);
    }
}

History history_record(Debugger *debugger, uint64_t program, uint64_t end) {
    Replay replay = {.debugger = debugger, hear_values, end, .program = program};
    replay.history.current =
        NEW_ARRAY(&debugger->scratch, ValueInstance *, plan_value_count(debugger->subject.plan));
    run_again(&replay);
    return replay.history;
}
