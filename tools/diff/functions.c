/* Error bounds through libdevice, inline PTX and mapped regions, whose insides are not followed. */
#include "cpu/libdevice.h"
#include "ptx/ptx.h"
#include "session/tensor.h"
#include "tools/diff/bounds.h"

#include <float.h>

/* The PTX manual's bound for sin.approx and cos.approx within one turn is 2^-20.5, and lg2.approx's is less.
 */
#define FAST_ABSOLUTE_ERROR 0x1p-20

enum { OUR_UNITS = 2 /* our own functions are within an ULP */ };

static bool has_any(const char *text, const char *const *parts) {
    for (; *parts; parts++)
        if (strstr(text, *parts))
            return true;
    return false;
}

/* The GPU's share alone, in units: twice the ULPs of the worst function of each group in the tables of CUDA's
 * programming guide. Where the error grows with an operand (powi, fast_pow), 256 covers exponents up to 128.
 */
static Accuracy accuracy_of(const char *name, Element element) {
    static const char *const exact[] = {"_rn",      "_rz",  "_rd",       "_ru",       "_as_",    "floor",
                                        "ceil",     "rint", "nearbyint", "round",     "trunc",   "abs",
                                        "copysign", "fma",  "fmod",      "remainder", "fdim",    "ldexp",
                                        "scalbn",   "logb", "nextafter", "saturate",  "hiloint", NULL};
    static const char *const near_zeros[] = {"j0", "j1", "jn", "y0", "y1", "yn", "lgamma", NULL};
    if (!element_is_float(element) || has_any(name, exact))
        return (Accuracy){0};
    if (strstr(name, "fast_tan"))
        return (Accuracy){.units = 8, .absolute = INFINITY}; /* CUDA states no bound */
    if (strstr(name, "rcp64h"))
        return (Accuracy){.units = 0x1p34}; /* only the upper 20 bits of the fraction are computed */
    if (strstr(name, "fast_"))
        return (Accuracy){
            .units = strstr(name, "pow") ? 256 : 8, .absolute = FAST_ABSOLUTE_ERROR, .units_per_size = 8};
    if (has_any(name, near_zeros))
        return (Accuracy){.units = 24, .absolute = element == ELEMENT_F64 ? 1e-11 : 5e-6};
    if (strstr(name, "powi"))
        return (Accuracy){.units = 256};
    return (Accuracy){
        .units =
            has_any(name, (const char *[]){"gamma", "erfc", "cdf", "bessel", "pow", "tan", NULL}) ? 16 : 8};
}

static void add_inaccuracy(Reference *r, const IrValue *result, Accuracy accuracy, double *out) {
    const IrOp *op = result->definition;
    const Element element = result->type->element;
    const double unit = unit_roundoff(element), least = element == ELEMENT_F64 ? DBL_MIN : FLT_MIN;
    const double *values = observer_numbers(&r->base, result),
                 *first = op->operands.count ? observer_numbers(&r->base, ir_operand(op, 0)) : r->zeros;
    for (uint32_t i = 0; element_is_float(element) && i < result->type->count; i++) {
        const double own = accuracy.units + accuracy.units_per_size * size_of(first[i]);
        /* An absolute error holds for one turn of a periodic function, and reducing each further turn adds to
         * it. */
        const double turns = 1 + size_of(first[i]) / M_PI;
        if (own != 0 || out[i] != 0)
            out[i] += (own + OUR_UNITS) * unit * size_of(values[i]) + accuracy.absolute * turns +
                      MAX(least, least_gap(element));
    }
    /* Some functions take a subnormal for zero only halfway, and give nonsense. */
    EACH (operand, op->operands) {
        const double *numbers =
            (*operand)->type->element == ELEMENT_F32 ? observer_numbers(&r->base, *operand) : NULL;
        for (uint32_t i = 0;
             numbers && op->code == IR_EXTERN && element == ELEMENT_F32 && i < result->type->count; i++)
            out[i] = numbers[i] != 0 && fabs(numbers[i]) < least ? INFINITY : out[i];
    }
}

/* Moves one operand to either end of its range, and sees how far the result goes. */
static void add_sensitivity(Reference *r, const IrOp *op, Loop *loop, uint32_t moved, double *out) {
    const IrValue *result = ir_result(op), *operand = ir_operand(op, moved);
    const Element from = operand->type->element, to = result->type->element;
    const double *bounds = bounds_of(r, operand), *values = observer_numbers(&r->base, result);
    Lanes in[MAX_LOOP_OPERANDS];
    for (uint32_t i = 0; i < op->operands.count; i++)
        in[i] = all_lanes(observer_lanes(&r->base, ir_operand(op, i)));
    const void *own = in[moved].data;
    void *shifted = observer_scratch(&r->base, result->type->count),
         *results = observer_scratch(&r->base, result->type->count);
    double *reach =
        memset(observer_scratch(&r->base, result->type->count), 0, result->type->count * sizeof *reach);
    in[moved] = all_lanes(shifted);
    for (int sign = -1; sign <= 1; sign += 2) {
        for (uint32_t i = 0; i < result->type->count; i++) {
            const int64_t lane = read_lane(own, i, lane_bytes(from));
            write_lane(shifted, i, lane_bytes(from),
                       element_is_float(from) && bounds[i] != 0
                           ? lane_from_double(from, lane_to_double(from, lane) + sign * bounds[i])
                           : lane);
        }
        loop(results, in, result->type->count);
        for (uint32_t i = 0; i < result->type->count; i++) {
            const double value = tensor_lane_as_number(to, false, read_lane(results, i, lane_bytes(to)));
            const double distance = bounds[i] == 0 ? 0 : distance_between(value, values[i]);
            const bool is_unknown = !(bounds[i] < INFINITY) || (!element_is_float(from) && bounds[i] != 0);
            reach[i] = is_unknown ? INFINITY : MAX(reach[i], distance);
        }
    }
    for (uint32_t i = 0; i < result->type->count; i++)
        out[i] += reach[i];
}

static void bound_libdevice(Reference *r, const IrOp *op) {
    const IrValue *result = ir_result(op);
    const char *name = ir_text(op, "symbol") + strlen("__nv_");
    const LoopInfo *info;
    Loop *loop = cpu_find_libdevice_loop(r->base.cpu, name, &info);
    double *out = memset(bound_open(r, result), 0, result->type->count * sizeof *out);
    for (uint32_t i = 0; i < op->operands.count; i++)
        if (is_inexact(r, ir_operand(op, i)))
            add_sensitivity(r, op, loop, i, out);
    add_inaccuracy(r, result, accuracy_of(name, result->type->element), out);
}

/* The slope of one approximate instruction is at most 1, the result, or the result over the operand. */
static void bound_opaque(Reference *r, const IrValue *result, bool is_smooth, Accuracy accuracy) {
    const IrOp *op = result->definition;
    const uint32_t count = result->type->count,
                   pack = (uint32_t)MAX(ir_integer(op, "packed_element", 1), ir_integer(op, "pack", 1));
    const double *values = observer_numbers(&r->base, result);
    double *out = memset(bound_open(r, result), 0, count * sizeof *out);
    EACH (operand, op->operands) {
        const double *bounds = bounds_of(r, *operand), *numbers = observer_numbers(&r->base, *operand);
        for (uint32_t i = 0; i < count; i++) {
            if (bounds[i] != 0 && is_smooth && element_is_float((*operand)->type->element))
                out[i] += bounds[i] * (1 + size_of(values[i]) + size_of(values[i] / numbers[i]));
            else if (bounds[i] != 0)
                for (uint32_t j = i / pack * pack; j < MIN(i / pack * pack + pack, count); j++)
                    out[j] = INFINITY;
        }
    }
    add_inaccuracy(r, result, accuracy, out);
}

void bound_function(Reference *r) {
    const IrOp *op = r->base.event->op;
    if (op->code == IR_EXTERN) {
        bound_libdevice(r, op);
        return;
    }
    const unsigned traits = ptx_inline_traits(ir_text(op, "asm"));
    const bool is_approximate = traits & PTX_IS_APPROXIMATE;
    const bool may_fuse = op->code == IR_MAP ? ir_combiner(op).rounds : traits & PTX_MAY_FUSE;
    /* An approximate instruction is within 2 ULPs, and a snippet may chain two. A fused product that then
     * cancels has no relative bound; 32 units cover the loss of four bits. */
    Accuracy accuracy = {.units = may_fuse ? 32 : 0};
    if (is_approximate)
        accuracy.units = 8;
    if (traits & PTX_HAS_ABSOLUTE_ERROR)
        accuracy.absolute = FAST_ABSOLUTE_ERROR;
    EACH (result, op->results) {
        const Element element = (*result)->type->element;
        if (traits & PTX_HAS_TANH && element >= ELEMENT_F32)
            accuracy.units = 0x1p-10 / unit_roundoff(ELEMENT_F32); /* twice the manual's 2^-11 */
        if ((is_approximate && !element_is_float(element)) || traits & PTX_VARIES)
            bound_set_all(r, *result, INFINITY);
        else
            bound_opaque(r, *result, element_is_float(element) && is_approximate && !(traits & PTX_CONVERTS),
                         accuracy);
    }
}
