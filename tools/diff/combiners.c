/* Error bounds through a combiner of the user's own, such as a linear recurrence or Welford's. It is run
 * again in float64, up a tree, with a bound beside each number. */
#include "tools/diff/bounds.h"

#include <float.h>

enum { MAX_STEPS = 64, BATCH = 32 };

typedef struct {
    const IrValue *value;
    double detail;
    uint32_t operands[3]; /* earlier steps */
} CombinerStep;

/* The combiner's parameters come first. */
typedef struct {
    CombinerStep steps[MAX_STEPS];
    uint32_t count, width, results[MAX_COMBINED];
    bool subtracts;
    Estimate *blocks[MAX_COMBINED];
    uint32_t earlier[BATCH], later[BATCH], waiting;
} Formula;

static bool is_followed(const IrOp *op) {
    static const IrOpcode codes[] = {
        IR_CONSTANT, IR_ADDF, IR_SUBF, IR_MULF,    IR_DIVF,     IR_FMA,      IR_NEGF,   IR_ABSF,   IR_EXP,
        IR_EXP2,     IR_LOG,  IR_LOG2, IR_MINNUMF, IR_MAXNUMF,  IR_CMPF,     IR_SELECT, IR_ADDI,   IR_SUBI,
        IR_CMPI,     IR_ANDI, IR_ORI,  IR_XORI,    IR_MINIMUMF, IR_MAXIMUMF, IR_SITOFP, IR_UITOFP, IR_EXTUI};
    for (size_t i = 0; op && i < COUNT_OF(codes); i++)
        if (op->code == codes[i])
            return true;
    return false;
}

/* A comparison's outcomes that make it true, or a constant's value. */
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

static bool find_step(Formula *formula, const IrValue *value, uint32_t *place, uint32_t depth) {
    for (*place = 0; *place < formula->count; ++*place)
        if (formula->steps[*place].value == value)
            return true;
    const IrOp *op = value->definition;
    if (depth == MAX_STEPS || !is_followed(op) || value->type->rank || value->type->element == ELEMENT_F64)
        return false;
    CombinerStep step = {value, detail_of(op)};
    formula->subtracts |= op->code == IR_SUBF;
    for (uint32_t i = 0; i < op->operands.count; i++)
        if (!find_step(formula, ir_operand(op, i), &step.operands[i], depth + 1))
            return false;
    if (formula->count == MAX_STEPS)
        return false;
    formula->steps[ *place = formula->count++] = step;
    return true;
}

static bool read_formula(Formula *formula, const IrOp *op) {
    const IrBlock *body = ir_body(op, 0);
    if (formula->width > MAX_COMBINED || op->regions.items[0]->blocks.count > 1)
        return false;
    EACH (parameter, body->arguments) {
        if (lane_bytes((*parameter)->type->element) == 8)
            return false;
        formula->steps[formula->count++] = (CombinerStep){*parameter};
    }
    for (uint32_t i = 0; i < formula->width; i++)
        if (!find_step(formula, ir_operand(ir_terminator(body), i), &formula->results[i], 0))
            return false;
    return true;
}

static Estimate of_bits(IrOpcode code, Estimate a, Estimate b) {
    if (a.bound + b.bound != 0 || !(fabs(a.value) + fabs(b.value) < 0x1p52))
        return (Estimate){0, INFINITY};
    const int64_t x = (int64_t)a.value, y = (int64_t)b.value;
    return (Estimate){(double)(code == IR_ANDI ? x & y : code == IR_ORI ? x | y : x ^ y), 0};
}

static Estimate product_of(Estimate a, Estimate b) {
    return (Estimate){a.value * b.value, a.bound * size_of(b.value) + b.bound * (size_of(a.value) + a.bound)};
}

/* Before the op's own error, of which `*units` gives the roundoffs. */
static inline Estimate apply(IrOpcode code, double detail, Estimate a, Estimate b, Estimate c,
                             double *units) {
    const double x = a.value, y = b.value, both = a.bound + b.bound;
    switch (code) {
    case IR_CONSTANT: return (Estimate){detail, 0};
    case IR_ADDI:
    case IR_ADDF: /* counts add up exactly */
        *units = both != 0 || x != trunc(x) || y != trunc(y) || fabs(x + y) > 256;
        return (Estimate){x + y, both};
    case IR_SUBI:
    case IR_SUBF: *units = 1; return (Estimate){x - y, both};
    case IR_MULF: *units = 1; return product_of(a, b);
    case IR_FMA: *units = 1; return (Estimate){x * y + c.value, product_of(a, b).bound + c.bound};
    case IR_DIVF:
        *units = 2;
        return (Estimate){x / y, both == 0 ? 0
                                 : b.bound < fabs(y)
                                     ? (a.bound + size_of(x / y) * b.bound) / (fabs(y) - b.bound)
                                     : INFINITY};
    case IR_EXP:
    case IR_EXP2: {
        const double value = code == IR_EXP ? exp(x) : exp2(x);
        *units = 3 + size_of(x);
        return (Estimate){value, size_of(value) * expm1(a.bound)};
    }
    case IR_LOG:
    case IR_LOG2:
        *units = 3;
        return (Estimate){code == IR_LOG ? log(x) : log2(x),
                          0x1p-22 + (a.bound == 0  ? 0
                                     : a.bound < x ? M_LOG2E * a.bound / (x - a.bound)
                                                   : INFINITY)};
    case IR_NEGF: return (Estimate){-x, a.bound};
    case IR_SITOFP: return a;
    case IR_MINNUMF:
    case IR_MINIMUMF: return (Estimate){fmin(x, y), MAX(a.bound, b.bound)};
    case IR_MAXNUMF:
    case IR_MAXIMUMF: return (Estimate){fmax(x, y), MAX(a.bound, b.bound)};
    case IR_CMPI:
    case IR_CMPF:
        return (Estimate){(unsigned)detail & (x == y  ? IR_IF_EQUAL
                                              : x > y ? IR_IF_GREATER
                                              : x < y ? IR_IF_LESS
                                                      : IR_IF_UNORDERED)
                              ? -1
                              : 0,
                          both != 0 && !(fabs(x - y) > both)};
    case IR_SELECT:
        return (Estimate){x != 0 ? y : c.value,
                          a.bound != 0 ? (y == c.value ? 0 : fabs(y - c.value)) + MAX(b.bound, c.bound)
                          : x != 0     ? b.bound
                                       : c.bound};
    case IR_ANDI:
    case IR_ORI:
    case IR_XORI: return of_bits(code, a, b);
    default: return (Estimate){fabs(x), a.bound}; /* true is -1 until it is widened */
    }
}

typedef Estimate Batch[BATCH];

/* Fills in the steps that follow the parameters, and returns whether a comparison could go either way. Each
 * rounding counts twice, which leaves room for the other orders that a GPU may take. */
static bool evaluate(const Formula *formula, Batch *numbers) {
    bool has_doubt = false;
    for (uint32_t place = 2 * formula->width; place < formula->count; place++) {
        const CombinerStep *step = &formula->steps[place];
        const IrOpcode code = step->value->definition->code;
        const Element element = step->value->type->element;
        const double unit = 2 * unit_roundoff(element), largest = largest_finite(element),
                     least = element_is_float(element) ? MAX(least_gap(element), FLT_MIN) : 0;
        for (uint32_t i = 0; i < formula->waiting; i++) {
            double units = 0;
            Estimate result = apply(code, step->detail, numbers[step->operands[0]][i],
                                    numbers[step->operands[1]][i], numbers[step->operands[2]][i], &units);
            const double size = size_of(result.value);
            result.bound += units == 0 || result.value == 0 ? 0 : units * unit * size + least;
            result.bound = size > largest || isnan(result.bound) ? INFINITY : result.bound;
            has_doubt |= !element_is_float(element) && result.bound != 0;
            numbers[place][i] = result;
        }
    }
    return has_doubt;
}

/* In `a + (b - a) * share`, an error of `a` would count twice, and so in every round. Moving one parameter at
 * a time by its bound shows what it really does. */
static void tighten_by_slopes(const Formula *formula, Batch *numbers) {
    Batch moved[MAX_STEPS];
    double reaches[MAX_COMBINED][BATCH] = {0};
    const uint32_t parameters = 2 * formula->width;
    for (uint32_t chosen = 0; chosen <= parameters; chosen++) {
        for (uint32_t place = 0; place < parameters; place++)
            for (uint32_t i = 0; i < formula->waiting; i++)
                moved[place][i] =
                    (Estimate){numbers[place][i].value + (place == chosen ? numbers[place][i].bound : 0), 0};
        evaluate(formula, moved);
        for (uint32_t which = 0; which < formula->width; which++) {
            const Estimate *before = numbers[formula->results[which]],
                           *after = moved[formula->results[which]];
            for (uint32_t i = 0; i < formula->waiting; i++)
                reaches[which][i] +=
                    chosen < parameters ? fabs(after[i].value - before[i].value) : after[i].bound;
        }
    }
    for (uint32_t which = 0; which < formula->width; which++) {
        Estimate *results = numbers[formula->results[which]];
        for (uint32_t i = 0; i < formula->waiting; i++)
            results[i].bound = fmin(results[i].bound, reaches[which][i]);
    }
}

static void combine_waiting(Formula *formula) {
    Batch numbers[MAX_STEPS];
    for (uint32_t which = 0; which < formula->width; which++)
        for (uint32_t i = 0; i < formula->waiting; i++) {
            numbers[which][i] = formula->blocks[which][formula->earlier[i]];
            numbers[formula->width + which][i] = formula->blocks[which][formula->later[i]];
        }
    if (!evaluate(formula, numbers) && formula->subtracts)
        tighten_by_slopes(formula, numbers);
    for (uint32_t which = 0; which < formula->width; which++)
        for (uint32_t i = 0; i < formula->waiting; i++)
            formula->blocks[which][formula->later[i]] = numbers[formula->results[which]][i];
    formula->waiting = 0;
}

static uint32_t index_in(AxisSplit split, bool is_reversed, size_t line, size_t place) {
    const size_t along = is_reversed ? split.length - 1 - place : place;
    return (uint32_t)((line / split.inner * split.length + along) * split.inner + line % split.inner);
}

/* Places `first`, `first + 2 * reach` and so on each take in the one `reach` before. */
static void combine_round(Formula *formula, AxisSplit split, bool is_reversed, size_t first, size_t reach) {
    for (size_t line = 0; line < split.outer * split.inner; line++)
        for (size_t place = first; place < split.length; place += 2 * reach) {
            formula->earlier[formula->waiting] = index_in(split, is_reversed, line, place - reach);
            formula->later[formula->waiting++] = index_in(split, is_reversed, line, place);
            if (formula->waiting == BATCH)
                combine_waiting(formula);
        }
    combine_waiting(formula);
}

bool bound_combiner(Reference *r, AxisSplit split, bool is_reversed) {
    const IrOp *op = r->base.event->op;
    Formula formula = {.width = op->operands.count};
    if (!read_formula(&formula, op))
        return false;
    for (uint32_t which = 0; which < formula.width; which++) {
        const IrValue *operand = ir_operand(op, which);
        const double *values = reference_numbers_of(r, operand), *bounds = bounds_of(r, operand);
        formula.blocks[which] =
            observer_scratch(&r->base, operand->type->count * sizeof(Estimate) / sizeof(double));
        for (uint32_t i = 0; i < operand->type->count; i++)
            formula.blocks[which][i] = (Estimate){values[i], bounds[i]};
    }
    for (size_t reach = 1; reach < split.length; reach *= 2)
        combine_round(&formula, split, is_reversed, 2 * reach - 1, reach);
    for (size_t reach = split.length / 4; op->code == IR_SCAN && reach; reach /= 2)
        combine_round(&formula, split, is_reversed, 3 * reach - 1, reach);
    for (uint32_t which = 0; which < formula.width; which++) {
        const IrValue *result = op->results.items[which];
        const double *own = reference_numbers_of(r, result);
        double *out = bound_open(r, result);
        for (uint32_t i = 0; i < result->type->count; i++) {
            const Estimate exact =
                formula.blocks[which][op->code == IR_SCAN ? i : index_in(split, false, i, split.length - 1)];
            const bool is_same = exact.value == own[i] || (isnan(exact.value) && isnan(own[i]));
            const double bound = exact.bound + (is_same ? 0 : fabs(exact.value - own[i]));
            out[i] = isnan(bound) ? INFINITY : bound;
        }
    }
    return true;
}
