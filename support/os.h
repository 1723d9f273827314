/* The calls that differ between systems. */
#pragma once

#include "support/util.h"

/* To a few milliseconds, which is much quicker to read. */
double os_coarse_seconds(void);
/* Whether this thread has made any floating-point exception trap. */
bool os_traps_on_floats(void);
/* Asks for huge pages wherever a whole one fits in the range. */
void os_prefer_huge_pages(void *start, size_t bytes);
/* The descriptor of a new empty file that lives in memory, or -1. */
int os_open_memory_file(const char *name);
/* Whether this process is a fork of another, and has started no program of its own since. */
bool os_is_forked(void);

/* How many cores' worth of time this process may use, rounded up; UINT_MAX if it has no quota. */
unsigned os_cpu_quota(void);
/* Likewise for the control group `group`, such as "/a/b", of the hierarchy that is mounted at `root`. */
unsigned os_cpu_quota_of(const char *root, const char *group);
