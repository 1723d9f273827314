/* Takes each event to the checks that care, and keeps their findings. */
#include "tools/check/checker.h"

#include <stdlib.h>

Diagnostic *checker_start_finding(Checker *checker, const char *kind) {
    return checker_start_conflict(checker, kind, NULL);
}

Diagnostic *checker_start_conflict(Checker *checker, const char *kind, const IrOp *other) {
    const Event *event = checker->event;
    if (checker->program->has_failed_assert)
        return NULL;
    EACH (known, checker->findings) {
        if ((*known)->op == event->op && same_text((*known)->diagnostic.kind, kind) &&
            ((*known)->other == other || !(*known)->is_ignored)) {
            (*known)->count++;
            return NULL;
        }
    }
    Finding *finding = NEW(&checker->arena, Finding);
    *finding = (Finding){event->op, other, 1,
                         .diagnostic = {SEVERITY_FAULT, kind, event->op->location, .in_program = true}};
    memcpy(finding->diagnostic.program, event->program, sizeof finding->diagnostic.program);
    PUSH(&checker->arena, checker->findings, finding);
    return &finding->diagnostic;
}

static void add_variables(const Checker *checker, Diagnostic *finding, uint32_t index) {
    IrElement named[IR_MAX_NAMED_INPUTS];
    char line[400] = "";
    for (uint32_t i = 0, count = ir_named_inputs(checker->event->op, index, named); i < count; i++) {
        text_append(line, sizeof line, "%s%s = ", i ? ", " : "", named[i].value->variable);
        tensor_append_lane(line, sizeof line, named[i].value->type->element, false,
                           event_lane(checker->event, named[i].value, named[i].index));
    }
    if (*line)
        diagnostic_add_detail(finding, "%s", line);
}

void checker_finish_finding(Checker *checker, uint32_t index) {
    Finding *finding = LAST(checker->findings);
    if (checker->event->kind != EVENT_PASS)
        add_variables(checker, &finding->diagnostic, index);
    finding->is_ignored =
        check_finding_is_ignored(checker->session, checker->launch->kernel, &finding->diagnostic);
    if (checker->handler && !finding->is_ignored)
        checker->handler(checker->context, checker->event, &finding->diagnostic);
}

void checker_append_lane_name(char *text, size_t size, const IrType *type, uint32_t index) {
    text_append(text, size, "%s", type->rank ? "lane " : "it");
    ir_append_index(text, size, type, index);
}

void checker_append_program_name(char *text, size_t size, const Launch *launch, uint64_t number) {
    const uint64_t row = number / launch->grid[0];
    text_append(text, size, "program (%u, %u, %u)", (unsigned)(number % launch->grid[0]),
                (unsigned)(row % launch->grid[1]), (unsigned)(row / launch->grid[1]));
}

bool checker_share_a_line(const Location *a, const Location *b) {
    return a && b && a->line == b->line && same_text(a->file, b->file);
}

bool checker_shows_line(const Diagnostic *finding, const Location *location) {
    bool is_shown =
        checker_share_a_line(kernel_users_location(finding->location), kernel_users_location(location));
    for (uint32_t i = 0; i < finding->note_count; i++)
        is_shown |= checker_share_a_line(kernel_users_location(finding->notes[i].location),
                                         kernel_users_location(location));
    return is_shown;
}

static void report_fault(Checker *checker) {
    const Event *event = checker->event;
    Diagnostic *finding = checker_start_finding(checker, event->fault->kind);
    if (finding) {
        *finding = *event->fault;
        finding->severity = SEVERITY_FAULT;
        checker_finish_finding(checker, event->fault_index);
    }
    checker->program->has_failed_assert |=
        event->op->code == IR_ASSERT &&
        !check_finding_is_ignored(checker->session, checker->launch->kernel, event->fault);
}

static void check_access(Checker *checker) {
    const Event *event = checker->event;
    const int32_t *mask = event_mask(event, checker->rooms[ROOMS - 1]);
    /* Where an address is spoilt, that is the cause, and whatever it then hits is not. */
    if (!check_taints_of_access(checker, mask)) {
        if (event->fault)
            report_fault(checker);
        else
            check_placement(checker);
        check_conflicts(checker);
    }
    if (ir_has_trait(event->op, IR_READS)) {
        taint_loaded(checker, mask);
        checker_note_poll(checker);
    }
}

/* To move or combine what they loaded, the threads of a program wait for each other's loads. A reshape
 * leaves every element in its lane. */
static bool exchanges_loaded_lanes(const Checker *checker, const IrOp *op) {
    return ir_has_trait(op, IR_CROSSES_LANES) && checker->use_flags[ir_result(op)->id] & IS_LOADED;
}

static void after_op(Checker *checker) {
    const IrOp *op = checker->event->op;
    ProgramClock *actor = &checker->program->actor;
    if (ir_has_trait(op, IR_SYNCHRONIZES) || has_ptx(op, "bar.sync"))
        ordering_pass_barrier(actor);
    else if (op->results.count && exchanges_loaded_lanes(checker, op))
        ordering_finish_reads(actor);
    else if (op->code == IR_CMPI)
        checker_acquire_by_comparing(checker);
    if (checker->follows_provenance)
        checker_follow_provenance(checker);
    if (op->results.count && !ir_has_trait(op, IR_READS)) {
        taint_spread(checker);
        taint_arithmetic(checker);
    }
    if (op->attribute_text || op->code == IR_ASSUME)
        check_hints(checker);
}

static void start_program(Checker *checker) {
    if (!checker->program) {
        *checker->event->state = checker->program = NEW(&checker->arena, CheckedProgram);
        checker->program->shadows = NEW_ARRAY(&checker->arena, TaintShadow, plan_value_count(checker->plan));
        checker_seed_provenance(checker);
        PUSH(&checker->arena, checker->programs, checker->program);
    }
    checker->program->has_failed_assert = false;
    checker_start_clock(checker);
}

static void dispatch(void *context) {
    Checker *checker = context;
    switch (checker->event->kind) {
    case EVENT_START: start_program(checker); break;
    case EVENT_BEFORE_OP: check_taints_of_branch(checker); break;
    case EVENT_ACCESS: check_access(checker); break;
    case EVENT_AFTER_OP: after_op(checker); break;
    case EVENT_FAULT: report_fault(checker); break;
    case EVENT_PASS:
        taint_pass(checker);
        if (checker->event->has_arrived && checker->event->op->attributes.count)
            check_hints(checker);
        break;
    case EVENT_FINISH: checker->program->poll = NULL; break;
    default: break;
    }
}

bool checker_observe(void *context, const Event *event) {
    Checker *checker = context;
    if (event->kind == EVENT_BEFORE_OP && ir_family(event->op) != IR_CONTROL && event->op->code != IR_ASSERT)
        return true;
    checker->event = event;
    checker->program = *event->state;
    checker->has_failed = !arena_try(&checker->arena, &checker->error, dispatch, checker);
    return !checker->has_failed;
}

static void prepare(void *context) {
    Checker *checker = context;
    const Launch *launch = checker->launch;
    checker_find_use_flags(checker);
    for (size_t i = 0; i < ROOMS; i++)
        checker->rooms[i] = NEW_ARRAY(&checker->arena, uint64_t, checker->most_lanes);
    checker->tensors = NEW_ARRAY(&checker->arena, Tensor, launch->argument_count);
    for (uint32_t i = 0; i < launch->argument_count; i++)
        if (is_tensor_type(launch_type(launch, i)))
            checker->tensors[i] = launch_tensor(launch, i);
    checker->has_partial_view = checker_find_partial_views(checker);
    checker->conflicts = checker_plan_conflicts(checker);
}

Checker *checker_create(const Session *session, const Launch *launch, const Plan *plan,
                        FindingHandler *handler, void *context) {
    Checker *checker = malloc(sizeof *checker);
    if (!checker)
        return NULL;
    *checker = (Checker){.arena.limit = SIZE_MAX / 2,
                         .session = session,
                         .launch = launch,
                         .plan = plan,
                         .cpu = plan_cpu(plan),
                         .handler = handler,
                         .context = context};
    if (arena_try(&checker->arena, &checker->error, prepare, checker))
        return checker;
    checker_free(checker);
    return NULL;
}

int checker_conclude(Checker *checker, Session *session, bool were_shown, Diagnostic *error) {
    int count = 0;
    EACH (item, checker->findings) {
        Finding *finding = *item;
        if (finding->is_ignored)
            continue;
        if (finding->count > 1)
            diagnostic_add_detail(&finding->diagnostic, "this happens %llu times in the launch",
                                  (unsigned long long)finding->count);
        if (were_shown)
            session_keep(session, checker->launch->kernel, &finding->diagnostic, finding->count);
        else
            session_announce(session, checker->launch->kernel, &finding->diagnostic, finding->count);
        session->has_failed = true;
        count++;
    }
    if (checker->has_failed)
        *error = checker->error;
    return checker->has_failed ? -1 : count;
}

void checker_free(Checker *checker) {
    if (checker)
        arena_free(&checker->arena);
    free(checker);
}

bool checker_is_undefined(const Event *event, const IrValue *value, uint32_t index) {
    const TaintShadow *shadow = &((const CheckedProgram *)*event->state)->shadows[value->id];
    return shadow->is_tainted && shadow->elements[index] & taint_of_kind(TAINT_UNDEFINED);
}
