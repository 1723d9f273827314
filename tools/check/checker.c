/* Takes each event to the checks that care, and keeps their findings. */
#include "session/coverage.h"
#include "tools/check/rerun.h"

#include <stdlib.h>

static Diagnostic *start(Checker *checker, Severity severity, const char *kind, const IrOp *other) {
    const Event *event = checker->base.event;
    checker->base.is_done |= checker->trial != NULL;
    if (checker->program->has_failed_assert || checker->trial)
        return NULL;
    EACH (item, checker->findings) {
        Finding *known = *item;
        if (known->op == event->op && known->diagnostic.severity == severity &&
            same_text(known->diagnostic.kind, kind) && (known->other == other || !known->is_ignored)) {
            known->count++;
            return NULL;
        }
    }
    Finding *finding = NEW(&checker->base.arena, Finding);
    *finding = (Finding){event->op, other, 1,
                         .diagnostic = {severity, kind, event->op->location, .in_program = true}};
    memcpy(finding->diagnostic.program, event->program, sizeof finding->diagnostic.program);
    PUSH(&checker->base.arena, checker->findings, finding);
    return &finding->diagnostic;
}

Diagnostic *checker_start_warning(Checker *checker, const char *kind) {
    return start(checker, SEVERITY_WARNING, kind, NULL);
}
Diagnostic *checker_start_finding(Checker *checker, const char *kind) {
    return start(checker, SEVERITY_FAULT, kind, NULL);
}
Diagnostic *checker_start_conflict(Checker *checker, const char *kind, const IrOp *other) {
    return start(checker, SEVERITY_FAULT, kind, other);
}

static void add_variables(const Checker *checker, Diagnostic *finding, uint32_t index) {
    IrElement named[IR_MAX_NAMED_INPUTS];
    char line[400] = "";
    for (uint32_t i = 0, count = ir_named_inputs(checker->base.event->op, index, named); i < count; i++) {
        text_append(line, sizeof line, "%s%s = ", i ? ", " : "", named[i].value->variable);
        tensor_append_lane(line, sizeof line, named[i].value->type->element, false,
                           event_lane(checker->base.event, named[i].value, named[i].index));
    }
    if (*line)
        diagnostic_add_detail(finding, "%s", line);
}

void checker_finish_finding(Checker *checker, uint32_t index) {
    Finding *finding = LAST(checker->findings);
    if (checker->base.event->kind != EVENT_PASS)
        add_variables(checker, &finding->diagnostic, index);
    finding->is_ignored =
        finding_is_ignored(checker->base.launch->session, checker->base.launch->kernel, &finding->diagnostic);
    if (checker->handler && !finding->is_ignored)
        checker->handler(checker->context, checker->base.event, &finding->diagnostic);
}

void checker_append_lane_name(char *text, size_t size, const IrType *type, uint32_t index) {
    text_append(text, size, "%s", type->rank ? "lane " : "it");
    varying_append_index(text, size, type, index);
}

void checker_append_program_name(char *text, size_t size, const Launch *launch, uint64_t number) {
    uint32_t program[3];
    grid_program(launch->grid, number, program);
    text_append(text, size, "program (%u, %u, %u)", program[0], program[1], program[2]);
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
    const Event *event = checker->base.event;
    Diagnostic *finding = checker_start_finding(checker, event->fault->kind);
    if (finding) {
        *finding = *event->fault;
        finding->severity = SEVERITY_FAULT;
        if (event->kind == EVENT_ACCESS)
            checker_reword_fault(checker, finding);
        checker_finish_finding(checker, event->fault_index);
    }
    checker->program->has_failed_assert |=
        event->op->code == IR_ASSERT &&
        !finding_is_ignored(checker->base.launch->session, checker->base.launch->kernel, event->fault);
}

static void follow_loaded(Checker *checker, const int32_t *mask) {
    const IrOp *op = checker->base.event->op;
    if (op->results.count)
        shadows_clear(&checker->program->taints, ir_result(op));
    taint_unwritten(checker);
    if (op->results.count && mask)
        taint_masked_off(checker, mask);
    if (op->results.count && checker->has_padding)
        taint_loaded_through_padding(checker, mask);
    checker_note_poll(checker);
}

static bool is_constant(const IrValue *value) {
    const IrOp *op = value->definition;
    return op && (op->code == IR_CONSTANT || (ir_family(op) == IR_MOVE && is_constant(ir_operand(op, 0))));
}

bool checker_is_news_of_mask(const Checker *checker, const Event *event) {
    const unsigned mark = checker->base.launch->kernel->marks[event->op->mark];
    return event->site->mask && !(mark & COVERAGE_MASK_WAS_FALSE) && !is_constant(event->site->mask) &&
           (!mark || !event_is_unmasked(event));
}

static void mark_mask(const Checker *checker, const int32_t *mask) {
    const AccessSite *site = checker->base.event->site;
    _Atomic uint8_t *mark = &checker->base.launch->kernel->marks[site->op->mark];
    if (!checker_is_news_of_mask(checker, checker->base.event))
        return;
    int32_t all = -1;
    for (uint32_t i = 0; mask && i < site->block->count; i++)
        all &= mask[i];
    if (!all || !*mark)
        *mark |= COVERAGE_MASK_RAN | (all ? 0 : COVERAGE_MASK_WAS_FALSE);
}

static void check_access(Checker *checker) {
    const Event *event = checker->base.event;
    const int32_t *mask = observer_mask(&checker->base);
    mark_mask(checker, mask);
    /* Where an address is spoilt, that is the cause, and whatever it then hits is not. */
    if (!check_taints_of_access(checker, mask)) {
        if (event->fault)
            report_fault(checker);
        else
            check_placement(checker, mask);
        if (checker->screen)
            screen_access(checker, mask);
        else
            check_conflicts(checker);
        check_atomic_sum(checker);
        if (checker->checks_strides)
            check_strides(checker);
        if (checker->checks_precision)
            check_precision(checker);
    }
    if (checker->reads)
        checker_note_reads(checker);
    if (ir_has_trait(event->op, IR_READS))
        follow_loaded(checker, mask);
    if (ir_operand(event->op, 0)->type->kind == IR_BLOCK_POINTER && !event->fault)
        check_block_pointer(checker, mask);
}

/* To move or combine what they loaded, the threads of a program wait for each other's loads. A reshape
 * leaves every element in its lane. */
static bool exchanges_loaded_lanes(const Checker *checker, const IrOp *op) {
    return ir_has_trait(op, IR_CROSSES_LANES) && checker->use_flags[ir_result(op)->id] & IS_LOADED;
}

static void after_op(Checker *checker) {
    const IrOp *op = checker->base.event->op;
    ProgramClock *actor = &checker->program->actor;
    if (ir_has_trait(op, IR_SYNCHRONIZES) || has_ptx(op, PTX_HAS_BARRIER))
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
    if (checker->checks_precision)
        check_precision(checker);
    if (op->attribute_text || op->code == IR_ASSUME)
        check_hints(checker);
}

static void *create_program(void *self) {
    Checker *checker = self;
    Arena *arena = &checker->base.arena;
    CheckedProgram *program = checker->program = NEW(arena, CheckedProgram);
    program->taints = shadows_create(&checker->base, sizeof(Taint));
    program->tags = NEW_ARRAY(arena, ValueTags, plan_value_count(checker->base.plan));
    checker_seed_provenance(checker);
    PUSH(arena, checker->programs, program);
    return program;
}

static void pass_values(Checker *checker) {
    const Event *event = checker->base.event;
    ValueTags *tags = checker->program->tags,
              *passed = observer_scratch(&checker->base, event->from.count * sizeof *tags / sizeof(int64_t));
    for (uint32_t i = 0; i < event->from.count; i++)
        passed[i] = tags[event->from.items[i]->id];
    for (uint32_t i = 0; i < event->from.count; i++)
        tags[event->to.items[i]->id] = passed[i];
    shadows_pass(&checker->base, &checker->program->taints);
    if (event->has_arrived && event->op->attributes.count)
        check_hints(checker);
}

static void hear(void *self) {
    Checker *checker = self;
    checker->program = checker->base.program;
    switch (checker->base.event->kind) {
    case EVENT_START:
        checker->program->has_failed_assert = false;
        checker->program->block_store = NULL;
        checker_start_clock(checker);
        break;
    case EVENT_BEFORE_OP: check_taints_of_branch(checker); break;
    case EVENT_ACCESS: check_access(checker); break;
    case EVENT_AFTER_OP: after_op(checker); break;
    case EVENT_FAULT: report_fault(checker); break;
    case EVENT_PASS: pass_values(checker); break;
    case EVENT_FINISH: checker->program->poll = NULL; break;
    }
}

static void prepare(void *self) {
    Checker *checker = self;
    const Launch *launch = checker->base.launch;
    checker_find_use_flags(checker);
    checker->checks_precision = finding_kind_is_on(launch->session, "narrowing");
    checker->checks_atomic_order = finding_kind_is_on(launch->session, "atomic-order");
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
        checker->is_on[cause] = finding_kind_is_on(launch->session, TAINT_CAUSES[cause].finding);
    checker->holds_any_bits = NEW_ARRAY(&checker->base.arena, int8_t, launch->buffer_count);
    checker->small_has_filler = NEW_ARRAY(&checker->base.arena, int8_t, launch->buffer_count);
    checker->tensors = NEW_ARRAY(&checker->base.arena, Tensor, launch->argument_count);
    for (uint32_t i = 0; i < launch->argument_count; i++)
        if (is_tensor_type(launch_type(launch, i)))
            checker->tensors[i] = launch_tensor(launch, i);
    checker->has_partial_view = checker_find_partial_views(checker);
    checker->checks_strides = checker_suspects_strides(checker);
    checker->conflicts = checker_plan_conflicts(checker);
    checker->reads = checker_plan_reads(checker);
}

static void explain(void *self, Diagnostic *fault) {
    if (same_text(fault->kind, "deadlock"))
        checker_explain_deadlock(self, fault);
}

Checker *checker_create(Launch *launch, const Plan *plan, FindingHandler *handler, void *context,
                        Diagnostic *error) {
    static const ObserverKind kind = {prepare, create_program, hear, explain};
    Checker *checker = malloc(sizeof *checker);
    if (!checker) {
        out_of_memory(error);
        return NULL;
    }
    *checker = (Checker){.handler = handler, .context = context};
    if (observer_start(&checker->base, &kind, launch, plan, error))
        return checker;
    checker_free(checker);
    return NULL;
}

Observer *checker_observer(Checker *checker) { return &checker->base; }

/* A kernel that takes a strided tensor for a contiguous one also writes between its rows, but never gets to
 * its end. */
static void settle_padded(const Checker *checker, Finding *finding) {
    const Tensor *tensor = finding->padded;
    if (tensor && tensor->count &&
        !checker_has_written(checker, tensor->buffer, tensor_byte(tensor, tensor->count - 1)))
        finding->diagnostic.severity = SEVERITY_FAULT;
}

/* An error at an op says all that a warning of its kind there would. */
static bool is_outweighed(const Checker *checker, const Finding *warning) {
    EACH (item, checker->findings)
        if (warning->diagnostic.severity < (*item)->diagnostic.severity && (*item)->op == warning->op &&
            !(*item)->is_ignored && same_text((*item)->diagnostic.kind, warning->diagnostic.kind))
            return true;
    return false;
}

void checker_conclude(Checker *checker, bool were_shown) {
    const Launch *launch = checker->base.launch;
    EACH (item, checker->findings) {
        Finding *finding = *item;
        settle_padded(checker, finding);
        if (finding->is_ignored || is_outweighed(checker, finding))
            continue;
        if (finding->count > 1)
            diagnostic_add_detail(&finding->diagnostic, "this happens %llu times in the launch",
                                  (unsigned long long)finding->count);
        if (were_shown)
            session_keep(launch->session, launch->kernel, &finding->diagnostic, finding->count);
        else
            session_announce(launch->session, launch->kernel, &finding->diagnostic, finding->count);
    }
}

void checker_free(Checker *checker) {
    if (checker)
        observer_release(&checker->base);
    free(checker);
}

static bool has_found_error(const Checker *checker) {
    EACH (finding, checker->findings)
        if ((*finding)->diagnostic.severity == SEVERITY_FAULT && !(*finding)->is_ignored)
            return true;
    return false;
}

static bool run_checked(Launch *launch, const Plan *plan, FindingHandler *handler, void *context,
                        bool *has_errors, Diagnostic *error) {
    LaunchParams params = observer_params(launch);
    const TrialOutcome outcome = trial_run(launch, plan, &params, error);
    if (outcome != TRIAL_UNDECIDED)
        return outcome == TRIAL_CLEAN;
    Checker *checker = checker_create(launch, plan, handler, context, error);
    if (!checker)
        return false;
    bool ok = observer_run(&checker->base, &params, error);
    checker_conclude(checker, false);
    *has_errors = has_found_error(checker);
    if (ok && !*has_errors && checker->reads && !observer_try(&checker->base, check_unread_inputs)) {
        *error = checker->base.error;
        ok = false;
    }
    checker_free(checker);
    return ok;
}

bool check_run(Launch *launch, FindingHandler *handler, void *context, Diagnostic *error) {
    const Plan *plan = observer_plan(launch, false, session_settings(launch->session, launch->kernel), error);
    if (!plan)
        return false;
    check_grid(launch, plan);
    Rerun rerun;
    bool has_errors = false; /* they would explain whatever a second run shows */
    const bool ok = check_open_rerun(&rerun, launch, plan, error) &&
                    run_checked(launch, plan, handler, context, &has_errors, error) &&
                    (has_errors || check_rerun(&rerun, plan, error));
    check_close_rerun(&rerun);
    return ok;
}

bool checker_is_undefined(const Checker *checker, const Event *event, const IrValue *value, uint32_t index) {
    const Taint *taints = shadows_read(&((const CheckedProgram *)*event->state)->taints, value);
    const Source *source = taints && taints[index] & taint_of_kind(TAINT_UNDEFINED)
                               ? source_of(checker, TAINT_UNDEFINED, taints[index])
                               : NULL;
    return source && source->cause != CAUSE_PADDING;
}
