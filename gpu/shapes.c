/* The ops that move elements about. Most only make a view. */
#include "gpu/generator.h"

static void join_operands(Generator *g, unsigned bit) {
    const BitMap map = bits_moved_by(g->op);
    const IrValue *result = ir_result(g->op);
    Value parts[] = {view(operand(g, 0), map), view(operand(g, 1), map), index_formula(1U << bit)};
    const char *pattern = "choose($2, $1, $0)";
    if (!is_held(parts[0]) && !is_held(parts[1])) {
        define(g, result, compute(g, result->variable, parts[0].element, pattern, parts, 3));
        return;
    }
    const Spread spread = with_low_registers(unify(g, parts, 2), 1U << bit);
    const Value joined = declare(g, result->variable, parts[0].element, spread);
    put_line(g, "%s%s = %s;", each(g, spread, 1), at(g, joined, spread), fill_in(g, pattern, parts, spread));
    define(g, result, joined);
}

static void split_operand(Generator *g) {
    Value pairs = operand(g, 0);
    if (is_thread(pairs.spread.place[0]))
        pairs = serve(g, pairs, with_low_registers(default_spread(g, placed_bits(pairs.spread) & ~1U), 1));
    for (unsigned which = 0; which < 2; which++)
        define(g, g->op->results.items[which], view(half(pairs, 0, which), bits_removed(0, 1)));
}

void generate_move(Generator *g) {
    const IrOp *op = g->op;
    if (op->code == IR_JOIN || op->code == IR_CAT)
        join_operands(g, op->code == IR_JOIN ? 0 : log2_of(ir_operand(op, 0)->type->count));
    else if (op->code == IR_SPLIT)
        split_operand(g);
    else
        define(g, ir_result(op), view(operand(g, 0), bits_moved_by(op)));
}

void generate_gather(Generator *g) {
    const IrType *source = ir_operand(g->op, 0)->type, *type = ir_result(g->op)->type;
    const uint32_t axis = (uint32_t)ir_integer(g->op, "axis", 0), inner = 1U << first_bit_of_axis(type, axis);
    Value operands[] = {operand(g, 1), index_formula(all_bits(type) & ~bits_of_axis(type, axis))};
    const Spread spread = unify(g, operands, 2);
    const char *memory = exchange_area(g, (size_t)source->count * ELEMENTS[source->element].bytes);
    const char *area = write_out(g, operand(g, 0), all_bits(source), memory);
    barrier(g);
    const Value result = declare(g, ir_result(g->op)->variable, type->element, spread);
    put_line(g, "%s%s = gather<%u, %u, %u>(%s, %s);", each(g, spread, 1), at(g, result, spread), inner,
             source->shape[axis], type->shape[axis], area, fill_in(g, "sx($0), $1", operands, spread));
    define(g, ir_result(g->op), result);
}

void generate_histogram(Generator *g) {
    const IrType *type = ir_result(g->op)->type;
    Value operands[] = {operand(g, 0), g->op->operands.count > 1 ? operand(g, 1) : scalar(ELEMENT_I1, "true"),
                        index_formula(all_bits(ir_operand(g->op, 0)->type))};
    const Spread spread = unify(g, operands, 3), bins = default_spread(g, all_bits(type));
    const char *area =
        write_out(g, zero(g, ELEMENT_I32), all_bits(type), exchange_area(g, (size_t)type->count * 4));
    barrier(g);
    const char *counts = fill_in(g, FORMAT(g, "$1 && $0 < %uU", type->count), operands, spread);
    put_line(g, "%sif (%s) atomicAdd(&%s[%s], 1U);", each(g, spread, 1),
             join(g, is_owner(g, spread), " && ", counts), area, at(g, operands[0], spread));
    barrier(g);
    const Value result = declare(g, ir_result(g->op)->variable, type->element, bins);
    put_line(g, "%s%s = %s[%s];", each(g, bins, 1), at(g, result, bins), area,
             index_at(g, all_bits(type), bins));
    define(g, ir_result(g->op), result);
}
