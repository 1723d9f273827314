/* Error bounds through dots. They are themselves matrix products, of magnitudes. */
#include "cpu/formats.h"
#include "tools/diff/bounds.h"

#include <float.h>

typedef struct {
    Reference *r;
    size_t batches, rows, columns, depth;
    bool is_wide; /* float64 factors or integers: the magnitudes may not fit a float32 */
} Shape;

static const void *as_factor(const Shape *shape, const double *values, size_t count) {
    if (shape->is_wide)
        return values;
    float *narrow = observer_scratch(&shape->r->base, count);
#pragma omp simd
    for (size_t i = 0; i < count; i++) /* subnormals would be slow, and infinity times 0 is NaN */
        narrow[i] = values[i] == 0 ? 0 : (float)MIN(MAX(values[i], 0x1p-100), FLT_MAX);
    return narrow;
}

/* out += left * right. */
static void add_product(const Shape *shape, const double *left, const double *right, double scale,
                        double *out) {
    Reference *r = shape->r;
    const size_t bytes = shape->is_wide ? 8 : 4, size = shape->rows * shape->columns;
    const char *a = as_factor(shape, left, shape->batches * shape->rows * shape->depth);
    const char *b = as_factor(shape, right, shape->batches * shape->depth * shape->columns);
    void *product = observer_scratch(&r->base, size);
    for (size_t batch = 0; batch < shape->batches; batch++, out += size) {
        (shape->is_wide ? r->base.cpu->dot_f64
                        : r->base.cpu->dot_f32)(&(Dot){product,
                                                       {r->zeros, 0},
                                                       a + batch * shape->rows * shape->depth * bytes,
                                                       b + batch * shape->depth * shape->columns * bytes,
                                                       shape->rows,
                                                       shape->columns,
                                                       shape->depth,
                                                       NULL,
                                                       &(Prefetcher){.waiting = 0}});
        for (size_t i = 0; shape->is_wide && i < size; i++)
            out[i] += scale * ((const double *)product)[i];
        if (shape->is_wide)
            continue;
#pragma omp simd
        for (size_t i = 0; i < size; i++)
            out[i] += scale * ((const float *)product)[i];
    }
}

static double as_tf32(double value) { return float_of_bits(bits_of_float((float)value) & ~0x1fffU); }

/* Tensor cores line products up by their exponents, and a subnormal has that of the least normal number. So
 * it costs the other terms as many bits as if it were that large. */
static double *sizes_of(Reference *r, const IrValue *factor) {
    const size_t count = factor->type->count;
    const double least = ELEMENTS[factor->type->element].least_normal;
    double *sizes = observer_numbers(&r->base, factor);
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        sizes[i] = sizes[i] == 0 ? 0 : MAX(size_of(sizes[i]), least);
    return sizes;
}

/* The errors that the tensor cores see. Cutting to tf32 absorbs a small one, unless it crosses a step. */
static const double *errors_of(Reference *r, const IrValue *factor, bool is_tf32) {
    const size_t count = factor->type->count;
    const double *bounds = bounds_of(r, factor);
    if (!is_tf32)
        return bounds;
    double *errors = observer_numbers(&r->base, factor);
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        const double stepped = as_tf32(errors[i] + bounds[i]) - as_tf32(errors[i] - bounds[i]);
        errors[i] = bounds[i] == 0 ? 0 : infinite_if_nan(stepped);
    }
    return errors;
}

/* How much of a partial sum's size the two executors may lose between them in one dot; docs/numerics.md has
 * the tensor cores' figures. They cut each term to 2^-25 of the largest, which is at most u / 2 for each, and
 * each group of 8 or more to float32, at most 2 u / 8 for each. Both pull toward zero. Our own roundings go
 * both ways, so they fit in what that leaves unused, but for an ULP in a short dot. */
static double loss_of(const Reference *r, const IrOp *op, size_t depth, IrDotPrecision precision) {
    /* The product of the low parts, which a split dot leaves out, and what splitting itself loses. */
    static const double of_precision[] = {
        [IR_TF32X3] = 0x1p-20, [IR_BF16X3] = 0x1p-15, [IR_BF16X6] = 0x1p-21};
    const Element factor = ir_operand(op, 0)->type->element, sum = ir_result(op)->type->element;
    const double terms = (double)depth, per_term = 1.0 / 2 + 2.0 / 8;
    double loss = (2 + per_term * terms) * unit_roundoff(computed_as(sum)) + of_precision[precision];
    if (sum < ELEMENT_F32) /* each group is rounded to it, and so is our result */
        loss += (1 + terms / 8) * unit_roundoff(sum);
    if (op->code == IR_DOT && ELEMENTS[factor].bits == 8 &&
        plan_settings(r->base.plan)->target->truncates_fp8_sums)
        loss += terms * 0x1p-13 / 2; /* each term is cut to 13 bits, which loses half a step on average */
    return element_is_float(sum) ? loss : 0;
}

/* The decoded factors are not at hand, so the largest result of each row stands in for the size of its terms.
 */
static void bound_scaled(Reference *r, const IrOp *op, const Shape *shape) {
    const IrValue *result = ir_result(op), *sum = LAST(op->operands);
    const double *values = observer_numbers(&r->base, result), *before = observer_numbers(&r->base, sum),
                 *inherited = bounds_of(r, sum);
    const size_t depth = ir_scaled_factor(op, 0).depth;
    double loss = 2 * loss_of(r, op, depth, IR_IEEE), *out = bound_open(r, result);
    for (uint32_t i = 0; i + 1 < op->operands.count; i++)
        loss = bound_largest(r, ir_operand(op, i)) != 0 ? INFINITY : loss;
    for (size_t start = 0; start < result->type->count; start += shape->columns) {
        double largest = FLT_MIN;
        for (size_t i = start; i < start + shape->columns; i++)
            largest = MAX(largest, MAX(size_of(values[i]), size_of(before[i])));
        for (size_t i = start; i < start + shape->columns; i++)
            out[i] = inherited[i] + loss * largest;
    }
}

VECTORIZED void bound_dot(Reference *r) {
    const IrOp *op = r->base.event->op;
    const IrValue *left = ir_operand(op, 0), *right = ir_operand(op, 1), *sum = LAST(op->operands),
                  *result = ir_result(op);
    const IrType *type = result->type;
    const PlanSettings *settings = plan_settings(r->base.plan);
    Shape shape = {r, .rows = type->shape[type->rank - 2], .columns = type->shape[type->rank - 1],
                   .depth = left->type->shape[type->rank - 1], .is_wide = lane_bytes(type->element) == 8};
    shape.batches = type->count / shape.rows / shape.columns;
    if (op->code == IR_DOT_SCALED) {
        bound_scaled(r, op, &shape);
        return;
    }
    const bool is_modelled =
        settings->numerics == NUMERICS_HARDWARE && ELEMENTS[left->type->element].bits == 8;
    if ((is_modelled || !element_is_float(type->element)) &&
        bound_largest(r, left) + bound_largest(r, right) + bound_largest(r, sum) == 0)
        return;
    const IrDotPrecision precision = plan_dot_precision(settings, op);
    const double loss = loss_of(r, op, shape.depth, precision),
                 least = least_gap(type->element) * (double)shape.depth;
    const double *before = observer_numbers(&r->base, sum), *after = observer_numbers(&r->base, result),
                 *inherited = bounds_of(r, sum);
    double *out = bound_open(r, result);
    const size_t count = type->count, left_count = left->type->count;
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = loss * MAX(size_of(before[i]), size_of(after[i])) + least;

    /* A partial sum is within s of one end and t of the other, where s + t is the sum of the terms' sizes. So
     * it exceeds the larger end by at most half of that. */
    double *left_sizes = sizes_of(r, left);
    const double *right_sizes = sizes_of(r, right);
    add_product(&shape, left_sizes, right_sizes, loss / 2, out);
    /* Or a partial sum may overflow. */
    const double too_large = loss == 0 ? INFINITY : loss * largest_finite(type->element) / 2;
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = inherited[i] + (out[i] >= too_large ? INFINITY : out[i]);
    /* |a'b' - ab| <= ea |b| + (|a| + ea) eb. */
    if (is_inexact(r, left))
        add_product(&shape, errors_of(r, left, precision == IR_TF32), right_sizes, 1, out);
    if (!is_inexact(r, right))
        return;
    const double *left_bounds = bounds_of(r, left);
#pragma omp simd
    for (size_t i = 0; i < left_count; i++)
        left_sizes[i] += left_bounds[i];
    add_product(&shape, left_sizes, errors_of(r, right, precision == IR_TF32), 1, out);
}
