/* Wide numbers through memory. */
#include "cpu/formats.h"
#include "tools/explain/wide.h"

#include "session/tensor.h"

typedef struct {
    Wide *wide;
    const AccessSite *site;
    double *loaded;     /* or NULL */
    const double *data; /* likewise, unless it is known what the access leaves in memory */
} WideVisit;

static bool is_wide(double number) { return bits_of_double(number) != REPLAY_NOT_WIDE; }

/* What is written as another type, or by an atomic that is no sum, is only in the buffer. */
static void forget_run(const Replayer *replay, ReplayPlace place, MemoryRun run) {
    const ReplayArrays *arrays = &replay->arrays[place.buffer];
    const Buffer *buffer = &replay->base.launch->buffers[place.buffer];
    const size_t size = ELEMENTS[arrays->element].bytes,
                 end = run.address - (uintptr_t)buffer->start +
                       (size_t)run.count * ELEMENTS[replay->base.event->site->block->element].bytes;
    for (size_t i = place.first; arrays->wide && i * size < end && i < buffer->bytes / size; i++)
        arrays->wide[i] = double_of_bits(REPLAY_NOT_WIDE);
}

static double add_atomically(Wide *wide, const AccessSite *site, double old, double term) {
    const Element element = site->block->element;
    double sum = old + term;
    sum += site->op->results.count
               ? wide_note_error(wide, ir_result(site->op),
                                 lane_to_double(element, lane_from_double(element, sum)), sum)
               : 0;
    wide_disturb(wide, &sum, 1, element, 0);
    return sum;
}

static void visit_run(void *context, MemoryRun run) {
    const WideVisit *visit = context;
    const IrOp *op = visit->site->op;
    const Element element = visit->site->block->element;
    const ReplayPlace place = replay_place(&visit->wide->replay, run);
    double *memory = place.arrays && place.arrays->wide && place.arrays->element == element
                         ? place.arrays->wide + place.first
                         : NULL;
    for (uint32_t i = 0; memory && i < run.count; i++) {
        if (!is_wide(memory[i]))
            memory[i] = lane_to_double(
                element, tensor_load(memory_at(run.address + (size_t)i * ELEMENTS[element].bytes), element));
        if (visit->loaded)
            visit->loaded[run.index + i] = memory[i];
        if (visit->data)
            memory[i] = ir_has_trait(op, IR_READS)
                            ? add_atomically(visit->wide, visit->site, memory[i], visit->data[run.index + i])
                            : visit->data[run.index + i];
    }
    if (visit->data && !memory)
        visit->wide->values[visit->site->data->id].is_unfollowed = true;
    if (ir_has_trait(op, IR_WRITES) && !(memory && visit->data))
        forget_run(&visit->wide->replay, place, run);
}

/* The masked lanes of a load are its `other`. */
static double *open_loaded(Wide *wide, const IrOp *op) {
    Observer *observer = &wide->replay.base;
    const int32_t *mask = op->code == IR_LOAD && op->operands.count > 2 ? observer_mask(observer) : NULL;
    const double *other = mask ? wide_numbers(wide, ir_operand(op, 2)) : NULL;
    double *loaded = shadows_open(observer, wide_shadows(wide), ir_result(op));
    for (uint32_t i = 0; i < ir_result(op)->type->count; i++)
        loaded[i] = other && !mask[i] ? other[i] : double_of_bits(REPLAY_NOT_WIDE);
    return loaded;
}

void wide_access(Wide *wide) {
    const AccessSite *site = wide->replay.base.event->site;
    const IrOp *op = site->op;
    WideVisit visit = {wide, site};
    if (element_is_float(site->block->element) && op->results.count)
        visit.loaded = open_loaded(wide, op);
    if (element_is_float(site->block->element) && site->data &&
        (!ir_has_trait(op, IR_READS) || ir_adds_atomically(op))) {
        visit.data = wide_numbers(wide, site->data);
        wide->values[site->data->id].is_stored = true;
    }
    event_each_run(wide->replay.base.event, visit_run, &visit);
}

void wide_finish_access(Wide *wide) {
    const IrOp *op = wide->replay.base.event->op;
    if (!op->results.count || !element_is_float(ir_result(op)->type->element))
        return;
    double *numbers = wide_numbers(wide, ir_result(op));
    const double *own = observer_numbers(&wide->replay.base, ir_result(op));
    for (uint32_t i = 0; i < ir_result(op)->type->count; i++)
        numbers[i] = is_wide(numbers[i]) ? numbers[i] : own[i];
    wide_define(wide, ir_result(op), numbers);
}
