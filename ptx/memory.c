/* Loads and stores. Every access is checked. */
#include "ptx/block.h"

#include <inttypes.h>

enum { LARGEST_ALIGNMENT = 16 };

uint64_t ptx_address(const PtxBlock *block, const PtxOperand *operand, PtxSpace space, uint32_t thread) {
    const uint64_t address = ptx_read_raw(block, operand->parts, thread) + (uint64_t)operand->offset;
    return ptx_generic_address(address, space);
}

static bool holds(const PtxBuffer *buffer, uint64_t address, size_t bytes) {
    return buffer->bytes >= bytes && address - (uintptr_t)buffer->start <= buffer->bytes - bytes;
}

const PtxBuffer *ptx_find_buffer(PtxBlock *block, uint64_t address, size_t bytes) {
    const PtxLaunch *launch = block->grid->launch;
    if (block->last_buffer && !block->last_buffer->is_read_only && holds(block->last_buffer, address, bytes))
        return block->last_buffer;
    const PtxBuffer *found = NULL; /* of overlapping ones, one that can be written */
    for (uint32_t i = 0; i < launch->buffer_count && (!found || found->is_read_only); i++)
        found = holds(&launch->buffers[i], address, bytes) ? &launch->buffers[i] : found;
    block->last_buffer = found;
    return found;
}

static const char *const ACTIONS[] = {"load from", "store to", "atomic update of"};

static uint64_t distance_from(const PtxBuffer *buffer, uint64_t address) {
    const uint64_t start = (uintptr_t)buffer->start;
    return address < start ? start - address : address - start - MIN(address - start, buffer->bytes);
}

static void describe_stray(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread,
                           uint64_t address, size_t bytes, PtxAccess access) {
    const PtxLaunch *launch = block->grid->launch;
    const PtxBuffer *nearest = NULL;
    for (const PtxBuffer *buffer = launch->buffers; buffer < launch->buffers + launch->buffer_count; buffer++)
        if (buffer->name && (!nearest || distance_from(buffer, address) < distance_from(nearest, address)))
            nearest = buffer;
    ptx_fail(block, instruction, "out-of-bounds", "%s memory that belongs to no tensor of this launch",
             ACTIONS[access]);
    diagnostic_add_detail(block->fault, "in thread %u, `%.60s` reaches %zu bytes at 0x%" PRIx64, thread,
                          instruction->text, bytes, address);
    if (nearest)
        diagnostic_add_detail(block->fault,
                              "that is byte %" PRId64 " of the nearest tensor, `%.60s`, which has %zu",
                              (int64_t)(address - (uintptr_t)nearest->start), nearest->name, nearest->bytes);
}

static char *reach_global(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread,
                          uint64_t address, size_t bytes, PtxAccess access) {
    static const char zeros[PTX_MAP_BYTES];
    const PtxBuffer *buffer = ptx_find_buffer(block, address, bytes);
    if (buffer && (access == PTX_READS || !buffer->is_read_only))
        return memory_at(address);
    if (buffer) {
        ptx_fail(block, instruction, "read-only", "%s `%.60s`, which is read-only", ACTIONS[access],
                 buffer->name ? buffer->name : "memory");
        return NULL;
    }
    const bool is_survived = access == PTX_READS && bytes <= sizeof zeros;
    if (!is_survived || !block->warning->severity)
        describe_stray(block, instruction, thread, address, bytes, access);
    if (is_survived && !block->warning->severity) {
        diagnostic_add_detail(block->fault, "it reads as zero here; on a GPU it reads other data or crashes");
        ptx_survive(block, block->warning, SEVERITY_WARNING);
    }
    return is_survived ? (char *)zeros : NULL;
}

/* The block whose rank a shared address has. If there is none, the address is out of this one's bounds. */
static const PtxBlock *block_at(const PtxBlock *block, uint64_t address) {
    return ptx_rank_of(address) < block->program->cluster_size ? &block->cluster[ptx_rank_of(address)]
                                                               : block;
}

static PtxRegion window_at(const PtxBlock *block, uint64_t address, uint32_t thread) {
    const PtxProgram *program = block->program;
    switch (address & -PTX_WINDOW_BYTES) {
    case PTX_SHARED_WINDOW:
        block = block_at(block, address);
        return (PtxRegion){"shared", ptx_in_rank(PTX_SHARED_WINDOW + PTX_SHARED_START, block->rank),
                           block->shared_end - PTX_SHARED_START, block->shared + PTX_SHARED_START};
    case PTX_LOCAL_WINDOW:
        return (PtxRegion){"local", PTX_LOCAL_WINDOW, program->local_bytes,
                           block->local + round_up(program->local_bytes, 16) * thread};
    case PTX_STATIC_WINDOW:
        return (PtxRegion){"constant", PTX_STATIC_WINDOW, program->statics.count, block->grid->statics};
    default: return (PtxRegion){0};
    }
}

char *ptx_reach(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread, uint64_t address,
                size_t bytes, PtxAccess access) {
    const size_t alignment = MIN(bytes & -bytes, (size_t)LARGEST_ALIGNMENT);
    if (address & (alignment - 1)) {
        ptx_fail(block, instruction, "misaligned", "%s an address that is not a multiple of %zu",
                 ACTIONS[access], alignment);
        diagnostic_add_detail(block->fault, "in thread %u, `%.60s` reaches 0x%" PRIx64, thread,
                              instruction->text, address);
        return NULL;
    }
    const PtxRegion window = window_at(block, address, thread);
    if (!window.name)
        return reach_global(block, instruction, thread, address, bytes, access);
    const PtxBlock *owner = address - PTX_SHARED_WINDOW < PTX_WINDOW_BYTES ? block_at(block, address) : block;
    if (owner != block && !owner->path_count) {
        ptx_fail(block, instruction, "out-of-bounds", "%s the shared memory of a thread block that has ended",
                 ACTIONS[access]);
        diagnostic_add_detail(block->fault, "in block %u, `%.60s` reaches into block %u of its cluster",
                              block->rank, instruction->text, owner->rank);
        diagnostic_add_detail(block->fault,
                              "help: keep that block alive with a cluster barrier at the end of the kernel");
        return NULL;
    }
    if (window.bytes >= bytes && address - window.start <= window.bytes - bytes)
        return window.memory + (address - window.start);
    ptx_fail(block, instruction, "out-of-bounds", "%s %s memory outside the %" PRIu64 " bytes that there are",
             ACTIONS[access], window.name, window.bytes);
    diagnostic_add_detail(block->fault, "in thread %u, `%.60s` reaches %zu bytes at offset %" PRId64, thread,
                          instruction->text, bytes, (int64_t)(address - window.start));
    return NULL;
}

/* Loads and stores */

static char *reach_and_remember(PtxAccessor *a, uint32_t thread, uint64_t address) {
    char *memory = ptx_reach(a->block, a->instruction, thread, address, a->bytes, a->access);
    const PtxBuffer *buffer = a->block->last_buffer;
    PtxRegion region = window_at(a->block, address, thread);
    if (!region.name && buffer)
        region = (PtxRegion){NULL, (uintptr_t)buffer->start, buffer->bytes, buffer->start};
    if (memory && region.bytes >= a->bytes && region.start != PTX_LOCAL_WINDOW) {
        a->region = region;
        a->region.bytes -= a->bytes - 1;
    }
    return memory;
}

static bool locate_warp(PtxAccessor *a, uint32_t warp, uint32_t lanes, char **places) {
    const PtxValue *base = a->address->parts;
    const uint64_t misalignment = MIN(a->bytes, (size_t)LARGEST_ALIGNMENT) - 1;
    const uint64_t window = ptx_address(a->block, &(PtxOperand){&(PtxValue){0}}, a->space, 0);
    const bool is_vector = base->kind == PTX_REGISTER && !a->block->program->settings.has_plain_loops;
    const PtxAddresses addresses = {
        is_vector ? (char *)ptx_lanes(a->block, base) + warp * PTX_WARP * (base->is_wide ? 8 : 4) : NULL,
        base->is_wide, (uint64_t)a->address->offset, window ? UINT32_MAX : UINT64_MAX, window};
    if (is_vector && lanes && !a->region.bytes) {
        const uint32_t first = warp * PTX_WARP + (uint32_t)__builtin_ctz(lanes);
        if (!reach_and_remember(a, first, ptx_address(a->block, a->address, a->space, first)))
            return false;
    }
    if (is_vector)
        lanes &= a->block->program->tier->locate(places, &addresses, &a->region, misalignment);
    for (; lanes; lanes &= lanes - 1) {
        const uint32_t lane = (uint32_t)__builtin_ctz(lanes), thread = warp * PTX_WARP + lane;
        places[lane] = reach_and_remember(a, thread, ptx_address(a->block, a->address, a->space, thread));
        if (!places[lane])
            return false;
    }
    return true;
}

bool ptx_reach_warp(PtxAccessor *a, uint32_t warp, uint32_t lanes, char **places) {
    if (!locate_warp(a, warp, lanes, places))
        return false;
    const bool may_race = a->block->program->has_wgmma && a->access != PTX_READS && a->space != PTX_GLOBAL;
    for (; may_race && lanes; lanes &= lanes - 1)
        ptx_check_overwrite(a->block, a->instruction, places[__builtin_ctz(lanes)]);
    return true;
}

PtxAccessor ptx_start_access(PtxBlock *block, const PtxInstruction *instruction, size_t bytes,
                             PtxAccess access, const PtxMask *active) {
    const uint32_t operand = ptx_writes(instruction);
    if (block->grid->launch->traffic)
        ptx_count_traffic(block, instruction, operand, bytes, access, active);
    return (PtxAccessor){block, instruction, &instruction->operands[operand], instruction->spaces[0],
                         bytes, access};
}

/* Moves one element of each active lane. The sizes are constants where it is inlined. */
ALWAYS_INLINE void move_element(char *registers, size_t lane_bytes, char *const *places, uint32_t lanes,
                                size_t offset, size_t bytes, bool is_store) {
    for (uint32_t lane = 0; lane < PTX_WARP; lane++) {
        uint64_t bits = 0;
        if (!(lanes >> lane & 1))
            continue;
        memcpy(&bits, is_store ? registers + lane * lane_bytes : places[lane] + offset, bytes);
        if (is_store)
            memcpy(places[lane] + offset, &bits, bytes);
        else
            memcpy(registers + lane * lane_bytes, &bits, lane_bytes);
    }
}

typedef uint32_t Quad __attribute__((vector_size(16), aligned(1), may_alias));

/* A whole warp's vectors of four words, as transpositions of four lanes at a time. */
ALWAYS_INLINE bool moves_quads(const PtxBlock *block, const PtxOperand *data, uint32_t warp,
                               char *const *places, bool is_store) {
    Quad *registers[4];
    for (size_t i = 0; i < 4; i++) {
        if (data->parts[i].kind != PTX_REGISTER || data->parts[i].is_wide)
            return false;
        registers[i] = (Quad *)((uint32_t *)ptx_lanes(block, &data->parts[i]) + warp * PTX_WARP);
    }
    for (size_t group = 0; group < PTX_WARP / 4; group++) {
        Quad in[4];
        for (size_t i = 0; i < 4; i++)
            in[i] = is_store ? registers[i][group] : *(Quad *)places[4 * group + i];
        const Quad low = {in[0][0], in[1][0], in[0][1], in[1][1]},
                   high = {in[0][2], in[1][2], in[0][3], in[1][3]};
        const Quad left = {in[2][0], in[3][0], in[2][1], in[3][1]},
                   right = {in[2][2], in[3][2], in[2][3], in[3][3]};
        const Quad out[] = {{low[0], low[1], left[0], left[1]},
                            {low[2], low[3], left[2], left[3]},
                            {high[0], high[1], right[0], right[1]},
                            {high[2], high[3], right[2], right[3]}};
        for (size_t i = 0; i < 4; i++)
            *(is_store ? (Quad *)places[4 * group + i] : &registers[i][group]) = out[i];
    }
    return true;
}

ALWAYS_INLINE void move_part(const PtxBlock *block, const PtxValue *value, uint32_t warp, char *const *places,
                             uint32_t lanes, size_t offset, bool is_store) {
    const size_t bytes = ptx_type_bits(value->type) / 8, lane_bytes = value->is_wide ? 8 : 4;
    const bool is_plain =
        value->kind == PTX_REGISTER &&
        (bytes == lane_bytes || (!value->is_wide && (is_store || !ptx_is_signed(value->type))));
    char *registers = is_plain ? (char *)ptx_lanes(block, value) + warp * PTX_WARP * lane_bytes : NULL;
    if (is_plain && bytes == 4 && lanes == UINT32_MAX) {
        move_element(registers, 4, places, UINT32_MAX, offset, 4, is_store);
    } else if (is_plain && bytes == 4) {
        move_element(registers, 4, places, lanes, offset, 4, is_store);
    } else if (is_plain && bytes == 2) {
        move_element(registers, 4, places, lanes, offset, 2, is_store);
    } else if (is_plain && bytes == 1) {
        move_element(registers, 4, places, lanes, offset, 1, is_store);
    } else if (is_plain && value->is_wide) {
        move_element(registers, 8, places, lanes, offset, 8, is_store);
    } else {
        for (; lanes; lanes &= lanes - 1) {
            const uint32_t lane = (uint32_t)__builtin_ctz(lanes), thread = warp * PTX_WARP + lane;
            uint64_t bits = is_store ? ptx_read(block, value, thread) : 0;
            move_bytes((char *)&bits, (uintptr_t)(places[lane] + offset), bytes, is_store);
            if (!is_store)
                ptx_write(block, value, thread, bits);
        }
    }
}

ALWAYS_INLINE bool move(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active,
                        bool is_store) {
    const PtxOperand *data = &instruction->operands[is_store];
    const size_t bytes = ptx_type_bits(instruction->types[0]) / 8;
    PtxAccessor accessor =
        ptx_start_access(block, instruction, bytes * data->count, is_store ? PTX_WRITES : PTX_READS, active);
    const bool may_be_quads = bytes == 4 && data->count == 4 && !block->program->settings.has_plain_loops;
    atomic_thread_fence(memory_order_acq_rel);
    for (uint32_t warp = active->first; warp < active->end; warp++) {
        char *places[PTX_WARP];
        if (!ptx_reach_warp(&accessor, warp, active->warps[warp], places))
            return false;
        if (may_be_quads && active->warps[warp] == UINT32_MAX &&
            moves_quads(block, data, warp, places, is_store))
            continue;
        for (uint32_t part = 0; active->warps[warp] && part < data->count; part++)
            move_part(block, &data->parts[part], warp, places, active->warps[warp], part * bytes, is_store);
    }
    return true;
}

bool ptx_load(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    block->has_polled |= instruction->flags & (PTX_VOLATILE | PTX_RELAXED | PTX_ACQUIRE);
    return move(block, instruction, active, false);
}

bool ptx_store(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    return move(block, instruction, active, true);
}

bool ptx_copy_parameter(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    const PtxOperand *operands = instruction->operands;
    EACH_THREAD(thread, active) {
        char *local = window_at(block, PTX_LOCAL_WINDOW, thread).memory;
        memmove(local + operands[0].parts->bits, local + operands[1].parts->bits, operands[2].parts->bits);
    }
    return true;
}

/* Lanes 8 i to 8 i + 7 name the rows of matrix i. Lane j holds two elements of row j / 4, or of that column.
 */
static void move_matrix(uint32_t *lanes, char *const *rows, bool transposes, bool is_store) {
    uint16_t matrix[8][8], turned[8][8];
    if (is_store)
        memcpy(matrix, lanes, sizeof matrix);
    for (size_t row = 0; !is_store && row < 8; row++)
        memcpy(matrix[row], rows[row], sizeof matrix[row]);
    for (size_t row = 0; transposes && row < 8; row++)
        for (size_t column = 0; column < 8; column++)
            turned[row][column] = matrix[column][row];
    if (!is_store)
        memcpy(lanes, transposes ? turned : matrix, sizeof matrix);
    for (size_t row = 0; is_store && row < 8; row++)
        memcpy(rows[row], transposes ? turned[row] : matrix[row], sizeof matrix[row]);
}

bool ptx_move_matrices(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    const bool is_store = instruction->opcode == PTX_STMATRIX;
    const PtxOperand *data = &instruction->operands[is_store];
    PtxMask naming = *active;
    for (uint32_t warp = active->first; warp < active->end; warp++)
        naming.warps[warp] = active->warps[warp] ? (uint32_t)zero_extend(UINT32_MAX, 8 * data->count) : 0;
    PtxAccessor accessor =
        ptx_start_access(block, instruction, 16, is_store ? PTX_WRITES : PTX_READS, &naming);
    for (uint32_t warp = active->first; warp < active->end; warp++) {
        char *rows[PTX_WARP];
        if (!ptx_reach_warp(&accessor, warp, naming.warps[warp], rows))
            return false;
        for (uint32_t i = 0; naming.warps[warp] && i < data->count; i++) {
            uint32_t spare[PTX_WARP];
            const bool is_plain = data->parts[i].kind == PTX_REGISTER && !data->parts[i].is_wide;
            for (uint32_t lane = 0; !is_plain && lane < PTX_WARP; lane++)
                spare[lane] = (uint32_t)data->parts[i].bits;
            move_matrix(is_plain ? (uint32_t *)ptx_lanes(block, &data->parts[i]) + warp * PTX_WARP : spare,
                        rows + 8 * i, instruction->flags & PTX_TRANS, is_store);
        }
    }
    return true;
}
