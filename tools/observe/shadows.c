#include "tools/observe/shadows.h"

Shadows shadows_create(Observer *observer, unsigned bytes) {
    return (Shadows){NEW_ARRAY(&observer->arena, Shadow, plan_value_count(observer->plan)), bytes};
}

void *shadows_open(Observer *observer, const Shadows *shadows, const IrValue *value) {
    Shadow *shadow = &shadows->of[value->id];
    if (!shadow->elements)
        shadow->elements =
            arena_allocate(&observer->arena, padded_lanes(ir_element_count(value)), shadows->bytes);
    shadow->is_set = true;
    return shadow->elements;
}

void *shadows_edit(Observer *observer, const Shadows *shadows, const IrValue *value) {
    const bool was_set = shadows->of[value->id].is_set;
    void *elements = shadows_open(observer, shadows, value);
    return was_set ? elements : memset(elements, 0, (size_t)ir_element_count(value) * shadows->bytes);
}

bool shadows_in_operands(const Shadows *shadows, const IrOp *op) {
    bool found = false;
    EACH (operand, op->operands)
        found |= shadows->of[(*operand)->id].is_set;
    return found;
}

void shadows_move(Observer *observer, const Shadows *shadows, const IrValue *result) {
    const IrOp *op = result->definition;
    void *out = shadows_open(observer, shadows, result);
    if (op->operands.count == 1) {
        const Remap remap = plan_remap_of_move(result, shadows->bytes);
        observer->cpu->remap(out, shadows_read(shadows, ir_operand(op, 0)), &remap, 0, result->type->count);
        return;
    }
    for (uint32_t i = 0; i < result->type->count; i++) {
        const IrElement source = ir_moved_from((IrElement){result, i});
        const void *in = shadows_read(shadows, source.value);
        write_lane(out, i, shadows->bytes, in ? read_lane(in, source.index, shadows->bytes) : 0);
    }
}

static bool is_among_first(IrValueList values, uint32_t count, const IrValue *wanted) {
    for (uint32_t i = 0; i < count; i++)
        if (values.items[i] == wanted)
            return true;
    return false;
}

/* All move at once: a loop may swap two of its variables. */
void shadows_pass(Observer *observer, const Shadows *shadows) {
    const IrValueList from = observer->event->from, to = observer->event->to;
    const void **passed = observer_scratch(observer, from.count);
    for (uint32_t i = 0; i < from.count; i++) {
        const uint32_t count = ir_element_count(from.items[i]);
        passed[i] = shadows_read(shadows, from.items[i]);
        if (passed[i] && !from.items[i]->definition && is_among_first(to, i, from.items[i]))
            passed[i] = memcpy(observer_scratch(observer, count), passed[i], (size_t)count * shadows->bytes);
    }
    for (uint32_t i = 0; i < from.count; i++) {
        if (!passed[i])
            shadows_clear(shadows, to.items[i]);
        else if (from.items[i] != to.items[i])
            memcpy(shadows_open(observer, shadows, to.items[i]), passed[i],
                   (size_t)ir_element_count(to.items[i]) * shadows->bytes);
    }
}
