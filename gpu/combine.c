/* Reductions, scans and maps. The first two halve the block one index bit at a time: within each thread, by
 * shuffles between lanes, and through shared memory between warps. */
#include "gpu/generator.h"

typedef struct {
    const char *function;
    uint32_t count; /* of blocks that are combined together */
    bool commutes;
} Combiner;

/* A lambda that takes references to its results, then its arguments. */
static const char *define_function(Generator *g) {
    const IrOp *op = g->op;
    const uint32_t pack = op->code == IR_MAP ? (uint32_t)ir_integer(op, "pack", 1) : 1;
    Value *results = NEW_ARRAY(g->arena, Value, (size_t)op->results.count * pack);
    const char *name = new_name(g, "combine"), *parameters = "";
    for (uint32_t i = 0; i < op->results.count * pack; i++) {
        results[i] = scalar(op->results.items[i / pack]->type->element, new_name(g, "result"));
        parameters =
            join(g, parameters, ", ", FORMAT(g, "%s &%s", type_name(results[i].element), results[i].name));
    }
    EACH (argument, ir_body(op, 0)->arguments) {
        const Value value = scalar((*argument)->type->element, new_name(g, (*argument)->variable));
        define(g, *argument, value);
        parameters = join(g, parameters, ", ", FORMAT(g, "%s %s", type_name(value.element), value.name));
    }
    put_line(g, "const auto %s = [&](%s) {", name, parameters);
    const bool was_per_thread = g->is_per_thread;
    g->is_per_thread = true;
    generate_region(g, op->regions.items[0], results);
    g->is_per_thread = was_per_thread;
    g->op = op;
    put_line(g, "};");
    return name;
}

static Combiner define_combiner(Generator *g) {
    const IrBlock *body = ir_body(g->op, 0);
    const IrOp *first = body->ops.items[0];
    const bool commutes =
        body->ops.count == 2 && body->arguments.count == 2 && ir_has_trait(first, IR_COMMUTATIVE) &&
        ir_operand(first, 0) != ir_operand(first, 1) && ir_operand(first, 0)->block == body &&
        ir_operand(first, 1)->block == body && ir_operand(LAST(body->ops), 0) == ir_result(first);
    return (Combiner){define_function(g), g->op->operands.count, commutes};
}

static Value *new_values(Generator *g, uint32_t count) { return NEW_ARRAY(g->arena, Value, count); }

static const char *elements_at(Generator *g, const Value *values, uint32_t count, Spread spread) {
    const char *list = "";
    for (uint32_t i = 0; i < count; i++)
        list = join(g, list, ", ", at(g, values[i], spread));
    return list;
}

static void call(Generator *g, const Combiner *c, const char *condition, const Value *results,
                 const Value *left, const Value *right) {
    const Spread spread = results[0].spread;
    put_line(g, "%s%s%s(%s, %s, %s);", each(g, spread, 1), condition, c->function,
             elements_at(g, results, c->count, spread), elements_at(g, left, c->count, spread),
             elements_at(g, right, c->count, spread));
}

/* The operands, each with every bit of the first one's spread. */
static Value *held_operands(Generator *g, uint32_t more_bits, Spread *spread) {
    const uint32_t count = g->op->operands.count;
    Value *values = new_values(g, count + 1);
    for (uint32_t i = 0; i < count; i++)
        values[i] = operand(g, i);
    values[count] = index_formula(more_bits);
    *spread = unify(g, values, count + 1);
    for (uint32_t i = 0; i < count; i++)
        if (!is_held(values[i]) || placed_bits(values[i].spread) != placed_bits(*spread))
            values[i] = copy_of(g, "part", values[i], *spread);
    return values;
}

/* The blocks where `bit` is 0 and 1. If the order does not matter, they may be the other way round. */
static void split_lanes(Generator *g, Value value, unsigned bit, bool keeps_order, Value *low, Value *high) {
    const uint32_t lane = 1U << (value.spread.place[bit] - THREAD);
    value.spread.place[bit] = NOWHERE;
    const Spread spread = spread_of(value.spread, ~0U);
    *low = value;
    *high = declare(g, "other", value.element, spread);
    const char *own = at(g, value, spread), *other = at(g, *high, spread);
    if (keeps_order) {
        *low = declare(g, "other", value.element, spread);
        put_line(g, "%sshuffle_in_order(%s, %s, %s, %u);", each(g, spread, 1), at(g, *low, spread), other,
                 own, lane);
    } else {
        put_line(g, "%s%s = shuffle(%s, %u);", each(g, spread, 1), other, own, lane);
    }
}

static void move_to_registers(Generator *g, const Combiner *c, Value *totals, uint32_t bits) {
    for (uint32_t i = 0; bits && i < c->count; i++)
        totals[i] =
            exchange(g, totals[i], with_low_registers(totals[i].spread, bits), is_owner(g, totals[i].spread));
}

/* Combines the totals along `bit`. A scan's `prefixes` in the later half take in the earlier half's total. */
static void fold_bit(Generator *g, const Combiner *c, Value *totals, unsigned bit, const Value *prefixes) {
    const bool is_reversed = ir_integer(g->op, "reverse", false);
    Value *halves[] = {new_values(g, c->count), new_values(g, c->count)};
    move_to_registers(g, c, totals, bits_placed_in(totals[0].spread, WARP, REGISTER) & 1U << bit);
    const Spread spread = spread_of(totals[0].spread, ~(1U << bit));
    for (uint32_t i = 0; i < c->count; i++) {
        if (is_thread(totals[i].spread.place[bit])) {
            split_lanes(g, totals[i], bit, prefixes || !c->commutes, &halves[0][i], &halves[1][i]);
        } else {
            halves[0][i] = half(totals[i], bit, false);
            halves[1][i] = half(totals[i], bit, true);
        }
        totals[i] = declare(g, "total", totals[i].element, spread);
    }
    call(g, c, "", totals, halves[is_reversed], halves[!is_reversed]);
    if (prefixes) {
        const char *is_later =
            FORMAT(g, "if (%s(%s)) ", is_reversed ? "!" : "", index_at(g, 1U << bit, prefixes[0].spread));
        call(g, c, is_later, prefixes, halves[is_reversed], prefixes);
    }
}

void generate_reduce(Generator *g) {
    const IrType *type = ir_operand(g->op, 0)->type;
    const uint32_t axis = (uint32_t)ir_integer(g->op, "axis", 0), bits = bits_of_axis(type, axis);
    const Combiner c = define_combiner(g);
    Spread spread;
    Value *totals = held_operands(g, 0, &spread);
    const uint32_t lanes = bits & bits_placed_in(spread, THREAD, WARP),
                   warps = bits & bits_placed_in(spread, WARP, REGISTER);
    /* A function that is not known to commute gets the elements in order. */
    const uint32_t stages[] = {c.commutes ? bits & ~lanes & ~warps : bits, c.commutes ? lanes : 0,
                               c.commutes ? warps : 0};
    for (size_t stage = 0; stage < COUNT_OF(stages); stage++) {
        EACH_BIT(bit, stages[stage]) {
            if (warps >> bit & 1)
                move_to_registers(g, &c, totals, warps & bits_placed_in(totals[0].spread, WARP, REGISTER));
            fold_bit(g, &c, totals, bit, NULL);
        }
    }
    for (uint32_t i = 0; i < c.count; i++)
        define(g, g->op->results.items[i],
               view(totals[i], bits_removed(first_bit_of_axis(type, axis), count_bits(bits))));
}

void generate_scan(Generator *g) {
    const uint32_t bits = bits_of_axis(ir_operand(g->op, 0)->type, (uint32_t)ir_integer(g->op, "axis", 0));
    const Combiner c = define_combiner(g);
    Spread spread;
    Value *totals = held_operands(g, bits, &spread), *prefixes = new_values(g, c.count);
    for (uint32_t i = 0; i < c.count; i++) {
        prefixes[i] = copy_of(g, g->op->results.items[i]->variable, totals[i], spread);
        define(g, g->op->results.items[i], prefixes[i]);
    }
    EACH_BIT(bit, bits)
    fold_bit(g, &c, totals, bit, prefixes);
}

Spread pack_operands(Generator *g, uint32_t pack, Value *operands) {
    const uint32_t count = g->op->operands.count, bits = all_bits(ir_result(g->op)->type);
    const uint32_t packed = (pack - 1) & bits;
    Value *all = new_values(g, count + 1);
    for (uint32_t i = 0; i < count; i++)
        all[i] = operand(g, i);
    all[count] = index_formula(bits);
    Spread spread = unify(g, all, count + 1);
    if (packed & bits_placed_in(spread, THREAD, REGISTER))
        spread = default_spread(g, bits & ~packed);
    spread = with_low_registers(spread, packed);
    for (uint32_t i = 0; i < count; i++)
        operands[i] = copy_of(g, "packed", all[i], spread);
    return spread;
}

void generate_map(Generator *g) {
    const IrOp *op = g->op;
    const uint32_t pack = (uint32_t)ir_integer(op, "pack", 1), count = op->results.count + op->operands.count;
    const char *function = define_function(g), *arguments = "";
    Value *values = new_values(g, count);
    const Spread spread = pack_operands(g, pack, values + op->results.count);
    for (uint32_t i = 0; i < op->results.count; i++) {
        const IrValue *result = op->results.items[i];
        define(g, result, values[i] = declare(g, result->variable, result->type->element, spread));
    }
    for (uint32_t i = 0; i < count * pack; i++) {
        Value element = values[i / pack];
        element.offset = i % pack;
        arguments = join(g, arguments, ", ", at(g, element, spread));
    }
    put_line(g, "%s%s(%s);", each(g, spread, pack), function, arguments);
}
