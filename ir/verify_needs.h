/* The words that the type rules are written in. Each `need` refuses the op unless it holds. */
#pragma once

#include "ir/verify.h"

typedef const Verifier *const V;

static inline const IrType *operand(V v, uint32_t index) {
    if (index >= v->op->operands.count)
        verify_throw(v, "has too few operands");
    return ir_operand(v->op, index)->type;
}
static inline const IrType *result(V v) { return ir_result(v->op)->type; }
static inline const char *shape(V v, const IrType *type) { return ir_shape_text(v->module->arena, type); }
static inline const IrType *scalar(V v, Element element) { return ir_scalar_type(v->module, element); }
static inline const IrType *shaped_like(V v, const IrType *shaped, const IrType *elements) {
    return ir_block_type(v->module, shaped, elements);
}
static inline const IrType *element_of(V v, const IrType *type) {
    return shaped_like(v, scalar(v, ELEMENT_I1), type);
}
static inline const IrType *mask_for(V v, const IrType *type) {
    return shaped_like(v, type, scalar(v, ELEMENT_I1));
}

static inline void need(V v, bool holds, const char *what, const IrType *found) {
    if (!holds)
        verify_throw(v, "needs %s, not `%s`", what, found->name);
}
static inline void need_type(V v, const IrType *found, const IrType *wanted) {
    if (found != wanted)
        verify_throw(v, "needs `%s` where it has `%s`", wanted->name, found->name);
}
static inline void need_block(V v, const IrType *type) {
    need(v, type->kind == IR_BLOCK, "a block or a scalar", type);
}
static inline void need_integers(V v, const IrType *type) {
    need(v, type->kind == IR_BLOCK && element_is_integer(type->element), "integers", type);
}
static inline void need_floats(V v, const IrType *type) {
    need(v, type->kind == IR_BLOCK && element_is_float(type->element), "floats", type);
}
static inline void need_pointers(V v, const IrType *type) {
    need(v, type->kind == IR_BLOCK && type->pointee, "pointers", type);
}
static inline void need_shape(V v, const IrType *found, const IrType *wanted) {
    need_block(v, found);
    if (!ir_same_shape(found, wanted))
        verify_throw(v, "needs equal shapes, not %s and %s", shape(v, wanted), shape(v, found));
}
static inline void need_same_elements(V v) {
    need_block(v, operand(v, 0));
    need_type(v, result(v), shaped_like(v, result(v), operand(v, 0)));
}
static inline void need_operands(V v, uint32_t count) {
    if (v->op->operands.count != count)
        verify_throw(v, "needs %u operands here, not %u", count, v->op->operands.count);
}
static inline void need_scalar_integers(V v, uint32_t first, uint32_t count) {
    for (uint32_t i = first; i < first + count; i++) {
        need_integers(v, operand(v, i));
        need(v, operand(v, i)->rank == 0, "a scalar", operand(v, i));
    }
}
static inline int need_choice(V v, const char *name, const char *const *choices) {
    int choice = ir_choice(v->op, name, choices);
    if (choice < 0)
        arena_throw(v->module->arena, "unsupported", v->op->location, "`%s` with %s `%s` is not supported",
                    ir_name(v->op), name, ir_text(v->op, name));
    return choice;
}
static inline uint32_t need_axis(V v, uint32_t rank) {
    int64_t axis = ir_integer(v->op, "axis", -1);
    if (axis < 0 || axis >= rank)
        verify_throw(v, "needs an `axis` below %u", rank);
    return (uint32_t)axis;
}

/* The values of `found` from `first` on have the types of those of `wanted` from `wanted_first` on. */
static inline void need_like(V v, IrValueList found, uint32_t first, IrValueList wanted,
                             uint32_t wanted_first) {
    if (found.count < first || wanted.count < wanted_first ||
        found.count - first != wanted.count - wanted_first)
        verify_throw(v, "passes %d values where %d are expected", (int)(found.count - first),
                     (int)(wanted.count - wanted_first));
    for (uint32_t i = 0; first + i < found.count; i++)
        need_type(v, found.items[first + i]->type, wanted.items[wanted_first + i]->type);
}

static inline void need_types(V v, IrValueList found, IrTypeList wanted) {
    if (found.count != wanted.count)
        verify_throw(v, "has %u values where the function returns %u", found.count, wanted.count);
    for (uint32_t i = 0; i < found.count; i++)
        need_type(v, found.items[i]->type, wanted.items[i]);
}

static inline const IrType *without_axis(V v, const IrType *type, uint32_t axis) {
    IrType smaller = *type;
    memmove(&smaller.shape[axis], &smaller.shape[axis + 1], (--smaller.rank - axis) * sizeof *smaller.shape);
    return ir_type(v->module, smaller);
}

static inline void need_uniform_operands(V v, const IrType *type) {
    EACH (value, v->op->operands) {
        need_shape(v, (*value)->type, type);
        need_type(v, (*value)->type, type);
    }
}
