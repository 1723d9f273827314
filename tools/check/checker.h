/* What the parts of the sanitizer share. */
#pragma once

#include "ir/dependence.h"
#include "ptx/ptx.h"
#include "session/tensor.h"
#include "support/range_map.h"
#include "tools/check/check.h"
#include "tools/check/ordering.h"
#include "tools/check/taint.h"
#include "tools/observe/shadows.h"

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
    const AccessSite *block_store; /* its latest, and the phase in which that came */
    uint32_t phase_of_block_store;
    bool has_failed_assert; /* what follows would not have run on a GPU */
    bool is_tainted;        /* some value of it may be */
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
    IS_CONSUMED = 1 << 7,       /* by an op other than a comparison */
    IS_TESTED = 1 << 8,         /* it, or something made from it, is compared */
    IS_SPREAD = 1 << 9,         /* likewise, to every lane of a block */
    IS_UNPACKED = 1 << 10,      /* it is shifted right, so its high bits are another number */
    HINT_IS_FOLLOWED = 1 << 11, /* these two are found when a hint on it proves false */
    HINT_WIDENS = 1 << 12
};

typedef struct {
    const IrOp *op, *other; /* the second is the other side of a conflict, or NULL */
    uint64_t count;
    bool is_ignored;
    const Tensor
        *padded; /* of a write between its rows, which is a warning only if all of it is written too */
    Diagnostic diagnostic;
} Finding;

typedef struct Conflicts Conflicts;
typedef struct Trial Trial;
typedef struct Screen Screen;

struct Checker {
    Observer base;
    FindingHandler *handler;
    void *context;

    uint16_t *use_flags; /* by value id */

    Tensor *tensors;        /* by argument */
    bool *has_partial_view; /* likewise */
    bool casts_pointers, follows_provenance, has_fences, has_padding;
    bool checks_precision, checks_strides, checks_atomic_order;
    bool is_on[CAUSE_COUNT];
    int8_t
        *holds_any_bits; /* by buffer: 1 if it has NaNs with odd payloads, -1 if not, 0 until that is asked */
    int8_t *small_has_filler; /* likewise */
    LIST(Source) sources[TAINT_KINDS];
    LIST(Finding *) findings;
    LIST(CheckedProgram *) programs;
    Conflicts *conflicts;
    RangeMap *reads; /* by buffer: 1 for each byte that was loaded. NULL if that is not followed */
    struct {
        Taint a, b, result;
    } last_meeting;

    CheckedProgram *program; /* of the present event */

    Trial *trial;   /* or NULL */
    Screen *screen; /* NULL unless the trial is a screening */
    bool is_packed; /* its plan is; only a screening has one */
    unsigned worker;
    int64_t unearned_bytes; /* that it has saved for the trial, beyond what its writes have earned */
};

/* checker.c */
/* These count a finding at the current op. Only the first time do they return one to fill in. */
Diagnostic *checker_start_warning(Checker *checker, const char *kind);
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

/* Whether the access may add to what coverage knows of its mask. */
bool checker_is_news_of_mask(const Checker *checker, const Event *event);

/* deadlock.c */
void checker_note_poll(Checker *checker);
void checker_explain_deadlock(const Checker *checker, Diagnostic *fault);

/* provenance.c */
void checker_seed_provenance(Checker *checker);
void checker_follow_provenance(Checker *checker);

/* use_flags.c */
void checker_find_use_flags(Checker *checker);
/* The value of a constant or of a scalar argument; otherwise 0. */
int64_t checker_known_number(const Checker *checker, const IrValue *value);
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
static inline const Source *source_of(const Checker *checker, TaintKind kind, Taint taint) {
    return &checker->sources[kind].items[(taint >> 8 * kind & 0xff) - 1];
}
static inline bool source_has_member(const Source *source, uint32_t member) {
    return source->members[member / 64] >> member % 64 & 1;
}
static inline void source_quote(Source *source, uint32_t lane, int64_t a, int64_t b, int64_t c) {
    memcpy(source->evidence[lane], (int64_t[]){a, b, c}, sizeof source->evidence[lane]);
    source->usual_lane = lane;
}
void taint_spread(Checker *checker);

/* source_table.c */
/* The taint for lanes of the current op's result, which the caller should quote; 0 if it is ignored. */
Taint taint_new(Checker *checker, Cause cause, Source **source);
/* Both, where they differ. */
Taint taint_meet(Checker *checker, Taint a, Taint b);
/* With its undefined part, if that is padding, judged so. */
Taint taint_with_harm(Checker *checker, Taint taint, Harm harm);
/* Whether it is a finding wherever it is used, and so the cause of whatever else goes wrong there. */
bool taint_explains_all(const Checker *checker, Taint taint);
const Source *taint_first_member(const Checker *checker, TaintKind kind, Taint taint);

/* padding.c */
bool padding_is_pending(const Checker *checker, Taint taint);
/* The taints of an operand that has some, as they pass into the op's results. */
const Taint *padding_settle(Checker *checker, const IrOp *op, uint32_t operand);

/* sources.c and unwritten.c: each adds to the taints of the current op's result */
void taint_arithmetic(Checker *checker);
bool checker_cuts_address(const IrOp *op);
void taint_unwritten(Checker *checker);
bool checker_is_unwritten(Checker *checker, uint32_t buffer, size_t byte, Element element);
/* Whether an op that reads may mask lanes off without saying what they hold. */
bool checker_leaves_lanes_undefined(const IrOp *op);
void taint_masked_off(Checker *checker, const int32_t *mask);

/* evidence.c: writes the message and the notes for an element that reaches `use` */
void taint_explain(const Checker *checker, TaintKind kind, IrElement element, const char *use,
                   Diagnostic *finding);

/* sinks.c. The first function returns whether the op's addresses are spoilt. */
bool check_taints_of_access(Checker *checker, const int32_t *mask);
void check_taints_of_branch(Checker *checker);
void check_atomic_sum(Checker *checker);
/* What is loaded through padding is padding. */
void taint_loaded_through_padding(Checker *checker, const int32_t *mask);

/* windows.c. The first returns whether it has reported lanes that a GPU writes beyond the rows. */
bool check_descriptor(Checker *checker, const int32_t *mask);
void check_block_pointer(Checker *checker, const int32_t *mask);

/* precision.c */
void check_precision(Checker *checker);

/* usage.c */
void check_grid(Launch *launch, const Plan *plan);
bool checker_suspects_strides(const Checker *checker);
void check_strides(Checker *checker);
/* Reports a finding that the launch's own line has a part in. */
void check_announce_at_launch(const Launch *launch, Diagnostic *finding);

/* reorder.c: whether an atomic may tell a program who came before it */
bool check_sees_order(const Plan *plan);

/* unread.c */
RangeMap *checker_plan_reads(Checker *checker);
void checker_note_reads(Checker *checker);
void check_unread_inputs(void *self);

/* hint_reach.c */
enum { WIDEST_ACCESS_BYTES = 16 };
bool checker_hint_widens_access(Checker *checker, const IrValue *value, bool is_consecutive);

/* trial.c */
typedef enum { TRIAL_CLEAN, TRIAL_UNDECIDED, TRIAL_STOPPED } TrialOutcome;
/* Unless it is clean or stopped, with `error`, memory is as it was. */
TrialOutcome trial_run(Launch *launch, const Plan *plan, const LaunchParams *params, Diagnostic *error);

/* trial_memory.c. Before an access to those bytes of a history, of which it writes so many. */
void trial_touch(Checker *checker, uint32_t history, size_t start, size_t end, size_t written);

/* screen_events.c: whether the op is a load whose lanes tell if they may be unwritten */
bool screen_sees_filler_in_result(const IrOp *op);
/* screen.c: in place of check_conflicts */
void screen_access(Checker *checker, const int32_t *mask);

/* views.c */
bool *checker_find_partial_views(Checker *checker);
bool checker_is_surely_placed(const Checker *checker, const AccessSite *site);
void check_placement(Checker *checker, const int32_t *mask);
/* Names the element of a fault by the tensor's own axes. */
void checker_reword_fault(Checker *checker, Diagnostic *finding);

/* hints.c */
void check_hints(Checker *checker);

/* conflicts.c */
void check_conflicts(Checker *checker);
bool checker_has_written(const Checker *checker, uint32_t buffer, size_t byte);

/* sync.c */
Conflicts *checker_plan_conflicts(Checker *checker);
void checker_start_clock(Checker *checker);
void checker_acquire_by_comparing(Checker *checker);

static inline bool check_runs_whole_grid(const Launch *launch) {
    return !launch->session->options.programs.first && !launch->session->options.programs.has_end;
}

static inline bool has_ptx(const IrOp *op, PtxTrait trait) {
    return op->code == IR_INLINE_ASM && ptx_inline_traits(ir_text(op, "asm")) & trait;
}

static inline bool is_address_or_mask(const AccessSite *site, const IrValue *operand) {
    const IrOp *op = site->op;
    return operand == ir_operand(op, 0) || operand == site->mask ||
           (ir_has_trait(op, IR_VIA_DESCRIPTOR) && operand != site->data);
}
