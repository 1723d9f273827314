/* The verb `emit`: prints each kernel once. */
#include "support/file.h"
#include "tools/session.h"

#include <stdlib.h>

static bool write_text(FILE *out, const void *text, Diagnostic *error) {
    (void)error;
    fputs(text, out);
    return true;
}

static bool emit_kernel(const Session *session, Kernel *kernel, Diagnostic *error) {
    const IrFunction *function = kernel_function(kernel, false, error);
    char *text = NULL;
    size_t size;
    FILE *out = function ? open_memstream(&text, &size) : NULL;
    if (!out)
        return function && out_of_memory(error);
    ir_print(out, function);
    bool ok = fclose(out) == 0 || out_of_memory(error);
    if (ok && session->options.output)
        ok = write_file(session->options.output, write_text, text, error);
    else if (ok)
        session_print(session, text);
    free(text);
    return ok;
}

static bool emit_launch(Session *session, Job *job, Diagnostic *error) {
    if (!atomic_exchange(&job->kernel->was_emitted, true) && !emit_kernel(session, job->kernel, error))
        return false;
    return job->is_from_file || session_run(session, job, error);
}

const Tool EMIT_TOOL = {.launch = emit_launch};
