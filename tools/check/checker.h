/* What the parts of the sanitizer share. */
#pragma once

#include "ir/dependence.h"
#include "session/tensor.h"
#include "tools/check/check.h"
#include "tools/check/ordering.h"
#include "tools/observe/shadows.h"

/* An element is tainted when it comes from something that is a bug only if it is used. Its taint has a byte
 * for each kind of these, which numbers the place where it arose, or is 0. */
typedef uint32_t Taint;
typedef enum { TAINT_UNDEFINED, TAINT_WRAPPED, TAINT_NAN, TAINT_BAD_DIVISION, TAINT_KINDS } TaintKind;
enum { MAX_SOURCES = 255 };

static inline Taint taint_of_kind(TaintKind kind) { return 0xffU << 8 * kind; }

/* Where a taint arose, with the operands of its latest example. Where taints meet, a copy of one stands for
 * all. */
typedef struct {
    const IrOp *op;
    int cause; /* tells apart the ways in which one op can taint */
    bool is_ignored;
    int64_t operands[3];
    uint64_t members[(MAX_SOURCES + 63) / 64]; /* a bit for each single source that it stands for */
} Source;

/* An unsigned difference that falls below zero has its own cause, as a later sum may put it right. */
enum { CAUSE_ARITHMETIC, CAUSE_UNSIGNED, CAUSE_BELOW_ZERO, CAUSE_MASKED_OFF, CAUSE_NEVER_WRITTEN };

/* Where all of a value's pointers came from. Both count from 1, and are 0 if unknown. */
typedef struct {
    uint32_t buffer, argument;
} Provenance;

/* What a value carries as a whole. */
typedef struct {
    Poll poll;
    Provenance provenance; /* followed only if the plan has lost track of some pointer */
} ValueTags;

/* What is known of the program that one frame runs. */
typedef struct {
    Shadows taints;
    ValueTags *tags; /* by value id */
    ProgramClock actor;
    const AccessSite *poll; /* the latest read that steers it; NULL once it has finished */
    uint64_t polled_address;
    bool has_failed_assert; /* what follows would not have run on a GPU */
} CheckedProgram;

/* What is known of a value before the kernel runs. */
enum {
    IS_USED = 1 << 0,
    STEERS = 1 << 1, /* an address, a mask or a branch depends on it */
    /* It steers, and its wrapping would show there. An equality suits either sign. */
    INDEXES_AS_SIGNED = 1 << 2,
    INDEXES_AS_UNSIGNED = 1 << 3,
    INDEXES_AS_EITHER = 1 << 4,
    INDEXES = INDEXES_AS_SIGNED | INDEXES_AS_UNSIGNED | INDEXES_AS_EITHER,
    IS_LOADED = 1 << 5, /* it is made from what memory held */
    LOOKS_HASHED = 1 << 6,
    IS_CONSUMED = 1 << 7, /* by an op other than a comparison */
    IS_TESTED = 1 << 8,   /* it, or something made from it, is compared */
    IS_SPREAD = 1 << 9    /* likewise, to every lane of a block */
};

typedef struct {
    const IrOp *op, *other; /* the second is the other side of a conflict, or NULL */
    uint64_t count;
    bool is_ignored;
    Diagnostic diagnostic;
} Finding;

typedef struct Conflicts Conflicts;

struct Checker {
    Observer base;
    FindingHandler *handler;
    void *context;

    uint16_t *use_flags; /* by value id */

    Tensor *tensors;        /* by argument */
    bool *has_partial_view; /* likewise */
    bool casts_pointers, follows_provenance, has_fences;
    LIST(Source) sources[TAINT_KINDS];
    LIST(Finding *) findings;
    LIST(CheckedProgram *) programs;
    Conflicts *conflicts;
    struct {
        Taint a, b, result;
    } last_meeting;

    CheckedProgram *program; /* of the present event */
};

/* checker.c */
/* Both count a finding at the current op. Only the first time do they return one to fill in. */
Diagnostic *checker_start_finding(Checker *checker, const char *kind);
Diagnostic *checker_start_conflict(Checker *checker, const char *kind, const IrOp *other);
/* Adds the variables behind element `index`, and passes the finding on. */
void checker_finish_finding(Checker *checker, uint32_t index);
/* Appends "lane 3 of 64", or "lane [1, 2] of [8, 8]". */
void checker_append_lane_name(char *text, size_t size, const IrType *type, uint32_t index);

/* Appends "program (1, 0, 0)". */
void checker_append_program_name(char *text, size_t size, const Launch *launch, uint64_t number);
bool checker_share_a_line(const Location *a, const Location *b);
/* Whether the finding or one of its notes points to that line. */
bool checker_shows_line(const Diagnostic *finding, const Location *location);

/* deadlock.c */
void checker_note_poll(Checker *checker);
void checker_explain_deadlock(const Checker *checker, Diagnostic *fault);

/* provenance.c */
void checker_seed_provenance(Checker *checker);
void checker_follow_provenance(Checker *checker);

/* use_flags.c */
void checker_find_use_flags(Checker *checker);
/* Whether a wrapped operand leaves no trace in the result, as the op is a step of a hash. */
bool checker_hides_wrapping(const Checker *checker, const IrOp *op);

/* taint.c */
static inline const Taint *taints_of(const Checker *checker, const IrValue *value) {
    return shadows_read(&checker->program->taints, value);
}
/* The value's taints, to be added to. */
static inline Taint *taint_open(Checker *checker, const IrValue *value) {
    return shadows_edit(&checker->base, &checker->program->taints, value);
}
/* The taint for a new example at the current op, whose operands the caller fills in; 0 if it is ignored. */
Taint taint_new(Checker *checker, TaintKind kind, int cause, Source **source);
static inline const Source *source_of(const Checker *checker, TaintKind kind, Taint taint) {
    return &checker->sources[kind].items[(taint >> 8 * kind & 0xff) - 1];
}
void taint_spread(Checker *checker);

/* sources.c: both add to the taints of the current op's result */
void taint_arithmetic(Checker *checker);
void taint_loaded(Checker *checker, const int32_t *mask);

/* sinks.c. The first function returns whether the op's addresses are spoilt. */
extern const char *const TAINT_FINDINGS[TAINT_KINDS];
bool check_taints_of_access(Checker *checker, const int32_t *mask);
void check_taints_of_branch(Checker *checker);
void checker_report_update_of_unwritten(Checker *checker, uint32_t buffer, size_t byte, uint32_t index);

/* views.c */
bool *checker_find_partial_views(Checker *checker);
void check_placement(Checker *checker);

/* hints.c */
void check_hints(Checker *checker);

/* conflicts.c */
void check_conflicts(Checker *checker);

/* sync.c */
Conflicts *checker_plan_conflicts(Checker *checker);
void checker_start_clock(Checker *checker);
void checker_acquire_by_comparing(Checker *checker);

static inline bool has_ptx(const IrOp *op, const char *word) {
    return op->code == IR_INLINE_ASM && strstr(ir_text(op, "asm"), word);
}

static inline bool is_address_or_mask(const AccessSite *site, const IrValue *operand) {
    const IrOp *op = site->op;
    return operand == ir_operand(op, 0) || operand == site->mask ||
           (ir_has_trait(op, IR_VIA_DESCRIPTOR) && operand != site->data);
}
