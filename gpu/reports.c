/* Assertions and prints. They leave numbers in a log, and the host makes the text. */
#include "gpu/generator.h"

static uint32_t add_reporter(Generator *g) {
    if (g->program.reporters.count >> GPU_REPORTER_BITS)
        gen_throw_unsupported(g, "the kernel has too many assertions and prints");
    PUSH(g->arena, g->program.reporters, (IrOp *)g->op);
    return g->program.reporters.count - 1;
}

void gen_require(Generator *g, Value condition, uint32_t bits) {
    const GpuLayout layout = gen_unify(g, &condition, 1);
    const Value failed = gen_copy_of(g, "failed", gen_zero(g, ELEMENT_I1), (GpuLayout){0});
    gen_line(g, "%sif (!%s) %s = report_failure(launch, program, %u, %s);", gen_each(g, layout, 1),
             gen_at(g, condition, layout), failed.name, add_reporter(g), gen_index_at(g, bits, layout));
    if (!g->is_per_thread)
        gen_line(g, "if (__syncthreads_or(%s)) return;", failed.name);
}

void generate_assert(Generator *g) { gen_require(g, operand(g, 0), all_bits(ir_operand(g->op, 0)->type)); }

void generate_print(Generator *g) {
    const uint32_t reporter = add_reporter(g), count = g->op->operands.count;
    for (uint32_t i = 0; i < MAX(count, 1U); i++) {
        Value values[] = {count ? operand(g, i) : gen_zero(g, ELEMENT_I32),
                          gen_index_formula(count ? all_bits(ir_operand(g->op, i)->type) : 0)};
        const GpuLayout layout = gen_unify(g, values, 2);
        const char *owner = gen_is_owner(g, layout);
        gen_line(g, "if (%s) %sprint(launch, program, prints, %u, %u, %s);", *owner ? owner : "true",
                 gen_each(g, layout, 1), reporter, i, gen_fill_in(g, "$1, $0", values, layout));
    }
    gen_line(g, "prints++;");
}
