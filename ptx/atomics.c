/* `atom` and `red`. */
#include "ptx/block.h"

enum { MAX_VECTOR = 8 };

/* Leaves what was there in `*expected`. */
static bool swap_if_equal(char *memory, unsigned bits, uint64_t *expected, uint64_t wanted) {
    const uint64_t before = *expected;
    switch (bits) {
    case 8:
        *expected = __sync_val_compare_and_swap((uint8_t *)memory, (uint8_t)before, (uint8_t)wanted);
        break;
    case 16:
        *expected = __sync_val_compare_and_swap((uint16_t *)memory, (uint16_t)before, (uint16_t)wanted);
        break;
    case 32:
        *expected = __sync_val_compare_and_swap((uint32_t *)memory, (uint32_t)before, (uint32_t)wanted);
        break;
    default: *expected = __sync_val_compare_and_swap((uint64_t *)memory, before, wanted);
    }
    return *expected == before;
}

static void note_update(PtxBlock *block, bool has_changed) {
    *(has_changed ? &block->has_changed_memory : &block->has_polled) = true;
}

static uint64_t add_flushed(uint64_t a, uint64_t b) {
    const float sum =
        flush_subnormal(float_of_bits((uint32_t)a)) + flush_subnormal(float_of_bits((uint32_t)b));
    return isnan(sum) ? PTX_NAN : bits_of_float(flush_subnormal(sum));
}

void ptx_update_element(PtxBlock *block, char *memory, PtxMode mode, PtxType type, uint64_t value,
                        uint64_t *old) {
    const unsigned bits = ptx_type_bits(type);
    /* Only global memory flushes a float32 sum. */
    const bool flushes = type == PTX_F32 && !ptx_owner_of(block, memory);
    uint64_t result;
    *old = 0;
    memcpy(old, memory, bits / 8);
    do
        result = mode == PTX_MODE_ADD && flushes ? add_flushed(*old, value)
                                                 : zero_extend(ptx_combine(mode, type, *old, value), bits);
    while (!swap_if_equal(memory, bits, old, result));
    note_update(block, result != *old);
}

static void update_thread(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread, char *memory) {
    const PtxOperand *values = &instruction->operands[1 + ptx_writes(instruction)];
    const unsigned bits = ptx_type_bits(instruction->types[0]);
    uint64_t old[MAX_VECTOR];
    for (uint32_t part = 0; part < values->count; part++, memory += bits / 8) {
        const uint64_t value = old[part] = zero_extend(ptx_read(block, &values->parts[part], thread), bits);
        if (instruction->mode == PTX_MODE_CAS) {
            const uint64_t wanted = ptx_operand(block, instruction, 3, thread);
            note_update(block, swap_if_equal(memory, bits, &old[part], wanted) && wanted != value);
        } else {
            ptx_update_element(block, memory, instruction->mode, instruction->types[0], value, &old[part]);
        }
    }
    for (uint32_t part = 0; ptx_writes(instruction) && part < values->count; part++)
        ptx_write(block, &instruction->operands[0].parts[part], thread, old[part]);
}

bool ptx_update(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    const size_t bytes =
        ptx_type_bits(instruction->types[0]) / 8 * instruction->operands[1 + ptx_writes(instruction)].count;
    PtxAccessor accessor = ptx_start_access(block, instruction, bytes, PTX_UPDATES, active);
    for (uint32_t warp = active->first; warp < active->end; warp++) {
        char *places[PTX_WARP];
        if (!ptx_reach_warp(&accessor, warp, active->warps[warp], places))
            return false;
        for (uint32_t rest = active->warps[warp]; rest; rest &= rest - 1)
            update_thread(block, instruction, warp * PTX_WARP + (uint32_t)__builtin_ctz(rest),
                          places[__builtin_ctz(rest)]);
    }
    return true;
}
