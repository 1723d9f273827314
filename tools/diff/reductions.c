/* Error bounds through reductions and scans, which a GPU may do in any order. */
#include "tools/diff/bounds.h"

/* What is known of the elements of one line so far. */
typedef struct {
    double bounds, sizes, total;
    double relative;         /* the sum of the bounds, each over its element's size */
    double growth, decay;    /* the products of the sizes above 1, and of those below */
    double highest, largest; /* of the bounds, and of the sizes */
} LineTally;

typedef struct {
    IrCombinerKind combiner;
    AxisSplit split;
    bool is_scan, is_reversed;
    Element element;
    double unit, depth; /* of roundoff, and of a tree over the axis */
} AxisWalk;

enum {
    SUM_WIDTH = 16,
    LEAST_DEPTH = 3 /* one thread adds four terms in a chain, not in a tree */
};

/* A tree of depth d adds terms x with an error of at most d u sum |x| (Higham, "Accuracy and Stability of
 * Numerical Algorithms", 4.2). Our own error is known, as the total is kept in more bits. In another order, a
 * partial sum could overflow. */
static inline double bound_of_sum(const AxisWalk *walk, double inherited, double sizes, double own_error,
                                  size_t count) {
    if (walk->unit == 0 || count == 1)
        return inherited;
    return sizes <= largest_finite(walk->element)
               ? inherited + walk->unit * walk->depth * sizes + size_of(own_error)
               : INFINITY;
}

/* Relative errors multiply: the factors' own, and n - 1 roundings on each side. If they sum to s <= 1, the
 * product moves by e^s - 1 <= s + s^2 of its size. If the small factors come first they may underflow, which
 * loses up to a subnormal step each time, and the large ones then scale that up. */
static double bound_of_product(const AxisWalk *walk, const LineTally *tally, double result, size_t count) {
    const double steps = (double)(count - 1), relative = tally->relative + 2 * walk->unit * steps,
                 gap = least_gap(walk->element);
    if (!(tally->relative <= 1) || (count > 1 && !(tally->growth <= largest_finite(walk->element))))
        return INFINITY;
    const double underflow = tally->decay * walk->unit < gap ? gap * tally->growth * steps : 0;
    return size_of(result) * (relative + relative * relative) + underflow;
}

/* No inequality holds for a combiner that cannot be followed. It is taken for a sum whose slopes are at most
 * 2, and which rounds twice in each step on each side. If it gives just the largest of its terms, only that
 * one counts. */
static double bound_of_unknown(const AxisWalk *walk, const LineTally *tally, double result, size_t count) {
    enum { SLOPE = 2, ROUNDINGS = 4 };
    if (walk->unit == 0)
        return tally->bounds == 0 ? 0 : INFINITY;
    if (count == 1)
        return tally->bounds;
    if (!(fabs(result) <= largest_finite(walk->element)))
        return INFINITY;
    const bool picks = fabs(result) == tally->largest;
    const double inherited = picks ? tally->highest : tally->bounds,
                 sizes = picks ? tally->largest : tally->sizes;
    return SLOPE * inherited + ROUNDINGS * walk->unit * walk->depth * (sizes + size_of(result));
}

static double bound_of(const AxisWalk *walk, const LineTally *tally, double result, size_t count) {
    switch (walk->combiner) {
    case IR_COMBINER_SUM:
        return bound_of_sum(walk, tally->bounds, tally->sizes, result - tally->total, count);
    case IR_COMBINER_PRODUCT: return bound_of_product(walk, tally, result, count);
    case IR_COMBINER_CHOICE: return tally->highest; /* |max x' - max x| <= max |x' - x| */
    case IR_COMBINER_OTHER: break;
    }
    return bound_of_unknown(walk, tally, result, count);
}

static void add_to_tally(LineTally *tally, double value, double bound) {
    tally->bounds += bound;
    tally->sizes += size_of(value);
    tally->total += value;
    tally->highest = MAX(tally->highest, bound);
    tally->largest = MAX(tally->largest, size_of(value));
}

static void add_factor(LineTally *tally, double value, double bound) {
    tally->relative += bound == 0 ? 0 : bound / fabs(value);
    *(fabs(value) < 1 ? &tally->decay : &tally->growth) *= fabs(value);
}

/* Plain sums are most of the work, so they go a vector at a time: along a line, or across neighbouring ones.
 */
static void tally_sums(const AxisWalk *walk, const double *values, const double *bounds,
                       const double *results, double *out) {
    const size_t length = walk->split.length, inner = walk->split.inner;
    for (size_t line = 0; line < walk->split.outer * inner; line += inner == 1 ? 1 : SUM_WIDTH) {
        const size_t start = line / inner * length * inner + line % inner;
        double inherited[SUM_WIDTH] = {0}, sizes[SUM_WIDTH] = {0}, totals[SUM_WIDTH] = {0};
        for (size_t i = 0; i < length; i += inner == 1 ? SUM_WIDTH : 1) {
            const size_t at = start + (walk->is_reversed ? length - 1 - i : i) * inner;
#pragma omp simd
            for (size_t j = 0; j < SUM_WIDTH; j++) {
                inherited[j] += bounds[at + j];
                sizes[j] += size_of(values[at + j]);
                totals[j] += values[at + j];
            }
            for (size_t j = 0; walk->is_scan && j < SUM_WIDTH; j++)
                out[at + j] = bound_of_sum(walk, inherited[j], sizes[j], results[at + j] - totals[j], i + 1);
        }
        for (size_t j = 1; inner == 1 && j < SUM_WIDTH; j++) {
            inherited[0] += inherited[j];
            sizes[0] += sizes[j];
            totals[0] += totals[j];
        }
        for (size_t j = 0; !walk->is_scan && j < (inner == 1 ? 1 : SUM_WIDTH); j++)
            out[line + j] = bound_of_sum(walk, inherited[j], sizes[j], results[line + j] - totals[j], length);
    }
}

static void take_highest(const double *bounds, AxisSplit split, double *out) {
    for (size_t line = 0; line < split.outer; line++, bounds += split.length) {
        double highest = 0;
#pragma omp simd reduction(max : highest)
        for (size_t i = 0; i < split.length; i++)
            highest = MAX(highest, bounds[i]);
        out[line] = highest;
    }
}

/* Bounds result `which` by the operand in the same place. */
VECTORIZED static void walk_lines(Reference *r, const AxisWalk *walk, uint32_t which) {
    const IrOp *op = r->base.event->op;
    const IrValue *result = op->results.items[which];
    const double *bounds = bounds_of(r, ir_operand(op, which));
    const size_t length = walk->split.length, inner = walk->split.inner;
    double *out = bound_open(r, result);
    if (walk->combiner == IR_COMBINER_CHOICE && inner == 1 && !walk->is_scan) {
        take_highest(bounds, walk->split, out);
        return;
    }
    const double *values = observer_numbers(&r->base, ir_operand(op, which)),
                 *results = observer_numbers(&r->base, result);
    if (walk->combiner == IR_COMBINER_SUM &&
        (inner >= SUM_WIDTH || (inner == 1 && length >= SUM_WIDTH && !walk->is_scan))) {
        tally_sums(walk, values, bounds, results, out);
        return;
    }
    for (size_t line = 0; line < walk->split.outer * inner; line++) {
        const size_t start = line / inner * length * inner + line % inner;
        LineTally tally = {.growth = 1, .decay = 1};
        for (size_t i = 0; i < length; i++) {
            const size_t at = start + (walk->is_reversed ? length - 1 - i : i) * inner;
            add_to_tally(&tally, values[at], bounds[at]);
            if (walk->combiner == IR_COMBINER_PRODUCT)
                add_factor(&tally, values[at], bounds[at]);
            if (walk->is_scan)
                out[at] = bound_of(walk, &tally, results[at], i + 1);
        }
        if (!walk->is_scan)
            out[line] = bound_of(walk, &tally, results[line], length);
    }
}

static bool compares_integers(const IrOp *op) { return op->code == IR_CMPI; }
static bool is_either(const IrOp *op) { return op->code == IR_ORI; }

/* In an argmax and its like, the first operand decides which element the others are taken from. */
static void doubt_close_choices(Reference *r, const AxisWalk *walk) {
    const IrOp *op = r->base.event->op;
    const IrValue *keys = ir_operand(op, 0);
    const double *values = observer_numbers(&r->base, keys), *bounds = bounds_of(r, keys),
                 *chosen = observer_numbers(&r->base, ir_result(op));
    const bool breaks_ties =
        ir_has_op(op->regions.items[0], compares_integers) && ir_has_op(op->regions.items[0], is_either);
    for (uint32_t i = 0; i < ir_result(op)->type->count; i++) {
        const IrElements line = ir_sources((IrElement){ir_result(op), i}, 0);
        const double reach = bounds_of(r, ir_result(op))[i];
        uint32_t rivals = 0;
        for (uint32_t k = 0, at = line.first.index;
             k < line.count && (reach != 0 || !(breaks_ties || walk->is_scan)); k++, at += line.step)
            rivals += values[at] == chosen[i] || fabs(values[at] - chosen[i]) <= reach + bounds[at];
        for (uint32_t which = 1; rivals > 1 && which < op->results.count; which++)
            bound_open(r, op->results.items[which])[i] = INFINITY;
    }
}

/* The results of a combiner that we do not know depend on each other's operands too. Each takes on
 * the relative errors of all: once for each step of a scan, as a gain does, and twice in a reduction, as a
 * square does. */
static void share_relative_errors(Reference *r) {
    const IrOp *op = r->base.event->op;
    const uint32_t count = ir_result(op)->type->count;
    double *shared = memset(observer_scratch(&r->base, count), 0, count * sizeof *shared);
    EACH (operand, op->operands) {
        const double *values = observer_numbers(&r->base, *operand), *bounds = bounds_of(r, *operand);
        for (uint32_t i = 0; is_inexact(r, *operand) && i < count; i++) {
            const IrElements line = ir_sources((IrElement){ir_result(op), i}, 0);
            LineTally tally = {0};
            for (uint32_t k = 0, at = line.first.index; k < line.count; k++, at += line.step)
                add_to_tally(&tally, values[at], bounds[at]);
            const double uses = op->code == IR_SCAN ? line.count : 2;
            shared[i] += tally.bounds == 0 ? 0 : uses * tally.bounds / tally.sizes;
        }
    }
    for (uint32_t which = 0; which < op->results.count; which++) {
        const double *values = observer_numbers(&r->base, ir_operand(op, which)),
                     *results = observer_numbers(&r->base, op->results.items[which]);
        double largest = 0, *out = bound_open(r, op->results.items[which]);
        for (uint32_t i = 0; i < ir_operand(op, which)->type->count; i++)
            largest = MAX(largest, size_of(values[i]));
        for (uint32_t i = 0; i < count; i++)
            out[i] += shared[i] < 1 ? shared[i] * (size_of(results[i]) + largest) : INFINITY;
    }
}

void bound_along_axis(Reference *r) {
    const IrOp *op = r->base.event->op;
    const IrType *type = ir_operand(op, 0)->type;
    const uint32_t axis = (uint32_t)ir_integer(op, "axis", 0);
    const IrCombiner combiner = ir_combiner(op);
    AxisWalk walk = {combiner.kind,
                     {1, type->shape[axis], 1},
                     op->code == IR_SCAN,
                     ir_integer(op, "reverse", false),
                     ELEMENT_I1,
                     0,
                     MAX(log2_of(type->shape[axis]), (unsigned)LEAST_DEPTH)};
    for (uint32_t i = 0; i < type->rank; i++)
        *(i < axis ? &walk.split.outer : &walk.split.inner) *= i == axis ? 1 : type->shape[i];
    bool is_exact = !combiner.rounds && (walk.combiner != IR_COMBINER_CHOICE || op->operands.count == 1);
    EACH (operand, op->operands)
        is_exact &= !is_inexact(r, *operand);
    if (is_exact || (walk.combiner == IR_COMBINER_OTHER && combiner.rounds &&
                     bound_combiner(r, walk.split, walk.is_reversed)))
        return;
    for (uint32_t which = 0; which < op->results.count; which++) {
        walk.element = ir_operand(op, which)->type->element;
        walk.unit = combiner.rounds ? unit_roundoff(ir_operand(op, which)->type->element) : 0;
        walk_lines(r, &walk, which);
    }
    if (op->results.count > 1 && walk.combiner == IR_COMBINER_CHOICE)
        doubt_close_choices(r, &walk);
    else if (op->results.count > 1)
        share_relative_errors(r);
}
