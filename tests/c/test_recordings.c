/* The interpreter against an H100's recorded results, and each fast path against the plain one. */
#include "include/tilesim.h"
#include "tests/c/harness.h"

static Launch *run_case(const RecordedCase *recorded, const char *const *options) {
    Launch *launch = open_launch(open_session(options), recorded->path);
    run_job(launch);
    return launch;
}

static void close_case(Launch *launch) {
    Session *session = launch->session;
    tilesim_launch_free(launch);
    tilesim_session_free(session);
}

static bool is_among(const char *name, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (starts_with(name, *prefixes))
            return true;
    return false;
}

static void expect_recorded_bits(const RecordedCase *recorded, const char *numerics) {
    for (int optimized = 0; optimized < 2; optimized++) {
        Launch *launch = run_case(recorded, (const char *[]){"numerics", numerics, "optimized",
                                                             optimized ? "true" : "false", NULL});
        for (uint32_t i = 0; i < launch->buffer_count; i++) {
            const BufferInfo *facts = &launch->buffer_info[i];
            const size_t count = count_differences(launch, i, launch->buffers[i].start,
                                                   facts->recorded ? facts->recorded : facts->before);
            ck_assert_msg(count == 0, "%s: %zu elements of `%s` differ", recorded->name, count, facts->name);
        }
        close_case(launch);
    }
}

START_TEST(exact_kernels_equal_the_h100) {
    static const char *const exact[] = {"add",           "sort",
                                        "transpose",     "matmul_f32",
                                        "edge_integers", "edge_undefined_integers",
                                        "edge_floats",   "edge_control_and_shapes",
                                        "edge_narrow_",  NULL};
    static const char *const on_tensor_cores[] = {"edge_dot_", "matmul_", NULL};
    int plain = 0, modelled = 0;
    for (int i = 0; i < recorded_case_count(); i++) {
        const RecordedCase *recorded = recorded_case(i);
        if (recorded->agrees && is_among(recorded->name, exact) && ++plain)
            expect_recorded_bits(recorded, "default");
        if (recorded->agrees && is_among(recorded->name, on_tensor_cores) && ++modelled)
            expect_recorded_bits(recorded, "hardware");
    }
    ck_assert_int_ge(plain, 12);
    ck_assert_int_ge(modelled, 17);
}
END_TEST

START_TEST(every_fast_path_gives_the_plain_bits) {
    static const char *const switches[] = {"", "avx512", "avx2", "neon", FAST_PATH_NAMES};
    const RecordedCase *recorded = recorded_case(_i);
    const char *numerics = strstr(recorded->name, "edge_dot_") ? "hardware" : "default";
    Launch *plain =
        run_case(recorded, (const char *[]){"disable", "all", "threads", "1", "numerics", numerics, NULL});
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        Launch *fast = run_case(
            recorded, (const char *[]){"disable", switches[i], "threads", "1", "numerics", numerics, NULL});
        for (uint32_t buffer = 0; buffer < plain->buffer_count; buffer++)
            ck_assert_msg(
                !count_differences(plain, buffer, plain->buffers[buffer].start, fast->buffers[buffer].start),
                "%s differs without `%s`", recorded->name, switches[i]);
        close_case(fast);
    }
    close_case(plain);
}
END_TEST

START_TEST(threads_do_not_change_the_bits) {
    const RecordedCase *recorded = recorded_case(_i);
    Launch *one = run_case(recorded, (const char *[]){"threads", "1", NULL});
    Launch *three = run_case(recorded, (const char *[]){"threads", "3", NULL});
    const bool depends_on_order = strstr(one->kernel->text, "tt.atomic_") != NULL;
    for (uint32_t buffer = 0; !depends_on_order && buffer < one->buffer_count; buffer++)
        ck_assert_uint_eq(
            count_differences(one, buffer, one->buffers[buffer].start, three->buffers[buffer].start), 0);
    close_case(one);
    close_case(three);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, exact_kernels_equal_the_h100);
    tcase_add_loop_test(tests, every_fast_path_gives_the_plain_bits, 0, recorded_case_count());
    tcase_add_loop_test(tests, threads_do_not_change_the_bits, 0, recorded_case_count());
}
