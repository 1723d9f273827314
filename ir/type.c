#include "ir/ir.h"

static const char *element_name(Arena *arena, const IrType *type) {
    if (type->element == ELEMENT_POINTER)
        return arena_format(arena, "!tt.ptr<%s>", type->pointee->name);
    return arena_format(arena, "%s%s", type->is_unsigned ? "u" : "", ELEMENTS[type->element].ir_name);
}

static const char *type_name(Arena *arena, const IrType *type) {
    char sides[IR_MAX_RANK * 9] = "";
    for (uint32_t axis = 0; axis < type->rank; axis++)
        text_append(sides, sizeof sides, "%ux", type->shape[axis]);
    const char *name = element_name(arena, type);
    if (type->rank)
        name = arena_format(arena, "tensor<%s%s>", sides, name);
    if (type->kind == IR_BLOCK)
        return name;
    return arena_format(arena, "!tt.%s<%s>", type->kind == IR_DESCRIPTOR ? "tensordesc" : "ptr", name);
}

const IrType *ir_type(IrModule *module, IrType type) {
    uint64_t key[IR_MAX_RANK + 2] = {type.kind | type.element << 8 | (unsigned)type.is_unsigned << 16,
                                     (uintptr_t)type.pointee};
    type.count = 1;
    for (uint32_t axis = 0; axis < type.rank; axis++) {
        key[axis + 2] = type.shape[axis];
        type.count *= type.shape[axis];
    }
    void **place = table_place(module->arena, &module->types, key, (type.rank + 2) * sizeof *key);
    if (!*place) {
        type.name = type_name(module->arena, &type);
        *place = arena_copy(module->arena, &type, sizeof type);
    }
    return *place;
}

const IrType *ir_scalar_type(IrModule *module, Element element) {
    return ir_type(module, (IrType){.element = element});
}

const IrType *ir_block_type(IrModule *module, const IrType *shaped, const IrType *elements) {
    IrType type = {.element = elements->element, .pointee = elements->pointee, .rank = shaped->rank};
    memcpy(type.shape, shaped->shape, sizeof type.shape);
    return ir_type(module, type);
}

bool ir_same_shape(const IrType *a, const IrType *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

const char *ir_shape_text(Arena *arena, const IrType *type) {
    char sides[IR_MAX_RANK * 10] = "";
    for (uint32_t axis = 0; axis < type->rank; axis++)
        text_append(sides, sizeof sides, "%s%u", axis ? ", " : "", type->shape[axis]);
    return arena_format(arena, "[%s]", sides);
}
