#include "tools/observe/observer.h"

const Plan *observer_plan(const Launch *launch, bool is_literal, PlanSettings settings, Diagnostic *error) {
    settings.has_events = true;
    return kernel_plan(launch->kernel, is_literal, settings, error);
}

LaunchParams observer_params(Launch *launch) {
    enum { YIELDING_PROGRAMS = 4 };
    LaunchParams params = session_params(launch->session, launch);
    params.yielding_programs = YIELDING_PROGRAMS;
    return params;
}

bool observer_start(Observer *observer, const ObserverKind *kind, Launch *launch, const Plan *plan,
                    Diagnostic *error) {
    *observer = (Observer){kind, launch, plan, plan_cpu(plan), .arena.limit = SIZE_MAX / 2};
    if (!kind->prepare || observer_try(observer, kind->prepare))
        return true;
    *error = observer->error;
    return false;
}

void observer_release(Observer *observer) { arena_free(&observer->arena); }

bool observer_try(Observer *observer, void (*work)(void *self)) {
    observer->has_failed |= !arena_try(&observer->arena, &observer->error, work, observer);
    return !observer->has_failed;
}

static void dispatch(void *self) {
    Observer *observer = self;
    void **state = observer->event->state;
    /* In parts no program waits, so they all take one state in turn. */
    if (!*state && observer->is_in_parts)
        *state = observer->program;
    if (!*state && observer->kind->create_program)
        *state = observer->kind->create_program(observer);
    observer->program = *state;
    observer->kind->hear(observer);
}

bool observer_hear(void *self, const Event *event) {
    Observer *observer = self;
    if (event->kind == EVENT_BEFORE_OP && !observer->kind->hears_before_each_op &&
        !event_op_decides(event->op))
        return true;
    observer->event = event;
    observer->scratch.used = 0;
    return observer_try(observer, dispatch) && !observer->is_done;
}

bool observer_run(Observer *observer, LaunchParams *params, Diagnostic *error) {
    params->observe = observer_hear;
    params->observer = observer;
    const bool ok =
        session_execute(observer->launch->session, observer->launch, observer->plan, params, error);
    if (observer->has_failed)
        *error = observer->error;
    else if (!ok && error->severity == SEVERITY_FAULT && observer->kind->explain)
        observer->kind->explain(observer, error);
    return ok && !observer->has_failed;
}

/* What was handed out from a stack that is outgrown stays valid, as it is the arena's. */
void *observer_scratch(Observer *observer, size_t count) {
    const size_t bytes = (round_up(count, LANE_GROUP) + LANE_GROUP) * sizeof(int64_t);
    if (observer->scratch.used + bytes > observer->scratch.size) {
        const size_t size = 2 * (observer->scratch.size + bytes);
        observer->scratch.start = arena_allocate(&observer->arena, size, 1);
        observer->scratch.size = size;
        observer->scratch.used = 0;
    }
    observer->scratch.used += bytes;
    return observer->scratch.start + observer->scratch.used - bytes;
}

double *observer_numbers(Observer *observer, const IrValue *value) {
    const Element element = value->type->element;
    const LoopId loop = element == ELEMENT_F64      ? LOOP_COPY64
                        : element_is_float(element) ? LOOP_F32_TO_F64
                                                    : loop_for_width(LOOP_F64_FROM_I32, lane_bytes(element));
    const Lanes lanes = all_lanes(observer_lanes(observer, value));
    double *numbers = observer_scratch(observer, value->type->count);
    observer->cpu->loops[loop](numbers, &lanes, value->type->count);
    return numbers;
}

void observer_overwrite(Observer *observer, const IrValue *result, const double *numbers) {
    const Element element = result->type->element;
    void *lanes = observer_scratch(observer, result->type->count);
    if (element == ELEMENT_F32)
        observer->cpu->loops[LOOP_F64_TO_F32](lanes, (Lanes[]){all_lanes(numbers)}, result->type->count);
    else
        for (uint32_t i = 0; i < result->type->count; i++)
            write_lane(lanes, i, lane_bytes(element),
                       element_is_float(element) ? lane_from_double(element, numbers[i])
                                                 : (int64_t)numbers[i]);
    event_overwrite(observer->event, result, lanes);
}
