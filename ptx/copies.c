/* `cp.async`. A copy happens when its thread waits for it, so a missing wait shows. */
#include "ptx/block.h"

#include <stdlib.h>

enum { MAX_PENDING = 1 << 20 };

void *ptx_grow(void *items, uint32_t count, uint32_t *capacity, size_t size) {
    if (count < *capacity)
        return items;
    void *grown = count < MAX_PENDING ? realloc(items, (2 * count + 16) * size) : NULL;
    *capacity = grown ? 2 * count + 16 : *capacity;
    return grown;
}

/* Its fourth operand says how many bytes to read, or whether to read none; unless it is a cache policy. */
ALWAYS_INLINE uint64_t source_bytes(const PtxBlock *block, const PtxInstruction *instruction, uint32_t thread,
                                    uint64_t bytes) {
    const bool has_policy = instruction->flags & PTX_CACHE_HINT;
    if (instruction->operand_count < 4 + has_policy)
        return bytes;
    const PtxValue *size = instruction->operands[3].parts;
    const uint64_t given = (uint32_t)ptx_read_raw(block, size, thread);
    return size->type == PTX_PRED ? bytes * ((given & 1) == size->is_negated) : MIN(given, bytes);
}

static void count_reads(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active,
                        uint64_t bytes) {
    PtxMask reading = {active->first, active->end};
    EACH_THREAD(thread, active) {
        reading.warps[thread / PTX_WARP] |= (uint32_t)(source_bytes(block, instruction, thread, bytes) != 0)
                                            << thread % PTX_WARP;
    }
    ptx_count_traffic(block, instruction, 1, bytes, PTX_READS, &reading);
}

static bool start_warp(PtxAccessor *to, PtxAccessor *from, uint32_t warp, uint32_t lanes) {
    PtxBlock *block = to->block;
    char *targets[PTX_WARP], *sources[PTX_WARP];
    uint8_t sizes[PTX_WARP];
    uint32_t whole = 0;
    for (uint32_t lane = 0; lane < PTX_WARP; lane++) {
        sizes[lane] = (uint8_t)source_bytes(block, to->instruction, warp * PTX_WARP + lane, to->bytes);
        whole |= (uint32_t)(sizes[lane] == to->bytes) << lane;
    }
    PtxCopy *copies = ptx_grow(block->copies.items, block->copies.count + PTX_WARP, &block->copies.capacity,
                               sizeof *copies);
    if (!copies)
        return ptx_fail(block, to->instruction, "limit", "too many copies have not been waited for");
    block->copies.items = copies;
    if (!ptx_reach_warp(to, warp, lanes, targets) || !ptx_reach_warp(from, warp, lanes & whole, sources))
        return false;
    for (; lanes; lanes &= lanes - 1) {
        const uint32_t lane = (uint32_t)__builtin_ctz(lanes), thread = warp * PTX_WARP + lane;
        if (!(whole >> lane & 1))
            sources[lane] = sizes[lane] ? ptx_reach(block, to->instruction, thread,
                                                    ptx_address(block, from->address, PTX_GLOBAL, thread),
                                                    sizes[lane], PTX_READS)
                                        : targets[lane];
        if (!sources[lane])
            return false;
        __builtin_prefetch(sources[lane]);
        copies[block->copies.count++] =
            (PtxCopy){targets[lane],    sources[lane],      block->copy_groups[thread],
                      (uint16_t)thread, (uint8_t)to->bytes, sizes[lane]};
    }
    return true;
}

bool ptx_start_copy(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    const uint64_t bytes = instruction->operands[2].parts->bits;
    if (bytes != 4 && bytes != 8 && bytes != 16)
        return ptx_fail(block, instruction, "invalid-copy", "`cp.async` copies 4, 8 or 16 bytes");
    if (block->grid->launch->traffic)
        count_reads(block, instruction, active, bytes);
    PtxAccessor to = {block, instruction, &instruction->operands[0], PTX_SHARED, bytes, PTX_WRITES};
    PtxAccessor from = {block, instruction, &instruction->operands[1], PTX_GLOBAL, bytes, PTX_READS};
    for (uint32_t warp = active->first; warp < active->end; warp++)
        if (!start_warp(&to, &from, warp, active->warps[warp]))
            return false;
    return true;
}

bool ptx_commit_copies(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    (void)instruction;
    EACH_THREAD(thread, active) { block->copy_groups[thread]++; }
    return true;
}

/* Leaves the copies of each thread's latest groups; the one that is still open counts as the first of those.
 */
static void deliver(PtxBlock *block, const PtxMask *active, uint64_t groups_left) {
    uint32_t kept = 0;
    EACH (copy, block->copies) {
        const bool is_own = ptx_lanes_in(active, copy->thread / PTX_WARP) >> copy->thread % PTX_WARP & 1;
        if (!is_own || block->copy_groups[copy->thread] - copy->group < groups_left) {
            block->copies.items[kept++] = *copy;
        } else if (copy->source_bytes == 16) {
            memmove(copy->to, copy->from, 16);
        } else {
            memmove(copy->to, copy->from, copy->source_bytes);
            memset(copy->to + copy->source_bytes, 0, (size_t)(copy->bytes - copy->source_bytes));
        }
    }
    block->copies.count = kept;
}

bool ptx_finish_copies(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    deliver(block, active, instruction->operand_count ? instruction->operands[0].parts->bits + 1 : 0);
    return true;
}

bool ptx_arrive_after_copies(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    deliver(block, active, 0);
    EACH_THREAD(thread, active) {
        char *mbarrier = ptx_reach(
            block, instruction, thread,
            ptx_address(block, &instruction->operands[0], instruction->spaces[0], thread), 8, PTX_UPDATES);
        if (!mbarrier ||
            (instruction->flags & PTX_NOINC && !ptx_change_transactions(block, instruction, mbarrier, 1, 0)))
            return false;
    }
    return true;
}
