/* Common subexpressions: a pure op that repeats an earlier one gives way to it. */
#include "ir/ir.h"

typedef struct {
    Arena *arena;
    Table earlier;
    bool *is_visible; /* by value id */
    LIST(uint64_t) key;
} Merger;

static uint64_t hash_attributes(const IrOp *op) {
    uint64_t hash = 0;
    EACH (attribute, op->attributes) {
        hash = hash_bytes(hash, attribute->text, strlen(attribute->text));
        hash = hash_bytes(hash, attribute->integers.items, attribute->integers.count * sizeof(int64_t));
    }
    return hash;
}

static bool same_attributes(const IrOp *a, const IrOp *b) {
    if (a->attributes.count != b->attributes.count ||
        !same_text(a->attribute_text ? a->attribute_text : "", b->attribute_text ? b->attribute_text : ""))
        return false;
    for (uint32_t i = 0; i < a->attributes.count; i++)
        if (!same_text(a->attributes.items[i].text, b->attributes.items[i].text))
            return false;
    return true;
}

static void **find_twin(Merger *merger, const IrOp *op) {
    merger->key.count = 0;
    PUSH(merger->arena, merger->key,
         op->code | (uint64_t)op->scaled[0] << 16 | (uint64_t)op->results.count << 32);
    PUSH(merger->arena, merger->key, hash_attributes(op));
    EACH (result, op->results)
        PUSH(merger->arena, merger->key, (uintptr_t)(*result)->type);
    EACH (operand, op->operands)
        PUSH(merger->arena, merger->key, (*operand)->id);
    EACH (literal, op->literals) {
        PUSH(merger->arena, merger->key, literal->is_decimal);
        PUSH(merger->arena, merger->key, (uint64_t)literal->bits);
    }
    return table_place(merger->arena, &merger->earlier, merger->key.items,
                       merger->key.count * sizeof(uint64_t));
}

static bool merges_with_earlier(Merger *merger, IrOp *op) {
    if (op->regions.count || !op->results.count || ir_has_effects(op))
        return false;
    void **place = find_twin(merger, op);
    const IrOp *twin = *place;
    if (!twin || !merger->is_visible[ir_result(twin)->id] || !same_attributes(twin, op)) {
        *place = op;
        merger->is_visible[ir_result(op)->id] = true;
        return false;
    }
    for (uint32_t i = 0; i < op->results.count; i++)
        op->results.items[i]->replacement = twin->results.items[i];
    return true;
}

static void hide_values(Merger *merger, const IrBlock *block) {
    EACH (op, block->ops)
        if ((*op)->results.count)
            merger->is_visible[ir_result(*op)->id] = false;
}

static void merge_in_region(Merger *merger, IrRegion *region) {
    EACH (block, region->blocks) {
        uint32_t kept = 0;
        EACH (op, (*block)->ops) {
            ir_update_operands(*op);
            EACH (inner, (*op)->regions)
                merge_in_region(merger, *inner);
            if (!merges_with_earlier(merger, *op))
                (*block)->ops.items[kept++] = *op;
        }
        (*block)->ops.count = kept;
        if (*block != ir_entry(region)) /* only the entry is sure to run before the other blocks */
            hide_values(merger, *block);
    }
    hide_values(merger, ir_entry(region));
}

void ir_merge_common(IrModule *module, IrFunction *function) {
    Merger merger = {.arena = module->arena,
                     .is_visible = NEW_ARRAY(module->arena, bool, module->value_count)};
    merge_in_region(&merger, &function->body);
}
