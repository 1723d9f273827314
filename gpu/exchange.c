/* Passing elements between threads, and avoiding the need to.
 *
 * The kernel is generated a few times over. When a pass has to move a value that could have been made with
 * another layout, such as a small load or a loop's variable, it leaves a preference for the next pass. */
#include "gpu/generator.h"

enum { AREA_ALIGNMENT = 128, SMALL_AREA = 512, ALL_SMALL_AREAS = 4096 };

void gen_barrier(Generator *g) {
    if (g->is_per_thread)
        gen_throw_unsupported(g, "the threads cannot work together inside a combining function");
    gen_line(g, "__syncthreads();");
    g->pending = (Accesses){0};
}

const char *gen_reserve_scratch(Generator *g, size_t bytes) {
    const size_t start = g->program.scratch_bytes;
    g->program.scratch_bytes += round_up(bytes, AREA_ALIGNMENT);
    return FORMAT(g, "scratch + %zu", start);
}

const char *gen_reserve_shared(Generator *g, size_t bytes) {
    const size_t start = g->own_bytes;
    g->own_bytes += round_up(bytes, AREA_ALIGNMENT);
    return FORMAT(g, "shared + %zu", start);
}

bool gen_fits_in_shared(const Generator *g, size_t own, size_t common) {
    return g->own_bytes + own + ALL_SMALL_AREAS + MAX(common, g->common_bytes) <= g->target.shared_limit;
}

const char *gen_exchange_area(Generator *g, size_t bytes) {
    const bool is_small = bytes <= SMALL_AREA && g->own_bytes + SMALL_AREA <= ALL_SMALL_AREAS;
    if (g->depth || (!is_small && g->common_bytes))
        gen_barrier(g); /* its last readers may not be done */
    if (is_small)
        return gen_reserve_shared(g, bytes);
    if (!gen_fits_in_shared(g, 0, bytes))
        return gen_reserve_scratch(g, bytes);
    g->common_bytes = MAX(g->common_bytes, bytes);
    return "common";
}

static const char *typed_area(Generator *g, Element element, const char *memory) {
    const char *name = gen_new_name(g, "area");
    gen_line(g, "%s *%s = (%s *)(%s);", gen_type_name(element), name, gen_type_name(element), memory);
    return name;
}

const char *gen_write_out(Generator *g, Value value, uint32_t bits, const char *memory) {
    const GpuLayout held = is_held(value) ? value.layout : gen_default_layout(g, bits);
    const GpuLayout layout = layout_with_low_registers(held, bits & ~layout_placed_bits(held));
    const char *area = typed_area(g, value.element, memory);
    gen_line(g, "%s%s[%s] = %s;", gen_each(g, layout, 1), area, gen_index_at(g, bits, layout),
             gen_at(g, value, layout));
    return area;
}

Value gen_convert_through_shared(Generator *g, Value value, GpuLayout layout, const char *condition) {
    const uint32_t bits = layout_placed_bits(value.layout);
    const GpuLayout from = layout_of(value.layout, bits), to = layout_of(layout, bits);
    const char *area = typed_area(
        g, value.element, gen_exchange_area(g, (size_t)ELEMENTS[value.element].bytes << count_bits(bits)));
    const Value slot = {FORMULA, ELEMENT_I32, count_bits(bits) > LANE_BITS ? "across_banks" : "u32",
                        layout_in_registers(bits)};
    gen_line(g, "%s%s%s[%s] = %s;", *condition ? FORMAT(g, "if (%s) ", condition) : "", gen_each(g, from, 1),
             area, gen_at(g, slot, from), gen_at(g, value, from));
    gen_barrier(g);
    const Value result = gen_declare(g, "moved", value.element, to);
    gen_line(g, "%s%s = %s[%s];", gen_each(g, to, 1), gen_at(g, result, to), area, gen_at(g, slot, to));
    return result;
}

void gen_prefer(Generator *g, const IrValue *value, GpuLayout layout) {
    PreferredLayout *old = &g->preferences[value->id];
    if (old->pass == g->pass)
        return;
    layout = layout_of(layout, ~0U);
    g->has_new_preferences |= !old->pass || memcmp(&old->layout, &layout, sizeof layout) != 0;
    *old = (PreferredLayout){layout, g->pass};
}

void gen_prefer_for_anchor(Generator *g, Value value, GpuLayout layout) {
    if (!value.anchor)
        return;
    GpuLayout own = {.priority = layout.priority};
    EACH_BIT (bit, layout_placed_bits(value.layout))
        if (value.anchor_bits.place[bit])
            own.place[value.anchor_bits.place[bit] - 1] = layout.place[bit];
    gen_prefer(g, value.anchor, own);
}

GpuLayout gen_preferred(const Generator *g, const IrValue *value, GpuLayout otherwise) {
    const PreferredLayout *wish = &g->preferences[value->id];
    return wish->pass && layout_placed_bits(wish->layout) == layout_placed_bits(otherwise) ? wish->layout
                                                                                           : otherwise;
}

Value gen_as_anchor(Value value, const IrValue *anchor) {
    value.anchor = anchor;
    EACH_BIT (bit, layout_placed_bits(value.layout))
        value.anchor_bits.place[bit] = (uint8_t)(bit + 1);
    return value;
}

Value gen_convert_layout(Generator *g, Value value, GpuLayout layout) {
    if (value.form == FORMULA || layout_covers(value.layout, layout))
        return value;
    /* A whole block is better loaded in its own order, and then moved. */
    const bool is_load = value.anchor && ir_has_trait(value.anchor->definition, IR_READS);
    if (!is_load || layout_placed_bits(value.layout) != layout_placed_bits(layout) ||
        layout_register_count(layout) <= 4)
        gen_prefer_for_anchor(g, value, layout);
    return gen_convert_through_shared(g, value, layout, gen_is_owner(g, value.layout));
}
