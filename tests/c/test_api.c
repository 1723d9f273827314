/* The public API, as a program that embeds tilesim uses it. */
#include "include/tilesim.h"
#include "tests/c/harness.h"

#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 1000, PROGRAMS = 4 };

static const char ENDLESS[] = "tt.func public @endless(%out: !tt.ptr<i32>) {\n"
                              "%true = arith.constant true\n"
                              "%one = arith.constant 1 : i32\n"
                              "%last = scf.while (%step = %one) : (i32) -> i32 {\n"
                              "  scf.condition(%true) %step : i32\n"
                              "} do {\n"
                              "^bb0(%before: i32):\n"
                              "  %after = arith.addi %before, %one : i32\n"
                              "  scf.yield %after : i32\n"
                              "}\n"
                              "tt.store %out, %last : !tt.ptr<i32>\n"
                              "tt.return\n}\n";

static TilesimSession *session;
static char heard[4096];
static float x[COUNT], y[COUNT], out[COUNT + 1];

static void hear(void *context, const char *text) { text_append(context, sizeof heard, "%s", text); }

static void set_up(void) {
    session = tilesim_session_create();
    tilesim_session_set_host(session, hear, hear, NULL, heard);
    *heard = '\0';
    for (int i = 0; i < COUNT; i++) {
        x[i] = (float)i;
        y[i] = 0.5F;
    }
    memset(out, 0, sizeof out);
}

static void tear_down(void) { tilesim_session_free(session); }

static void must_fail(TilesimError *error, TilesimStatus status, const char *kind, const char *part) {
    ck_assert_int_eq(tilesim_error_status(error), status);
    ck_assert_str_eq(tilesim_error_kind(error), kind);
    ck_assert_msg(strstr(tilesim_error_text(error), part), "%s", tilesim_error_text(error));
    tilesim_error_free(error);
}

static TilesimLaunch *sum_launch(size_t y_count, size_t out_count, unsigned out_flags) {
    TilesimLaunch *launch;
    must_succeed(tilesim_launch_read(session, "examples/add.ttir", &launch));
    must_succeed(tilesim_launch_set_grid(launch, PROGRAMS, 1, 1));
    must_succeed(tilesim_launch_set_tensor(launch, 0, x, sizeof x, 0, TILESIM_READ_ONLY));
    must_succeed(tilesim_launch_set_tensor(launch, 1, y, y_count * sizeof *y, 0, 0));
    must_succeed(tilesim_launch_set_tensor(launch, 2, out, out_count * sizeof *out, 0, out_flags));
    must_succeed(tilesim_launch_set_integer(launch, 3, COUNT));
    return launch;
}

static TilesimError *run_once(TilesimLaunch *launch) {
    TilesimError *error = tilesim_launch_run(launch);
    tilesim_launch_free(launch);
    return error;
}

static TilesimKernel *parsed(const char *text) {
    TilesimKernel *kernel;
    must_succeed(tilesim_kernel_parse(text, strlen(text), "given.ttir", &kernel));
    return kernel;
}

/* It asserts nothing, as Check's assertions are for the main thread. */
static TilesimError *run_on(TilesimKernel *kernel, int programs, int32_t *flags) {
    TilesimLaunch *launch;
    TilesimError *error = tilesim_launch_create(session, kernel, &launch);
    error = error ? error : tilesim_launch_set_grid(launch, programs, 1, 1);
    error = error ? error : tilesim_launch_set_tensor(launch, 0, flags, (programs + 1) * sizeof *flags, 0, 0);
    return error ? error : run_once(launch);
}

static bool relays(TilesimKernel *kernel) {
    int32_t flags[101] = {[100] = 1};
    TilesimError *error = run_on(kernel, 100, flags);
    const bool ok = !error && flags[0] == 101;
    tilesim_error_free(error);
    return ok;
}

START_TEST(a_launch_works_in_place_and_can_be_repeated) {
    TilesimLaunch *launch = sum_launch(COUNT, COUNT, 0);
    must_succeed(tilesim_launch_run(launch));
    for (int i = 0; i < COUNT; i++)
        ck_assert_float_eq(out[i], (float)i + 0.5F);
    must_succeed(tilesim_launch_set_tensor(launch, 0, x, sizeof x, 10 * sizeof *x, 0));
    must_succeed(tilesim_launch_set_text(launch, "count", "1"));
    must_succeed(run_once(launch));
    ck_assert(out[0] == 10.5F && out[1] == 1.5F);
    ck_assert_uint_eq(tilesim_session_launch_count(session), 2);
    ck_assert_int_eq(tilesim_session_status(session), TILESIM_OK);
    ck_assert_str_eq(heard, "");
}
END_TEST

START_TEST(misuse_is_an_error_that_names_its_cause) {
    TilesimKernel *kernel;
    TilesimLaunch *launch;
    must_fail(tilesim_session_set(session, "colour", "red"), TILESIM_BAD_INPUT, "usage", "`colour`");
    must_fail(tilesim_session_set(session, "threads", "0"), TILESIM_BAD_INPUT, "usage", "--threads");
    must_fail(tilesim_kernel_parse("tt.func", 7, "a.ttir", &kernel), TILESIM_BAD_INPUT, "invalid-ir",
              "a.ttir:1");
    must_fail(tilesim_launch_read(session, "absent.ttir", &launch), TILESIM_BAD_INPUT, "file", "absent.ttir");
    ck_assert(!kernel && !launch);

    must_succeed(tilesim_launch_read(session, "examples/add.ttir", &launch));
    must_fail(tilesim_launch_set_grid(launch, -1, 1, 1), TILESIM_BAD_INPUT, "argument", "axis 0");
    must_fail(tilesim_launch_set_integer(launch, 4, 0), TILESIM_BAD_INPUT, "argument", "takes 4");
    must_fail(tilesim_launch_set_integer(launch, 0, 0), TILESIM_BAD_INPUT, "argument", "`x`");
    must_fail(tilesim_launch_set_float(launch, 3, 0.5), TILESIM_BAD_INPUT, "argument", "a float");
    must_fail(tilesim_launch_set_tensor(launch, 3, x, 4, 0, 0), TILESIM_BAD_INPUT, "argument", "`count`");
    must_fail(tilesim_launch_set_tensor(launch, 0, NULL, 4, 0, 0), TILESIM_BAD_INPUT, "argument",
              "no memory");
    must_fail(tilesim_launch_set_view(launch, 0, 0, NULL, NULL), TILESIM_BAD_INPUT, "argument", "no tensor");
    must_fail(run_once(launch), TILESIM_BAD_INPUT, "argument", "still needs --grid");
}
END_TEST

START_TEST(a_stray_load_warns_once_and_yields_zero) {
    for (int repeat = 0; repeat < 2; repeat++)
        must_succeed(run_once(sum_launch(500, COUNT, 0)));
    ck_assert(out[499] == 499.5F && out[500] == 500 && out[999] == 999);
    ck_assert(starts_with(heard, "warning[out-of-bounds]: load from `y`") && !strstr(heard + 1, "warning["));
    ck_assert_int_eq(tilesim_session_status(session), TILESIM_OK);
}
END_TEST

START_TEST(a_stray_store_stops_and_writes_nothing_outside) {
    must_succeed(tilesim_session_set(session, "disable", _i ? "all" : ""));
    must_fail(run_once(sum_launch(COUNT, 600, 0)), TILESIM_KERNEL_FAILED, "out-of-bounds", "add.ttir:22");
    for (int i = 600; i <= COUNT; i++)
        ck_assert_float_eq(out[i], 0);
}
END_TEST

START_TEST(read_only_memory_is_not_written) {
    TilesimError *error = run_once(sum_launch(COUNT, COUNT, TILESIM_READ_ONLY));
    ck_assert(strstr(tilesim_error_text(error), "read-only") && out[0] == 0);
    tilesim_error_free(error);
}
END_TEST

START_TEST(findings_go_to_the_host_and_into_the_status) {
    must_succeed(tilesim_session_set(session, "verb", "check"));
    TilesimLaunch *launch = sum_launch(COUNT, COUNT, 0);
    tilesim_fill_unwritten(y, sizeof y);
    must_succeed(tilesim_launch_set_tensor(launch, 1, y, sizeof y, 0, TILESIM_UNWRITTEN));
    must_succeed(run_once(launch));
    must_succeed(tilesim_session_finish(session));
    ck_assert_msg(strstr(heard, "[uninitialized]") && strstr(heard, "1 finding in 1 launch"), "%s", heard);
    ck_assert_int_eq(tilesim_session_status(session), TILESIM_KERNEL_FAILED);
}
END_TEST

static bool add_wrongly(void *context, const char *ir, void *probes, size_t size) {
    (void)context;
    for (int i = 0; i < COUNT; i++)
        out[i] = x[i] + y[i] + (float)(i == 7);
    return !ir && !probes && !size;
}

START_TEST(diff_judges_the_hosts_executor) {
    must_succeed(tilesim_session_set(session, "verb", "diff"));
    tilesim_session_set_executor(session, "an abacus", add_wrongly, NULL);
    must_succeed(run_once(sum_launch(COUNT, COUNT, 0)));
    ck_assert_msg(strstr(heard, "an abacus") && strstr(heard, "out[7]"), "%s", heard);
    ck_assert_int_eq(tilesim_session_status(session), TILESIM_KERNEL_FAILED);
}
END_TEST

static const char *const THREADS[] = {"1", "2"};

START_TEST(programs_may_wait_for_later_ones_but_not_for_ever) {
    must_succeed(tilesim_session_set(session, "threads", THREADS[_i]));
    TilesimKernel *kernel = parsed(RELAY);
    ck_assert(relays(kernel));
    must_fail(run_on(kernel, 2, (int32_t[3]){0}), TILESIM_KERNEL_FAILED, "deadlock", "given.ttir:7");
    tilesim_kernel_free(kernel);
}
END_TEST

static bool stop_at_once(void *context) { return context; }

START_TEST(the_host_or_a_timeout_stops_a_kernel) {
    must_succeed(tilesim_session_set(session, "threads", THREADS[_i]));
    TilesimKernel *kernel = parsed(ENDLESS);
    tilesim_session_set_host(session, hear, hear, stop_at_once, heard);
    must_fail(run_on(kernel, 2, (int32_t[3]){0}), TILESIM_INTERRUPTED, "interrupted", "given.ttir");
    must_succeed(tilesim_session_set(session, "timeout", "0.01"));
    tilesim_session_set_host(session, hear, hear, NULL, heard);
    must_fail(run_on(kernel, 2, (int32_t[3]){0}), TILESIM_KERNEL_FAILED, "timeout", "given.ttir");
    tilesim_kernel_free(kernel);
}
END_TEST

static void *relay_five_times(void *kernel) {
    for (int i = 0; i < 5; i++)
        if (!relays(kernel))
            return NULL;
    return kernel;
}

START_TEST(threads_share_a_session_and_a_kernel) {
    must_succeed(tilesim_session_set(session, "threads", THREADS[_i]));
    TilesimKernel *kernel = parsed(RELAY);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, relay_five_times, kernel), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        ck_assert_ptr_nonnull(result);
    }
    ck_assert_uint_eq(tilesim_session_launch_count(session), 20);
    tilesim_kernel_free(kernel);
}
END_TEST

START_TEST(a_forked_child_launches_after_its_parent_has) {
    must_succeed(tilesim_session_set(session, "threads", "2"));
    TilesimKernel *kernel = parsed(RELAY);
    ck_assert(relays(kernel));
    const pid_t child = fork();
    if (!child) {
        alarm(60);
        _exit(!relays(kernel));
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    tilesim_kernel_free(kernel);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_launch_works_in_place_and_can_be_repeated);
    tcase_add_test(tests, misuse_is_an_error_that_names_its_cause);
    tcase_add_test(tests, a_stray_load_warns_once_and_yields_zero);
    tcase_add_loop_test(tests, a_stray_store_stops_and_writes_nothing_outside, 0, 2);
    tcase_add_test(tests, read_only_memory_is_not_written);
    tcase_add_test(tests, findings_go_to_the_host_and_into_the_status);
    tcase_add_test(tests, diff_judges_the_hosts_executor);
    tcase_add_loop_test(tests, programs_may_wait_for_later_ones_but_not_for_ever, 0, COUNT_OF(THREADS));
    tcase_add_loop_test(tests, the_host_or_a_timeout_stops_a_kernel, 0, COUNT_OF(THREADS));
    tcase_add_loop_test(tests, threads_share_a_session_and_a_kernel, 0, COUNT_OF(THREADS));
    tcase_add_test(tests, a_forked_child_launches_after_its_parent_has);
}
