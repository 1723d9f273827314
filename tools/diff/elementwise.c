/* Error bounds through elementwise ops. */
#include "cpu/formats.h"
#include "tools/diff/bounds.h"

#include <float.h>

/* An op's operands a, b and c and its result, with their bounds. */
typedef struct {
    Reference *r;
    const IrOp *op;
    uint32_t count;
    Element element;
    const double *a, *b, *c, *result, *ea, *eb, *ec;
    double *out;
} LaneWork;

/* Sets each bound to an expression in those names, with v for the result. */
#define SET_EACH(w, expression)                                                                              \
    do {                                                                                                     \
        const LaneWork own = *(w);                                                                           \
        _Pragma("omp simd") for (uint32_t i = 0; i < own.count; i++) {                                       \
            __attribute__((unused)) const double a = own.a[i], b = own.b[i], c = own.c[i],                   \
                                                 v = own.result[i];                                          \
            __attribute__((unused)) const double ea = own.ea[i], eb = own.eb[i], ec = own.ec[i],             \
                                                 e = own.out[i];                                             \
            own.out[i] = (expression);                                                                       \
        }                                                                                                    \
    } while (0)

double bound_in_steps(double bound, double value, Element element) {
    if (bound == 0 || !(bound < fabs(value)))
        return bound == 0 ? 0 : INFINITY;
    return ceil(bound / MAX((fabs(value) - bound) * unit_roundoff(element), least_gap(element)));
}

double bound_from_steps(double steps, double value, Element element) {
    const double unit = unit_roundoff(element);
    return steps == 0            ? 0
           : steps * unit > 0.25 ? INFINITY
                                 : steps * MAX(4 * unit * size_of(value), least_gap(element));
}

/* Operands that differ at all may round to different neighbours. */
static void add_rounding(const LaneWork *w) {
    const double relative = 2 * unit_roundoff(w->element), least = least_gap(w->element);
    SET_EACH(w, e != 0 ? e + relative * size_of(v) + least : 0);
}

/* A GPU's approximation and ours are `units` of roundoff apart at most. It may flush subnormals. */
static void add_approximation(const LaneWork *w, double units, double absolute) {
    const double relative = units * unit_roundoff(MAX(w->element, ELEMENT_F32));
    const double least = absolute + (w->element == ELEMENT_F64 ? DBL_MIN : FLT_MIN);
    SET_EACH(w, e + relative * size_of(v) + least);
    if (w->element < ELEMENT_F32)
        add_rounding(w);
}

static void bound_product(const LaneWork *w) {
    SET_EACH(w, ea * size_of(b) + eb * size_of(a) + ea * eb);
    add_rounding(w);
    if (w->op->code != IR_MULF || !w->r->feeds_sum[ir_result(w->op)->id])
        return;
    /* A fused multiply-add skips the rounding that was done here. */
    if (w->element == ELEMENT_F64)
        SET_EACH(w, e + size_of(fma(a, b, -v)));
    else
        SET_EACH(w, e + size_of(a * b - v));
}

static void bound_quotient(const LaneWork *w) {
    SET_EACH(w, ea == 0 && eb == 0 ? 0 : eb < fabs(b) ? (ea + size_of(v) * eb) / (fabs(b) - eb) : INFINITY);
    if (w->op->code == IR_DIVF && w->element != ELEMENT_F64)
        add_approximation(w, 5, 0);
    else
        add_rounding(w);
}

/* An operand counts only by as much as it could overtake the one that was chosen. */
static inline double excess(double bound, double value, double chosen) {
    return value == chosen                    ? bound
           : bound - fabs(value - chosen) > 0 ? bound - fabs(value - chosen)
           : bound < INFINITY                 ? 0
                                              : bound;
}

static double rounded(double value, Element element) {
    return lane_to_double(element, lane_from_double(element, value));
}

/* Rounding to a narrow type absorbs a small error, unless a tie lies within it. */
static void bound_narrowing(const LaneWork *w, bool toward_zero) {
    Reference *r = w->r;
    if (w->element >= ELEMENT_F32 || toward_zero) {
        SET_EACH(w, ea);
        add_rounding(w);
        return;
    }
    float *low = observer_scratch(&r->base, w->count), *high = observer_scratch(&r->base, w->count);
    const LaneWork copy = *w;
#pragma omp simd
    for (uint32_t i = 0; i < copy.count; i++) {
        low[i] = (float)(copy.a[i] - copy.ea[i]);
        high[i] = (float)(copy.a[i] + copy.ea[i]);
    }
    r->base.cpu->loops[cpu_loop_to_normalize(w->element)](low, (Lanes[]){all_lanes(low)}, w->count);
    r->base.cpu->loops[cpu_loop_to_normalize(w->element)](high, (Lanes[]){all_lanes(high)}, w->count);
    if (plan_settings(r->base.plan)->target->converts_fp8_through_f16 && ELEMENTS[w->element].bits == 8)
        for (uint32_t i = 0; i < w->count; i++)
            low[i] = (float)rounded(w->a[i] * (1 - copysign(0x1p-10, w->a[i])) - w->ea[i], w->element);
    /* The least of bounds stands for a zero of either sign. */
    SET_EACH(w, ea == 0             ? 0
                : low[i] == high[i] ? (v == 0 && ea >= fabs(a) ? DBL_MIN : 0)
                                    : MAX(fabs(high[i] - v), fabs(v - low[i])));
}

/* The bits that can change when an integer is off by up to `bound`. */
static uint64_t doubtful_bits(double value, double bound) {
    if (!(bound < 0x1p52 && fabs(value) < 0x1p52))
        return bound == 0 ? 0 : UINT64_MAX;
    const uint64_t differing = (uint64_t)(int64_t)(value - bound) ^ (uint64_t)(int64_t)(value + bound);
    return differing ? UINT64_MAX >> __builtin_clzll(differing) : 0;
}

static double bound_of_bits(IrOpcode code, double a, double ea, double b, double eb, Element element) {
    const uint64_t in_a = doubtful_bits(a, ea), in_b = doubtful_bits(b, eb);
    const uint64_t x = fabs(a) < 0x1p52 ? (uint64_t)(int64_t)a : 0,
                   y = fabs(b) < 0x1p52 ? (uint64_t)(int64_t)b : 0;
    const uint64_t flip = code == IR_ORI ? UINT64_MAX : 0;
    const bool is_known = fabs(a) < 0x1p52 && fabs(b) < 0x1p52 && code != IR_XORI;
    const uint64_t bits = is_known ? (in_a & (in_b | (y ^ flip))) | (in_b & (x ^ flip)) : in_a | in_b;
    if (element == ELEMENT_I1)
        return bits & 1 ? MAX(ea, eb) : 0;
    return bits >> (ELEMENTS[element].bits - 1) ? INFINITY : (double)bits;
}

static void bound_integer(const LaneWork *w) {
    const IrOpcode code = w->op->code;
    switch (code) {
    case IR_ANDI:
    case IR_ORI:
    case IR_XORI: SET_EACH(w, ea == 0 && eb == 0 ? 0 : bound_of_bits(code, a, ea, b, eb, w->element)); break;
    case IR_SHRSI:
    case IR_SHRUI:
    case IR_DIVSI:
        SET_EACH(w, ea == 0 && eb == 0                                               ? 0
                    : eb != 0 || !(ea <= a) || b < 0 || (b == 0 && code == IR_DIVSI) ? INFINITY
                    : code == IR_DIVSI ? floor((a + ea) / b) - floor((a - ea) / b)
                                       : floor((a + ea) / exp2(b)) - floor((a - ea) / exp2(b)));
        break;
    case IR_SHLI: SET_EACH(w, eb != 0 ? INFINITY : ea == 0 ? 0 : ea * exp2(b)); break;
    case IR_EXTUI:
        SET_EACH(w, ea == 0 || ir_operand(own.op, 0)->type->element == ELEMENT_I1 || ea < fabs(a + 0.5)
                        ? ea
                        : INFINITY);
        break;
    case IR_TRUNCI:
        SET_EACH(w, ea == 0 || fabs(v) + ea < ldexp(1, ELEMENTS[own.element].bits - 1) ? ea : INFINITY);
        break;
    default: SET_EACH(w, ea == 0 && eb == 0 ? 0 : INFINITY);
    }
}

static void bound_bitcast(const LaneWork *w) {
    const Element from = ir_operand(w->op, 0)->type->element, to = w->element;
    if (element_is_float(from) && !element_is_float(to))
        SET_EACH(w, bound_in_steps(ea, a, from));
    else if (element_is_float(to) && !element_is_float(from))
        SET_EACH(w, bound_from_steps(ea, v, to));
    else
        SET_EACH(w, from == to || ea == 0 ? ea : INFINITY);
}

static void bound_select(const LaneWork *w) {
    if (!ir_operand(w->op, 0)->type->rank)
        SET_EACH(w, own.ea[0] != 0 ? (b == c ? 0 : fabs(b - c)) + MAX(eb, ec) : own.a[0] != 0 ? eb : ec);
    else
        SET_EACH(w, ea != 0 ? (b == c ? 0 : fabs(b - c)) + MAX(eb, ec) : a != 0 ? eb : ec);
}

static void bound_function_of_one(const LaneWork *w) {
    const double flushed = w->element == ELEMENT_F64 ? 0 : FLT_MIN;
    switch (w->op->code) {
    case IR_EXP: /* a GPU first multiplies by log2(e), and rounds that */
        SET_EACH(w,
                 (ea + ea * ea + 2 * unit_roundoff(MAX(own.element, ELEMENT_F32)) * size_of(a)) * size_of(v) +
                     (ea < 1 ? 0 : exp(a + ea)));
        break;
    case IR_EXP2: SET_EACH(w, (M_LN2 * ea + ea * ea) * size_of(v) + (ea < 1 ? 0 : exp2(a + ea))); break;
    case IR_LOG:
    case IR_LOG2: SET_EACH(w, ea == 0 ? 0 : ea < a ? M_LOG2E * ea / (a - ea) : INFINITY); break;
    case IR_SQRT:
        SET_EACH(w, fabs(a) < flushed && a != 0 ? INFINITY
                    : ea == 0                   ? 0
                    : ea < a                    ? ea / (v + v - ea / v)
                                                : INFINITY);
        break;
    case IR_RSQRT:
        SET_EACH(w, fabs(a) < flushed && a != 0 ? INFINITY
                    : ea == 0                   ? 0
                    : ea < a                    ? size_of(v) * ea / (2 * (a - ea))
                                                : INFINITY);
        break;
    case IR_ERF: SET_EACH(w, ea < 0.01 ? 1.2 * ea * (1.0001 - v * v) * 1.1 : MIN(1.2 * ea, 2)); break;
    case IR_TANH: SET_EACH(w, ea < 0.01 ? ea * (1.0001 - v * v) * 1.1 : MIN(ea, 2)); break;
    default: SET_EACH(w, MIN(ea, 2));
    }
    add_approximation(w, 6, w->op->code == IR_LOG2 && w->element != ELEMENT_F64 ? 0x1p-22 : 0);
}

static bool fits_narrow(const IrOp *op, double value, double result) {
    const double span = ldexp(1, ELEMENTS[ir_result(op)->type->element].bits);
    return trunc(value) == (op->code == IR_FPTOUI && result < 0 ? result + span : result);
}

static void apply_rule(const LaneWork *w) {
    const IrOp *op = w->op;
    switch (op->code) {
    case IR_ADDI:
    case IR_SUBI:
    case IR_ADDPTR: SET_EACH(w, ea + eb); break;
    case IR_ADDF:
    case IR_SUBF:
        SET_EACH(w, fabs(v) < INFINITY || !(ea + eb < INFINITY) ? ea + eb : 0);
        add_rounding(w);
        break;
    case IR_MULI:
    case IR_MULF: bound_product(w); break;
    case IR_FMA:
        SET_EACH(w, ea * size_of(b) + eb * size_of(a) + ea * eb + ec);
        add_rounding(w);
        break;
    case IR_DIVF:
    case IR_PRECISE_DIVF: bound_quotient(w); break;
    case IR_REMF:
        SET_EACH(w, ea + (eb == 0 ? 0 : eb * fabs(a / b)));
        SET_EACH(w, e != 0 && (fabs(v) <= e || fabs(v) + e >= fabs(b)) ? fabs(b) + e : e);
        add_rounding(w);
        SET_EACH(w, v == 0 ? MAX(e, DBL_MIN) : e); /* a GPU gives a zero remainder either sign */
        break;
    case IR_MINSI:
    case IR_MAXSI:
    case IR_MINUI:
    case IR_MAXUI:
    case IR_MINNUMF:
    case IR_MAXNUMF:
    case IR_MINIMUMF:
    case IR_MAXIMUMF:
    case IR_CLAMPF: SET_EACH(w, MAX(MAX(excess(ea, a, v), excess(eb, b, v)), excess(ec, c, v))); break;
    case IR_CMPI:
    case IR_CMPF:
        SET_EACH(w, !(ea + eb < INFINITY) ? INFINITY : ea + eb != 0 && fabs(a - b) <= ea + eb);
        break;
    case IR_SELECT: bound_select(w); break;
    case IR_FLOOR: SET_EACH(w, ea == 0 ? 0 : floor(a + ea) - floor(a - ea)); break;
    case IR_CEIL: SET_EACH(w, ea == 0 ? 0 : ceil(a + ea) - ceil(a - ea)); break;
    case IR_FPTOSI:
    case IR_FPTOUI: /* a narrow result that does not fit is undefined, and a GPU does keep stray bits */
        SET_EACH(w, own.element < ELEMENT_I32 && !fits_narrow(op, a, v) ? INFINITY
                    : ea == 0                                           ? 0
                                                                        : trunc(a + ea) - trunc(a - ea));
        break;
    case IR_PRECISE_SQRT:
        SET_EACH(w, ea == 0 ? 0 : ea < a ? ea / v : INFINITY);
        add_rounding(w);
        break;
    case IR_NEGF:
    case IR_ABSF:
    case IR_ABSI:
    case IR_EXTF:
    case IR_EXTSI:
    case IR_INT_TO_PTR:
    case IR_PTR_TO_INT: SET_EACH(w, ea); break;
    case IR_TRUNCF:
    case IR_FP_TO_FP:
    case IR_SITOFP: bound_narrowing(w, same_text(ir_text(op, "rounding"), "rtz")); break;
    case IR_UITOFP:
        SET_EACH(w, ea);
        add_rounding(w);
        break;
    case IR_BITCAST:
    case IR_ARITH_BITCAST: bound_bitcast(w); break;
    default:
        if (element_is_float(w->element))
            bound_function_of_one(w);
        else
            bound_integer(w);
    }
}

static bool is_approximate(const Reference *r, const IrOp *op) {
    const bool may_not_fit =
        (op->code == IR_FPTOSI || op->code == IR_FPTOUI) && ir_result(op)->type->element < ELEMENT_I32;
    return may_not_fit || ir_has_trait(op, IR_APPROXIMATE) ||
           (op->code == IR_MULF && r->feeds_sum[ir_result(op)->id]);
}

VECTORIZED void bound_elementwise(Reference *r) {
    const IrOp *op = r->base.event->op;
    const IrValue *result = ir_result(op);
    bool is_exact = !is_approximate(r, op);
    EACH (operand, op->operands)
        is_exact &= !is_inexact(r, *operand);
    if (is_exact)
        return;
    const double *numbers[3] = {r->zeros, r->zeros, r->zeros}, *bounds[3] = {r->zeros, r->zeros, r->zeros};
    for (uint32_t i = 0; i < op->operands.count; i++) {
        numbers[i] = reference_numbers_of(r, ir_operand(op, i));
        bounds[i] = bounds_of(r, ir_operand(op, i));
    }
    const LaneWork work = {r,          op,         result->type->count, result->type->element,
                           numbers[0], numbers[1], numbers[2],          reference_numbers_of(r, result),
                           bounds[0],  bounds[1],  bounds[2],           bound_open(r, result)};
    apply_rule(&work);
    /* NaN comes of an unknown error times 0. */
    SET_EACH(&work, e == e ? e : INFINITY);
}
