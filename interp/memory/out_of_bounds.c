/* Lanes that leave their buffer, and what to tell the user about them. */
#include "interp/memory/access.h"

#include <inttypes.h>

static const char *action_of(const IrOp *op) {
    return !ir_has_trait(op, IR_WRITES) ? "load from"
           : ir_has_trait(op, IR_READS) ? "atomic update of"
                                        : "store to";
}

static int64_t elements_between(uint64_t from, uint64_t to, unsigned bytes) {
    int64_t distance = (int64_t)(to - from);
    return distance / bytes - (distance % bytes < 0);
}

static void describe_by_argument(const Frame *frame, const Access *access, const OutOfBounds *outside,
                                 uint64_t address, Diagnostic *report) {
    const LaunchParams *params = frame->run->params;
    const Argument *argument = &params->arguments[access->provenance];
    const Buffer *buffer = &params->buffers[argument->buffer];
    const char *name = ir_argument_name(frame->run->plan->kernel, (uint32_t)access->provenance);
    const unsigned bytes = access->element_bytes;
    const uint64_t base = (uint64_t)argument->lane, start = (uintptr_t)buffer->start;
    const int64_t index = elements_between(base, address, bytes),
                  first = -elements_between(start, base, bytes);
    const int64_t end = elements_between(base, start + buffer->bytes, bytes);
    const bool is_before = index < first;
    uint64_t excess = is_before ? (uint64_t)first - (uint64_t)index : (uint64_t)index - (uint64_t)end + 1;
    if (!is_before && outside->range.low >= start)
        excess = (uint64_t)elements_between(base, outside->range.high, bytes) - (uint64_t)end + 1;
    text_append(report->message, sizeof report->message, " `%s`", name);
    if (outside->is_read_only)
        text_append(report->message, sizeof report->message, ", which is read-only");
    else
        text_append(report->message, sizeof report->message, " runs %" PRIu64 " element%s %s", excess,
                    excess == 1 ? "" : "s", is_before ? "before its start" : "past its end");
    text_append(report->detail, sizeof report->detail, " %s[%" PRId64 "]; ", name, index);
    if (first == 0)
        text_append(report->detail, sizeof report->detail, "`%s` is %s[%" PRId64 "]", name,
                    ELEMENTS[access->element].user_name, end);
    else
        text_append(report->detail, sizeof report->detail,
                    "its storage spans %s[%" PRId64 "] to %s[%" PRId64 "]", name, first, name, end - 1);
}

void access_describe_out_of_bounds(const Frame *frame, const Access *access, const OutOfBounds *outside,
                                   uint64_t address, Diagnostic *report) {
    const IrOp *op = access->site->op;
    const IrType *block = access->site->block;
    diagnostic_set(report, access->writes ? SEVERITY_FAULT : SEVERITY_WARNING,
                   outside->is_read_only ? "read-only" : "out-of-bounds", op->location, "%s", action_of(op));
    text_append(report->detail, sizeof report->detail, block->rank ? "lane " : "it");
    varying_append_index(report->detail, sizeof report->detail, block,
                         varying_index_of_lane(access->varying, outside->first_lane));
    text_append(report->detail, sizeof report->detail, access->writes ? " writes" : " reads");
    if (access->provenance >= 0) {
        describe_by_argument(frame, access, outside, address, report);
    } else {
        text_append(report->message, sizeof report->message, " memory that %s",
                    outside->is_read_only ? "is read-only" : "belongs to no tensor of this launch");
        text_append(report->detail, sizeof report->detail, " address 0x%" PRIx64, address);
    }
    frame_name_program(frame, report);
    if (!access->writes && !access->is_observed)
        diagnostic_add_detail(report, "such lanes read as zero here; on a GPU they read other data or crash");
}

OutOfBounds access_find_out_of_bounds(const Frame *frame, const Access *access, const uint64_t *addresses,
                                      int32_t *mask) {
    OutOfBounds outside = {.range = {UINT64_MAX, 0}};
    const Buffer *buffer = NULL;
    for (uint32_t lane = 0; lane < access->lanes; lane++) {
        const AddressRange one = {addresses[lane], addresses[lane]};
        if (!mask[lane])
            continue;
        if (!buffer || !buffer_holds(buffer, one, access->element_bytes))
            buffer = access_find_buffer(frame->run->params, access, one);
        if (buffer && !(access->writes && buffer->is_read_only))
            continue;
        mask[lane] = 0;
        outside.range = (AddressRange){MIN(outside.range.low, one.low), MAX(outside.range.high, one.high)};
        if (outside.count++ == 0) {
            outside.first_lane = lane;
            outside.is_read_only = buffer != NULL;
        }
    }
    return outside;
}
