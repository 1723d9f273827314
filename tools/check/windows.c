/* The rules of block pointers and descriptors. */
#include "tools/check/checker.h"

enum { TMA_ALIGNMENT = 16 }; /* the copy engine that serves descriptors works in units of so many bytes */

static const Window *window_of(const Checker *checker) {
    return event_window(checker->base.event, ir_operand(checker->base.event->op, 0));
}

/* A descriptor's offsets are the op's operands. Of a vector of rows, this is the first. */
static int64_t offset_along(const Checker *checker, uint32_t axis) {
    return event_lane(checker->base.event, ir_operand(checker->base.event->op, 1 + axis), 0);
}

static void check_alignment(Checker *checker, const IrType *type) {
    const Window *window = window_of(checker);
    const uint64_t size = ELEMENTS[type->element].bytes;
    uint64_t bytes = (uint64_t)window->base;
    const char *part = "base address";
    for (uint32_t axis = 0; bytes % TMA_ALIGNMENT == 0 && axis < type->rank; axis++) {
        const bool is_last = axis + 1 == type->rank;
        bytes = (uint64_t)(is_last ? offset_along(checker, axis) : window->strides[axis]) * size;
        part = is_last ? "last offset" : "stride";
    }
    Diagnostic *finding = bytes % TMA_ALIGNMENT ? checker_start_finding(checker, "out-of-bounds") : NULL;
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message, "misaligned access through a descriptor");
    diagnostic_add_detail(finding, "its %s is %u bytes past a multiple of %d", part,
                          (unsigned)(bytes % TMA_ALIGNMENT), TMA_ALIGNMENT);
    checker_finish_finding(checker, 0);
}

static void check_corner(Checker *checker, const IrType *type) {
    for (uint32_t axis = 0; axis < type->rank; axis++) {
        Diagnostic *finding =
            offset_along(checker, axis) < 0 ? checker_start_finding(checker, "out-of-bounds") : NULL;
        if (!finding)
            continue;
        text_append(finding->message, sizeof finding->message,
                    "a store through a descriptor starts at a negative index, which CUDA forbids");
        diagnostic_add_detail(finding,
                              "its offset along axis %u is %lld; only loads may start before the tensor",
                              axis, (long long)offset_along(checker, axis));
        checker_finish_finding(checker, 0);
    }
}

/* The first active lane whose index along `axis` is outside the shape, or -1. */
static int64_t first_beyond(const IrType *block, const int32_t *mask, uint32_t axis, int64_t offset,
                            int64_t length) {
    const VaryingBits bits = varying_of_axis(block, axis);
    if (offset >= 0 && length >= 0 && offset <= length - block->shape[axis])
        return -1;
    for (uint32_t i = 0; i < block->count; i++)
        if ((!mask || mask[i]) &&
            (uint64_t)offset + varying_lane_of_index(bits, i) >= (uint64_t)MAX(length, 0))
            return i;
    return -1;
}

/* Rows that are padded just to suit the descriptor have nothing of value there. Returns whether it spills. */
static bool check_spill(Checker *checker, const IrType *type, const int32_t *mask) {
    const Window *window = window_of(checker);
    const uint32_t last = type->rank - 1;
    const int64_t unit = TMA_ALIGNMENT / ELEMENTS[type->element].bytes, width = window->shape[last];
    const int64_t lane =
        width % unit ? first_beyond(type, mask, last, offset_along(checker, last), width) : -1;
    if (lane < 0)
        return false;
    const int64_t end = width - width % unit + unit;
    const bool hits_padding = last && window->strides[last - 1] == end;
    Diagnostic *finding =
        (hits_padding ? checker_start_warning : checker_start_finding)(checker, "out-of-bounds");
    if (!finding)
        return true;
    text_append(finding->message, sizeof finding->message,
                "a store through a descriptor spills past the end of its rows");
    diagnostic_add_detail(finding,
                          "rows have %lld elements, but a GPU clips them only at a multiple of %d bytes, so "
                          "it also writes columns %lld to %lld",
                          (long long)width, TMA_ALIGNMENT, (long long)width, (long long)end - 1);
    diagnostic_add_detail(finding, hits_padding ? "those are the padding between rows"
                                                : "help: pad the rows, or use tl.store with a mask");
    checker_finish_finding(checker, (uint32_t)lane);
    return true;
}

bool check_descriptor(Checker *checker, const int32_t *mask) {
    const IrOp *op = checker->base.event->op;
    const IrType *type = ir_operand(op, 0)->type;
    if (!plan_settings(checker->base.plan)->target->has_tma)
        return false;
    check_alignment(checker, type);
    if (ir_has_trait(op, IR_WRITES) && op->code != IR_DESCRIPTOR_SCATTER)
        check_corner(checker, type);
    return op->code == IR_DESCRIPTOR_STORE && check_spill(checker, type, mask);
}

static void report_past_shape(Checker *checker, uint32_t axis, uint32_t lane, bool is_error) {
    const Event *event = checker->base.event;
    const Window *window = window_of(checker);
    Diagnostic *finding =
        (is_error ? checker_start_finding : checker_start_warning)(checker, "out-of-bounds");
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message, "%s passes the shape of its block pointer",
                event->site->data ? "a store" : "a load");
    checker_append_lane_name(finding->detail, sizeof finding->detail, event->site->block, lane);
    const uint64_t index = (uint64_t)window->offsets[axis] +
                           varying_lane_of_index(varying_of_axis(event->site->block, axis), lane);
    text_append(finding->detail, sizeof finding->detail,
                " has index %lld of %lld along axis %u, which `boundary_check` leaves out", (long long)index,
                (long long)window->shape[axis], axis);
    checker_finish_finding(checker, lane);
}

static void taint_past_shape(Checker *checker, uint32_t axis, const int32_t *mask) {
    const IrValue *result = ir_result(checker->base.event->op);
    const Window *window = window_of(checker);
    const VaryingBits bits = varying_of_axis(result->type, axis);
    Source *source;
    const Taint taint = taint_new(checker, CAUSE_PAST_SHAPE, &source);
    Taint *out = taint_open(checker, result);
    for (uint32_t i = result->type->count; i-- > 0;) {
        const uint64_t index = (uint64_t)window->offsets[axis] + varying_lane_of_index(bits, i);
        if ((mask && !mask[i]) || index < (uint64_t)MAX(window->shape[axis], 0) ||
            out[i] & taint_of_kind(TAINT_UNDEFINED))
            continue;
        out[i] |= taint;
        source_quote(source, i, axis, (int64_t)index, window->shape[axis]);
    }
}

/* A block that starts within the shape lacks a check. One that is wholly beyond it may only have a careless
 * shape, which the compiler does not use. */
void check_block_pointer(Checker *checker, const int32_t *mask) {
    const Event *event = checker->base.event;
    const Window *window = window_of(checker);
    const IrType *block = event->site->block;
    for (uint32_t axis = 0; axis < block->rank; axis++) {
        const int64_t offset = window->offsets[axis],
                      lane = first_beyond(block, mask, axis, offset, window->shape[axis]);
        const bool straddles = offset < window->shape[axis] && offset > -(int64_t)block->shape[axis];
        if (lane >= 0 && straddles && !event->site->data)
            taint_past_shape(checker, axis, mask);
        else if (lane >= 0)
            report_past_shape(checker, axis, (uint32_t)lane, straddles);
    }
}
