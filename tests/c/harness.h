/* What the C tests share. Each test program defines add_tests, and runs in the project's root folder. */
#pragma once

#include "include/tilesim.h"
#include "session/case/case.h"
#include "session/session.h"

#include <check.h>

void add_tests(TCase *tests);

/* The recordings in tests/cases. */
typedef struct {
    char name[64], path[128];
    bool agrees;
} RecordedCase;

int recorded_case_count(void);
const RecordedCase *recorded_case(int index);

/* A kernel whose program i waits until flag i + 1 is set, and sets its own to one more. */
extern const char RELAY[];

void must_succeed(TilesimError *error);
/* `options` has names and values in turn, and ends in NULL. These fail the test if they fail. */
Session *open_session(const char *const *options);
Launch *open_launch(Session *session, const char *path);
void run_job(Launch *launch);
/* How many elements differ in their bits between `a` and `b`, two contents of a buffer. All NaNs count as
 * equal. */
size_t count_differences(const Launch *launch, uint32_t buffer, const char *a, const char *b);
