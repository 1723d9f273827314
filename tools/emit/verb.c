/* The verb `emit`: prints each kernel once. */
#include "session/executor.h"
#include "session/gpu/on_gpu.h"
#include "support/file.h"

#include <stdlib.h>

static bool write_text(FILE *out, const void *text, Diagnostic *error) {
    (void)error;
    fputs(text, out);
    return true;
}

static bool emit_kernel(const Session *session, Kernel *kernel, Diagnostic *error) {
    const Options *options = &session->options;
    if (options->emits_ir && options->emits_cuda)
        return diagnostic_reject(error, "usage", "`emit` takes --ir or --cuda, not both");
    char *text = options->emits_cuda ? kernel_as_cuda(session, kernel, error) : kernel_as_ir(kernel, error);
    const bool ok = text && (!options->output || file_write(options->output, write_text, text, error));
    if (ok && !options->output)
        session_print(session, text);
    free(text);
    return ok;
}

static bool emit_launch(Session *session, Launch *launch, Diagnostic *error) {
    if (!atomic_exchange(&launch->kernel->was_emitted, true) && !emit_kernel(session, launch->kernel, error))
        return false;
    return launch->is_from_file || EXECUTOR_CPU.run(session, launch, error);
}

const Tool EMIT_TOOL = {"emit", emit_launch, .takes_bare_ir = true};
