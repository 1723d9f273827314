/* On a GPU, a `wgmma` goes on until its batch is waited for. The model multiplies at once, since compiled
 * code copies accumulators that are in flight, and reports what a missing wait allows: a write to the factors
 * in shared memory, or a use of the sums. The first warp of each warp group stands for all four. */
#include "ptx/block.h"

enum { MOST_COPIES_IN_A_ROW = 4 }; /* a longer chain against the order of the code is not followed */

typedef struct {
    bool *are_sums; /* by register */
    bool has_found;
} SumSearch;

static void mark_value(void *context, PtxValue *value, bool is_written) {
    SumSearch *search = context;
    (void)is_written;
    value->may_be_sum = value->kind == PTX_REGISTER && search->are_sums[value->place];
    search->has_found |= value->may_be_sum;
}

static bool mark_instruction(SumSearch *search, PtxInstruction *instruction) {
    search->has_found = false;
    ptx_visit_values(instruction, mark_value, search);
    return search->has_found;
}

static void find_sums(SumSearch *search, PtxInstruction *instruction) {
    if (instruction->opcode != PTX_WGMMA &&
        !(instruction->opcode == PTX_MOV && mark_instruction(search, instruction)))
        return;
    const PtxOperand *results = instruction->operands;
    for (const PtxValue *result = results->parts; result < results->parts + results->count; result++)
        if (result->kind == PTX_REGISTER)
            search->are_sums[result->place] = true;
}

void ptx_mark_sums(Arena *arena, PtxProgram *program) {
    EACH (instruction, program->code)
        program->has_wgmma |= instruction->opcode == PTX_WGMMA;
    if (!program->has_wgmma)
        return;
    SumSearch search = {NEW_ARRAY(arena, bool, program->register_count)};
    for (int pass = 0; pass < MOST_COPIES_IN_A_ROW; pass++)
        EACH (instruction, program->code)
            find_sums(&search, instruction);
    EACH (instruction, program->code)
        instruction->traits |= mark_instruction(&search, instruction) ? PTX_TOUCHES_SUMS : 0;
}

/* NULL unless that warp is the first of its group. */
static PtxWarpGroup *group_led_by(PtxBlock *block, uint32_t warp) {
    return warp % PTX_GROUP_WARPS ? NULL : &block->warp_groups[warp / PTX_GROUP_WARPS];
}

#define EACH_GROUP(group, block, mask)                                                                       \
    for (uint32_t warp_ = (mask)->first; warp_ < (mask)->end; warp_++)                                       \
        for (PtxWarpGroup *group = (mask)->warps[warp_] ? group_led_by(block, warp_) : NULL; group;          \
             group = NULL)

static PtxTicket new_ticket(const PtxBlock *block, const PtxWarpGroup *group, const PtxInstruction *wgmma) {
    return (PtxTicket){group->committed + 1, (uint32_t)(wgmma - block->program->code.items)};
}

bool ptx_commit_products(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    (void)instruction;
    EACH_GROUP (group, block, active)
        group->committed++;
    return true;
}

bool ptx_finish_products(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    const uint64_t left = instruction->operands[0].parts->bits;
    EACH_GROUP (group, block, active)
        group->finished = MAX(group->finished, (uint32_t)(group->committed - MIN(left, group->committed)));
    return true;
}

static void report(PtxBlock *block, const PtxInstruction *instruction, PtxTicket ticket,
                   const char *message) {
    if (block->race->severity)
        return;
    const Location *start = block->program->code.items[ticket.instruction].location;
    ptx_fail(block, instruction, "race", "%s", message);
    diagnostic_add_detail(block->fault, "here the `wgmma` ends first; on a GPU the results can be wrong");
    diagnostic_add_detail(block->fault,
                          "help: wait for it before this line, as with `warpgroup_mma_wait(0, ...)`");
    if (start)
        diagnostic_add_note(block->fault, start, "it started here");
    ptx_survive(block, block->race, SEVERITY_FAULT);
}

/* Factors */

void ptx_note_factor(PtxBlock *block, const PtxInstruction *wgmma, uint32_t warp, const char *place) {
    PtxWarpGroup *group = group_led_by(block, warp);
    if (group)
        group->chunks[(place - block->shared) / PTX_CHUNK] = new_ticket(block, group, wgmma);
}

void ptx_check_overwrite(PtxBlock *block, const PtxInstruction *instruction, const char *place) {
    const PtxBlock *owner = ptx_owner_of(block, place);
    for (uint32_t i = 0; owner && i * PTX_GROUP_WARPS * PTX_WARP < owner->threads; i++) {
        const PtxWarpGroup *group = &owner->warp_groups[i];
        const PtxTicket ticket = group->chunks[(place - owner->shared) / PTX_CHUNK];
        if (ticket.batch > group->finished)
            report(block, instruction, ticket,
                   "this overwrites shared memory that a `wgmma` may still be reading");
    }
}

/* Sums */

static PtxTicket latest_source(const PtxWarpGroup *group, const PtxInstruction *instruction) {
    PtxTicket latest = {0};
    for (uint32_t i = ptx_writes(instruction); i < instruction->operand_count; i++) {
        const PtxOperand *operand = &instruction->operands[i];
        for (const PtxValue *value = operand->parts; value < operand->parts + operand->count; value++)
            if (value->may_be_sum && group->slots[value->place].batch > latest.batch)
                latest = group->slots[value->place];
    }
    return latest;
}

void ptx_follow_sums(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    const PtxOperand *results = instruction->operands;
    EACH_GROUP (group, block, active) {
        PtxTicket ticket = latest_source(group, instruction);
        /* Triton adds up partial fp8 sums before it commits their batch, and an H100 gets those right. */
        if (ticket.batch > group->finished && ticket.batch <= group->committed &&
            instruction->opcode != PTX_MOV)
            report(block, instruction, ticket,
                   "this uses the result of a `wgmma` that has not been waited for");
        if (instruction->opcode == PTX_WGMMA)
            ticket = new_ticket(block, group, instruction);
        for (uint32_t i = 0; ptx_writes(instruction) && i < results->count; i++)
            if (results->parts[i].may_be_sum)
                group->slots[results->parts[i].place] = ticket;
    }
}
