/* What every program does to memory: each line's totals, and who wrote each byte. */
#include "tools/trace/trace.h"

enum { COUNT_BITS = 16, MOST_WRITES = (1 << COUNT_BITS) - 1 };

typedef struct {
    Tracer *tracer;
    unsigned element_bytes;
    uint64_t writer; /* 0 for a load */
    uint32_t active, runs;
    MemoryRun run; /* the one so far */
} TrafficTally;

void tracer_prepare_traffic(Tracer *tracer) {
    const Launch *launch = tracer->launch;
    tracer->writes = NEW_ARRAY(&tracer->arena, Writes, launch->buffer_count);
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        const RangeMap empty = range_map_create(&tracer->arena, launch->buffers[i].bytes);
        tracer->writes[i] = (Writes){.last = empty, .earlier = empty};
    }
}

uint32_t tracer_buffer_at(const Launch *launch, uint64_t address) {
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        if (address - (uintptr_t)launch->buffers[i].start < launch->buffers[i].bytes)
            return i;
    return NO_BUFFER;
}

Writers tracer_writers_at(const Tracer *tracer, uint32_t buffer, uint64_t byte, uint64_t *end) {
    const Writes *writes = &tracer->writes[buffer];
    const uint64_t last = range_map_get(&writes->last, byte, end);
    const uint64_t earlier = last ? range_map_get(&writes->earlier, byte, end) : 0;
    return (Writers){last, earlier >> COUNT_BITS, earlier ? earlier & MOST_WRITES : last != 0};
}

bool tracer_is_atomic_writer(const Tracer *tracer, uint64_t writer) {
    const AccessSites sites = plan_sites(tracer->plan);
    return writer && ir_has_trait(sites.items[(writer - 1) % sites.count]->op, IR_READS);
}

static void note_write(const TrafficTally *tally, MemoryRun run) {
    Tracer *tracer = tally->tracer;
    const AccessSite *site = tracer->event->site;
    const uint32_t buffer = site->provenance >= 0 ? tracer->launch->arguments[site->provenance].buffer
                                                  : tracer_buffer_at(tracer->launch, run.address);
    const Buffer *memory = &tracer->launch->buffers[buffer];
    Writes *writes = &tracer->writes[buffer];
    const uint64_t first = run.address - (uintptr_t)memory->start,
                   bytes = (uint64_t)run.count * tally->element_bytes;
    const uint64_t end = MIN(first + bytes, memory->bytes);
    for (uint64_t byte = first, next; byte < end; byte = next) {
        next = end;
        const Writers old = tracer_writers_at(tracer, buffer, byte, &next);
        if (old.last)
            range_map_set(&writes->earlier, byte, next,
                          old.last << COUNT_BITS | MIN(old.count + 1, (uint32_t)MOST_WRITES));
    }
    range_map_set(&writes->last, first, end, tally->writer);
    writes->is_written = true;
    writes->element = site->block->element;
    const uint32_t done = (uint32_t)((end - first) / tally->element_bytes);
    if (done && done < run.count) /* it goes on into a neighbouring buffer */
        note_write(tally, (MemoryRun){(uintptr_t)memory->start + end, run.index + done, run.count - done});
}

static void end_run(TrafficTally *tally) {
    tally->active += tally->run.count;
    tally->runs += tally->run.count > 0;
    if (tally->writer && tally->run.count)
        note_write(tally, tally->run);
}

/* How the interpreter splits runs depends on the form of its addresses, so they are joined here. */
static void tally_run(void *context, MemoryRun run) {
    TrafficTally *tally = context;
    MemoryRun *open = &tally->run;
    if (run.index == open->index + open->count &&
        run.address == open->address + (uint64_t)open->count * tally->element_bytes) {
        open->count += run.count;
        return;
    }
    end_run(tally);
    *open = run;
}

/* A GPU lays its threads along whichever axis is contiguous, so a transposed tile is as good as any. */
static uint32_t fewest_runs(Tracer *tracer, const TrafficTally *tally, const int32_t *mask) {
    const IrType *block = tracer->event->site->block;
    if (2 * tally->runs <= tally->active || block->rank < 2)
        return tally->runs;
    const uint64_t *addresses = event_addresses(tracer->event, tracer->lanes);
    uint32_t fewest = tally->runs, pitch = block->count;
    for (uint32_t axis = 0; axis + 1 < block->rank; axis++) {
        const uint32_t along = pitch - pitch / block->shape[axis];
        uint32_t runs = 0;
        pitch /= block->shape[axis];
        for (uint32_t i = 0; i < block->count; i++) {
            const bool follows = i & along && (!mask || mask[i - pitch]) &&
                                 addresses[i] == addresses[i - pitch] + tally->element_bytes;
            runs += (!mask || mask[i]) && !follows;
        }
        fewest = MIN(fewest, runs);
    }
    return fewest;
}

static uint32_t count_masked(const int32_t *mask, uint32_t lanes) {
    uint32_t masked = 0;
    for (uint32_t i = 0; mask && i < lanes; i++)
        masked += !mask[i];
    return masked;
}

void tracer_count_access(Tracer *tracer, Line *line) {
    const Event *event = tracer->event;
    const AccessSite *site = event->site;
    const uint64_t program = event->number - tracer->first_program;
    TrafficTally tally = {tracer, ELEMENTS[site->block->element].bytes};
    if (ir_has_trait(site->op, IR_WRITES))
        tally.writer = 1 + program * plan_sites(tracer->plan).count + site->number;
    event_each_run(event, tally_run, &tally);
    end_run(&tally);
    if (!line)
        return;
    const int32_t *mask = event_mask(event, tracer->mask);
    const uint64_t bytes = (uint64_t)tally.active * tally.element_bytes;
    line->loaded_bytes += ir_has_trait(site->op, IR_READS) ? bytes : 0;
    line->stored_bytes += tally.writer ? bytes : 0;
    line->active_bytes += bytes;
    line->lanes += site->block->count;
    line->masked_lanes += count_masked(mask, site->block->count);
    line->runs += fewest_runs(tracer, &tally, mask);
}
