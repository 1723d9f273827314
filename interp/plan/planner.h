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
} MomentRange;

typedef struct Chain Chain;
typedef struct Deferral Deferral;
typedef struct Phi Phi;
typedef uint32_t Label;

typedef struct {
    uint32_t instruction, moment;
} CodePoint;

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
    const bool *is_heard; /* by value id; NULL if all are */
    Table constants;
    Deferral *deferral; /* NULL if every op is lowered where it stands */

    LIST(Lifetime) lifetimes;
    uint32_t moment, scope, scopes;
    SlotList inputs, outputs; /* of the next instruction */
    Pending pending;
    LIST(Chain *) chains;
    LIST(CodePoint) labels;
    LIST(uint32_t) jumps;
    LIST(CodePoint) writes;
    LIST(MomentRange) loops;

    /* Where control flow meets, a value's varying bits are known only after every way in is seen. */
    Phi **phis; /* by value id; they last from pass to pass */
    bool needs_another_pass, phis_are_widest;
} Planner;

/* planner.c: slots, instructions and jumps */

Term term_new(Planner *p, VaryingBits varying, unsigned bytes);
Term term_new_structured(Planner *p, VaryingBits varying, unsigned bytes, const Dims *dims);
Term term_constant(Planner *p, unsigned bytes, int64_t lane);
Term term_float(Planner *p, Element element, double value);
/* The caller fills in the padded lanes. */
Term term_constant_block(Planner *p, VaryingBits varying, unsigned bytes, void **lanes);
/* Both declare what the next instruction touches, and return the term's slot. */
SlotId plan_input(Planner *p, Term term);
SlotId plan_output(Planner *p, Term term);
void emit_instruction(Planner *p, Execute *execute, const void *detail);
/* Its output may share storage with `reused`, an input that is not otherwise declared. */
void emit_in_place(Planner *p, Execute *execute, const void *detail, Term reused);
/* The instruction that was just emitted may change memory that loads have borrowed. */
void plan_note_write(Planner *p);
void emit_write(Planner *p, Execute *execute, const void *detail);
/* Counts as a write too. Pending steps wait until after it, and its inputs stay declared for the next. */
void emit_before_write(Planner *p, Execute *execute, const void *detail);
Label plan_new_label(Planner *p);
void plan_place_label(Planner *p, Label label);
/* Emits an instruction that may go on at `label`. Pending steps must have been dealt with. */
void emit_jump(Planner *p, Execute *execute, const void *detail, Label label);
void plan_touch(Planner *p, SlotId slot, uint32_t moment);
void plan_need_scratch(Planner *p, size_t bytes);
_Noreturn void plan_throw_unsupported(Planner *p, const char *format, ...) PRINTF_LIKE(2);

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
static inline void bind_term(Planner *p, const IrValue *value, Term term) {
    p->bindings[value->id].term = term;
}

/* chain.c: elementwise steps, fused */

Term term_apply_loop(Planner *p, Loop *loop, const LoopInfo *info, const Term *operands);
Term term_apply(Planner *p, LoopId loop, const Term *operands);
static inline Term term_apply1(Planner *p, LoopId loop, Term a) { return term_apply(p, loop, (Term[3]){a}); }
static inline Term term_apply2(Planner *p, LoopId loop, Term a, Term b) {
    return term_apply(p, loop, (Term[3]){a, b});
}
static inline Term term_apply3(Planner *p, LoopId loop, Term a, Term b, Term c) {
    return term_apply(p, loop, (Term[3]){a, b, c});
}
Term term_apply_remap(Planner *p, Term source, VaryingBits varying, Remap remap);
/* `term` stored over all of `varying`, which includes its own. */
Term term_expand(Planner *p, Term term, VaryingBits varying);
void plan_prepare_expansion(Remap *remap, VaryingBits from, VaryingBits to, unsigned bytes);
/* Copies `source` to `target`, whose varying bits include its own. */
void term_assign(Planner *p, Term target, Term source);
/* Likewise for what `lower` returns. If its last step can write to `target` instead, there is no copy. */
void term_compute_into(Planner *p, Term target, Term (*lower)(Planner *));
bool chain_is_last_pending(Planner *p, Term term);
void chain_flush_producer(Planner *p, Term term);
void chain_flush_all(Planner *p);
/* Shrinks the slots that never leave their chain to one strip, and fuses runs of steps. */
void chain_finish_all(Planner *p);

/* storage.c */
void plan_assign_storage(Planner *p);

/* pack.c */
/* A pack cannot have block pointers. This is `kernel` itself if a copy without them would not help. */
const IrFunction *plan_without_block_pointers(IrModule *module, const IrFunction *kernel);
/* How many programs of `kernel` to run at a time; 1 if they are large, or must run alone. */
uint32_t plan_choose_pack(const IrFunction *kernel, const PlanSettings *settings);
/* The kernel's last op, if it is an atomic that a pack may have; or NULL. */
const IrOp *plan_last_atomic(const IrFunction *kernel);
/* A copy in which every value has one more axis, outermost, for that many neighbouring programs. */
const IrFunction *plan_pack_kernel(IrModule *module, const IrFunction *kernel, uint32_t programs);
/* The index bits of a type that tell a frame's programs apart. */
static inline VaryingBits plan_program_bits(const Planner *p, const IrType *type) {
    const uint32_t programs = type->rank ? p->plan->programs_per_frame : 1;
    return type->count - type->count / programs;
}
/* A scalar that steers control flow. If a pack's programs turn out not to agree on it, they give up. */
Term term_agreed(Planner *p, Term term);

/* updates.c */
/* Moves the stores that overwrite what a packed kernel has loaded to its end, where it can. */
void plan_sink_updates(Arena *arena, IrFunction *packed);
/* Before a store: if those start here, emits the test that they may run. */
void plan_allow_updates(Planner *p);

/* lower.c */
void lower_op(Planner *p, const IrOp *op);
/* Lowers all but the terminator, which it returns. */
const IrOp *lower_body(Planner *p, const IrBlock *block);
/* observe.c */
static inline bool is_observed(const Planner *p) {
    return p->plan->settings.has_events && !p->combiner_depth;
}
/* Declares as inputs what an observer may read during the current op. */
void plan_keep_for_observer(Planner *p);
void emit_op_event(Planner *p, bool has_run);
void emit_pass_event(Planner *p, IrValueList from, IrValueList to, bool has_arrived);
