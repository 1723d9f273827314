/* What each elementwise op does to the errors of its operands, and what error it adds. */
#pragma once

#include "ir/ir.h"

#include <math.h>

/* For a function with hot loops: it is built for each vector width, and chosen when the program loads. */
#if defined(__x86_64__) && !defined(__clang__)
#define VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default"), flatten))
#else
#define VECTORIZED
#endif

/* An op's operands with their bounds, and its results. Operands that it lacks are zeros. */
typedef struct {
    uint32_t count;
    Element from, to; /* of the first operand, and of the result */
    const double *values[3], *bounds[3], *results;
} RuleLanes;

/* How far a GPU's result may be from ours when both have the same operands. A unit is the unit roundoff times
 * the size of the result, so an ULP is at most two. */
typedef struct {
    double units, absolute;
    double units_per_size; /* of the first operand */
} Accuracy;

typedef enum {
    OWN_ERROR_NONE,
    OWN_ERROR_ROUNDING,     /* the same on both sides for the same operands */
    OWN_ERROR_NARROWING,    /* likewise, to another type, whose steps may be wider than the inherited error */
    OWN_ERROR_APPROXIMATION /* see `accuracy` */
} OwnError;

typedef struct {
    /* Bounds how far the exact result can move when the operands move within their bounds. NaN stands for
     * infinity. */
    void (*carry)(const RuleLanes *lanes, double *out);
    OwnError own_error;
    Accuracy accuracy;
} BoundRule;

/* By opcode. `carry` is NULL for an op that has none. */
extern const BoundRule BOUND_RULES[IR_OPCODE_COUNT];

/* A bound for a float's bits, read as an integer, and back. */
double bound_in_steps(double bound, double value, Element element);
double bound_from_steps(double steps, double value, Element element);

static inline double unit_roundoff(Element element) { return ELEMENTS[element].unit_roundoff; }
static inline double least_gap(Element element) { return ELEMENTS[element].least_subnormal; }
static inline double largest_finite(Element element) {
    return element_is_float(element) ? ELEMENTS[element].largest_finite : INFINITY;
}
/* A GPU computes functions of narrow floats in float32. */
static inline Element computed_as(Element element) { return MAX(element, ELEMENT_F32); }

/* Infinities and NaN are exact, so they add nothing to a bound. */
static inline double size_of(double value) { return fabs(value) < INFINITY ? fabs(value) : 0; }
static inline double infinite_if_nan(double bound) { return bound == bound ? bound : INFINITY; }
/* Two NaNs are equal, and a NaN is infinitely far from any number. */
static inline double distance_between(double a, double b) {
    return a == b || (isnan(a) && isnan(b)) ? 0 : infinite_if_nan(fabs(a - b));
}
