/* The tensor memory accelerator. A load happens when its mbarrier is waited for, and a store when its group
 * is. */
#include "ptx/block.h"

enum { CHUNK = 16, MAX_BOX_SIDE = 256, MAX_SWIZZLE = 3, NAN_FILLER = 0x7ff7 };

_Static_assert(sizeof(PtxTensorMap) <= PTX_MAP_BYTES, "a tensor map has only so much room");

static const PtxType MAP_TYPES[] = {PTX_U8,  PTX_U16, PTX_U32, PTX_S32,  PTX_U64, PTX_S64, PTX_F16,
                                    PTX_F32, PTX_F32, PTX_F64, PTX_BF16, PTX_F32, PTX_F32};

static uint32_t *field_of(PtxTensorMap *map, PtxMode field, uint64_t axis) {
    switch (field) {
    case PTX_MODE_RANK: return &map->last_axis;
    case PTX_MODE_BOX_DIM: return &map->box[axis];
    case PTX_MODE_GLOBAL_DIM: return &map->shape[axis];
    case PTX_MODE_ELEMENT_STRIDE: return &map->steps[axis];
    case PTX_MODE_ELEMTYPE: return &map->type;
    case PTX_MODE_INTERLEAVE_LAYOUT: return &map->interleave;
    case PTX_MODE_SWIZZLE_MODE: return &map->swizzle;
    default: return &map->fills_with_nan;
    }
}

static char *reach_map(PtxBlock *block, const PtxInstruction *instruction, uint32_t operand, PtxSpace space,
                       uint32_t thread, PtxAccess access) {
    return ptx_reach(block, instruction, thread,
                     ptx_address(block, &instruction->operands[operand], space, thread), PTX_MAP_BYTES,
                     access);
}

bool ptx_replace_in_map(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    EACH_THREAD(thread, active) {
        PtxTensorMap *map =
            (PtxTensorMap *)reach_map(block, instruction, 0, instruction->spaces[0], thread, PTX_WRITES);
        const uint64_t axis = instruction->operand_count > 2 ? ptx_operand(block, instruction, 1, thread) : 0;
        const uint64_t value = ptx_operand(block, instruction, instruction->operand_count - 1U, thread);
        if (!map)
            return false;
        if (axis >= PTX_MAP_RANK - (instruction->mode == PTX_MODE_GLOBAL_STRIDE ? 1U : 0U))
            return ptx_fail(block, instruction, "invalid-descriptor", "a tensor map has at most %d axes",
                            PTX_MAP_RANK);
        if (instruction->mode == PTX_MODE_GLOBAL_ADDRESS)
            map->address = value;
        else if (instruction->mode == PTX_MODE_GLOBAL_STRIDE)
            map->strides[axis] = value;
        else
            *field_of(map, instruction->mode, axis) = (uint32_t)value;
    }
    return true;
}

bool ptx_copy_map(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    EACH_THREAD(thread, active) {
        char *to = reach_map(block, instruction, 0, PTX_GLOBAL, thread, PTX_WRITES);
        const char *from = to ? reach_map(block, instruction, 1, PTX_SHARED, thread, PTX_READS) : NULL;
        if (!from)
            return false;
        memmove(to, from, PTX_MAP_BYTES);
    }
    return true;
}

/* Copies */

static size_t element_bytes(const PtxTensorMap *map) { return ptx_type_bits(MAP_TYPES[map->type]) / 8; }

static const char *problem_with(const PtxBulkCopy *copy, uint32_t rank) {
    const PtxTensorMap *map = &copy->map;
    if (map->last_axis >= PTX_MAP_RANK || map->last_axis + 1 != rank)
        return "its rank is not that of the copy";
    if (map->type >= COUNT_OF(MAP_TYPES) || map->interleave || map->swizzle > MAX_SWIZZLE)
        return "the model lacks its element type, interleaving or swizzle";
    for (uint32_t axis = 0; axis < rank; axis++) {
        if (!map->box[axis] || map->box[axis] > MAX_BOX_SIDE || map->steps[axis] != 1)
            return "a side of its box is not 1 to 256 neighbouring elements";
        if ((axis ? map->strides[axis - 1] : map->address) % CHUNK)
            return "its address or a stride is not a multiple of 16 bytes";
    }
    if (map->box[0] * element_bytes(map) % CHUNK || copy->corner[0] * (int64_t)element_bytes(map) % CHUNK)
        return "the box does not start and end at multiples of 16 bytes in a row";
    return NULL;
}

static void load_chunk(const PtxTensorMap *map, char *shared, const char *global, size_t bytes) {
    uint16_t filler[CHUNK / 2];
    for (size_t i = 0; i < COUNT_OF(filler); i++)
        filler[i] = map->fills_with_nan ? NAN_FILLER : 0;
    memcpy(shared, filler, CHUNK);
    if (bytes)
        memmove(shared, global, bytes);
    for (size_t i = 0; map->type >= PTX_MAP_TF32 && i < bytes / 4; i++)
        ((uint32_t *)shared)[i] = (uint32_t)ptx_encode(PTX_TF32, ((float *)shared)[i], PTX_RN);
}

static void store_chunk(PtxBlock *block, const PtxBulkCopy *copy, const char *shared, char *global,
                        size_t bytes) {
    const size_t step = element_bytes(&copy->map);
    if (copy->instruction->opcode == PTX_BULK_COPY)
        memmove(global, shared, bytes);
    for (size_t i = 0; copy->instruction->opcode == PTX_BULK_REDUCE && i < bytes; i += step) {
        uint64_t value = 0, old;
        memcpy(&value, shared + i, step);
        ptx_update_element(block, global + i, copy->instruction->mode, MAP_TYPES[copy->map.type], value,
                           &old);
    }
}

/* A store goes on to the end of the 16 bytes in which its row ends, as far as the tensor's memory does. */
static size_t bytes_to_move(PtxBlock *block, const PtxBulkCopy *copy, uint64_t address, int64_t offset) {
    const int64_t row_bytes = (int64_t)(copy->map.shape[0] * element_bytes(&copy->map));
    if (offset < 0 || offset >= row_bytes)
        return 0;
    return !copy->mbarrier && ptx_find_buffer(block, address, CHUNK) ? CHUNK
                                                                     : (size_t)MIN(row_bytes - offset, CHUNK);
}

static bool move_row(PtxBlock *block, const PtxBulkCopy *copy, uint64_t row, uint64_t *place) {
    const PtxTensorMap *map = &copy->map;
    uint64_t start = map->address;
    bool is_inside = true;
    for (uint32_t axis = 1; axis <= map->last_axis; row /= map->box[axis++]) {
        const int64_t index = copy->corner[axis] + (int64_t)(row % map->box[axis]);
        is_inside &= index >= 0 && index < map->shape[axis];
        start += (uint64_t)index * map->strides[axis - 1];
    }
    const int64_t first = copy->corner[0] * (int64_t)element_bytes(map),
                  end = first + (int64_t)(map->box[0] * element_bytes(map));
    for (int64_t offset = first; offset < end; offset += CHUNK, *place += CHUNK) {
        const uint64_t address = start + (uint64_t)offset;
        const size_t bytes = is_inside ? bytes_to_move(block, copy, address, offset) : 0;
        char *shared = ptx_reach(block, copy->instruction, copy->thread,
                                 PTX_SHARED_WINDOW + (uint32_t)ptx_swizzle(*place, CHUNK << map->swizzle),
                                 CHUNK, copy->mbarrier ? PTX_WRITES : PTX_READS);
        char *global = shared && bytes ? ptx_reach(block, copy->instruction, copy->thread, address, bytes,
                                                   copy->mbarrier ? PTX_READS : PTX_WRITES)
                                       : shared;
        if (!global)
            return false;
        if (copy->mbarrier)
            load_chunk(map, shared, global, bytes);
        else
            store_chunk(block, copy, shared, global, bytes);
    }
    return true;
}

static bool perform(PtxBlock *block, const PtxBulkCopy *copy) {
    uint64_t rows = 1, place = copy->shared;
    for (uint32_t axis = 1; axis <= copy->map.last_axis; axis++)
        rows *= copy->map.box[axis];
    for (uint64_t row = 0; row < rows; row++)
        if (!move_row(block, copy, row, &place))
            return false;
    return !copy->mbarrier || ptx_change_transactions(block, copy->instruction, copy->mbarrier, 0,
                                                      -(int64_t)(place - copy->shared));
}

/* With `thread` in range, only its stores, and not those of its latest `groups_left` groups. */
static bool deliver(PtxBlock *block, const char *mbarrier, uint32_t thread, uint64_t groups_left) {
    uint32_t kept = 0;
    EACH (copy, block->bulk_copies) {
        const bool is_due =
            thread >= block->threads ||
            (copy->thread == thread && block->bulk_groups[thread] - copy->group > groups_left);
        if (copy->mbarrier != mbarrier || !is_due)
            block->bulk_copies.items[kept++] = *copy;
        else if (!perform(block, copy))
            return false;
    }
    block->bulk_copies.count = kept;
    return true;
}

bool ptx_deliver_bulk(PtxBlock *block, const char *mbarrier) {
    return deliver(block, mbarrier, UINT32_MAX, 0);
}

static bool start_one(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread) {
    const bool is_load = instruction->spaces[0] == PTX_SHARED;
    const PtxOperand *tensor = &instruction->operands[is_load];
    PtxBulkCopy copy = {
        instruction, .thread = thread, .group = block->bulk_groups[thread],
        .shared = (uint32_t)ptx_address(block, &instruction->operands[!is_load], PTX_SHARED, thread)};
    const char *map = reach_map(block, instruction, is_load, PTX_GENERIC, thread, PTX_READS);
    if (map && is_load)
        copy.mbarrier =
            ptx_reach(block, instruction, thread,
                      ptx_address(block, &instruction->operands[2], PTX_SHARED, thread), 8, PTX_UPDATES);
    if (!map || (is_load && !copy.mbarrier))
        return false;
    memcpy(&copy.map, map, sizeof copy.map);
    for (uint32_t axis = 0; axis < MIN(tensor->count - 1, (uint32_t)PTX_MAP_RANK); axis++)
        copy.corner[axis] = (int32_t)ptx_read_raw(block, &tensor->parts[1 + axis], thread);
    const char *problem = problem_with(&copy, tensor->count - 1);
    if (problem)
        return ptx_fail(block, instruction, "invalid-descriptor", "this tensor map cannot be used: %s",
                        problem);
    PtxBulkCopy *copies = ptx_grow(block->bulk_copies.items, block->bulk_copies.count,
                                   &block->bulk_copies.capacity, sizeof copy);
    if (!copies)
        return ptx_fail(block, instruction, "limit", "too many copies have not been waited for");
    block->bulk_copies.items = copies;
    copies[block->bulk_copies.count++] = copy;
    return true;
}

bool ptx_start_bulk(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    EACH_THREAD(thread, active) {
        if (!start_one(block, instruction, thread))
            return false;
    }
    return true;
}

bool ptx_commit_bulk(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    (void)instruction;
    EACH_THREAD(thread, active) { block->bulk_groups[thread]++; }
    return true;
}

bool ptx_finish_bulk(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    EACH_THREAD(thread, active) {
        if (!deliver(block, NULL, thread, instruction->operands[0].parts->bits))
            return false;
    }
    return true;
}
