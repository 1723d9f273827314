#include "interp/run/frame.h"

#include "interp/run/tile_cache.h"
#include "interp/structure/structure.h"

#include <sched.h>
#include <stdlib.h>

enum {
    SLACK_BYTES = 8 * LANE_GROUP, /* a loop that starts mid-group reads past the end */
    PREFETCHES_PER_INSTRUCTION = 4
};

static void fill_slots(Frame *frame) {
    const Plan *plan = frame->run->plan;
    for (SlotId id = 0; id < plan->slots.count; id++) {
        const Slot *slot = &plan->slots.items[id];
        frame->lanes[id] = own_lanes(frame, id);
        if (slot->dims.rank && slot->last_moment)
            structure_make_dense(structure_in(frame, id));
        if (slot->constant)
            memcpy(frame->lanes[id], slot->constant, padded_lanes(slot->lanes) * slot->bytes);
    }
    for (SlotId id = 0; id < ir_entry(&plan->kernel->body)->arguments.count; id++)
        set_scalar(frame, id, frame->run->params->arguments[id].lane);
}

Frame *frame_create(Run *run) {
    const Plan *plan = run->plan;
    size_t header = sizeof(Frame) + plan->slots.count * sizeof(void *) + plan->sites.count * sizeof(Track);
    Frame *frame = malloc(header + CACHE_LINE_BYTES + plan->frame_bytes + SLACK_BYTES);
    if (!frame)
        return NULL;
    *frame = (Frame){.run = run, .cpu = &plan->cpu, .slots = plan->slots.items};
    frame->memory =
        (char *)frame + (round_up((uintptr_t)frame + header, CACHE_LINE_BYTES) - (uintptr_t)frame);
    frame->tracks = memset(frame->lanes + plan->slots.count, 0, plan->sites.count * sizeof(Track));
    fill_slots(frame);
    return frame;
}

void frame_destroy(Frame *frame) {
    if (frame)
        tile_cache_leave(frame);
    free(frame);
}

void frame_start(Frame *frame, uint64_t number) {
    frame->number = number;
    grid_program(frame->run->params->grid, number, frame->program);
    frame->next = MIN(frame->next, frame->run->plan->program_start);
    frame->last_iteration = 0;
    frame->idle_iterations = 0;
}

void frame_resume(Frame *frame) {
    const Instruction *code = frame->run->plan->code.items, *instruction;
    frame->iterations = 0;
    frame->has_progressed = false;
    do {
        prefetch_some(&frame->prefetcher, PREFETCHES_PER_INSTRUCTION);
        instruction = &code[frame->next++];
    } while (instruction->execute(frame, instruction));
}

void frame_name_program(const Frame *frame, Diagnostic *diagnostic) {
    diagnostic->in_program = true;
    memcpy(diagnostic->program, frame->program, sizeof frame->program);
}

bool frame_fault(Frame *frame, Diagnostic *fault) {
    Run *run = frame->run;
    frame_name_program(frame, fault);
    spin_lock(&run->outcome_lock);
    if (frame->number < run->end_program) {
        run->outcome->fault = *fault;
        run->end_program = fault->severity == SEVERITY_FAULT ? frame->number : 0;
    }
    spin_unlock(&run->outcome_lock);
    return frame_halt(frame, PROGRAM_FAULTED);
}

/* Where this program's warning about `location` goes, or NULL if a lower program's is there. */
static Diagnostic *place_for_warning(const Frame *frame, const Location *location) {
    Outcome *outcome = frame->run->outcome;
    for (Diagnostic *known = outcome->warnings; known < outcome->warnings + outcome->warning_count; known++)
        if (known->location == location)
            return frame->number < grid_number(frame->run->params->grid, known->program) ? known : NULL;
    return outcome->warning_count < MAX_WARNINGS ? &outcome->warnings[outcome->warning_count] : NULL;
}

bool frame_would_warn(Frame *frame, const Location *location) {
    spin_lock(&frame->run->outcome_lock);
    bool is_wanted = place_for_warning(frame, location) != NULL;
    spin_unlock(&frame->run->outcome_lock);
    return is_wanted;
}

void frame_warn(Frame *frame, Diagnostic *warning) {
    Outcome *outcome = frame->run->outcome;
    frame_name_program(frame, warning);
    spin_lock(&frame->run->outcome_lock);
    Diagnostic *place = place_for_warning(frame, warning->location);
    if (place) {
        *place = *warning;
        outcome->warning_count += place == &outcome->warnings[outcome->warning_count];
    }
    spin_unlock(&frame->run->outcome_lock);
}

void spin_lock_wait(SpinLock *lock) {
    enum { SPINS_BEFORE_YIELDING = 4096 }; /* the holder may have lost its core */
    for (unsigned spins = 0; atomic_load_explicit(&lock->is_held, memory_order_relaxed); spins++)
        if (spins >= SPINS_BEFORE_YIELDING)
            sched_yield();
}
