/* Packs the blocks of the current event: the value of a variable, or the lanes of an access. */
#include "tools/trace/trace.h"

typedef enum { LANE_ACTIVE, LANE_MASKED, LANE_STRAY } LaneState;

/* Addresses differ from run to run, so the page gets each as bytes from the first element of a tensor. */
static const int64_t *offsets_of(Tracer *tracer, const uint64_t *addresses, uint32_t count, int tensor) {
    const Tensor *owner = tensor == NO_TENSOR ? NULL : &tracer->tensors.items[tensor].tensor;
    const uint64_t start =
        owner ? (uintptr_t)tracer->base.launch->buffers[owner->buffer].start + owner->offset : 0;
    int64_t *offsets = observer_scratch(&tracer->base, count);
    for (uint32_t i = 0; i < count; i++)
        offsets[i] = (int64_t)(addresses[i] - start);
    return offsets;
}

/* A block pointer is shown by its offsets, and a descriptor by the shape of its tensor. */
static json_t *pack_window(Tracer *tracer, const IrValue *value) {
    if (varying_lanes(event_value(tracer->base.event, value).varying) * sizeof(int64_t) < sizeof(Window))
        return NULL; /* control flow never set it */
    const Window *window = event_window(tracer->base.event, value);
    const int64_t *numbers = value->type->kind == IR_DESCRIPTOR ? window->shape : window->offsets;
    return heap_add(tracer->heap, numbers, value->type->rank);
}

json_t *tracer_pack_value(Tracer *tracer, const TracedVariable *variable) {
    const IrType *type = variable->value->type;
    const json_int_t number = variable->number;
    if (type->kind != IR_BLOCK)
        return json_pack("[Io*]", number, pack_window(tracer, variable->value));
    const void *lanes = observer_lanes(&tracer->base, variable->value);
    if (type->pointee) {
        const int tensor = tracer_find_tensor(tracer, variable->provenance, *(const uint64_t *)lanes,
                                              type->pointee->element);
        return json_pack("[Ioi]", number,
                         heap_add(tracer->heap, offsets_of(tracer, lanes, type->count, tensor), type->count),
                         tensor);
    }
    if (lane_bytes(type->element) == sizeof(int32_t)) {
        int64_t *wide = observer_scratch(&tracer->base, type->count);
        for (uint32_t i = 0; i < type->count; i++)
            wide[i] = ((const int32_t *)lanes)[i];
        lanes = wide;
    }
    return json_pack("[Io]", number, heap_add(tracer->heap, lanes, type->count));
}

static void mark_active(void *states, MemoryRun run) {
    for (uint32_t i = run.index; i < run.index + run.count; i++)
        ((int64_t *)states)[i] = LANE_ACTIVE;
}

/* NULL if every lane is active. */
static json_t *pack_states(Tracer *tracer, const int32_t *mask) {
    const Event *event = tracer->base.event;
    const uint32_t count = event->site->block->count;
    if (!mask && !event->fault)
        return NULL;
    int64_t *states = observer_scratch(&tracer->base, count);
    for (uint32_t i = 0; i < count; i++)
        states[i] = mask && !mask[i] ? LANE_MASKED : LANE_STRAY;
    event_each_run(event, mark_active, states);
    return heap_add(tracer->heap, states, count);
}

json_t *tracer_pack_access(Tracer *tracer) {
    const Event *event = tracer->base.event;
    const AccessSite *site = event->site;
    const uint32_t count = site->block->count;
    const int32_t *mask = observer_mask(&tracer->base);
    json_t *states = pack_states(tracer, mask);
    uint32_t first = 0;
    while (mask && first + 1 < count && !mask[first])
        first++;
    const uint64_t *addresses = observer_addresses(&tracer->base);
    const int tensor = tracer_find_tensor(tracer, site->provenance, addresses[first], site->block->element);
    const int64_t *offsets = offsets_of(tracer, addresses, count, tensor);
    if (states && tensor != NO_TENSOR) {
        int64_t reach = tracer->tensors.items[tensor].reach;
        for (uint32_t i = 0; i < count; i++)
            reach = MAX(reach, offsets[i]);
        tracer->tensors.items[tensor].reach = reach;
    }
    return json_pack("{sI si so so*}", "site", (json_int_t)site->number, "tensor", tensor, "offsets",
                     heap_add(tracer->heap, offsets, count), "states", states);
}
