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
static uint64_t source_bytes(const PtxBlock *block, const PtxInstruction *instruction, uint32_t thread,
                             uint64_t bytes) {
    const bool has_policy = instruction->flags & PTX_CACHE_HINT;
    if (instruction->operand_count < 4 + has_policy)
        return bytes;
    const uint64_t given = ptx_operand(block, instruction, 3, thread);
    return instruction->operands[3].parts->type == PTX_PRED ? bytes * !given : MIN(given, bytes);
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

bool ptx_start_copy(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    const uint64_t bytes = instruction->operands[2].parts->bits;
    if (bytes != 4 && bytes != 8 && bytes != 16)
        return ptx_fail(block, instruction, "invalid-copy", "`cp.async` copies 4, 8 or 16 bytes");
    if (block->grid->launch->traffic)
        count_reads(block, instruction, active, bytes);
    EACH_THREAD(thread, active) {
        PtxCopy copy = {.group = block->copy_groups[thread],
                        (uint16_t)thread,
                        (uint8_t)bytes,
                        (uint8_t)source_bytes(block, instruction, thread, bytes)};
        copy.to =
            ptx_reach(block, instruction, thread,
                      ptx_address(block, &instruction->operands[0], PTX_SHARED, thread), bytes, PTX_WRITES);
        copy.from = copy.to && copy.source_bytes
                        ? ptx_reach(block, instruction, thread,
                                    ptx_address(block, &instruction->operands[1], PTX_GLOBAL, thread),
                                    copy.source_bytes, PTX_READS)
                        : copy.to;
        if (!copy.from)
            return false;
        PtxCopy *copies =
            ptx_grow(block->copies.items, block->copies.count, &block->copies.capacity, sizeof copy);
        if (!copies)
            return ptx_fail(block, instruction, "limit", "too many copies have not been waited for");
        block->copies.items = copies;
        copies[block->copies.count++] = copy;
    }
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
        const uint32_t warp = copy->thread / PTX_WARP;
        const bool is_own =
            warp >= active->first && warp < active->end && active->warps[warp] >> copy->thread % PTX_WARP & 1;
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
