/* Blocks as variables, arrays and formulas, and work on each of their elements. */
#include "gpu/generator.h"

#include <assert.h>

enum { COSTLIEST_FORMULA = 96 };

Value zero(Generator *g, Element element) { return scalar(element, FORMAT(g, "%s()", type_name(element))); }

Value index_formula(uint32_t bits) {
    Value index = {FORMULA, ELEMENT_I32, "u32"};
    EACH_BIT(bit, bits)
    index.spread.place[bit] = (uint8_t)(REGISTER + bit);
    return index;
}

Value view(Value value, BitMap map) {
    value.spread = spread_moved(value.spread, map);
    value.leaders_bits = spread_moved(value.leaders_bits, map);
    return value;
}

Value half(Value value, unsigned bit, bool is_set) {
    assert(!is_thread(value.spread.place[bit]));
    if (is_set && value.spread.place[bit])
        value.offset |= 1U << (value.spread.place[bit] - REGISTER);
    value.spread.place[bit] = NOWHERE;
    value.leader = NULL;
    return value;
}

Value declare(Generator *g, const char *hint, Element element, Spread spread) {
    const uint32_t count = register_count(spread);
    const Value value = {count > 1 ? ARRAY : VARIABLE, element, new_name(g, hint), spread, .depth = g->depth};
    const char *type = type_name(element);
    if (count > most_registers(g))
        put_line(g, "Spilled<%s> %s = {%s};", type, value.name,
                 reserve_scratch(g, (size_t)count * ELEMENTS[element].bytes << g->thread_bits));
    else if (count > 1)
        put_line(g, "%s %s[%u];", type, value.name, count);
    else
        put_line(g, "%s %s;", type, value.name);
    return value;
}

const char *each(Generator *g, Spread spread, uint32_t step) {
    const uint32_t count = register_count(spread);
    if (count > most_registers(g))
        return FORMAT(g, "for (u32 i = 0; i < %u; i += %u) ", count, step);
    return step > 1    ? FORMAT(g, "EVERY(i, %u, %u) ", count, step)
           : count > 1 ? FORMAT(g, "EACH(i, %u) ", count)
                       : "";
}

/* The bits of `counter`, whose places in `from` start at `base`, moved to their register bits in `to`. */
static const char *gather_bits(Generator *g, const char *counter, unsigned base, unsigned width, Spread from,
                               Spread to) {
    const char *sum = "";
    for (int shift = -INDEX_BITS; shift < INDEX_BITS; shift++) {
        uint32_t mask = 0;
        EACH_BIT(bit, bits_placed_in(from, base, base + width))
        if (is_register(to.place[bit]) && to.place[bit] - REGISTER == from.place[bit] - (int)base + shift)
            mask |= 1U << (from.place[bit] - base);
        if (!mask)
            continue;
        const char *term = mask == bit_range(0, width) ? counter : FORMAT(g, "(%s & %u)", counter, mask);
        if (shift > 0)
            term = FORMAT(g, "%s * %u", term, 1U << shift);
        if (shift < 0) /* NVRTC 13 can lose a mask that comes before the shift */
            term = FORMAT(g, "(%s >> %d & %u)", counter, -shift, mask >> -shift);
        sum = join(g, sum, " + ", term);
    }
    return sum;
}

static const char *position(Generator *g, Value value, Spread spread) {
    const char *sum = gather_bits(g, "thread", THREAD, g->thread_bits, spread, value.spread);
    sum = join(g, sum, " + ",
               gather_bits(g, "i", REGISTER, log2_of(register_count(spread)), spread, value.spread));
    return value.offset || !*sum ? join(g, sum, " + ", FORMAT(g, "%u", value.offset)) : sum;
}

const char *at(Generator *g, Value value, Spread spread) {
    assert(value.form == FORMULA || spread_serves(value.spread, spread));
    if (value.form == VARIABLE)
        return value.name;
    return FORMAT(g, value.form == ARRAY ? "%s[%s]" : "%s(%s)", value.name, position(g, value, spread));
}

const char *index_at(Generator *g, uint32_t bits, Spread spread) {
    return position(g, index_formula(bits), spread);
}

const char *is_owner(Generator *g, Spread spread) {
    const uint32_t copies = bit_range(0, g->thread_bits) & ~used_thread_bits(spread);
    return copies && !g->is_per_thread ? FORMAT(g, "!(thread & %u)", copies) : "";
}

void copy_into(Generator *g, Value target, Value source) {
    source = serve(g, source, target.spread);
    put_line(g, "%s%s = %s;", each(g, target.spread, 1), at(g, target, target.spread),
             at(g, source, target.spread));
}

Value copy_of(Generator *g, const char *hint, Value value, Spread spread) {
    value = serve(g, value, spread);
    const Value copy = declare(g, hint, value.element, spread);
    copy_into(g, copy, value);
    return copy;
}

Spread default_spread(const Generator *g, uint32_t bits) {
    return spread_coalesced(bits, 0, g->vector_bits, g->thread_bits);
}

static uint32_t bits_of_all(const Value *values, uint32_t count) {
    uint32_t bits = 0;
    for (uint32_t i = 0; i < count; i++)
        bits |= placed_bits(values[i].spread);
    return bits;
}

/* The value that the others should follow, or NULL. */
static const Value *firmest(const Value *values, uint32_t count) {
    const uint32_t bits = bits_of_all(values, count);
    const Value *best = NULL;
    for (const Value *value = values; value < values + count; value++)
        if (is_held(*value) && placed_bits(value->spread) == bits &&
            (!best || value->spread.firmness > best->spread.firmness))
            best = value;
    return best;
}

static Spread serve_all(Generator *g, Value *values, uint32_t count, Spread spread) {
    for (uint32_t i = 0; i < count; i++)
        values[i] = serve(g, values[i], spread);
    return spread;
}

Spread unify(Generator *g, Value *values, uint32_t count) {
    const Value *best = firmest(values, count);
    return serve_all(g, values, count,
                     best ? spread_of(best->spread, ~0U) : default_spread(g, bits_of_all(values, count)));
}

const char *fill_in(Generator *g, const char *pattern, const Value *operands, Spread spread) {
    const char *mark = strchr(pattern, '$');
    if (!mark)
        return pattern;
    return FORMAT(g, "%.*s%s%s", (int)(mark - pattern), pattern, at(g, operands[mark[1] - '0'], spread),
                  fill_in(g, mark + 2, operands, spread));
}

static bool is_costly(const IrOp *op) {
    return op->code == IR_EXTERN || op->code == IR_DIVF || op->code == IR_REMF ||
           op->code == IR_PRECISE_DIVF || op->code == IR_PRECISE_SQRT ||
           (op->code >= IR_SQRT && op->code <= IR_ERF);
}

static Value compute_held(Generator *g, const char *hint, Element element, const char *pattern,
                          Value *operands, uint32_t count) {
    const Value *best = firmest(operands, count);
    const bool is_free = !best && ir_has_trait(g->op, IR_ELEMENTWISE);
    Spread spread;
    if (is_free) {
        spread = default_spread(g, bits_of_all(operands, count));
        spread.firmness = GUESSED;
        serve_all(g, operands, count, spread = wished(g, ir_result(g->op), spread));
    } else {
        spread = unify(g, operands, count);
    }
    Value result = declare(g, hint, element, spread);
    put_line(g, "%s%s = %s;", each(g, spread, 1), at(g, result, spread),
             fill_in(g, pattern, operands, spread));
    if (best && !is_costly(g->op)) {
        result.leader = best->leader;
        result.leaders_bits = best->leaders_bits;
    }
    return is_free ? as_leader(result, ir_result(g->op)) : result;
}

Value compute(Generator *g, const char *hint, Element element, const char *pattern, Value *operands,
              uint32_t count) {
    const uint32_t bits = bits_of_all(operands, count);
    Value result = {bits ? FORMULA : VARIABLE, element, .spread = spread_in_registers(bits),
                    .depth = g->depth};
    bool must_be_held = g->target.is_plain || is_costly(g->op);
    for (uint32_t i = 0; i < count; i++) {
        result.cost += operands[i].cost;
        must_be_held |= is_held(operands[i]);
    }
    if (bits && (must_be_held || result.cost > COSTLIEST_FORMULA))
        return compute_held(g, hint, element, pattern, operands, count);
    result.name = new_name(g, hint);
    result.cost = bits ? result.cost + 1 : 0;
    put_line(g, bits ? "FORMULA(%s, %s, %s);" : "const %s %s = %s;", type_name(element), result.name,
             fill_in(g, pattern, operands, result.spread));
    return result;
}
