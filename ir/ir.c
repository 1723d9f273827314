/* The op table, and building and reading IR. */
#include "ir/ir.h"

#include "ir/syntax.h"

/* A count in the table is n, or RANGE(least, most) packed into one number. */
#define RANGE(least, most) ((least) | ((unsigned)(most) + 1) << 15)
#define ANY RANGE(0, IR_MANY)
#define LEAST(count) ((count)&0x7fff)
#define MOST(count) ((count) >> 15 ? ((count) >> 15) - 1 : (count))
#define CUSTOM SYNTAX_CUSTOM
#define GENERIC SYNTAX_GENERIC

const IrOpInfo IR_OPS[IR_OPCODE_COUNT] = {
#define OP(code, name, syntax, operands, results, family, traits, rule)                                      \
    {                                                                                                        \
        name,                                                                                                \
        syntax,                                                                                              \
        LEAST(operands),                                                                                     \
        (uint16_t)MOST(operands),                                                                            \
        LEAST(results),                                                                                      \
        (uint16_t)MOST(results),                                                                             \
        IR_##family,                                                                                         \
        traits},
#include "ir/ops.def"
};

const char *const IR_INTEGER_PREDICATES[] = {"eq",  "ne",  "slt", "sle", "sgt", "sge",
                                             "ult", "ule", "ugt", "uge", NULL};
const char *const IR_FLOAT_PREDICATES[] = {"false", "oeq", "ogt", "oge", "olt", "ole", "one",  "ord", "uno",
                                           "ueq",   "ugt", "uge", "ult", "ule", "une", "true", NULL};
const char *const IR_ATOMIC_KINDS[] = {"and", "or",   "xor",  "add",  "fadd", "max",
                                       "min", "umax", "umin", "exch", NULL};
const char *const IR_DOT_PRECISIONS[] = {"ieee", "tf32", "tf32x3", "bf16x3", "bf16x6", NULL};
const char *const IR_SCALED_FORMATS[] = {"e4m3", "e5m2", "e2m1", "bf16", "fp16", NULL};
const char *const IR_GRID_AXES[] = {"x", "y", "z", NULL};

const Location *ir_called_from(Arena *arena, const Location *callee, const Location *caller) {
    if (!callee || !callee->file)
        return caller;
    if (!caller || !caller->file)
        return callee;
    const Location *first = NULL, **link = &first;
    for (unsigned depth = 1; callee; callee = callee->caller, depth++) {
        if (depth > IR_MAX_NESTING)
            arena_throw(arena, "limit", first, "the calls of a location nest more than %d deep",
                        IR_MAX_NESTING);
        Location *copy = arena_copy(arena, callee, sizeof *copy);
        *link = copy;
        link = &copy->caller;
    }
    *link = caller;
    return first;
}

IrValue *ir_new_value(IrModule *module, const IrType *type, IrBlock *block, IrOp *definition) {
    IrValue *value = NEW(module->arena, IrValue);
    *value = (IrValue){.type = type, .definition = definition, .block = block, .id = module->value_count++};
    value->location = definition ? definition->location : NULL;
    return value;
}

IrBlock *ir_add_block(IrModule *module, IrRegion *region) {
    IrBlock *block = NEW(module->arena, IrBlock);
    *block = (IrBlock){.region = region, .index = region->blocks.count};
    PUSH(module->arena, region->blocks, block);
    return block;
}

IrRegion *ir_add_region(IrModule *module, IrOp *op) {
    IrRegion *region = NEW(module->arena, IrRegion);
    region->owner = op;
    PUSH(module->arena, op->regions, region);
    return region;
}

void ir_update_operands(IrOp *op) {
    EACH (operand, op->operands)
        while ((*operand)->replacement)
            *operand = (*operand)->replacement;
}

bool ir_has_effects(const IrOp *op) {
    if (!ir_has_trait(op, IR_PURE | IR_TERMINATOR) || !ir_integer(op, "pure", true))
        return true;
    EACH (region, op->regions)
        EACH (block, (*region)->blocks)
            EACH (inner, (*block)->ops)
                if (ir_has_effects(*inner))
                    return true;
    return false;
}

const IrAttribute *ir_attribute(const IrOp *op, const char *name) {
    EACH (attribute, op->attributes)
        if (same_text(attribute->name, name))
            return attribute;
    return NULL;
}

int64_t ir_integer(const IrOp *op, const char *name, int64_t otherwise) {
    const IrAttribute *attribute = ir_attribute(op, name);
    return attribute && attribute->integers.count == 1 ? attribute->integers.items[0] : otherwise;
}

const char *ir_text(const IrOp *op, const char *name) {
    const IrAttribute *attribute = ir_attribute(op, name);
    return attribute ? attribute->text : "";
}

int ir_choice(const IrOp *op, const char *name, const char *const *choices) {
    const char *text = ir_text(op, name);
    for (int i = 0; choices[i]; i++)
        if (same_text(choices[i], text))
            return i;
    return -1;
}

IrScaledFactor ir_scaled_factor(const IrOp *op, unsigned which) {
    uint32_t first = which ? 1U + op->scaled[0] : 0;
    IrScaledFactor factor = {
        .values = ir_operand(op, first),
        .scales = op->scaled[which] ? ir_operand(op, first + 1) : NULL,
        .format = (IrScaledFormat)ir_choice(op, which ? "rhs" : "lhs", IR_SCALED_FORMATS),
        .packed_along_depth = ir_integer(op, which ? "rhs_k_pack" : "lhs_k_pack", true),
    };
    const IrType *type = factor.values->type;
    factor.side = type->shape[type->rank - 2 + which];
    factor.depth = type->shape[type->rank - 1 - which];
    if (factor.format == IR_MX_E2M1)
        *(factor.packed_along_depth ? &factor.depth : &factor.side) *= 2;
    return factor;
}

IrFunction *ir_find_kernel(IrModule *module, const char *name) {
    IrFunction *found = NULL;
    unsigned matches = 0;
    char names[300] = "";
    EACH (function, module->functions) {
        if ((*function)->is_public)
            text_append(names, sizeof names, "%s`%s`", names[0] ? ", " : "", (*function)->name);
        if (name ? same_text(name, (*function)->name) : (*function)->is_public) {
            found = *function;
            matches++;
        }
    }
    if (matches == 1)
        return found;
    if (!names[0])
        arena_throw(module->arena, "invalid-ir", NULL, "the IR has no public `tt.func` to launch");
    if (name)
        arena_throw(module->arena, "usage", NULL, "there is no kernel `%s`; the IR has %s", name, names);
    arena_throw(module->arena, "usage", NULL, "the IR has several kernels (%s): choose one with --kernel",
                names);
}

void ir_simplify(IrModule *module, IrFunction *function) {
    /* Dead code goes first too: most of the front end's IR is overflow checks that nothing reads. */
    ir_remove_dead(module, function);
    ir_fold(module, function);
    ir_fold_dot_sums(module, function);
    ir_hoist_invariants(module, function);
    ir_merge_common(module, function);
    ir_remove_dead(module, function);
}

bool ir_has_op(const IrRegion *region, bool (*is_wanted)(const IrOp *)) {
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            if (is_wanted(*op))
                return true;
            EACH (inner, (*op)->regions)
                if (ir_has_op(*inner, is_wanted))
                    return true;
        }
    }
    return false;
}

IrDotPrecision ir_dot_precision(const IrOp *dot) {
    const bool is_float32 = ir_operand(dot, 0)->type->element == ELEMENT_F32 &&
                            ir_operand(dot, 1)->type->element == ELEMENT_F32 &&
                            ELEMENTS[ir_result(dot)->type->element].bits <= 32;
    return is_float32 ? (IrDotPrecision)MAX(ir_choice(dot, "inputPrecision", IR_DOT_PRECISIONS), IR_IEEE)
                      : IR_IEEE;
}

bool ir_adds_atomically(const IrOp *op) {
    const int kind = ir_has_trait(op, IR_READS) && ir_has_trait(op, IR_WRITES)
                         ? ir_choice(op, "kind", IR_ATOMIC_KINDS)
                         : -1;
    return kind == IR_ATOMIC_ADD || kind == IR_ATOMIC_FADD;
}

bool ir_has_hint(const IrOp *op) {
    EACH (attribute, op->attributes)
        if (starts_with(attribute->name, "tt.divisibility") ||
            starts_with(attribute->name, "tt.contiguity") || starts_with(attribute->name, "tt.constancy"))
            return true;
    return false;
}
