/* Counts what each warp's access asks of memory, for `profile`. */
#include "ptx/block.h"

#include <stdlib.h>

enum { SECTOR = 32, BANKS = 32, BANK_BYTES = 4 };

static int compare_numbers(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void add(uint64_t *counter, uint64_t amount) { __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED); }

static void count_global(PtxTraffic *traffic, uint64_t *addresses, size_t count, size_t bytes) {
    uint64_t sectors = 0, distinct = 0;
    qsort(addresses, count, sizeof *addresses, compare_numbers);
    for (size_t i = 0; i < count; i++) {
        distinct += !i || addresses[i] != addresses[i - 1];
        sectors += !i || addresses[i] / SECTOR != addresses[i - 1] / SECTOR;
    }
    add(&traffic->requests, 1);
    add(&traffic->sectors, sectors);
    add(&traffic->bytes, distinct * bytes);
}

/* One pass serves 128 bytes of lanes, and takes a wavefront for each distinct word of its busiest bank. */
static void count_shared(PtxTraffic *traffic, uint64_t *addresses, size_t count) {
    uint32_t words[BANKS] = {0}, most = 0;
    qsort(addresses, count, sizeof *addresses, compare_numbers);
    for (size_t i = 0; i < count; i++) {
        uint32_t *own = &words[addresses[i] / BANK_BYTES % BANKS];
        *own += !i || addresses[i] / BANK_BYTES != addresses[i - 1] / BANK_BYTES;
        most = MAX(most, *own);
    }
    add(&traffic->wavefronts, most);
    add(&traffic->least_wavefronts, 1);
}

/* A GPU aligns each allocation to a sector, so global addresses count from their buffer's start. */
static bool place_on_gpu(PtxBlock *block, uint64_t *address, size_t bytes) {
    const PtxBuffer *buffer = ptx_find_buffer(block, *address, bytes);
    if (buffer)
        *address =
            *address - (uintptr_t)buffer->start + ((uint64_t)(buffer - block->grid->launch->buffers) << 40);
    return buffer;
}

void ptx_count_traffic(PtxBlock *block, const PtxInstruction *instruction, uint32_t operand, size_t bytes,
                       PtxAccess access, const PtxMask *active) {
    PtxTraffic *traffic = &block->grid->launch->traffic[instruction - block->program->code.items];
    const PtxSpace space = instruction->spaces[instruction->opcode == PTX_CP_ASYNC ? operand : 0];
    const uint32_t pass = PTX_WARP * BANK_BYTES / (uint32_t)MAX(bytes, (size_t)BANK_BYTES);
    __atomic_store_n(&traffic->is_store, access == PTX_WRITES, __ATOMIC_RELAXED);
    __atomic_store_n(&traffic->is_atomic, access == PTX_UPDATES, __ATOMIC_RELAXED);
    for (uint32_t warp = active->first; warp < active->end; warp++) {
        uint64_t global[PTX_WARP], shared[PTX_WARP];
        size_t globals = 0, shareds = 0;
        for (uint32_t lane = 0; lane < PTX_WARP; lane++) {
            uint64_t address =
                ptx_address(block, &instruction->operands[operand], space, warp * PTX_WARP + lane);
            const bool is_active = active->warps[warp] >> lane & 1;
            if (is_active && address - PTX_SHARED_WINDOW < PTX_WINDOW_BYTES)
                shared[shareds++] = address;
            else if (is_active && place_on_gpu(block, &address, bytes))
                global[globals++] = address;
            if (shareds && (lane + 1) % pass == 0) {
                count_shared(traffic, shared, shareds);
                shareds = 0;
            }
        }
        if (globals)
            count_global(traffic, global, globals, bytes);
    }
}
