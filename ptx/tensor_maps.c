/* The tensor memory accelerator, and `st.async`. A load happens when its mbarrier is waited for, and a store
 * when its group is. */
#include "ptx/block.h"

enum { MAX_BOX_SIDE = 256, MAX_PIXELS = 1024, MAX_SWIZZLE = 3, NAN_FILLER = 0x7ff7 };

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
    if (!map->is_im2col != !(copy->instruction->flags & PTX_IM2COL) || (map->is_im2col && rank < 3))
        return "only one of it and the copy is for im2col";
    if (map->is_im2col && (!map->pixels || map->pixels > MAX_PIXELS))
        return "its column does not have 1 to 1024 pixels";
    for (uint32_t axis = 0; axis < rank; axis++) {
        const bool is_side = !axis || !map->is_im2col;
        if (is_side && (!map->box[axis] || map->box[axis] > MAX_BOX_SIDE || map->steps[axis] != 1))
            return "a side of its box is not 1 to 256 neighbouring elements";
        if ((axis ? map->strides[axis - 1] : map->address) % PTX_CHUNK)
            return "its address or a stride is not a multiple of 16 bytes";
    }
    if (map->box[0] * element_bytes(map) % PTX_CHUNK ||
        copy->corner[0] * (int64_t)element_bytes(map) % PTX_CHUNK)
        return "the box does not start and end at multiples of 16 bytes in a row";
    return NULL;
}

static void load_chunk(const PtxTensorMap *map, char *shared, const char *global, size_t bytes) {
    uint16_t filler[PTX_CHUNK / 2];
    for (size_t i = 0; i < COUNT_OF(filler); i++)
        filler[i] = map->fills_with_nan ? NAN_FILLER : 0;
    memcpy(shared, filler, PTX_CHUNK);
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
    return !copy->mbarrier && ptx_find_buffer(block, address, PTX_CHUNK)
               ? PTX_CHUNK
               : (size_t)MIN(row_bytes - offset, PTX_CHUNK);
}

static bool move_row(PtxBlock *block, const PtxBulkCopy *copy, const int64_t *row, uint64_t *place) {
    const PtxTensorMap *map = &copy->map;
    uint64_t start = map->address;
    bool is_inside = true;
    for (uint32_t axis = 1; axis <= map->last_axis; axis++) {
        const int64_t index = row[axis] + copy->offsets[axis];
        is_inside &= index >= 0 && index < map->shape[axis];
        start += (uint64_t)index * map->strides[axis - 1];
    }
    const int64_t first = copy->corner[0] * (int64_t)element_bytes(map),
                  end = first + (int64_t)(map->box[0] * element_bytes(map));
    for (int64_t offset = first; offset < end; offset += PTX_CHUNK, *place += PTX_CHUNK) {
        const uint64_t address = start + (uint64_t)offset;
        const size_t bytes = is_inside ? bytes_to_move(block, copy, address, offset) : 0;
        char *shared = ptx_reach(block, copy->instruction, copy->thread,
                                 PTX_SHARED_WINDOW + (uint32_t)ptx_swizzle(*place, PTX_CHUNK << map->swizzle),
                                 PTX_CHUNK, copy->mbarrier ? PTX_WRITES : PTX_READS);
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

/* A tile's rows fill its box. Those of im2col are pixels: they go through the part of each image that lies
 * between the map's corners, and on into the next image. */
static void step_row(const PtxBulkCopy *copy, int64_t *row) {
    const PtxTensorMap *map = &copy->map;
    for (uint32_t axis = 1; axis <= map->last_axis; axis++) {
        row[axis] += map->steps[axis];
        if (axis == map->last_axis)
            return;
        const int64_t end = map->is_im2col ? (int64_t)map->shape[axis] + map->upper[axis - 1]
                                           : (int64_t)copy->corner[axis] + map->box[axis];
        if (row[axis] < end)
            return;
        row[axis] = map->is_im2col ? map->lower[axis - 1] : copy->corner[axis];
    }
}

static bool move_box(PtxBlock *block, const PtxBulkCopy *copy) {
    int64_t row[PTX_MAP_RANK];
    for (size_t axis = 0; axis < PTX_MAP_RANK; axis++)
        row[axis] = copy->corner[axis];
    for (uint64_t place = copy->shared; place - copy->shared < copy->bytes; step_row(copy, row))
        if (!move_row(block, copy, row, &place))
            return false;
    return true;
}

static char *reach_shared(PtxBlock *block, const PtxBulkCopy *copy, uint32_t address, size_t bytes) {
    return ptx_reach(block, copy->instruction, copy->thread, PTX_SHARED_WINDOW + address, bytes, PTX_WRITES);
}

static bool move_data(PtxBlock *block, const PtxBulkCopy *copy) {
    char *place = reach_shared(block, copy, copy->shared, copy->bytes);
    if (place)
        memcpy(place, copy->data, copy->bytes);
    return place;
}

static bool perform(PtxBlock *block, const PtxBulkCopy *copy) {
    if (!(copy->instruction->opcode == PTX_ST_ASYNC ? move_data : move_box)(block, copy))
        return false;
    return !copy->mbarrier ||
           ptx_change_transactions(block, copy->instruction, copy->mbarrier, 0, -(int64_t)copy->bytes);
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
    EACH_BLOCK (peer, block)
        if ((mbarrier || peer == block) && !deliver(peer, mbarrier, UINT32_MAX, 0))
            return false;
    return true;
}

static bool keep(PtxBlock *block, const PtxBulkCopy *copy) {
    PtxBulkCopy *copies = ptx_grow(block->bulk_copies.items, block->bulk_copies.count,
                                   &block->bulk_copies.capacity, sizeof *copy);
    if (!copies)
        return ptx_fail(block, copy->instruction, "limit", "too many copies have not been waited for");
    block->bulk_copies.items = copies;
    copies[block->bulk_copies.count++] = *copy;
    return true;
}

static uint32_t shared_operand(const PtxBlock *block, const PtxBulkCopy *copy, uint32_t operand) {
    return (uint32_t)ptx_address(block, &copy->instruction->operands[operand], PTX_SHARED, copy->thread);
}

/* On a GPU the bytes may land at any time from now on. */
static bool start_into_shared(PtxBlock *block, PtxBulkCopy copy, uint32_t mbarrier) {
    copy.mbarrier = reach_shared(block, &copy, mbarrier, sizeof(uint64_t));
    const char *start = copy.mbarrier ? reach_shared(block, &copy, copy.shared, copy.bytes) : NULL;
    for (size_t i = 0; start && block->program->has_wgmma && i < copy.bytes; i += PTX_CHUNK)
        ptx_check_overwrite(block, copy.instruction, start + i);
    return start && keep(block, &copy);
}

/* A multicast goes to the same place, and signals the same mbarrier, in each block of its mask. */
static bool start_load(PtxBlock *block, PtxBulkCopy copy) {
    const PtxInstruction *instruction = copy.instruction;
    const uint32_t mbarrier = shared_operand(block, &copy, 2);
    if (!(instruction->flags & PTX_MULTICAST))
        return start_into_shared(block, copy, mbarrier);
    const uint32_t operand = instruction->flags & PTX_IM2COL ? 4 : 3;
    for (uint32_t ranks = (uint16_t)ptx_operand(block, instruction, operand, copy.thread); ranks;
         ranks &= ranks - 1) {
        const uint32_t rank = (uint32_t)__builtin_ctz(ranks);
        copy.shared = (uint32_t)ptx_in_rank(copy.shared, rank);
        if (!start_into_shared(block, copy, (uint32_t)ptx_in_rank(mbarrier, rank)))
            return false;
    }
    return true;
}

static uint32_t box_bytes(const PtxTensorMap *map) {
    uint64_t bytes = element_bytes(map);
    for (uint32_t axis = 0; axis <= (map->is_im2col ? 1 : map->last_axis); axis++)
        bytes *= map->box[axis];
    return (uint32_t)MIN(bytes, (uint64_t)1 << PTX_RANK_SHIFT); /* which is out of bounds too */
}

static void read_coordinates(const PtxBlock *block, PtxBulkCopy *copy, const PtxOperand *tensor) {
    for (uint32_t axis = 0; axis < MIN(tensor->count - 1, (uint32_t)PTX_MAP_RANK); axis++)
        copy->corner[axis] = (int32_t)ptx_read_raw(block, &tensor->parts[1 + axis], copy->thread);
    if (!(copy->instruction->flags & PTX_IM2COL))
        return;
    const PtxOperand *offsets = &copy->instruction->operands[3];
    for (uint32_t i = 0; i < MIN(offsets->count, PTX_MAP_RANK - 2U); i++)
        copy->offsets[1 + i] = (uint16_t)ptx_read_raw(block, &offsets->parts[i], copy->thread);
}

static bool start_one(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread) {
    const bool is_load = instruction->spaces[0] == PTX_SHARED;
    const PtxOperand *tensor = &instruction->operands[is_load];
    PtxBulkCopy copy = {instruction, .thread = thread, .group = block->bulk_groups[thread]};
    const char *map = reach_map(block, instruction, is_load, PTX_GENERIC, thread, PTX_READS);
    if (!map)
        return false;
    memcpy(&copy.map, map, sizeof copy.map);
    read_coordinates(block, &copy, tensor);
    const char *problem = problem_with(&copy, tensor->count - 1);
    if (problem)
        return ptx_fail(block, instruction, "invalid-descriptor", "this tensor map cannot be used: %s",
                        problem);
    copy.shared = shared_operand(block, &copy, !is_load);
    copy.bytes = box_bytes(&copy.map);
    return is_load ? start_load(block, copy) : keep(block, &copy);
}

bool ptx_start_store(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    const PtxOperand *data = &instruction->operands[1];
    const uint32_t bytes = ptx_type_bits(instruction->types[0]) / 8;
    EACH_THREAD(thread, active) {
        PtxBulkCopy copy = {instruction, .bytes = bytes * data->count, .thread = thread};
        for (uint32_t i = 0; i < data->count; i++)
            memcpy(copy.data + (size_t)i * bytes, &(uint64_t){ptx_read(block, &data->parts[i], thread)},
                   bytes);
        copy.shared = shared_operand(block, &copy, 0);
        if (!start_into_shared(block, copy, shared_operand(block, &copy, 2)))
            return false;
    }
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
