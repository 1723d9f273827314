/* Where a kernel loses precision that it need not. Right kernels do these things on purpose, so they are
 * warnings, and off by default. */
#include "tools/check/checker.h"

#include <math.h>

static Element element_of(const IrValue *value) { return value->type->element; }
static const char *name_of(Element element) { return ELEMENTS[element].user_name; }

static double number_in(const IrValue *value, const void *lanes, uint32_t index) {
    return lane_to_double(element_of(value), read_lane(lanes, index, lane_bytes(element_of(value))));
}

static void check_narrow_sum(Checker *checker, const IrOp *op) {
    const IrValue *result = ir_result(op), *terms = ir_operand(op, 0);
    if (!element_is_float(element_of(result)) || ELEMENTS[element_of(result)].bits > 16 ||
        ir_combiner(op).kind != IR_COMBINER_SUM)
        return;
    const void *lanes = observer_lanes(&checker->base, terms), *sums = observer_lanes(&checker->base, result);
    const uint32_t last = result->type->count - 1,
                   index = op->code == IR_SCAN && !ir_integer(op, "reverse", false) ? last : 0;
    const IrElements line = ir_sources((IrElement){result, index}, 0);
    double exact = 0;
    for (uint32_t k = 0; k < line.count; k++)
        exact += number_in(terms, lanes, line.first.index + k * line.step);
    const double sum = number_in(result, sums, index);
    Diagnostic *finding =
        line.count > 2 && isfinite(sum) && sum != exact ? checker_start_warning(checker, "narrowing") : NULL;
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message, "this sum of %u terms is kept in %s", line.count,
                name_of(element_of(result)));
    diagnostic_add_detail(finding, "it gives %.6g, where its terms add up to %.6g", sum, exact);
    diagnostic_add_detail(finding, "help: widen them first, with .to(tl.float32)");
    checker_finish_finding(checker, 0);
}

static const IrValue *before_conversion(const IrValue *value) {
    const IrOp *op = value->definition;
    const bool converts = op && (op->code == IR_EXTF || op->code == IR_TRUNCF || op->code == IR_FP_TO_FP);
    return converts ? ir_operand(op, 0) : NULL;
}

static const IrValue *unconverted(const IrValue *value) {
    return before_conversion(value) ? unconverted(before_conversion(value)) : value;
}

static bool is_narrow_float(const IrValue *value) {
    return element_is_float(element_of(value)) && ELEMENTS[element_of(value)].bits <= 16;
}

/* The loop's variable of 16 bits that the op adds to on each turn, or NULL. */
static const IrValue *narrow_accumulator_of(const IrOp *op, const IrValue *operand) {
    const IrValue *carried = unconverted(operand);
    const IrOp *loop = carried->definition ? NULL : carried->block->region->owner;
    if (!loop || !ir_has_trait(loop, IR_LOOP) || !is_narrow_float(carried))
        return NULL;
    EACH (next, ir_terminator(carried->block)->operands)
        if (is_narrow_float(*next) && unconverted(*next) == ir_result(op))
            return carried;
    return NULL;
}

static bool has_nonzero(Checker *checker, const IrValue *value) {
    const double *numbers = observer_numbers(&checker->base, value);
    for (uint32_t i = 0; i < value->type->count; i++)
        if (numbers[i] != 0)
            return true;
    return false;
}

static void report_accumulator(Checker *checker, const IrValue *sum, const char *help) {
    Diagnostic *finding = checker_start_warning(checker, "narrowing");
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message, "this sum is rounded to %s at every step",
                name_of(element_of(sum)));
    diagnostic_add_detail(finding, "help: %s", help);
    checker_finish_finding(checker, 0);
}

static void check_accumulator(Checker *checker, const IrOp *op) {
    if (op->code == IR_DOT && is_narrow_float(ir_result(op))) {
        report_accumulator(checker, ir_result(op),
                           "leave `out_dtype` at float32, and convert once at the end");
        return;
    }
    EACH (operand, op->operands) {
        const IrValue *carried = narrow_accumulator_of(op, *operand);
        if (carried && has_nonzero(checker, *operand))
            report_accumulator(checker, carried,
                               "keep the accumulator in float32, and convert it after the loop");
    }
}

static double roundoff_of(const IrValue *value) { return ELEMENTS[element_of(value)].unit_roundoff; }

/* The coarsest step in the chain of conversions that makes `value`, if both of the chain's ends are finer. */
static const IrValue *detour_of(const IrValue *value) {
    const IrValue *coarsest = value, *first = value;
    for (const IrValue *step = value; step; step = before_conversion(step)) {
        coarsest = roundoff_of(step) > roundoff_of(coarsest) ? step : coarsest;
        first = step;
    }
    return coarsest != value && roundoff_of(coarsest) > roundoff_of(first) ? coarsest : NULL;
}

static void check_detour(Checker *checker, const IrValue *stored) {
    const IrValue *detour = detour_of(stored);
    Diagnostic *finding = detour ? checker_start_warning(checker, "narrowing") : NULL;
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message,
                "the value passes through %s on its way into %s, which has more precision",
                name_of(element_of(detour)), name_of(element_of(stored)));
    diagnostic_add_detail(finding, "help: convert it straight to the tensor's type");
    if (!checker_shows_line(finding, detour->definition->location))
        diagnostic_add_note(finding, detour->definition->location, "narrows it");
    checker_finish_finding(checker, 0);
}

/* A float32 whose last bits are all 0, such as 0.5, most likely lost nothing on its way. */
static void check_rounded_argument(Checker *checker, const IrOp *op) {
    enum { LAST_BITS = 0xff };
    const IrValue *value = ir_operand(op, 0);
    while (value->definition && ir_family(value->definition) == IR_MOVE)
        value = ir_operand(value->definition, 0);
    const bool is_argument =
        !value->definition && value->block == ir_entry(&plan_function(checker->base.plan)->body);
    if (!is_argument || element_of(value) != ELEMENT_F32 || element_of(ir_result(op)) != ELEMENT_F64 ||
        !(event_lane(checker->base.event, ir_operand(op, 0), 0) & LAST_BITS))
        return;
    Diagnostic *finding = checker_start_warning(checker, "narrowing");
    if (!finding)
        return;
    const char *name = value->variable ? value->variable : value->spelling;
    text_append(finding->message, sizeof finding->message,
                "`%s` was rounded to float32 before it met float64 data", name);
    diagnostic_add_detail(
        finding, "help: Triton passes a Python float as float32; annotate it, as in `%s: tl.float64`", name);
    checker_finish_finding(checker, 0);
}

static bool loses_bits_as_tf32(Checker *checker, const IrValue *factor) {
    enum { DROPPED_BITS = 0x1fff };
    const int32_t *lanes = observer_lanes(&checker->base, factor);
    int32_t bits = 0;
    for (uint32_t i = 0; i < factor->type->count; i++)
        bits |= lanes[i];
    return bits & DROPPED_BITS;
}

static void check_tf32(Checker *checker, const IrOp *op) {
    if (plan_dot_precision(plan_settings(checker->base.plan), op) != IR_TF32 ||
        !(loses_bits_as_tf32(checker, ir_operand(op, 0)) || loses_bits_as_tf32(checker, ir_operand(op, 1))))
        return;
    Diagnostic *finding = checker_start_warning(checker, "narrowing");
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message, "this dot truncates its float32 operands to tf32");
    diagnostic_add_detail(
        finding, "each keeps 10 bits of its fraction and moves toward zero, so the errors do not cancel");
    diagnostic_add_detail(finding,
                          "help: pass input_precision=\"ieee\" or \"tf32x3\", or round the operands first");
    checker_finish_finding(checker, 0);
}

void check_precision(Checker *checker) {
    const Event *event = checker->base.event;
    const IrOp *op = event->op;
    if (event->kind == EVENT_ACCESS && event->site->data)
        check_detour(checker, event->site->data);
    else if (ir_family(op) == IR_ALONG_AXIS)
        check_narrow_sum(checker, op);
    else if (op->code == IR_EXTF)
        check_rounded_argument(checker, op);
    else if (op->code == IR_DOT)
        check_tf32(checker, op);
    if (op->code == IR_DOT || op->code == IR_ADDF || op->code == IR_SUBF)
        check_accumulator(checker, op);
}
