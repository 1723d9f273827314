#include "support/os.h"

#include <fenv.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

double os_coarse_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool os_traps_on_floats(void) { return fegetexcept() != 0; }

void os_prefer_huge_pages(void *start, size_t bytes) {
    enum { HUGE_PAGE = 2 << 20 };
    const size_t skipped = round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
    if (bytes >= skipped + HUGE_PAGE)
        madvise((char *)start + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

int os_open_memory_file(const char *name) { return memfd_create(name, MFD_CLOEXEC); }

bool os_is_forked(void) {
    enum { FLAGS_AFTER_NAME = 7, FORKED_WITHOUT_EXEC = 0x40 };
    char line[256] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    if (!file)
        return false;
    const char *word = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    for (unsigned i = 0; word && i < FLAGS_AFTER_NAME; i++)
        word = strchr(word + 1, ' ');
    return word && strtoul(word, NULL, 10) & FORKED_WITHOUT_EXEC;
}

/* The number that is word `index` of a file's first line. 0 for any other word, such as "max". */
static long long read_number(const char *folder, const char *name, unsigned index) {
    char path[PATH_MAX + 32], line[64] = "", *word = line;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const bool has_line = fgets(line, sizeof line, file) != NULL;
    fclose(file);
    for (; index; index--)
        word += strcspn(word, " ") + (strchr(word, ' ') != NULL);
    return has_line ? strtoll(word, NULL, 10) : 0;
}

static unsigned cores_of(long long quota, long long period) {
    return quota > 0 && period > 0 ? (unsigned)MIN((quota - 1) / period + 1, UINT_MAX) : UINT_MAX;
}

/* In either version of control groups. */
static unsigned quota_in(const char *folder) {
    const unsigned newer = cores_of(read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1));
    const unsigned older =
        cores_of(read_number(folder, "cpu.cfs_quota_us", 0), read_number(folder, "cpu.cfs_period_us", 0));
    return MIN(newer, older);
}

/* Every ancestor's quota binds too. A container may see its own group mounted as the root. */
unsigned os_cpu_quota_of(const char *root, const char *group) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", root, group);
    unsigned cores = quota_in(folder);
    for (char *last; (last = strrchr(folder, '/')) && (size_t)(last - folder) >= strlen(root);) {
        *last = '\0';
        const unsigned own = quota_in(folder);
        cores = MIN(cores, own);
    }
    return cores;
}

static unsigned process_quota = UINT_MAX;

/* A line is "number:controllers:group". The newer version names no controllers. */
static void find_process_quota(void) {
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return;
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strchr(line, '/');
        const bool is_older = strstr(line, ":cpu:") || strstr(line, ":cpu,");
        if (group && (is_older || starts_with(line, "0::"))) {
            const unsigned cores = os_cpu_quota_of(is_older ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup", group);
            process_quota = MIN(process_quota, cores);
        }
    }
    fclose(groups);
}

unsigned os_cpu_quota(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_process_quota);
    return process_quota;
}
