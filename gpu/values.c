/* Blocks as variables, arrays and formulas, and work on each of their elements. */
#include "gpu/generator.h"

#include <assert.h>

enum { COSTLIEST_FORMULA = 96 };

Value gen_zero(Generator *g, Element element) {
    return scalar(element, FORMAT(g, "%s()", gen_type_name(element)));
}

Value gen_index_formula(uint32_t bits) {
    Value index = {FORMULA, ELEMENT_I32, "u32"};
    EACH_BIT (bit, bits)
        index.layout.place[bit] = (uint8_t)(REGISTER + bit);
    return index;
}

Value gen_view(Value value, BitMap map) {
    value.layout = layout_moved(value.layout, map);
    value.anchor_bits = layout_moved(value.anchor_bits, map);
    return value;
}

Value gen_half(Value value, unsigned bit, bool is_set) {
    assert(!is_thread(value.layout.place[bit]));
    if (is_set && value.layout.place[bit])
        value.offset |= 1U << (value.layout.place[bit] - REGISTER);
    value.layout.place[bit] = NOWHERE;
    value.anchor = NULL;
    return value;
}

Value gen_declare(Generator *g, const char *hint, Element element, GpuLayout layout) {
    const uint32_t count = layout_register_count(layout);
    const Value value = {count > 1 ? ARRAY : VARIABLE, element, gen_new_name(g, hint), layout,
                         .depth = g->depth};
    const char *type = gen_type_name(element);
    if (count > most_registers(g))
        gen_line(g, "Spilled<%s> %s = {%s};", type, value.name,
                 gen_reserve_scratch(g, (size_t)count * ELEMENTS[element].bytes << g->thread_bits));
    else if (count > 1)
        gen_line(g, "%s %s[%u];", type, value.name, count);
    else
        gen_line(g, "%s %s;", type, value.name);
    return value;
}

const char *gen_each(Generator *g, GpuLayout layout, uint32_t step) {
    const uint32_t count = layout_register_count(layout);
    if (count > most_registers(g))
        return FORMAT(g, "for (u32 i = 0; i < %u; i += %u) ", count, step);
    return step > 1    ? FORMAT(g, "EVERY(i, %u, %u) ", count, step)
           : count > 1 ? FORMAT(g, "EACH(i, %u) ", count)
                       : "";
}

/* The bits of `counter`, whose places in `from` start at `base`, moved to their register bits in `to`. */
static const char *gather_bits(Generator *g, const char *counter, unsigned base, unsigned width,
                               GpuLayout from, GpuLayout to) {
    const char *sum = "";
    for (int shift = -INDEX_BITS; shift < INDEX_BITS; shift++) {
        uint32_t mask = 0;
        EACH_BIT (bit, layout_bits_placed_in(from, base, base + width))
            if (is_register(to.place[bit]) && to.place[bit] - REGISTER == from.place[bit] - (int)base + shift)
                mask |= 1U << (from.place[bit] - base);
        if (!mask)
            continue;
        const char *term = mask == bit_range(0, width) ? counter : FORMAT(g, "(%s & %u)", counter, mask);
        if (shift > 0)
            term = FORMAT(g, "%s * %u", term, 1U << shift);
        if (shift < 0) /* NVRTC 13 can lose a mask that comes before the shift */
            term = FORMAT(g, "(%s >> %d & %u)", counter, -shift, mask >> -shift);
        sum = gen_join(g, sum, " + ", term);
    }
    return sum;
}

static const char *position(Generator *g, Value value, GpuLayout layout) {
    const char *sum = gather_bits(g, "thread", THREAD, g->thread_bits, layout, value.layout);
    sum =
        gen_join(g, sum, " + ",
                 gather_bits(g, "i", REGISTER, log2_of(layout_register_count(layout)), layout, value.layout));
    return value.offset || !*sum ? gen_join(g, sum, " + ", FORMAT(g, "%u", value.offset)) : sum;
}

const char *gen_at(Generator *g, Value value, GpuLayout layout) {
    assert(value.form == FORMULA || layout_covers(value.layout, layout));
    if (value.form == VARIABLE)
        return value.name;
    return FORMAT(g, value.form == ARRAY ? "%s[%s]" : "%s(%s)", value.name, position(g, value, layout));
}

const char *gen_index_at(Generator *g, uint32_t bits, GpuLayout layout) {
    return position(g, gen_index_formula(bits), layout);
}

const char *gen_is_owner(Generator *g, GpuLayout layout) {
    const uint32_t copies = bit_range(0, g->thread_bits) & ~layout_used_thread_bits(layout);
    return copies && !g->is_per_thread ? FORMAT(g, "!(thread & %u)", copies) : "";
}

void gen_copy_into(Generator *g, Value target, Value source) {
    source = gen_convert_layout(g, source, target.layout);
    gen_line(g, "%s%s = %s;", gen_each(g, target.layout, 1), gen_at(g, target, target.layout),
             gen_at(g, source, target.layout));
}

Value gen_copy_of(Generator *g, const char *hint, Value value, GpuLayout layout) {
    value = gen_convert_layout(g, value, layout);
    const Value copy = gen_declare(g, hint, value.element, layout);
    gen_copy_into(g, copy, value);
    return copy;
}

GpuLayout gen_default_layout(const Generator *g, uint32_t bits) {
    return layout_coalesced(bits, 0, g->vector_bits, g->thread_bits);
}

static uint32_t bits_of_all(const Value *values, uint32_t count) {
    uint32_t bits = 0;
    for (uint32_t i = 0; i < count; i++)
        bits |= layout_placed_bits(values[i].layout);
    return bits;
}

/* The value that the others should follow, or NULL. */
static const Value *highest_priority(const Value *values, uint32_t count) {
    const uint32_t bits = bits_of_all(values, count);
    const Value *best = NULL;
    for (const Value *value = values; value < values + count; value++)
        if (is_held(*value) && layout_placed_bits(value->layout) == bits &&
            (!best || value->layout.priority > best->layout.priority))
            best = value;
    return best;
}

static GpuLayout convert_all(Generator *g, Value *values, uint32_t count, GpuLayout layout) {
    for (uint32_t i = 0; i < count; i++)
        values[i] = gen_convert_layout(g, values[i], layout);
    return layout;
}

GpuLayout gen_unify(Generator *g, Value *values, uint32_t count) {
    const Value *best = highest_priority(values, count);
    return convert_all(g, values, count,
                       best ? layout_of(best->layout, ~0U)
                            : gen_default_layout(g, bits_of_all(values, count)));
}

const char *gen_fill_in(Generator *g, const char *pattern, const Value *operands, GpuLayout layout) {
    const char *mark = strchr(pattern, '$');
    if (!mark)
        return pattern;
    return FORMAT(g, "%.*s%s%s", (int)(mark - pattern), pattern, gen_at(g, operands[mark[1] - '0'], layout),
                  gen_fill_in(g, mark + 2, operands, layout));
}

static bool is_costly(const IrOp *op) {
    return op->code == IR_EXTERN || op->code == IR_PRECISE_DIVF || op->code == IR_PRECISE_SQRT ||
           ir_has_trait(op, IR_APPROXIMATE);
}

static Value compute_held(Generator *g, const char *hint, Element element, const char *pattern,
                          Value *operands, uint32_t count) {
    const Value *best = highest_priority(operands, count);
    const bool is_free = !best && ir_family(g->op) == IR_ELEMENTWISE;
    GpuLayout layout;
    if (is_free) {
        layout = gen_default_layout(g, bits_of_all(operands, count));
        layout.priority = GUESSED;
        convert_all(g, operands, count, layout = gen_preferred(g, ir_result(g->op), layout));
    } else {
        layout = gen_unify(g, operands, count);
    }
    Value result = gen_declare(g, hint, element, layout);
    gen_line(g, "%s%s = %s;", gen_each(g, layout, 1), gen_at(g, result, layout),
             gen_fill_in(g, pattern, operands, layout));
    if (best && !is_costly(g->op)) {
        result.anchor = best->anchor;
        result.anchor_bits = best->anchor_bits;
    }
    return is_free ? gen_as_anchor(result, ir_result(g->op)) : result;
}

Value gen_compute(Generator *g, const char *hint, Element element, const char *pattern, Value *operands,
                  uint32_t count) {
    const uint32_t bits = bits_of_all(operands, count);
    Value result = {bits ? FORMULA : VARIABLE, element, .layout = layout_in_registers(bits),
                    .depth = g->depth};
    bool must_be_held = g->target.is_plain || is_costly(g->op);
    for (uint32_t i = 0; i < count; i++) {
        result.cost += operands[i].cost;
        must_be_held |= is_held(operands[i]);
    }
    if (bits && (must_be_held || result.cost > COSTLIEST_FORMULA))
        return compute_held(g, hint, element, pattern, operands, count);
    result.name = gen_new_name(g, hint);
    result.cost = bits ? result.cost + 1 : 0;
    gen_line(g, bits ? "FORMULA(%s, %s, %s);" : "const %s %s = %s;", gen_type_name(element), result.name,
             gen_fill_in(g, pattern, operands, result.layout));
    return result;
}
