/* Packs: with small blocks, each op costs more than its work, so neighbouring programs along x run as one
 * more axis of every value. What they share does not vary along it, and so costs nothing. run/packs.c runs
 * them. */
#include "interp/structure/structure.h"

enum {
    PACK_LANES = 8192, /* in the largest block of a pack */
    LEAST_PACK = 8,
    MOST_PACKED_OPS = 2000
};

static bool may_be_packed(const IrOp *op) {
    switch (ir_family(op)) {
    case IR_SOURCE:
    case IR_ELEMENTWISE:
    case IR_ALONG_AXIS:
    case IR_CONTROL: return true;
    case IR_MOVE: return op->code != IR_CAT;
    case IR_ACCESS:
        return (op->code == IR_LOAD || op->code == IR_STORE) && !ir_integer(op, "isVolatile", false);
    case IR_EFFECT: return op->code != IR_PRINT;
    case IR_PACKED:
    case IR_LOOKUP:
    case IR_PRODUCT:
    case IR_COUNTING:
    case IR_WINDOW: return false;
    }
    return false;
}

static bool is_product(const IrOp *op) { return ir_family(op) == IR_PRODUCT; }

const IrFunction *plan_without_block_pointers(IrModule *module, const IrFunction *kernel) {
    if (!ir_has_op(&kernel->body, ir_may_expand) || ir_has_op(&kernel->body, is_product))
        return kernel;
    IrFunction *copy = ir_inline(module, kernel);
    ir_expand_block_pointers(module, copy);
    return copy;
}

static bool stays_scalar(const IrValue *value) {
    const IrOp *owner = value->block->region->owner;
    const bool is_shared =
        value->definition ? value->definition->is_launch_invariant : !owner && !value->block->index;
    return !value->type->rank && (is_shared || (owner && ir_has_trait(owner, IR_COMBINES)));
}

static bool is_not_scalar_arithmetic(const IrOp *op) {
    EACH (operand, op->operands)
        if (!stays_scalar(*operand))
            return true;
    const bool is_arithmetic = op->code == IR_CONSTANT || ir_family(op) == IR_ELEMENTWISE;
    return is_arithmetic ? ir_result(op)->type->rank > 0
                         : op->code != IR_IF && !ir_has_trait(op, IR_TERMINATOR);
}

typedef struct {
    const IrOp *last_atomic;
    uint32_t ops, most_lanes;
} Survey;

static bool survey_values(Survey *survey, IrValueList values) {
    EACH (value, values) {
        if ((*value)->type->kind != IR_BLOCK || (*value)->type->rank == IR_MAX_RANK)
            return false;
        survey->most_lanes = MAX(survey->most_lanes, (*value)->type->count);
    }
    return true;
}

/* Returns whether the region can be packed. */
static bool survey_region(Survey *survey, const IrRegion *region) {
    EACH (block, region->blocks) {
        if (!survey_values(survey, (*block)->arguments))
            return false;
        EACH (op, (*block)->ops) {
            if (++survey->ops > MOST_PACKED_OPS || !(may_be_packed(*op) || *op == survey->last_atomic) ||
                !survey_values(survey, (*op)->results))
                return false;
            EACH (inner, (*op)->regions)
                if (!survey_region(survey, *inner) ||
                    (ir_has_trait(*op, IR_COMBINES) && ir_has_op(*inner, is_not_scalar_arithmetic)))
                    return false;
        }
    }
    return true;
}

/* A pack that fails runs again, which an atomic must not. But once the last op has begun to write, nothing
 * can fail. */
const IrOp *plan_last_atomic(const IrFunction *kernel) {
    const IrOpList ops = ir_entry(&kernel->body)->ops;
    const IrOp *last = kernel->body.blocks.count == 1 && ops.count > 1 ? ops.items[ops.count - 2] : NULL;
    return last && last->code == IR_ATOMIC_RMW ? last : NULL;
}

uint32_t plan_choose_pack(const IrFunction *kernel, const PlanSettings *settings) {
    const uint32_t most = settings->most_packed;
    Survey survey = {settings->has_events ? NULL : plan_last_atomic(kernel), .most_lanes = 1};
    if (!survey_region(&survey, &kernel->body) || survey.most_lanes > PACK_LANES / LEAST_PACK)
        return 1;
    return MIN(PACK_LANES / survey.most_lanes, most ? most : MOST_PACKED_PROGRAMS);
}

typedef struct {
    IrModule *module;
    uint32_t programs;
} Packing;

static void pack_values(const Packing *packing, IrValueList values) {
    EACH (value, values) {
        IrType type = *(*value)->type;
        memmove(type.shape + 1, type.shape, type.rank++ * sizeof *type.shape);
        type.shape[0] = packing->programs;
        (*value)->type = ir_type(packing->module, type);
    }
}

/* The op shares its attributes with the original, so they are copied. */
static void renumber_axes(Arena *arena, IrOp *op) {
    const __typeof__(op->attributes) shared = op->attributes;
    op->attributes = (__typeof__(shared)){0};
    EACH (attribute, shared) {
        IrAttribute copy = *attribute;
        const bool is_order = same_text(copy.name, "order");
        if (is_order || same_text(copy.name, "axis")) {
            copy.integers = (IrIntegerList){0};
            if (is_order)
                PUSH(arena, copy.integers, 0);
            EACH (axis, attribute->integers)
                PUSH(arena, copy.integers, *axis + 1);
        }
        PUSH(arena, op->attributes, copy);
    }
}

/* A scalar may choose between blocks, but a pack's scalars are vectors. */
static void splat_condition(IrModule *module, IrOp *select, IrBlock *block) {
    IrValue *condition = ir_operand(select, 0);
    if (ir_result(select)->type->rank <= MAX(condition->type->rank, 1U))
        return;
    IrOp *splat = NEW(module->arena, IrOp);
    *splat = (IrOp){
        .code = IR_SPLAT, .is_launch_invariant = select->is_launch_invariant, .location = select->location};
    PUSH(module->arena, splat->operands, condition);
    select->operands.items[0] =
        ir_new_value(module, ir_block_type(module, ir_result(select)->type, condition->type), block, splat);
    PUSH(module->arena, splat->results, ir_operand(select, 0));
    PUSH(module->arena, block->ops, splat);
}

/* The insides of combiners stay scalars, and so do the scalars that all programs share, which they may use.
 */
static void pack_region(const Packing *packing, IrRegion *region) {
    EACH (block, region->blocks) {
        if (region->owner || (*block)->index)
            pack_values(packing, (*block)->arguments);
        const IrOpList ops = (*block)->ops;
        (*block)->ops = (IrOpList){0};
        EACH (op, ops) {
            if (!(*op)->is_launch_invariant || !stays_scalar(ir_result(*op)))
                pack_values(packing, (*op)->results);
            renumber_axes(packing->module->arena, *op);
            if ((*op)->code == IR_SELECT)
                splat_condition(packing->module, *op, *block);
            PUSH(packing->module->arena, (*block)->ops, *op);
            for (uint32_t i = 0; !ir_has_trait(*op, IR_COMBINES) && i < (*op)->regions.count; i++)
                pack_region(packing, (*op)->regions.items[i]);
        }
    }
}

const IrFunction *plan_pack_kernel(IrModule *module, const IrFunction *kernel, uint32_t programs) {
    IrFunction *copy = ir_inline(module, kernel);
    ir_hoist_invariants(module, copy);
    pack_region(&(Packing){module, programs}, &copy->body);
    plan_sink_updates(module->arena, copy);
    return copy;
}

typedef struct {
    SlotId out, in;
} Agreement;

static bool run_agreement(Frame *frame, const Instruction *instruction) {
    const Agreement *agreement = instruction->detail;
    const Slot *slot = &frame->slots[agreement->in];
    const char *lanes = dense_lanes(frame, agreement->in);
    if (memcmp(lanes, lanes + slot->bytes, (size_t)(slot->lanes - 1) * slot->bytes) != 0)
        return frame_halt(frame, PROGRAM_STOPPED);
    set_scalar(frame, agreement->out, read_lane(lanes, 0, slot->bytes));
    return true;
}

Term term_agreed(Planner *p, Term term) {
    if (!term.varying)
        return term;
    const Term scalar = term_new(p, 0, bytes_of(p, term));
    const SlotId in = plan_input(p, term);
    emit_instruction(p, run_agreement, DETAIL(p, Agreement, plan_output(p, scalar), in));
    return scalar;
}
