/* The verb `trace`. */
#include "tools/session.h"

static bool launch(Session *session, Job *job, Diagnostic *error) {
    (void)session;
    (void)job;
    return reject(error, "unsupported", "`trace` is not built yet");
}

const Tool TRACE_TOOL = {.launch = launch};
