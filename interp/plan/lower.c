/* From a kernel to a plan: the passes, and which family lowers each op. */
#include "interp/plan/lower.h"

#include "interp/memory/window.h"
#include "interp/plan/deferral.h"
#include "interp/plan/phi.h"
#include "interp/structure/structure.h"

enum { PASSES_BEFORE_WIDENING_ALL = 12 };

static Term constant_term(Planner *p) {
    const IrOp *op = p->op;
    const IrType *type = ir_result(op)->type;
    const unsigned bytes = lane_bytes(type->element);
    if (op->literals.count == 1)
        return term_constant(p, bytes, plan_lane_of_literal(type->element, op->literals.items));
    void *lanes;
    Term term = term_constant_block(p, varying_all(type) & ~plan_program_bits(p, type), bytes, &lanes);
    const uint32_t count = varying_lanes(term.varying);
    for (uint32_t i = 0; i < padded_lanes(count); i++) {
        int64_t lane = op->code == IR_MAKE_RANGE
                           ? ir_integer(op, "start", 0) + i % count
                           : plan_lane_of_literal(type->element, &op->literals.items[i % count]);
        write_lane(lanes, i, bytes, lane);
    }
    return term;
}

static void lower_poison(Planner *p) {
    const IrType *type = ir_result(p->op)->type;
    void *lanes;
    bind_term(p, ir_result(p->op),
              type->kind == IR_BLOCK ? term_constant(p, lane_bytes(type->element), 0)
                                     : term_constant_block(p, WINDOW_BITS, 8, &lanes));
}

typedef struct {
    SlotId out;
    int axis;
} GridQuery;

static bool run_grid_query(Frame *frame, const Instruction *instruction) {
    const GridQuery *query = instruction->detail;
    const uint32_t *answers =
        instruction->op->code == IR_PROGRAM_ID ? frame->program : frame->run->params->grid;
    set_scalar(frame, query->out, answers[query->axis]);
    return true;
}

static void lower_grid_query(Planner *p) {
    if (p->op->code == IR_PROGRAM_ID && p->plan->programs_per_frame > 1 &&
        ir_choice(p->op, "axis", IR_GRID_AXES) == 0) {
        lower_packed_program_id(p);
        return;
    }
    Term result = term_new(p, 0, 4);
    emit_instruction(p, run_grid_query,
                     DETAIL(p, GridQuery, plan_output(p, result), ir_choice(p->op, "axis", IR_GRID_AXES)));
    bind_term(p, ir_result(p->op), result);
}

static void lower_literals(Planner *p) { bind_term(p, ir_result(p->op), constant_term(p)); }

static void lower_range(Planner *p) {
    if (!lower_structured_range(p))
        lower_literals(p);
}

static void lower_elementwise(Planner *p) {
    DenseLowering *const lower_dense = plan_elementwise_lowering(p->op->code);
    if (!lower_structured(p, lower_dense))
        bind_term(p, ir_result(p->op), lower_dense(p));
}

/* A program's lanes move in step, so it needs no barrier. */
static void lower_nothing(Planner *p) { (void)p; }

static void (*const LOWERINGS[IR_OPCODE_COUNT])(Planner *) = {
    [IR_CONSTANT] = lower_literals,
    [IR_POISON] = lower_poison,
    [IR_MAKE_RANGE] = lower_range,
    [IR_PROGRAM_ID] = lower_grid_query,
    [IR_NUM_PROGRAMS] = lower_grid_query,
    [IR_EXTERN] = lower_extern,
    [IR_INLINE_ASM] = lower_inline_asm,
    [IR_SPLAT] = lower_shape,
    [IR_UNSPLAT] = lower_shape,
    [IR_EXPAND_DIMS] = lower_shape,
    [IR_BROADCAST] = lower_shape,
    [IR_RESHAPE] = lower_shape,
    [IR_TRANS] = lower_shape,
    [IR_CAT] = lower_shape,
    [IR_JOIN] = lower_shape,
    [IR_SPLIT] = lower_shape,
    [IR_GATHER] = lower_gather,
    [IR_HISTOGRAM] = lower_histogram,
    [IR_DOT] = lower_dot,
    [IR_DOT_SCALED] = lower_dot_scaled,
    [IR_REDUCE] = lower_reduce,
    [IR_SCAN] = lower_scan,
    [IR_MAP] = lower_map,
    [IR_LOAD] = lower_load,
    [IR_DESCRIPTOR_LOAD] = lower_load,
    [IR_DESCRIPTOR_GATHER] = lower_load,
    [IR_STORE] = lower_store,
    [IR_DESCRIPTOR_STORE] = lower_store,
    [IR_DESCRIPTOR_SCATTER] = lower_store,
    [IR_ATOMIC_RMW] = lower_atomic,
    [IR_ATOMIC_CAS] = lower_atomic,
    [IR_DESCRIPTOR_REDUCE] = lower_atomic,
    [IR_MAKE_BLOCK_PTR] = lower_make_window,
    [IR_MAKE_DESCRIPTOR] = lower_make_window,
    [IR_ADVANCE] = lower_advance,
    [IR_ASSERT] = lower_assert,
    [IR_PRINT] = lower_print,
    [IR_FOR] = lower_control,
    [IR_WHILE] = lower_control,
    [IR_IF] = lower_control,
    [IR_EXECUTE_REGION] = lower_control,
    [IR_BARRIER] = lower_nothing,
    [IR_TTG_BARRIER] = lower_nothing,
    [IR_ASSUME] = lower_nothing,
};

bool plan_knows_op(IrOpcode code) { return LOWERINGS[code] || plan_elementwise_lowering(code); }

static bool is_address(const IrType *type) { return type->pointee || type->kind != IR_BLOCK; }

/* Only arithmetic and shape ops keep a pointer's provenance: one that is loaded or made of integers has none.
 */
static void pass_on_provenance(Planner *p, const IrOp *op) {
    bool derives = ir_has_trait(op, IR_PURE) && !op->regions.count && op->code != IR_INT_TO_PTR &&
                   op->code != IR_INLINE_ASM && op->code != IR_EXTERN;
    int provenance = derives ? PROVENANCE_NONE : PROVENANCE_UNKNOWN;
    EACH (operand, op->operands)
        if (is_address((*operand)->type))
            provenance = join_provenances(provenance, p->bindings[(*operand)->id].provenance);
    EACH (result, op->results)
        p->bindings[(*result)->id].provenance = is_address((*result)->type) ? provenance : PROVENANCE_NONE;
}

static bool run_poll(Frame *frame, const Instruction *instruction) {
    (void)instruction;
    return !frame_should_stop_now(frame) || frame_halt(frame, PROGRAM_STOPPED);
}

/* So that a timeout or Ctrl-C also stops long work that has no loop. */
static void poll_after_long_work(Planner *p, bool is_control) {
    enum { WORK_PER_POLL = 1 << 24 };
    if (p->combiner_depth || (!is_control && p->plan->lane_work - p->polled_work < WORK_PER_POLL))
        return;
    if (!is_control)
        emit_instruction(p, run_poll, NULL);
    p->polled_work = p->plan->lane_work;
}

void lower_op(Planner *p, const IrOp *op) {
    p->op = op;
    if (!plan_knows_op(op->code))
        plan_throw_unsupported(p, "`%s` is not supported", ir_name(op));
    const bool combines = ir_has_trait(op, IR_COMBINES), is_control = op->regions.count && !combines;
    if (!is_control)
        pass_on_provenance(p, op);
    emit_op_event(p, false);
    p->combiner_depth += combines;
    (LOWERINGS[op->code] ? LOWERINGS[op->code] : lower_elementwise)(p);
    p->combiner_depth -= combines;
    if (!is_control)
        emit_op_event(p, true);
    poll_after_long_work(p, is_control);
}

static bool run_mark(Frame *frame, const Instruction *instruction) {
    _Atomic uint8_t *marks = frame->run->params->marks;
    const uint32_t mark = *(const uint32_t *)instruction->detail;
    if (marks && !marks[mark]) /* a write would take the line from the other cores */
        marks[mark] = 1;
    return true;
}

const IrOp *lower_body(Planner *p, const IrBlock *block) {
    if (p->plan->settings.marks_blocks && !p->combiner_depth)
        emit_instruction(p, run_mark, DETAIL(p, uint32_t, block->mark));
    for (IrOp *const *op = block->ops.items; *op != ir_terminator(block); op++)
        if (!(*op)->is_launch_invariant && !plan_is_deferred(p, *op))
            lower_op(p, *op);
    return ir_terminator(block);
}

static void lower_prologue(Planner *p, const IrBlock *entry) {
    const uint32_t count = entry->arguments.count;
    for (uint32_t i = 0; i < count; i++) {
        const IrValue *argument = entry->arguments.items[i];
        const IrType *type = argument->type;
        if (type->kind != IR_DESCRIPTOR && type->rank)
            arena_throw(p->arena, "unsupported", argument->location,
                        "a kernel cannot take a `%s` as an argument", type->name);
        Term term = term_new(p, 0, is_address(type) ? 8 : lane_bytes(type->element));
        plan_touch(p, term.slot, 0);
        p->bindings[argument->id] = (Binding){term, is_address(type) ? (int)i : PROVENANCE_NONE};
    }
    for (uint32_t i = 0; i < count; i++)
        if (entry->arguments.items[i]->type->kind == IR_DESCRIPTOR)
            window_bind_argument(p, i);
    EACH (op, entry->ops)
        if ((*op)->is_launch_invariant)
            lower_op(p, *op);
}

static void lower_kernel(Planner *p) {
    const IrRegion *body = &p->plan->kernel->body;
    plan_find_deferred(p);
    lower_prologue(p, ir_entry(body));
    Label start = plan_new_label(p);
    plan_place_label(p, start);
    p->plan->program_start = p->plan->code.count;
    p->plan->lane_work = p->polled_work = 0;
    lower_kernel_body(p, body);
    /* The grid is a loop around everything but the prologue. */
    PUSH(p->arena, p->loops, (MomentRange){p->labels.items[start].moment, p->moment + 1});
}

static Plan *make_plan(IrModule *module, const IrFunction *kernel, PlanSettings settings, uint32_t programs) {
    Arena *arena = module->arena;
    Binding *bindings = NEW_ARRAY(arena, Binding, module->value_count);
    Plan blank = {.kernel = kernel,
                  .settings = settings,
                  .bindings = bindings,
                  .value_count = module->value_count,
                  .sites_that_paid = NEW(arena, _Atomic uint64_t),
                  .programs_per_frame = programs};
    cpu_select(&blank.cpu, settings.tier);
    Plan *plan = NEW(arena, Plan);
    Phi **phis = NEW_ARRAY(arena, Phi *, module->value_count);
    const bool *is_heard = settings.choose_heard ? settings.choose_heard(module, kernel) : NULL;
    Planner planner;
    unsigned passes = 0;
    do {
        *plan = blank;
        planner = (Planner){.arena = arena,
                            .module = module,
                            .plan = plan,
                            .bindings = bindings,
                            .is_heard = is_heard,
                            .phis = phis,
                            .scope = 1,
                            .scopes = 1,
                            .phis_are_widest = ++passes > PASSES_BEFORE_WIDENING_ALL};
        lower_kernel(&planner);
    } while (planner.needs_another_pass);

    EACH (index, planner.jumps) {
        Instruction *jump = &plan->code.items[*index];
        jump->target = planner.labels.items[jump->target].instruction;
    }
    chain_finish_all(&planner);
    plan_assign_storage(&planner);
    return plan;
}

const Plan *plan_kernel(IrModule *module, const IrFunction *kernel, PlanSettings settings) {
    Plan *plan = make_plan(module, kernel, settings, 1);
    /* A hint speaks of the axes that its value has in the source. */
    const bool suits_observer =
        !settings.has_events || (settings.choose_heard && !ir_has_op(&kernel->body, ir_has_hint));
    const bool may_pack =
        plan_uses(plan, FAST_PACKS) && plan_uses(plan, FAST_STRUCTURE) && suits_observer && !plan->may_wait;
    const IrFunction *packable =
        may_pack && !settings.has_events ? plan_without_block_pointers(module, kernel) : kernel;
    const uint32_t programs = may_pack ? plan_choose_pack(packable, &settings) : 1;
    if (programs > 1)
        plan->packed = make_plan(module, plan_pack_kernel(module, packable, programs), settings, programs);
    return plan;
}

bool plan_has_settings(const Plan *plan, const PlanSettings *settings) {
    const PlanSettings *own = &plan->settings;
    return own->tier == settings->tier && own->disabled == settings->disabled &&
           own->numerics == settings->numerics && own->target == settings->target &&
           own->warps == settings->warps && own->has_events == settings->has_events &&
           own->choose_heard == settings->choose_heard && own->most_packed == settings->most_packed &&
           own->marks_blocks == settings->marks_blocks;
}

const IrFunction *plan_function(const Plan *plan) { return plan->kernel; }
const PlanSettings *plan_settings(const Plan *plan) { return &plan->settings; }
const Plan *plan_packed(const Plan *plan) { return plan->packed; }
AccessSites plan_sites(const Plan *plan) { return plan->sites; }
const Cpu *plan_cpu(const Plan *plan) { return &plan->cpu; }
uint32_t plan_value_count(const Plan *plan) { return plan->value_count; }
