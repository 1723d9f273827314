/* The verb `record`. */
#include "tools/session.h"

static bool launch(Session *session, Job *job, Diagnostic *error) {
    (void)session;
    (void)job;
    return reject(error, "unsupported", "`record` is not built yet");
}

const Tool RECORD_TOOL = {.launch = launch};
