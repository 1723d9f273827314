#include "interp/run/packs.h"

#include "interp/memory/access.h"

#include <stdlib.h>

enum { MOST_CREDIT = 16, COST_OF_FAILURE = 4 };

/* Whether the load is in the kernel's own block, and one of the updates goes through the same pointer. */
static bool is_updated(const Plan *packed, const IrOp *load) {
    EACH (update, packed->updates)
        if (ir_operand(*update, 0) == ir_operand(load, 0))
            return !ir_result(load)->block->region->owner;
    return false;
}

static bool would_read_its_writes(const Plan *packed, const LaunchParams *params, const AccessSite *store,
                                  const AccessSite *load) {
    bool is_update = false;
    EACH (update, packed->updates)
        is_update |= *update == store->op;
    return !(is_update && is_updated(packed, load->op)) && access_sites_may_meet(params, store, load);
}

bool packer_suits(const Plan *packed, const LaunchParams *params) {
    EACH (site, packed->sites)
        if ((*site)->provenance < 0)
            return false;
    EACH (store, packed->sites) {
        if (!ir_has_trait((*store)->op, IR_WRITES))
            continue;
        EACH (load, packed->sites)
            if ((*load)->op->code == IR_LOAD && would_read_its_writes(packed, params, *store, *load))
                return false;
    }
    return true;
}

void packer_start(Packer *packer, const Run *run, struct Worker *worker, char *scratch, void *observer) {
    packer->run.plan = run->plan->packed;
    packer->run.params = run->params;
    packer->run.memory_locks = run->memory_locks;
    packer->run.atomics_need_locks = run->atomics_need_locks;
    packer->run.outcome = calloc(1, sizeof(Outcome)); /* nobody hears of it */
    packer->credit = COST_OF_FAILURE;
    packer->frame = packer->run.outcome && scratch ? frame_create(&packer->run) : NULL;
    if (packer->frame) {
        packer->frame->worker = worker;
        packer->frame->scratch = scratch;
        packer->frame->observer = observer;
    }
}

bool packer_run(Packer *packer, uint64_t first) {
    Frame *frame = packer->frame;
    if (!frame || packer->credit < 0 || (first >= packer->failed && first < packer->alone_until))
        return false;
    const uint32_t programs = packer->run.plan->programs_per_frame;
    frame_start(frame, first);
    if (packer->run.params->grid[0] - frame->program[0] < programs)
        return false;

    atomic_store_explicit(&packer->run.end_program, UINT64_MAX, memory_order_relaxed);
    if (frame_should_stop(frame) || !frame_tell(frame, &(Event){EVENT_START}))
        return false;
    frame_resume(frame);
    if (frame->status == PROGRAM_FINISHED) {
        packer->credit += packer->credit < MOST_CREDIT;
        return true;
    }
    packer->credit -= COST_OF_FAILURE;
    packer->failed = first;
    packer->alone_until = first + programs;
    return false;
}

void packer_finish(Packer *packer) {
    frame_destroy(packer->frame);
    free(packer->run.outcome);
}
