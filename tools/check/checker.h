/* What the parts of the sanitizer share. */
#pragma once

#include "ir/dependence.h"
#include "tools/check/check.h"
#include "tools/check/ordering.h"
#include "tools/tensor.h"

/* An element is tainted when it comes from something that is a bug only if it is used. Its taint has a byte
 * for each kind of these, which numbers the place where it arose, or is 0. */
typedef uint32_t Taint;
typedef enum { TAINT_UNDEFINED, TAINT_WRAPPED, TAINT_NAN, TAINT_BAD_DIVISION, TAINT_KINDS } TaintKind;
enum { MAX_SOURCES = 255 };

static inline Taint taint_of_kind(TaintKind kind) { return 0xffU << 8 * kind; }

/* Where a taint arose, with the operands of its latest example. */
typedef struct {
    const IrOp *op;
    int cause; /* tells apart the ways in which one op can taint */
    int64_t operands[3];
} Source;

enum { CAUSE_ARITHMETIC, CAUSE_UNSIGNED, CAUSE_MASKED_OFF, CAUSE_NEVER_WRITTEN };

typedef struct {
    Taint *elements; /* allocated when first needed */
    bool is_tainted;
} Shadow;

/* What is known of the program that one frame runs. */
typedef struct {
    Shadow *shadows; /* by value id */
    Actor actor;
    bool has_failed_assert; /* what follows would not have run on a GPU */
} Program;

/* What is known of a value before the kernel runs. */
enum { IS_USED = 1 << 0, INDEXES_AS_SIGNED = 1 << 1, INDEXES_AS_UNSIGNED = 1 << 2, LOOKS_HASHED = 1 << 3 };

typedef struct {
    const IrOp *op;
    uint64_t count;
    bool is_ignored;
    Diagnostic diagnostic;
} Finding;

typedef struct Conflicts Conflicts;
enum { ROOMS = 4 };

struct Checker {
    Arena arena;
    Diagnostic error;
    bool has_failed;
    const Session *session;
    const Job *job;
    const Plan *plan;
    const Cpu *cpu;
    FindingHandler *handler;
    void *context;

    uint8_t *facts;         /* by value id */
    uint32_t most_lanes;    /* of any value, padded */
    void *rooms[ROOMS];     /* for that many lanes of 8 bytes */
    Tensor *tensors;        /* by argument */
    bool *has_partial_view; /* likewise */
    bool casts_pointers;
    LIST(Source) sources[TAINT_KINDS];
    LIST(Finding *) findings;
    Conflicts *conflicts;

    const Event *event; /* the present one */
    Program *program;
};

/* checker.c */
/* Counts a finding at the current op. Only the first time does it return one to fill in, for finish_finding.
 */
Diagnostic *start_finding(Checker *checker, const char *kind);
/* Adds the variables behind element `index`, and passes the finding on. */
void finish_finding(Checker *checker, uint32_t index);
/* Appends "lane 3 of 64", or "lane [1, 2] of [8, 8]". */
void append_lane_name(char *text, size_t size, const IrType *type, uint32_t index);
/* The buffer that an access's run is in. */
uint32_t buffer_of_run(const Checker *checker, const AccessSite *site, MemoryRun run);

/* facts.c */
void find_facts(Checker *checker);
/* Whether a wrapped operand leaves no trace in the result, as the op is a step of a hash. */
bool hides_wrapping(const Checker *checker, const IrOp *op);

/* taint.c */
static inline const Taint *taints_of(const Checker *checker, const IrValue *value) {
    const Shadow *shadow = &checker->program->shadows[value->id];
    return shadow->is_tainted ? shadow->elements : NULL;
}
/* The value's taints, to be added to. */
Taint *open_taints(Checker *checker, const IrValue *value);
/* The taint for a new example at the current op, whose operands the caller fills in. */
Taint new_taint(Checker *checker, TaintKind kind, int cause, Source **source);
void spread_taints(Checker *checker);
void pass_taints(Checker *checker);

/* sources.c: both add to the taints of the current op's result */
void taint_arithmetic(Checker *checker);
void taint_loaded(Checker *checker, const int32_t *mask);

/* sinks.c. The first returns whether the op's addresses are spoilt. */
bool check_taints_of_access(Checker *checker, const int32_t *mask);
void check_taints_of_branch(Checker *checker);
void report_update_of_unwritten(Checker *checker, uint32_t buffer, size_t byte, uint32_t index);

/* views.c */
bool *find_partial_views(Checker *checker);
void check_view_and_alignment(Checker *checker);

/* hints.c */
void check_hints(Checker *checker);

/* conflicts.c */
Conflicts *plan_conflicts(Checker *checker);
void check_conflicts(Checker *checker);
void start_actor(Checker *checker);

static inline bool is_address_or_mask(const AccessSite *site, const IrValue *operand) {
    const IrOp *op = site->op;
    return operand == ir_operand(op, 0) || operand == site->mask ||
           (op->code >= IR_DESCRIPTOR_LOAD && operand != site->data);
}
