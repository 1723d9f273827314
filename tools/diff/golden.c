/* Results that `record` saved earlier, for a launch that happens again. */
#include "tools/diff/golden.h"

#include "session/case/case.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static uint32_t buffer_named(const Launch *launch, const char *name) {
    for (uint32_t i = 0; i < launch->argument_count; i++)
        if (same_text(launch_name(launch, i), name))
            return launch->arguments[i].buffer;
    return NO_BUFFER;
}

static bool points_into(const char *entry, const Buffer *buffer) {
    return (uint64_t)tensor_load(entry, ELEMENT_I64) - (uintptr_t)buffer->start < buffer->bytes;
}

/* The buffer of `golden` that the same entry of the table `name` leads to. */
static uint32_t follow_table(const Launch *golden, const Launch *launch, const char *name, uint32_t buffer) {
    const uint32_t table = buffer_named(launch, name), own = buffer_named(golden, name);
    if (table == NO_BUFFER || own == NO_BUFFER || launch->buffer_info[table].element != ELEMENT_I64)
        return NO_BUFFER;
    for (size_t at = 0; at + 8 <= MIN(launch->buffers[table].bytes, golden->buffers[own].bytes); at += 8)
        for (uint32_t i = 0; i < golden->buffer_count &&
                             points_into(launch->buffer_info[table].before + at, &launch->buffers[buffer]);
             i++)
            if (points_into(golden->buffers[own].start + at, &golden->buffers[i]))
                return i;
    return NO_BUFFER;
}

/* Tensors are matched by name, so the kernel may have gained or lost other arguments. `*name` is NULL for one
 * that is no argument. */
static uint32_t counterpart(const Launch *golden, const Launch *launch, uint32_t buffer, const char **name) {
    for (uint32_t i = 0; i < launch->argument_count; i++)
        if (launch->arguments[i].buffer == buffer)
            return buffer_named(golden, *name = launch_name(launch, i));
    *name = NULL;
    uint32_t found = NO_BUFFER;
    for (uint32_t i = 0; found == NO_BUFFER && i < launch->argument_count; i++)
        found = follow_table(golden, launch, launch_name(launch, i), buffer);
    return found;
}

static bool take_tensor(const Launch *launch, uint32_t buffer, const Launch *golden, const char *path,
                        Results *results, Diagnostic *error) {
    const char *name;
    const uint32_t own = counterpart(golden, launch, buffer, &name);
    if (own == NO_BUFFER)
        return !name ||
               diagnostic_reject(error, "golden", "%s has no tensor `%s`; record it anew", path, name);
    const size_t bytes = launch->buffers[buffer].bytes;
    if (golden->buffers[own].bytes != bytes)
        return diagnostic_reject(error, "golden", "`%s` has %zu bytes, but had %zu in %s; record it anew",
                                 name ? name : "memory", bytes, golden->buffers[own].bytes, path);
    const char *recorded = golden->buffer_info[own].recorded;
    results->left.copies[buffer] = malloc(bytes + 1);
    return results->left.copies[buffer]
               ? memcpy(results->left.copies[buffer], recorded ? recorded : golden->buffers[own].start,
                        bytes) != NULL
               : out_of_memory(error);
}

void diff_drop_unwritten(const Launch *golden, const Launch *launch, const Reference *reference,
                         Results *results) {
    for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++) {
        const char *name, *today = launch->buffer_info[buffer].before;
        const uint32_t own = counterpart(golden, launch, buffer, &name);
        if (own == NO_BUFFER)
            continue;
        const size_t bytes = launch->buffers[buffer].bytes,
                     size = ELEMENTS[reference_judged_element(reference, buffer)].bytes;
        char *observed = results->left.copies[buffer];
        const bool is_input =
            !golden->buffer_info[own].recorded && memcmp(today, launch->buffers[buffer].start, bytes) == 0;
        if (is_input && memcmp(today, observed, bytes) != 0 && !results->changed_input &&
            !kernel_makes_pointers(launch->kernel))
            results->changed_input = name;
        for (size_t byte = 0; byte < bytes; byte += size)
            if (memcmp(observed + byte, today + byte, size) != 0 &&
                memcmp(observed + byte, golden->buffers[own].start + byte, size) == 0 &&
                !reference_find_write(reference, buffer, byte, &(Write){0}))
                memcpy(observed + byte, today + byte, size);
        if (is_input && memcmp(today, observed, bytes) == 0) {
            free(observed);
            results->left.copies[buffer] = NULL;
        }
    }
}

Launch *diff_read_golden(const Session *session, const Launch *launch, Results *results, Diagnostic *error) {
    char path[PATH_MAX];
    session_case_path(path, sizeof path, session->options.against, launch->number, launch->kernel);
    if (access(path, F_OK) != 0) {
        diagnostic_reject(error, "golden", "there is no %s to compare launch %zu with; record it first", path,
                          launch->number);
        return NULL;
    }
    Contents contents;
    Launch *golden = NULL;
    Kernel *kernel = NULL;
    bool ok = file_read(path, MAX_TENSOR_FILE_BYTES, &contents, error) &&
              launch_read(contents, path, &(Options){0}, &golden, &kernel, error);
    free(contents.bytes);
    if (!ok) {
        error->location = NULL;
        kernel_free(kernel);
        return NULL;
    }
    ok = results_create(results, launch, golden->observed_on, error);
    for (uint32_t i = 0; ok && i < launch->buffer_count; i++)
        ok = take_tensor(launch, i, golden, path, results, error);
    if (!ok)
        launch_free(golden);
    return ok ? golden : NULL;
}
