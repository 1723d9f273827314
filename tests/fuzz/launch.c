#include "tests/fuzz/fuzz.h"

#include "support/random.h"

#include <assert.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void expect_printable(void *context, const char *text) {
    (void)context;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        const bool is_c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
        assert(((*at >= ' ' && *at != 0x7f) || *at == '\n' || *at == '\t') && !is_c1_control);
    }
}

bool succeeded(TilesimError *error) {
    const bool ok = !error;
    expect_printable(NULL, tilesim_error_text(error));
    assert(ok || strlen(tilesim_error_text(error)) > strlen("error[]: \n"));
    tilesim_error_free(error);
    return ok;
}

void must_succeed(TilesimError *error) {
    if (error)
        abort();
}

Session *open_session(const char *verb) {
    Session *session = tilesim_session_create();
    tilesim_session_set_host(session, expect_printable, expect_printable, NULL, NULL);
    must_succeed(tilesim_session_set(session, "verb", verb));
    must_succeed(tilesim_session_set(session, "timeout", "0.02"));
    must_succeed(tilesim_session_set(session, "threads", "1"));
    must_succeed(tilesim_session_set(session, "json", "/dev/null"));
    return session;
}

void close_session(Session *session) {
    succeeded(tilesim_session_finish(session));
    tilesim_session_free(session);
}

const char *as_file(const uint8_t *data, size_t size) {
    static int file;
    static char path[32];
    if (!file)
        snprintf(path, sizeof path, "/proc/self/fd/%d", file = memfd_create("input", 0));
    const bool ok = ftruncate(file, (off_t)size) == 0 && pwrite(file, data, size, 0) == (ssize_t)size;
    assert(ok);
    return path;
}

/* Later arguments alias earlier ones. Odd tensors hold small integers, and even ones any bits. */
static char *fresh_tensor(uint32_t index) {
    enum { GAP_BYTES = 1 << 12 };
    static _Alignas(256) char memory[MOST_TENSORS][TENSOR_BYTES + GAP_BYTES];
    static uint64_t contents[2][TENSOR_BYTES / sizeof(uint64_t)], state;
    if (!state) {
        for (size_t i = 0; i < COUNT_OF(contents[0]); i++) {
            contents[0][i] = random_bits(&state);
            contents[1][i] = contents[0][i] & 7;
        }
    }
    char *tensor = memory[index % MOST_TENSORS];
    ASAN_POISON_MEMORY_REGION(tensor + TENSOR_BYTES, GAP_BYTES);
    return memcpy(tensor, contents[index % 2], TENSOR_BYTES);
}

static void set_arguments(Launch *launch, uint64_t choices) {
    static const int64_t numbers[] = {1, 1, 2, 3, 16, 16, 17, 32, 64, 0, -1, INT32_MAX};
    for (uint32_t i = 0, tensors = 0; i < launch->argument_count; i++) {
        if (is_tensor_type(launch_type(launch, i)))
            succeeded(tilesim_launch_set_tensor(launch, i, fresh_tensor(tensors++), TENSOR_BYTES, 0, 0));
        else
            succeeded(
                tilesim_launch_set_integer(launch, i, numbers[random_bits(&choices) % COUNT_OF(numbers)]));
    }
}

/* The kernel's name chooses the settings and the numbers, so they survive most edits. */
bool launch_kernel(const char *verb, Kernel *kernel, bool is_plain, void (*look)(const Launch *)) {
    static const char *const switches[] = {"", "", "", "structure", "avx2", "avx512", "fusion"};
    static const char *const numerics[] = {"default", "default", "default", "hardware", "ieee"};
    const uint64_t choices = hash_bytes(0, kernel->original->name, strlen(kernel->original->name));
    Session *session = open_session(verb);
    Launch *launch;
    must_succeed(
        tilesim_session_set(session, "disable", is_plain ? "all" : switches[choices % COUNT_OF(switches)]));
    must_succeed(tilesim_session_set(session, "numerics", numerics[choices % COUNT_OF(numerics)]));
    must_succeed(tilesim_launch_create(session, kernel, &launch));
    must_succeed(tilesim_launch_set_grid(launch, 2, 1, 1));
    set_arguments(launch, choices);
    const bool ok = succeeded(tilesim_launch_run(launch)) && !session_finding_count(session);
    if (ok && look)
        look(launch);
    tilesim_launch_free(launch);
    close_session(session);
    return ok;
}
