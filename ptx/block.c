/* A block's memory, and how it starts. */
#include "ptx/block.h"

enum { LINE = 64, MATRIX_BYTES = 384 << 10 }; /* for the largest `wgmma` */

static void *take(char *memory, size_t *used, size_t bytes) {
    char *start = memory ? memory + *used : NULL;
    *used += round_up(bytes, LINE);
    return start;
}

static size_t lay_out(PtxBlock *block, char *memory) {
    const PtxProgram *program = block->program;
    size_t used = round_up(sizeof *block, LINE);
    block->registers = take(memory, &used, program->slot_count * block->slot_bytes);
    block->spare = take(memory, &used, 2 * block->slot_bytes);
    block->shared = take(memory, &used, block->shared_end);
    block->copy_groups = take(memory, &used, block->slot_bytes);
    block->bulk_groups = take(memory, &used, block->slot_bytes);
    block->paths = take(memory, &used, (block->threads + 1) * sizeof(PtxPath));
    block->matrices = take(memory, &used, program->cpu ? MATRIX_BYTES : 0);
    block->local = take(memory, &used, round_up(program->local_bytes, 16) * block->threads);
    return used;
}

static PtxBlock sized_block(const PtxProgram *program, uint32_t threads, size_t shared_bytes) {
    return (PtxBlock){program, .threads = threads, .slot_bytes = threads * sizeof(uint32_t),
                      .shared_end = PTX_SHARED_START + program->shared_bytes + shared_bytes};
}

size_t ptx_block_bytes(const PtxProgram *program, uint32_t threads, size_t shared_bytes) {
    PtxBlock block = sized_block(program, threads, shared_bytes);
    return lay_out(&block, NULL);
}

PtxBlock *ptx_place_block(void *memory, const PtxProgram *program, uint32_t threads, size_t shared_bytes) {
    PtxBlock *block = memory;
    *block = sized_block(program, threads, shared_bytes);
    lay_out(block, memory);
    return block;
}

static uint32_t special_value(const PtxBlock *block, const PtxPreset *preset, uint32_t thread) {
    const PtxLaunch *launch = block->grid ? block->grid->launch : NULL;
    const uint32_t own = 1U << thread % PTX_WARP, axis = preset->axis;
    switch (preset->special) {
    case PTX_TID: return axis ? 0 : thread;
    case PTX_NTID: return axis ? 1 : block->threads;
    case PTX_CTAID: return block->id[axis];
    case PTX_NCTAID: return launch ? launch->grid[axis] : 1;
    case PTX_LANEID: return thread % PTX_WARP;
    case PTX_WARPID: return thread / PTX_WARP;
    case PTX_LANEMASK:
        return (axis & 1 ? own - 1 : 0) | (axis & 2 ? own : 0) | (axis & 4 ? ~(own | (own - 1)) : 0);
    case PTX_NSMID: return launch ? launch->target->card.multiprocessors : 1;
    case PTX_ONE: return 1;
    case PTX_SMID:
    case PTX_ZERO: break;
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

/* Inline PTX */

enum { INLINE_THREADS = 256 };

size_t ptx_inline_scratch_bytes(const PtxProgram *program) {
    return ptx_block_bytes(program, INLINE_THREADS, 0);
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
    PtxBlock *block = ptx_place_block(run->scratch, program, INLINE_THREADS, 0);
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
