/* What an atomic returns depends on who came first, so the reference has no bound for what is made from it.
 * Yet most kernels get the same results in any order. Running the launch in other orders shows which do. */
#include "tools/diff/bounds.h"

#include <stdlib.h>

/* The program in turn t is (t * stride + shift) mod the number of programs. Both are shares of that number.
 */
struct Schedule {
    double stride, shift;
    uint32_t yielding_programs; /* as in LaunchParams */
};

static const Schedule SCHEDULES[] = {{0, 0, 0}, /* in order, and the first takes all the work of a queue */
                                     {1, 1, 2}, /* backwards */
                                     {0.618, 0.5, 64}, /* the golden ratio parts neighbours best */
                                     {0, 0.5, 3}};

uint32_t reference_yielding_programs(const Schedule *schedule) { return schedule->yielding_programs; }

static uint64_t common_divisor(uint64_t a, uint64_t b) { return b ? common_divisor(b, a % b) : a; }

static uint64_t program_in_turn(const Schedule *schedule, uint64_t turn, uint64_t programs) {
    const double last = (double)(programs - 1);
    uint64_t stride = MAX((uint64_t)(schedule->stride * last), 1U);
    while (common_divisor(stride, programs) != 1)
        stride++;
    return (turn * stride + (uint64_t)ceil(schedule->shift * last)) % programs;
}

/* Programs differ in nothing but their ids, so trading those changes their order. */
void reference_trade_places(Reference *r) {
    const Event *event = r->base.event;
    const Launch *launch = r->base.launch;
    uint32_t program[3];
    grid_program(launch->grid, program_in_turn(r->variation.schedule, event->number, launch_programs(launch)),
                 program);
    uint32_t *id = observer_scratch(&r->base, 1);
    *id = program[ir_choice(event->op, "axis", IR_GRID_AXES)];
    event_overwrite(event, ir_result(event->op), id);
}

/* The launch's buffers hold the other run. `reach` gets how far a GPU that takes that order can be from the
 * reference, or NaN where the two orders differ by more than rounding. */
static void compare_run(Reference *r, const Reference *other, uint32_t buffer, const char *plain,
                        double *reach) {
    Memory *memory = &r->memories[buffer];
    const Buffer *own = &r->base.launch->buffers[buffer];
    const size_t size = ELEMENTS[memory->element].bytes;
    for (size_t byte = 0; byte < own->bytes; byte += size, reach++) {
        const double bound = reference_worst_case(other, buffer, byte),
                     first = reference_worst_case(r, buffer, byte),
                     distance = diff_distance_at(r, buffer, plain + byte, own->start + byte);
        const bool varies = distance > bound + (first < INFINITY ? first : bound);
        memory->depends_on_order |= varies;
        if (varies || isnan(*reach))
            *reach = NAN;
        else
            *reach = MAX(*reach, first < INFINITY ? bound : bound + distance);
    }
}

/* Where some elements of a tensor depend on the order, others may have come out the same by chance. */
static void adopt_bounds(Reference *r, uint32_t buffer, double *reach) {
    Memory *memory = &r->memories[buffer];
    const size_t size = ELEMENTS[memory->element].bytes;
    for (size_t i = 0; i < r->base.launch->buffers[buffer].bytes / size; i++) {
        const double first = reference_worst_case(r, buffer, i * size);
        if (first < INFINITY || memory->depends_on_order)
            reach[i] = isnan(reach[i]) ? INFINITY : MAX(reach[i], first);
    }
    free(memory->shared_bounds);
    memory->bounds = memory->shared_bounds = reach;
    memory->is_unstable = memory->has_unknown_writes = false;
}

/* An order in which programs wait too long for each other is left out. */
static bool run_schedules(Reference *r, Launch *launch, const Snapshot *plain, double *const *reaches,
                          Diagnostic *error) {
    for (size_t i = 0; i < (launch_programs(launch) > 1 ? COUNT_OF(SCHEDULES) : 1); i++) {
        Reference *other;
        if (!reference_vary(r, launch, (Variation){.schedule = &SCHEDULES[i], .trusts_atomics = true}, &other,
                            error))
            return false;
        for (uint32_t buffer = 0; other && buffer < launch->buffer_count; buffer++)
            if (reaches[buffer])
                compare_run(r, other, buffer, snapshot_buffer(plain, launch, buffer), reaches[buffer]);
        r->knows_orders |= other != NULL;
        reference_free(other);
    }
    snapshot_restore(plain, launch);
    return true;
}

bool reference_try_schedules(Reference *r, Launch *launch, Diagnostic *error) {
    Snapshot plain = {0};
    double **reaches = calloc(launch->buffer_count + 1, sizeof *reaches);
    if (!reaches)
        return out_of_memory(error);
    bool ok = snapshot_take_changes(&plain, launch, error);
    for (uint32_t buffer = 0; ok && buffer < launch->buffer_count; buffer++)
        if (r->memories[buffer].is_written)
            ok = (reaches[buffer] = reference_allocate_bounds(r, buffer)) || out_of_memory(error);
    r->has_tried_schedules = true;
    ok = ok && run_schedules(r, launch, &plain, reaches, error);
    for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++) {
        if (r->knows_orders && reaches[buffer])
            adopt_bounds(r, buffer, reaches[buffer]);
        else
            free(reaches[buffer]);
    }
    free((void *)reaches);
    snapshot_free(&plain, launch);
    return ok;
}
