/* The judgement of one element of memory, once the reference has run. */
#include "tools/diff/bounds.h"

Element reference_judged_element(const Reference *reference, uint32_t buffer) {
    return reference->memories[buffer].element;
}
bool reference_judged_as_unsigned(const Reference *reference, uint32_t buffer) {
    return reference->memories[buffer].is_unsigned;
}

bool reference_find_write(const Reference *reference, uint32_t buffer, size_t byte, Write *write) {
    const Writers writers =
        write_log_find(&reference->writes, buffer, byte / reference->writes.buffers[buffer].unit, NULL);
    if (!writers.count)
        return reference->next_helper && reference_find_write(reference->next_helper, buffer, byte, write);
    *write = (Write){writers.last.site->op, .index = writers.index, .time = writers.last.time};
    grid_program(reference->base.launch->grid, writers.last.program, write->program);
    return true;
}

double reference_allowance_of(const Reference *reference, uint32_t buffer, size_t byte) {
    const Options *options = reference->options;
    const Memory *memory = &reference->memories[buffer];
    if (options->is_exact)
        return 0;
    if (options->has_tolerance)
        return options->atol +
               options->rtol *
                   size_of(number_at(memory, reference->base.launch->buffers[buffer].start + byte));
    const size_t place = byte >> log2_of(ELEMENTS[memory->element].bytes);
    double bound = memory->bounds ? memory->bounds[place] : 0;
    if (memory->is_unstable ||
        (memory->has_unknown_writes && !reference_find_write(reference, buffer, byte, &(Write){0})))
        bound = INFINITY;
    if (memory->narrowing)
        bound = fmin(bound, reference_sampled_allowance(
                                memory, place,
                                number_at(memory, reference->base.launch->buffers[buffer].start + byte)));
    return bound < 0x1p100 || memory->element == ELEMENT_F64 ? bound : INFINITY;
}

Judgement reference_judge_element(const Reference *reference, uint32_t buffer, size_t byte,
                                  const char *observed) {
    const double widest_rounding = 0x1p-8;
    const Memory *memory = &reference->memories[buffer];
    const char *expected = reference->base.launch->buffers[buffer].start + byte;
    const double wanted = number_at(memory, expected), seen = number_at(memory, observed + byte);
    const bool is_float = element_is_float(memory->element);
    if ((isnan(wanted) && isnan(seen)) ||
        (wanted == seen && memcmp(expected, observed + byte, ELEMENTS[memory->element].bytes) == 0))
        return JUDGED_EQUAL;
    const double allowance = reference_allowance_of(reference, buffer, byte),
                 distance = is_float ? fabs(seen - wanted) : MAX(fabs(seen - wanted), 1);
    if (reference->options->is_exact || !(distance <= allowance || !(allowance < INFINITY)))
        return JUDGED_WRONG;
    if (reference->options->has_tolerance || distance == 0)
        return JUDGED_CLOSE;
    const bool is_tie = memory->element < ELEMENT_F32 || !(allowance < INFINITY) ||
                        (distance > allowance / 2 && distance > widest_rounding * fabs(wanted));
    return is_tie ? JUDGED_UNSTABLE : JUDGED_CLOSE;
}
