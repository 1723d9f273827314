#include "tools/observe/snapshot.h"

#include <stdlib.h>

bool snapshot_create(Snapshot *snapshot, const Launch *launch, Diagnostic *error) {
    snapshot->copies = calloc(launch->buffer_count + 1, sizeof *snapshot->copies);
    return snapshot->copies || out_of_memory(error);
}

static bool copy_buffer(Snapshot *snapshot, const Launch *launch, uint32_t index, Diagnostic *error) {
    const Buffer *buffer = &launch->buffers[index];
    snapshot->copies[index] = malloc(buffer->bytes);
    if (!snapshot->copies[index])
        return out_of_memory(error);
    memcpy(snapshot->copies[index], buffer->start, buffer->bytes);
    return true;
}

static bool may_write(const Launch *launch, const Plan *plan, uint32_t buffer) {
    const AccessSites sites = plan_sites(plan);
    EACH (site, sites)
        if (ir_has_trait((*site)->op, IR_WRITES) &&
            ((*site)->provenance < 0 || launch->arguments[(*site)->provenance].buffer == buffer))
            return launch->buffers[buffer].bytes && !launch->buffers[buffer].is_read_only;
    return false;
}

bool snapshot_take(Snapshot *snapshot, const Launch *launch, const Plan *plan, Diagnostic *error) {
    bool ok = snapshot_create(snapshot, launch, error);
    for (uint32_t i = 0; ok && i < launch->buffer_count; i++)
        ok = !may_write(launch, plan, i) || copy_buffer(snapshot, launch, i, error);
    return ok;
}

static bool differs(const Buffer *buffer, const char *contents) {
    return buffer->bytes && buffer->start != contents && memcmp(buffer->start, contents, buffer->bytes) != 0;
}

bool snapshot_take_changes(Snapshot *snapshot, const Launch *launch, Diagnostic *error) {
    bool ok = snapshot->copies || snapshot_create(snapshot, launch, error);
    for (uint32_t i = 0; ok && i < launch->buffer_count; i++)
        ok = !differs(&launch->buffers[i], launch->buffer_info[i].before) ||
             copy_buffer(snapshot, launch, i, error);
    return ok;
}

const char *snapshot_buffer(const Snapshot *snapshot, const Launch *launch, uint32_t buffer) {
    if (snapshot->copies && snapshot->copies[buffer])
        return snapshot->copies[buffer];
    return launch->buffer_info[buffer].before ? launch->buffer_info[buffer].before
                                              : launch->buffers[buffer].start;
}

void snapshot_restore(const Snapshot *snapshot, const Launch *launch) {
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        if (differs(&launch->buffers[i], snapshot_buffer(snapshot, launch, i))) /* it may be read-only */
            memcpy(launch->buffers[i].start, snapshot_buffer(snapshot, launch, i), launch->buffers[i].bytes);
}

void snapshot_free(Snapshot *snapshot, const Launch *launch) {
    for (uint32_t i = 0; snapshot->copies && i < launch->buffer_count; i++)
        if (snapshot->copies[i] != launch->buffer_info[i].recorded)
            free(snapshot->copies[i]);
    free((void *)snapshot->copies);
    snapshot->copies = NULL;
}
