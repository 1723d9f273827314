#include "interp/run/packs.h"

#include <stdlib.h>

enum { MOST_CREDIT = 16, COST_OF_FAILURE = 4 };

static const Buffer *buffer_of(const LaunchParams *params, const AccessSite *site) {
    return &params->buffers[params->arguments[site->provenance].buffer];
}

static bool overlap(const Buffer *a, const Buffer *b) {
    return (uintptr_t)a->start < (uintptr_t)b->start + b->bytes &&
           (uintptr_t)b->start < (uintptr_t)a->start + a->bytes;
}

bool packer_suits(const Plan *plan, const LaunchParams *params) {
    EACH (site, plan->sites)
        if ((*site)->provenance < 0)
            return false;
    EACH (store, plan->sites) {
        if (!ir_has_trait((*store)->op, IR_WRITES))
            continue;
        EACH (load, plan->sites)
            if (ir_has_trait((*load)->op, IR_READS) &&
                overlap(buffer_of(params, *store), buffer_of(params, *load)))
                return false;
    }
    return true;
}

void packer_start(Packer *packer, const Run *run, struct Worker *worker, char *scratch) {
    packer->run.plan = run->plan->packed;
    packer->run.params = run->params;
    packer->run.outcome = malloc(sizeof(Outcome));
    packer->credit = COST_OF_FAILURE;
    packer->frame = packer->run.outcome && scratch ? frame_create(&packer->run) : NULL;
    if (packer->frame) {
        packer->frame->worker = worker;
        packer->frame->scratch = scratch;
    }
}

bool packer_run(Packer *packer, uint64_t first) {
    Frame *frame = packer->frame;
    if (!frame || packer->credit < 0 || first < packer->alone_until)
        return false;
    const uint32_t programs = packer->run.plan->programs_per_frame;
    frame_start(frame, first);
    if (packer->run.params->grid[0] - frame->program[0] < programs)
        return false;
    packer->run.outcome->warning_count = 0;
    atomic_store_explicit(&packer->run.end_program, UINT64_MAX, memory_order_relaxed);
    if (frame_should_stop(frame))
        return false;
    frame_resume(frame);
    if (frame->status == PROGRAM_FINISHED && !packer->run.outcome->warning_count) {
        packer->credit += packer->credit < MOST_CREDIT;
        return true;
    }
    packer->credit -= COST_OF_FAILURE;
    packer->alone_until = first + programs;
    return false;
}

void packer_finish(Packer *packer) {
    frame_destroy(packer->frame);
    free(packer->run.outcome);
}
