/* What the files that turn ops into instructions share. */
#pragma once

#include "interp/run/frame.h"

/* When a slot is in use. Each instruction, and each step of a fused one, has a reading and a writing moment.
 */
typedef struct {
    uint32_t first, last;
    uint32_t scope;     /* where it is written, or NO_SCOPE if that is in several places */
    uint32_t chain;     /* the fused instruction that writes it, plus 1 */
    bool is_pending;    /* its step has yet to be emitted */
    bool leaves_chain;  /* something else reads it, so it needs all its lanes at once */
    uint32_t stored_at; /* if it may be made in the memory that it is stored to */
    SlotId home;        /* the slot whose storage it uses: usually itself */
} Lifetime;

enum { NO_SCOPE = 0 };

typedef struct {
    uint32_t first, last;
} Span;

typedef struct Chain Chain;
typedef struct Merge Merge;
typedef uint32_t Label;

typedef struct {
    uint32_t instruction, moment;
} Place;

/* Elementwise steps that wait to be emitted together, by the log2 of their lanes. */
typedef struct {
    Chain *chains[MAX_INDEX_BITS + 1];
} Pending;

typedef struct {
    Arena *arena; /* for the plan; a pass that is thrown away leaves its garbage here */
    IrModule *module;
    Plan *plan;
    const IrOp *op; /* being lowered */
    unsigned combiner_depth;
    uint64_t polled_work; /* the plan's lane_work when a poll was last emitted */
    Binding *bindings;
    Table constants;

    LIST(Lifetime) lifetimes;
    uint32_t moment, scope, scopes;
    SlotList inputs, outputs; /* of the next instruction */
    Pending pending;
    LIST(Chain *) chains;
    LIST(Place) labels;
    LIST(uint32_t) jumps;
    LIST(Place) writes;
    LIST(Span) loops;

    /* Where control flow meets, a value's layout is known only after every way in is seen. */
    Merge **merges; /* by value id; they last from pass to pass */
    bool needs_another_pass, merges_are_widest;
} Planner;

/* planner.c: slots, instructions and jumps */

Term new_term(Planner *p, Layout layout, unsigned bytes);
Term new_structured_term(Planner *p, Layout layout, unsigned bytes, const Dims *dims);
Term constant(Planner *p, unsigned bytes, int64_t lane);
Term float_constant(Planner *p, Element element, double value);
/* The caller fills in the padded lanes. */
Term constant_block(Planner *p, Layout layout, unsigned bytes, void **lanes);
/* Both declare what the next instruction touches, and return the term's slot. */
SlotId input(Planner *p, Term term);
SlotId output(Planner *p, Term term);
void emit(Planner *p, Execute *execute, const void *detail);
/* Its output may share storage with `reused`, an input that is not otherwise declared. */
void emit_in_place(Planner *p, Execute *execute, const void *detail, Term reused);
void emit_write(Planner *p, Execute *execute, const void *detail);
/* Counts as a write too. Pending steps wait until after it, and its inputs stay declared for the next. */
void emit_before_write(Planner *p, Execute *execute, const void *detail);
Label new_label(Planner *p);
void place_label(Planner *p, Label label);
/* Emits an instruction that may go on at `label`. Pending steps must have been dealt with. */
void emit_jump(Planner *p, Execute *execute, const void *detail, Label label);
void touch(Planner *p, SlotId slot, uint32_t moment);
void need_scratch(Planner *p, size_t bytes);
_Noreturn void unsupported(Planner *p, const char *format, ...) PRINTF_LIKE(2);

#define DETAIL(p, Type, ...) ((Type *)arena_copy((p)->arena, &(Type){__VA_ARGS__}, sizeof(Type)))

static inline Slot *slot_of(const Planner *p, Term term) { return &p->plan->slots.items[term.slot]; }
static inline Lifetime *lifetime_of(const Planner *p, SlotId slot) { return &p->lifetimes.items[slot]; }
static inline unsigned bytes_of(const Planner *p, Term term) { return slot_of(p, term)->bytes; }
static inline Term term_of(const Planner *p, const IrValue *value) { return p->bindings[value->id].term; }
static inline Term operand_term(const Planner *p, uint32_t index) {
    return term_of(p, ir_operand(p->op, index));
}
static inline Element operand_element(const Planner *p, uint32_t index) {
    return ir_operand(p->op, index)->type->element;
}
static inline void bind(Planner *p, const IrValue *value, Term term) { p->bindings[value->id].term = term; }

/* chain.c: elementwise steps, fused */

Term apply_loop(Planner *p, Loop *loop, const LoopInfo *info, const Term *operands);
Term apply(Planner *p, LoopId loop, const Term *operands);
static inline Term apply1(Planner *p, LoopId loop, Term a) { return apply(p, loop, (Term[3]){a}); }
static inline Term apply2(Planner *p, LoopId loop, Term a, Term b) { return apply(p, loop, (Term[3]){a, b}); }
static inline Term apply3(Planner *p, LoopId loop, Term a, Term b, Term c) {
    return apply(p, loop, (Term[3]){a, b, c});
}
Term apply_remap(Planner *p, Term source, Layout layout, Remap remap);
/* `term` stored over all of `layout`, which includes its own. */
Term expand(Planner *p, Term term, Layout layout);
void prepare_expansion(Remap *remap, Layout from, Layout to, unsigned bytes);
/* Copies `source` to `target`, whose layout includes its own. */
void assign(Planner *p, Term target, Term source);
bool is_last_pending(Planner *p, Term term);
void flush_producer(Planner *p, Term term);
void flush_all(Planner *p);
/* Shrinks the slots that never leave their chain to one strip. */
void finish_chains(Planner *p);

/* storage.c */
void assign_storage(Planner *p);

/* lower.c */
void lower_op(Planner *p, const IrOp *op);
/* Lowers all but the terminator, which it returns. */
const IrOp *lower_body(Planner *p, const IrBlock *block);
/* observe.c */
static inline bool is_observed(const Planner *p) {
    return p->plan->settings.has_events && !p->combiner_depth;
}
/* Declares as inputs what an observer may read during the current op. */
void keep_for_observer(Planner *p);
void observe_op(Planner *p, bool has_run);
void observe_pass(Planner *p, IrValueList from, IrValueList to, bool has_arrived);
