/* Runs a launch under the observer. An observer has one thread, so the grid is cut into parts and each thread
 * has a Reference of its own. They share only the bounds of memory, where programs do not meet. */
#include "tools/diff/bounds.h"

#include <omp.h>
#include <stdlib.h>

/* The same on any machine, as a sample's errors depend on the parts. */
enum { PARTS = 32 };

typedef struct {
    Reference *leader;
    LaunchParams params;
    uint32_t parts;
    atomic_uint next_part;
    atomic_bool was_interrupted;
    uint32_t failed_part;
    Diagnostic *error; /* of that part */
} ReferenceTeam;

static bool multiplies_fp8(const IrOp *op) {
    const Element element = op->code == IR_DOT ? ir_operand(op, 0)->type->element : ELEMENT_I1;
    return element_is_float(element) && ELEMENTS[element].bits == 8;
}

static bool may_wait(const IrOp *op) { return op->code == IR_WHILE; }

/* Hopper adds fp8 products so coarsely that a bound on it would hide most bugs. Its model is exact instead.
 */
static const Plan *plan_reference(const Session *session, Kernel *kernel, const char *executor,
                                  Diagnostic *error) {
    PlanSettings settings = session_settings(session, kernel);
    const IrFunction *function = kernel_function(kernel, false, error);
    if (function && !session->options.has_numerics && settings.target->has_warp_groups &&
        starts_with(executor, "NVIDIA") && ir_has_op(&function->body, multiplies_fp8))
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
    *r = (Reference){.arena.limit = SIZE_MAX / 2,
                     .options = &model->launch->session->options,
                     .launch = model->launch,
                     .plan = model->plan,
                     .cpu = plan_cpu(model->plan),
                     .leader = model->leader ? model->leader : r,
                     .sample = model->sample,
                     .event_limit = model->event_limit};
    if (arena_try(&r->arena, error, reference_prepare, r))
        return r;
    reference_free(r);
    return NULL;
}

static bool has_leader_stopped(void *team) { return ((ReferenceTeam *)team)->was_interrupted; }

static void run_parts(ReferenceTeam *team, Reference *r) {
    const uint64_t programs = launch_programs(r->launch), size = (programs + team->parts - 1) / team->parts;
    LaunchParams params = team->params;
    params.observer = r;
    if (r != team->leader) { /* the host may be asked from its own thread alone */
        params.should_stop = has_leader_stopped;
        params.context = team;
    }
    for (uint32_t part = team->next_part++; part < team->parts; part = team->next_part++) {
        Outcome outcome;
        params.first_program = part * size;
        params.end_program = params.first_program + size;
        r->noise = (uint64_t)part << 48;
        plan_launch(r->plan, &params, &outcome);
        if (!r->has_failed && outcome.fault.severity == SEVERITY_NONE)
            continue;
        team->next_part = team->parts;
        team->was_interrupted |= outcome.fault.severity == SEVERITY_INTERRUPTED;
#pragma omp critical(tilesim_diff_failure)
        if (part < team->failed_part) {
            team->failed_part = part;
            *team->error = r->has_failed ? r->error : outcome.fault;
        }
        return;
    }
}

static void join_helpers(Reference *r) {
    for (const Reference *own = r; own; own = own->next_helper) {
        r->event_count += own == r ? 0 : own->event_count;
        for (uint32_t i = 0; i < r->launch->buffer_count; i++) {
            r->memories[i].bounds = r->memories[i].shared_bounds;
            r->memories[i].is_unstable |= own->memories[i].is_unstable;
            r->memories[i].has_unknown_writes |= own->memories[i].has_unknown_writes;
        }
    }
}

static bool run_in_parts(Reference *r, LaunchParams params, unsigned threads, Diagnostic *error) {
    Reference *members[PARTS] = {r};
    for (unsigned i = 1; i < threads; i++) {
        members[i] = members[i - 1]->next_helper = create_reference(r, error);
        if (!members[i])
            return false;
    }
    ReferenceTeam team = {r, params, (uint32_t)MIN(launch_programs(r->launch), (uint64_t)PARTS),
                          .failed_part = PARTS, .error = error};
    if (threads == 1) {
        run_parts(&team, r);
    } else {
#pragma omp parallel num_threads(threads)
        run_parts(&team, members[omp_get_thread_num()]);
    }
    join_helpers(r);
    return team.failed_part == PARTS;
}

static bool execute(Reference *r, Diagnostic *error) {
    Session *session = r->launch->session;
    LaunchParams params = session_params(session, r->launch);
    const unsigned threads = MIN(plan_threads(r->plan, &params), (unsigned)PARTS);
    params.observe = reference_observe;
    params.observer = r;
    params.print = NULL; /* whoever is judged has printed already */
    r->is_in_parts = (threads > 1 || r->sample) && !r->has_atomics && params.timeout == 0 &&
                     !ir_has_op(&plan_function(r->plan)->body, may_wait);
    if (r->is_in_parts)
        return run_in_parts(r, params, threads, error);
    const bool ok = session_execute(session, r->launch, r->plan, &params, error);
    if (r->has_failed)
        *error = r->error;
    return ok && !r->has_failed;
}

static Reference *run_observed(const Reference *model, Launch *launch, Diagnostic *error) {
    launch_restore(launch);
    Reference *r = create_reference(model, error);
    const bool ok = r && execute(r, error);
    for (const Reference *own = r; own && !own->sample; own = own->next_helper)
        EACH (warning, own->warnings)
            session_announce(launch->session, launch->kernel, &warning->first, warning->count);
    if (!ok)
        reference_free(r);
    return ok ? r : NULL;
}

Reference *reference_run(Session *session, Launch *launch, const char *executor, Diagnostic *error) {
    const Plan *plan = plan_reference(session, launch->kernel, executor, error);
    return plan ? run_observed(&(Reference){.launch = launch, .plan = plan, .event_limit = UINT64_MAX},
                               launch, error)
                : NULL;
}

Reference *reference_sample_run(const Reference *reference, Launch *launch, uint32_t sample) {
    /* With errors, a loop that waits for convergence may never end. Each part repeats what programs share. */
    const uint64_t limit = 4 * reference->event_count + (uint64_t)PARTS * plan_value_count(reference->plan);
    return run_observed(
        &(Reference){.launch = launch, .plan = reference->plan, .sample = sample, .event_limit = limit},
        launch, &(Diagnostic){0});
}

bool reference_suits(const Reference *reference, const char *executor) {
    return plan_reference(reference->launch->session, reference->launch->kernel, executor,
                          &(Diagnostic){0}) == reference->plan;
}

void reference_free(Reference *reference) {
    while (reference) {
        Reference *next = reference->next_helper;
        for (uint32_t i = 0; reference->memories && i < reference->launch->buffer_count; i++) {
            free(reference->memories[i].shared_bounds);
            free(reference->memories[i].sampled);
        }
        arena_free(&reference->arena);
        free(reference);
        reference = next;
    }
}
