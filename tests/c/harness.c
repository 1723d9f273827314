#include "tests/c/harness.h"

#include "include/tilesim.h"

#include <math.h>
#include <stdlib.h>

const char RELAY[] = "tt.func public @relay(%flags: !tt.ptr<i32>) {\n"
                     "%zero = arith.constant 0 : i32\n"
                     "%one = arith.constant 1 : i32\n"
                     "%program = tt.get_program_id x : i32\n"
                     "%own = tt.addptr %flags, %program : !tt.ptr<i32>, i32\n"
                     "%next = tt.addptr %own, %one : !tt.ptr<i32>, i32\n"
                     "%cue = scf.while : () -> i32 {\n"
                     "  %seen = tt.atomic_rmw add, acq_rel, gpu, %next, %zero : (!tt.ptr<i32>, i32) -> i32\n"
                     "  %waits = arith.cmpi eq, %seen, %zero : i32\n"
                     "  scf.condition(%waits) %seen : i32\n"
                     "} do {\n"
                     "^bb0(%unused: i32):\n"
                     "  scf.yield\n"
                     "}\n"
                     "%more = arith.addi %cue, %one : i32\n"
                     "%old = tt.atomic_rmw exch, acq_rel, gpu, %own, %more : (!tt.ptr<i32>, i32) -> i32\n"
                     "tt.return\n}\n";

static RecordedCase cases[256];

int recorded_case_count(void) {
    static int count;
    FILE *index = count ? NULL : fopen("tests/cases/index.tsv", "r");
    char line[256];
    while (index && fgets(line, sizeof line, index) && count < (int)COUNT_OF(cases)) {
        const int length = (int)strcspn(line, "\t");
        if (starts_with(line, "case\t"))
            continue;
        snprintf(cases[count].name, sizeof cases[count].name, "%.*s", length, line);
        snprintf(cases[count].path, sizeof cases[count].path, "tests/cases/%.*s.safetensors", length, line);
        cases[count++].agrees = starts_with(line + length, "\tagrees");
    }
    if (index)
        fclose(index);
    if (!count)
        abort();
    return count;
}

const RecordedCase *recorded_case(int index) { return &cases[index % recorded_case_count()]; }

void must_succeed(TilesimError *error) { ck_assert_msg(!error, "%s", tilesim_error_text(error)); }

static void discard(void *context, const char *text) {
    (void)context;
    (void)text;
}

Session *open_session(const char *const *options) {
    Session *session = tilesim_session_create();
    tilesim_session_set_host(session, NULL, discard, NULL, NULL);
    for (; options && *options; options += 2)
        must_succeed(tilesim_session_set(session, options[0], options[1]));
    return session;
}

Launch *open_launch(Session *session, const char *path) {
    Launch *launch;
    must_succeed(tilesim_launch_read(session, path, &launch));
    return launch;
}

void run_job(Launch *launch) { must_succeed(tilesim_launch_run(launch)); }

size_t count_differences(const Launch *launch, uint32_t buffer, const char *a, const char *b) {
    const Element element = launch->buffer_info[buffer].element == ELEMENT_COUNT
                                ? ELEMENT_I8
                                : launch->buffer_info[buffer].element;
    size_t count = 0;
    for (size_t byte = 0; byte < launch->buffers[buffer].bytes; byte += ELEMENTS[element].bytes) {
        const int64_t x = tensor_load(a + byte, element), y = tensor_load(b + byte, element);
        count += x != y && !(element_is_float(element) && isnan(lane_to_double(element, x)) &&
                             isnan(lane_to_double(element, y)));
    }
    return count;
}

int main(int argc, char **argv) {
    (void)argc;
    Suite *suite = suite_create(argv[0]);
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 300);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK); /* a forked child would run on one thread */
    srunner_run_all(runner, CK_ENV);
    const int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failures != 0;
}
