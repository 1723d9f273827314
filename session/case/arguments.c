/* Arguments given as text: numbers, .npy files and generators. */
#include "session/case/case.h"
#include "support/number.h"
#include "support/random.h"

#include <math.h>
#include <stdlib.h>

char *launch_new_tensor(Launch *launch, uint32_t argument, TensorView view, uint64_t *count,
                        Diagnostic *error) {
    const unsigned size = ELEMENTS[tensor_element(launch_type(launch, argument))].bytes;
    bool overflows = false;
    *count = 1;
    for (uint32_t axis = 0; axis < view.rank; axis++)
        overflows |= __builtin_mul_overflow(*count, view.shape[axis], count);
    if (overflows || *count > MAX_TENSOR_FILE_BYTES / size) {
        diagnostic_reject(error, "limit", "argument `%s` would be larger than %zu GiB",
                          launch_name(launch, argument), MAX_TENSOR_FILE_BYTES >> 30);
        return NULL;
    }
    size_t total = *count * size;
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        total += launch->buffers[i].bytes;
    if (!os_fits_in_memory(2 * total)) { /* a copy shows what the launch changed */
        diagnostic_reject(
            error, "limit",
            "with argument `%s`, the tensors would take more than half of this machine's memory",
            launch_name(launch, argument));
        return NULL;
    }
    const uint32_t buffer = launch_allocate_buffer(launch, *count * size, error);
    if (buffer == NO_BUFFER || !launch_set_pointer(launch, argument, buffer, 0, error))
        return NULL;
    tensor_make_contiguous(&view);
    launch->argument_info[argument].view = view;
    return launch->buffers[buffer].start;
}

typedef enum { ZEROS, ONES, ARANGE, RAND, RANDN, RANDINT, EMPTY, GENERATOR_COUNT } TensorGenerator;

static double generate(TensorGenerator generator, uint64_t position, uint64_t *state, int64_t limit) {
    switch (generator) {
    case ONES: return 1;
    case ARANGE: return (double)position;
    case RAND: return random_fraction(state);
    case RANDN: {
        const double radius = sqrt(-2 * log(1 - random_fraction(state)));
        return radius * cos(2 * M_PI * random_fraction(state));
    }
    case RANDINT: return (double)(random_bits(state) % (uint64_t)limit);
    default: return 0;
    }
}

static bool read_shape(const char *text, TensorView *view) {
    for (char *end; view->rank < MAX_VIEW_RANK; text = end + 1) {
        view->shape[view->rank++] = strtoll(text, &end, 10);
        if (end == text || *text == '-' || (*end && *end != 'x' && *end != ','))
            return false;
        if (!*end)
            return true;
    }
    return false;
}

static bool set_generated(Launch *launch, uint32_t argument, const char *text, Diagnostic *error) {
    static const char *const names[] = {
        "zeros:", "ones:", "arange:", "rand:", "randn:", "randint:", "empty:"};
    TensorGenerator generator = ZEROS;
    while (generator < GENERATOR_COUNT && !starts_with(text, names[generator]))
        generator++;
    char *shape = generator < GENERATOR_COUNT ? strchr(text, ':') : NULL;
    const int64_t limit = generator == RANDINT ? strtoll(shape + 1, &shape, 10) : 1;
    TensorView view = {0};
    if (!shape || *shape != ':' || limit < 1 || limit > (int64_t)1 << 53 || !read_shape(shape + 1, &view)) {
        diagnostic_reject(error, "argument",
                          "argument `%s` is a tensor, and `%s` is neither a .npy file nor a generator",
                          launch_name(launch, argument), text);
        diagnostic_add_detail(
            error, "the generators are zeros, ones, arange, rand, randn and empty, as in randn:128x64, "
                   "and randint:LIMIT:SHAPE");
        return false;
    }
    uint64_t count, state = argument;
    char *memory = launch_new_tensor(launch, argument, view, &count, error);
    const Element element = tensor_element(launch_type(launch, argument));
    for (uint64_t i = 0; memory && generator != ZEROS && generator != EMPTY && i < count; i++) {
        const double value = generate(generator, i, &state, limit);
        tensor_store(memory + i * ELEMENTS[element].bytes, element,
                     element_is_float(element) ? lane_from_double(element, value) : (int64_t)value);
    }
    if (memory && generator == EMPTY) {
        tensor_fill_unwritten(memory, count * ELEMENTS[element].bytes);
        launch->buffer_info[launch->arguments[argument].buffer].is_fresh = true;
    }
    return memory != NULL;
}

static bool set_from_file(Launch *launch, uint32_t argument, const char *path, Diagnostic *error) {
    Contents contents;
    bool ok = file_read(path, MAX_TENSOR_FILE_BYTES, &contents, error) &&
              npy_read(contents, path, launch, argument, error);
    free(contents.bytes);
    return ok;
}

bool launch_set_from_text(Launch *launch, const char *name, const char *value, Diagnostic *error) {
    char known[400] = "";
    int64_t position = -1;
    if (!number_read_integer(name, 32, &position))
        position = -1;
    for (uint32_t i = 0; i < launch->argument_count; i++) {
        text_append(known, sizeof known, "%s%s", i ? ", " : "", launch_name(launch, i));
        if (!same_text(launch_name(launch, i), name) && i != position)
            continue;
        launch->observed_on[0] = '\0'; /* what was recorded is now of another launch */
        if (!is_tensor_type(launch_type(launch, i)))
            return launch_set_number(launch, i, value, error);
        return (ends_with(value, ".npy") ? set_from_file : set_generated)(launch, i, value, error);
    }
    diagnostic_reject(error, "argument", "`%s` has no argument `%s`", launch->kernel->original->name, name);
    diagnostic_add_detail(error, "it takes: %s", known);
    diagnostic_add_detail(error, "constexpr arguments, and integers that were 1, are compiled into the IR");
    return false;
}
