/* The case reader, and the verbs that rely on what it read. */
#include "session/executor.h"
#include "tests/fuzz/fuzz.h"

#include <malloc.h>
#include <sanitizer/asan_interface.h>

/* Mostly edits the header, and then mends its length. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    uint64_t length = UINT64_MAX;
    if (size > sizeof length)
        memcpy(&length, data, sizeof length);
    if (seed % 11 == 0 || length == 0 || length >= size || length + sizeof length > size || size > capacity)
        return LLVMFuzzerMutate(data, size, capacity);
    uint8_t *header = data + sizeof length;
    const size_t tensor_bytes = size - sizeof length - length;
    uint8_t *parked = memmove(data + capacity - tensor_bytes, header + length, tensor_bytes);
    length = mutate_text(header, length, (size_t)(parked - header), seed);
    memmove(header + length, parked, tensor_bytes);
    memcpy(data, &length, sizeof length);
    return sizeof length + length + tensor_bytes;
}

/* A launch's buffers are rounded up, which would hide a small overrun. */
static void poison_padding(const Launch *launch) {
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        const Buffer buffer = launch->buffers[i];
        ASAN_POISON_MEMORY_REGION(buffer.start + buffer.bytes,
                                  malloc_usable_size(buffer.start) - buffer.bytes);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const uses[][3] = {{"run", "quiet", "false"},  {"check", "sarif", "/dev/null"},
                                          {"diff", "quiet", "false"}, {"trace", "output", "/dev/null"},
                                          {"emit", "ir", "true"},     {"emit", "cuda", "true"}};
    const char *const *use = uses[size % COUNT_OF(uses)];
    Session *session = open_session(use[0]);
    Launch *launch;
    must_succeed(tilesim_session_set(session, use[1], use[2]));
    if (succeeded(tilesim_launch_read(session, as_file(data, size), &launch))) {
        poison_padding(launch);
        Diagnostic error;
        const PlanSettings settings = session_settings(session, launch->kernel);
        if (succeeded(tilesim_launch_run(launch)) && launch_remember(launch, &error))
            case_write(launch, &settings, CPU_NAME, "/dev/null", &error);
        tilesim_launch_free(launch);
    }
    close_session(session);
    return 0;
}
