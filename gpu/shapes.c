/* The ops that move elements about. Most only make a view. */
#include "gpu/generator.h"

static void join_operands(Generator *g, unsigned bit) {
    const BitMap map = layout_bits_moved_by(g->op);
    const IrValue *result = ir_result(g->op);
    Value parts[] = {gen_view(operand(g, 0), map), gen_view(operand(g, 1), map),
                     gen_index_formula(1U << bit)};
    const char *pattern = "choose($2, $1, $0)";
    if (!is_held(parts[0]) && !is_held(parts[1])) {
        define(g, result, gen_compute(g, result->variable, parts[0].element, pattern, parts, 3));
        return;
    }
    const GpuLayout layout = layout_with_low_registers(gen_unify(g, parts, 2), 1U << bit);
    const Value joined = gen_declare(g, result->variable, parts[0].element, layout);
    gen_line(g, "%s%s = %s;", gen_each(g, layout, 1), gen_at(g, joined, layout),
             gen_fill_in(g, pattern, parts, layout));
    define(g, result, joined);
}

static void split_operand(Generator *g) {
    Value pairs = operand(g, 0);
    if (is_thread(pairs.layout.place[0]))
        pairs = gen_convert_layout(
            g, pairs,
            layout_with_low_registers(gen_default_layout(g, layout_placed_bits(pairs.layout) & ~1U), 1));
    for (unsigned which = 0; which < 2; which++)
        define(g, g->op->results.items[which],
               gen_view(gen_half(pairs, 0, which), layout_bits_removed(0, 1)));
}

void generate_move(Generator *g) {
    const IrOp *op = g->op;
    if (op->code == IR_JOIN || op->code == IR_CAT)
        join_operands(g, op->code == IR_JOIN ? 0 : log2_of(ir_operand(op, 0)->type->count));
    else if (op->code == IR_SPLIT)
        split_operand(g);
    else
        define(g, ir_result(op), gen_view(operand(g, 0), layout_bits_moved_by(op)));
}

void generate_gather(Generator *g) {
    const IrType *source = ir_operand(g->op, 0)->type, *type = ir_result(g->op)->type;
    const uint32_t axis = (uint32_t)ir_integer(g->op, "axis", 0),
                   inner = 1U << layout_first_bit_of_axis(type, axis);
    Value operands[] = {operand(g, 1), gen_index_formula(all_bits(type) & ~layout_bits_of_axis(type, axis))};
    const GpuLayout layout = gen_unify(g, operands, 2);
    const char *memory = gen_exchange_area(g, (size_t)source->count * ELEMENTS[source->element].bytes);
    const char *area = gen_write_out(g, operand(g, 0), all_bits(source), memory);
    gen_barrier(g);
    const Value result = gen_declare(g, ir_result(g->op)->variable, type->element, layout);
    gen_line(g, "%s%s = gather<%u, %u, %u>(%s, %s);", gen_each(g, layout, 1), gen_at(g, result, layout),
             inner, source->shape[axis], type->shape[axis], area,
             gen_fill_in(g, "sx($0), $1", operands, layout));
    define(g, ir_result(g->op), result);
}

void generate_histogram(Generator *g) {
    const IrType *type = ir_result(g->op)->type;
    Value operands[] = {operand(g, 0), g->op->operands.count > 1 ? operand(g, 1) : scalar(ELEMENT_I1, "true"),
                        gen_index_formula(all_bits(ir_operand(g->op, 0)->type))};
    const GpuLayout layout = gen_unify(g, operands, 3), bins = gen_default_layout(g, all_bits(type));
    const char *area = gen_write_out(g, gen_zero(g, ELEMENT_I32), all_bits(type),
                                     gen_exchange_area(g, (size_t)type->count * 4));
    gen_barrier(g);
    const char *counts = gen_fill_in(g, FORMAT(g, "$1 && $0 < %uU", type->count), operands, layout);
    gen_line(g, "%sif (%s) atomicAdd(&%s[%s], 1U);", gen_each(g, layout, 1),
             gen_join(g, gen_is_owner(g, layout), " && ", counts), area, gen_at(g, operands[0], layout));
    gen_barrier(g);
    const Value result = gen_declare(g, ir_result(g->op)->variable, type->element, bins);
    gen_line(g, "%s%s = %s[%s];", gen_each(g, bins, 1), gen_at(g, result, bins), area,
             gen_index_at(g, all_bits(type), bins));
    define(g, ir_result(g->op), result);
}
