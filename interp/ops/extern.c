/* Calls of external functions, which must be libdevice's. */
#include "cpu/libdevice.h"
#include "interp/plan/lower.h"

#include <assert.h>

Term term_call_libdevice(Planner *p, const char *name, const Term *operands) {
    const LoopInfo *info;
    Loop *loop = cpu_find_libdevice_loop(&p->plan->cpu, name, &info);
    assert(loop);
    return term_apply_loop(p, loop, info, operands);
}

static Term flushed(Planner *p, Term term, Element element, unsigned where) {
    return element == ELEMENT_F32 && ir_flushes(p->module, p->op) & where ? unary(p, LOOP_FLUSH32, term)
                                                                          : term;
}

void lower_extern(Planner *p) {
    const IrOp *op = p->op;
    const char *symbol = ir_text(op, "symbol"), *prefix = "__nv_";
    const LoopInfo *info = NULL;
    Loop *loop = starts_with(symbol, prefix)
                     ? cpu_find_libdevice_loop(&p->plan->cpu, symbol + strlen(prefix), &info)
                     : NULL;
    if (!loop)
        plan_throw_unsupported(
            p, "the external function `%s` is not supported; only those of CUDA's libdevice are", symbol);
    Term operands[MAX_LOOP_OPERANDS];
    bool fits = op->operands.count == info->arity &&
                ELEMENTS[ir_result(op)->type->element].bytes == info->result_bytes;
    for (uint32_t i = 0; fits && i < info->arity; i++) {
        operands[i] = flushed(p, operand_term(p, i), operand_element(p, i), IR_FLUSHES_OPERANDS);
        fits = ELEMENTS[operand_element(p, i)].bytes == info->operand_bytes[i];
    }
    if (!fits)
        plan_throw_unsupported(p, "`%s` does not have these types of operands and result", symbol);
    bind_term(p, ir_result(op),
              flushed(p, term_apply_loop(p, loop, info, operands), ir_result(op)->type->element,
                      IR_FLUSHES_RESULT));
}
