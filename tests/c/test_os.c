/* CPU quotas, read from a made-up tree of control groups. */
#include "support/file.h"
#include "support/os.h"
#include "tests/c/harness.h"

#include <ftw.h>
#include <limits.h>
#include <stdlib.h>

static char root[] = "/tmp/tilesim-groups-XXXXXX";

static void put(const char *group, const char *name, const char *text) {
    char path[PATH_MAX];
    Diagnostic error;
    snprintf(path, sizeof path, "%s%s", root, group);
    ck_assert(file_make_folder(path, &error));
    text_append(path, sizeof path, "/%s", name);
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    fputs(text, file);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

START_TEST(the_least_quota_of_a_group_and_its_ancestors_binds) {
    ck_assert_ptr_nonnull(mkdtemp(root));
    put("/free", "cpu.max", "max 100000\n");
    put("/pod", "cpu.max", "250000 100000\n");
    put("/pod/wide", "cpu.max", "800000 100000\n");
    put("/pod/narrow", "cpu.max", "1000 100000\n");
    put("/older", "cpu.cfs_quota_us", "400000\n");
    put("/older", "cpu.cfs_period_us", "100000\n");
    put("/older_free", "cpu.cfs_quota_us", "-1\n");
    put("/older_free", "cpu.cfs_period_us", "100000\n");
    put("/empty", "cpu.max", "");
    ck_assert_uint_eq(os_cpu_quota_of(root, "/free"), UINT_MAX);
    ck_assert_uint_eq(os_cpu_quota_of(root, "/pod/wide"), 3);
    ck_assert_uint_eq(os_cpu_quota_of(root, "/pod/narrow"), 1);
    ck_assert_uint_eq(os_cpu_quota_of(root, "/older"), 4);
    ck_assert_uint_eq(os_cpu_quota_of(root, "/older_free"), UINT_MAX);
    ck_assert_uint_eq(os_cpu_quota_of(root, "/empty"), UINT_MAX);
    put("", "cpu.max", "200000 100000\n");
    ck_assert_uint_eq(os_cpu_quota_of(root, "/known/to/the/host/alone"), 2);
    ck_assert_int_eq(nftw(root, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}
END_TEST

void add_tests(TCase *tests) { tcase_add_test(tests, the_least_quota_of_a_group_and_its_ancestors_binds); }
