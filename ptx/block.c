/* A block's memory, and how it starts. */
#include "ptx/block.h"

enum { LINE = 64, MATRIX_BYTES = 384 << 10 }; /* for the largest `wgmma` */

static void *take(char *memory, size_t *used, size_t bytes) {
    char *start = memory ? memory + *used : NULL;
    *used += round_up(bytes, LINE);
    return start;
}

static void lay_out(PtxBlock *block, char *memory, size_t *used) {
    const PtxProgram *program = block->program;
    block->registers = take(memory, used, program->slot_count * block->slot_bytes);
    block->spare = take(memory, used, 2 * block->slot_bytes);
    block->shared = take(memory, used, block->shared_end);
    block->copy_groups = take(memory, used, block->slot_bytes);
    block->bulk_groups = take(memory, used, block->slot_bytes);
    block->paths = take(memory, used, (block->threads + 1) * sizeof(PtxPath));
    block->matrices = take(memory, used, program->cpu ? MATRIX_BYTES : 0);
    block->local = take(memory, used, round_up(program->local_bytes, 16) * block->threads);
    for (uint32_t i = 0; program->has_wgmma && i * PTX_GROUP_WARPS * PTX_WARP < block->threads; i++) {
        PtxWarpGroup *group = &block->warp_groups[i];
        group->chunks = take(memory, used, (block->shared_end / PTX_CHUNK + 1) * sizeof(PtxTicket));
        group->slots = take(memory, used, program->slot_count * sizeof(PtxTicket));
    }
}

/* With no memory, it only counts the bytes. */
static size_t lay_out_cluster(void *memory, const PtxProgram *program, uint32_t threads,
                              size_t shared_bytes) {
    size_t used = 0;
    PtxBlock *cluster = take(memory, &used, program->cluster_size * sizeof *cluster);
    for (uint32_t rank = 0; rank < program->cluster_size; rank++) {
        PtxBlock block = {program,
                          .cluster = cluster,
                          .threads = threads,
                          .rank = rank,
                          .slot_bytes = threads * sizeof(uint32_t),
                          .shared_end = PTX_SHARED_START + program->shared_bytes + shared_bytes};
        lay_out(&block, memory, &used);
        if (cluster)
            cluster[rank] = block;
    }
    return used;
}

size_t ptx_cluster_bytes(const PtxProgram *program, uint32_t threads, size_t shared_bytes) {
    return lay_out_cluster(NULL, program, threads, shared_bytes);
}

PtxBlock *ptx_place_cluster(void *memory, const PtxProgram *program, uint32_t threads, size_t shared_bytes) {
    lay_out_cluster(memory, program, threads, shared_bytes);
    return memory;
}

static uint32_t special_value(const PtxBlock *block, const PtxPreset *preset, uint32_t thread) {
    const PtxLaunch *launch = block->grid ? block->grid->launch : NULL;
    const uint32_t own = 1U << thread % PTX_WARP, axis = preset->axis;
    /* A cluster's blocks lie along the first axis. */
    const uint32_t blocks = axis ? 1 : block->program->cluster_size, rank = axis ? 0 : block->rank;
    switch (preset->special) {
    case PTX_TID: return axis ? 0 : thread;
    case PTX_NTID: return axis ? 1 : block->threads;
    case PTX_CTAID: return block->id[axis] * blocks + rank;
    case PTX_NCTAID: return launch ? launch->grid[axis] * blocks : 1;
    case PTX_CLUSTERID: return block->id[axis];
    case PTX_NCLUSTERID: return launch ? launch->grid[axis] : 1;
    case PTX_CLUSTER_CTAID: return rank;
    case PTX_CLUSTER_NCTAID: return blocks;
    case PTX_LANEID: return thread % PTX_WARP;
    case PTX_WARPID: return thread / PTX_WARP;
    case PTX_LANEMASK:
        return (axis & 1 ? own - 1 : 0) | (axis & 2 ? own : 0) | (axis & 4 ? ~(own | (own - 1)) : 0);
    case PTX_NSMID: return launch ? launch->target->card.multiprocessors : 1;
    case PTX_SMID: break;
    }
    return 0;
}

void ptx_start_block(PtxBlock *block, uint32_t count) {
    const PtxProgram *program = block->program;
    /* What a kernel never wrote must not depend on which block ran here before. */
    memset(block->registers, 0, program->lasting_slots * block->slot_bytes);
    memset(block->shared + PTX_SHARED_START, 0xff, block->shared_end - PTX_SHARED_START);
    memset(block->barriers, 0, sizeof block->barriers);
    EACH (preset, program->presets) {
        uint32_t *lanes = ptx_lanes(block, &preset->value);
        for (uint32_t thread = 0; thread < block->threads; thread++)
            lanes[thread] = special_value(block, preset, thread);
    }
    block->live = (PtxMask){.end = (uint32_t)round_up(count, PTX_WARP) / PTX_WARP};
    for (uint32_t warp = 0; warp < block->live.end; warp++)
        block->live.warps[warp] =
            (uint32_t)zero_extend(UINT32_MAX, MIN(count - warp * PTX_WARP, (uint32_t)PTX_WARP));
    ptx_trim(&block->live);
    block->paths[0] = (PtxPath){program->entry, .mask = block->live};
    block->path_count = 1;
    block->arrived = (PtxMask){0};
    for (size_t i = 0; i < COUNT_OF(block->warp_groups); i++) /* which outdates every ticket */
        block->warp_groups[i].finished = ++block->warp_groups[i].committed;
    block->copies.count = block->bulk_copies.count = 0;
    block->has_polled = false;
}

bool ptx_fail(PtxBlock *block, const PtxInstruction *instruction, const char *kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    diagnostic_set_with_list(block->fault, SEVERITY_FAULT, kind, instruction->location, format, arguments);
    va_end(arguments);
    block->fault->in_program = true;
    memcpy(block->fault->program, block->id, sizeof block->id);
    return false;
}

void ptx_survive(PtxBlock *block, Diagnostic *report, Severity severity) {
    *report = *block->fault;
    report->severity = severity;
    block->fault->severity = SEVERITY_NONE;
}

/* Inline PTX */

enum { INLINE_THREADS = 256 };

size_t ptx_inline_scratch_bytes(const PtxProgram *program) {
    return ptx_cluster_bytes(program, INLINE_THREADS, 0);
}

static void exchange_lanes(const PtxBlock *block, const PtxInlineRun *run, size_t first, size_t count,
                           bool are_outputs) {
    const uint32_t end = are_outputs ? run->outputs : block->program->bound.count;
    for (uint32_t i = are_outputs ? 0 : run->outputs; i < end; i++) {
        const PtxValue *value = &block->program->bound.items[i];
        const size_t bytes = value->is_wide ? 8 : 4;
        char *outer = (char *)run->lanes[i] + first * bytes, *inner = ptx_lanes(block, value);
        memcpy(are_outputs ? outer : inner, are_outputs ? inner : outer, count * bytes);
    }
}

bool ptx_run_inline(const PtxProgram *program, const PtxInlineRun *run, Diagnostic *fault) {
    PtxBlock *block = ptx_place_cluster(run->scratch, program, INLINE_THREADS, 0);
    block->fault = fault;
    for (size_t first = 0; first < run->count; first += INLINE_THREADS) {
        const uint32_t count = (uint32_t)MIN(run->count - first, (size_t)INLINE_THREADS);
        ptx_start_block(block, count);
        exchange_lanes(block, run, first, count, false);
        for (PtxProgress progress; (progress = ptx_advance(block)) != PTX_FINISHED;)
            if (progress == PTX_FAULTED || run->should_stop(run->context))
                return false;
        exchange_lanes(block, run, first, count, true);
    }
    return true;
}
