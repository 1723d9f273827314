/* The verb `diff`. */
#include "tools/session.h"

static bool launch(Session *session, Job *job, Diagnostic *error) {
    (void)session;
    (void)job;
    return reject(error, "unsupported", "`diff` is not built yet");
}

const Tool DIFF_TOOL = {.launch = launch};
