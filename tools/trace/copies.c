/* Copies of the buffers that a launch may write, so that it can run again. */
#include "tools/trace/trace.h"

#include <stdlib.h>

static bool may_write(const Job *job, const Plan *plan, uint32_t buffer) {
    const AccessSites sites = plan_sites(plan);
    EACH (site, sites)
        if (ir_has_trait((*site)->op, IR_WRITES) &&
            ((*site)->origin < 0 || job->arguments[(*site)->origin].buffer == buffer))
            return job->buffers[buffer].bytes && !job->buffers[buffer].is_read_only;
    return false;
}

void free_copies(const Job *job, char **copies) {
    for (uint32_t i = 0; copies && i < job->buffer_count; i++)
        if (copies[i] != job->buffers[i].start)
            free(copies[i]);
    free((void *)copies);
}

char **copy_buffers(const Job *job, const Plan *plan) {
    char **copies = (char **)calloc(job->buffer_count + 1, sizeof *copies);
    for (uint32_t i = 0; copies && i < job->buffer_count; i++) {
        const Buffer *buffer = &job->buffers[i];
        if (!may_write(job, plan, i)) {
            copies[i] = buffer->start;
        } else if ((copies[i] = malloc(buffer->bytes))) {
            memcpy(copies[i], buffer->start, buffer->bytes);
        } else {
            free_copies(job, copies);
            return NULL;
        }
    }
    return copies;
}

void put_back(const Job *job, char *const *copies) {
    for (uint32_t i = 0; i < job->buffer_count; i++)
        if (copies[i] != job->buffers[i].start)
            memcpy(job->buffers[i].start, copies[i], job->buffers[i].bytes);
}
