/* Results that `record` saved earlier, for a launch that happens again. */
#include "tools/diff/golden.h"

#include "session/case/case.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static uint32_t buffer_named(const Job *job, const char *name) {
    for (uint32_t i = 0; i < job->argument_count; i++)
        if (same_text(job_name(job, i), name))
            return job->arguments[i].buffer;
    return NO_BUFFER;
}

static bool points_into(const char *entry, const Buffer *buffer) {
    return (uint64_t)load_element(entry, ELEMENT_I64) - (uintptr_t)buffer->start < buffer->bytes;
}

/* The buffer of `golden` that the same entry of the table `name` leads to. */
static uint32_t follow_table(const Job *golden, const Job *job, const char *name, uint32_t buffer) {
    const uint32_t table = buffer_named(job, name), own = buffer_named(golden, name);
    if (table == NO_BUFFER || own == NO_BUFFER || job->buffer_facts[table].element != ELEMENT_I64)
        return NO_BUFFER;
    for (size_t at = 0; at + 8 <= MIN(job->buffers[table].bytes, golden->buffers[own].bytes); at += 8)
        for (uint32_t i = 0; i < golden->buffer_count &&
                             points_into(job->buffer_facts[table].before + at, &job->buffers[buffer]);
             i++)
            if (points_into(golden->buffers[own].start + at, &golden->buffers[i]))
                return i;
    return NO_BUFFER;
}

/* Tensors are matched by name, so the kernel may have gained or lost other arguments. `*name` is NULL for one
 * that is no argument. */
static uint32_t counterpart(const Job *golden, const Job *job, uint32_t buffer, const char **name) {
    for (uint32_t i = 0; i < job->argument_count; i++)
        if (job->arguments[i].buffer == buffer)
            return buffer_named(golden, *name = job_name(job, i));
    *name = NULL;
    uint32_t found = NO_BUFFER;
    for (uint32_t i = 0; found == NO_BUFFER && i < job->argument_count; i++)
        found = follow_table(golden, job, job_name(job, i), buffer);
    return found;
}

static bool take_tensor(const Job *job, uint32_t buffer, const Job *golden, const char *path,
                        Results *results, Diagnostic *error) {
    const char *name;
    const uint32_t own = counterpart(golden, job, buffer, &name);
    if (own == NO_BUFFER)
        return !name || reject(error, "golden", "%s has no tensor `%s`; record it anew", path, name);
    const size_t bytes = job->buffers[buffer].bytes;
    if (golden->buffers[own].bytes != bytes)
        return reject(error, "golden", "`%s` has %zu bytes, but had %zu in %s; record it anew",
                      name ? name : "memory", bytes, golden->buffers[own].bytes, path);
    const char *recorded = golden->buffer_facts[own].recorded;
    results->buffers[buffer] = malloc(bytes + 1);
    return results->buffers[buffer] ? memcpy(results->buffers[buffer],
                                             recorded ? recorded : golden->buffers[own].start, bytes) != NULL
                                    : out_of_memory(error);
}

void drop_unwritten(const Job *golden, const Job *job, const Reference *reference, Results *results) {
    for (uint32_t buffer = 0; buffer < job->buffer_count; buffer++) {
        const char *name, *today = job->buffer_facts[buffer].before;
        const uint32_t own = counterpart(golden, job, buffer, &name);
        if (own == NO_BUFFER)
            continue;
        const size_t bytes = job->buffers[buffer].bytes,
                     size = ELEMENTS[judged_element(reference, buffer)].bytes;
        char *observed = results->buffers[buffer];
        const bool is_input =
            !golden->buffer_facts[own].recorded && memcmp(today, job->buffers[buffer].start, bytes) == 0;
        if (is_input && memcmp(today, observed, bytes) != 0 && !results->changed_input &&
            !kernel_makes_pointers(job->kernel))
            results->changed_input = name;
        for (size_t byte = 0; byte < bytes; byte += size)
            if (memcmp(observed + byte, today + byte, size) != 0 &&
                memcmp(observed + byte, golden->buffers[own].start + byte, size) == 0 &&
                !find_write(reference, buffer, byte, &(Write){0}))
                memcpy(observed + byte, today + byte, size);
        if (is_input && memcmp(today, observed, bytes) == 0) {
            free(observed);
            results->buffers[buffer] = NULL;
        }
    }
}

Job *read_golden(const Session *session, const Job *job, Results *results, Diagnostic *error) {
    char path[PATH_MAX];
    format_case_path(path, sizeof path, session->options.against, job->number, job->kernel);
    if (access(path, F_OK) != 0) {
        reject(error, "golden", "there is no %s to compare launch %zu with; record it first", path,
               job->number);
        return NULL;
    }
    Contents contents;
    Job *golden = NULL;
    Kernel *kernel = NULL;
    bool ok = read_file(path, MAX_TENSOR_FILE_BYTES, &contents, error) &&
              job_read(contents, path, &(Options){0}, &golden, &kernel, error);
    free(contents.bytes);
    if (!ok) {
        error->location = NULL;
        kernel_free(kernel);
        return NULL;
    }
    ok = results_create(results, job, golden->observed_on, error);
    for (uint32_t i = 0; ok && i < job->buffer_count; i++)
        ok = take_tensor(job, i, golden, path, results, error);
    if (!ok)
        job_free(golden);
    return ok ? golden : NULL;
}
