/* What every program does to memory: each line's totals, and who wrote each byte. */
#include "tools/trace/trace.h"

typedef struct {
    Tracer *tracer;
    unsigned element_bytes;
    bool writes;
    uint32_t active, runs;
    MemoryRun run; /* the one so far */
} TrafficTally;

void tracer_prepare_traffic(Tracer *tracer) {
    tracer->writes = write_log_create(&tracer->base, true);
    tracer->last_writes =
        NEW_ARRAY(&tracer->base.arena, const AccessSite *, tracer->base.launch->buffer_count);
}

static void end_run(TrafficTally *tally) {
    Tracer *tracer = tally->tracer;
    const AccessSite *site = tracer->base.event->site;
    tally->active += tally->run.count;
    tally->runs += tally->run.count > 0;
    if (!tally->writes || !tally->run.count)
        return;
    write_log_note(&tracer->writes, tally->run);
    const uint64_t ends[] = {tally->run.address,
                             tally->run.address + (uint64_t)(tally->run.count - 1) * tally->element_bytes};
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        tracer->last_writes[launch_buffer_of_address(tracer->base.launch, site->provenance, ends[i])] = site;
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
    const IrType *block = tracer->base.event->site->block;
    if (2 * tally->runs <= tally->active || block->rank < 2)
        return tally->runs;
    const uint64_t *addresses = observer_addresses(&tracer->base);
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
    const Event *event = tracer->base.event;
    const AccessSite *site = event->site;

    TrafficTally tally = {tracer, ELEMENTS[site->block->element].bytes, ir_has_trait(site->op, IR_WRITES)};
    if (tally.writes)
        write_log_begin(&tracer->writes);
    event_each_run(event, tally_run, &tally);
    end_run(&tally);
    if (!line)
        return;
    const int32_t *mask = observer_mask(&tracer->base);
    const uint64_t bytes = (uint64_t)tally.active * tally.element_bytes;
    line->loaded_bytes += ir_has_trait(site->op, IR_READS) ? bytes : 0;
    line->stored_bytes += tally.writes ? bytes : 0;
    line->active_bytes += bytes;
    line->lanes += site->block->count;
    line->masked_lanes += count_masked(mask, site->block->count);
    line->runs += fewest_runs(tracer, &tally, mask);
}
