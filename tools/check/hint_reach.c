/* Whether a hint can make the compiler widen an access. Only that turns a false one into a wrong result. */
#include "tools/check/checker.h"

typedef struct {
    const Checker *checker;
    bool *is_reached; /* by value id */
    bool is_consecutive, has_changed;
} HintFlow;

static void reach_all(HintFlow *flow, IrValueList values) {
    EACH (value, values) {
        flow->has_changed |= !flow->is_reached[(*value)->id];
        flow->is_reached[(*value)->id] = true;
    }
}

/* A product of consecutive numbers is not consecutive, and the compiler forgets what their first was a
 * multiple of. A product with an aligned stride is aligned with or without the hint. */
static bool ends_hint(const HintFlow *flow, const IrOp *op) {
    if (op->code != IR_MULI)
        return op->results.count && ir_family(op) != IR_CONTROL &&
               element_is_float(ir_result(op)->type->element) && ir_result(op)->type->kind == IR_BLOCK;
    const int64_t factor =
        checker_known_number(flow->checker, ir_operand(op, flow->is_reached[ir_operand(op, 0)->id]));
    return flow->is_consecutive ? factor != 1 : factor && factor % WIDEST_ACCESS_BYTES == 0;
}

/* Which of a loop's or a branch's values takes which is not told apart. */
static void reach_through_control(HintFlow *flow, const IrOp *op) {
    reach_all(flow, op->results);
    EACH (region, op->regions)
        EACH (block, (*region)->blocks)
            reach_all(flow, (*block)->arguments);
    EACH (successor, op->successors)
        reach_all(flow, successor->block->arguments);
}

static void follow_hint(HintFlow *flow, const IrRegion *region) {
    EACH (block, region->blocks) {
        EACH (item, (*block)->ops) {
            const IrOp *op = *item;
            bool is_reached = false;
            EACH (operand, op->operands)
                is_reached |= flow->is_reached[(*operand)->id];
            if (is_reached && ir_family(op) == IR_CONTROL && op->code != IR_IF)
                reach_through_control(flow, region->owner && ir_has_trait(op, IR_TERMINATOR) &&
                                                    !op->successors.count
                                                ? region->owner
                                                : op);
            else if (is_reached && ir_family(op) != IR_ACCESS && ir_family(op) != IR_CONTROL &&
                     !ends_hint(flow, op))
                reach_all(flow, op->results);
            EACH (inner, op->regions)
                follow_hint(flow, *inner);
        }
    }
}

/* Whether it has a term that was loaded as one number, with no hint. The compiler then cannot align it. */
static bool has_unknown_alignment(const IrValue *value, unsigned depth) {
    const IrOp *op = value->definition;
    if (!op || !depth || ir_has_hint(op))
        return false;
    if (op->code == IR_LOAD)
        return !value->type->rank;
    const bool adds = op->code == IR_ADDI || op->code == IR_ADDPTR;
    return (adds || op->code == IR_SPLAT || op->code == IR_EXTSI || op->code == IR_EXTUI) &&
           (has_unknown_alignment(ir_operand(op, 0), depth - 1) ||
            (adds && has_unknown_alignment(ir_operand(op, 1), depth - 1)));
}

/* The loaded term must lie beside the hinted one, not behind it. */
static bool cannot_be_widened(const HintFlow *flow, const AccessSite *site) {
    enum { MOST_STEPS = 8 };
    const IrOp *address = ir_operand(site->op, 0)->definition;
    return flow->is_consecutive && address && address->code == IR_ADDPTR && !ir_has_hint(address) &&
           !flow->is_reached[ir_operand(address, 0)->id] &&
           has_unknown_alignment(ir_operand(address, 0), MOST_STEPS);
}

static bool find_reach(Checker *checker, const IrValue *value, bool is_consecutive) {
    const uint32_t count = plan_value_count(checker->base.plan);
    HintFlow flow = {checker, memset(observer_scratch(&checker->base, count), 0, count), is_consecutive,
                     true};
    flow.is_reached[value->id] = true;
    while (flow.has_changed) {
        flow.has_changed = false;
        follow_hint(&flow, &plan_function(checker->base.plan)->body);
    }
    const AccessSites sites = plan_sites(checker->base.plan);
    EACH (site, sites)
        EACH (operand, (*site)->op->operands)
            if ((*site)->block->count > 1 && flow.is_reached[(*operand)->id] &&
                is_address_or_mask(*site, *operand) && !cannot_be_widened(&flow, *site))
                return true;
    return false;
}

bool checker_hint_widens_access(Checker *checker, const IrValue *value, bool is_consecutive) {
    uint16_t *flags = &checker->use_flags[value->id];
    if (!(*flags & HINT_IS_FOLLOWED))
        *flags |= HINT_IS_FOLLOWED | (find_reach(checker, value, is_consecutive) ? HINT_WIDENS : 0);
    return *flags & HINT_WIDENS;
}
