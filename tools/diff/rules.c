/* The rules by which errors pass through elementwise ops. In the comments, a, b and c are the operands, ea,
 * eb and ec their bounds, v the result, and a' any value within ea of a. */
#include "tools/diff/rules.h"

/* Integers below this are exact in a double, with their sums. */
#define EXACT_INTEGERS 0x1p52

typedef struct {
    double a, b, c, ea, eb, ec, v;
    const ElementInfo *from, *to;
} RuleLane;

static inline bool is_exact(RuleLane x) { return x.ea == 0 && x.eb == 0; }

/* Sums and products */

/* |f(a') - f(a)| <= |a' - a|, for a copy, a negation or an absolute value. */
static inline double unchanged(RuleLane x) { return x.ea; }

/* |(a' + b') - (a + b)| <= ea + eb. A finite error does not move an infinity. But one whose bound is the
 * type's whole range is a product that overflowed. Fused, it is finite, so it makes no NaN with another. */
static inline double sum(RuleLane x) {
    const double both = x.ea + x.eb, if_infinite = both >= x.to->largest_finite && x.v != x.v ? INFINITY : 0;
    return fabs(x.v) < INFINITY || !(both < INFINITY) ? both : if_infinite;
}

/* |a'b' - ab| <= ea |b| + eb |a| + ea eb. */
static inline double product(RuleLane x) { return x.ea * size_of(x.b) + x.eb * size_of(x.a) + x.ea * x.eb; }

static inline double product_and_sum(RuleLane x) { return product(x) + x.ec; }

/* a'/b' - v = ((a' - a) - v (b' - b)) / b', and |b'| >= |b| - eb. */
static inline double quotient(RuleLane x) {
    if (is_exact(x))
        return 0;
    return x.eb < fabs(x.b) ? (x.ea + size_of(x.v) * x.eb) / (fabs(x.b) - x.eb) : INFINITY;
}

/* v = a - q b for a whole q with |q| <= |a / b|, so it moves by ea + |q| eb while q stays. If that takes it
 * to 0 or to b, then q changes and it jumps by b. A GPU gives a zero remainder either sign, and the least of
 * bounds stands for that. */
static inline double float_remainder(RuleLane x) {
    const double drift = x.ea + (x.eb == 0 ? 0 : x.eb * fabs(x.a / x.b));
    if (drift == 0)
        return x.v == 0 ? ELEMENTS[ELEMENT_F64].least_normal : 0;
    return fabs(x.v) <= drift || fabs(x.v) + drift >= fabs(x.b) ? fabs(x.b) + drift : drift;
}

/* Functions */

/* e^t - 1 <= t + t^2 for 0 <= t <= 1, and 1 - e^-t is less. Beyond that, both results lie between 0 and
 * e^(a + ea). */
static inline double power_of_e(double a, double ea, double v) {
    return ea < 1 ? (ea + ea * ea) * size_of(v) : exp(a + ea);
}
static inline double exponential(RuleLane x) { return power_of_e(x.a, x.ea, x.v); }
static inline double binary_exponential(RuleLane x) { return power_of_e(M_LN2 * x.a, M_LN2 * x.ea, x.v); }

/* The slope 1 / a' is steepest at a - ea. */
static inline double logarithm(RuleLane x) {
    if (x.ea == 0)
        return 0;
    return x.ea < x.a ? x.ea / (x.a - x.ea) : INFINITY;
}
static inline double binary_logarithm(RuleLane x) { return M_LOG2E * logarithm(x); }

/* v - sqrt(a - ea) = ea / (v + sqrt(a - ea)), and sqrt(a - ea) >= v - ea / v. Below 0 the root is NaN. */
static inline double root(RuleLane x) {
    if (x.ea == 0)
        return 0;
    return x.ea < x.a ? x.ea / (2 * x.v - x.ea / x.v) : INFINITY;
}

/* The approximate roots of float32 take a subnormal for 0, unless the kernel was compiled to keep it. */
static inline bool may_flush(RuleLane x) {
    return x.to->bits < 64 && x.a != 0 && fabs(x.a) < ELEMENTS[ELEMENT_F32].least_normal;
}
static inline double approximate_root(RuleLane x) { return may_flush(x) ? INFINITY : root(x); }

/* 1 / sqrt(a - ea) = v sqrt(1 + t) <= v (1 + t / 2), where t = ea / (a - ea) is the logarithm's bound. */
static inline double inverse_root(RuleLane x) {
    return may_flush(x) ? INFINITY : size_of(x.v) * logarithm(x) / 2;
}

/* For a function whose values lie between -1 and 1. */
static inline double within_one(double change) { return MIN(change, 2.0); }

/* The slope is at most 1. */
static inline double sinusoid(RuleLane x) { return within_one(x.ea); }

/* The slope is 1 - t^2, where t = tanh(a') is within d of v, so it is at most 1 - v^2 + 2 d. d is ea and the
 * error of v itself, which is under two ULPs. */
static inline double hyperbolic_tangent(RuleLane x) {
    const double distance = x.ea + 4 * x.to->unit_roundoff;
    return within_one(x.ea * MIN(1 - x.v * x.v + 2 * distance, 1.0));
}

/* The slope is 2 / sqrt(pi) e^-s, where s = a'^2, and e^s >= 1 + s + s^2 / 2. */
static inline double error_function(RuleLane x) {
    const double nearest = MAX(size_of(x.a) - x.ea, 0.0), s = nearest * nearest;
    return within_one(x.ea * M_2_SQRTPI / (1 + s + s * s / 2));
}

/* Choices */

/* An operand moves a minimum or a maximum only by as much as it can overtake the chosen one. */
static inline double overtaking(double value, double bound, double chosen) {
    if (value == chosen || !(bound < INFINITY))
        return bound;
    const double excess = bound - fabs(value - chosen);
    return excess > 0 ? excess : 0;
}
static inline double extreme(RuleLane x) {
    return MAX(MAX(overtaking(x.a, x.ea, x.v), overtaking(x.b, x.eb, x.v)), overtaking(x.c, x.ec, x.v));
}

/* It can flip only if |a - b| <= ea + eb. Infinity is passed on, as it tells a branch on an atomic from a
 * tie.
 */
static inline double comparison(RuleLane x) {
    const double both = x.ea + x.eb;
    return both < INFINITY ? both != 0 && fabs(x.a - x.b) <= both : INFINITY;
}

/* If the condition a can flip, the result can be anywhere that either b or c can. */
static inline double selection(RuleLane x) {
    const double gap = x.b == x.c ? 0 : fabs(x.b - x.c), chosen = x.a != 0 ? x.eb : x.ec;
    return x.ea != 0 ? gap + MAX(x.eb, x.ec) : chosen;
}

/* These never decrease, so f(a') and v both lie between f(a - ea) and f(a + ea). */
static inline double rounded_down(RuleLane x) {
    return x.ea == 0 ? 0 : floor(x.a + x.ea) - floor(x.a - x.ea);
}
static inline double rounded_up(RuleLane x) { return x.ea == 0 ? 0 : ceil(x.a + x.ea) - ceil(x.a - x.ea); }

/* Likewise. But a result of 8 or 16 bits that does not fit is undefined, and a GPU does keep stray bits. */
static inline double to_integer(RuleLane x, double result) {
    if (x.to->bits < 32 && trunc(x.a) != result)
        return INFINITY;
    return x.ea == 0 ? 0 : trunc(x.a + x.ea) - trunc(x.a - x.ea);
}
static inline double to_signed(RuleLane x) { return to_integer(x, x.v); }
static inline double to_unsigned(RuleLane x) {
    return to_integer(x, x.v < 0 ? x.v + ldexp(1, x.to->bits) : x.v);
}

/* Integers. They are held as signed numbers. */

/* For an op that a step in an operand can take anywhere. */
static inline double erratic(RuleLane x) { return is_exact(x) ? 0 : INFINITY; }

/* Dividing by a fixed positive number never decreases, and is `floor` while the dividend is not negative. */
static inline double divided_by(RuleLane x, double divisor) {
    if (is_exact(x) || x.eb != 0 || !(x.ea <= x.a) || divisor < 1)
        return erratic(x);
    return floor((x.a + x.ea) / divisor) - floor((x.a - x.ea) / divisor);
}
static inline double integer_quotient(RuleLane x) { return divided_by(x, x.b); }
static inline double shifted_right(RuleLane x) { return is_exact(x) ? 0 : divided_by(x, exp2(x.b)); }
static inline double shifted_left(RuleLane x) {
    return x.ea != 0 && x.eb == 0 ? x.ea * exp2(x.b) : erratic(x);
}

/* Read as unsigned, it jumps between -1 and 0. */
static inline double zero_extended(RuleLane x) {
    return x.from->bits == 1 || x.ea < fabs(x.a + 0.5) ? x.ea : erratic(x);
}

/* It jumps where it wraps. */
static inline double truncated(RuleLane x) {
    return fabs(x.v) + x.ea < (double)((uint64_t)1 << (x.to->bits - 1)) ? x.ea : erratic(x);
}

/* The bits that may be 0, and those that may be 1, in an integer that is off by up to `bound`. All integers
 * of a range share the bits above the highest in which its ends differ. */
typedef struct {
    uint64_t may_be_clear, may_be_set, doubtful;
} PossibleBits;

static inline PossibleBits possible_bits(double value, double bound) {
    if (!(bound < EXACT_INTEGERS && fabs(value) < EXACT_INTEGERS))
        return (PossibleBits){UINT64_MAX, UINT64_MAX, bound == 0 ? 0 : UINT64_MAX};
    const uint64_t bits = (uint64_t)(int64_t)value,
                   differing = (uint64_t)(int64_t)(value - bound) ^ (uint64_t)(int64_t)(value + bound),
                   doubtful = differing ? UINT64_MAX >> __builtin_clzll(differing) : 0;
    return (PossibleBits){~bits | doubtful, bits | doubtful, doubtful};
}

/* Numbers that differ only in some bits are at most the sum of those bits apart, unless one is the sign. */
static inline double changed_in(uint64_t bits, RuleLane x) {
    if (x.to->bits == 1)
        return bits & 1 ? MAX(x.ea, x.eb) : 0;
    return bits >> (x.to->bits - 1) ? INFINITY : (double)bits;
}

/* A doubtful bit counts only where the other operand may let it through. */
static inline double bitwise_and(RuleLane x) {
    const PossibleBits a = possible_bits(x.a, x.ea), b = possible_bits(x.b, x.eb);
    return changed_in((a.doubtful & b.may_be_set) | (b.doubtful & a.may_be_set), x);
}
static inline double bitwise_or(RuleLane x) {
    const PossibleBits a = possible_bits(x.a, x.ea), b = possible_bits(x.b, x.eb);
    return changed_in((a.doubtful & b.may_be_clear) | (b.doubtful & a.may_be_clear), x);
}
static inline double bitwise_xor(RuleLane x) {
    return changed_in(possible_bits(x.a, x.ea).doubtful | possible_bits(x.b, x.eb).doubtful, x);
}

/* Neighbouring floats near x are at least u |x| apart, and |x| >= |value| - bound. Across 0 the sign bit
 * flips. */
double bound_in_steps(double bound, double value, Element element) {
    if (bound == 0)
        return 0;
    if (!(bound < fabs(value)))
        return INFINITY;
    return ceil(bound / MAX((fabs(value) - bound) * unit_roundoff(element), least_gap(element)));
}

/* They are at most 2 u |x| apart, so 1 / (4 u) steps take |x| no farther than 2 |value|. */
double bound_from_steps(double steps, double value, Element element) {
    const double widest = 4 * unit_roundoff(element);
    return steps * widest <= 1 ? steps * MAX(widest * size_of(value), least_gap(element)) : INFINITY;
}

static inline double reinterpreted(RuleLane x) {
    const Element from = (Element)(x.from - ELEMENTS), to = (Element)(x.to - ELEMENTS);
    if (element_is_float(from) == element_is_float(to))
        return from == to ? x.ea : erratic(x);
    return element_is_float(from) ? bound_in_steps(x.ea, x.a, from) : bound_from_steps(x.ea, x.v, to);
}

/* The table */

static inline void carry_each(const RuleLanes *lanes, double *out, double (*rule)(RuleLane)) {
    const RuleLanes own = *lanes;
#pragma omp simd
    for (uint32_t i = 0; i < own.count; i++)
        out[i] = rule((RuleLane){own.values[0][i], own.values[1][i], own.values[2][i], own.bounds[0][i],
                                 own.bounds[1][i], own.bounds[2][i], own.results[i], &ELEMENTS[own.from],
                                 &ELEMENTS[own.to]});
}

/* Defines carry_RULE, a vector loop over the rule. */
#define LOOP_OVER(rule)                                                                                      \
    VECTORIZED static void carry_##rule(const RuleLanes *lanes, double *out) { carry_each(lanes, out, rule); }

LOOP_OVER(unchanged)
LOOP_OVER(sum)
LOOP_OVER(product)
LOOP_OVER(product_and_sum)
LOOP_OVER(quotient)
LOOP_OVER(float_remainder)
LOOP_OVER(exponential)
LOOP_OVER(binary_exponential)
LOOP_OVER(logarithm)
LOOP_OVER(binary_logarithm)
LOOP_OVER(root)
LOOP_OVER(approximate_root)
LOOP_OVER(inverse_root)
LOOP_OVER(sinusoid)
LOOP_OVER(hyperbolic_tangent)
LOOP_OVER(error_function)
LOOP_OVER(extreme)
LOOP_OVER(comparison)
LOOP_OVER(selection)
LOOP_OVER(rounded_down)
LOOP_OVER(rounded_up)
LOOP_OVER(to_signed)
LOOP_OVER(to_unsigned)
LOOP_OVER(erratic)
LOOP_OVER(integer_quotient)
LOOP_OVER(shifted_right)
LOOP_OVER(shifted_left)
LOOP_OVER(zero_extended)
LOOP_OVER(truncated)
LOOP_OVER(bitwise_and)
LOOP_OVER(bitwise_or)
LOOP_OVER(bitwise_xor)
LOOP_OVER(reinterpreted)

/* The GPU's largest error in ULPs, from the PTX and CUDA manuals, and ours, from docs/numerics.md. */
#define ULPS(gpu, ours) .own_error = OWN_ERROR_APPROXIMATION, .accuracy.units = 2 * ((gpu) + (ours))

const BoundRule BOUND_RULES[IR_OPCODE_COUNT] = {
    [IR_ADDI] = {carry_sum},
    [IR_SUBI] = {carry_sum},
    [IR_ADDPTR] = {carry_sum},
    [IR_MULI] = {carry_product},
    [IR_DIVSI] = {carry_integer_quotient},
    [IR_DIVUI] = {carry_integer_quotient},
    [IR_REMSI] = {carry_erratic},
    [IR_REMUI] = {carry_erratic},
    [IR_MULHIUI] = {carry_erratic},
    [IR_ANDI] = {carry_bitwise_and},
    [IR_ORI] = {carry_bitwise_or},
    [IR_XORI] = {carry_bitwise_xor},
    [IR_SHLI] = {carry_shifted_left},
    [IR_SHRSI] = {carry_shifted_right},
    [IR_SHRUI] = {carry_shifted_right},
    [IR_MINSI] = {carry_extreme},
    [IR_MAXSI] = {carry_extreme},
    [IR_MINUI] = {carry_extreme},
    [IR_MAXUI] = {carry_extreme},
    [IR_MINNUMF] = {carry_extreme},
    [IR_MAXNUMF] = {carry_extreme},
    [IR_MINIMUMF] = {carry_extreme},
    [IR_MAXIMUMF] = {carry_extreme},
    [IR_CLAMPF] = {carry_extreme},
    [IR_CMPI] = {carry_comparison},
    [IR_CMPF] = {carry_comparison},
    [IR_SELECT] = {carry_selection},
    [IR_ABSI] = {carry_unchanged},
    [IR_ABSF] = {carry_unchanged},
    [IR_NEGF] = {carry_unchanged},
    [IR_ADDF] = {carry_sum, OWN_ERROR_ROUNDING},
    [IR_SUBF] = {carry_sum, OWN_ERROR_ROUNDING},
    [IR_MULF] = {carry_product, OWN_ERROR_ROUNDING},
    [IR_FMA] = {carry_product_and_sum, OWN_ERROR_ROUNDING},
    [IR_PRECISE_DIVF] = {carry_quotient, OWN_ERROR_ROUNDING},
    [IR_PRECISE_SQRT] = {carry_root, OWN_ERROR_ROUNDING},
    [IR_REMF] = {carry_float_remainder, OWN_ERROR_ROUNDING},
    [IR_FLOOR] = {carry_rounded_down},
    [IR_CEIL] = {carry_rounded_up},
    [IR_DIVF] = {carry_quotient, ULPS(2, 0.5)},
    [IR_SQRT] = {carry_approximate_root, ULPS(2, 0.5)},
    [IR_RSQRT] = {carry_inverse_root, ULPS(2, 1)},
    /* A GPU first multiplies by log2(e). That and the product are rounded, which moves the operand by two
       units. */
    [IR_EXP] = {carry_exponential, ULPS(2, 1), .accuracy.units_per_size = 2},
    [IR_EXP2] = {carry_binary_exponential, ULPS(2, 1)},
    [IR_LOG] = {carry_logarithm, ULPS(2, 1)},
    /* The error of lg2.approx near 1 is absolute. */
    [IR_LOG2] = {carry_binary_logarithm, ULPS(2, 1), .accuracy.absolute = 0x1p-22},
    [IR_SIN] = {carry_sinusoid, ULPS(2, 1)},
    [IR_COS] = {carry_sinusoid, ULPS(2, 1)},
    [IR_TANH] = {carry_hyperbolic_tangent, ULPS(2, 1.4)},
    [IR_ERF] = {carry_error_function, ULPS(2, 1)},
    [IR_EXTSI] = {carry_unchanged},
    [IR_EXTF] = {carry_unchanged},
    [IR_INT_TO_PTR] = {carry_unchanged},
    [IR_PTR_TO_INT] = {carry_unchanged},
    [IR_EXTUI] = {carry_zero_extended},
    [IR_TRUNCI] = {carry_truncated},
    [IR_TRUNCF] = {carry_unchanged, OWN_ERROR_NARROWING},
    [IR_FP_TO_FP] = {carry_unchanged, OWN_ERROR_NARROWING},
    [IR_SITOFP] = {carry_unchanged, OWN_ERROR_NARROWING},
    [IR_UITOFP] = {carry_zero_extended, OWN_ERROR_ROUNDING},
    [IR_FPTOSI] = {carry_to_signed},
    [IR_FPTOUI] = {carry_to_unsigned},
    [IR_BITCAST] = {carry_reinterpreted},
    [IR_ARITH_BITCAST] = {carry_reinterpreted},
};
