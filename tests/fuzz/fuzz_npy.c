/* The .npy reader, into a tensor of each kind. */
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

static const char KERNEL[] =
    "tt.func @k(%a: !tt.ptr<f32>, %b: !tt.ptr<bf16>, %c: !tt.ptr<i8>, %d: !tt.ptr<i64>,"
    "%e: !tt.ptr<i1>, %f: !tt.ptr<f8E5M2>) { tt.return }";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static Kernel *kernel;
    if (!kernel)
        must_succeed(tilesim_kernel_parse(KERNEL, strlen(KERNEL), "k.ttir", &kernel));
    const Contents contents = {memcpy(calloc(size + 1, 1), data, size), size};
    Launch *launch = launch_create(kernel);
    Diagnostic error;
    for (uint32_t i = 0; i < launch->argument_count; i++)
        if (npy_read(contents, "input.npy", launch, i, &error) &&
            launch_tensor(launch, i).count * ELEMENTS[tensor_element(launch_type(launch, i))].bytes !=
                launch->buffers[launch->arguments[i].buffer].bytes)
            abort();
    launch_free(launch);
    free(contents.bytes);
    return 0;
}
