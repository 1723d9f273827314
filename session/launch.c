#include "session/launch.h"

#include "session/findings.h"
#include "support/number.h"

#include <stdlib.h>

enum { BUFFER_ALIGNMENT = 256 }; /* as on a GPU, so that alignment hints hold */

Launch *launch_create(Kernel *kernel) {
    const uint32_t count = kernel_parameters(kernel).count;
    Launch *launch = calloc(1, sizeof *launch + count * (sizeof(Argument) + sizeof(ArgumentInfo)));
    if (!launch)
        return NULL;
    *launch = (Launch){.kernel = kernel, .argument_count = count, .arguments = (Argument *)(launch + 1)};
    launch->argument_info = (ArgumentInfo *)(launch->arguments + count);
    return launch;
}

void launch_free(Launch *launch) {
    if (!launch)
        return;
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        if (launch->buffer_info[i].is_owned)
            free(launch->buffers[i].start);
        free(launch->buffer_info[i].before);
        free(launch->buffer_info[i].recorded);
    }
    if (launch->is_from_file)
        kernel_free(launch->kernel);
    free(launch->buffers);
    free(launch->buffer_info);
    free(launch);
}

static uint32_t append_buffer(Launch *launch, void *start, size_t bytes) {
    if (launch->buffer_count == launch->buffer_capacity) {
        const uint32_t capacity = MAX(2 * launch->buffer_capacity, 8U);
        Buffer *buffers = realloc(launch->buffers, capacity * sizeof *buffers);
        launch->buffers = buffers ? buffers : launch->buffers;
        BufferInfo *info = realloc(launch->buffer_info, capacity * sizeof *info);
        launch->buffer_info = info ? info : launch->buffer_info;
        if (!buffers || !info)
            return NO_BUFFER;
        launch->buffer_capacity = capacity;
    }
    launch->buffers[launch->buffer_count] = (Buffer){.start = start, .bytes = bytes};
    launch->buffer_info[launch->buffer_count] = (BufferInfo){.element = ELEMENT_COUNT};
    return launch->buffer_count++;
}

uint32_t launch_add_buffer(Launch *launch, void *start, size_t bytes) {
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        if (launch->buffers[i].start == start) {
            launch->buffers[i].bytes = MAX(launch->buffers[i].bytes, bytes);
            return i;
        }
    }
    return append_buffer(launch, start, bytes);
}

uint32_t launch_allocate_buffer(Launch *launch, size_t bytes, Diagnostic *error) {
    char *start = aligned_alloc(BUFFER_ALIGNMENT, round_up(bytes + 1, BUFFER_ALIGNMENT));
    const uint32_t buffer = start ? append_buffer(launch, start, bytes) : NO_BUFFER;
    if (buffer == NO_BUFFER) {
        free(start);
        diagnostic_reject(error, "out-of-memory", "there is not enough memory for a tensor of %zu bytes",
                          bytes);
        return NO_BUFFER;
    }
    memset(start, 0, bytes);
    launch->buffer_info[buffer].is_owned = true;
    return buffer;
}

bool launch_set_grid(Launch *launch, const int64_t grid[3], Diagnostic *error) {
    static const int64_t limits[] = {INT32_MAX, UINT16_MAX, UINT16_MAX};
    for (size_t axis = 0; axis < 3; axis++)
        if (grid[axis] < 0 || grid[axis] > limits[axis])
            return diagnostic_reject(
                error, "argument", "the grid of `%s` has %lld programs along axis %zu; a GPU takes 0 to %lld",
                launch->kernel->original->name, (long long)grid[axis], axis, (long long)limits[axis]);
    for (size_t axis = 0; axis < 3; axis++)
        launch->grid[axis] = (uint32_t)grid[axis];
    launch->has_grid = true;
    launch->observed_on[0] = '\0';
    return true;
}

static bool has_argument(const Launch *launch, uint32_t index, Diagnostic *error) {
    return index < launch->argument_count ||
           diagnostic_reject(error, "argument", "`%s` takes %u arguments, so it has none with index %u",
                             launch->kernel->original->name, launch->argument_count, index);
}

static bool mismatch(const Launch *launch, uint32_t index, const char *given, Diagnostic *error) {
    const IrType *type = launch_type(launch, index);
    return diagnostic_reject(error, "argument", "argument `%s` of `%s` is %s%s, but it was given %s",
                             launch_name(launch, index), launch->kernel->original->name,
                             is_tensor_type(type) ? "a tensor of " : "a number of type ",
                             ELEMENTS[tensor_element(type)].user_name, given);
}

bool launch_set_pointer(Launch *launch, uint32_t index, uint32_t buffer, size_t offset, Diagnostic *error) {
    if (!has_argument(launch, index, error))
        return false;
    if (!is_tensor_type(launch_type(launch, index)))
        return mismatch(launch, index, "a tensor", error);
    launch->arguments[index] =
        (Argument){.lane = (int64_t)((uintptr_t)launch->buffers[buffer].start + offset), .buffer = buffer};
    launch->argument_info[index].is_set = true;
    if (launch->buffer_info[buffer].element == ELEMENT_COUNT)
        launch->buffer_info[buffer].element = tensor_element(launch_type(launch, index));
    return true;
}

static bool set_lane(Launch *launch, uint32_t index, int64_t lane) {
    launch->arguments[index] = (Argument){.lane = lane, .buffer = NO_BUFFER};
    launch->argument_info[index].is_set = true;
    return true;
}

bool launch_set_integer(Launch *launch, uint32_t index, int64_t value, Diagnostic *error) {
    if (!has_argument(launch, index, error))
        return false;
    const IrType *type = launch_type(launch, index);
    if (is_tensor_type(type) || element_is_float(type->element))
        return launch_set_float(launch, index, (double)value, error);
    return set_lane(
        launch, index,
        lane_from_bits(type->element, type->element == ELEMENT_I1 ? value != 0 : (uint64_t)value));
}

bool launch_set_float(Launch *launch, uint32_t index, double value, Diagnostic *error) {
    if (!has_argument(launch, index, error))
        return false;
    const IrType *type = launch_type(launch, index);
    if (is_tensor_type(type) || !element_is_float(type->element))
        return mismatch(launch, index, is_tensor_type(type) ? "a number" : "a float", error);
    return set_lane(launch, index, lane_from_double(type->element, value));
}

/* The IR does not say which integers are unsigned, so such a number must be taken. */
static void warn_if_sign_changes(const Launch *launch, uint32_t index, const char *text, int64_t integer) {
    const ElementInfo *type = &ELEMENTS[launch_type(launch, index)->element];
    const int64_t kept = sign_extend((uint64_t)integer, type->bits);
    if (!launch->session || launch->argument_info[index].is_unsigned || type->bits == 1 || kept >= 0 ||
        strpbrk(text, "-xX"))
        return;
    Diagnostic warning;
    diagnostic_set(&warning, SEVERITY_WARNING, "argument", NULL,
                   "%.40s does not fit `%s`, which is %s; unless the kernel takes it as unsigned, it is %lld",
                   text, launch_name(launch, index), type->user_name, (long long)kept);
    session_announce(launch->session, launch->kernel, &warning, 1);
}

bool launch_set_number(Launch *launch, uint32_t index, const char *text, Diagnostic *error) {
    const IrType *type = launch_type(launch, index);
    const bool is_true = same_text(text, "True") || same_text(text, "true");
    int64_t integer;
    if (is_true || same_text(text, "False") || same_text(text, "false"))
        return launch_set_integer(launch, index, is_true, error);
    if (element_is_integer(type->element) &&
        number_read_integer(text, MAX(ELEMENTS[type->element].bits, 8), &integer)) {
        warn_if_sign_changes(launch, index, text, integer);
        return launch_set_integer(launch, index, integer, error);
    }
    const char *end;
    const double value = number_read_double(text, &end);
    if (element_is_float(type->element) && end != text && !*end)
        return launch_set_float(launch, index, value, error);
    char quoted[80];
    snprintf(quoted, sizeof quoted, "`%.60s`", text);
    return mismatch(launch, index, quoted, error);
}

bool launch_is_complete(const Launch *launch, Diagnostic *error) {
    char missing[400];
    missing[0] = '\0';
    for (uint32_t i = 0; i < launch->argument_count; i++)
        if (!launch->argument_info[i].is_set)
            text_append(missing, sizeof missing, " --arg %s=%s", launch_name(launch, i),
                        is_tensor_type(launch_type(launch, i)) ? "TENSOR" : "NUMBER");
    if (launch->has_grid && !*missing)
        return true;
    diagnostic_reject(error, "argument", "the launch of `%s` still needs%s%s", launch->kernel->original->name,
                      launch->has_grid ? "" : " --grid X[,Y[,Z]]", missing);
    if (strstr(missing, "TENSOR"))
        diagnostic_add_detail(error,
                              "a TENSOR is a .npy file, or a generator such as randn:128x64 or zeros:1000");
    return false;
}

bool launch_remember(Launch *launch, Diagnostic *error) {
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        BufferInfo *info = &launch->buffer_info[i];
        if (info->before)
            continue;
        info->before = malloc(launch->buffers[i].bytes + 1);
        if (!info->before)
            return out_of_memory(error);
        if (launch->buffers[i].bytes)
            memcpy(info->before, launch->buffers[i].start, launch->buffers[i].bytes);
    }
    return true;
}

void launch_restore(Launch *launch) {
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        if (launch->buffer_info[i].before && launch->buffers[i].bytes &&
            memcmp(launch->buffers[i].start, launch->buffer_info[i].before, launch->buffers[i].bytes) != 0)
            memcpy(launch->buffers[i].start, launch->buffer_info[i].before, launch->buffers[i].bytes);
}

uint32_t launch_buffer_of_address(const Launch *launch, int provenance, uint64_t address) {
    uint32_t buffer = provenance >= 0 ? launch->arguments[provenance].buffer : 0;
    while (provenance < 0 && buffer < launch->buffer_count &&
           address - (uintptr_t)launch->buffers[buffer].start >= launch->buffers[buffer].bytes)
        buffer++;
    return buffer;
}
