#include "session/launch.h"

#include "support/number.h"

#include <stdlib.h>

enum { BUFFER_ALIGNMENT = 256 }; /* as on a GPU, so that alignment hints hold */

Job *job_create(Kernel *kernel) {
    const uint32_t count = kernel_parameters(kernel).count;
    Job *job = calloc(1, sizeof *job + count * (sizeof(Argument) + sizeof(ArgumentFacts)));
    if (!job)
        return NULL;
    *job = (Job){.kernel = kernel, .argument_count = count, .arguments = (Argument *)(job + 1)};
    job->argument_facts = (ArgumentFacts *)(job->arguments + count);
    return job;
}

void job_free(Job *job) {
    if (!job)
        return;
    for (uint32_t i = 0; i < job->buffer_count; i++) {
        if (job->buffer_facts[i].is_owned)
            free(job->buffers[i].start);
        free(job->buffer_facts[i].before);
        free(job->buffer_facts[i].recorded);
    }
    if (job->is_from_file)
        kernel_free(job->kernel);
    free(job->buffers);
    free(job->buffer_facts);
    free(job);
}

static uint32_t append_buffer(Job *job, void *start, size_t bytes) {
    if (job->buffer_count == job->buffer_capacity) {
        const uint32_t capacity = MAX(2 * job->buffer_capacity, 8U);
        Buffer *buffers = realloc(job->buffers, capacity * sizeof *buffers);
        job->buffers = buffers ? buffers : job->buffers;
        BufferFacts *facts = realloc(job->buffer_facts, capacity * sizeof *facts);
        job->buffer_facts = facts ? facts : job->buffer_facts;
        if (!buffers || !facts)
            return NO_BUFFER;
        job->buffer_capacity = capacity;
    }
    job->buffers[job->buffer_count] = (Buffer){.start = start, .bytes = bytes};
    job->buffer_facts[job->buffer_count] = (BufferFacts){.element = ELEMENT_COUNT};
    return job->buffer_count++;
}

uint32_t job_add_buffer(Job *job, void *start, size_t bytes) {
    for (uint32_t i = 0; i < job->buffer_count; i++) {
        if (job->buffers[i].start == start) {
            job->buffers[i].bytes = MAX(job->buffers[i].bytes, bytes);
            return i;
        }
    }
    return append_buffer(job, start, bytes);
}

uint32_t job_allocate_buffer(Job *job, size_t bytes, Diagnostic *error) {
    char *start = aligned_alloc(BUFFER_ALIGNMENT, round_up(bytes + 1, BUFFER_ALIGNMENT));
    const uint32_t buffer = start ? append_buffer(job, start, bytes) : NO_BUFFER;
    if (buffer == NO_BUFFER) {
        free(start);
        reject(error, "out-of-memory", "there is not enough memory for a tensor of %zu bytes", bytes);
        return NO_BUFFER;
    }
    memset(start, 0, bytes);
    job->buffer_facts[buffer].is_owned = true;
    return buffer;
}

bool job_set_grid(Job *job, const int64_t grid[3], Diagnostic *error) {
    static const int64_t limits[] = {INT32_MAX, UINT16_MAX, UINT16_MAX};
    for (size_t axis = 0; axis < 3; axis++)
        if (grid[axis] < 0 || grid[axis] > limits[axis])
            return reject(error, "argument",
                          "the grid of `%s` has %lld programs along axis %zu; a GPU takes 0 to %lld",
                          job->kernel->original->name, (long long)grid[axis], axis, (long long)limits[axis]);
    for (size_t axis = 0; axis < 3; axis++)
        job->grid[axis] = (uint32_t)grid[axis];
    job->has_grid = true;
    job->observed_on[0] = '\0';
    return true;
}

static bool has_argument(const Job *job, uint32_t index, Diagnostic *error) {
    return index < job->argument_count ||
           reject(error, "argument", "`%s` takes %u arguments, so it has none with index %u",
                  job->kernel->original->name, job->argument_count, index);
}

static bool mismatch(const Job *job, uint32_t index, const char *given, Diagnostic *error) {
    const IrType *type = job_type(job, index);
    return reject(error, "argument", "argument `%s` of `%s` is %s%s, but it was given %s",
                  job_name(job, index), job->kernel->original->name,
                  is_tensor_type(type) ? "a tensor of " : "a number of type ",
                  ELEMENTS[tensor_element(type)].user_name, given);
}

bool job_set_pointer(Job *job, uint32_t index, uint32_t buffer, size_t offset, Diagnostic *error) {
    if (!has_argument(job, index, error))
        return false;
    if (!is_tensor_type(job_type(job, index)))
        return mismatch(job, index, "a tensor", error);
    job->arguments[index] =
        (Argument){.lane = (int64_t)((uintptr_t)job->buffers[buffer].start + offset), .buffer = buffer};
    job->argument_facts[index].is_set = true;
    if (job->buffer_facts[buffer].element == ELEMENT_COUNT)
        job->buffer_facts[buffer].element = tensor_element(job_type(job, index));
    return true;
}

static bool set_lane(Job *job, uint32_t index, int64_t lane) {
    job->arguments[index] = (Argument){.lane = lane, .buffer = NO_BUFFER};
    job->argument_facts[index].is_set = true;
    return true;
}

bool job_set_integer(Job *job, uint32_t index, int64_t value, Diagnostic *error) {
    if (!has_argument(job, index, error))
        return false;
    const IrType *type = job_type(job, index);
    if (is_tensor_type(type) || element_is_float(type->element))
        return job_set_float(job, index, (double)value, error);
    return set_lane(
        job, index,
        lane_from_bits(type->element, type->element == ELEMENT_I1 ? value != 0 : (uint64_t)value));
}

bool job_set_float(Job *job, uint32_t index, double value, Diagnostic *error) {
    if (!has_argument(job, index, error))
        return false;
    const IrType *type = job_type(job, index);
    if (is_tensor_type(type) || !element_is_float(type->element))
        return mismatch(job, index, is_tensor_type(type) ? "a number" : "a float", error);
    return set_lane(job, index, lane_from_double(type->element, value));
}

bool job_set_number(Job *job, uint32_t index, const char *text, Diagnostic *error) {
    const IrType *type = job_type(job, index);
    const bool is_true = same_text(text, "True") || same_text(text, "true");
    int64_t integer;
    if (is_true || same_text(text, "False") || same_text(text, "false"))
        return job_set_integer(job, index, is_true, error);
    if (element_is_integer(type->element) &&
        read_integer(text, MAX(ELEMENTS[type->element].bits, 8), &integer))
        return job_set_integer(job, index, integer, error);
    const char *end;
    const double value = read_double(text, &end);
    if (element_is_float(type->element) && end != text && !*end)
        return job_set_float(job, index, value, error);
    char quoted[80];
    snprintf(quoted, sizeof quoted, "`%.60s`", text);
    return mismatch(job, index, quoted, error);
}

bool job_is_complete(const Job *job, Diagnostic *error) {
    char missing[400];
    missing[0] = '\0';
    for (uint32_t i = 0; i < job->argument_count; i++)
        if (!job->argument_facts[i].is_set)
            append_text(missing, sizeof missing, " --arg %s=%s", job_name(job, i),
                        is_tensor_type(job_type(job, i)) ? "TENSOR" : "NUMBER");
    if (job->has_grid && !*missing)
        return true;
    reject(error, "argument", "the launch of `%s` still needs%s%s", job->kernel->original->name,
           job->has_grid ? "" : " --grid X[,Y[,Z]]", missing);
    if (strstr(missing, "TENSOR"))
        diagnostic_add_detail(error,
                              "a TENSOR is a .npy file, or a generator such as randn:128x64 or zeros:1000");
    return false;
}

bool job_remember(Job *job, Diagnostic *error) {
    for (uint32_t i = 0; i < job->buffer_count; i++) {
        BufferFacts *facts = &job->buffer_facts[i];
        if (facts->before)
            continue;
        facts->before = malloc(job->buffers[i].bytes + 1);
        if (!facts->before)
            return out_of_memory(error);
        if (job->buffers[i].bytes)
            memcpy(facts->before, job->buffers[i].start, job->buffers[i].bytes);
    }
    return true;
}

void job_restore(Job *job) {
    for (uint32_t i = 0; i < job->buffer_count; i++)
        if (job->buffer_facts[i].before && job->buffers[i].bytes &&
            memcmp(job->buffers[i].start, job->buffer_facts[i].before, job->buffers[i].bytes) != 0)
            memcpy(job->buffers[i].start, job->buffer_facts[i].before, job->buffers[i].bytes);
}

uint32_t buffer_of_address(const Job *job, int origin, uint64_t address) {
    uint32_t buffer = origin >= 0 ? job->arguments[origin].buffer : 0;
    while (origin < 0 && buffer < job->buffer_count &&
           address - (uintptr_t)job->buffers[buffer].start >= job->buffers[buffer].bytes)
        buffer++;
    return buffer;
}
