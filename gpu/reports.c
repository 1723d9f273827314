/* Assertions and prints. They leave numbers in a log, and the host makes the text. */
#include "gpu/generator.h"

static uint32_t add_reporter(Generator *g) {
    if (g->program.reporters.count >> GPU_REPORTER_BITS)
        cannot(g, "the kernel has too many assertions and prints");
    PUSH(g->arena, g->program.reporters, (IrOp *)g->op);
    return g->program.reporters.count - 1;
}

void require(Generator *g, Value condition, uint32_t bits) {
    const Spread spread = unify(g, &condition, 1);
    const Value failed = copy_of(g, "failed", zero(g, ELEMENT_I1), (Spread){0});
    put_line(g, "%sif (!%s) %s = report_failure(launch, program, %u, %s);", each(g, spread, 1),
             at(g, condition, spread), failed.name, add_reporter(g), index_at(g, bits, spread));
    if (!g->is_per_thread)
        put_line(g, "if (__syncthreads_or(%s)) return;", failed.name);
}

void generate_assert(Generator *g) { require(g, operand(g, 0), all_bits(ir_operand(g->op, 0)->type)); }

void generate_print(Generator *g) {
    const uint32_t reporter = add_reporter(g), count = g->op->operands.count;
    for (uint32_t i = 0; i < MAX(count, 1U); i++) {
        Value values[] = {count ? operand(g, i) : zero(g, ELEMENT_I32),
                          index_formula(count ? all_bits(ir_operand(g->op, i)->type) : 0)};
        const Spread spread = unify(g, values, 2);
        const char *owner = is_owner(g, spread);
        put_line(g, "if (%s) %sprint(launch, program, prints, %u, %u, %s);", *owner ? owner : "true",
                 each(g, spread, 1), reporter, i, fill_in(g, "$1, $0", values, spread));
    }
    put_line(g, "prints++;");
}
