/* Where Triton's compiler gives an op a meaning that its IR does not show. Both back ends follow it. */
#include "ir/ir.h"

/* Triton builds libdevice to flush. On an H200 these functions still see or give subnormals. */
static const struct {
    const char *symbol;
    unsigned flushes;
} EXCEPTIONS[] = {
    {"__nv_logf", 0},
    {"__nv_log2f", 0},
    {"__nv_log10f", 0},
    {"__nv_copysignf", 0},
    {"__nv_signbitf", 0},
    {"__nv_erfinvf", 0},
    {"__nv_fdimf", 0},
    {"__nv_powf", IR_FLUSHES_RESULT},
    {"__nv_expf", IR_FLUSHES_OPERANDS},
    {"__nv_exp10f", IR_FLUSHES_OPERANDS},
    {"__nv_j1f", IR_FLUSHES_OPERANDS},

    {"__nv_rhypotf", IR_FLUSHES_OPERANDS},
    {"__nv_tgammaf", IR_FLUSHES_OPERANDS},
};

static unsigned libdevice_flushes(const char *symbol) {
    for (size_t i = 0; i < COUNT_OF(EXCEPTIONS); i++)
        if (same_text(symbol, EXCEPTIONS[i].symbol))
            return EXCEPTIONS[i].flushes;
    return strstr(symbol, "_as_") ? 0 : IR_FLUSHES_OPERANDS | IR_FLUSHES_RESULT;
}

unsigned ir_flushes(const IrModule *module, const IrOp *op) {
    static const bool flushes_operand[IR_OPCODE_COUNT] = {
        [IR_FLOOR] = true, [IR_CEIL] = true, [IR_SQRT] = true,
        [IR_RSQRT] = true, [IR_SIN] = true,  [IR_ERF] = true};
    if (module->keeps_subnormals)
        return 0;
    if (op->code == IR_EXTERN)
        return libdevice_flushes(ir_text(op, "symbol"));
    return flushes_operand[op->code] ? IR_FLUSHES_OPERANDS : 0;
}

static bool is_made_by(const IrValue *value, IrOpcode code) {
    return value->definition && value->definition->code == code;
}

static const IrValue *before_splat(const IrValue *value) {
    return is_made_by(value, IR_SPLAT) ? ir_operand(value->definition, 0) : value;
}

static bool is_decimal(const IrValue *value, double *number) {
    while (is_made_by(value, IR_SPLAT) || is_made_by(value, IR_BROADCAST) || is_made_by(value, IR_EXTF) ||
           is_made_by(value, IR_TRUNCF))
        value = ir_operand(value->definition, 0);
    const IrOp *op = value->definition;
    if (!is_made_by(value, IR_CONSTANT) || op->literals.count != 1 || !op->literals.items[0].is_decimal)
        return false;
    *number = op->literals.items[0].decimal;
    return true;
}

/* These are the forms that Triton looks for. */
static bool is_negation(const IrValue *lower, const IrValue *upper) {
    double a, b;
    if (is_made_by(before_splat(lower), IR_NEGF))
        return ir_operand(before_splat(lower)->definition, 0) == before_splat(upper);
    if (is_made_by(lower, IR_SUBF))
        return ir_operand(lower->definition, 1) == upper &&
               is_decimal(ir_operand(lower->definition, 0), &a) && a == 0;
    return is_decimal(lower, &a) && is_decimal(upper, &b) && a == -b;
}

/* Between -c and c a clamp is `min.xorsign.abs`, which gives a NaN the bound of its sign. A NaN that a GPU
 * computes is positive, whatever its sign on this processor. */
IrClampedNan ir_clamped_nan(const IrOp *op, bool clamps_by_magnitude) {
    if (same_text(ir_text(op, "propagateNan"), "all"))
        return IR_NAN_STAYS;
    if (!clamps_by_magnitude || !is_negation(ir_operand(op, 1), ir_operand(op, 2)))
        return IR_NAN_TO_LOWER;
    const IrValue *x = ir_operand(op, 0);
    if (is_made_by(x, IR_EXTF) && ir_operand(x->definition, 0)->type->element == ELEMENT_BF16)
        x = ir_operand(x->definition, 0); /* that is only a shift */
    return is_made_by(x, IR_LOAD) ? IR_NAN_BY_SIGN : IR_NAN_TO_UPPER;
}
