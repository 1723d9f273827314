/* That fast paths are taken, and that waiting is cheap, by counts where a time would be unreliable. */
#include "interp/events.h"
#include "interp/memory/access.h"
#include "interp/run/packs.h"
#include "interp/run/queue.h"
#include "tests/c/harness.h"

#include <stdlib.h>

/* out[i] = in[i % 48] */
static const char REPEAT[] = "tt.func public @repeat(%in: !tt.ptr<i32>, %out: !tt.ptr<i32>) {\n"
                             "%side = arith.constant dense<48> : tensor<128xi32>\n"
                             "%i = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>\n"
                             "%column = arith.remsi %i, %side : tensor<128xi32>\n"
                             "%ins = tt.splat %in : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>>\n"
                             "%outs = tt.splat %out : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>>\n"
                             "%from = tt.addptr %ins, %column : tensor<128x!tt.ptr<i32>>, tensor<128xi32>\n"
                             "%to = tt.addptr %outs, %i : tensor<128x!tt.ptr<i32>>, tensor<128xi32>\n"
                             "%values = tt.load %from : tensor<128x!tt.ptr<i32>>\n"
                             "tt.store %to, %values : tensor<128x!tt.ptr<i32>>\n"
                             "tt.return\n}\n";

/* The constant is hoisted out of the combiner. */
static const char CAPPED_SUM[] = "tt.func public @capped(%in: !tt.ptr<i32>, %out: !tt.ptr<i32>) {\n"
                                 "%i = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>\n"
                                 "%sum = \"tt.reduce\"(%i) <{axis = 0 : i32}> ({\n"
                                 "^bb0(%a: i32, %b: i32):\n"
                                 "  %cap = arith.constant 99 : i32\n"
                                 "  %both = arith.addi %a, %b : i32\n"
                                 "  %capped = arith.minsi %both, %cap : i32\n"
                                 "  tt.reduce.return %capped : i32\n"
                                 "}) : (tensor<16xi32>) -> i32\n"
                                 "tt.store %out, %sum : !tt.ptr<i32>\n"
                                 "tt.return\n}\n";

/* Each program waits for the flag that `cues` names, and then sets its own. */
static const char MAZE[] =
    "tt.func public @maze(%flags: !tt.ptr<i32>, %cues: !tt.ptr<i32>) {\n"
    "%zero = arith.constant 0 : i32\n"
    "%one = arith.constant 1 : i32\n"
    "%program = tt.get_program_id x : i32\n"
    "%at = tt.addptr %cues, %program : !tt.ptr<i32>, i32\n"
    "%cue = tt.load %at : !tt.ptr<i32>\n"
    "%flag = tt.addptr %flags, %cue : !tt.ptr<i32>, i32\n"
    "scf.while : () -> () {\n"
    "  %seen = tt.atomic_rmw add, acq_rel, gpu, %flag, %zero : (!tt.ptr<i32>, i32) -> i32\n"
    "  %waits = arith.cmpi eq, %seen, %zero : i32\n"
    "  scf.condition(%waits)\n"
    "} do {\n"
    "  scf.yield\n"
    "}\n"
    "%own = tt.addptr %flags, %program : !tt.ptr<i32>, i32\n"
    "%old = tt.atomic_rmw exch, acq_rel, gpu, %own, %one : (!tt.ptr<i32>, i32) -> i32\n"
    "tt.return\n}\n";

/* out[x, y] += 1, of [50, 8]: every row of the grid writes the same cache lines. */
static const char COLUMNS[] = "tt.func public @columns(%out: !tt.ptr<i32>, %unused: !tt.ptr<i32>) {\n"
                              "%one = arith.constant 1 : i32\n"
                              "%width = arith.constant 8 : i32\n"
                              "%x = tt.get_program_id x : i32\n"
                              "%y = tt.get_program_id y : i32\n"
                              "%row = arith.muli %x, %width : i32\n"
                              "%index = arith.addi %row, %y : i32\n"
                              "%at = tt.addptr %out, %index : !tt.ptr<i32>, i32\n"
                              "%old = tt.load %at : !tt.ptr<i32>\n"
                              "%new = arith.addi %old, %one : i32\n"
                              "tt.store %at, %new : !tt.ptr<i32>\n"
                              "tt.return\n}\n";

enum { WORDS = 2048 };

static int32_t words[2][WORDS];
static const Buffer BUFFERS[] = {{(char *)words[0], sizeof words[0]}, {(char *)words[1], sizeof words[1]}};
static Argument arguments[2];
static Kernel *kernel;
static struct { size_t accesses, pieces; } counts;

static const Plan *plan_of(const char *text, PlanSettings settings) {
    Diagnostic error;
    settings.target = target_default();
    kernel_free(kernel);
    ck_assert_msg(kernel_parse(&kernel, text, strlen(text), "test.ttir", NULL, &error), "%s", error.message);
    const Plan *plan = kernel_plan(kernel, false, settings, &error);
    ck_assert_ptr_nonnull(plan);
    return plan;
}

static LaunchParams params_for(uint32_t programs) {
    for (uint32_t i = 0; i < COUNT_OF(arguments); i++)
        arguments[i] = (Argument){(int64_t)(uintptr_t)words[i], i};
    return (LaunchParams){.grid = {programs, 1, 1},
                          .end_program = UINT64_MAX,
                          .arguments = arguments,
                          .buffers = BUFFERS,
                          .buffer_count = 2,
                          .threads = 1};
}

static bool count_access(void *observer, const Event *event) {
    (void)observer;
    counts.accesses += event->kind == EVENT_ACCESS;
    if (event->kind == EVENT_ACCESS && event->reach->form == REACH_PIECES)
        counts.pieces += event->reach->piece_count;
    return true;
}

static void count_launch(const char *text, unsigned disabled, uint32_t programs) {
    static Outcome outcome;
    LaunchParams params = params_for(programs);
    params.observe = count_access;
    memset(&counts, 0, sizeof counts);
    plan_launch(plan_of(text, (PlanSettings){.disabled = disabled, .has_events = true}), &params, &outcome);
    ck_assert_int_eq(outcome.fault.severity, SEVERITY_NONE);
}

START_TEST(a_chain_of_waits_costs_the_same_for_each_program) {
    const uint32_t programs = _i ? 2000 : 200;
    memset(words, 0, sizeof words);
    words[0][programs] = 1;
    count_launch(RELAY, 0, programs);
    ck_assert_int_eq(words[0][0], programs + 1);
    ck_assert_uint_le(counts.accesses, 40 * (size_t)programs);
}
END_TEST

START_TEST(so_does_a_chain_in_no_order) {
    enum { PROGRAMS = 2000, HOP = 787 };
    size_t accesses[2];
    for (unsigned is_plain = 0; is_plain < 2; is_plain++) {
        memset(words, 0, sizeof words);
        words[0][PROGRAMS] = 1;
        for (int32_t i = 1, last = PROGRAMS; i <= PROGRAMS; last = i++ * HOP % PROGRAMS)
            words[1][i * HOP % PROGRAMS] = last;
        count_launch(MAZE, is_plain ? FAST_ORDER : 0, PROGRAMS);
        accesses[is_plain] = counts.accesses;
        ck_assert_int_eq(words[0][0], 1); /* the last of the chain */
    }
    ck_assert_uint_le(accesses[0], 45 * (size_t)PROGRAMS);
    ck_assert_uint_ge(accesses[1], 5 * accesses[0]);
}
END_TEST

START_TEST(each_program_runs_once_in_any_order) {
    static Outcome outcome;
    const bool is_plain = _i == 0;
    const Plan *plan = plan_of(
        COLUMNS, (PlanSettings){.disabled = is_plain ? FAST_ORDER : 0, .most_packed = _i == 2 ? 4 : 1});
    LaunchParams params = params_for(50);
    params.grid[1] = 8;
    params.end_program = 50 * 7 + 21;
    params.threads = 3;
    ck_assert_int_eq(queue_create(plan, &params, (QueueHead[MAX_THREADS]){0}).order,
                     is_plain ? QUEUE_NEIGHBOURS : QUEUE_COLUMNS);
    memset(words, 0, sizeof words);
    plan_launch(plan, &params, &outcome);
    for (uint32_t i = 0; i < 50 * 8; i++)
        ck_assert_int_eq(words[0][i], i % 8 * 50 + i / 8 < params.end_program);
}
END_TEST

START_TEST(a_pack_fits_the_rows_of_its_grid) {
    static const uint32_t packs[][3] = {
        {7, 1, 1}, {48, 32, 16}, {4096, 1, 64}, {3, 999, 1}}; /* x, y, the pack */
    LaunchParams params = params_for(packs[_i][0]);
    params.grid[1] = packs[_i][1];
    ck_assert_uint_eq(plan_pack_for(&params), packs[_i][2]);
}
END_TEST

/* A screening that never succeeded would change no report. */
START_TEST(screening_clears_right_kernels) {
    static const char *const names[] = {
        "add",         "softmax", "attention", "matmul_f32",     "matmul_descriptor", "transpose",
        "scatter_add", "dropout", "sort",      "reverse_cumsum", "locked_sum"};
    Session *session = open_session((const char *[]){"verb", "check", "threads", "2", NULL});
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char path[100];
        snprintf(path, sizeof path, "tests/cases/%s.safetensors", names[i]);
        Launch *launch = open_launch(session, path);
        run_job(launch);
        ck_assert_msg(launch->kernel->has_failed_a_screening == same_text(names[i], "locked_sum"), "%s",
                      names[i]);
        tilesim_launch_free(launch);
    }
    tilesim_session_free(session);
}
END_TEST

START_TEST(a_remainder_is_loaded_in_pieces) {
    count_launch(REPEAT, 0, 1);
    ck_assert_uint_eq(counts.pieces, 3);
    count_launch(REPEAT, FAST_PIECES, 1);
    ck_assert_uint_eq(counts.pieces, 0);
}
END_TEST

START_TEST(only_what_can_be_repeated_is_packed) {
    ck_assert_ptr_null(plan_of(RELAY, (PlanSettings){0})->packed);
    ck_assert_ptr_null(plan_of(REPEAT, (PlanSettings){.disabled = FAST_PACKS})->packed);
    const Plan *packed = plan_of(REPEAT, (PlanSettings){0})->packed;
    const LaunchParams params = params_for(1000);
    ck_assert(packed && packer_suits(packed, &params));
    arguments[1] = arguments[0];
    ck_assert(!packer_suits(packed, &params));
}
END_TEST

START_TEST(an_update_in_place_is_packed) {
    const Plan *packed = plan_of(COLUMNS, (PlanSettings){0})->packed;
    const LaunchParams params = params_for(200);
    ck_assert(packer_suits(packed, &params));
    ck_assert_uint_eq(packed->updates.count, 1);
}
END_TEST

START_TEST(a_packed_combiner_still_works_on_whole_blocks) {
    const Plan *packed = plan_of(CAPPED_SUM, (PlanSettings){0})->packed;
    ck_assert_ptr_nonnull(packed);
    ck_assert_uint_lt(packed->lane_work, UINT32_MAX); /* a loop over the lanes would count as more */
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, an_update_in_place_is_packed);
    tcase_add_test(tests, a_packed_combiner_still_works_on_whole_blocks);
    tcase_add_loop_test(tests, a_chain_of_waits_costs_the_same_for_each_program, 0, 2);
    tcase_add_test(tests, so_does_a_chain_in_no_order);
    tcase_add_loop_test(tests, each_program_runs_once_in_any_order, 0, 3);
    tcase_add_loop_test(tests, a_pack_fits_the_rows_of_its_grid, 0, 4);
    tcase_add_test(tests, screening_clears_right_kernels);
    tcase_add_test(tests, a_remainder_is_loaded_in_pieces);
    tcase_add_test(tests, only_what_can_be_repeated_is_packed);
}
