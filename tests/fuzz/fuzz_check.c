/* The parser, the verifier and the interpreter under the sanitizer. */
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    return mutate_text(data, size, capacity, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Kernel *kernel;
    if (succeeded(tilesim_kernel_parse((const char *)data, size, "input.ttir", &kernel))) {
        launch_kernel("check", kernel, false, NULL);
        tilesim_kernel_free(kernel);
    }
    return 0;
}
