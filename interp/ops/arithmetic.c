/* Elementwise ops, as steps on lanes. */
#include "interp/plan/lower.h"

enum {
    PLAIN = 0,
    WRAPS = 1 << 0,    /* a narrow type's result may leave its range */
    UNSIGNED = 1 << 1, /* a narrow type's operands must lose their sign extension */
};

static const struct {
    LoopId loop32;
    unsigned needs;
} LOOP_OF_OP[IR_OPCODE_COUNT] = {
    [IR_ADDI] = {LOOP_ADD32, WRAPS},
    [IR_SUBI] = {LOOP_SUB32, WRAPS},
    [IR_MULI] = {LOOP_MUL32, WRAPS},
    [IR_DIVSI] = {LOOP_DIVS32, WRAPS},
    [IR_DIVUI] = {LOOP_DIVU32, WRAPS | UNSIGNED},
    [IR_REMSI] = {LOOP_REMS32, PLAIN},
    [IR_REMUI] = {LOOP_REMU32, WRAPS | UNSIGNED},
    [IR_ANDI] = {LOOP_AND32, PLAIN},
    [IR_ORI] = {LOOP_OR32, PLAIN},
    [IR_XORI] = {LOOP_XOR32, PLAIN},
    [IR_SHLI] = {LOOP_SHL32, WRAPS},
    [IR_SHRSI] = {LOOP_SHRS32, PLAIN},
    [IR_SHRUI] = {LOOP_SHRU32, WRAPS | UNSIGNED},
    [IR_MINSI] = {LOOP_MINS32, PLAIN},
    [IR_MAXSI] = {LOOP_MAXS32, PLAIN},
    [IR_MINUI] = {LOOP_MINU32, PLAIN},
    [IR_MAXUI] = {LOOP_MAXU32, PLAIN},
    [IR_ABSI] = {LOOP_ABS32, WRAPS},
    [IR_ADDF] = {LOOP_FADD32, WRAPS},
    [IR_SUBF] = {LOOP_FSUB32, WRAPS},
    [IR_MULF] = {LOOP_FMUL32, WRAPS},
    [IR_DIVF] = {LOOP_FDIV32, WRAPS},
    [IR_PRECISE_DIVF] = {LOOP_FDIV32, WRAPS},
    [IR_REMF] = {LOOP_FREM32, WRAPS},
    [IR_MINNUMF] = {LOOP_MINNUM32, PLAIN},
    [IR_MAXNUMF] = {LOOP_MAXNUM32, PLAIN},
    [IR_MINIMUMF] = {LOOP_MINIMUM32, PLAIN},
    [IR_MAXIMUMF] = {LOOP_MAXIMUM32, PLAIN},
    [IR_NEGF] = {LOOP_FNEG32, PLAIN},
    [IR_ABSF] = {LOOP_FABS32, PLAIN},
    [IR_FLOOR] = {LOOP_FLOOR32, WRAPS},
    [IR_CEIL] = {LOOP_CEIL32, WRAPS},
    [IR_SQRT] = {LOOP_PRECISE_SQRT32, WRAPS},
    [IR_RSQRT] = {LOOP_RSQRT32, WRAPS},
    [IR_PRECISE_SQRT] = {LOOP_PRECISE_SQRT32, WRAPS},
    [IR_EXP] = {LOOP_EXP32, WRAPS},
    [IR_EXP2] = {LOOP_EXP2_32, WRAPS},
    [IR_LOG] = {LOOP_LOG32, WRAPS},
    [IR_LOG2] = {LOOP_LOG2_32, WRAPS},
    [IR_SIN] = {LOOP_SIN32, WRAPS},
    [IR_COS] = {LOOP_COS32, WRAPS},
    [IR_TANH] = {LOOP_TANH32, WRAPS},
    [IR_ERF] = {LOOP_ERF32, WRAPS},
};

Term term_normalize(Planner *p, Term term, Element element) {
    LoopId loop = cpu_loop_to_normalize(element);
    return loop == LOOP_COUNT ? term : term_apply1(p, loop, term);
}

Term term_as_unsigned(Planner *p, Term term, Element element) {
    unsigned bits = ELEMENTS[element].bits;
    return bits < 32 ? with_constant(p, LOOP_AND32, term, (1 << bits) - 1) : term;
}

Term term_select_lanes(Planner *p, Term condition, Term yes, Term no) {
    return term_apply3(p, loop_for_width(LOOP_SELECT32, bytes_of(p, yes)), condition, yes, no);
}

LoopId plan_single_loop(IrOpcode code, Element element) {
    bool is_exact = !LOOP_OF_OP[code].needs || cpu_loop_to_normalize(element) == LOOP_COUNT;
    return LOOP_OF_OP[code].loop32 && is_exact ? loop_for_width(LOOP_OF_OP[code].loop32, lane_bytes(element))
                                               : LOOP_COUNT;
}

static bool divides_by_positive_constant(const Planner *p) {
    if ((p->op->code != IR_DIVSI && p->op->code != IR_REMSI) || operand_element(p, 0) != ELEMENT_I32)
        return false;
    const int32_t *divisor = slot_of(p, operand_term(p, 1))->constant;
    return divisor && !operand_term(p, 1).varying && *divisor > 0 && plan_uses(p->plan, FAST_PIECES);
}

/* For where the pieces would be too short. */
static Term divide_by_constant(Planner *p) {
    const Term divisor = operand_term(p, 1);
    const Term reciprocal = term_float(p, ELEMENT_F64, 1.0 / *(const int32_t *)slot_of(p, divisor)->constant);
    return term_apply3(p, p->op->code == IR_DIVSI ? LOOP_DIVS_BY_RECIPROCAL : LOOP_REMS_BY_RECIPROCAL,
                       operand_term(p, 0), divisor, reciprocal);
}

static Term lower_by_table(Planner *p) {
    if (divides_by_positive_constant(p))
        return divide_by_constant(p);
    const Element element = ir_result(p->op)->type->element;
    const unsigned needs = LOOP_OF_OP[p->op->code].needs;
    Term operands[3] = {0};
    for (uint32_t i = 0; i < p->op->operands.count; i++) {
        operands[i] = operand_term(p, i);
        if (needs & UNSIGNED)
            operands[i] = term_as_unsigned(p, operands[i], element);
        if (ir_flushes(p->module, p->op) && element != ELEMENT_F64)
            operands[i] = unary(p, LOOP_FLUSH32, operands[i]);
    }
    Term result =
        term_apply(p, loop_for_width(LOOP_OF_OP[p->op->code].loop32, lane_bytes(element)), operands);
    return needs & WRAPS ? term_normalize(p, result, element) : result;
}

Term term_compare_integers(Planner *p, IrIntegerPredicate predicate, Term a, Term b) {
    static const LoopId loops[] = {LOOP_EQ32,  LOOP_NE32,  LOOP_SLT32, LOOP_SLE32, LOOP_SLT32,
                                   LOOP_SLE32, LOOP_ULT32, LOOP_ULE32, LOOP_ULT32, LOOP_ULE32};
    bool is_greater = predicate == IR_SGT || predicate == IR_SGE || predicate >= IR_UGT;
    return is_greater ? binary(p, loops[predicate], b, a) : binary(p, loops[predicate], a, b);
}

Term term_compare_floats(Planner *p, unsigned outcomes, Term a, Term b) {
    switch (outcomes) {
    case 0: return term_constant(p, 4, 0);
    case IR_IF_EQUAL: return binary(p, LOOP_FEQ32, a, b);
    case IR_IF_LESS: return binary(p, LOOP_FLT32, a, b);
    case IR_IF_GREATER: return binary(p, LOOP_FLT32, b, a);
    case IR_IF_LESS | IR_IF_EQUAL: return binary(p, LOOP_FLE32, a, b);
    case IR_IF_GREATER | IR_IF_EQUAL: return binary(p, LOOP_FLE32, b, a);
    case IR_IF_LESS | IR_IF_GREATER: return binary(p, LOOP_FDIFFERENT32, a, b);
    case IR_IF_LESS | IR_IF_GREATER | IR_IF_EQUAL: return binary(p, LOOP_FORDERED32, a, b);
    case IR_IF_LESS | IR_IF_GREATER | IR_IF_UNORDERED: return binary(p, LOOP_FNE32, a, b);
    default: return with_constant(p, LOOP_XOR32, term_compare_floats(p, 15 - outcomes, a, b), -1);
    }
}

Term term_multiply_add(Planner *p, Term a, Term b, Term c, Element element) {
    if (element >= ELEMENT_F32)
        return term_apply3(p, loop_for_width(LOOP_FMA32, lane_bytes(element)), a, b, c);
    Term wide[] = {a, b, c}; /* rounding to float32 first would round twice */
    for (size_t i = 0; i < COUNT_OF(wide); i++)
        wide[i] = term_apply1(p, LOOP_F32_TO_F64, wide[i]);
    return term_convert_float(p, term_apply(p, LOOP_FMA64, wide), ELEMENT_F64, element, false);
}

static Term lower_multiply_high(Planner *p) {
    const Term a = operand_term(p, 0), b = operand_term(p, 1);
    const Element element = operand_element(p, 0);
    unsigned bits = ELEMENTS[element].bits;
    if (bits >= 32)
        return binary(p, LOOP_MULHI32, a, b);
    Term product = binary(p, LOOP_MUL32, term_as_unsigned(p, a, element), term_as_unsigned(p, b, element));
    return term_normalize(p, with_constant(p, LOOP_SHRU32, product, bits), element);
}

static Term lower_clamp(Planner *p) {
    const Term x = operand_term(p, 0), lower = operand_term(p, 1), upper = operand_term(p, 2);
    const IrClampedNan nan = ir_clamped_nan(p->op, p->plan->settings.target->clamps_by_magnitude);
    if (nan == IR_NAN_STAYS)
        return binary(p, LOOP_MINIMUM32, binary(p, LOOP_MAXIMUM32, x, lower), upper);
    if (nan == IR_NAN_TO_LOWER)
        return binary(p, LOOP_MINNUM32, binary(p, LOOP_MAXNUM32, x, lower), upper);
    const Term clamped = binary(p, LOOP_MAXNUM32, binary(p, LOOP_MINNUM32, x, upper), lower);
    return nan == IR_NAN_BY_SIGN ? binary(p, LOOP_COPYSIGN32, clamped, x) : clamped;
}

static Term lower_add_to_pointer(Planner *p) {
    const Term offset = operand_term(p, 1);
    unsigned shift = log2_of(ELEMENTS[ir_result(p->op)->type->pointee->element].bytes);
    return term_apply3(p, loop_for_width(LOOP_ADDPTR32, bytes_of(p, offset)), operand_term(p, 0), offset,
                       term_constant(p, 8, shift));
}

static Term lower_integer_comparison(Planner *p) {
    return term_compare_integers(p, ir_choice(p->op, "predicate", IR_INTEGER_PREDICATES), operand_term(p, 0),
                                 operand_term(p, 1));
}

static Term lower_float_comparison(Planner *p) {
    return term_compare_floats(p, (unsigned)ir_choice(p->op, "predicate", IR_FLOAT_PREDICATES),
                               operand_term(p, 0), operand_term(p, 1));
}

static Term lower_multiply_add(Planner *p) {
    return term_multiply_add(p, operand_term(p, 0), operand_term(p, 1), operand_term(p, 2),
                             operand_element(p, 0));
}

static Term lower_select(Planner *p) {
    return term_select_lanes(p, operand_term(p, 0), operand_term(p, 1), operand_term(p, 2));
}

/* Those that are more than one loop. */
static DenseLowering *const LOWERING_OF_OP[IR_OPCODE_COUNT] = {
    [IR_CMPI] = lower_integer_comparison,
    [IR_CMPF] = lower_float_comparison,
    [IR_MULHIUI] = lower_multiply_high,
    [IR_FMA] = lower_multiply_add,
    [IR_CLAMPF] = lower_clamp,
    [IR_SELECT] = lower_select,
    [IR_ADDPTR] = lower_add_to_pointer,
    [IR_EXTSI] = lower_integer_conversion,
    [IR_EXTUI] = lower_integer_conversion,
    [IR_TRUNCI] = lower_integer_conversion,
    [IR_EXTF] = lower_float_conversion,
    [IR_TRUNCF] = lower_float_conversion,
    [IR_FP_TO_FP] = lower_float_conversion,
    [IR_SITOFP] = lower_integer_to_float,
    [IR_UITOFP] = lower_integer_to_float,
    [IR_FPTOSI] = lower_float_to_integer,
    [IR_FPTOUI] = lower_float_to_integer,
    [IR_ARITH_BITCAST] = lower_bitcast,
    [IR_BITCAST] = lower_bitcast,
    [IR_INT_TO_PTR] = lower_bitcast,
    [IR_PTR_TO_INT] = lower_bitcast,
};

DenseLowering *plan_elementwise_lowering(IrOpcode code) {
    return LOOP_OF_OP[code].loop32 ? lower_by_table : LOWERING_OF_OP[code];
}
