/* `mma` and `wgmma`. Their fragments become plain matrices, which `cpu` multiplies as tensor cores do.
 *
 * Lane i of a warp holds parts of row i / 4 of each 8, and in it the (i % 4)-th register's worth of each 4.
 */
#include "ptx/block.h"

enum { WARP_ROWS = 16, DEPTH_BYTES = 32, MAX_COLUMNS = 256, MAX_DEPTH_BYTES = 128 };

static unsigned bytes_of(PtxType type) { return ptx_type_bits(type) / 8; }
static unsigned per_register(PtxType type) { return MAX(4 / bytes_of(type), 1U); }

static bool has_registers(const PtxOperand *operand, unsigned elements, PtxType type) {
    return operand->count * per_register(type) * PTX_WARP == elements;
}

static bool multiplies(PtxType sum, PtxType factor) {
    switch (factor) {
    case PTX_F16:
    case PTX_E4M3:
    case PTX_E5M2: return sum == PTX_F32 || sum == PTX_F16;
    case PTX_BF16:
    case PTX_TF32: return sum == PTX_F32;
    case PTX_S8:
    case PTX_U8: return sum == PTX_S32;
    default: return factor == PTX_F64 && sum == PTX_F64;
    }
}

bool ptx_fits_tensor_cores(const PtxInstruction *instruction) {
    const unsigned m = instruction->m, n = instruction->n, k = instruction->k;
    const PtxType sum = instruction->types[0], left = instruction->types[1], right = instruction->types[2];
    const PtxOperand *operands = instruction->operands;
    if (!multiplies(sum, left) || !multiplies(sum, right) || bytes_of(left) != bytes_of(right))
        return false;
    if (instruction->opcode == PTX_WGMMA)
        return m == PTX_GROUP_WARPS * WARP_ROWS && n % 8 == 0 && k * bytes_of(left) == DEPTH_BYTES &&
               sum != PTX_F64 && has_registers(&operands[0], WARP_ROWS * n, sum) &&
               (operands[1].count == 1 || operands[1].count == 4);
    return (m == 8 || m == WARP_ROWS) && n == 8 && is_power_of_two(k) && instruction->types[3] == sum &&
           k * bytes_of(left) <= (sum == PTX_F64 ? MAX_DEPTH_BYTES : DEPTH_BYTES) &&
           has_registers(&operands[0], m * n, sum) && has_registers(&operands[1], m * k, left) &&
           has_registers(&operands[2], k * n, right) && has_registers(&operands[3], m * n, sum);
}

/* The work of one instruction. It is done transposed, sums[n][m] += right[n][k] left[k][m], as `m` is always
 * a whole vector or less. */
typedef struct {
    PtxBlock *block;
    const PtxInstruction *instruction;
    size_t m, n, k;
    char *packed, *lanes, *left, *right, *sums, *scratch;
} Multiplication;

static Multiplication start(PtxBlock *block, const PtxInstruction *instruction) {
    enum { SMALL = 32 << 10, SUMS = PTX_GROUP_WARPS * WARP_ROWS * MAX_COLUMNS * 4 };
    char *at = block->matrices;
    return (Multiplication){
        block,      instruction,    instruction->m, instruction->n, instruction->k,       at,
        at + SMALL, at + 2 * SMALL, at + 3 * SMALL, at + 4 * SMALL, at + 4 * SMALL + SUMS};
}

static size_t lane_bytes_of(PtxType type) { return type == PTX_F64 ? 8 : 4; }

/* Packs a factor's registers into rows of `k` elements. There are `tiles` times 8 rows. */
static void pack_fragment(const Multiplication *x, const PtxOperand *operand, uint32_t warp, PtxType type,
                          size_t tiles, char *packed) {
    const size_t bytes = lane_bytes_of(type), pitch = x->k * bytes_of(type);
    for (size_t r = 0; r < operand->count; r++) {
        char *corner = packed + r % tiles * 8 * pitch + r / tiles * 4 * bytes;
        const bool is_plain =
            operand->parts[r].kind == PTX_REGISTER && !operand->parts[r].is_wide && bytes == 4;
        for (size_t row = 0; is_plain && row < 8; row++)
            memcpy(corner + row * pitch,
                   (uint32_t *)ptx_lanes(x->block, &operand->parts[r]) + warp * PTX_WARP + row * 4, 16);
        for (uint32_t lane = 0; !is_plain && lane < PTX_WARP; lane++) {
            const uint64_t bits = ptx_read_raw(x->block, &operand->parts[r], warp * PTX_WARP + lane);
            char *place = corner + lane / 4 * pitch + lane % 4 * bytes;
            if (bytes == 8)
                memcpy(place, &bits, 8);
            else
                memcpy(place, &bits, 4);
        }
    }
}

static void transpose(char *out, const char *in, size_t rows, size_t columns, size_t bytes) {
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            write_lane(out, column * rows + row, (unsigned)bytes,
                       read_lane(in, row * columns + column, (unsigned)bytes));
}

static void widen_left(const Multiplication *x) {
    const PtxType type = x->instruction->types[1];
    x->block->program->tier->widen(x->lanes, x->packed, x->m * x->k, type);
    transpose(x->left, x->lanes, x->m, x->k, lane_bytes_of(type));
}

/* Between a warp's registers and its rows of the sums, which start at `first_row`. */
static void move_sums(const Multiplication *x, const PtxOperand *operand, uint32_t warp, size_t first_row,
                      bool is_result) {
    const PtxType type = x->instruction->types[0];
    const size_t per = per_register(type), tiles = MIN(x->m, (size_t)WARP_ROWS) / 8, m = x->m;
    const unsigned bytes = (unsigned)lane_bytes_of(type);
    for (size_t i = 0; i < operand->count * per; i++) {
        const PtxValue *value = &operand->parts[i / per];
        const size_t corner = (i / 2 / tiles * 8 + i % 2) * m + first_row + i / 2 % tiles * 8;
        if (value->kind == PTX_REGISTER && !value->is_wide && bytes_of(type) == 4) {
            uint32_t *lanes = (uint32_t *)ptx_lanes(x->block, value) + warp * PTX_WARP,
                     *sums = (uint32_t *)x->sums + corner;
            for (size_t column = 0; column < 4; column++)
                for (size_t row = 0; row < 8; row++)
                    *(is_result ? &lanes[row * 4 + column] : &sums[column * 2 * m + row]) =
                        is_result ? sums[column * 2 * m + row] : lanes[row * 4 + column];
            continue;
        }
        for (uint32_t lane = 0; lane < PTX_WARP; lane++) {
            const size_t place = corner + lane % 4 * 2 * m + lane / 4, shift = i % per * 16;
            const uint64_t old = ptx_read_raw(x->block, value, warp * PTX_WARP + lane),
                           sum = (uint64_t)read_lane(x->sums, place, bytes);
            if (!is_result)
                write_lane(x->sums, place, bytes,
                           (int64_t)(per > 1 ? format_decode(FORMAT_F16, old >> shift & 0xffff) : old));
            else
                ptx_write(x->block, value, warp * PTX_WARP + lane,
                          per > 1 ? (shift ? old & 0xffff : 0) |
                                        (uint64_t)format_encode(FORMAT_F16, (uint32_t)sum) << shift
                                  : sum);
        }
    }
}

static int least_exponent(PtxType type) { return 2 - (1 << (PTX_TYPES[type].exponent_bits - 1)); }

/* docs/numerics.md has the table. */
static TensorCore tensor_core_for(const PtxInstruction *instruction, const Target *target) {
    const PtxType left = instruction->types[1], right = instruction->types[2];
    TensorCore core = {.group = target->accumulator.group >> (left == PTX_TF32),
                       .fraction_bits = target->accumulator.fraction_bits,
                       .result_fraction_bits = 23,
                       .least_exponents = {least_exponent(right), least_exponent(left)},
                       .least_top_exponent = target->accumulator.least_top_exponent,
                       .rounds_to_half = instruction->types[0] == PTX_F16};
    if (bytes_of(left) == 1 && (instruction->opcode == PTX_WGMMA || !target->has_warp_groups)) {
        core.group *= 2;
        core.fraction_bits = core.result_fraction_bits = 13;
    } else if (bytes_of(left) == 1) {
        core.takes_pairs = true;
        core.least_exponents[0] = core.least_exponents[1] = least_exponent(PTX_F16);
    }
    return core;
}

static void multiply_integers(const Multiplication *x, Dot dot) {
    int32_t *sums = (int32_t *)x->sums, *products = dot.out = x->scratch + (32 << 10);
    dot.sum = (Lanes){(int32_t[LANE_GROUP]){0}, 0};
    x->block->program->cpu->dot_i32(&dot);
    for (size_t i = 0; i < x->m * x->n; i++) {
        const int64_t total = (int64_t)sums[i] + products[i];
        sums[i] =
            (int32_t)(x->instruction->flags & PTX_SATFINITE ? MIN(MAX(total, INT32_MIN), INT32_MAX) : total);
    }
}

static void multiply(const Multiplication *x) {
    const Cpu *cpu = x->block->program->cpu;
    const Target *target = x->block->grid->launch->target;
    const PtxType type = x->instruction->types[0];
    Prefetcher idle = {0};
    const Dot dot = {x->sums, all_lanes(x->sums), x->right, x->left, x->n, x->m, x->k, x->scratch, &idle};
    if (type == PTX_S32) {
        multiply_integers(x, dot);
    } else if (type == PTX_F64) {
        cpu->dot_f64(&dot);
    } else {
        const TensorCore core = tensor_core_for(x->instruction, target);
        float *sums = (float *)x->sums;
        if (core.group)
            cpu->dot_on_tensor_cores(&dot, &core);
        else
            cpu->dot_f32(&dot);
        for (size_t i = 0; type == PTX_F16 && i < x->m * x->n; i++)
            sums[i] = format_round(FORMAT_F16, sums[i]);
    }
}

bool ptx_multiply_in_warp(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    const Multiplication x = start(block, instruction);
    for (uint32_t warp = active->first; warp < active->end; warp++) {
        if (!active->warps[warp])
            continue;
        pack_fragment(&x, &instruction->operands[1], warp, instruction->types[1], x.m / 8, x.packed);
        widen_left(&x);
        pack_fragment(&x, &instruction->operands[2], warp, instruction->types[2], 1, x.packed);
        block->program->tier->widen(x.right, x.packed, x.n * x.k, instruction->types[2]);
        move_sums(&x, &instruction->operands[3], warp, 0, false);
        multiply(&x);
        move_sums(&x, &instruction->operands[0], warp, 0, true);
    }
    return true;
}

/* Warp groups */

/* Where 16 bytes of a matrix in shared memory lie. They run along K, or else along M or N. `line` counts
 * along the other of those axes. */
static uint64_t chunk_address(uint64_t descriptor, size_t line, size_t chunk, bool runs_along_k) {
    const uint64_t start = (descriptor & 0x3fff) << 4, leading = (descriptor >> 16 & 0x3fff) << 4,
                   stride = (descriptor >> 32 & 0x3fff) << 4;
    const unsigned mode = (unsigned)(descriptor >> 62), span = mode ? 256U >> mode : 16, chunks = span / 16;
    const bool swaps = !mode && !runs_along_k;
    const uint64_t address = start + line % 8 * span + line / 8 * (swaps ? leading : stride) +
                             chunk % chunks * 16 + chunk / chunks * (swaps ? stride : leading);
    const uint64_t phase = (descriptor >> 49 & 7) << 7;
    return ptx_swizzle(address - phase, span) + phase;
}

/* Packs `count` rows of `k` elements, from row `first` on. */
static bool pack_shared(const Multiplication *x, uint32_t operand, uint32_t thread, size_t first,
                        size_t count, bool transposes) {
    const uint64_t descriptor = ptx_read_raw(x->block, x->instruction->operands[operand].parts, thread);
    const size_t lines = transposes ? x->k : count, chunks = transposes ? count / 8 : 2;
    for (size_t line = 0; line < lines; line++) {
        for (size_t chunk = 0; chunk < chunks; chunk++) {
            const uint64_t address = transposes ? chunk_address(descriptor, line, first / 8 + chunk, false)
                                                : chunk_address(descriptor, first + line, chunk, true);
            const char *source =
                ptx_reach(x->block, x->instruction, thread,
                          ptx_in_rank(PTX_SHARED_WINDOW + (uint32_t)address, x->block->rank), 16, PTX_READS);
            if (!source)
                return false;
            ptx_note_factor(x->block, x->instruction, thread / PTX_WARP, source);
            if (!transposes)
                memcpy(x->packed + line * DEPTH_BYTES + chunk * 16, source, 16);
            for (size_t i = 0; transposes && i < 8; i++)
                memcpy(x->packed + (chunk * 8 + i) * DEPTH_BYTES + line * 2, source + i * 2, 2);
        }
    }
    return true;
}

/* After the operand that says whether to add come the factors' signs, and whether those in shared memory are
 * transposed. */
static int64_t setting(const PtxInstruction *instruction, uint32_t index) {
    return index < instruction->operand_count ? (int64_t)instruction->operands[index].parts->bits : 0;
}

static bool multiply_warps(Multiplication *x, uint32_t first_warp, uint32_t warps) {
    const PtxInstruction *instruction = x->instruction;
    const PtxOperand *operands = instruction->operands;
    const uint32_t thread = first_warp * PTX_WARP;
    const bool is_left_shared = operands[1].count == 1, may_transpose = bytes_of(instruction->types[1]) == 2;
    x->m = warps * WARP_ROWS;
    if (is_left_shared && !pack_shared(x, 1, thread, first_warp % PTX_GROUP_WARPS * WARP_ROWS, x->m,
                                       may_transpose && setting(instruction, 6)))
        return false;
    for (uint32_t i = 0; !is_left_shared && i < warps; i++)
        pack_fragment(x, &operands[1], first_warp + i, instruction->types[1], 2,
                      x->packed + i * WARP_ROWS * DEPTH_BYTES);
    widen_left(x);
    for (size_t i = 0; (setting(instruction, 4) < 0) != (setting(instruction, 5) < 0) && i < x->m * x->k; i++)
        ((uint32_t *)x->left)[i] ^= FLOAT_SIGN;
    if (!pack_shared(x, 2, thread, 0, x->n, may_transpose && setting(instruction, 6U + is_left_shared)))
        return false;
    x->block->program->tier->widen(x->right, x->packed, x->n * x->k, instruction->types[2]);
    const bool adds = ptx_operand(x->block, instruction, 3, thread) != 0;
    if (!adds)
        memset(x->sums, 0, x->m * x->n * sizeof(float));
    for (uint32_t i = 0; adds && i < warps; i++)
        move_sums(x, &operands[0], first_warp + i, i * WARP_ROWS, false);
    multiply(x);
    for (uint32_t i = 0; i < warps; i++)
        move_sums(x, &operands[0], first_warp + i, i * WARP_ROWS, true);
    return true;
}

bool ptx_multiply_in_group(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    Multiplication x = start(block, instruction);
    for (uint32_t warp = active->first, warps; warp < active->end; warp += warps) {
        warps = active->is_dense && warp % PTX_GROUP_WARPS == 0 && warp + PTX_GROUP_WARPS <= active->end
                    ? PTX_GROUP_WARPS
                    : 1;
        if (active->warps[warp] && !multiply_warps(&x, warp, warps))
            return false;
    }
    return true;
}
