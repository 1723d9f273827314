/* The judgement of one element of memory, once the reference has run. */
#include "tools/diff/bounds.h"

#include <float.h>

Element reference_judged_element(const Reference *reference, uint32_t buffer) {
    return reference->memories[buffer].element;
}
bool reference_judged_as_unsigned(const Reference *reference, uint32_t buffer) {
    return reference->memories[buffer].is_unsigned;
}

/* Each thread has a log of its own. One thread alone would run the highest program last. */
bool reference_find_write(const Reference *reference, uint32_t buffer, size_t byte, Write *write) {
    Writers latest = {0};
    for (const Reference *own = reference; own; own = own->next_helper) {
        const Writers writers =
            write_log_find(&own->writes, buffer, byte / own->writes.buffers[buffer].unit, NULL);
        if (writers.count && (!latest.count || writers.last.program > latest.last.program))
            latest = writers;
    }
    if (!latest.count)
        return false;
    *write = (Write){latest.last.site->op, .index = latest.index, .time = latest.last.time};
    grid_program(reference->base.launch->grid, latest.last.program, write->program);
    return true;
}

static size_t place_of(const Memory *memory, size_t byte) {
    return byte >> log2_of(ELEMENTS[memory->element].bytes);
}

static double expected_at(const Reference *reference, uint32_t buffer, size_t byte) {
    return number_at(&reference->memories[buffer], reference->base.launch->buffers[buffer].start + byte);
}

double diff_distance_at(const Reference *reference, uint32_t buffer, const char *a, const char *b) {
    const Memory *memory = &reference->memories[buffer];
    return distance_between(number_at(memory, a), number_at(memory, b));
}

double reference_worst_case(const Reference *reference, uint32_t buffer, size_t byte) {
    /* Dots work out their bounds in float32, where an infinite one becomes merely huge. */
    const double huge = 0x1p100;
    const Memory *memory = &reference->memories[buffer];
    if (memory->is_unstable ||
        (memory->has_unknown_writes && !reference_find_write(reference, buffer, byte, &(Write){0})))
        return INFINITY;
    const double bound = memory->bounds ? infinite_if_nan(memory->bounds[place_of(memory, byte)]) : 0;
    return bound < huge || memory->element == ELEMENT_F64 ? bound : INFINITY;
}

/* Two steps of a narrow type, and 128 of a wide one, in which sums are made. */
double reference_usual_error(const Memory *memory, double expected) {
    const double units = memory->element < ELEMENT_F32 ? 4 : 256;
    return units * unit_roundoff(memory->element) * MAX(memory->typical_size, size_of(expected));
}

static double two_steps(Element element, double value) {
    return element_is_float(element)
               ? 4 * unit_roundoff(element) * size_of(value) + MAX(least_gap(element), FLT_MIN)
               : 1;
}

/* In a narrow type, too many elements that are one step off are the only sign of many a bug. Samples whose
 * errors stopped early say nothing about the last ones. */
double reference_own_allowance(const Reference *reference, const Memory *memory, size_t place,
                               double expected) {
    const double slack = memory->element < ELEMENT_F32 ? FLT_MIN : two_steps(memory->element, expected);
    return memory->sampled[place] + (reference->has_calmed ? reference_usual_error(memory, expected) : slack);
}

/* What rare ties did to any element, they may do to this one. */
static double tensor_allowance(const Reference *reference, const Memory *memory, size_t place,
                               double expected) {
    return MAX(reference_own_allowance(reference, memory, place, expected),
               memory->sampled[place] + two_steps(memory->element, expected)) +
           2 * memory->widest_reach;
}

double reference_allowance_of(const Reference *reference, uint32_t buffer, size_t byte) {
    const Options *options = reference->options;
    const Memory *memory = &reference->memories[buffer];
    if (options->is_exact)
        return 0;
    if (options->has_tolerance)
        return options->atol + options->rtol * size_of(expected_at(reference, buffer, byte));
    const double worst = reference_worst_case(reference, buffer, byte);
    if (!memory->narrowing)
        return worst;
    const size_t place = place_of(memory, byte);
    const double expected = expected_at(reference, buffer, byte);
    return fmin(worst, memory->narrowing == NARROWED_BY_ELEMENT
                           ? reference_own_allowance(reference, memory, place, expected)
                           : tensor_allowance(reference, memory, place, expected));
}

/* Rounding noise can be as large as a result that cancels to nothing, and its worst case is then not much
 * more. But where errors have grown, or a tie has sent the kernel another way, such an allowance would pass
 * anything. */
static bool is_scattered(const Reference *reference, uint32_t buffer, size_t byte, double distance,
                         double allowance) {
    const double growth = 0x1p20, share_of_size = 0.25;
    const Memory *memory = &reference->memories[buffer];
    if (!memory->narrowing)
        return false;
    const double expected = expected_at(reference, buffer, byte),
                 own = reference_own_allowance(reference, memory, place_of(memory, byte), expected),
                 needed = distance <= own ? own : allowance;
    return needed > share_of_size * MAX(memory->typical_size, size_of(expected)) &&
           reference_worst_case(reference, buffer, byte) > growth * needed;
}

ElementVerdict reference_examine_element(const Reference *reference, uint32_t buffer, size_t byte,
                                         const char *observed) {
    const Memory *memory = &reference->memories[buffer];
    const char *expected = reference->base.launch->buffers[buffer].start + byte;
    const double wanted = number_at(memory, expected), seen = number_at(memory, observed + byte);
    if ((isnan(wanted) && isnan(seen)) ||
        (wanted == seen && memcmp(expected, observed + byte, ELEMENTS[memory->element].bytes) == 0))
        return (ElementVerdict){JUDGED_EQUAL};
    /* Large integers that differ may be one double. */
    const double distance = MAX(distance_between(seen, wanted), element_is_float(memory->element) ? 0 : 1),
                 allowance = reference_allowance_of(reference, buffer, byte);
    ElementVerdict verdict = {JUDGED_CLOSE, distance, allowance};
    if (reference->options->is_exact || distance > allowance)
        verdict.judgement = JUDGED_WRONG;
    if (verdict.judgement == JUDGED_WRONG || reference->options->has_tolerance || distance == 0)
        return verdict;
    /* No rounding is coarser than bfloat16's, so a jump that is, and that takes most of the allowance, is a
     * tie's. */
    const bool has_jumped = distance > allowance / 2 && distance > unit_roundoff(ELEMENT_BF16) * fabs(wanted);
    verdict.is_unusual = distance > reference_usual_error(memory, wanted);
    verdict.is_unjudged = verdict.is_unusual && (allowance == INFINITY ||
                                                 is_scattered(reference, buffer, byte, distance, allowance));
    verdict.is_stray_nan =
        distance == INFINITY && !(memory->narrowing && memory->sampled[place_of(memory, byte)] == INFINITY);
    if (memory->element < ELEMENT_F32 || allowance == INFINITY || has_jumped || verdict.is_unjudged)
        verdict.judgement = JUDGED_UNSTABLE;
    return verdict;
}

static const char *freedom_of(const IrOp *op) {
    if (ir_has_trait(op, IR_WRITES))
        return "has lanes that go to one place, in any order";
    return ir_family(op) == IR_MOVE ? "may put its elements in any order" : "has no bound for these operands";
}

void reference_explain_unjudged(const Reference *reference, uint32_t buffer, size_t byte,
                                Diagnostic *report) {
    const Memory *memory = &reference->memories[buffer];
    const IrOp *op = reference->unbounded_op;
    if (memory->depends_on_order) {
        diagnostic_add_detail(report, "they depend on the order in which programs reach an atomic");
    } else if (!memory->narrowing) {
        diagnostic_add_detail(
            report, "they have no bound, and with a GPU's rounding errors the kernel faults or does not end");
    } else if (op && memory->sampled[place_of(memory, byte)] == INFINITY) {
        diagnostic_add_detail(report, "they depend on a result that a GPU is free to choose");
        diagnostic_add_note(report, op->location, "this `%s` %s", ir_name(op), freedom_of(op));
    } else {
        diagnostic_add_detail(
            report, "rounding alone changes them by as much as their size, through a tie or by growing");
    }
}
