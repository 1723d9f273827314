/* The verb `debug`. */
#include "tools/session.h"

static bool launch(Session *session, Job *job, Diagnostic *error) {
    (void)session;
    (void)job;
    return reject(error, "unsupported", "`debug` is not built yet");
}

const Tool DEBUG_TOOL = {.launch = launch};
