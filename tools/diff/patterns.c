/* Where the wrong elements lie: in one row, in one program's tile, on the edge of tiles. */
#include "interp/varying.h"
#include "tools/diff/verdict.h"

#include <inttypes.h>

typedef struct {
    int64_t least, most;
} Extent;

typedef struct {
    uint64_t count, unwritten, untouched;
    bool is_outside; /* some are no elements of the tensor */
    Extent indices[MAX_VIEW_RANK], programs[3], places[IR_MAX_RANK];
    const IrOp *op;
    bool has_one_op;
} Occupancy;

static void widen(Extent *extent, int64_t value, bool is_first) {
    *extent =
        is_first ? (Extent){value, value} : (Extent){MIN(extent->least, value), MAX(extent->most, value)};
}

static const IrType *block_of(const IrOp *op) {
    return (op->code == IR_STORE || op->code == IR_ATOMIC_RMW ? ir_operand(op, 1) : LAST(op->operands))->type;
}

static void add_write(Occupancy *occupancy, const Write *write) {
    const bool is_first = !occupancy->op;
    occupancy->has_one_op = is_first || (occupancy->has_one_op && occupancy->op == write->op);
    occupancy->op = write->op;
    for (size_t axis = 0; axis < 3; axis++)
        widen(&occupancy->programs[axis], write->program[axis], is_first);
    const IrType *block = block_of(write->op);
    for (uint32_t axis = 0; axis < block->rank; axis++)
        widen(&occupancy->places[axis], varying_lane_of_index(varying_of_axis(block, axis), write->index),
              is_first);
}

static Occupancy find_occupancy(const Launch *launch, const Reference *reference, uint32_t buffer,
                                const char *observed, const Tensor *tensor, bool differs) {
    const size_t size = ELEMENTS[reference_judged_element(reference, buffer)].bytes;
    Occupancy occupancy = {.is_outside = !tensor};
    for (size_t byte = 0; byte < launch->buffers[buffer].bytes; byte += size) {
        const ElementVerdict verdict = reference_examine_element(reference, buffer, byte, observed);
        if (differs ? verdict.judgement != JUDGED_WRONG : !verdict.is_unjudged)
            continue;
        int64_t index[MAX_VIEW_RANK];
        occupancy.is_outside = occupancy.is_outside || !tensor_find(tensor, byte, index);
        for (uint32_t axis = 0; tensor && !occupancy.is_outside && axis < tensor->view.rank; axis++)
            widen(&occupancy.indices[axis], index[axis], !occupancy.count);
        Write write;
        if (reference_find_write(reference, buffer, byte, &write))
            add_write(&occupancy, &write);
        else
            occupancy.unwritten++;
        occupancy.untouched += memcmp(observed + byte, launch->buffer_info[buffer].before + byte, size) == 0;
        occupancy.count++;
    }
    return occupancy;
}

/* Such as "[3, 0:64]". Returns whether it leaves anything out. */
static bool append_slice(char *text, size_t size, const Extent *extents, const int64_t *shape,
                         uint32_t rank) {
    bool is_part = false;
    for (uint32_t axis = 0; axis < rank; axis++) {
        const Extent extent = extents[axis];
        const bool is_whole = extent.least == 0 && extent.most == shape[axis] - 1;
        text_append(text, size, axis ? ", " : "[");
        if (is_whole)
            text_append(text, size, ":");
        else if (extent.least == extent.most)
            text_append(text, size, "%" PRId64, extent.least);
        else
            text_append(text, size, "%" PRId64 ":%" PRId64, extent.least, extent.most + 1);
        is_part |= 4 * (extent.most - extent.least + 1) <= 3 * shape[axis];
    }
    text_append(text, size, "]");
    return is_part;
}

static void add_tiling(const Occupancy *occupancy, const Launch *launch, Diagnostic *report) {
    const Extent *programs = occupancy->programs;
    const bool is_shared = ir_has_trait(occupancy->op, IR_READS); /* only the last update is known */
    if (launch_programs(launch) > 1 && !is_shared && programs[0].least == programs[0].most &&
        programs[1].least == programs[1].most && programs[2].least == programs[2].most) {
        diagnostic_add_detail(report, "this one program wrote them all");
        return;
    }
    const IrType *block = block_of(occupancy->op);
    int64_t shape[IR_MAX_RANK];
    char slice[300] = "";
    bool is_edge = false;
    for (uint32_t axis = 0; axis < block->rank; axis++) {
        const Extent place = occupancy->places[axis];
        shape[axis] = block->shape[axis];
        is_edge |= shape[axis] > 2 && place.least == place.most &&
                   (place.least == 0 || place.least == shape[axis] - 1);
    }
    if (occupancy->has_one_op && append_slice(slice, sizeof slice, occupancy->places, shape, block->rank))
        diagnostic_add_detail(report, "all are at %s of the block that is stored%s", slice,
                              is_edge ? ", on its edge" : "");
}

void diff_add_pattern(const Results *results, const Launch *launch, const Reference *reference,
                      uint32_t buffer, Diagnostic *report) {
    Tensor tensor = {0};
    for (uint32_t i = launch->argument_count; i-- > 0;)
        if (launch->arguments[i].buffer == buffer)
            tensor = launch_tensor(launch, i);
    const Occupancy occupancy =
        find_occupancy(launch, reference, buffer, observed_in(launch, results, buffer),
                       tensor.name ? &tensor : NULL, results->verdicts[buffer].counts[JUDGED_WRONG]);
    char slice[300] = "";
    if (occupancy.count > 1 && !occupancy.is_outside &&
        append_slice(slice, sizeof slice, occupancy.indices, tensor.view.shape, tensor.view.rank))
        diagnostic_add_detail(report, "all lie within %s%s", tensor.name, slice);
    if (occupancy.count > 1 && !occupancy.unwritten)
        add_tiling(&occupancy, launch, report);
    if (occupancy.unwritten)
        diagnostic_add_detail(report, "the reference does not write %" PRIu64 " of them at all",
                              occupancy.unwritten);
    if (occupancy.untouched == occupancy.count)
        diagnostic_add_detail(report, "they still have their values from before the launch");
}
