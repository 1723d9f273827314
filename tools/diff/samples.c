/* Bounds assume that all errors pull one way, so in a recurrence they soon say nothing. Samples then narrow
 * them: runs of the kernel in which each op really makes the error that it is allowed. */
#include "support/random.h"
#include "tools/diff/bounds.h"

#include <float.h>
#include <stdlib.h>

enum { MARGIN = 4 /* of an allowance over the farthest that a sample went */ };

/* From -1 to 1. */
static inline double signed_fraction(uint64_t key) {
    return (double)(int32_t)(random_bits(&key) >> 32) * 0x1p-31;
}

/* It moves by a step at least, or rounding would undo the error. What is tiny is flushed or changes its sign.
 */
static inline double disturbed(double value, double error, double unit, double tiny) {
    const double size = fabs(value), step = MAX(fabs(error), 1.5 * unit * size);
    const double if_tiny = error * value <= 0 ? copysign(0, error) : value;
    const double moved = MAX(step, size / 4) < tiny ? if_tiny : value + copysign(step, error);
    return fabs(error) > 0 && size < INFINITY ? moved : value;
}

static bool is_product(const IrValue *value) {
    const IrOp *op = value->definition;
    while (op && (ir_family(op) == IR_MOVE || op->code == IR_NEGF))
        op = ir_operand(op, 0)->definition;
    return op && op->code == IR_MULF;
}

/* A product may be fused into one of its uses and rounded for another, so its error need not cancel. That
 * matters where it has another, and where the sum is much smaller, or is NaN after the product overflowed. */
static void bound_cancelled_products(Reference *r, const IrOp *op) {
    enum { CANCELLED = 4 };
    const IrValue *result = ir_result(op);
    const double unit = unit_roundoff(result->type->element);
    EACH (operand, op->operands) {
        if (!is_product(*operand))
            continue;
        const double ratio = r->is_shared[(*operand)->id] ? 0 : CANCELLED;
        const double *products = observer_numbers(&r->base, *operand),
                     *sums = observer_numbers(&r->base, result), *before = bounds_of(r, result);
        double *out = bound_open(r, result);
        const size_t count = result->type->count;
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            out[i] = before[i] + (ratio * size_of(sums[i]) < fabs(products[i]) && !isinf(sums[i])
                                      ? unit * fabs(products[i])
                                      : 0);
    }
}

/* Part of each error is the op's own bias, as tensor cores and approximations have one. Each odd sample
 * mirrors the one before it, so a near tie goes both ways. Returns whether all bounds are finite. */
static bool add_errors(Reference *r, const IrValue *result, double *values) {
    const Element element = result->type->element;
    const uint64_t pair = (uint64_t)(r->variation.sample + 1) / 2 << 60,
                   seed = random_bits(&(uint64_t){pair + r->noise});
    const double own = signed_fraction(~(pair + result->id)), bias = (own + copysign(1, own)) / 2,
                 sign = r->variation.sample % 2 ? 1 : -1, *bounds = bounds_of(r, result),
                 unit = unit_roundoff(element), tiny = 4 * (element == ELEMENT_F64 ? DBL_MIN : FLT_MIN);
    const size_t count = result->type->count;
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (size_t i = 0; i < count; i++) {
        const double share = bias * copysign(1, values[i]) + signed_fraction(seed + i);
        values[i] = disturbed(values[i], sign * share * bounds[i], unit, tiny);
        total += bounds[i];
    }
    return total < INFINITY;
}

/* Bounds that are all 0 would stop the ops after it from making their errors. */
static void keep_bounds(Reference *r, const IrValue *result) {
    const double largest = bound_largest(r, result);
    if (largest == 0)
        bound_clear(r, result);
    else if (largest == INFINITY && !r->unbounded_op)
        r->unbounded_op = r->base.event->op;
}

VECTORIZED void reference_disturb(Reference *r, const IrValue *result) {
    const Element element = result->type->element;
    if (r->base.event->op->code == IR_ADDF || r->base.event->op->code == IR_SUBF)
        bound_cancelled_products(r, r->base.event->op);
    if (!is_inexact(r, result))
        return;
    double *values = observer_numbers(&r->base, result);
    if (!element_is_float(element) || !add_errors(r, result, values)) {
        keep_bounds(r, result);
        return;
    }
    bound_clear(r, result);
    if (r->program->event_count > r->variation.calm_after) {
        r->has_calmed = true;
        return;
    }
    observer_overwrite(&r->base, result, values);
}

/* The launch's buffers hold the sample. What it could not turn into errors, it has kept as bounds. */
static void add_sample(Reference *r, const Reference *sample, uint32_t buffer, const char *plain) {
    Memory *memory = &r->memories[buffer];
    const Buffer *own = &r->base.launch->buffers[buffer];
    const size_t size = ELEMENTS[memory->element].bytes;
    double widest = memory->widest_reach;
#pragma omp parallel for num_threads(r->threads) reduction(max : widest)
    for (size_t i = 0; i < own->bytes / size; i++) {
        const double reach = MARGIN * diff_distance_at(r, buffer, plain + i * size, own->start + i * size);
        memory->sampled[i] = MAX(memory->sampled[i], reach + reference_worst_case(sample, buffer, i * size));
        widest = MAX(widest, reach);
    }
    memory->widest_reach = widest;
}

bool reference_take_sample(Reference *r, Launch *launch, Diagnostic *error) {
    Snapshot plain = {0};
    bool ok = snapshot_take_changes(&plain, launch, error);
    for (uint32_t buffer = 0; ok && buffer < launch->buffer_count; buffer++) {
        Memory *memory = &r->memories[buffer];
        if (memory->is_written && !memory->sampled)
            ok = (memory->sampled = reference_allocate_bounds(r, buffer)) || out_of_memory(error);
    }
    const Variation variation = {.sample = ++r->samples_tried, .trusts_atomics = r->knows_orders};
    Reference *sample = NULL;
    ok = ok && reference_vary(r, launch, variation, &sample, error);
    for (uint32_t buffer = 0; sample && buffer < launch->buffer_count; buffer++)
        if (r->memories[buffer].sampled)
            add_sample(r, sample, buffer, snapshot_buffer(&plain, launch, buffer));
    if (sample) {
        r->samples_taken++;
        r->has_calmed |= sample->has_calmed;
        r->unbounded_op = r->unbounded_op ? r->unbounded_op : sample->unbounded_op;
    }
    reference_free(sample);
    if (ok)
        snapshot_restore(&plain, launch);
    snapshot_free(&plain, launch);
    return ok;
}
