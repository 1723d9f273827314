/* Runs a launch again in another way that a GPU may take, to see whether its results change. */
#pragma once

#include "tools/check/checker.h"
#include "tools/observe/snapshot.h"

typedef struct {
    Launch *launch;
    Snapshot before, plain; /* the second is of the checked run's results */
    bool fuses, reorders;   /* which ways are tried */
} Rerun;

/* Before the checked run. Even one that fails must be closed. */
bool check_open_rerun(Rerun *rerun, Launch *launch, const Plan *plan, Diagnostic *error);
/* After it. The launch's memory is left as it is. */
bool check_rerun(Rerun *rerun, const Plan *plan, Diagnostic *error);
void check_close_rerun(Rerun *rerun);

/* Where a run's results are farthest from the plain ones. */
typedef struct {
    uint64_t count; /* of the tensor's elements that differ; 0 if no tensor has any */
    uint32_t argument;
    size_t byte;
    int64_t plain, other; /* lanes */
} Deviation;

/* Whether two numbers count as different, in a tensor whose largest finite one is that. */
typedef bool DeviationTest(Element element, double plain, double other, double largest);

/* Runs the launch from the start under an observer that is ready, and compares. One that faults has none. */
bool check_deviation(Rerun *rerun, Observer *observer, DeviationTest *differs, Deviation *deviation,
                     Diagnostic *error);
/* Such as "out[2] is then nan, and otherwise 1.0; 4 of the 4 elements of `out` change". */
void check_describe_deviation(const Launch *launch, const Deviation *deviation, const char *when,
                              Diagnostic *finding);

/* fusion.c */
bool check_may_fuse(const Launch *launch, const Plan *plan);
bool check_fusion(Rerun *rerun, const Plan *plan, Diagnostic *error);

/* reorder.c */
bool check_may_reorder(const Launch *launch, const Plan *plan);
bool check_reordering(Rerun *rerun, const Plan *plan, Diagnostic *error);
