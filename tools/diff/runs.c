/* Runs a launch under the observer. Each thread has a Reference of its own. They share only the bounds of
 * memory, where programs do not meet. */
#include "tools/diff/bounds.h"

#include <stdlib.h>

/* The same on any machine, as a sample's errors depend on the parts. */
enum { PARTS = 32 };

static bool multiplies_fp8(const IrOp *op) {
    const Element element = op->code == IR_DOT ? ir_operand(op, 0)->type->element : ELEMENT_I1;
    return element_is_float(element) && ELEMENTS[element].bits == 8;
}

/* Hopper adds fp8 products so coarsely that a bound on it would hide most bugs. Its model is exact instead.
 */
static const Plan *plan_reference(const Session *session, Kernel *kernel, const char *executor,
                                  Diagnostic *error) {
    PlanSettings settings = session_settings(session, kernel);
    const IrFunction *function = kernel_function(kernel, false, error);
    if (function && !session->options.has_numerics && settings.target->has_warp_groups &&
        (starts_with(executor, "NVIDIA") || starts_with(executor, "Triton's")) &&
        ir_has_op(&function->body, multiplies_fp8))
        settings.numerics = NUMERICS_HARDWARE;
    settings.has_events = true;
    return function ? kernel_plan(kernel, false, settings, error) : NULL;
}

/* A copy of `model`, ready to observe. */
static Reference *create_reference(const Reference *model, Diagnostic *error) {
    Reference *r = malloc(sizeof *r);
    if (!r) {
        out_of_memory(error);
        return NULL;
    }
    *r = (Reference){.options = &model->base.launch->session->options,
                     .leader = model->leader ? model->leader : r,
                     .variation = model->variation};
    if (observer_start(&r->base, &REFERENCE_OBSERVER, model->base.launch, model->base.plan, error))
        return r;
    reference_free(r);
    return NULL;
}

static void join_helpers(Reference *r) {
    for (const Reference *own = r; own; own = own->next_helper) {
        r->event_count += own == r ? 0 : own->event_count;
        r->longest_program = MAX(r->longest_program, own->longest_program);
        r->has_calmed |= own->has_calmed;
        if (own->unbounded_op &&
            (!r->unbounded_op || ir_result(own->unbounded_op)->id < ir_result(r->unbounded_op)->id))
            r->unbounded_op = own->unbounded_op;
        for (uint32_t i = 0; i < r->base.launch->buffer_count; i++) {
            r->memories[i].bounds = r->memories[i].shared_bounds;
            r->memories[i].is_unstable |= own->memories[i].is_unstable;
            r->memories[i].has_unknown_writes |= own->memories[i].has_unknown_writes;
        }
    }
}

static bool run_in_parts(Reference *r, const LaunchParams *params, unsigned threads, Diagnostic *error) {
    Observer *workers[PARTS] = {&r->base};
    Reference *last = r;
    for (unsigned i = 1; i < threads; i++) {
        last = last->next_helper = create_reference(r, error);
        if (!last)
            return false;
        workers[i] = &last->base;
    }
    const bool ok = observer_run_in_parts(workers, threads, PARTS, params, error);
    join_helpers(r);
    return ok;
}

static bool execute(Reference *r, Diagnostic *error) {
    LaunchParams params = observer_params(r->base.launch);
    const unsigned threads = MIN(observer_threads(r->base.plan, &params), (unsigned)PARTS);
    r->threads = plan_threads(r->base.plan, &params);
    params.print = NULL; /* whoever is judged has printed already */
    if (r->variation.schedule)
        params.yielding_programs = reference_yielding_programs(r->variation.schedule);
    if (threads > 1 || (r->variation.sample && observer_can_run_in_parts(r->base.plan)))
        return run_in_parts(r, &params, threads, error);
    return observer_run(&r->base, &params, error);
}

static bool is_earlier(const Warning *a, const Warning *b) {
    return !b || a->program < b->program || (a->program == b->program && a->time < b->time);
}

/* In the order in which one thread would meet them. */
static void announce_warnings(Reference *r) {
    const Launch *launch = r->base.launch;
    for (;;) {
        Warning *next = NULL;
        for (Reference *own = r; own; own = own->next_helper)
            EACH (warning, own->warnings)
                next = warning->count && is_earlier(warning, next) ? warning : next;
        if (!next)
            return;
        session_announce(launch->session, launch->kernel, &next->first, next->count);
        next->count = 0;
    }
}

static Reference *run_observed(const Reference *model, Launch *launch, Diagnostic *error) {
    launch_restore(launch);
    Reference *r = create_reference(model, error);
    const bool ok = r && execute(r, error);
    if (r && !r->variation.event_limit)
        announce_warnings(r);
    if (!ok)
        reference_free(r);
    return ok ? r : NULL;
}

Reference *reference_run(Session *session, Launch *launch, const char *executor, Diagnostic *error) {
    const Plan *plan = plan_reference(session, launch->kernel, executor, error);
    return plan ? run_observed(&(Reference){{.launch = launch, .plan = plan}}, launch, error) : NULL;
}

/* With errors, a loop that waits for convergence may never end, so they stop once a program has run twice as
 * long as any in the reference. It then has as long again to finish. Each part repeats what programs share.
 */
bool reference_vary(const Reference *reference, Launch *launch, Variation variation, Reference **other,
                    Diagnostic *error) {
    const uint64_t shared = plan_value_count(reference->base.plan);
    variation.calm_after = 2 * reference->longest_program + shared;
    variation.event_limit = 2 * variation.calm_after * launch_programs(launch) + PARTS * shared + 1;
    Diagnostic failure = {0};
    *other =
        run_observed(&(Reference){{.launch = launch, .plan = reference->base.plan}, .variation = variation},
                     launch, &failure);
    const bool is_interrupted = !*other && failure.severity == SEVERITY_INTERRUPTED;
    if (is_interrupted)
        *error = failure;
    return !is_interrupted;
}

bool reference_suits(const Reference *reference, const char *executor) {
    return plan_reference(reference->base.launch->session, reference->base.launch->kernel, executor,
                          &(Diagnostic){0}) == reference->base.plan;
}

void reference_free(Reference *reference) {
    while (reference) {
        Reference *next = reference->next_helper;
        for (uint32_t i = 0; reference->memories && i < reference->base.launch->buffer_count; i++) {
            free(reference->memories[i].shared_bounds);
            free(reference->memories[i].sampled);
        }
        observer_release(&reference->base);
        free(reference);
        reference = next;
    }
}
