/* One thread block as it runs. Each instruction runs for all the threads that have reached it. A program is a
 * cluster of blocks, mostly of one. They lie in an array, and the first stands for all. */
#pragma once

#include "ptx/numbers.h"

#include <stdatomic.h>

enum { PTX_BARRIERS = 16, PTX_GROUP_WARPS = 4, PTX_CHUNK = 16 };

/* Threads that are at the same instruction. */
typedef struct {
    uint32_t at;
    enum {
        PTX_READY,
        PTX_YIELDED, /* it polled in a loop, so others go first */
        PTX_PARKED,  /* until another has moved: it lacks the rest of its warp or cluster, or a phase */
        PTX_AT_BARRIER
    } state;
    uint32_t barrier;
    PtxMask mask;
} PtxPath;

typedef struct {
    uint32_t warps, expected_threads; /* 0 for all that have not left */
    uint32_t votes[2];                /* false and true */
} PtxBarrier;

/* A `cp.async` that has not been waited for. */
typedef struct {
    char *to;
    const char *from;
    uint32_t group;
    uint16_t thread;
    uint8_t bytes, source_bytes;
} PtxCopy;

/* Likewise a copy by the tensor memory accelerator, or an `st.async`. */
typedef struct {
    const PtxInstruction *instruction;
    union {
        PtxTensorMap map;
        char data[PTX_CHUNK];
    };
    int32_t corner[PTX_MAP_RANK];
    uint16_t offsets[PTX_MAP_RANK]; /* of each pixel, for im2col */
    uint32_t shared, bytes, thread, group;
    char *mbarrier; /* NULL for a store to global memory */
} PtxBulkCopy;

/* The last `wgmma` that read a chunk of shared memory, or wrote a register. */
typedef struct {
    uint32_t batch, instruction;
} PtxTicket;

/* A warp group's batches of `wgmma`, which count from 1. Those after `finished` are in flight. */
typedef struct {
    uint32_t committed, finished;
    PtxTicket *chunks, *slots;
} PtxWarpGroup;

/* What a launch's blocks share. */
typedef struct {
    const PtxLaunch *launch;
    char *statics;
    void (*print)(void *context, const char *text);
    void *context;
} PtxGrid;

struct PtxBlock {
    const PtxProgram *program;
    const PtxGrid *grid; /* NULL for inline PTX */
    PtxBlock *cluster;
    uint32_t threads, rank, id[3]; /* `id` and `number` are the cluster's */
    uint64_t number;
    size_t slot_bytes, shared_end;
    char *registers, *spare, *shared, *local, *matrices;
    const PtxBuffer *last_buffer;

    PtxPath *paths;
    uint32_t path_count;
    PtxMask live;
    PtxMask arrived; /* in the present phase of the cluster's barrier */
    PtxBarrier barriers[PTX_BARRIERS];
    bool has_polled, has_changed_memory;

    uint32_t *copy_groups, *bulk_groups; /* that each thread has committed */
    LIST(PtxCopy) copies;
    LIST(PtxBulkCopy) bulk_copies;
    PtxWarpGroup warp_groups[PTX_MAX_THREADS / PTX_WARP / PTX_GROUP_WARPS];

    Diagnostic *fault, *warning, *race;
};

#define EACH_THREAD(thread, mask)                                                                            \
    for (uint32_t warp_ = (mask)->first, thread; warp_ < (mask)->end; warp_++)                               \
        for (uint32_t rest_ = (mask)->warps[warp_];                                                          \
             rest_ && (thread = warp_ * PTX_WARP + (uint32_t)__builtin_ctz(rest_), true);                    \
             rest_ &= rest_ - 1)

#define EACH_BLOCK(peer, block)                                                                              \
    for (PtxBlock *peer = (block)->cluster; peer < (block)->cluster + (block)->program->cluster_size; peer++)

/* The block in whose shared memory that lies, or NULL. */
static inline PtxBlock *ptx_owner_of(const PtxBlock *block, const char *memory) {
    EACH_BLOCK (peer, block)
        if ((uintptr_t)memory - (uintptr_t)peer->shared < peer->shared_end)
            return peer;
    return NULL;
}

static inline uint32_t ptx_lanes_in(const PtxMask *mask, uint32_t warp) {
    return warp >= mask->first && warp < mask->end ? mask->warps[warp] : 0;
}

static inline void *ptx_lanes(const PtxBlock *block, const PtxValue *value) {
    return block->registers + value->place * block->slot_bytes;
}

static inline uint64_t ptx_read_raw(const PtxBlock *block, const PtxValue *value, uint32_t thread) {
    if (value->kind != PTX_REGISTER)
        return value->bits;
    return value->is_wide ? ((uint64_t *)ptx_lanes(block, value))[thread]
                          : ((uint32_t *)ptx_lanes(block, value))[thread];
}

/* Extended as its type says. */
static inline uint64_t ptx_read(const PtxBlock *block, const PtxValue *value, uint32_t thread) {
    const uint64_t bits = ptx_extend(ptx_read_raw(block, value, thread), value->type);
    if (!value->is_negated)
        return bits;
    const uint64_t low_sign = (uint64_t)1 << (PTX_TYPES[value->type].bits - 1);
    return bits ^ (low_sign | (uint64_t)1 << (ptx_type_bits(value->type) - 1));
}

static inline uint64_t ptx_operand(const PtxBlock *block, const PtxInstruction *instruction, uint32_t index,
                                   uint32_t thread) {
    return ptx_read(block, instruction->operands[index].parts, thread);
}

static inline void ptx_write(const PtxBlock *block, const PtxValue *value, uint32_t thread, uint64_t bits) {
    bits = ptx_extend(bits, value->type);
    if (value->kind == PTX_REGISTER && value->is_wide)
        ((uint64_t *)ptx_lanes(block, value))[thread] = bits;
    else if (value->kind == PTX_REGISTER)
        ((uint32_t *)ptx_lanes(block, value))[thread] = (uint32_t)bits;
}

static inline uint32_t ptx_first_thread(const PtxMask *mask, uint32_t warp) {
    return warp * PTX_WARP + (uint32_t)__builtin_ctz(mask->warps[warp]);
}

/* block.c */
/* The memory for a cluster, which `ptx_place_cluster` lays out and points to. It must start as zeros. */
size_t ptx_cluster_bytes(const PtxProgram *program, uint32_t threads, size_t shared_bytes);
PtxBlock *ptx_place_cluster(void *memory, const PtxProgram *program, uint32_t threads, size_t shared_bytes);
/* Puts the first `count` threads at the start, once `id` is set. */
void ptx_start_block(PtxBlock *block, uint32_t count);
/* Starts the report of a fault at that instruction, and returns false. */
bool ptx_fail(PtxBlock *block, const PtxInstruction *instruction, const char *kind, const char *format, ...)
    PRINTF_LIKE(4);
/* Moves that report to one of those that do not stop the block. */
void ptx_survive(PtxBlock *block, Diagnostic *report, Severity severity);

/* paths.c */
typedef enum { PTX_FINISHED, PTX_FAULTED, PTX_BUSY, PTX_POLLING } PtxProgress;
/* Runs until it ends, or for some iterations of a loop. */
PtxProgress ptx_advance(PtxBlock *cluster);
/* Where its first thread is. */
const PtxInstruction *ptx_position(const PtxBlock *cluster);
/* Drops empty warps from its ends, and sets `is_dense`. */
void ptx_trim(PtxMask *mask);

/* memory.c */
typedef enum { PTX_READS, PTX_WRITES, PTX_UPDATES } PtxAccess;
/* In the instruction's space, as a generic address. */
uint64_t ptx_address(const PtxBlock *block, const PtxOperand *operand, PtxSpace space, uint32_t thread);
/* The host's memory for an access, or NULL after a fault. A global read out of bounds warns, and gets zeros.
 */
char *ptx_reach(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread, uint64_t address,
                size_t bytes, PtxAccess access);
/* NULL unless one buffer has them all. */
const PtxBuffer *ptx_find_buffer(PtxBlock *block, uint64_t address, size_t bytes);

/* One instruction's accesses. Most fall in the region of the one before. */
typedef struct {
    PtxBlock *block;
    const PtxInstruction *instruction;
    const PtxOperand *address;
    PtxSpace space;
    size_t bytes;
    PtxAccess access;
    PtxRegion region; /* its `bytes` counts the addresses at which an access may start */
} PtxAccessor;

/* For the instruction's first address, whose traffic it counts. */
PtxAccessor ptx_start_access(PtxBlock *block, const PtxInstruction *instruction, size_t bytes,
                             PtxAccess access, const PtxMask *active);
/* Finds the memory of each of a warp's `lanes`. Returns false after a fault. */
bool ptx_reach_warp(PtxAccessor *accessor, uint32_t warp, uint32_t lanes, char **places);

/* atomics.c */
void ptx_update_element(PtxBlock *block, char *memory, PtxMode mode, PtxType type, uint64_t value,
                        uint64_t *old);

/* traffic.c */
void ptx_count_traffic(PtxBlock *block, const PtxInstruction *instruction, uint32_t operand, size_t bytes,
                       PtxAccess access, const PtxMask *active);

/* mbarriers.c */
bool ptx_change_transactions(PtxBlock *block, const PtxInstruction *instruction, char *mbarrier,
                             int64_t arrivals, int64_t bytes);
/* Whether the phase that the thread waits for is over. Sets `*failed` after a fault. */
bool ptx_phase_is_over(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread, bool *failed);
void ptx_describe_mbarrier(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread, char *text,
                           size_t size);

/* wgmma_waits.c */
void ptx_note_factor(PtxBlock *block, const PtxInstruction *wgmma, uint32_t warp, const char *place);
/* Reports it if a `wgmma` in flight reads the chunk that holds `place`. */
void ptx_check_overwrite(PtxBlock *block, const PtxInstruction *instruction, const char *place);
void ptx_follow_sums(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active);

/* copies.c */
/* Makes room for one more in a list that the block owns; NULL if there is no memory. */
void *ptx_grow(void *items, uint32_t count, uint32_t *capacity, size_t size);

/* tensor_maps.c. Does the cluster's copies that signal `mbarrier`, or with NULL all of the block's stores. */
bool ptx_deliver_bulk(PtxBlock *block, const char *mbarrier);

static inline uint64_t ptx_swizzle(uint64_t address, unsigned span) {
    return address ^ (address >> 3 & (span - 16));
}

PtxHandler ptx_run_loop;
#define INSTRUCTION(name, text, handler, ...) PtxHandler ptx_##handler;
#include "ptx/instructions.def"
