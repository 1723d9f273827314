/* Results that `record` saved earlier, for a launch that happens again. */
#include "tools/diff/golden.h"

#include "tools/case/case.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* Tensors are matched by name, so the kernel may have gained or lost other arguments. */
static bool take_tensor(const Job *job, uint32_t argument, const Job *golden, const char *path,
                        Results *results, Diagnostic *error) {
    const uint32_t buffer = job->arguments[argument].buffer;
    for (uint32_t i = 0; i < golden->argument_count; i++) {
        const uint32_t own = golden->arguments[i].buffer;
        if (own == NO_BUFFER || !same_text(job_name(golden, i), job_name(job, argument)))
            continue;
        const size_t bytes = job->buffers[buffer].bytes;
        if (golden->buffers[own].bytes != bytes)
            return reject(error, "golden", "`%s` has %zu bytes, but had %zu in %s; record it again",
                          job_name(job, argument), bytes, golden->buffers[own].bytes, path);
        const char *recorded = golden->buffer_facts[own].recorded;
        if (!recorded || results->buffers[buffer])
            return true;
        results->buffers[buffer] = malloc(bytes + 1);
        return results->buffers[buffer] ? memcpy(results->buffers[buffer], recorded, bytes) != NULL
                                        : out_of_memory(error);
    }
    return reject(error, "golden", "%s has no tensor `%s`; record it again", path, job_name(job, argument));
}

bool read_golden(const Session *session, const Job *job, Results *results, Diagnostic *error) {
    char path[PATH_MAX];
    format_case_path(path, sizeof path, session->options.against, job->number, job->kernel);
    if (access(path, F_OK) != 0)
        return reject(error, "golden", "there is no %s to compare launch %zu with; record it first", path,
                      job->number);
    Contents contents;
    Job *golden = NULL;
    Kernel *kernel = NULL;
    bool ok = read_file(path, MAX_TENSOR_FILE_BYTES, &contents, error) &&
              job_read(contents, path, &(Options){0}, &golden, &kernel, error);
    free(contents.bytes);
    if (!ok) {
        error->location = NULL;
        kernel_free(kernel);
        return false;
    }
    ok = results_create(results, job, golden->observed_on, error);
    for (uint32_t i = 0; ok && i < job->argument_count; i++)
        ok = job->arguments[i].buffer == NO_BUFFER || take_tensor(job, i, golden, path, results, error);
    job_free(golden);
    return ok;
}
