/* Instructions on one thread's registers: by a vector loop, or else a thread at a time. */
#include "ptx/block.h"

#include <fenv.h>
#include <time.h>

static void set_rounding(const PtxInstruction *instruction, bool is_starting) {
    static const int modes[] = {[PTX_RZ] = FE_TOWARDZERO, [PTX_RM] = FE_DOWNWARD, [PTX_RP] = FE_UPWARD};
    if (instruction->rounding >= PTX_RZ && instruction->rounding <= PTX_RP &&
        !(instruction->flags & PTX_WHOLE))
        fesetround(is_starting ? modes[instruction->rounding] : FE_TONEAREST);
}

bool ptx_run_loop(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    const size_t first = active->first * PTX_WARP, offset = first * (instruction->result.is_wide ? 8 : 4);
    Lanes in[PTX_LOOP_SOURCES];
    for (size_t i = 0; i < PTX_LOOP_SOURCES; i++) {
        const PtxValue *source = &instruction->sources[i];
        in[i] = source->kind == PTX_REGISTER
                    ? all_lanes((char *)ptx_lanes(block, source) + first * (source->is_wide ? 8 : 4))
                    : (Lanes){&source->bits, 0};
    }
    char *result = ptx_lanes(block, &instruction->result);
    set_rounding(instruction, true);
    instruction->loop((active->is_dense ? result : block->spare) + offset, in,
                      active->end * PTX_WARP - first);
    set_rounding(instruction, false);
    if (!active->is_dense)
        block->program->tier->blend(result, block->spare, active, instruction->result.is_wide);
    return true;
}

static uint64_t element_of(uint64_t bits, PtxType type, unsigned index) {
    const unsigned width = PTX_TYPES[type].bits;
    bits >>= index * width;
    return ptx_is_signed(type) ? (uint64_t)sign_extend(bits, width) : zero_extend(bits, width);
}

static uint64_t arithmetic(const PtxInstruction *instruction, const uint64_t *in, uint64_t *carry) {
    const PtxType type = instruction->types[0];
    if (PTX_TYPES[type].count == 1)
        return ptx_is_float(type) ? ptx_float_result(instruction, type, in)
                                  : ptx_integer_result(instruction, type, in, carry);
    uint64_t packed = 0;
    for (unsigned half = 0; half < 2; half++) {
        const uint64_t own[PTX_MAX_SOURCES] = {element_of(in[0], type, half), element_of(in[1], type, half),
                                               element_of(in[2], type, half)};
        const uint64_t result = ptx_is_float(type) ? ptx_float_result(instruction, type, own)
                                                   : ptx_integer_result(instruction, type, own, carry);
        packed |= zero_extend(result, PTX_TYPES[type].bits) << half * PTX_TYPES[type].bits;
    }
    return packed;
}

uint64_t ptx_combine(PtxMode mode, PtxType type, uint64_t old, uint64_t value) {
    PtxInstruction operation = {.types = {type}};
    old = ptx_extend(old, type);
    value = ptx_extend(value, type);
    switch (mode) {
    case PTX_MODE_AND: return old & value;
    case PTX_MODE_OR: return old | value;
    case PTX_MODE_XOR: return old ^ value;
    case PTX_MODE_INC: return old >= value ? 0 : old + 1;
    case PTX_MODE_DEC: return !old || old > value ? value : old - 1;
    case PTX_MODE_ADD: operation.opcode = PTX_ADD; break;
    case PTX_MODE_MIN: operation.opcode = PTX_MIN; break;
    case PTX_MODE_MAX: operation.opcode = PTX_MAX; break;
    default: return value;
    }
    uint64_t carry;
    return arithmetic(&operation, (uint64_t[PTX_MAX_SOURCES]){old, value}, &carry);
}

/* Of a pair, `half` is the one that is compared. For other types, the second result is the opposite. */
static bool compare(const PtxInstruction *instruction, const uint64_t *in, unsigned half) {
    const PtxType type = ptx_last_type(instruction);
    const bool is_pair = PTX_TYPES[type].count > 1;
    const uint64_t a = element_of(in[0], type, half && is_pair), b = element_of(in[1], type, half && is_pair);
    const bool holds = ptx_is_float(type)
                           ? ptx_compare_floats(instruction, type, a, b)
                           : ptx_compare_integers(instruction->mode, ptx_is_signed(type), a, b);
    return ptx_combine(instruction->second_mode, PTX_PRED, in[2], holds != (half && !is_pair));
}

static uint64_t set_by_comparing(const PtxInstruction *instruction, const uint64_t *in) {
    const PtxType type = instruction->types[0];
    const uint64_t truth = ptx_is_float(type) ? ptx_encode(type, 1, PTX_RN) : UINT64_MAX;
    if (PTX_TYPES[instruction->types[1]].count == 1)
        return compare(instruction, in, 0) * truth;
    return compare(instruction, in, 0) * (truth & 0xffff) | compare(instruction, in, 1) * (truth << 16);
}

static bool is_not_negative(const PtxInstruction *instruction, uint64_t bits) {
    const PtxInstruction test = {.flags = instruction->flags, .mode = PTX_MODE_GE};
    return ptx_is_float(instruction->types[1]) ? ptx_compare_floats(&test, instruction->types[1], bits, 0)
                                               : (int64_t)bits >= 0;
}

static void move(const PtxInstruction *instruction, const uint64_t *in, uint64_t *out) {
    const uint32_t to = instruction->operands[0].count, from = instruction->operands[1].count;
    const unsigned bits = ptx_type_bits(instruction->types[0]);
    uint64_t whole = 0;
    for (uint32_t i = 0; i < from; i++)
        whole |= in[i] << i * bits / from;
    for (uint32_t i = 0; i < to; i++)
        out[i] = whole >> i * bits / to;
}

static bool is_in_space(uint64_t address, PtxSpace space) {
    if (space == PTX_GLOBAL)
        return !is_in_space(address, PTX_SHARED) && !is_in_space(address, PTX_LOCAL);
    return address - ptx_window_of(space) < PTX_WINDOW_BYTES;
}

static void evaluate(const PtxInstruction *instruction, const uint64_t *in, uint64_t *out) {
    const uint64_t window = ptx_window_of(instruction->spaces[0]);
    switch (instruction->opcode) {
    case PTX_MOV: move(instruction, in, out); break;
    case PTX_CVT:
    case PTX_CVT_PACK: *out = ptx_convert(instruction, in); break;
    case PTX_SELP: *out = in[2] ? in[0] : in[1]; break;
    case PTX_SLCT: *out = is_not_negative(instruction, in[2]) ? in[0] : in[1]; break;
    case PTX_TESTP: *out = ptx_classify(instruction->mode, instruction->types[0], in[0]); break;
    case PTX_SET: *out = set_by_comparing(instruction, in); break;
    case PTX_CVTA:
        *out =
            instruction->flags & PTX_TO ? in[0] - window : ptx_generic_address(in[0], instruction->spaces[0]);
        break;
    case PTX_MAPA: *out = ptx_in_rank(in[0], (uint32_t)in[1]); break;
    case PTX_ISSPACEP: *out = is_in_space(in[0], instruction->spaces[0]); break;
    case PTX_SETP:
        for (uint32_t half = 0; half < instruction->operands[0].count; half++)
            out[half] = compare(instruction, in, half);
        break;
    default: *out = arithmetic(instruction, in, &out[1]);
    }
}

bool ptx_compute(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    const PtxOperand *results = instruction->operands;
    set_rounding(instruction, true);
    EACH_THREAD(thread, active) {
        uint64_t in[PTX_MAX_SOURCES] = {0}, out[PTX_MAX_RESULTS] = {0};
        uint32_t count = 0;
        for (const PtxOperand *source = results + 1; source < results + instruction->operand_count; source++)
            for (uint32_t part = 0; part < source->count && count < PTX_MAX_SOURCES; part++)
                in[count++] = ptx_read(block, &source->parts[part], thread);
        evaluate(instruction, in, out);
        for (uint32_t part = 0; part < results->count; part++)
            ptx_write(block, &results->parts[part], thread, out[part]);
    }
    set_rounding(instruction, false);
    return true;
}

bool ptx_read_clock(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const uint64_t nanoseconds = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    EACH_THREAD(thread, active) {
        ptx_write(block, instruction->operands[0].parts, thread,
                  nanoseconds >> ptx_operand(block, instruction, 1, thread));
    }
    return true;
}

bool ptx_nothing(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    (void)block, (void)instruction, (void)active;
    return true;
}

bool ptx_sleep(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    block->has_polled = true;
    return ptx_nothing(block, instruction, active);
}

bool ptx_fence(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    atomic_thread_fence(memory_order_seq_cst);
    return ptx_nothing(block, instruction, active);
}

bool ptx_trap(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    (void)active;
    return ptx_fail(block, instruction, "assert", "the kernel reached `trap`");
}
