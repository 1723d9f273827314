/* Barriers in shared memory, which count arrivals and bytes. */
#include "ptx/block.h"

enum { MAX_ARRIVALS = (1 << 15) - 1, MAX_TRANSACTION_BYTES = (1 << 20) - 1, VALID = 0x2a5 };

/* What the model keeps in the eight opaque bytes. */
typedef struct {
    signed bytes : 22;
    unsigned mark : 10, expected : 15, pending : 15, phase : 1;
} Mbarrier;

static char *reach_mbarrier(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread) {
    const PtxOperand *address = &instruction->operands[ptx_writes(instruction)];
    return ptx_reach(block, instruction, thread, ptx_address(block, address, instruction->spaces[0], thread),
                     sizeof(Mbarrier), PTX_UPDATES);
}

static bool is_valid(PtxBlock *block, const PtxInstruction *instruction, const Mbarrier *mbarrier) {
    return mbarrier->mark == VALID ||
           ptx_fail(block, instruction, "barrier", "`%.60s` uses an mbarrier that is not initialized",
                    instruction->text);
}

bool ptx_change_transactions(PtxBlock *block, const PtxInstruction *instruction, char *memory,
                             int64_t arrivals, int64_t bytes) {
    Mbarrier *mbarrier = (Mbarrier *)memory;
    if (!is_valid(block, instruction, mbarrier))
        return false;
    bytes += mbarrier->bytes;
    if (arrivals > mbarrier->pending || bytes > MAX_TRANSACTION_BYTES || bytes < -MAX_TRANSACTION_BYTES)
        return ptx_fail(block, instruction, "barrier",
                        "an mbarrier gets more %s than it can count in one phase",
                        arrivals > mbarrier->pending ? "arrivals" : "bytes");
    mbarrier->bytes = (int)bytes;
    mbarrier->pending -= (unsigned)arrivals;
    if (!mbarrier->pending && !mbarrier->bytes) {
        mbarrier->pending = mbarrier->expected;
        mbarrier->phase ^= 1;
    }
    return true;
}

static bool initialize(PtxBlock *block, const PtxInstruction *instruction, Mbarrier *mbarrier,
                       uint64_t count) {
    if (!count || count > MAX_ARRIVALS)
        return ptx_fail(block, instruction, "barrier", "the model's mbarriers count 1 to %d arrivals",
                        MAX_ARRIVALS);
    *mbarrier = (Mbarrier){.mark = VALID, .expected = (unsigned)count, .pending = (unsigned)count};
    return true;
}

static bool change(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread, char *memory) {
    const uint32_t last = 1U + ptx_writes(instruction);
    const int64_t count =
        instruction->operand_count > last ? (int64_t)ptx_operand(block, instruction, last, thread) : 1;
    switch (instruction->opcode) {
    case PTX_MBARRIER_INIT: return initialize(block, instruction, (Mbarrier *)memory, (uint64_t)count);
    case PTX_MBARRIER_EXPECT: return ptx_change_transactions(block, instruction, memory, 0, count);
    case PTX_MBARRIER_INVAL: {
        const bool ok = ptx_deliver_bulk(block, memory);
        *(Mbarrier *)memory = (Mbarrier){0};
        return ok;
    }
    default:
        /* A thread may arrive for the next phase only because this one's bytes have come. */
        if (!((Mbarrier *)memory)->pending && !ptx_deliver_bulk(block, memory))
            return false;
        ptx_write(block, instruction->operands[0].parts, thread, ((Mbarrier *)memory)->phase);
        return instruction->flags & PTX_EXPECT_TX
                   ? ptx_change_transactions(block, instruction, memory, 1, count)
                   : ptx_change_transactions(block, instruction, memory, count, 0);
    }
}

bool ptx_change_mbarrier(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    EACH_THREAD(thread, active) {
        char *memory = reach_mbarrier(block, instruction, thread);
        if (!memory || !change(block, instruction, thread, memory))
            return false;
    }
    return true;
}

bool ptx_phase_is_over(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread, bool *failed) {
    char *memory = reach_mbarrier(block, instruction, thread);
    const Mbarrier *mbarrier = (Mbarrier *)memory;
    const uint64_t awaited = ptx_operand(block, instruction, 2, thread) & 1;
    *failed = !memory || !is_valid(block, instruction, mbarrier) ||
              (mbarrier->phase == awaited && !ptx_deliver_bulk(block, memory));
    return !*failed && mbarrier->phase != awaited;
}

bool ptx_test_mbarrier(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    bool failed = false;
    EACH_THREAD(thread, active) {
        const bool is_over = ptx_phase_is_over(block, instruction, thread, &failed);
        if (failed)
            return false;
        ptx_write(block, instruction->operands[0].parts, thread, is_over);
        block->has_polled |= !is_over;
    }
    return true;
}

void ptx_describe_mbarrier(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread, char *text,
                           size_t size) {
    const Mbarrier *mbarrier = (Mbarrier *)reach_mbarrier(block, instruction, thread);
    text_append(text, size, " for phase %u, which lacks %u of %u arrivals and %d bytes", mbarrier->phase,
                mbarrier->pending, mbarrier->expected, mbarrier->bytes);
}
