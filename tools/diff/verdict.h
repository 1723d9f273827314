/* How one executor's results compare with the reference, and the report of that. */
#pragma once

#include "session/executor.h"
#include "session/tensor.h"
#include "tools/diff/judge.h"
#include "tools/observe/snapshot.h"

enum { WORST_KEPT = 5 };

typedef struct {
    size_t byte;
    double excess; /* its distance over its allowance */
} Outlier;

typedef struct {
    uint64_t counts[JUDGED_WRONG + 1];
    uint64_t unusual, unjudged; /* as in ElementVerdict */
    uint64_t limitless;         /* those that are not equal, and whose allowance is infinite */
    uint64_t changed;           /* by the reference or by the executor */
    bool has_stray_nan;
    size_t first_unjudged; /* its byte */
    uint32_t worst_count;
    Outlier worst[WORST_KEPT];
    double tightest; /* the largest share of an allowance that an element within it uses */
} BufferVerdict;

/* What some executor left in each buffer.  */
typedef struct {
    char name[128];
    Snapshot left;
    BufferVerdict *verdicts;
    uint64_t totals[JUDGED_WRONG + 1], unjudged;
    const char *changed_input; /* the name of one that golden results were not made from */
    bool is_sampled;           /* samples narrowed the allowances */
} Results;

static inline const char *observed_in(const Launch *launch, const Results *results, uint32_t buffer) {
    return snapshot_buffer(&results->left, launch, buffer);
}

typedef enum { VERDICT_AGREES, VERDICT_INCONCLUSIVE, VERDICT_DIFFERS } Verdict;
extern const char *const DIFF_VERDICT_NAMES[];

/* results.c. Even results that fail must be freed. */
bool results_create(Results *results, const Launch *launch, const char *name, Diagnostic *error);
void results_free(Results *results, const Launch *launch);
void results_judge(Results *results, const Launch *launch, const Reference *reference);

Verdict results_verdict_of_buffer(const Results *results, uint32_t buffer);
/* The worst of its buffers'. */
Verdict results_verdict(const Results *results, const Launch *launch);
/* Whether two executors are within the reference's allowances of each other. */
bool results_agree(const Results *a, const Results *b, const Launch *launch, const Reference *reference);

/* settle.c: judges the results, and again after other runs of the launch if the bounds leave doubt. */
bool results_settle(Results *results, Launch *launch, Reference *reference, Diagnostic *error);

/* describe.c */
/* For a buffer that differs or is inconclusive. */
void results_describe(const Results *results, const Launch *launch, const Reference *reference,
                      uint32_t buffer, Diagnostic *report);
void results_append_totals(char *text, size_t size, const Results *results);
json_t *results_as_json(const Results *results, const Launch *launch, const Reference *reference);

/* patterns.c: appends where the wrong elements lie, or else the unjudged ones, if there is a pattern to it.
 */
void diff_add_pattern(const Results *results, const Launch *launch, const Reference *reference,
                      uint32_t buffer, Diagnostic *report);

/* locate.c */
/* Finds where in `program` the executor first leaves the reference. Returns false if it fills in `error`. */
bool diff_locate(Session *session, Launch *launch, const Executor *executor, const char *name,
                 const uint32_t program[3], Diagnostic *found, Diagnostic *error);

/* probes.c */
typedef struct {
    const IrValue *value;
    uint64_t start, turns; /* it has `turns` blocks in a row, from element `start` */
} Probe;

typedef struct {
    char
        *text; /* the kernel with one more parameter: a float64 tensor that `program` fills with its values */
    Probe *probes;
    uint32_t count;
    uint64_t elements;
    Kernel *printed; /* which the probes' values belong to */
} Probed;

bool diff_add_probes(Kernel *kernel, const uint32_t program[3], Probed *probed, Diagnostic *error);
void diff_probed_free(Probed *probed);
