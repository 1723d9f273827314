#include "tools/observe/formula.h"

#include "cpu/formats.h"
#include "interp/varying.h"

#include <math.h>

static unsigned outcome_of(double a, double b) {
    if (isunordered(a, b))
        return IR_IF_UNORDERED;
    if (a == b)
        return IR_IF_EQUAL;
    return a > b ? IR_IF_GREATER : IR_IF_LESS;
}

/* What has grown beyond any 32-bit integer has wrapped in the kernel, and is followed no further. */
static int64_t as_bits(double value) { return fabs(value) < 0x1p32 ? (int64_t)value : 0; }

/* Defines a FormulaFunction as an expression in its parameters. */
#define FUNCTION(name, expression)                                                                           \
    static double name(double a, double b, double c, double detail) {                                        \
        (void)a, (void)b, (void)c, (void)detail;                                                             \
        return expression;                                                                                   \
    }

FUNCTION(constant, detail)
FUNCTION(same, a)
FUNCTION(negate, -a)
FUNCTION(absolute, fabs(a))
FUNCTION(add, a + b)
FUNCTION(subtract, a - b)
FUNCTION(multiply, (a * b))
FUNCTION(multiply_add, (a * b) + c)
FUNCTION(divide, a / b)
FUNCTION(square_root, sqrt(a))
FUNCTION(exponential, exp(a))
FUNCTION(binary_exponential, exp2(a))
FUNCTION(logarithm, log(a))
FUNCTION(binary_logarithm, log2(a))
FUNCTION(modulo, fmod(a, b))
FUNCTION(clamp, fmin(fmax(a, b), c))
FUNCTION(lesser, fmin(a, b))
FUNCTION(greater, fmax(a, b))
FUNCTION(compare, (outcome_of(a, b) & (unsigned)detail) ? -1 : 0)
FUNCTION(choose, a != 0 ? b : c)
FUNCTION(both, (double)(as_bits(a) & as_bits(b)))
FUNCTION(either, (double)(as_bits(a) | as_bits(b)))
FUNCTION(one_of, (double)(as_bits(a) ^ as_bits(b)))

static FormulaFunction *const FUNCTIONS[IR_OPCODE_COUNT] = {
    [IR_CONSTANT] = constant, [IR_SITOFP] = same,
    [IR_EXTF] = same,         [IR_TRUNCF] = same,
    [IR_NEGF] = negate,       [IR_ABSF] = absolute,
    [IR_EXTUI] = absolute,    [IR_UITOFP] = absolute,
    [IR_ADDF] = add,          [IR_ADDI] = add,
    [IR_SUBF] = subtract,     [IR_SUBI] = subtract,
    [IR_MULF] = multiply,     [IR_FMA] = multiply_add,
    [IR_DIVF] = divide,       [IR_PRECISE_DIVF] = divide,
    [IR_SQRT] = square_root,  [IR_PRECISE_SQRT] = square_root,
    [IR_EXP] = exponential,   [IR_EXP2] = binary_exponential,
    [IR_LOG] = logarithm,     [IR_LOG2] = binary_logarithm,
    [IR_MINNUMF] = lesser,    [IR_MINIMUMF] = lesser,
    [IR_MINSI] = lesser,      [IR_MAXNUMF] = greater,
    [IR_MAXIMUMF] = greater,  [IR_MAXSI] = greater,
    [IR_CMPF] = compare,      [IR_CMPI] = compare,
    [IR_SELECT] = choose,     [IR_ANDI] = both,
    [IR_ORI] = either,        [IR_XORI] = one_of,
    [IR_REMF] = modulo,       [IR_CLAMPF] = clamp,
    [IR_FP_TO_FP] = same};

static double detail_of(const IrOp *op) {
    enum { EQ = IR_IF_EQUAL, GT = IR_IF_GREATER, LT = IR_IF_LESS };
    static const uint8_t of_integers[] = {EQ, LT | GT, LT, LT | EQ, GT, GT | EQ, LT, LT | EQ, GT, GT | EQ};
    const Element element = ir_result(op)->type->element;
    if (op->code == IR_CMPF)
        return ir_choice(op, "predicate", IR_FLOAT_PREDICATES);
    if (op->code == IR_CMPI)
        return of_integers[ir_choice(op, "predicate", IR_INTEGER_PREDICATES)];
    if (op->code != IR_CONSTANT)
        return 0;
    const int64_t lane = plan_lane_of_literal(element, op->literals.items);
    return element_is_float(element) ? lane_to_double(element, lane) : (double)lane;
}

FormulaStep formula_step(const IrOp *op) {
    return (FormulaStep){ir_result(op), FUNCTIONS[op->code], detail_of(op)};
}

static bool find_step(Formula *formula, const IrValue *value, uint32_t *place, uint32_t depth) {
    for (*place = 0; *place < formula->count; ++*place)
        if (formula->steps[*place].value == value)
            return true;
    const IrOp *op = value->definition;
    if (depth == FORMULA_MOST_STEPS || !op || !FUNCTIONS[op->code] || value->type->rank ||
        value->type->element == ELEMENT_F64)
        return false;
    FormulaStep step = formula_step(op);
    formula->subtracts |= op->code == IR_SUBF;
    for (uint32_t i = 0; i < op->operands.count; i++)
        if (!find_step(formula, ir_operand(op, i), &step.operands[i], depth + 1))
            return false;
    if (formula->count == FORMULA_MOST_STEPS)
        return false;
    *place = formula->count++;
    formula->steps[*place] = step;
    return true;
}

bool formula_read(Formula *formula, const IrOp *op) {
    const IrBlock *body = ir_body(op, 0);
    *formula = (Formula){.width = op->operands.count};
    if (formula->width > FORMULA_MOST_RESULTS || op->regions.items[0]->blocks.count > 1)
        return false;
    EACH (parameter, body->arguments) {
        if (lane_bytes((*parameter)->type->element) == 8)
            return false;
        formula->steps[formula->count++] = (FormulaStep){*parameter};
    }
    for (uint32_t i = 0; i < formula->width; i++) {
        if (!find_step(formula, ir_operand(ir_terminator(body), i), &formula->results[i], 0))
            return false;
        formula->steps[formula->results[i]].is_result = true;
    }
    return true;
}
