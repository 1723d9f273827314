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

static void describe_by_argument(const Frame *frame, const Access *access, const Strays *strays,
                                 uint64_t address, Diagnostic *report) {
    const Launch *launch = frame->run->launch;
    const Argument *argument = &launch->arguments[access->origin];
    const Buffer *buffer = &launch->buffers[argument->buffer];
    const char *name = argument_name(frame->run->plan->kernel, (uint32_t)access->origin);
    const unsigned bytes = access->element_bytes;
    const uint64_t base = (uint64_t)argument->lane, start = (uintptr_t)buffer->start;
    const int64_t index = elements_between(base, address, bytes),
                  first = -elements_between(start, base, bytes);
    const int64_t end = elements_between(base, start + buffer->bytes, bytes);
    const bool is_before = index < first;
    uint64_t excess = is_before ? (uint64_t)first - (uint64_t)index : (uint64_t)index - (uint64_t)end + 1;
    if (!is_before && strays->range.low >= start)
        excess = (uint64_t)elements_between(base, strays->range.high, bytes) - (uint64_t)end + 1;
    append_text(report->message, sizeof report->message, " `%s`", name);
    if (strays->is_read_only)
        append_text(report->message, sizeof report->message, ", which is read-only");
    else
        append_text(report->message, sizeof report->message, " runs %" PRIu64 " element%s %s", excess,
                    excess == 1 ? "" : "s", is_before ? "before its start" : "past its end");
    append_text(report->detail, sizeof report->detail, " %s[%" PRId64 "]; ", name, index);
    if (first == 0)
        append_text(report->detail, sizeof report->detail, "`%s` is %s[%" PRId64 "]", name,
                    ELEMENTS[access->element].user_name, end);
    else
        append_text(report->detail, sizeof report->detail,
                    "its storage spans %s[%" PRId64 "] to %s[%" PRId64 "]", name, first, name, end - 1);
}

void describe_strays(const Frame *frame, const Access *access, const Strays *strays, uint64_t address,
                     Diagnostic *report) {
    const IrOp *op = access->site->op;
    const IrType *block = access->site->block;
    diagnose(report, access->writes ? SEVERITY_FAULT : SEVERITY_WARNING,
             strays->is_read_only ? "read-only" : "out-of-bounds", op->location, "%s", action_of(op));
    append_text(report->detail, sizeof report->detail, block->rank ? "lane " : "it");
    append_block_index(report->detail, sizeof report->detail, block,
                       index_of_lane(access->layout, strays->first_lane));
    append_text(report->detail, sizeof report->detail, access->writes ? " writes" : " reads");
    if (access->origin >= 0) {
        describe_by_argument(frame, access, strays, address, report);
    } else {
        append_text(report->message, sizeof report->message, " memory that %s",
                    strays->is_read_only ? "is read-only" : "belongs to no tensor of this launch");
        append_text(report->detail, sizeof report->detail, " address 0x%" PRIx64, address);
    }
    name_program(frame, report);
    if (!access->writes && !access->is_observed)
        diagnostic_add_detail(report, "such lanes read as zero here; on a GPU they read other data or crash");
}

Strays find_strays(const Frame *frame, const Access *access, const uint64_t *addresses, int32_t *mask) {
    Strays strays = {.range = {UINT64_MAX, 0}};
    const Buffer *buffer = NULL;
    for (uint32_t lane = 0; lane < access->lanes; lane++) {
        const AddressRange one = {addresses[lane], addresses[lane]};
        if (!mask[lane])
            continue;
        if (!buffer || !buffer_holds(buffer, one, access->element_bytes))
            buffer = find_buffer(frame->run->launch, access, one);
        if (buffer && !(access->writes && buffer->is_read_only))
            continue;
        mask[lane] = 0;
        strays.range = (AddressRange){MIN(strays.range.low, one.low), MAX(strays.range.high, one.high)};
        if (strays.count++ == 0) {
            strays.first_lane = lane;
            strays.is_read_only = buffer != NULL;
        }
    }
    return strays;
}
