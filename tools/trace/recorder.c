/* Records programs line by line, as far as the page has room.
 *
 * A step is [place, steps left out before it, turn, turns, entries...]. An entry is an access, or a variable
 * and its value. What goes first when room is short: other programs than the key ones, then the turns of a
 * loop between its first and last. */
#include "tools/trace/trace.h"

enum {
    MOST_TURNS = 64,
    MOST_FORCED_STEPS = 4,
    SMALL_BLOCK = 256, /* of integers, which cost next to nothing */
    STEP_BYTES = 16,
    ENTRY_BYTES = 32,
    LANES_PER_BYTE = 24 /* a lane that packs to nothing still takes time, here and in the browser */
};

typedef struct {
    uint64_t turn, turns; /* counted from 1; `turns` is 0 if it is not known */
} OpenLoop;

typedef struct {
    json_t *record, *steps; /* NULL if the program is left out */
    json_t *step;           /* NULL if this one is */
    const CallPlace *place;
    bool is_key, keeps_values;
    Cost spent;
    uint64_t skipped;
    unsigned forced;
    uint32_t loop_depth;
    OpenLoop loops[];
} TracedProgram;

/* Room */

/* Half is for the key programs, and half for all others if there are any. */
static Cost half_of_budget(const Tracer *tracer) { return (Cost){tracer->budget / 4, tracer->budget / 4}; }

static Cost share_of_program(const Tracer *tracer) {
    const Cost half = half_of_budget(tracer);
    const size_t halves = tracer->end_program - tracer->first_program > tracer->keys.count ? 1 : 2;
    return (Cost){halves * half.steps / 4, halves * half.values / MAX(tracer->keys.count, 1U)};
}

static void charge(Tracer *tracer, TracedProgram *program, Cost cost) {
    program->spent.steps += cost.steps;
    program->spent.values += cost.values;
    tracer->spent.steps += program->is_key ? 0 : cost.steps;
    tracer->spent.values += program->is_key ? 0 : cost.values;
}

/* The highest turn, among the open loops, that is neither a first nor a last; or 0. */
static uint64_t latest_middle_turn(const TracedProgram *program) {
    uint64_t latest = 0;
    for (const OpenLoop *loop = program->loops; loop < program->loops + program->loop_depth; loop++)
        if (loop->turn > 1 && loop->turn != loop->turns)
            latest = MAX(latest, loop->turn);
    return latest;
}

static bool has_room_for_step(const Tracer *tracer, const TracedProgram *program) {
    const uint64_t turn = latest_middle_turn(program);
    const size_t share = share_of_program(tracer).steps;
    return turn <= MOST_TURNS && program->spent.steps < (turn ? share / 2 : share);
}

/* A step that has begun may overdraw, though not without end. */
static bool takes_entries(const Tracer *tracer, const TracedProgram *program) {
    return program->step && program->spent.steps < 3 * share_of_program(tracer).steps;
}

static bool has_room_for_block(const Tracer *tracer, const TracedProgram *program, const IrType *type) {
    const size_t share = share_of_program(tracer).values;
    const size_t bytes =
        element_is_float(type->element) ? (size_t)type->count * lane_bytes(type->element) : 0;
    return program->keeps_values &&
           program->spent.values + bytes < (latest_middle_turn(program) ? share / 2 : share);
}

/* Programs and steps */

static bool is_key(const Tracer *tracer, uint64_t number) {
    for (uint32_t i = 0; i < tracer->keys.count; i++)
        if (tracer->keys.numbers[i] == number)
            return true;
    return false;
}

void *tracer_create_program(void *self) {
    Tracer *tracer = self;
    return arena_allocate(&tracer->base.arena, 1,
                          sizeof(TracedProgram) + tracer->most_loops * sizeof(OpenLoop));
}

/* Room is earned as the launch goes on, which spreads the sample over the grid. A quarter is there at once.
 */
static void start_program(Tracer *tracer) {
    const Event *event = tracer->base.event;

    TracedProgram *program = *event->state;
    const double progress = (double)(event->number - tracer->first_program) /
                            (double)(tracer->end_program - tracer->first_program);
    const double earned = 0.25 + 0.75 * progress;
    const Cost half = half_of_budget(tracer);
    *program = (TracedProgram){.is_key = is_key(tracer, event->number)};
    if (!program->is_key && (double)tracer->spent.steps > earned * (double)half.steps)
        return;
    program->keeps_values = program->is_key || (double)tracer->spent.values < earned * (double)half.values;
    json_t *record = json_pack("{sI sb s[]}", "number", (json_int_t)event->number, "keepsValues",
                               program->keeps_values, "steps");
    if (json_array_append_new(tracer->programs, record) != 0)
        arena_throw(&tracer->base.arena, "out-of-memory", NULL, "out of memory");
    program->record = record;
    program->steps = json_object_get(record, "steps");
    charge(tracer, program, (Cost){2 * ENTRY_BYTES});
}

static void open_step(Tracer *tracer, TracedProgram *program) {
    const OpenLoop loop = program->loop_depth ? program->loops[program->loop_depth - 1] : (OpenLoop){0};
    json_t *step = json_pack("[IIII]", (json_int_t)program->place->number, (json_int_t)program->skipped,
                             (json_int_t)loop.turn, (json_int_t)(loop.turns & INT64_MAX));
    program->step = json_array_append_new(program->steps, step) == 0 ? step : NULL;
    program->skipped = 0;
    charge(tracer, program, (Cost){STEP_BYTES});
    tracer->json_bytes += STEP_BYTES + ENTRY_BYTES;
}

static void begin_step(Tracer *tracer, TracedProgram *program, const CallPlace *place) {
    if (!place)
        return;
    program->place = place;
    program->step = NULL;
    if (has_room_for_step(tracer, program))
        open_step(tracer, program);
    else
        program->skipped++;
}

static void finish_program(TracedProgram *program) {
    json_object_set_new(program->record, "leftOut", json_integer((json_int_t)program->skipped));
}

/* Entries */

static void record_value(Tracer *tracer, TracedProgram *program, const TracedVariable *variable) {
    if (!variable || !takes_entries(tracer, program))
        return;
    const IrType *type = variable->value->type;
    const bool is_small = type->kind != IR_BLOCK || type->count == 1 ||
                          (type->count <= SMALL_BLOCK && !element_is_float(type->element));
    const bool is_kept = is_small || has_room_for_block(tracer, program, type);
    const size_t size = tracer->heap->size;
    json_array_append_new(program->step, is_kept ? tracer_pack_value(tracer, variable)
                                                 : json_pack("[I]", (json_int_t)variable->number));
    const size_t bytes =
        tracer->heap->size - size + (is_kept && !is_small ? type->count / LANES_PER_BYTE : 0);
    charge(tracer, program, is_small ? (Cost){ENTRY_BYTES + bytes} : (Cost){ENTRY_BYTES / 2, bytes});
}

static void record_access(Tracer *tracer, TracedProgram *program, const TracedOp *info) {
    const Event *event = tracer->base.event;
    if (!program->step && program->place && event->fault && program->forced++ < MOST_FORCED_STEPS) {
        program->skipped--;
        open_step(tracer, program);
    }
    if (!takes_entries(tracer, program))
        return;
    const size_t size = tracer->heap->size;
    json_array_append_new(program->step, tracer_pack_access(tracer));
    charge(tracer, program,
           (Cost){2 * ENTRY_BYTES + tracer->heap->size - size + event->site->block->count / LANES_PER_BYTE});
    record_value(tracer, program, info->stored);
}

/* Control flow */

static uint64_t turns_of(const Event *event) {
    const IrOp *op = event->op;
    if (op->code != IR_FOR)
        return 0;
    const int64_t start = event_lane(event, ir_operand(op, 0), 0),
                  end = event_lane(event, ir_operand(op, 1), 0),
                  step = event_lane(event, ir_operand(op, 2), 0);
    return start < end && step > 0 ? ((uint64_t)end - (uint64_t)start - 1) / (uint64_t)step + 1 : 0;
}

static void before_op(Tracer *tracer, TracedProgram *program, const TracedOp *info) {
    const IrOp *op = tracer->base.event->op;
    program->loop_depth = info->loop_depth;
    if (ir_has_trait(op, IR_LOOP))
        program->loops[info->loop_depth] = (OpenLoop){0, turns_of(tracer->base.event)};
    if (info->place != program->place)
        begin_step(tracer, program, info->place);
}

/* The first turn shares the step that works out the loop's bounds. */
static void begin_turn(Tracer *tracer, TracedProgram *program, const TracedOp *info) {
    program->loop_depth = info->loop_depth + 1;
    if (++program->loops[info->loop_depth].turn > 1 || info->place != program->place)
        begin_step(tracer, program, info->place);
}

static void arrive(Tracer *tracer, TracedProgram *program, const TracedOp *info) {
    const Event *event = tracer->base.event;
    if (event->op->code == IR_FOR && !event->from.count) {
        begin_turn(tracer, program, info);
    } else if (event->to.items == event->op->results.items) {
        program->loop_depth = info->loop_depth;
        if (!program->step)
            begin_step(tracer, program, info->place);
    }
    EACH (value, event->to)
        record_value(tracer, program, tracer->variable_of[(*value)->id]);
}

static void record(Tracer *tracer, TracedProgram *program, const TracedOp *info) {
    const Event *event = tracer->base.event;
    if (event->kind == EVENT_BEFORE_OP && event->op->code == IR_CONDITION) {
        program->loops[info->loop_depth - 1].turn++;
        program->place = NULL; /* so that a loop of one line has a step for each turn */
    } else if (event->kind == EVENT_BEFORE_OP) {
        before_op(tracer, program, info);
    } else if (event->kind == EVENT_ACCESS) {
        record_access(tracer, program, info);
    } else if (event->kind == EVENT_PASS && event->has_arrived) {
        arrive(tracer, program, info);
    } else if (event->kind == EVENT_AFTER_OP) {
        EACH (result, event->op->results)
            record_value(tracer, program, tracer->variable_of[(*result)->id]);
    }
}

void tracer_hear(void *self) {
    Tracer *tracer = self;
    const Event *event = tracer->base.event;
    TracedProgram *program = *event->state;
    const TracedOp *info = event->op ? tracer_op_info(tracer, event->op) : NULL;
    Line *line = info && info->place ? info->place->line : NULL;
    if (event->kind == EVENT_ACCESS)
        tracer_count_access(tracer, line);
    if (event->kind == EVENT_AFTER_OP && line)
        line->flops += info->flops;
    if (event->kind == EVENT_START)
        start_program(tracer);
    else if (event->kind == EVENT_FINISH && program->record)
        finish_program(program);
    else if (info && program->record)
        record(tracer, program, info);
}
