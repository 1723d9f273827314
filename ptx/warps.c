/* Instructions among the threads of a warp. Each works out a whole warp's results before it writes one. */
#include "ptx/block.h"

typedef struct {
    const PtxBlock *block;
    const PtxInstruction *instruction;
    uint32_t first_thread, lanes; /* those that are active */
    uint64_t values[PTX_WARP];    /* of the first source */
} Warp;

/* A lane's result, with any predicate that goes with it in bit 32. */
typedef uint64_t WarpRule(const Warp *warp, uint32_t lane);

ALWAYS_INLINE bool apply(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active,
                         WarpRule *rule) {
    const PtxOperand *results = instruction->operands;
    for (uint32_t number = active->first; number < active->end; number++) {
        Warp warp = {block, instruction, number * PTX_WARP, active->warps[number]};
        for (uint32_t lane = 0; instruction->operand_count > 1 && lane < PTX_WARP; lane++)
            warp.values[lane] = ptx_operand(block, instruction, 1, warp.first_thread + lane);
        for (uint32_t rest = warp.lanes; rest; rest &= rest - 1) {
            const uint32_t lane = (uint32_t)__builtin_ctz(rest);
            const uint64_t result = rule(&warp, lane);
            ptx_write(block, &results->parts[0], warp.first_thread + lane, (uint32_t)result);
            if (results->count > 1)
                ptx_write(block, &results->parts[1], warp.first_thread + lane, result >> 32);
        }
    }
    return true;
}

static uint32_t operand_of(const Warp *warp, uint32_t index, uint32_t lane) {
    return (uint32_t)ptx_read_raw(warp->block, warp->instruction->operands[index].parts,
                                  warp->first_thread + lane);
}

static uint32_t members_of(const Warp *warp, uint32_t lane) {
    return warp->lanes & operand_of(warp, warp->instruction->operand_count - 1U, lane);
}

static uint64_t shuffled(const Warp *warp, uint32_t lane) {
    const PtxMode mode = warp->instruction->mode;
    const int32_t own = (int32_t)lane, offset = (int32_t)(operand_of(warp, 2, lane) & 31);
    const int32_t control = (int32_t)operand_of(warp, 3, lane), segment = control >> 8 & 31;
    const int32_t limit = (own & segment) | (control & 31 & ~segment);
    int32_t source = (own & segment) | (offset & ~segment);
    if (mode == PTX_MODE_BFLY)
        source = own ^ offset;
    else if (mode != PTX_MODE_IDX)
        source = mode == PTX_MODE_UP ? own - offset : own + offset;
    const bool is_valid = mode == PTX_MODE_UP ? source >= limit : source <= limit;
    return is_valid ? warp->values[source] | (uint64_t)1 << 32 : warp->values[lane];
}

static uint32_t lanes_with(const Warp *warp, uint64_t value) {
    uint32_t lanes = 0;
    for (uint32_t lane = 0; lane < PTX_WARP; lane++)
        lanes |= (uint32_t)(warp->values[lane] == value) << lane;
    return lanes;
}

static uint64_t voted(const Warp *warp, uint32_t lane) {
    const uint32_t members = members_of(warp, lane), ayes = lanes_with(warp, true) & members;
    switch (warp->instruction->mode) {
    case PTX_MODE_ALL: return ayes == members;
    case PTX_MODE_ANY: return ayes != 0;
    case PTX_MODE_UNI: return !ayes || ayes == members;
    default: return ayes;
    }
}

static uint64_t matched(const Warp *warp, uint32_t lane) {
    return lanes_with(warp, warp->values[lane]) & members_of(warp, lane);
}

static uint64_t elected(const Warp *warp, uint32_t lane) {
    const uint32_t leader = (uint32_t)__builtin_ctz(members_of(warp, lane) | 1U << lane);
    return leader | (uint64_t)(leader == lane) << 32;
}

static uint64_t active_lanes(const Warp *warp, uint32_t lane) {
    (void)lane;
    return warp->lanes;
}

/* Lane i holds row i / 4 of an 8 by 8 matrix, at columns 2 (i % 4) and the next. */
static uint64_t transposed(const Warp *warp, uint32_t lane) {
    const uint32_t source = lane % 4 * 8 + lane / 8, shift = lane / 4 % 2 * 16;
    return (warp->values[source] >> shift & 0xffff) | (warp->values[source + 4] >> shift & 0xffff) << 16;
}

#define WARP_HANDLER(name, rule)                                                                             \
    bool name(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {                   \
        return apply(block, instruction, active, rule);                                                      \
    }

WARP_HANDLER(ptx_shuffle, shuffled)
WARP_HANDLER(ptx_vote, voted)
WARP_HANDLER(ptx_match, matched)
WARP_HANDLER(ptx_elect, elected)
WARP_HANDLER(ptx_read_active_mask, active_lanes)
WARP_HANDLER(ptx_transpose_matrix, transposed)

bool ptx_reduce_warp(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    for (uint32_t warp = active->first; warp < active->end; warp++) {
        const uint32_t base = warp * PTX_WARP;
        for (uint32_t rest = active->warps[warp], members; rest; rest &= ~members) {
            const uint32_t first = (uint32_t)__builtin_ctz(rest);
            members = (rest & (uint32_t)ptx_operand(block, instruction, 2, base + first)) | 1U << first;
            uint64_t total = ptx_operand(block, instruction, 1, base + first);
            for (uint32_t lane = first + 1; lane < PTX_WARP; lane++)
                if (members >> lane & 1)
                    total = ptx_combine(instruction->mode, instruction->types[0], total,
                                        ptx_operand(block, instruction, 1, base + lane));
            for (uint32_t lane = first; lane < PTX_WARP; lane++)
                if (members >> lane & 1)
                    ptx_write(block, instruction->operands[0].parts, base + lane, total);
        }
    }
    return true;
}
