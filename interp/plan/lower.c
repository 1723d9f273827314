/* From a kernel to a plan: the passes, and which family lowers each op. */
#include "interp/plan/lower.h"

#include "interp/memory/window.h"
#include "interp/plan/phi.h"
#include "interp/structure/structure.h"

enum { PASSES_BEFORE_WIDENING_ALL = 12 };

static Term lower_constant(Planner *p) {
    const IrOp *op = p->op;
    const IrType *type = ir_result(op)->type;
    const unsigned bytes = lane_bytes(type->element);
    if (op->literals.count == 1)
        return term_constant(p, bytes, plan_lane_of_literal(type->element, op->literals.items));
    void *lanes;
    Term term = term_constant_block(p, varying_all(type), bytes, &lanes);
    for (uint32_t i = 0; i < padded_lanes(type->count); i++) {
        int64_t lane = op->code == IR_MAKE_RANGE
                           ? ir_integer(op, "start", 0) + i % type->count
                           : plan_lane_of_literal(type->element, &op->literals.items[i % type->count]);
        write_lane(lanes, i, bytes, lane);
    }
    return term;
}

static Term lower_poison(Planner *p) {
    const IrType *type = ir_result(p->op)->type;
    void *lanes;
    return type->kind == IR_BLOCK ? term_constant(p, lane_bytes(type->element), 0)
                                  : term_constant_block(p, WINDOW_BITS, 8, &lanes);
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

static Term lower_grid_query(Planner *p) {
    Term result = term_new(p, 0, 4);
    emit_instruction(p, run_grid_query,
                     DETAIL(p, GridQuery, plan_output(p, result), ir_choice(p->op, "axis", IR_GRID_AXES)));
    return result;
}

static void lower_by_family(Planner *p, const IrOp *op) {
    switch (op->code) {
    case IR_CONSTANT: bind_term(p, ir_result(op), lower_constant(p)); break;
    case IR_POISON: bind_term(p, ir_result(op), lower_poison(p)); break;
    case IR_MAKE_RANGE:
        if (!lower_structured_range(p))
            bind_term(p, ir_result(op), lower_constant(p));
        break;
    case IR_PROGRAM_ID:
    case IR_NUM_PROGRAMS: bind_term(p, ir_result(op), lower_grid_query(p)); break;
    case IR_EXTERN: lower_extern(p); break;
    case IR_INLINE_ASM: lower_inline_asm(p); break;
    case IR_SPLAT:
    case IR_UNSPLAT:
    case IR_EXPAND_DIMS:
    case IR_BROADCAST:
    case IR_RESHAPE:
    case IR_TRANS:
    case IR_CAT:
    case IR_JOIN:
    case IR_SPLIT: lower_shape(p); break;
    case IR_GATHER: lower_gather(p); break;
    case IR_HISTOGRAM: lower_histogram(p); break;
    case IR_DOT: lower_dot(p); break;
    case IR_DOT_SCALED: lower_dot_scaled(p); break;
    case IR_REDUCE: lower_reduce(p); break;
    case IR_SCAN: lower_scan(p); break;
    case IR_MAP: lower_map(p); break;
    case IR_LOAD:
    case IR_DESCRIPTOR_LOAD:
    case IR_DESCRIPTOR_GATHER: lower_load(p); break;
    case IR_STORE:
    case IR_DESCRIPTOR_STORE:
    case IR_DESCRIPTOR_SCATTER: lower_store(p); break;
    case IR_ATOMIC_RMW:
    case IR_ATOMIC_CAS:
    case IR_DESCRIPTOR_REDUCE: lower_atomic(p); break;
    case IR_MAKE_BLOCK_PTR:
    case IR_MAKE_DESCRIPTOR: lower_make_window(p); break;
    case IR_ADVANCE: lower_advance(p); break;
    case IR_ASSERT: lower_assert(p); break;
    case IR_PRINT: lower_print(p); break;
    case IR_FOR:
    case IR_WHILE:
    case IR_IF:
    case IR_EXECUTE_REGION: lower_control(p); break;
    case IR_BARRIER: /* a program's lanes move in step */
    case IR_TTG_BARRIER:
    case IR_ASSUME: break;
    default:
        if (!ir_has_trait(op, IR_ELEMENTWISE))
            plan_throw_unsupported(p, "`%s` is not supported", ir_name(op));
        if (!lower_structured(p, lower_elementwise))
            bind_term(p, ir_result(op), lower_elementwise(p));
    }
}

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
    const bool combines = ir_has_trait(op, IR_COMBINES), is_control = op->regions.count && !combines;
    if (!is_control)
        pass_on_provenance(p, op);
    emit_op_event(p, false);
    p->combiner_depth += combines;
    lower_by_family(p, op);
    p->combiner_depth -= combines;
    if (!is_control)
        emit_op_event(p, true);
    poll_after_long_work(p, is_control);
}

const IrOp *lower_body(Planner *p, const IrBlock *block) {
    for (IrOp *const *op = block->ops.items; *op != ir_terminator(block); op++)
        if (!(*op)->is_launch_invariant)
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
    lower_prologue(p, ir_entry(body));
    Label start = plan_new_label(p);
    plan_place_label(p, start);
    p->plan->program_start = p->plan->code.count;
    p->plan->lane_work = p->polled_work = 0;
    lower_kernel_body(p, body);
    /* The grid is a loop around everything but the prologue. */
    PUSH(p->arena, p->loops, (MomentRange){p->labels.items[start].moment, p->moment + 1});
}

const Plan *plan_kernel(IrModule *module, const IrFunction *kernel, PlanSettings settings) {
    Arena *arena = module->arena;
    Binding *bindings = NEW_ARRAY(arena, Binding, module->value_count);
    Plan blank = {
        .kernel = kernel, .settings = settings, .bindings = bindings, .value_count = module->value_count};
    cpu_select(&blank.cpu, settings.tier);
    Plan *plan = NEW(arena, Plan);
    Phi **phis = NEW_ARRAY(arena, Phi *, module->value_count);
    Planner planner;
    unsigned passes = 0;
    do {
        *plan = blank;
        planner = (Planner){.arena = arena,
                            .module = module,
                            .plan = plan,
                            .bindings = bindings,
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

const IrFunction *plan_function(const Plan *plan) { return plan->kernel; }
const PlanSettings *plan_settings(const Plan *plan) { return &plan->settings; }
AccessSites plan_sites(const Plan *plan) { return plan->sites; }
const Cpu *plan_cpu(const Plan *plan) { return &plan->cpu; }
uint32_t plan_value_count(const Plan *plan) { return plan->value_count; }
