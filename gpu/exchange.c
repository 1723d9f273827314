/* Passing elements between threads, and avoiding the need to.
 *
 * The kernel is generated a few times over. When a pass has to move a value that could have been made with
 * another spread, such as a small load or a loop's variable, it leaves a wish for the next pass. */
#include "gpu/generator.h"

enum { AREA_ALIGNMENT = 128, SMALL_AREA = 512, ALL_SMALL_AREAS = 4096 };

void barrier(Generator *g) {
    if (g->is_per_thread)
        cannot(g, "the threads cannot work together inside a combining function");
    put_line(g, "__syncthreads();");
    g->pending = (Accesses){0};
}

const char *reserve_scratch(Generator *g, size_t bytes) {
    const size_t start = g->program.scratch_bytes;
    g->program.scratch_bytes += round_up(bytes, AREA_ALIGNMENT);
    return FORMAT(g, "scratch + %zu", start);
}

const char *reserve_shared(Generator *g, size_t bytes) {
    const size_t start = g->own_bytes;
    g->own_bytes += round_up(bytes, AREA_ALIGNMENT);
    return FORMAT(g, "shared + %zu", start);
}

bool fits_in_shared(const Generator *g, size_t own, size_t common) {
    return g->own_bytes + own + ALL_SMALL_AREAS + MAX(common, g->common_bytes) <= g->target.shared_limit;
}

const char *exchange_area(Generator *g, size_t bytes) {
    const bool is_small = bytes <= SMALL_AREA && g->own_bytes + SMALL_AREA <= ALL_SMALL_AREAS;
    if (g->depth || (!is_small && g->common_bytes))
        barrier(g); /* its last readers may not be done */
    if (is_small)
        return reserve_shared(g, bytes);
    if (!fits_in_shared(g, 0, bytes))
        return reserve_scratch(g, bytes);
    g->common_bytes = MAX(g->common_bytes, bytes);
    return "common";
}

static const char *typed_area(Generator *g, Element element, const char *memory) {
    const char *name = new_name(g, "area");
    put_line(g, "%s *%s = (%s *)(%s);", type_name(element), name, type_name(element), memory);
    return name;
}

const char *write_out(Generator *g, Value value, uint32_t bits, const char *memory) {
    const Spread held = is_held(value) ? value.spread : default_spread(g, bits);
    const Spread spread = with_low_registers(held, bits & ~placed_bits(held));
    const char *area = typed_area(g, value.element, memory);
    put_line(g, "%s%s[%s] = %s;", each(g, spread, 1), area, index_at(g, bits, spread), at(g, value, spread));
    return area;
}

Value exchange(Generator *g, Value value, Spread spread, const char *condition) {
    const uint32_t bits = placed_bits(value.spread);
    const Spread from = spread_of(value.spread, bits), to = spread_of(spread, bits);
    const char *area = typed_area(
        g, value.element, exchange_area(g, (size_t)ELEMENTS[value.element].bytes << count_bits(bits)));
    const Value slot = {FORMULA, ELEMENT_I32, count_bits(bits) > LANE_BITS ? "across_banks" : "u32",
                        spread_in_registers(bits)};
    put_line(g, "%s%s%s[%s] = %s;", *condition ? FORMAT(g, "if (%s) ", condition) : "", each(g, from, 1),
             area, at(g, slot, from), at(g, value, from));
    barrier(g);
    const Value result = declare(g, "moved", value.element, to);
    put_line(g, "%s%s = %s[%s];", each(g, to, 1), at(g, result, to), area, at(g, slot, to));
    return result;
}

void wish(Generator *g, const IrValue *value, Spread spread) {
    Wish *old = &g->wishes[value->id];
    if (old->pass == g->pass)
        return;
    spread = spread_of(spread, ~0U);
    g->has_new_wishes |= !old->pass || memcmp(&old->spread, &spread, sizeof spread) != 0;
    *old = (Wish){spread, g->pass};
}

void wish_of_leader(Generator *g, Value value, Spread spread) {
    if (!value.leader)
        return;
    Spread own = {.firmness = spread.firmness};
    EACH_BIT(bit, placed_bits(value.spread))
    if (value.leaders_bits.place[bit])
        own.place[value.leaders_bits.place[bit] - 1] = spread.place[bit];
    wish(g, value.leader, own);
}

Spread wished(const Generator *g, const IrValue *value, Spread otherwise) {
    const Wish *wish = &g->wishes[value->id];
    return wish->pass && placed_bits(wish->spread) == placed_bits(otherwise) ? wish->spread : otherwise;
}

Value as_leader(Value value, const IrValue *leader) {
    value.leader = leader;
    EACH_BIT(bit, placed_bits(value.spread))
    value.leaders_bits.place[bit] = (uint8_t)(bit + 1);
    return value;
}

Value serve(Generator *g, Value value, Spread spread) {
    if (value.form == FORMULA || spread_serves(value.spread, spread))
        return value;
    /* A whole block is better loaded in its own order, and then moved. */
    const bool is_load = value.leader && ir_has_trait(value.leader->definition, IR_READS);
    if (!is_load || placed_bits(value.spread) != placed_bits(spread) || register_count(spread) <= 4)
        wish_of_leader(g, value, spread);
    return exchange(g, value, spread, is_owner(g, value.spread));
}
