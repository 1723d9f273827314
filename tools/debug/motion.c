/* Follows a launch's events, and decides where it stops. */
#include "tools/debug/debugger.h"

#include <omp.h>

#define BREAKPOINT_MESSAGE "tilesim: breakpoint"

static bool is_before(Moment a, Moment b) {
    return a.event != b.event ? a.event < b.event : a.depth < b.depth;
}

static bool is_running(const Debugger *debugger) {
    return !debugger->subject.wants_replay && !debugger->has_quit;
}

bool debug_heeds_traps(const Debugger *debugger) {
    return debugger->motion.mode < GO_TO_PROGRAM && !is_before(debugger->pass.now, debugger->motion.moment) &&
           !debugger->is_detached && is_running(debugger);
}

/* The search has come to where it started, so the launch runs once more, to the last hit. */
static void return_to_last_hit(Debugger *debugger) {
    const Moment hit = debugger->motion.last_hit;
    debugger->motion = (Motion){hit.event ? GO_ON : GO_STEP, 1, ANY_PROGRAM, .moment = hit};
    debugger->subject.wants_replay = true;
}

void debug_stop_at(Debugger *debugger, const Place *place, StopReason reason) {
    Subject *subject = &debugger->subject;
    if (debugger->motion.mode == GO_SEEKING_TRAP) {
        return_to_last_hit(debugger);
        return;
    }
    const double started = omp_get_wtime();
    if (!debugger->pass.program)
        debugger->pass.now = (Moment){debugger->pass.now.event + 1, AT_OP};
    subject->place = subject->frame = place;
    subject->reason = reason;
    subject->next_listed = 0;
    EACH (trap, debugger->traps)
        (*trap)->is_hit &= reason == ((*trap)->wanted.is_watch ? STOP_WATCHPOINT : STOP_BREAKPOINT);
    debugger->is_stopped = true;
    debug_take_commands(debugger);
    if (debugger->is_stopped)
        debug_hand_stop_to_host(debugger);
    if (subject->params.timeout > 0)
        subject->params.timeout += omp_get_wtime() - started;
}

/* Stops */

static bool follows_program(const Debugger *debugger) {
    return debugger->motion.program == ANY_PROGRAM || debugger->motion.program == debugger->pass.event.number;
}

static bool arrives_at_moment(const Debugger *debugger) {
    return debugger->motion.mode >= GO_TO_MOMENT && !is_before(debugger->pass.now, debugger->motion.moment);
}

static bool arrives_at_statement(Debugger *debugger, const Place *place) {
    Motion *motion = &debugger->motion;
    if (motion->mode >= GO_TO_MOMENT || !follows_program(debugger))
        return arrives_at_moment(debugger);
    const Place *own = motion->from ? place_at_depth(motion->from, place->call->depth) : place;
    if (motion->mode == GO_STEP || (motion->mode == GO_NEXT && own && own->call == place->call)) {
        motion->from = place;
        return --motion->count == 0;
    }
    return motion->mode == GO_TO_PROGRAM;
}

static bool arrives_at_op(Debugger *debugger, const Place *place) {
    Motion *motion = &debugger->motion;
    if (motion->mode >= GO_TO_MOMENT || !follows_program(debugger))
        return arrives_at_moment(debugger);
    if (motion->mode == GO_STEP_OP)
        return debugger->pass.now.event > motion->moment.event && --motion->count == 0;
    if (motion->mode != GO_OUT)
        return false;
    const Place *own = place_at_depth(place, motion->from->call->depth);
    return !own || own->call != motion->from->call;
}

static bool is_breakpoint_call(const IrOp *op) {
    return op->code == IR_ASSERT && same_text(ir_text(op, "message"), BREAKPOINT_MESSAGE);
}

static bool is_trapped(Debugger *debugger, bool (*hits)(Debugger *, const Place *), const Place *place) {
    if (debugger->motion.mode == GO_SEEKING_TRAP && !arrives_at_moment(debugger) && is_running(debugger) &&
        hits(debugger, place))
        debugger->motion.last_hit = debugger->pass.now;
    return debug_heeds_traps(debugger) && hits(debugger, place);
}

static void start_statement(Debugger *debugger, const Place *place) {
    Pass *pass = &debugger->pass;
    pass->now.depth = place->call->depth;
    pass->trail[pass->statements++ % TRAIL_LENGTH] = (StopRecord){pass->now, pass->event.number};
    if (is_trapped(debugger, trap_hits_breakpoint, place))
        debug_stop_at(debugger, place, STOP_BREAKPOINT);
    else if (is_running(debugger) && arrives_at_statement(debugger, place))
        debug_stop_at(debugger, place, pass->statements == 1 ? STOP_ENTRY : STOP_STEP);
}

static void before_op(Debugger *debugger, const Place *place) {
    Pass *pass = &debugger->pass;
    const Place *previous = pass->program->place;
    pass->program->place = place;
    pass->last_op = pass->now.event;
    for (uint32_t depth = 0; depth <= place->call->depth; depth++) {
        const Place *own = place_at_depth(place, depth), *earlier = place_at_depth(previous, depth);
        if (!earlier || !same_statement(own, earlier))
            start_statement(debugger, own);
    }
    pass->now.depth = AT_OP;
}

/* A step that has just stopped on its line has done what `breakpoint()` asks. */
static bool has_just_stopped_at(const Debugger *debugger, const Place *place) {
    return debugger->subject.place && same_statement(debugger->subject.place, place) &&
           debugger->pass.now.event <= debugger->motion.moment.event + 2;
}

/* The present event may be a reason to stop within a statement. */
static void look_within(Debugger *debugger, const Place *place) {
    const Event *event = &debugger->pass.event;
    const bool is_heeding = debug_heeds_traps(debugger), is_before_op = event->kind == EVENT_BEFORE_OP;
    if (is_heeding && debugger->pass.has_finding)
        debug_stop_at(debugger, place, STOP_FINDING);
    else if (event->kind == EVENT_AFTER_OP && is_trapped(debugger, trap_hits_watchpoint, place))
        debug_stop_at(debugger, place, STOP_WATCHPOINT);
    else if (is_heeding && is_before_op && is_breakpoint_call(event->op) &&
             !has_just_stopped_at(debugger, place))
        debug_stop_at(debugger, place, STOP_CALL);
    else if (is_before_op ? arrives_at_op(debugger, place) : arrives_at_moment(debugger))
        debug_stop_at(debugger, place, debugger->motion.is_to_fault ? STOP_FINDING : STOP_STEP);
    else if (is_before_op && !debugger->is_detached && debugger->motion.mode < GO_TO_MOMENT &&
             debug_take_interrupt(debugger))
        debug_stop_at(debugger, place, STOP_INTERRUPT);
}

static void finish_program(Debugger *debugger) {
    Motion *motion = &debugger->motion;
    const Place *last = place_at_depth(debugger->pass.program->place, 0);
    const Place *end = debugger->subject.places.end ? debugger->subject.places.end : last;
    if (end && (arrives_at_moment(debugger) || (motion->mode == GO_OUT && follows_program(debugger)))) {
        debug_stop_at(debugger, end, STOP_PROGRAM_END);
    } else if (motion->mode < GO_OUT && follows_program(debugger)) {
        motion->program = ANY_PROGRAM;
        motion->from = NULL;
    }
}

/* Keeping track */

static void note_mask(Pass *pass) {
    const IrValue *result = ir_result(pass->event.op);
    const int32_t *mask = observer_mask(&pass->base);
    shadows_clear(&pass->program->masked, result);
    int32_t *masked = mask ? shadows_open(&pass->base, &pass->program->masked, result) : NULL;
    for (uint32_t i = 0; masked && i < result->type->count; i++)
        masked[i] = ~mask[i];
}

static void *create_program(void *self) {
    Pass *pass = self;
    ProgramState *program = NEW(&pass->base.arena, ProgramState);
    program->masked = shadows_create(&pass->base, sizeof(int32_t));
    return program;
}

static void note_access(Debugger *debugger) {
    if (debugger->pass.event.op->results.count)
        note_mask(&debugger->pass);
    if (ir_has_trait(debugger->pass.event.op, IR_WRITES))
        trap_note_writes(debugger);
}

static void tell_checker(Pass *pass) {
    Observer *checker = checker_observer(pass->checker);
    if (observer_hear(checker, &pass->event))
        return;
    pass->base.error = checker->error;
    arena_escape(&pass->base.arena);
}

static void follow(Debugger *debugger, const Event *event) {
    Pass *pass = &debugger->pass;
    pass->now = (Moment){pass->now.event + 1, AT_OP};
    pass->program = pass->base.program;
    if (event->kind == EVENT_START) {
        pass->program->place = NULL;
        pass->programs_started = event->number + 1;
    }
    pass->event = *event;
    pass->event.state = &pass->program->checker_state;
    pass->has_finding = false;
    const Place *place = event->op ? place_of(&debugger->subject.places, event->op) : NULL;
    if (place && event->kind == EVENT_BEFORE_OP)
        before_op(debugger, place);
    else if (place && event->kind == EVENT_PASS && !event->from.count)
        pass->program->place = place; /* each turn of a loop starts its statements anew */
    else if (event->kind == EVENT_ACCESS)
        note_access(debugger);
    if (!is_running(debugger))
        return;
    tell_checker(pass);
    debugger->subject.furthest = MAX(debugger->subject.furthest, pass->now.event);
    if (place)
        look_within(debugger, place);
    else if (event->kind == EVENT_FINISH)
        finish_program(debugger);
}

static void hear(void *self) {
    Pass *pass = self;
    if (is_running(pass->debugger))
        follow(pass->debugger, pass->base.event);
    pass->base.is_done = !is_running(pass->debugger);
}

static void explain(void *self, Diagnostic *fault) {
    Observer *checker = checker_observer(((Pass *)self)->checker);
    checker->kind->explain(checker, fault);
}

const ObserverKind DEBUG_OBSERVER = {NULL, create_program, hear, explain, .hears_before_each_op = true};

/* Requests */

void debug_go(Debugger *debugger, StepMode mode, uint32_t count) {
    const Pass *pass = &debugger->pass;
    const bool is_within_program = pass->program && pass->event.kind != EVENT_FINISH;
    debugger->motion = (Motion){mode, count, is_within_program ? pass->event.number : ANY_PROGRAM,
                                is_within_program ? debugger->subject.frame : NULL, pass->now};
    if (mode == GO_OUT && !is_within_program)
        debugger->motion.mode = GO_TO_END;
    debugger->is_stopped = false;
}

void debug_detach(Debugger *debugger) {
    debugger->is_detached = true;
    debug_go(debugger, GO_ON, 1);
}

void debug_quit(Debugger *debugger) {
    debugger->has_quit = true;
    debugger->is_stopped = false;
}

void debug_go_to_moment(Debugger *debugger, Moment moment) {
    debugger->motion = (Motion){GO_TO_MOMENT, .moment = moment};
    debugger->subject.wants_replay = !is_before(debugger->pass.now, moment);
    debugger->is_stopped = false;
}

void debug_go_back_to_trap(Debugger *debugger) {
    debug_go_to_moment(debugger, debugger->pass.now);
    debugger->motion.mode = GO_SEEKING_TRAP;
}

/* The last statement before `now`: of the same program, unless that had none. */
static const StopRecord *stop_before(const Pass *pass, StopRecord now) {
    const StopRecord *latest = NULL;
    for (uint64_t i = pass->statements; i > 0 && pass->statements - i < TRAIL_LENGTH; i--) {
        const StopRecord *record = &pass->trail[(i - 1) % TRAIL_LENGTH];
        if (!is_before(record->moment, now.moment))
            continue;
        if (record->program == now.program)
            return record;
        latest = latest ? latest : record;
    }
    return latest;
}

void debug_go_back(Debugger *debugger, uint32_t count) {
    const Pass *pass = &debugger->pass;
    const StopRecord *target = stop_before(pass, (StopRecord){pass->now, pass->event.number}), *earlier;
    if (!target)
        COMPLAIN(debugger, "this is the start of the launch");
    for (uint32_t i = 1; i < count && (earlier = stop_before(pass, *target)); i++)
        target = earlier;
    debug_go_to_moment(debugger, target->moment);
}

void debug_choose_frame(Debugger *debugger, uint32_t number) {
    const Place *place = debugger->subject.place;
    if (number > place->call->depth)
        COMPLAIN(debugger, "there is no frame %u", number);
    debugger->subject.frame = place_at_depth(place, place->call->depth - number);
}

void debug_go_to_program(Debugger *debugger, const uint32_t program[3]) {
    const LaunchParams *params = &debugger->subject.params;
    const uint32_t *grid = params->grid;
    if (program[0] >= grid[0] || program[1] >= grid[1] || program[2] >= grid[2])
        COMPLAIN(debugger, "the grid is (%u, %u, %u), so it has no program (%u, %u, %u)", grid[0], grid[1],
                 grid[2], program[0], program[1], program[2]);
    const uint64_t number = grid_number(grid, program);
    if (number < params->first_program || number >= params->end_program)
        COMPLAIN(debugger, "--programs leaves that program out");
    debugger->motion = (Motion){GO_TO_PROGRAM, .program = number};
    debugger->subject.wants_replay = !debugger->pass.program || number < debugger->pass.programs_started;
    debugger->is_stopped = false;
}
