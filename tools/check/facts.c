/* What can be told about values before the kernel runs: above all, which integers end up as indices. */
#include "tools/check/checker.h"

enum { INDEXES = INDEXES_AS_SIGNED | INDEXES_AS_UNSIGNED };

typedef struct {
    Checker *checker;
    bool has_changed;
} Analysis;

static void add_facts(Analysis *analysis, const IrValue *value, unsigned facts) {
    uint8_t *known = &analysis->checker->facts[value->id];
    analysis->has_changed |= (facts & ~*known) != 0;
    *known |= facts;
}

static unsigned facts_of(const Analysis *analysis, const IrValue *value) {
    return analysis->checker->facts[value->id];
}

/* `to` gets the values of `from` through control flow. */
static void link_values(Analysis *analysis, IrValueList from, uint32_t first_from, IrValueList to,
                        uint32_t first_to) {
    for (uint32_t i = 0; first_from + i < from.count && first_to + i < to.count; i++) {
        add_facts(analysis, from.items[first_from + i], facts_of(analysis, to.items[first_to + i]) & INDEXES);
        add_facts(analysis, to.items[first_to + i],
                  facts_of(analysis, from.items[first_from + i]) & LOOKS_HASHED);
    }
}

static void follow_control(Analysis *analysis, const IrOp *op, const IrOp *owner) {
    EACH (successor, op->successors)
        link_values(analysis, op->operands, successor->first_operand, successor->block->arguments, 0);
    if (op->code == IR_FOR || op->code == IR_WHILE)
        link_values(analysis, op->operands, op->code == IR_FOR ? 2 : 0, ir_body(op, 0)->arguments, 0);
    if (op->code == IR_FOR) {
        link_values(analysis, op->operands, 3, op->results, 0);
        for (uint32_t i = 0; i < 3; i++)
            add_facts(analysis, ir_operand(op, i),
                      ir_attribute(op, "unsigned") ? INDEXES_AS_UNSIGNED : INDEXES_AS_SIGNED);
    } else if (op->code == IR_CONDITION) {
        add_facts(analysis, ir_operand(op, 0), INDEXES_AS_SIGNED);
        link_values(analysis, op->operands, 1, owner->results, 0);
        link_values(analysis, op->operands, 1, ir_body(owner, 1)->arguments, 0);
    } else if (op->code == IR_YIELD) {
        if (owner->code != IR_WHILE)
            link_values(analysis, op->operands, 0, owner->results, 0);
        if (ir_has_trait(owner, IR_LOOP))
            link_values(analysis, op->operands, 0, ir_body(owner, 0)->arguments, owner->code == IR_FOR);
    } else if (op->code == IR_IF || op->code == IR_COND_BR) {
        add_facts(analysis, ir_operand(op, 0), INDEXES_AS_SIGNED); /* such a test usually guards an access */
    }
}

static bool is_large_odd_constant(const IrValue *value) {
    enum { LARGEST_LIKELY_STRIDE = 1 << 20 };
    const IrOp *op = value->definition;
    if (op && (op->code == IR_SPLAT || op->code == IR_EXTSI || op->code == IR_EXTUI))
        return is_large_odd_constant(ir_operand(op, 0));
    const int64_t bits = op && op->code == IR_CONSTANT ? op->literals.items[0].bits : 0;
    return bits % 2 && (bits > LARGEST_LIKELY_STRIDE || bits < -LARGEST_LIKELY_STRIDE);
}

static bool mixes_bits(const IrOp *op) {
    return op->code == IR_XORI || op->code == IR_MULHIUI || op->code == IR_SHRUI ||
           op->code == IR_INLINE_ASM ||
           (op->code == IR_MULI &&
            (is_large_odd_constant(ir_operand(op, 0)) || is_large_odd_constant(ir_operand(op, 1))));
}

bool hides_wrapping(const Checker *checker, const IrOp *op) {
    const Element element = ir_result(op)->type->element;
    if (element_is_float(element))
        return true;
    switch (op->code) {
    case IR_ANDI:
    case IR_XORI: return element != ELEMENT_I1;
    case IR_MULHIUI:
    case IR_SHRUI:
    case IR_REMUI:
    case IR_INLINE_ASM: return true;
    case IR_SHRSI:
    case IR_REMSI:
    case IR_CMPI:
        return (checker->facts[ir_operand(op, 0)->id] | checker->facts[ir_operand(op, 1)->id]) & LOOKS_HASHED;
    default: return false;
    }
}

/* How the op reads its operands, given how its result is read. */
static unsigned reading_of(const IrOp *op, unsigned result) {
    const bool is_unsigned =
        op->code == IR_EXTUI || op->code == IR_DIVUI || op->code == IR_MINUI || op->code == IR_MAXUI ||
        (op->code == IR_CMPI && ir_choice(op, "predicate", IR_INTEGER_PREDICATES) >= IR_ULT);
    const bool is_signed =
        op->code == IR_EXTSI || op->code == IR_DIVSI || op->code == IR_REMSI || op->code == IR_CMPI;
    return !result ? 0 : is_unsigned ? INDEXES_AS_UNSIGNED : is_signed ? INDEXES_AS_SIGNED : result;
}

static void follow_op(Analysis *analysis, const IrOp *op) {
    unsigned read = 0, hashed = mixes_bits(op) || ir_has_trait(op, IR_READS) ? LOOKS_HASHED : 0;
    EACH (result, op->results)
        read |= facts_of(analysis, *result) & INDEXES;
    const bool is_pure = ir_has_trait(op, IR_PURE) && op->results.count &&
                         (!op->regions.count || ir_has_trait(op, IR_COMBINES));
    EACH (operand, op->operands) {
        add_facts(analysis, *operand,
                  IS_USED | (is_pure && !hides_wrapping(analysis->checker, op) ? reading_of(op, read) : 0));
        hashed |= is_pure ? facts_of(analysis, *operand) & LOOKS_HASHED : 0;
    }
    EACH (result, op->results) {
        analysis->checker->casts_pointers |= op->code == IR_BITCAST && (*result)->type->pointee;
        add_facts(analysis, *result, hashed);
        analysis->checker->most_lanes = MAX(analysis->checker->most_lanes, (*result)->type->count);
    }
}

static void follow_region(Analysis *analysis, const IrRegion *region) {
    for (uint32_t b = region->blocks.count; b-- > 0;) {
        const IrOpList ops = region->blocks.items[b]->ops;
        for (uint32_t i = ops.count; i-- > 0;) {
            follow_control(analysis, ops.items[i], region->owner);
            follow_op(analysis, ops.items[i]);
            EACH (inner, ops.items[i]->regions)
                follow_region(analysis, *inner);
        }
    }
}

/* Facts only grow, and a long chain takes a round for each link, so there is a limit to the rounds. */
static void settle(Analysis *analysis) {
    enum { MOST_ROUNDS = 64 };
    analysis->has_changed = true;
    for (unsigned round = 0; analysis->has_changed && round < MOST_ROUNDS; round++) {
        analysis->has_changed = false;
        follow_region(analysis, &plan_function(analysis->checker->plan)->body);
    }
}

void find_facts(Checker *checker) {
    Analysis analysis = {checker, false};
    checker->facts = NEW_ARRAY(&checker->arena, uint8_t, plan_value_count(checker->plan));
    checker->most_lanes = LANE_GROUP;
    settle(&analysis); /* which values look hashed must be known first */
    const AccessSites sites = plan_sites(checker->plan);
    EACH (site, sites)
        EACH (operand, (*site)->op->operands)
            if (is_address_or_mask(*site, *operand))
                add_facts(&analysis, *operand, INDEXES_AS_SIGNED);
    settle(&analysis);
}
