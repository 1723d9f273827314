/* How a host, such as the Python package, takes part in debugging. Both ways, a message is a JSON object. */
#pragma once

#include "session/session.h"

/* Hears an event, and returns an answer that the caller frees, or NULL. Meanwhile the host may make requests,
 * from any one thread at a time.
 *
 *   launch    is about to start. The answer's `role` is "reads" if the prompt is to ask the host for its
 *             lines, or "drives" if the host takes the prompt's place
 *   stop      for a host that drives. Unless one of its requests has moved the launch, it runs on for good
 *   end       of the launch
 *   read      wants a `line` for the prompt
 *   evaluate  has an `expression` that is beyond the debugger, and `wants` its "text", its "truth", or a
 * "file" at `path`. The answer has that key, or `error` */
typedef char *DebugHost(Session *session, void *client, const char *event);
/* For every session. */
void debug_set_host(DebugHost *hear);

/* `request` names a row of the table in requests.c. The answer has `output`, which the prompt would have
 * printed, and may have `error`. The caller frees it; it is NULL if memory ran out. */
char *debug_answer(Session *session, const char *request);
