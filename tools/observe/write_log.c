#include "tools/observe/write_log.h"

/* The last write's mark is its time, and its block's index less the place, which a run keeps. The earlier
 * one's is its time, and the number of writes. */
enum { LOW_BITS = 20, LOW_MASK = (1 << LOW_BITS) - 1, MOST_COUNTED = UINT16_MAX };
_Static_assert(IR_MAX_ELEMENTS == 1 << LOW_BITS, "a mark must hold an index");

void write_log_set_unit(WriteLog *log, uint32_t buffer, unsigned unit) {
    const RangeMap empty =
        range_map_create(&log->observer->arena, log->observer->launch->buffers[buffer].bytes / unit + 1);
    log->buffers[buffer] = (BufferWrites){empty, empty, unit};
}

WriteLog write_log_create(Observer *observer, bool keeps_earlier) {
    const uint32_t count = observer->launch->buffer_count;
    WriteLog log = {observer, keeps_earlier, .buffers = NEW_ARRAY(&observer->arena, BufferWrites, count)};
    for (uint32_t i = 0; i < count; i++)
        write_log_set_unit(&log, i, 1);
    return log;
}

void write_log_begin(WriteLog *log) {
    const Event *event = log->observer->event;
    if (log->records.count == UINT32_MAX / 2 || event->site->number > UINT16_MAX)
        arena_throw(&log->observer->arena, "limit", NULL, "this launch has too many stores to follow");
    PUSH(&log->observer->arena, log->records, (WriteRecord){event->number, event->site->number});
}

static void keep_earlier(WriteLog *log, uint32_t buffer, uint64_t first, uint64_t end) {
    for (uint64_t next; first < end; first = next) {
        next = end;
        const Writers old = write_log_find(log, buffer, first, &next);
        if (old.count)
            range_map_set(&log->buffers[buffer].earlier, first, next,
                          (uint64_t)old.last.time << LOW_BITS | MIN(old.count + 1, (uint32_t)MOST_COUNTED));
    }
}

void write_log_note(WriteLog *log, MemoryRun run) {
    const Launch *launch = log->observer->launch;
    const AccessSite *site = log->observer->event->site;
    const uint32_t buffer = launch_buffer_of_address(launch, site->provenance, run.address);
    BufferWrites *writes = &log->buffers[buffer];
    const size_t size = ELEMENTS[site->block->element].bytes,
                 start = run.address - (uintptr_t)launch->buffers[buffer].start,
                 stop = MIN(start + run.count * size, launch->buffers[buffer].bytes);
    const uint64_t first = start / writes->unit, end = (stop + writes->unit - 1) / writes->unit;
    if (log->keeps_earlier)
        keep_earlier(log, buffer, first, end);
    range_map_set(&writes->last, first, end,
                  (uint64_t)log->records.count << LOW_BITS | ((run.index - first) & LOW_MASK));
    const uint32_t done = (uint32_t)((stop - start) / size);
    if (done && done < run.count) /* it goes on into a neighbouring buffer */
        write_log_note(log, (MemoryRun){run.address + done * size, run.index + done, run.count - done});
}

static WriteOrigin origin_of(const WriteLog *log, uint64_t mark) {
    if (!mark)
        return (WriteOrigin){0};
    const WriteRecord record = log->records.items[(mark >> LOW_BITS) - 1];
    return (WriteOrigin){plan_sites(log->observer->plan).items[record.site], record.program,
                         (uint32_t)(mark >> LOW_BITS)};
}

Writers write_log_find(const WriteLog *log, uint32_t buffer, uint64_t place, uint64_t *end) {
    const BufferWrites *writes = &log->buffers[buffer];
    uint64_t next = place + 1;
    end = end ? end : &next;
    const uint64_t last = range_map_get(&writes->last, place, end);
    if (!last)
        return (Writers){0};
    const uint64_t earlier = range_map_get(&writes->earlier, place, end);
    const WriteOrigin writer = origin_of(log, last);
    return (Writers){writer, origin_of(log, earlier),
                     (uint32_t)(last + place) & (writer.site->block->count - 1),
                     earlier ? earlier & LOW_MASK : 1};
}
