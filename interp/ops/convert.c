/* Conversions between element types, as steps on lanes. */
#include "interp/plan/lower.h"

Term term_convert_integer(Planner *p, Term term, Element from, Element to, bool is_signed) {
    if (ELEMENTS[to].bits == ELEMENTS[from].bits)
        return term;
    if (ELEMENTS[to].bits < ELEMENTS[from].bits)
        return term_normalize(p, lane_bytes(from) == 8 ? term_apply1(p, LOOP_I64_TO_I32, term) : term, to);
    if (!is_signed)
        term = term_as_unsigned(p, term, from);
    return lane_bytes(to) == 8 ? term_apply1(p, is_signed ? LOOP_I32_TO_I64 : LOOP_U32_TO_I64, term) : term;
}

/* Whether every value of one narrow float is also one of another. */
static bool always_fits(Element from, Element to) {
    return to == from || to == ELEMENT_F32 || (ELEMENTS[from].bits == 8 && ELEMENTS[to].bits == 16);
}

Term term_convert_float(Planner *p, Term term, Element from, Element to, bool toward_zero) {
    if (to == ELEMENT_F64)
        return from == to ? term : term_apply1(p, LOOP_F32_TO_F64, term);
    if (from == ELEMENT_F64 && to == ELEMENT_F32)
        return term_apply1(p, toward_zero ? LOOP_F64_TO_F32_TOWARD_ZERO : LOOP_F64_TO_F32, term);
    if (from == ELEMENT_F64)
        term = term_apply1(p, LOOP_F64_TO_ODD_F32, term);
    else if (always_fits(from, to))
        return term;

    if (ELEMENTS[to].bits == 8 && ELEMENTS[from].bits >= 32 &&
        p->plan->settings.target->converts_fp8_through_f16)
        term = term_apply1(p, LOOP_TRUNCATE_F16, term);
    return term_apply1(p, loop_for_format(toward_zero ? LOOP_TRUNCATE_E4M3 : LOOP_ROUND_E4M3, to), term);
}

Term term_integer_to_float(Planner *p, Term term, Element from, Element to, bool is_signed) {
    if (!is_signed)
        term = term_as_unsigned(p, term, from);
    /* Whatever float32 rounds is too large for float16, so nothing is rounded twice. */
    if (to == ELEMENT_F32 || to == ELEMENT_F16 || (to != ELEMENT_F64 && from < ELEMENT_I32))
        return term_normalize(
            p, unary(p, is_signed || from < ELEMENT_I32 ? LOOP_F32_FROM_I32 : LOOP_F32_FROM_U32, term), to);
    return term_convert_float(p, unary(p, is_signed ? LOOP_F64_FROM_I32 : LOOP_F64_FROM_U32, term),
                              ELEMENT_F64, to, false);
}

Term term_float_to_integer(Planner *p, Term term, Element to, bool is_signed) {
    if (to == ELEMENT_I64)
        return unary(p, is_signed ? LOOP_I64_FROM_F32 : LOOP_U64_FROM_F32, term);
    term = unary(p, is_signed ? LOOP_I32_FROM_F32 : LOOP_U32_FROM_F32, term);
    if (to == ELEMENT_I32)
        return term;
    /* The GPU saturates to 16 bits, and narrower types keep the low bits of that. */
    if (is_signed)
        term = with_constant(p, LOOP_MINS32, with_constant(p, LOOP_MAXS32, term, INT16_MIN), INT16_MAX);
    else
        term = with_constant(p, LOOP_MINU32, term, UINT16_MAX);
    return term_normalize(p, term, to);
}

Term term_reinterpret(Planner *p, Term term, Element from, Element to) {
    if (from == to || ELEMENTS[to].bits >= 32)
        return term;
    if (element_is_float(from))
        term = term_apply1(p, loop_for_format(LOOP_ENCODE_E4M3, from), term);
    return element_is_float(to) ? term_apply1(p, loop_for_format(LOOP_DECODE_E4M3, to), term)
                                : term_normalize(p, term, to);
}

Term term_round_to_tf32(Planner *p, Term term) {
    Term rounded = with_constant(p, LOOP_AND32, with_constant(p, LOOP_ADD32, term, 0x1000), ~0x1fff);
    return term_select_lanes(p, binary(p, LOOP_FEQ32, term, term), rounded,
                             with_constant(p, LOOP_AND32, term, ~0x1fff));
}

static Element result_element(const Planner *p) { return ir_result(p->op)->type->element; }

Term lower_integer_conversion(Planner *p) {
    return term_convert_integer(p, operand_term(p, 0), operand_element(p, 0), result_element(p),
                                p->op->code == IR_EXTSI);
}

bool plan_undoes_widening(const Planner *p, const IrOp *op) {
    const IrOp *source = op->code == IR_TRUNCF ? ir_operand(op, 0)->definition : NULL;
    return plan_uses(p->plan, FAST_FUSION) && !p->plan->settings.has_events && source &&
           source->code == IR_EXTF && ir_operand(op, 0)->type->element == ELEMENT_F32 &&
           ir_operand(source, 0)->type == ir_result(op)->type &&
           ELEMENTS[ir_result(op)->type->element].bits == 16;
}

Term lower_float_conversion(Planner *p) {
    if (plan_undoes_widening(p, p->op))
        return operand_term(p, 0);
    return term_convert_float(p, operand_term(p, 0), operand_element(p, 0), result_element(p),
                              same_text(ir_text(p->op, "rounding"), "rtz"));
}

Term lower_integer_to_float(Planner *p) {
    return term_integer_to_float(p, operand_term(p, 0), operand_element(p, 0), result_element(p),
                                 p->op->code == IR_SITOFP);
}

Term lower_float_to_integer(Planner *p) {
    return term_float_to_integer(p, operand_term(p, 0), result_element(p), p->op->code == IR_FPTOSI);
}

Term lower_bitcast(Planner *p) {
    return term_reinterpret(p, operand_term(p, 0), operand_element(p, 0), result_element(p));
}
