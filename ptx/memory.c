/* Loads, stores and atomics. Every access is checked. */
#include "ptx/block.h"

#include <inttypes.h>

enum { LARGEST_ALIGNMENT = 16, MAX_VECTOR = 8 };

uint64_t ptx_address(const PtxBlock *block, const PtxOperand *operand, PtxSpace space, uint32_t thread) {
    const uint64_t address = ptx_read_raw(block, operand->parts, thread) + (uint64_t)operand->offset;
    if (space == PTX_SHARED || space == PTX_LOCAL)
        return (uint32_t)address + (space == PTX_SHARED ? PTX_SHARED_WINDOW : PTX_LOCAL_WINDOW);
    return address;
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
        *block->warning = *block->fault;
        block->warning->severity = SEVERITY_WARNING;
        block->fault->severity = SEVERITY_NONE;
    }
    return is_survived ? (char *)zeros : NULL;
}

/* A stretch of addresses that is all usable. */
typedef struct {
    const char *name;
    uint64_t start, bytes;
    char *memory;
} Region;

static Region window_at(const PtxBlock *block, uint64_t address, uint32_t thread) {
    const PtxProgram *program = block->program;
    switch (address & -PTX_WINDOW_BYTES) {
    case PTX_SHARED_WINDOW:
        return (Region){"shared", PTX_SHARED_WINDOW + PTX_SHARED_START, block->shared_end - PTX_SHARED_START,
                        block->shared + PTX_SHARED_START};
    case PTX_LOCAL_WINDOW:
        return (Region){"local", PTX_LOCAL_WINDOW, program->local_bytes,
                        block->local + round_up(program->local_bytes, 16) * thread};
    case PTX_STATIC_WINDOW:
        return (Region){"constant", PTX_STATIC_WINDOW, program->statics.count, block->grid->statics};
    default: return (Region){0};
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
    const Region window = window_at(block, address, thread);
    if (!window.name)
        return reach_global(block, instruction, thread, address, bytes, access);
    if (window.bytes >= bytes && address - window.start <= window.bytes - bytes)
        return window.memory + (address - window.start);
    ptx_fail(block, instruction, "out-of-bounds", "%s %s memory outside the %" PRIu64 " bytes that there are",
             ACTIONS[access], window.name, window.bytes);
    diagnostic_add_detail(block->fault, "in thread %u, `%.60s` reaches %zu bytes at offset %" PRId64, thread,
                          instruction->text, bytes, (int64_t)(address - window.start));
    return NULL;
}

/* Loads and stores */

/* One instruction's accesses. Most fall in the region of the one before. */
typedef struct {
    PtxBlock *block;
    const PtxInstruction *instruction;
    const PtxOperand *address;
    size_t bytes;
    PtxAccess access;
    Region region; /* its `bytes` counts the addresses at which an access may start */
} Accessor;

static char *reach_and_remember(Accessor *a, uint32_t thread, uint64_t address) {
    char *memory = ptx_reach(a->block, a->instruction, thread, address, a->bytes, a->access);
    const PtxBuffer *buffer = a->block->last_buffer;
    Region region = window_at(a->block, address, thread);
    if (!region.name && buffer)
        region = (Region){NULL, (uintptr_t)buffer->start, buffer->bytes, buffer->start};
    if (memory && region.bytes >= a->bytes && region.start != PTX_LOCAL_WINDOW &&
        !a->block->program->settings.has_plain_loops) {
        a->region = region;
        a->region.bytes -= a->bytes - 1;
    }
    return memory;
}

/* Finds the memory of each active lane of a warp. */
static bool reach_warp(Accessor *a, uint32_t warp, uint32_t lanes, char **places) {
    const PtxSpace space = a->instruction->spaces[0];
    const uint64_t misalignment = MIN(a->bytes, (size_t)LARGEST_ALIGNMENT) - 1;
    const PtxBlock *block = a->block;
    PtxValue base = *a->address->parts;
    const PtxOperand operand = {&base, .offset = a->address->offset};
    Region region = a->region;
    for (; lanes; lanes &= lanes - 1) {
        const uint32_t lane = (uint32_t)__builtin_ctz(lanes), thread = warp * PTX_WARP + lane;
        const uint64_t address = ptx_address(block, &operand, space, thread);
        if (address - region.start < region.bytes && !(address & misalignment)) {
            places[lane] = region.memory + (address - region.start);
            continue;
        }
        places[lane] = reach_and_remember(a, thread, address);
        if (!places[lane])
            return false;
        region = a->region;
    }
    return true;
}

static Accessor start_access(PtxBlock *block, const PtxInstruction *instruction, size_t bytes,
                             PtxAccess access, const PtxMask *active) {
    const uint32_t operand = ptx_writes(instruction);
    if (block->grid->launch->traffic)
        ptx_count_traffic(block, instruction, operand, bytes, access, active);
    return (Accessor){block, instruction, &instruction->operands[operand], bytes, access};
}

/* Moves one element of each active lane. The sizes are constants where it is inlined. */
ALWAYS_INLINE void move_element(char *registers, size_t lane_bytes, char *const *places, uint32_t lanes,
                                size_t offset, size_t bytes, bool is_store) {
    for (; lanes; lanes &= lanes - 1) {
        const uint32_t lane = (uint32_t)__builtin_ctz(lanes);
        uint64_t bits = 0;
        memcpy(&bits, is_store ? registers + lane * lane_bytes : places[lane] + offset, bytes);
        if (is_store)
            memcpy(places[lane] + offset, &bits, bytes);
        else
            memcpy(registers + lane * lane_bytes, &bits, lane_bytes);
    }
}

ALWAYS_INLINE void move_part(const PtxBlock *block, const PtxValue *value, uint32_t warp, char *const *places,
                             uint32_t lanes, size_t offset, bool is_store) {
    const size_t bytes = ptx_type_bits(value->type) / 8, lane_bytes = value->is_wide ? 8 : 4;
    const bool is_plain =
        value->kind == PTX_REGISTER &&
        (bytes == lane_bytes || (!value->is_wide && (is_store || !ptx_is_signed(value->type))));
    char *registers = is_plain ? (char *)ptx_lanes(block, value) + warp * PTX_WARP * lane_bytes : NULL;
    if (is_plain && bytes == 4) {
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
    Accessor accessor =
        start_access(block, instruction, bytes * data->count, is_store ? PTX_WRITES : PTX_READS, active);
    atomic_thread_fence(memory_order_acq_rel);
    for (uint32_t warp = active->first; warp < active->end; warp++) {
        char *places[PTX_WARP];
        if (!reach_warp(&accessor, warp, active->warps[warp], places))
            return false;
        for (uint32_t part = 0; part < data->count; part++)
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
    Accessor accessor = start_access(block, instruction, 16, is_store ? PTX_WRITES : PTX_READS, &naming);
    for (uint32_t warp = active->first; warp < active->end; warp++) {
        char *rows[PTX_WARP];
        if (!reach_warp(&accessor, warp, naming.warps[warp], rows))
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

/* Atomics */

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

void ptx_update_element(PtxBlock *block, char *memory, PtxMode mode, PtxType type, uint64_t value,
                        uint64_t *old) {
    const unsigned bits = ptx_type_bits(type);
    /* Only global memory flushes a float32 sum. */
    const bool flushes = type == PTX_F32 && (uintptr_t)memory - (uintptr_t)block->shared >= block->shared_end;
    uint64_t result;
    *old = 0;
    memcpy(old, memory, bits / 8);
    do
        result = zero_extend(ptx_combine(mode, type, flushes, *old, value), bits);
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
    Accessor accessor = start_access(block, instruction, bytes, PTX_UPDATES, active);
    for (uint32_t warp = active->first; warp < active->end; warp++) {
        char *places[PTX_WARP];
        if (!reach_warp(&accessor, warp, active->warps[warp], places))
            return false;
        for (uint32_t rest = active->warps[warp]; rest; rest &= rest - 1)
            update_thread(block, instruction, warp * PTX_WARP + (uint32_t)__builtin_ctz(rest),
                          places[__builtin_ctz(rest)]);
    }
    return true;
}
