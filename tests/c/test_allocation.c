/* Each allocation fails in turn. The outcome must be the usual one, or an error that names the cause. */
#include "include/tilesim.h"
#include "tests/c/harness.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !__has_feature(address_sanitizer)

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t);
/* NOLINTEND(bugprone-reserved-identifier) */

static long countdown; /* to the allocation that fails */

static bool fails(void) {
    if (countdown <= 0 || --countdown > 0)
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size) { return fails() ? NULL : __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return fails() ? NULL : __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return fails() ? NULL : __libc_realloc(old, size); }
void *aligned_alloc(size_t alignment, size_t size) {
    return fails() ? NULL : __libc_memalign(alignment, size);
}

typedef struct {
    const char *verb, *path, *file_option;
} Usage;

static const Usage USES[] = {
    {"run", "tests/cases/add.safetensors", "output"},
    {"check", "tests/cases/locked_sum.safetensors", "json"},
    {"check", "tests/cases/edge_undefined_integers.safetensors", "json"},
    {"emit", "tests/cases/softmax.safetensors", "output"},
};

typedef struct {
    bool was_reached, names_memory;
    TilesimStatus status;
    Contents file;
} Result;

static Result apply(const Usage *use, long failing) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/tilesim-test-%d.safetensors", getpid());
    Session *session =
        open_session((const char *[]){"verb", use->verb, use->file_option, path, "threads", "1", NULL});
    Launch *launch;
    countdown = failing;
    json_set_alloc_funcs(__libc_malloc, free); /* its parser must not run short, so the reader asks first */
    TilesimError *error = tilesim_launch_read(session, use->path, &launch);
    json_set_alloc_funcs(malloc, free);
    error = error ? error : tilesim_launch_run(launch);
    error = error ? error : tilesim_session_finish(session);
    Result result = {countdown == 0, strstr(tilesim_error_text(error), "memory") != NULL,
                     error ? tilesim_error_status(error) : tilesim_session_status(session)};
    countdown = 0;
    Diagnostic absent;
    file_read(path, SIZE_MAX, &result.file, &absent);
    unlink(path);
    tilesim_error_free(error);
    tilesim_launch_free(launch);
    tilesim_session_free(session);
    return result;
}

static bool same_contents(Contents a, Contents b) {
    return a.size == b.size && (!a.size || memcmp(a.bytes, b.bytes, a.size) == 0);
}

START_TEST(a_failed_allocation_is_reported_or_harmless) {
    const Usage *use = &USES[_i];
    const Result usual = apply(use, 0);
    ck_assert(usual.status != TILESIM_BAD_INPUT && usual.file.size);
    int refusals = 0;
    for (long failing = 1, goes_on = true; goes_on; failing++) {
        const Result result = apply(use, failing);
        const bool is_refused = result.status == TILESIM_BAD_INPUT && result.names_memory;
        const bool is_whole = same_contents(result.file, usual.file);
        ck_assert_msg(is_refused ? is_whole || !result.file.bytes : is_whole && result.status == usual.status,
                      "%s: with allocation %ld failing, the status is %d and the file has %zu bytes, not %zu",
                      use->verb, failing, result.status, result.file.size, usual.file.size);
        refusals += is_refused;
        goes_on = result.was_reached;
        free(result.file.bytes);
    }
    ck_assert_int_gt(refusals, 10);
    free(usual.file.bytes);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_failed_allocation_is_reported_or_harmless, 0, COUNT_OF(USES));
}

#else

void add_tests(TCase *tests) {
    (void)tests;
    enum { SKIPPED = 77 };
    puts("skipped: this test replaces glibc's allocator");
    exit(SKIPPED);
}

#endif
