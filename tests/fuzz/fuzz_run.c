/* The parser, the verifier and the interpreter, whose fast paths must give the plain one's bits. */
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <math.h>

static char fast_results[MOST_TENSORS][TENSOR_BYTES];

static void keep_results(const Launch *launch) {
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        memcpy(fast_results[i], launch->buffers[i].start, TENSOR_BYTES);
}

static bool is_nan(const char *memory, Element element) {
    return element_is_float(element) && isnan(lane_to_double(element, tensor_load(memory, element)));
}

static void expect_same_results(const Launch *launch) {
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        const char *plain = launch->buffers[i].start, *fast = fast_results[i];
        const Element element = launch->buffer_info[i].element;
        const size_t bytes = ELEMENTS[element].bytes,
                     end = memcmp(plain, fast, TENSOR_BYTES) ? TENSOR_BYTES : 0;
        for (size_t at = 0; at < end; at += bytes)
            assert(memcmp(plain + at, fast + at, bytes) == 0 ||
                   (is_nan(plain + at, element) && is_nan(fast + at, element)));
    }
}

static bool may_show_nan_payloads(const Kernel *kernel) {
    uint32_t tensors = 0;
    EACH (parameter, kernel_parameters(kernel))
        tensors += is_tensor_type((*parameter)->type);
    return tensors > MOST_TENSORS || strstr(kernel->text, "bitcast") || strstr(kernel->text, "int_to_ptr") ||
           strstr(kernel->text, "inline_asm");
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    return mutate_text(data, size, capacity, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Kernel *kernel;
    if (succeeded(tilesim_kernel_parse((const char *)data, size, "input.ttir", &kernel))) {
        if (launch_kernel("run", kernel, false, keep_results) && !may_show_nan_payloads(kernel))
            launch_kernel("run", kernel, true, expect_same_results);
        tilesim_kernel_free(kernel);
    }
    return 0;
}
