/* Reductions, scans and maps. The first two halve the block one index bit at a time: within each thread, by
 * shuffles between lanes, and through shared memory between warps. */
#include "gpu/generator.h"

typedef struct {
    const char *function;
    uint32_t count; /* of blocks that are combined together */
    bool commutes;
} Reducer;

/* A lambda that takes references to its results, then its arguments. */
static const char *define_function(Generator *g) {
    const IrOp *op = g->op;
    const uint32_t pack = op->code == IR_MAP ? (uint32_t)ir_integer(op, "pack", 1) : 1;
    Value *results = NEW_ARRAY(g->arena, Value, (size_t)op->results.count * pack);
    const char *name = gen_new_name(g, "combine"), *parameters = "";
    for (uint32_t i = 0; i < op->results.count * pack; i++) {
        results[i] = scalar(op->results.items[i / pack]->type->element, gen_new_name(g, "result"));
        parameters = gen_join(g, parameters, ", ",
                              FORMAT(g, "%s &%s", gen_type_name(results[i].element), results[i].name));
    }
    EACH (argument, ir_body(op, 0)->arguments) {
        const Value value = scalar((*argument)->type->element, gen_new_name(g, (*argument)->variable));
        define(g, *argument, value);
        parameters =
            gen_join(g, parameters, ", ", FORMAT(g, "%s %s", gen_type_name(value.element), value.name));
    }
    gen_line(g, "const auto %s = [&](%s) {", name, parameters);
    const bool was_per_thread = g->is_per_thread;
    g->is_per_thread = true;
    generate_region(g, op->regions.items[0], results);
    g->is_per_thread = was_per_thread;
    g->op = op;
    gen_line(g, "};");
    return name;
}

static Reducer define_combiner(Generator *g) {
    const bool commutes = ir_combiner(g->op).only;
    return (Reducer){define_function(g), g->op->operands.count, commutes};
}

static Value *new_values(Generator *g, uint32_t count) { return NEW_ARRAY(g->arena, Value, count); }

static const char *elements_at(Generator *g, const Value *values, uint32_t count, GpuLayout layout) {
    const char *list = "";
    for (uint32_t i = 0; i < count; i++)
        list = gen_join(g, list, ", ", gen_at(g, values[i], layout));
    return list;
}

static void call(Generator *g, const Reducer *c, const char *condition, const Value *results,
                 const Value *left, const Value *right) {
    const GpuLayout layout = results[0].layout;
    gen_line(g, "%s%s%s(%s, %s, %s);", gen_each(g, layout, 1), condition, c->function,
             elements_at(g, results, c->count, layout), elements_at(g, left, c->count, layout),
             elements_at(g, right, c->count, layout));
}

/* The operands, each with every bit of the first one's layout. */
static Value *held_operands(Generator *g, uint32_t more_bits, GpuLayout *layout) {
    const uint32_t count = g->op->operands.count;
    Value *values = new_values(g, count + 1);
    for (uint32_t i = 0; i < count; i++)
        values[i] = operand(g, i);
    values[count] = gen_index_formula(more_bits);
    *layout = gen_unify(g, values, count + 1);
    for (uint32_t i = 0; i < count; i++)
        if (!is_held(values[i]) || layout_placed_bits(values[i].layout) != layout_placed_bits(*layout))
            values[i] = gen_copy_of(g, "part", values[i], *layout);
    return values;
}

/* The blocks where `bit` is 0 and 1. If the order does not matter, they may be the other way round. */
static void split_lanes(Generator *g, Value value, unsigned bit, bool keeps_order, Value *low, Value *high) {
    const uint32_t lane = 1U << (value.layout.place[bit] - THREAD);
    value.layout.place[bit] = NOWHERE;
    const GpuLayout layout = layout_of(value.layout, ~0U);
    *low = value;
    *high = gen_declare(g, "other", value.element, layout);
    const char *own = gen_at(g, value, layout), *other = gen_at(g, *high, layout);
    if (keeps_order) {
        *low = gen_declare(g, "other", value.element, layout);
        gen_line(g, "%sshuffle_in_order(%s, %s, %s, %u);", gen_each(g, layout, 1), gen_at(g, *low, layout),
                 other, own, lane);
    } else {
        gen_line(g, "%s%s = shuffle(%s, %u);", gen_each(g, layout, 1), other, own, lane);
    }
}

static void move_to_registers(Generator *g, const Reducer *c, Value *totals, uint32_t bits) {
    for (uint32_t i = 0; bits && i < c->count; i++)
        totals[i] =
            gen_convert_through_shared(g, totals[i], layout_with_low_registers(totals[i].layout, bits),
                                       gen_is_owner(g, totals[i].layout));
}

/* Combines the totals along `bit`. A scan's `prefixes` in the later half take in the earlier half's total. */
static void fold_bit(Generator *g, const Reducer *c, Value *totals, unsigned bit, const Value *prefixes) {
    const bool is_reversed = ir_integer(g->op, "reverse", false);
    Value *halves[] = {new_values(g, c->count), new_values(g, c->count)};
    move_to_registers(g, c, totals, layout_bits_placed_in(totals[0].layout, WARP, REGISTER) & 1U << bit);
    const GpuLayout layout = layout_of(totals[0].layout, ~(1U << bit));
    for (uint32_t i = 0; i < c->count; i++) {
        if (is_thread(totals[i].layout.place[bit])) {
            split_lanes(g, totals[i], bit, prefixes || !c->commutes, &halves[0][i], &halves[1][i]);
        } else {
            halves[0][i] = gen_half(totals[i], bit, false);
            halves[1][i] = gen_half(totals[i], bit, true);
        }
        totals[i] = gen_declare(g, "total", totals[i].element, layout);
    }
    call(g, c, "", totals, halves[is_reversed], halves[!is_reversed]);
    if (prefixes) {
        const char *is_later =
            FORMAT(g, "if (%s(%s)) ", is_reversed ? "!" : "", gen_index_at(g, 1U << bit, prefixes[0].layout));
        call(g, c, is_later, prefixes, halves[is_reversed], prefixes);
    }
}

void generate_reduce(Generator *g) {
    const IrType *type = ir_operand(g->op, 0)->type;
    const uint32_t axis = (uint32_t)ir_integer(g->op, "axis", 0), bits = layout_bits_of_axis(type, axis);
    const Reducer c = define_combiner(g);
    GpuLayout layout;
    Value *totals = held_operands(g, 0, &layout);
    const uint32_t lanes = bits & layout_bits_placed_in(layout, THREAD, WARP),
                   warps = bits & layout_bits_placed_in(layout, WARP, REGISTER);
    /* A function that is not known to commute gets the elements in order. */
    const uint32_t stages[] = {c.commutes ? bits & ~lanes & ~warps : bits, c.commutes ? lanes : 0,
                               c.commutes ? warps : 0};
    for (size_t stage = 0; stage < COUNT_OF(stages); stage++) {
        EACH_BIT (bit, stages[stage]) {
            if (warps >> bit & 1)
                move_to_registers(g, &c, totals,
                                  warps & layout_bits_placed_in(totals[0].layout, WARP, REGISTER));
            fold_bit(g, &c, totals, bit, NULL);
        }
    }
    for (uint32_t i = 0; i < c.count; i++)
        define(
            g, g->op->results.items[i],
            gen_view(totals[i], layout_bits_removed(layout_first_bit_of_axis(type, axis), count_bits(bits))));
}

void generate_scan(Generator *g) {
    const uint32_t bits =
        layout_bits_of_axis(ir_operand(g->op, 0)->type, (uint32_t)ir_integer(g->op, "axis", 0));
    const Reducer c = define_combiner(g);
    GpuLayout layout;
    Value *totals = held_operands(g, bits, &layout), *prefixes = new_values(g, c.count);
    for (uint32_t i = 0; i < c.count; i++) {
        prefixes[i] = gen_copy_of(g, g->op->results.items[i]->variable, totals[i], layout);
        define(g, g->op->results.items[i], prefixes[i]);
    }
    EACH_BIT (bit, bits)
        fold_bit(g, &c, totals, bit, prefixes);
}

GpuLayout gen_pack_operands(Generator *g, uint32_t pack, Value *operands) {
    const uint32_t count = g->op->operands.count, bits = all_bits(ir_result(g->op)->type);
    const uint32_t packed = (pack - 1) & bits;
    Value *all = new_values(g, count + 1);
    for (uint32_t i = 0; i < count; i++)
        all[i] = operand(g, i);
    all[count] = gen_index_formula(bits);
    GpuLayout layout = gen_unify(g, all, count + 1);
    if (packed & layout_bits_placed_in(layout, THREAD, REGISTER))
        layout = gen_default_layout(g, bits & ~packed);
    layout = layout_with_low_registers(layout, packed);
    for (uint32_t i = 0; i < count; i++)
        operands[i] = gen_copy_of(g, "packed", all[i], layout);
    return layout;
}

void generate_map(Generator *g) {
    const IrOp *op = g->op;
    const uint32_t pack = (uint32_t)ir_integer(op, "pack", 1), count = op->results.count + op->operands.count;
    const char *function = define_function(g), *arguments = "";
    Value *values = new_values(g, count);
    const GpuLayout layout = gen_pack_operands(g, pack, values + op->results.count);
    for (uint32_t i = 0; i < op->results.count; i++) {
        const IrValue *result = op->results.items[i];
        define(g, result, values[i] = gen_declare(g, result->variable, result->type->element, layout));
    }
    for (uint32_t i = 0; i < count * pack; i++) {
        Value element = values[i / pack];
        element.offset = i % pack;
        arguments = gen_join(g, arguments, ", ", gen_at(g, element, layout));
    }
    gen_line(g, "%s%s(%s);", gen_each(g, layout, pack), function, arguments);
}
