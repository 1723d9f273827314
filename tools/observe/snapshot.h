/* A launch's buffers as they were at some time, so that it can run again. */
#pragma once

#include "session/launch.h"

/* A buffer with no copy is as launch_remember found it or, without that, as it is now. A zeroed one has none.
 */
typedef struct {
    char **copies;
} Snapshot;

/* Even one that fails must be freed. The first has no copies yet; the caller may add some from malloc. */
bool snapshot_create(Snapshot *snapshot, const Launch *launch, Diagnostic *error);
/* Of the buffers that the plan may write. */
bool snapshot_take(Snapshot *snapshot, const Launch *launch, const Plan *plan, Diagnostic *error);
/* Of those that have changed since launch_remember. */
bool snapshot_take_changes(Snapshot *snapshot, const Launch *launch, Diagnostic *error);
const char *snapshot_buffer(const Snapshot *snapshot, const Launch *launch, uint32_t buffer);
void snapshot_restore(const Snapshot *snapshot, const Launch *launch);
void snapshot_free(Snapshot *snapshot, const Launch *launch);
