/* Loads of memory that was allocated without values, which is known by the pattern that fills it. */
#include "tools/check/checker.h"

#include <math.h>

/* A copy may have shifted the filler by whole elements. Only in floats is that still no likely value. */
static bool is_filler(const Buffer *buffer, size_t start, size_t size, Element element) {
    const uint64_t filler[] = {UNWRITTEN_BITS, UNWRITTEN_BITS};
    const size_t own = ELEMENTS[element].bytes, step = element_is_float(element) && own > 1 ? own : 8;
    for (size_t shift = 0; shift < 8 && start + size <= buffer->bytes; shift += step)
        if (memcmp(buffer->start + start, (const char *)filler + (start + shift) % 8, size) == 0)
            return true;
    return false;
}

static inline bool is_part_of_filler(const Buffer *buffer, size_t index) {
    uint16_t part;
    memcpy(&part, buffer->start + 2 * index, sizeof part);
    return (part == (uint16_t)UNWRITTEN_BITS) | (part == (uint16_t)(UNWRITTEN_BITS >> 16)) |
           (part == (uint16_t)(UNWRITTEN_BITS >> 32)) | (part == (uint16_t)(UNWRITTEN_BITS >> 48));
}

/* Whether the buffer has a NaN that neither arithmetic nor the filler would have put there. */
static bool has_odd_nans(const Buffer *buffer, Element element) {
    const uint16_t infinity = (uint16_t)lane_to_bits(element, lane_from_double(element, INFINITY)),
                   quiet = infinity | (infinity & -infinity) >> 1;
    for (size_t i = 0; i < buffer->bytes / 2; i++) {
        const uint16_t size = (uint16_t)tensor_load(buffer->start + 2 * i, ELEMENT_I16) & INT16_MAX;
        if (size > infinity && size != quiet && size != INT16_MAX && !is_part_of_filler(buffer, i))
            return true;
    }
    return false;
}

static bool holds_any_bits(Checker *checker, uint32_t buffer, Element element) {
    if (!checker->holds_any_bits[buffer])
        checker->holds_any_bits[buffer] =
            has_odd_nans(&checker->base.launch->buffers[buffer], element) ? 1 : -1;
    return checker->holds_any_bits[buffer] > 0;
}

static bool is_in_stretch(const Buffer *buffer, size_t byte, size_t stretch, Element element) {
    const size_t size = ELEMENTS[element].bytes;
    for (size_t back = 0; back + size <= stretch && back <= byte; back += size)
        if (is_filler(buffer, byte - back, stretch, element))
            return true;
    return false;
}

/* A short element could be a piece of the filler by chance, so it must lie in a longer stretch of it. A
 * 16-bit float is a rare NaN then, which is telling unless the tensor holds all sorts of bits. */
bool checker_is_unwritten(Checker *checker, uint32_t number, size_t byte, Element element) {
    const Buffer *buffer = &checker->base.launch->buffers[number];
    const bool is_fresh = checker->base.launch->buffer_info[number].is_fresh;
    const size_t size = ELEMENTS[element].bytes,
                 stretch = is_fresh ? MIN(sizeof(uint32_t), buffer->bytes) : sizeof(uint32_t);
    if (is_in_stretch(buffer, byte, MAX(size, stretch), element))
        return true;
    return is_fresh && size == 2 && element_is_float(element) && is_filler(buffer, byte, size, element) &&
           !holds_any_bits(checker, number, element);
}

/* A quick look at the 16-bit parts that the bytes lie in, and at their neighbours. */
static bool may_hold_filler(const Buffer *buffer, size_t byte, size_t size) {
    const size_t first = (byte - MIN(byte, 1U)) / 2, end = MIN(byte + size + 2, buffer->bytes) / 2;
    uint16_t found = buffer->bytes < 2;
    for (size_t i = first; i < end; i++)
        found |= is_part_of_filler(buffer, i);
    return found;
}

/* PyTorch copies the filler like other data, but searching all that is loaded would double the time. So in
 * a large tensor that was not itself allocated empty, it must show at an end of the run. A pack's runs may
 * end elsewhere. */
static bool is_worth_searching(Checker *checker, uint32_t number, size_t start, size_t bytes) {
    enum { SMALL_BUFFER_BYTES = 64 << 10 };
    const Launch *launch = checker->base.launch;
    const Buffer *buffer = &launch->buffers[number];
    /* Every program may load all of a small one, such as a bias, so it is first searched whole. */
    if (buffer->bytes <= SMALL_BUFFER_BYTES && !checker->small_has_filler[number])
        checker->small_has_filler[number] = may_hold_filler(buffer, 0, buffer->bytes) ? 1 : -1;
    if (checker->small_has_filler[number] < 0)
        return false;
    if (launch->buffer_info[number].is_fresh || buffer->bytes <= SMALL_BUFFER_BYTES || bytes < 2 ||
        checker->is_packed)
        return may_hold_filler(buffer, start, bytes);
    return is_part_of_filler(buffer, start / 2) ||
           is_part_of_filler(buffer, MIN(start + bytes, buffer->bytes) / 2 - 1);
}

static void report_update(Checker *checker, uint32_t buffer, size_t byte, uint32_t index) {
    Diagnostic *finding = checker_start_finding(checker, "uninitialized");
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message, "an atomic updates ");
    tensor_append_element_name(finding->message, sizeof finding->message, checker->base.launch, buffer, byte,
                               checker->base.event->site->provenance);
    text_append(finding->message, sizeof finding->message, ", which nothing has written");
    diagnostic_add_detail(finding, "it was allocated without values; allocate it with zeros");
    checker_finish_finding(checker, index);
}

static void find_unwritten(void *context, MemoryRun run) {
    Checker *checker = context;
    const Event *event = checker->base.event;
    const uint32_t number =
        launch_buffer_of_address(checker->base.launch, event->site->provenance, run.address);
    const Buffer *buffer = &checker->base.launch->buffers[number];
    const Element element = event->site->block->element;
    const size_t size = ELEMENTS[element].bytes, start = run.address - (uintptr_t)buffer->start;
    const int provenance = event->site->provenance;
    const bool is_fresh = checker->base.launch->buffer_info[number].is_fresh;
    /* No byte of the filler is a bool. */
    const bool holds_bools =
        is_fresh && provenance >= 0 && checker->tensors[provenance].element == ELEMENT_I1;
    if (!holds_bools && !is_worth_searching(checker, number, start, run.count * size))
        return;
    if (checker->is_packed && !holds_bools &&
        run.count > LANE_GROUP) { /* mostly one element has caught its eye */
        const uint32_t half = run.count / 2;
        find_unwritten(checker, (MemoryRun){run.address, run.index, half});
        find_unwritten(checker, (MemoryRun){run.address + half * size, run.index + half, run.count - half});
        return;
    }
    Taint taint = 0;
    Source *source = NULL;
    uint32_t first = UINT32_MAX;
    for (uint32_t i = 0; i < run.count && start + (i + 1) * size <= buffer->bytes; i++) {
        if (holds_bools ? !is_filler(buffer, start + i * size, size, element)
                        : !checker_is_unwritten(checker, number, start + i * size, element))
            continue;
        if (ir_has_trait(event->op, IR_WRITES) && !same_text(ir_text(event->op, "kind"), "exch")) {
            report_update(checker, number, start + i * size, run.index + i);
            return;
        }
        taint = source ? taint : taint_new(checker, CAUSE_NEVER_WRITTEN, &source);
        source_quote(source, run.index + i, number, (int64_t)(start + i * size), provenance);
        source->usual_lane = first = MIN(first, run.index + i);
        taint_open(checker, ir_result(event->op))[run.index + i] = taint;
    }
}

void taint_unwritten(Checker *checker) {
    if (!checker->screen || !screen_sees_filler_in_result(checker->base.event->op))
        event_each_run(checker->base.event, find_unwritten, checker);
}
