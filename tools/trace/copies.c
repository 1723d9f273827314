/* Copies of the buffers that a launch may write, so that it can run again. */
#include "tools/trace/trace.h"

#include <stdlib.h>

static bool may_write(const Launch *launch, const Plan *plan, uint32_t buffer) {
    const AccessSites sites = plan_sites(plan);
    EACH (site, sites)
        if (ir_has_trait((*site)->op, IR_WRITES) &&
            ((*site)->provenance < 0 || launch->arguments[(*site)->provenance].buffer == buffer))
            return launch->buffers[buffer].bytes && !launch->buffers[buffer].is_read_only;
    return false;
}

void free_copies(const Launch *launch, char **copies) {
    for (uint32_t i = 0; copies && i < launch->buffer_count; i++)
        if (copies[i] != launch->buffers[i].start)
            free(copies[i]);
    free((void *)copies);
}

char **copy_buffers(const Launch *launch, const Plan *plan) {
    char **copies = (char **)calloc(launch->buffer_count + 1, sizeof *copies);
    for (uint32_t i = 0; copies && i < launch->buffer_count; i++) {
        const Buffer *buffer = &launch->buffers[i];
        if (!may_write(launch, plan, i)) {
            copies[i] = buffer->start;
        } else if ((copies[i] = malloc(buffer->bytes))) {
            memcpy(copies[i], buffer->start, buffer->bytes);
        } else {
            free_copies(launch, copies);
            return NULL;
        }
    }
    return copies;
}

void put_back(const Launch *launch, char *const *copies) {
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        if (copies[i] != launch->buffers[i].start)
            memcpy(launch->buffers[i].start, copies[i], launch->buffers[i].bytes);
}
